"""Statistics of a sample: quantiles, covariances, histograms and distinct values."""

import math
from typing import Any

from kerasish._base.integers import is_integer
from kerasish._engine.ir.convert import as_tensor
from kerasish._engine.ir.dtypes import result_type
from kerasish._engine.ir.shapes import with_nones
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.primitives import index, reduce
from kerasish._engine.primitives import shape as shaping
from kerasish._engine.primitives.elementwise import ceil, choose, floor, sqrt, where
from kerasish._engine.primitives.searches import argsort_rows
from kerasish.ops import reductions
from kerasish.ops.arguments import Axis, as_axes, as_axis, as_float, as_size, one_of
from kerasish.ops.creation import linspace
from kerasish.ops.elementwise import clip, isnan, maximum
from kerasish.ops.indexing import diagonal, take_along_axis
from kerasish.ops.products import matmul, outer
from kerasish.ops.shapes import moveaxis, ravel
from kerasish.ops.sorting import searchsorted, sort
from kerasish.ops.symbolic import op

__all__ = [
    "corrcoef",
    "cov",
    "histogram",
    "median",
    "nanmedian",
    "nanpercentile",
    "nanquantile",
    "percentile",
    "quantile",
    "unique",
]


# Quantiles.


def _quantile(x: Any, q: Any, axis: Axis, method: str, keepdims: bool, *, skip_nan: bool, whole: int = 1) -> Tensor:
    """The values that lie `q / whole` of the way through the sorted elements."""
    one_of(method, ("linear", "lower", "higher", "midpoint", "nearest"), "method")
    x = as_float(x)
    q = float(q) if isinstance(q, int) else q  # Even a dynamic size then has a value to check.
    q = as_tensor(q, result_type(x.dtype, "float32"))
    if q.ndim > 1:
        raise ValueError(f"q must be a number or a vector, got shape {with_nones(q.shape)}.")
    if q.array is not None and not ((q.array >= 0) & (q.array <= whole)).all():
        raise ValueError(f"q must be between 0 and {whole}, got {q.array}.")

    axes = as_axes(axis, x.ndim)
    moved = moveaxis(x, axes, range(-len(axes), 0))
    other_sizes = moved.shape[: x.ndim - len(axes)]
    ordered = sort(shaping.reshaped(moved, (*other_sizes, reductions.count_along(x, axes))))  # NaN sorts last.
    last = maximum(reductions.sum(~isnan(ordered), axis=-1, keepdims=True) - 1, 0)
    y = _value_at(ordered, ravel(q / whole) * last, last, method)
    if not skip_nan:
        y = choose(isnan(ordered[..., -1:]), math.nan, y)

    if keepdims:
        other_sizes = tuple(1 if number in axes else size for number, size in enumerate(x.shape))
    return shaping.reshaped(shaping.move_axis(y, -1, 0), (*q.shape, *other_sizes))


def _value_at(ordered: Tensor, positions: Tensor, last: Tensor, method: str) -> Tensor:
    """The values of sorted rows at positions that may fall between two elements."""
    below, above = (clip(as_tensor(rounded(positions), "int32"), 0, last) for rounded in (floor, ceil))
    lower, higher = (take_along_axis(ordered, ids, axis=-1) for ids in (below, above))
    weight = as_tensor(positions - floor(positions), ordered.dtype)
    if method == "lower":
        return lower
    if method == "higher":
        return higher
    if method == "nearest":
        return where(weight <= 0.5, lower, higher)
    if method == "midpoint":
        return lower / 2 + higher / 2
    return where(below == above, lower, lower * (1 - weight) + higher * weight)  # An infinity times 0 would be NaN.


@op
def quantile(x: Any, q: Any, axis: Axis = None, method: str = "linear", keepdims: bool = False) -> Any:
    """The value below which the fraction `q` of the elements along `axis` lies. It is NaN if any element is.

    Args:
        q: a number from 0 to 1, or a vector of them, which gives the result a new first axis.
        method: what to give between two elements: `"linear"`, `"lower"`, `"higher"`, `"midpoint"` or `"nearest"`.
    """
    return _quantile(x, q, axis, method, keepdims, skip_nan=False)


@op
def percentile(x: Any, q: Any, axis: Axis = None, method: str = "linear", keepdims: bool = False) -> Any:
    """`quantile`, for `q` from 0 to 100."""
    return _quantile(x, q, axis, method, keepdims, skip_nan=False, whole=100)


@op
def median(x: Any, axis: Axis = None, keepdims: bool = False) -> Any:
    """The middle value over `axis`, or the mean of the middle two. It is NaN if any element is."""
    return quantile(x, 0.5, axis, "midpoint", keepdims)


@op
def nanquantile(x: Any, q: Any, axis: Axis = None, method: str = "linear", keepdims: bool = False) -> Any:
    """`quantile` of the elements that are not NaN."""
    return _quantile(x, q, axis, method, keepdims, skip_nan=True)


