"""Reading the arguments that many ops share: axes, sizes, indices and floats."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from kerasish._base.errors import TracingError
from kerasish._engine.ir import dtypes
from kerasish._engine.ir.convert import as_tensor, promote
from kerasish._engine.ir.dynamic import DynamicSize, is_traced_size
from kerasish._engine.ir.operand import Concrete
from kerasish._engine.ir.shapes import Dim, Shape, SymbolicDim
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.primitives.elementwise import where
from kerasish._engine.primitives.index import check_ids
from kerasish.ops.symbolic import op

T = TypeVar("T")
Axis = int | Sequence[int] | None  # One axis, several, or all.
DType = str | type | np.dtype | None  # `None` stands for the op's default.


class NotAnIntegerError(TypeError, ValueError):
    """A size or an axis is not a whole number. Keras raises either kind of error for this, depending on the op."""


def define_op(name: str, function: Callable[..., Any], doc: str) -> Callable[..., Any]:
    """Make a public op of a function that has no name or docstring of its own, as the rows of a table do."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return op(function)


def promote_to_float(*values: Any) -> list[Tensor]:
    """`values` in one float dtype. Integers of 64 bits become float64, and smaller ones `floatx()`."""
    operands = []
    operand_dtypes = set()
    for value in values:
        # A Python number or a size has no dtype of its own, and adapts to the others.
        if not (type(value) in (int, DynamicSize, SymbolicDim) or isinstance(value, float)):
            value = as_tensor(value)
            operand_dtypes.add(value.dtype)
        operands.append(value)
    if operand_dtypes.isdisjoint(dtypes.FLOATS) and not operand_dtypes.isdisjoint(("int64", "uint64")):
        return [as_tensor(operand, "float64") for operand in operands]
    return promote(*operands, at_least=float)


def as_float(x: Any) -> Tensor:
    """`x` as a tensor of floats. A float keeps its dtype."""
    x = as_tensor(x)
    return x if dtypes.is_float(x.dtype) else promote_to_float(x)[0]


def float_dtype(dtype: str) -> str:
    """The dtype that `as_float` gives to a tensor of `dtype`."""
    return "float64" if dtype in ("int64", "uint64") else dtypes.result_type(dtype, float)


def lowest_value(dtype: str) -> float:
    """The value of `dtype` that loses to every other in a maximum."""
    if dtypes.is_float(dtype):
        return -np.inf
    if dtype == "bool":
        return False
    return int(np.iinfo(dtype).min)


def is_sequence(value: Any) -> bool:
    """Whether an argument gives several values. An array does if it has at least one axis."""
    return isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))


def as_integer(value: Any, noun: str) -> int:
    """A whole number as Python's int. `noun` begins the error for anything else."""
    if type(value) is int:
        return value
    try:
        return operator.index(value)
    except TracingError:  # The value is not known yet, which is no verdict on its type.
        raise
    except TypeError:
        raise NotAnIntegerError(f"{noun} must be an integer, got {value!r:.80}.") from None


def as_size(value: Any) -> Dim:
    """A whole number, or a size that is not known yet."""
    if value is None:
        raise ValueError(
            "A size cannot be None. Write -1 in a reshape, or use ops.shape(x) inside a layer's call, where every "
            "size has a value."
        )
    return value if is_traced_size(value) else as_integer(value, "A size")


def as_shape(value: Any) -> Shape:
    """One size or several, as a tuple."""
    if isinstance(value, Concrete):
        value = value.tolist()
    return tuple(map(as_size, value)) if is_sequence(value) else (as_size(value),)


def as_axis(axis: Any, ndim: int) -> int:
    """`axis` counted from the front."""
    axis = as_integer(axis, "An axis")
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for a tensor with {ndim} axes.")
    return axis % ndim


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """One axis or several, counted from the front and in the given order. `None` means all."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple(as_axis(axis, ndim) for axis in as_shape(axes))
    if len(set(result)) != len(result):
        raise ValueError(f"Axes {axes} name the same axis twice. List each axis once.")
    return result


def per_axis(value: Any, rank: int, name: str, minimum: int = 1) -> tuple[int, ...]:
    """A number of at least `minimum` for each of `rank` axes, from one number or from `rank` of them."""
    result = as_shape(value) if is_sequence(value) else (as_size(value),) * rank
    if len(result) != rank or min(result) < minimum:
        kind = "a positive integer" if minimum == 1 else f"an integer of at least {minimum}"
        raise ValueError(f"{name} must be {kind} or {rank} of them, got {value!r}.")
    return result


def one_of(value: T, choices: Collection[Any], name: str) -> T:
    """Return `value`, or raise an error that names the argument if it is not among `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def as_ids(indices: Any, size: Dim, owner: str) -> Tensor:
    """Indices into an axis of `size`, as int32. Negative ones count from the end, and any outside it is an error."""
    ids = as_tensor(indices)
    if ids.dtype == "bool":
        ids = as_tensor(ids, "int32")
    ids = check_ids(ids, low=-size, high=size, noun="index", owner=owner, advice=f"The axis has size {size}.")
    return where(ids < 0, ids + size, ids)
