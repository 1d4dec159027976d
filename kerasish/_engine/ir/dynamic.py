"""Dynamic sizes: integers that record what is done with them, so that one trace can serve other shapes too.

A `SymbolicDim` has no value, so Python cannot branch on it. A `DynamicSize` has the value of the batch that is being
traced, and acts as that int. Its `SizeTrace` records the arithmetic on it, and each result that Python got to see:

    if length >= 8:                  s1 = length >= 8, and Python saw True
        x = reshape(x, length * 12)  s2 = length * 12, which stays in the graph

To specialize the graph for another length, the steps are computed again. If Python would have seen the same results, it
would have made the same graph, but for the sizes. Code that takes the plain int, such as `range` or NumPy, has seen the
size itself. The trace is then still right, but for that one value alone.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerasish._engine.ir.shapes import SymbolicDim

Operator = Callable[[int, int], int]


class _Step(NamedTuple):
    """One operation on two earlier entries of a `SizeTrace`, which are given by their positions."""

    function: Operator
    left: int
    right: int


class SizeTrace:
    """The arithmetic that one trace did on its dynamic sizes, and the results that it depends on.

    Attributes:
        inputs: a dynamic size for each of the given values.
        finished: whether the recording has ended. From then on, its sizes are no more than their values.
    """

    def __init__(self, values: Sequence[int]) -> None:
        self.finished = False
        self.inputs = [DynamicSize(self, position, value) for position, value in enumerate(values)]
        self._entries = list(self.inputs)
        self._constants: dict[int, DynamicSize] = {}
        self._steps: dict[_Step, DynamicSize] = {}
        self._seen: set[int] = set()  # The positions of the entries whose values Python has seen.

    def compute(self, function: Operator, left: int | DynamicSize, right: int | DynamicSize) -> DynamicSize:
        """Record `function(left, right)`. A step that is repeated gives the same object again."""
        first, second = self._entry_for(left), self._entry_for(right)
        step = _Step(function, first.position, second.position)
        if step not in self._steps:
            self._steps[step] = self._append(function(first.value, second.value))
        return self._steps[step]

    def reveal(self, size: DynamicSize) -> int:
        """The value of a size, on which the trace depends from now on."""
        if not self.finished:
            self._seen.add(size.position)
        return size.value

    def replay(self, inputs: Sequence[int]) -> list[int] | None:
        """The value at each position for other inputs, or `None` if Python would have seen something else."""
        values = [*inputs, *[entry.value for entry in self._entries[len(inputs) :]]]
        try:
            for step, result in self._steps.items():
                values[result.position] = step.function(values[step.left], values[step.right])
        except ZeroDivisionError:
            return None
        is_same_path = all(values[position] == self._entries[position].value for position in self._seen)
        return values if is_same_path else None

    def _entry_for(self, operand: int | DynamicSize) -> DynamicSize:
        if isinstance(operand, DynamicSize) and operand.trace is self:
            return operand
        constant = operator.index(operand)
        if constant not in self._constants:
            self._constants[constant] = self._append(constant)
        return self._constants[constant]

    def _append(self, value: int) -> DynamicSize:
        self._entries.append(DynamicSize(self, len(self._entries), value))
        return self._entries[-1]


def _recorded(function: Operator, reflected: bool = False) -> Callable[..., Any]:
    """An operator of `DynamicSize`. With another integer it is recorded, and with any other number it is not."""

    def method(size: DynamicSize, other: Any) -> Any:
        if type(other) in (int, DynamicSize) and not size.trace.finished:
            operands = (other, size) if reflected else (size, other)
            return size.trace.compute(function, *operands)
        return _revealing(function, reflected)(size, other)

    return method


def _revealing(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    """An operator of `DynamicSize` that works on the plain int. It leaves tensors and arrays to their own operators."""

    def method(size: DynamicSize, other: Any) -> Any:
        if not isinstance(other, numbers.Number):
            return NotImplemented
        return function(other, int(size)) if reflected else function(int(size), other)

    return method


def _comparison(function: Operator) -> Callable[..., Any]:
    """A comparison of `DynamicSize`. Python sees its outcome, but not the sizes."""
    compare = _recorded(function)

    def method(size: DynamicSize, other: Any) -> Any:
        outcome = compare(size, other)
        return outcome.trace.reveal(outcome) if isinstance(outcome, DynamicSize) else outcome

    return method


class DynamicSize:
    """An integer that is computed from the sizes of a trace's inputs. `position` is its place in the `SizeTrace`."""

    __slots__ = ("position", "trace", "value")

    def __init__(self, trace: SizeTrace, position: int, value: int) -> None:
        self.trace = trace
        self.position = position
        self.value = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int  # Code that asks `isinstance(size, int)` must take the same path as for a plain size.

    __add__, __radd__ = _recorded(operator.add), _recorded(operator.add, reflected=True)
    __sub__, __rsub__ = _recorded(operator.sub), _recorded(operator.sub, reflected=True)
    __mul__, __rmul__ = _recorded(operator.mul), _recorded(operator.mul, reflected=True)
    __mod__, __rmod__ = _recorded(operator.mod), _recorded(operator.mod, reflected=True)
    __floordiv__, __rfloordiv__ = _recorded(operator.floordiv), _recorded(operator.floordiv, reflected=True)
    __truediv__, __rtruediv__ = _revealing(operator.truediv), _revealing(operator.truediv, reflected=True)
    __pow__, __rpow__ = _revealing(operator.pow), _revealing(operator.pow, reflected=True)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return self != 0

    # All else reveals the size. Even a hash does: a set would find another value without comparing it.

    def __index__(self) -> int:
        return self.trace.reveal(self)

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(int(self), dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return int, (int(self),)

    def bit_length(self) -> int:
        return int(self).bit_length()


def is_dynamic(value: object) -> bool:
    """Whether a value is a dynamic size of a trace that is still being recorded."""
    return isinstance(value, DynamicSize) and not value.trace.finished


def is_traced_size(value: object) -> bool:
    """Whether a value is a symbolic or a dynamic size, which an op must pass on instead of converting it to an int."""
    return isinstance(value, SymbolicDim) or is_dynamic(value)
