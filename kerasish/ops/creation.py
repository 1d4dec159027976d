"""Ops that make tensors: constants, ranges, grids and triangles."""

import math
from typing import Any

import numpy as np

from kerasish._engine.ir.convert import as_array, as_tensor, constant_from_sizes, promote
from kerasish._engine.ir.dtypes import is_integer, result_type, standardize_dtype
from kerasish._engine.ir.operand import Operand
from kerasish._engine.ir.shapes import Dim, SymbolicDim, is_known, larger, with_nones
from kerasish._engine.ir.tensor import Spec, Tensor
from kerasish._engine.primitives import elementwise
from kerasish._engine.primitives import shape as shaping
from kerasish._engine.primitives.solvers import diagonal_numbers
from kerasish.ops.arguments import DType, as_axis, as_integer, as_shape, as_size, one_of, promote_to_float
from kerasish.ops.symbolic import op

__all__ = [
    "arange",
    "array",
    "copy",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "geomspace",
    "identity",
    "linspace",
    "logspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tri",
    "tril",
    "triu",
    "vander",
    "zeros",
    "zeros_like",
]


@op
def array(x: Any, dtype: DType = None) -> Any:
    """`x` as a tensor."""
    return as_tensor(x, dtype)


@op
def copy(x: Any) -> Any:
    """A new tensor with the values of `x`."""
    return shaping.identity(as_tensor(x))


@op
def full(shape: Any, fill_value: Any, dtype: DType = None) -> Any:
    """A tensor of `shape` that holds `fill_value` everywhere, in `floatx()` unless `dtype` is given."""
    return shaping.full(as_shape(shape), fill_value, standardize_dtype(dtype))


def zeros(shape: Any, dtype: DType = None) -> Any:
    """A tensor of zeros."""
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: DType = None) -> Any:
    """A tensor of ones."""
    return full(shape, 1, dtype)


def empty(shape: Any, dtype: DType = None) -> Any:
    """A tensor of zeros. A tensor cannot be filled in later, so leaving it unset would be of no use."""
    return full(shape, 0, dtype)


@op
def full_like(x: Any, fill_value: Any, dtype: DType = None) -> Any:
    """`fill_value` in the shape of `x`, and by default in its dtype."""
    x = as_tensor(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


@op
def zeros_like(x: Any, dtype: DType = None) -> Any:
    """Zeros in the shape of `x`, and by default in its dtype."""
    return full_like(x, 0, dtype)


@op
def ones_like(x: Any, dtype: DType = None) -> Any:
    """Ones in the shape of `x`, and by default in its dtype."""
    return full_like(x, 1, dtype)


@op
def empty_like(x: Any, dtype: DType = None) -> Any:
    """The same as `zeros_like`."""
    return full_like(x, 0, dtype)


@op
def arange(start: Any, stop: Any = None, step: Any = None, dtype: DType = None) -> Any:
    """The numbers from `start` (or 0) up to but not including `stop`, `step` apart."""
    if stop is None:
        start, stop = 0, start
    bounds = [start, stop, 1 if step is None else step]
    bound_dtypes = ["int32" if isinstance(bound, SymbolicDim) else as_tensor(bound).dtype for bound in bounds]
    dtype = result_type(*bound_dtypes) if dtype is None else standardize_dtype(dtype)
    start, stop, step = [bound.item() if hasattr(bound, "item") else bound for bound in bounds]
    if step == 0:
        raise ValueError("arange: step cannot be 0.")
    if not is_known(start, stop):
        return as_tensor(shaping.iota(shape=(_range_length(start, stop, step),)) * step + start, dtype)
    if not all(map(is_integer, bound_dtypes)):
        return as_tensor(_range_array(start, stop, step, dtype))
    spec = Spec((_range_length(start, stop, step),), dtype)
    return constant_from_sizes(_range_array, (start, stop, step, dtype), spec)


def _range_length(start: Dim, stop: Dim, step: int) -> Dim:
    return larger(-((start - stop) // step), 0)  # This is (stop - start) / step, rounded up.


def _range_array(start: float, stop: float, step: float, dtype: str) -> np.ndarray:
    return as_array(np.arange(start, stop, step), dtype)


@op
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType = None,
    axis: int = 0,
) -> Any:
    """`num` evenly spaced numbers along `axis`, and with `retstep` their spacing as well."""
    if dtype == "float64":
        start = as_tensor(start, dtype)
        stop = as_tensor(stop, dtype)
    else:
        start, stop = promote_to_float(start, stop)
    num = as_size(num)
    gaps = num - 1 if endpoint else num
    step = (stop - start) / gaps if gaps != 0 else (stop - start) * math.nan
    index = shaping.iota(shape=(num,) + (1,) * step.ndim)
    values = start + as_tensor(index, start.dtype) * ((stop - start) / larger(gaps, 1))
    values = elementwise.where(index == larger(gaps, 1), stop, values)  # Rounding must not move the end.
    if dtype is not None and is_integer(standardize_dtype(dtype)):
        values = elementwise.floor(values)
    values = as_tensor(shaping.move_axis(values, 0, as_axis(axis, values.ndim)), dtype)
    return (values, step) if retstep else values


@op
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10, dtype: DType = None, axis: int = 0
) -> Any:
    """`base` to the power of each number of a `linspace`."""
    exponents = linspace(start, stop, num, endpoint, dtype=dtype if dtype == "float64" else None, axis=axis)
    return as_tensor(elementwise.power(*promote(base, exponents)), dtype)


@op
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DType = None, axis: int = 0) -> Any:
    """`num` numbers along `axis`, each the same multiple of the one before. The ends must have the same sign."""
    float_dtype = dtype if dtype == "float64" else promote_to_float(start, stop)[0].dtype
    first, last = as_tensor(start, "float64"), as_tensor(stop, "float64")  # So that whole numbers come out whole.
    growth = elementwise.exp(linspace(0.0, elementwise.log(last / first), num, endpoint, dtype="float64"))
    values = as_tensor(as_tensor(first * growth, float_dtype), dtype)
    return shaping.move_axis(values, 0, as_axis(axis, values.ndim))


