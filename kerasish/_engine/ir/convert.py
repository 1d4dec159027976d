"""Turns what users pass into tensors. That takes a cast, and primitives for values that depend on sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish._base import config
from kerasish._base.errors import UnknownSizeError
from kerasish._engine.ir import context, dtypes, hooks
from kerasish._engine.ir.dynamic import DynamicSize, is_dynamic
from kerasish._engine.ir.operand import Operand
from kerasish._engine.ir.primitive import Primitive
from kerasish._engine.ir.shapes import SymbolicDim
from kerasish._engine.ir.tensor import Spec, Tensor

_LARGEST_FLOAT16 = 65504
_INTEGER_LIMITS = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in dtypes.INTEGERS}


def _cast_reference(x: Any, dtype: str) -> Any:
    if dtype == "string":
        return x.astype(str).astype(object)
    if x.dtype.kind == "f" and dtypes.is_integer(dtype):
        return _saturating_cast(x, dtype)
    return x.astype(dtype)


def _saturating_cast(floats: np.ndarray, dtype: str) -> np.ndarray:
    """NumPy leaves NaN and overflow to the processor. Like the kernels, this gives 0 and the nearest limit."""
    low, high = _INTEGER_LIMITS[dtype]
    wide = np.nan_to_num(floats.astype(np.float64))
    in_range = np.where((wide > low) & (wide < high), wide, 0).astype(dtype)
    return np.where(wide >= high, np.array(high, dtype), np.where(wide <= low, np.array(low, dtype), in_range))


def _size_reference(size: Any) -> Any:
    if isinstance(size, SymbolicDim):
        raise UnknownSizeError("A size that is not known yet was used outside the trace that it belongs to.")
    return size


cast: Primitive = Primitive(
    "cast",
    _cast_reference,
    lambda x, dtype: Spec(x.shape, dtype),
    gradients=[lambda dy, y, x, dtype: cast(dy, dtype=x.dtype)],
    expression=lambda x, dtype: x.cast(dtype),
)
size_value = Primitive("size_value", _size_reference, lambda size: Spec((), "int32"), gradients=[])


@dataclass(frozen=True)
class SizeFunction:
    """A function that makes an array from its arguments alone, so that it can be called again with other sizes."""

    make: Callable[..., np.ndarray]


# It stands for a literal until the graph is specialized, and so never reaches a plan.
size_constant = Primitive(
    "size_constant",
    reference=lambda function, arguments, spec: function.make(*arguments),
    infer=lambda function, arguments, spec: spec,
    gradients=[],
)


def constant_from_sizes(make: Callable[..., np.ndarray], arguments: tuple[Any, ...], spec: Spec) -> Tensor:
    """The constant `make(*arguments)`. If an argument is a dynamic size, each specialization computes its own."""
    if context.is_tracing() and any(map(is_dynamic, arguments)):
        return size_constant(function=SizeFunction(make), arguments=arguments, spec=spec)
    return as_tensor(make(*[int(each) if type(each) is DynamicSize else each for each in arguments]))


def as_array(value: Any, dtype: str | None = None) -> np.ndarray:
    """A fresh array from NumPy or Python data. Python's floats become `floatx()`, and its ints int32."""
    if dtype in dtypes.FLOATS and type(value) in (int, float):
        if abs(value) <= _LARGEST_FLOAT16:  # It fits any float, which spares most constants the cost of errstate.
            return np.array(value, dtype)
        with np.errstate(over="ignore"):
            return np.array(value, dtype)
    array = _checked_array(value)
    dtype = dtype or _default_dtype(value, array)
    if type(value) is int and dtypes.is_integer(dtype):
        return _integer_array(value, dtype)
    if array.dtype == dtypes.NUMPY[dtype] or (dtype == "string" and array.dtype.kind == "S"):
        return array.astype(dtypes.NUMPY[dtype], order="C")
    with np.errstate(all="ignore"):
        return np.asarray(_cast_reference(array, dtype), order="C")


