"""Traces a function once for all the shapes that it meets, and specializes that trace for each.

A function's first two shapes are traced plainly, since most meet no more than a full batch and a last one. From the
third on, the axes that have changed are traced as dynamic sizes (`ir/dynamic.py`), which gives a template. A shape for
which Python would take another path needs another template. This is only a shortcut: without a template that fits, the
caller traces the shape itself.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from kerasish._base.guards import GuardSet
from kerasish._engine.compiler.concrete import Compiled
from kerasish._engine.compiler.partition import needs_python
from kerasish._engine.compiler.passes.prune import prune, strip
from kerasish._engine.compiler.specialize import specialize
from kerasish._engine.compiler.trace_cache import TraceCache
from kerasish._engine.ir.convert import SizeFunction
from kerasish._engine.ir.dynamic import DynamicSize, SizeTrace
from kerasish._engine.ir.tensor import Spec

_PLAIN_SHAPES = 2
_MAX_UNUSED_TEMPLATES = 4
"""After so many templates in a row that served no second shape, no more are made, as each costs more than a trace."""
_PLAIN_PARAMETERS = (type(None), int, float, str, np.generic, SizeFunction)

Axis = tuple[int, int]  # The position of an argument, and one of its axes.


class HoldsCompiled(Protocol):
    """What the caller keeps of a trace. `compiled` is `None` if the function cannot be traced."""

    compiled: Compiled | None


T = TypeVar("T", bound=HoldsCompiled)


class Template(Generic[T]):
    """One trace in which some axes are dynamic.

    Raises:
        TypeError: if its graph cannot be specialized. Tracing may raise anything else.
    """

    def __init__(self, trace: Callable[[list[Spec]], T], specs: Sequence[Spec], axes: Sequence[Axis]) -> None:
        self._axes = axes
        self._sizes = SizeTrace(self._sizes_in(specs))
        try:
            self._holder = trace(with_sizes(specs, dict(zip(axes, self._sizes.inputs, strict=True))))
            if self._holder.compiled is None or needs_python(self._holder.compiled.traced.graph):
                raise TypeError("Only a graph that one plan can run is specialized.")
            self._compiled = self._holder.compiled
            self._graph = prune(strip(self._compiled.traced.graph))
        finally:
            self._sizes.finished = True

    @property
    def guards(self) -> GuardSet:
        return self._compiled.guards

    def estimated_bytes(self) -> int:
        return self._compiled.estimated_bytes()

    def fits(self, specs: Sequence[Spec]) -> bool:
        """Whether tracing these shapes would take the same path through Python."""
        return self._sizes.replay(self._sizes_in(specs)) is not None

    def specialized(self, specs: Sequence[Spec]) -> T:
        """What tracing would give for shapes that fit."""
        values = self._sizes.replay(self._sizes_in(specs))
        if values is None:
            raise ValueError(f"The template does not fit the shapes {[spec.shape for spec in specs]}.")

        def resolve(leaf: Any) -> Any:
            if type(leaf) is DynamicSize:
                return values[leaf.position] if leaf.trace is self._sizes else leaf.value
            if not isinstance(leaf, _PLAIN_PARAMETERS):
                raise TypeError(f"A parameter of type {type(leaf).__name__} could hide a dynamic size.")
            return leaf

        holder = copy.copy(self._holder)
        holder.compiled = self._compiled.with_traced(
            replace(self._compiled.traced, graph=specialize(self._graph, resolve))
        )
        return holder

    def _sizes_in(self, specs: Sequence[Spec]) -> list[int]:
        return [specs[argument].shape[axis] for argument, axis in self._axes]


def with_sizes(specs: Sequence[Spec], sizes: dict[Axis, Any]) -> list[Spec]:
    """The specs with other sizes on some axes."""
    return [
        Spec(tuple(sizes.get((argument, axis), size) for axis, size in enumerate(spec.shape)), spec.dtype)
        for argument, spec in enumerate(specs)
    ]


@dataclass
class _History:
    """The shapes that a function has met, in one mode and with one set of ranks and dtypes.

    Attributes:
        first_specs: the shapes that are traced plainly.
        changed_axes: the axes whose size has differed from that in the first call.
        unused_templates: how many shapes in a row have found no template that fits.
    """

    first_specs: list[tuple[Spec, ...]] = field(default_factory=list)
    changed_axes: frozenset[Axis] = frozenset()
    unused_templates: int = 0

    def add(self, specs: tuple[Spec, ...]) -> None:
        if specs not in self.first_specs and len(self.first_specs) < _PLAIN_SHAPES:
            self.first_specs.append(specs)
        self.changed_axes |= {
            (argument, axis)
            for argument, (first, spec) in enumerate(zip(self.first_specs[0], specs, strict=True))
            for axis, size in enumerate(spec.shape)
            if size != first.shape[axis]
        }


class Templates(Generic[T]):
    """The templates of one function. As in `TraceCache`, the worst that a race can do is to trace twice."""

    def __init__(self) -> None:
        self._histories: dict[Hashable, _History] = {}
        self._cache: TraceCache[Template[T]] = TraceCache()

    def specialized(
        self, mode: Hashable, specs: Sequence[Spec], trace: Callable[[list[Spec]], T], is_allowed: Callable[[], bool]
    ) -> T | None:
        """What `trace(specs)` would give, or `None` if the caller must call that.

        Args:
            mode: whatever the function depends on, apart from the specs and the attributes that it reads.
            is_allowed: whether the function may be shown dynamic sizes. It is asked before each new template.
        """
        kind = (mode, *[(len(spec.shape), spec.dtype) for spec in specs])
        history = self._histories.setdefault(kind, _History())
        history.add(tuple(specs))
        if tuple(specs) in history.first_specs:
            return None
        axes = sorted(history.changed_axes)
        static_specs = with_sizes(specs, dict.fromkeys(axes))
        key = (mode, *static_specs)
        try:
            template = self._cache.find_where(key, lambda template: template.fits(specs))
            if template is not None:
                history.unused_templates = 0
                return template.specialized(specs)
            history.unused_templates += 1
            if history.unused_templates > _MAX_UNUSED_TEMPLATES or not is_allowed():
                return None
            template = Template(trace, specs, axes)
            holder = template.specialized(specs)
        except Exception:
            return None  # If the fault lies in the shapes, the caller's own trace reports it.
        self._cache.add(key, template)
        return holder
