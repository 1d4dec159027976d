"""A model's train, test or predict step, compiled for each shape of batch that it meets."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from kerasish._base import config, strategy, tree
from kerasish._base.authorship import holds_only_builtin_code
from kerasish._base.errors import TracingError, warn
from kerasish._base.interrupts import uninterrupted
from kerasish._base.pickling import Picklable
from kerasish._engine import (
    Compiled,
    Spec,
    Templates,
    Tensor,
    TraceCache,
    as_tensor,
    context,
    dtypes,
    op_by_op,
)

_BYTES_OF_A_FAILED_TRACE = 1 << 16


def _arrays_of(structure: Any) -> list[Any]:
    """Return the leaves of a nested structure that are not `None`."""
    return [leaf for leaf in tree.flatten(structure) if leaf is not None]


def _skeleton(structure: Any) -> Any:
    """Return the structure with `True` in place of each array, so that keeping it keeps no data alive."""
    return tree.map_structure(lambda leaf: None if leaf is None else True, structure)


def _filled(skeleton: Any, arrays: Iterable[Any]) -> Any:
    """Return the structure of `skeleton`, with `arrays` in place of its leaves that are not `None`."""
    remaining = iter(arrays)
    return tree.map_structure(lambda leaf: None if leaf is None else next(remaining), skeleton)


def _batch_specs(data: Any, stacked: bool) -> list[Spec]:
    return [Spec(array.shape[1:] if stacked else array.shape, dtypes.NAMES[array.dtype]) for array in _arrays_of(data)]


class TracedStep:
    """A step that has been traced for one shape of batch.

    If the step cannot be traced, `compiled` is `None` and `failure` says why.
    """

    def __init__(self, model: Any, method: str, skeleton: Any, specs: list[Spec], scope: strategy.Scope) -> None:
        self.result_skeleton: Any = None
        self.compiled: Compiled | None = None
        self.failure = ""

        def flat_step(*tensors: Tensor) -> list[Tensor]:
            with scope():
                results = getattr(model, method)(_filled(skeleton, tensors))
            self.result_skeleton = _skeleton(results)
            return [as_tensor(leaf) for leaf in _arrays_of(results)]

        try:
            self.compiled = Compiled(flat_step, specs, f"a step of {model._title}")
            self.guards = self.compiled.guards
        except TracingError as error:
            culprit = error.layer or "The step"
            self.failure = f"{culprit} cannot be compiled, so {model._title} runs eagerly, which is slow. {error}"
            self.guards = error.guards

    def estimated_bytes(self) -> int:
        return _BYTES_OF_A_FAILED_TRACE if self.compiled is None else self.compiled.estimated_bytes()


class Steps(Picklable):
    """The traced steps of one model. It holds no reference to the model, so that dropping that frees it at once.

    `method` is the name of the model's step method, such as `"train_step"`. The arrays of `stacked` data hold the
    batches of several steps, which their first axis counts. `shard` comes from the strategy.
    """

    def __init__(self) -> None:
        self._traces: TraceCache[TracedStep] = TraceCache()
        self._templates: Templates[TracedStep] = Templates()
        self._has_warned = False

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Steps.__init__(self)  # A copy starts with no traces.

    def trace(self, model: Any, method: str, data: Any, stacked: bool = False, shard: Hashable = None) -> TracedStep:
        """Return the trace for batches like those in `data`, from the cache if it has a valid one."""
        first_axis = 1 if stacked else 0
        key: Hashable
        if type(data) is np.ndarray:
            key = (method, shard, data.shape[first_axis:], data.dtype)
        else:
            leaves = [None if leaf is None else (leaf.shape[first_axis:], leaf.dtype) for leaf in tree.flatten(data)]
            key = (method, shard, tree.outline(data, exact=True), *leaves)

        traced = self._traces.find(key)
        if traced is None:
            traced = self._new_trace(model, method, _skeleton(data), _batch_specs(data, stacked), shard)
            if traced.failure and not self._has_warned:
                self._has_warned = True
                warn(traced.failure)
            self._traces.add(key, traced, owner=model._title)
        return traced

    def _new_trace(self, model: Any, method: str, skeleton: Any, specs: list[Spec], shard: Hashable) -> TracedStep:
        """Specialize an earlier trace if one fits, and otherwise run the step's Python."""
        trace = partial(TracedStep, model, method, skeleton)
        specialized = None
        if strategy.current() is strategy.SINGLE_PROCESS:
            specialized = self._templates.specialized(
                mode=(method, tree.outline(skeleton, exact=True), *tree.flatten(skeleton)),
                specs=specs,
                trace=partial(trace, scope=nullcontext),
                is_allowed=partial(holds_only_builtin_code, model),  # A user's own code must see plain ints.
            )
        return specialized or strategy.current().trace_step(trace, specs, shard)

    def run(self, model: Any, method: str, data: Any, steps: int | None = None, shard: Hashable = None) -> Any:
        """Take a step, and return its results as arrays. With `steps`, the data and the results are stacked."""
        # A plan works on the variables' own memory, which a stateless scope hides.
        if not (model.run_eagerly or config.is_check_numerics_enabled() or context.overlay()):
            traced = self.trace(model, method, data, steps is not None, shard)
            if traced.compiled is not None:
                # The tests for a single array spare a one-row prediction the walks over structures.
                results = traced.compiled.run([data] if type(data) is np.ndarray else _arrays_of(data), steps)
                return results[0] if traced.result_skeleton is True else _filled(traced.result_skeleton, results)
        if steps is None:
            return _run_eagerly(model, method, data, shard)
        each_step = []
        for index in range(steps):
            batch = _filled(data, [array[index, ...] for array in _arrays_of(data)])
            each_step.append(self.run(model, method, batch, shard=shard))
        return tree.map_structure(lambda *arrays: np.stack(arrays), *each_step, none_is_leaf=False)

    def create_state(self, model: Any, method: str, data: Any, stacked: bool, shard: Hashable) -> None:
        """Create whatever variables the step needs that do not exist yet, by tracing it."""
        if not model.run_eagerly:
            self.trace(model, method, data, stacked, shard)
        elif not all(layer.built for layer in model._family()):
            TracedStep(model, method, _skeleton(data), _batch_specs(data, stacked), scope=strategy.current().alone)


def _run_eagerly(model: Any, method: str, batch: Any, shard: Hashable) -> Any:
    """Take one step in Python. Ctrl-C waits for its end, so that no update is left half done."""
    dispatch = op_by_op() if model.run_eagerly else nullcontext()
    scope = context.overlaid(context.overlay())
    with context.eagerly(), scope, dispatch, uninterrupted(), strategy.current().step(shard):
        results = getattr(model, method)(_filled(batch, map(as_tensor, _arrays_of(batch))))
        return _filled(results, [as_tensor(leaf).numpy() for leaf in _arrays_of(results)])