def _checked_array(value: Any) -> np.ndarray:
    """`value` as an array of numbers or of strings, perhaps without a copy."""
    try:
        array = np.asarray(value)
        if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
            array = np.array(array.tolist())
            if array.dtype == object:
                raise TypeError("it holds something that is neither a number nor a string")
    except ValueError as error:
        raise ValueError(f"Cannot make a tensor of a ragged {type(value).__name__}: pad its rows. ({error})") from None
    except TypeError as error:
        if type(error) is not TypeError:  # A subclass, such as TracingError, explains itself.
            raise
        raise TypeError(f"Cannot make a tensor of {value!r:.80}: {error}.") from None
    return array


def _default_dtype(value: Any, array: np.ndarray) -> str:
    """An array keeps its dtype. Python's numbers, which NumPy gives 64 bits, are narrowed where they fit."""
    dtype = dtypes.NAMES.get(array.dtype) or dtypes.standardize_dtype(array.dtype)
    if not isinstance(value, int | float | list | tuple | range) or _holds_arrays(value):
        return dtype
    if dtype == "float64":
        return config.floatx()
    low, high = _INTEGER_LIMITS["int32"]
    fits_int32 = dtype == "int64" and (not array.size or low <= array.min() <= array.max() <= high)
    return "int32" if fits_int32 else dtype


def _integer_array(value: int, dtype: str) -> np.ndarray:
    low, high = _INTEGER_LIMITS[dtype]
    if not low <= value <= high:  # NumPy 1 would wrap it around.
        raise OverflowError(f"The Python integer {value} is out of bounds for {dtype}. Cast to a wider dtype first.")
    return np.array(value, dtype)


def _holds_arrays(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, np.ndarray)


def _holds_tensors(value: Any) -> bool:
    kinds = set(map(type, value))
    if any(issubclass(kind, Operand | SymbolicDim | DynamicSize) for kind in kinds):
        return True
    return bool(kinds & {list, tuple}) and any(_holds_tensors(v) for v in value if isinstance(v, list | tuple))


@hooks.dimension_as_tensor.register
def as_tensor(value: Any, dtype: Any = None) -> Tensor:
    """`value` as a tensor. Arrays are copied, so that changing one later cannot reach a tape."""
    if dtype is not None:
        dtype = dtypes.standardize_dtype(dtype)
    if type(value) is not Tensor:
        if isinstance(value, Operand):
            value = value._as_dense_tensor()
        elif isinstance(value, SymbolicDim):
            value = size_value(size=value)
        elif type(value) is DynamicSize:
            return constant_from_sizes(as_array, (value, dtype), Spec((), dtype or "int32"))
        elif isinstance(value, list | tuple) and _holds_tensors(value):
            value = hooks.stack(promote(*value))
        else:
            trace, tapes = context.current()
            tensor = Tensor.holding(as_array(value, dtype), trace)
            if trace is None:
                for tape in tapes:
                    tape.record_entry(tensor, value)
            return tensor
    return value if dtype is None or dtype == value.dtype else cast(value, dtype=dtype)


def promote(*values: Any, at_least: type | None = None) -> list[Tensor]:
    """`values` as tensors of one dtype. With `at_least=float`, integers and bools become floats."""
    if 1 <= len(values) <= 2 and type(values[0]) is Tensor and values[0].dtype == "float32":  # The usual cases.
        other = values[-1]
        if type(other) is Tensor and other.dtype == "float32":
            return list(values)
        if type(other) in (int, float):
            return [values[0], as_tensor(other, "float32")]
    kinds: list[str | type] = [] if at_least is None else [at_least]
    operands = []
    for value in values:
        if isinstance(value, float):
            kinds.append(float)
        elif type(value) in (int, DynamicSize, SymbolicDim):
            kinds.append(int)
        else:
            value = as_tensor(value)
            kinds.append(value.dtype)
        operands.append(value)
    dtype = dtypes.result_type(*kinds)
    return [as_tensor(value, dtype) for value in operands]