@op
def nanpercentile(x: Any, q: Any, axis: Axis = None, method: str = "linear", keepdims: bool = False) -> Any:
    """`percentile` of the elements that are not NaN."""
    return _quantile(x, q, axis, method, keepdims, skip_nan=True, whole=100)


@op
def nanmedian(x: Any, axis: Axis = None, keepdims: bool = False) -> Any:
    """`median` of the elements that are not NaN."""
    return nanquantile(x, 0.5, axis, "midpoint", keepdims)


# Covariances.


@op
def cov(x: Any) -> Any:
    """The unbiased covariance of each row of a matrix with each other. One row, or a vector, gives a scalar."""
    x = as_float(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"Expected a row of observations for each variable, got shape {with_nones(x.shape)}.")
    centered = x - reductions.mean(x, axis=-1, keepdims=True)
    covariance = matmul(centered, centered.transpose()) / (x.shape[-1] - 1)
    return shaping.reshaped(covariance, ()) if covariance.shape == (1, 1) else covariance


@op
def corrcoef(x: Any) -> Any:
    """Pearson's correlation of each row of a matrix with each other. One row, or a vector, gives a scalar."""
    covariance = cov(x)
    if not covariance.ndim:
        return covariance / covariance
    deviations = sqrt(diagonal(covariance))
    return clip(covariance / outer(deviations, deviations), -1, 1)


# Counts.


def _count_ids(ids: Tensor, count: Any) -> Tensor:
    """How often each number below `count` occurs in a vector."""
    return index.scatter_add(shaping.full((count,), 0, "int32"), ids, shaping.full(ids.shape, 1, "int32"))


@op
def histogram(x: Any, bins: int = 10, range: tuple[float, float] | None = None) -> Any:
    """How many elements of a vector fall into each of `bins` equal bins, as floats, and the edges of those bins.

    The bins cover `range`, which is by default that of `x`. Each includes its lower edge, and the last both edges.
    """
    if not is_integer(bins):
        raise TypeError(f"histogram: bins must be an integer, got {bins!r}. For edges of your own, use ops.digitize.")
    if bins < 1:
        raise ValueError(f"histogram: bins must be at least 1, got {bins}.")
    if range is not None and (len(range) != 2 or range[1] < range[0]):
        raise ValueError(f"histogram: range must be a pair (lowest, highest), got {range!r}.")
    x = as_float(x)
    if x.ndim > 1:
        raise ValueError(f"histogram needs a vector, got shape {with_nones(x.shape)}. Flatten it with ops.ravel.")
    x = ravel(x)
    low, high = (reductions.min(x), reductions.max(x)) if range is None else (as_tensor(end, x.dtype) for end in range)
    margin = as_tensor(low == high, x.dtype) / 2  # An empty range is widened to 1.
    edges = linspace(low - margin, high + margin, bins + 1)
    ids = choose(x == edges[-1], bins, searchsorted(edges, x, side="right")) - 1
    return as_tensor(_count_ids(ids, bins), x.dtype), edges


@op
def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """The distinct elements of `x`, or its distinct slices along `axis`. Every NaN counts as distinct.

    Args:
        sorted: they always come in ascending order, which satisfies both settings.
        return_index: also give where each first occurs.
        return_inverse: also give, for each element of `x`, its place among the distinct ones.
        return_counts: also give how often each occurs.
        size: a fixed number of results, so that a compiled function need not stop to learn it. More are cut off.
        fill_value: pads the results up to `size`. By default the least one is repeated.
    """
    x = as_tensor(x)
    items = ravel(x) if axis is None else shaping.move_axis(x, as_axis(axis, x.ndim), 0)
    rows = shaping.reshaped(items, (items.shape[0], math.prod(items.shape[1:])))
    order = argsort_rows(rows)
    ordered = index.gather(rows, order)
    positions = shaping.iota(shape=order.shape)
    is_first = (positions == 0) | reductions.any(ordered != index.gather(ordered, positions - 1), axis=1)
    groups = reduce.cumsum(as_tensor(is_first, "int32")) - 1

    count = index.nonzero(is_first).shape[0] if size is None else as_size(size)
    counts = _count_ids(groups, count)
    least = index.gather(order, shaping.full((count,), 0, "int32"))
    first_indices = index.scatter_set(least, choose(is_first, groups, -1), order)
    values = index.gather(items, first_indices)
    if fill_value is not None:
        is_padding = shaping.reshaped(counts == 0, (count,) + (1,) * (items.ndim - 1))
        values = where(is_padding, as_tensor(fill_value, x.dtype), values)

    results = [values if axis is None else shaping.move_axis(values, 0, axis)]
    if return_index:
        results.append(first_indices)
    if return_inverse:
        inverse = index.scatter_set(shaping.zeros_like(order), order, groups)
        results.append(shaping.reshaped(inverse, x.shape) if axis is None else inverse)
    if return_counts:
        results.append(counts)
    return results[0] if len(results) == 1 else tuple(results)
