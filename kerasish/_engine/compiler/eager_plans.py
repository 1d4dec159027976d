"""Runs an eager call of built-in code, such as a stack of layers or an optimizer's update, as one compiled plan.

This is only a shortcut. Whenever a call cannot be planned, or planning would not pay, the caller runs it op by op.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from kerasish._base import config, strategy, tree
from kerasish._base.errors import TracingError
from kerasish._engine.compiler.concrete import Compiled
from kerasish._engine.compiler.structure import Flattened, Layout, unflatten
from kerasish._engine.compiler.trace_cache import TraceCache
from kerasish._engine.ir import context
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.ir.variable import Variable

NOT_PLANNED = object()
"""What `EagerPlans.call` returns if the caller must do the work itself."""

_PLANS_MADE_AT_ONCE = 8
"""So many plans are made on first sight, so that repeating a call repeats its bits. Later ones must earn their cost."""
_MAX_COUNTED_KEYS = 4096
_BYTES_OF_A_REFUSAL = 1 << 14

_is_op_by_op = ContextVar("kerasish_op_by_op", default=False)


@contextmanager
def op_by_op() -> Iterator[None]:
    """Take no shortcuts in a `with` block, so that a debugger or a test sees every op."""
    token = _is_op_by_op.set(True)
    try:
        yield
    finally:
        _is_op_by_op.reset(token)


class _PlannedCall:
    """The plan for one layout of arguments. `compiled` is `None` if that call has to run op by op."""

    def __init__(self, function: Callable[..., Any], arguments: Flattened, is_plannable: Callable[[], bool]) -> None:
        def flat_function(*tensors: Tensor) -> list[Tensor]:
            if not is_plannable():
                raise TracingError("The call may run a user's code, which must see real values.")
            args, kwargs = unflatten(arguments.layout, tensors)
            results = function(*args, **kwargs)
            flattened = Flattened(results, with_annotations=True, read_variables=True)
            self.result_layout: Layout = flattened.layout
            self.has_several_results = len(tree.flatten(results)) > 1
            return flattened.tensors

        self.compiled: Compiled | None = None
        try:
            compiled = Compiled(flat_function, [tensor.spec for tensor in arguments.tensors], name="an eager call")
        except TracingError as error:
            self.guards = error.guards
            return
        self.guards = compiled.guards
        if compiled.is_worth_a_plan():
            self.compiled = compiled

    def estimated_bytes(self) -> int:
        return _BYTES_OF_A_REFUSAL if self.compiled is None else self.compiled.estimated_bytes()


class EagerPlans:
    """The plans for the eager calls of one function."""

    def __init__(self) -> None:
        self._cache: TraceCache[_PlannedCall] = TraceCache()
        self._plans_made = 0
        self._misses: Counter[int] = Counter()  # By the hash of the key.

    def call(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_plannable: Callable[[], bool],
        mode: Hashable = None,
    ) -> Any:
        """The result of `function(*args, **kwargs)`, or `NOT_PLANNED`, in which case nothing has been computed.

        Args:
            is_plannable: whether the call would run only our own code. It is asked before each trace.
            mode: whatever else the function depends on, apart from the attributes that it reads.
        """
        trace, tapes = context.current()
        if trace is not None or _is_op_by_op.get() or config.is_check_numerics_enabled():
            return NOT_PLANNED
        if strategy.current() is not strategy.SINGLE_PROCESS:
            return NOT_PLANNED
        try:
            arguments = Flattened((args, kwargs), with_annotations=True, copy_arrays=bool(tapes))
            key = arguments.layout, mode
            planned = self._cache.find(key) or self._plan(key, function, arguments, is_plannable)
            # A tape sees a plan as one step, so it could not differentiate one of its results by another.
            if planned is None or planned.compiled is None or (tapes and planned.has_several_results):
                return NOT_PLANNED
            return unflatten(planned.result_layout, planned.compiled(arguments.tensors))
        except Exception:
            # A plan that fails changes nothing. Op by op, the same fault is raised with its layer and its line.
            return NOT_PLANNED

    def _plan(
        self, key: Hashable, function: Callable[..., Any], arguments: Flattened, is_plannable: Callable[[], bool]
    ) -> _PlannedCall | None:
        """A new plan, or `None` if it is too early to tell whether one would pay."""
        if not all(isinstance(each, Variable) for each in arguments.objects):
            return None
        if self._plans_made >= _PLANS_MADE_AT_ONCE:
            # Shapes or settings keep changing. The more plans there have been, the more often a call must recur.
            if len(self._misses) > _MAX_COUNTED_KEYS:
                self._misses.clear()
            self._misses[hash(key)] += 1
            if self._misses[hash(key)] < self._plans_made:
                return None
            del self._misses[hash(key)]
        self._plans_made += 1
        return self._cache.add(key, _PlannedCall(function, arguments, is_plannable))
