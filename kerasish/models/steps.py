"""A model's train, test or predict step, compiled for each shape of batch that it meets."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from kerasish import config, tree
from kerasish._engine.compiler.concrete import Compiled
from kerasish._engine.compiler.recent import Recent
from kerasish._engine.core import context, dtypes
from kerasish._engine.core.convert import as_tensor
from kerasish._engine.core.errors import TracingError, warn
from kerasish._engine.core.observed import observe, subscribe
from kerasish._engine.core.tensor import Spec, Tensor
from kerasish._engine.primitives.index import BadIdError
from kerasish._engine.runtime import room
from kerasish._engine.runtime.interrupts import uninterrupted
from kerasish.data.sources import Arrays, Block


def _present(structure: Any) -> list[Any]:
    return [leaf for leaf in tree.flatten(structure) if leaf is not None]


def _filled(skeleton: Any, leaves: Any) -> Any:
    rest = iter(leaves)
    return tree.map_structure(lambda leaf: None if leaf is None else next(rest), skeleton)


def _skeleton(structure: Any) -> Any:
    return tree.map_structure(lambda leaf: None if leaf is None else True, structure)


class _Traced:
    """One shape of batch. `compiled` is `None` if the step cannot be traced."""

    def __init__(self, model: Any, method: str, skeleton: Any, specs: list[Spec]) -> None:
        self._stale, self.results = False, None

        def flat(*tensors: Tensor) -> list[Tensor]:
            observe(model)
            results = getattr(model, method)(_filled(skeleton, tensors))
            self.results = _skeleton(results)
            return [as_tensor(leaf) for leaf in _present(results)]

        self.compiled: Compiled | None = None
        self.reason = ""
        try:
            self.compiled = Compiled(flat, specs, f"a step of {model._title}")
        except TracingError as error:
            culprit = error.layer or "The step"
            self.reason = f"{culprit} cannot be compiled, so {model._title} runs eagerly, which is slow. {error}"
            subscribe(self, model)

    @property
    def stale(self) -> bool:
        return self._stale if self.compiled is None else self.compiled.stale

    @stale.setter
    def stale(self, value: bool) -> None:
        self._stale = value


class Steps:
    """Holds no reference to its model, so that dropping a model frees it at once."""

    def __init__(self) -> None:
        self._traces: Recent[_Traced] = Recent(96)
        self._has_warned = False

    def trace(self, model: Any, method: str, data: Any, lead: int = 0) -> _Traced:
        """For a batch whose arrays have `lead` further axes in front."""
        key: Hashable
        if type(data) is np.ndarray:
            key = method, data.shape[lead:], data.dtype
        else:
            leaves = [None if a is None else (a.shape[lead:], a.dtype) for a in tree.flatten(data)]
            key = method, tree.outline(data, exact=True), *leaves

        def make() -> _Traced:
            specs = [Spec(array.shape[lead:], dtypes.NAMES[array.dtype]) for array in _present(data)]
            traced = _Traced(model, method, _skeleton(data), specs)
            if traced.reason and not self._has_warned:
                self._has_warned = True
                warn(traced.reason)
            return traced

        return self._traces.get(key, make)

    def run(self, model: Any, method: str, data: Any, count: int | None = None) -> Any:
        """The step's results as arrays. With `count`, they and the data have that many steps as a first axis."""
        if not (model.run_eagerly or config.is_check_numerics_enabled()):
            traced = self.trace(model, method, data, count is not None)
            if traced.compiled is not None:
                results = traced.compiled.run([data] if type(data) is np.ndarray else _present(data), count)
                return results[0] if traced.results is True else _filled(traced.results, results)
        if count is not None:
            rounds = [self.run(model, method, _filled(data, [a[n, ...] for a in _present(data)])) for n in range(count)]
            return tree.map_structure(lambda *parts: np.stack(parts), *rounds, none_is_leaf=False)
        with context.eagerly(), uninterrupted():
            results = getattr(model, method)(_filled(data, map(as_tensor, _present(data))))
            return _filled(results, [as_tensor(leaf).numpy() for leaf in _present(results)])

    def check_all_rows(self, model: Any, method: str, source: Any) -> None:
        """Check every id and label before the first step, so that a bad one changes nothing and is named by its row."""
        if not isinstance(source, Arrays) or model.run_eagerly:
            return
        size, columns = source.batch_size, _present(source.parts)
        whole = source.rows - source.rows % size
        for start, stop, rows in [(0, whole, size), (whole, source.rows, source.rows - whole)]:
            compiled = (
                self.trace(model, method, source.take(slice(start, start + rows))).compiled if start < stop else None
            )
            if compiled is None or compiled.checks is None or max(compiled.checks[1]) >= len(columns):
                continue
            plan, numbers = compiled.checks
            span = rows * max(1, (1 << 20) // (rows * sum(columns[number].row_bytes for number in numbers)))
            for first in range(start, stop, span):
                arrays = [columns[number].take(slice(first, min(stop, first + span))) for number in numbers]
                # The plan reads raw memory, and nothing obliges a container to keep one dtype from slice to slice.
                if [dtypes.NAMES[a.dtype] for a in arrays] == [compiled.traced.graph.inputs[n].dtype for n in numbers]:
                    _check_batches(plan, arrays, rows, columns[0].start + first)


def _check_batches(plan: Any, arrays: list[np.ndarray], rows: int, first_row: int) -> None:
    try:
        plan.run([array.ctypes.data for array in arrays], len(arrays[0]) // rows)
    except BadIdError as error:
        if len(arrays[0]) == rows:
            raise BadIdError(error.message, first_row + error.row * rows // max(1, error.rows)) from None
    else:
        return
    for start in range(0, len(arrays[0]), rows):
        _check_batches(plan, [array[start : start + rows] for array in arrays], rows, first_row + start)


def gathered(blocks: Iterator[Any], steps: int | None) -> list[Any]:
    """The results of all blocks, unless the first shows that those of all `steps` cannot fit in memory."""
    found = list(itertools.islice(blocks, 1))
    size = sum(array.nbytes // len(array) for array in _present(found)) * (steps or 0)
    if steps != 1:
        room.require(2 * size, "Gathering and joining all outputs", "Predict a part of the rows at a time.")
    return [*found, *blocks]


def last_logs(results: Any, block: Block | None = None) -> dict[str, Any]:
    """A step's results as a flat dict of Python numbers; from a block, its last step's."""
    if not isinstance(results, dict):
        raise ValueError(f"train_step and test_step must return a dict of metrics, got {type(results).__name__}.")
    logs: dict[str, Any] = {}
    for name, value in results.items():
        if isinstance(value, dict):
            logs.update(last_logs(value, block))
        elif value is not None:
            value = value if block is None else value[-1]
            logs[name] = float(value) if not value.shape else value
    return logs