@op
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    """The Vandermonde matrix of a vector: its powers from `N - 1` down to 0 as columns, or with `increasing` up."""
    [x] = promote(x, at_least=int)
    if x.ndim != 1:
        raise ValueError(f"vander needs a vector, got shape {with_nones(x.shape)}.")
    count = x.shape[0] if N is None else as_size(N)
    exponents = shaping.iota(shape=(count,))
    return elementwise.power(x[:, None], as_tensor(exponents if increasing else count - 1 - exponents, x.dtype))


def _diagonal_numbers(rows: Any, columns: Any, k: Any) -> Tensor:
    """For each element of a matrix, how many diagonals it lies above diagonal `k`, which may be traced."""
    offset = k if isinstance(k, Operand | SymbolicDim) else as_integer(k, "The diagonal k")
    return diagonal_numbers(as_size(rows), as_size(rows if columns is None else columns)) - offset


def eye(N: Any, M: Any = None, k: Any = 0, dtype: DType = None) -> Any:
    """An `N` by `M` matrix with ones on diagonal `k`, and zeros elsewhere."""
    return as_tensor(_diagonal_numbers(N, M, k) == 0, standardize_dtype(dtype))


def identity(n: Any, dtype: DType = None) -> Any:
    """The `n` by `n` identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: DType = None) -> Any:
    """An `N` by `M` matrix with ones on and below diagonal `k`, and zeros above."""
    return as_tensor(_diagonal_numbers(N, M, k) <= 0, standardize_dtype(dtype))


def _matrices(x: Any, owner: str) -> Tensor:
    x = as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"{owner} needs at least two axes, got shape {with_nones(x.shape)}.")
    return x


@op
def tril(x: Any, k: Any = 0) -> Any:
    """`x` with zeros above diagonal `k` of its last two axes."""
    x = _matrices(x, "tril")
    return elementwise.choose(_diagonal_numbers(x.shape[-2], x.shape[-1], k) <= 0, x, 0)


@op
def triu(x: Any, k: Any = 0) -> Any:
    """`x` with zeros below diagonal `k` of its last two axes."""
    x = _matrices(x, "triu")
    return elementwise.choose(_diagonal_numbers(x.shape[-2], x.shape[-1], k) >= 0, x, 0)


@op
def meshgrid(*x: Any, indexing: str = "xy") -> Any:
    """One grid of coordinates for each vector. `"xy"` swaps the first two axes, and `"ij"` does not."""
    if len(x) < 2:
        raise ValueError(f"meshgrid needs at least two vectors, got {len(x)}.")
    axes = list(range(len(x)))
    if one_of(indexing, ("xy", "ij"), "indexing") == "xy":
        axes[:2] = 1, 0
    vectors = [as_tensor(vector) for vector in x]
    shape = tuple(math.prod(vectors[axis].shape) for axis in axes)
    grids = []
    for vector, axis in zip(vectors, axes):
        along_axis = shaping.reshaped(vector, [size if index == axis else 1 for index, size in enumerate(shape)])
        grids.append(shaping.broadcast_to(along_axis, shape=shape))
    return grids
