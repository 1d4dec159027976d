"""Ops that read parts of a tensor: subscripts, gathers, slices, diagonals and choices."""

import builtins
import math
from typing import Any

import numpy as np

from kerasish._engine.ir.convert import as_tensor, promote
from kerasish._engine.ir.dtypes import is_integer
from kerasish._engine.ir.operand import Operand
from kerasish._engine.ir.shapes import Dim, Shape, SymbolicDim, is_known, larger, may_match, smaller, with_nones
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.primitives import elementwise, index
from kerasish._engine.primitives import shape as shaping
from kerasish.ops.arguments import as_axes, as_axis, as_ids, as_shape, as_size
from kerasish.ops.selection import as_rows, gather_axis, move_front_axes, slice_range
from kerasish.ops.shapes import moveaxis, ravel
from kerasish.ops.symbolic import op

__all__ = [
    "diag",
    "diagflat",
    "diagonal",
    "get_item",
    "nonzero",
    "select",
    "slice",
    "slice_update",
    "take",
    "take_along_axis",
    "unravel_index",
    "where",
]


def _subscript(entry: Any) -> Any:
    """One entry of a key as `None`, `...`, a slice, a size or a tensor."""
    if entry is None or entry is ... or isinstance(entry, builtins.slice | SymbolicDim):
        return entry
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
        return as_size(entry)
    is_empty_list = isinstance(entry, list) and not entry  # It would otherwise become floats.
    entry = as_tensor(entry, "int32" if is_empty_list else None)
    if not is_integer(entry.dtype) and entry.dtype != "bool":
        raise TypeError(f"An index must be an integer or a bool, got {entry.dtype}. Cast it to int32.")
    return entry


def _axes_consumed(entry: Any) -> int:
    """How many axes of the tensor one entry of a key stands for, leaving aside those under `...`."""
    if entry is None or entry is ...:
        return 0
    if isinstance(entry, Tensor) and entry.dtype == "bool":
        return entry.ndim
    return 1


def _from_front(position: Dim, length: Dim) -> Dim:
    if is_known(position, length) and not -length <= position < length:
        raise IndexError(f"Index {position} is out of range for an axis of size {length}.")
    return position + length if is_known(position) and position < 0 else position


@op
def get_item(x: Any, key: Any) -> Any:
    """`x[key]`, by NumPy's rules: integers, slices, `None`, `...`, integer tensors and boolean masks."""
    x = as_tensor(x)
    entries = [_subscript(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    axes_under_ellipsis = x.ndim - sum(map(_axes_consumed, entries))
    if axes_under_ellipsis < 0 or sum(entry is ... for entry in entries) > 1:
        raise IndexError(f"Too many indices for a tensor of shape {with_nones(x.shape)}: {key!r:.80}.")

    # Slices and integers are applied first, since they are only views. Tensors are left for one gather at the end.
    ids_by_axis: dict[int, Tensor] = {}
    advanced_entries = []  # The positions in the key of what NumPy calls advanced indices: tensors and integers.
    axis = 0
    for position, entry in enumerate(entries):
        if entry is ...:
            axis += axes_under_ellipsis
        elif entry is None:
            x = shaping.insert_axis(x, axis)
            axis += 1
        elif isinstance(entry, builtins.slice):
            x = slice_range(x, axis, entry)
            axis += 1
        elif isinstance(entry, Tensor):
            x, ids_by_axis[axis] = _tensor_index(x, axis, entry)
            axis += 1
            advanced_entries.append(position)
        else:
            selected = shaping.slice_axis(x, axis, start=_from_front(entry, x.shape[axis]), size=1)
            x = shaping.reshape(selected, shape=x.shape[:axis] + x.shape[axis + 1 :])
            advanced_entries.append(position)
    if not ids_by_axis:
        return x

    # NumPy puts the gathered axes where the advanced indices stood if those are adjacent, and otherwise first.
    are_adjacent = advanced_entries[-1] - advanced_entries[0] == len(advanced_entries) - 1
    return _gather_axes(x, ids_by_axis, destination=min(ids_by_axis) if are_adjacent else 0)


def _gather_axes(x: Tensor, ids_by_axis: dict[int, Tensor], destination: int) -> Tensor:
    """Index several axes at once, and put the axes of the ids at `destination` among those that remain."""
    axes = list(ids_by_axis)
    leading_axes = list(range(len(axes)))
    if axes != leading_axes:
        x = moveaxis(x, axes, leading_axes)
    table, rows = as_rows(x, list(ids_by_axis.values()))
    return move_front_axes(index.gather(table, rows), count=rows.ndim, destination=destination)


def _tensor_index(x: Tensor, axis: int, entry: Tensor) -> tuple[Tensor, Tensor]:
    """`x`, and the ids on `axis` that a tensor in a key stands for. The axes that a mask covers are merged."""
    if entry.dtype != "bool":
        return x, as_ids(entry, x.shape[axis], "Indexing")
    covered = x.shape[axis : axis + entry.ndim]
    if not may_match(covered, entry.shape):
        raise IndexError(f"A mask of shape {with_nones(entry.shape)} does not match sizes {with_nones(covered)}.")
    joined = shaping.reshaped(x, (*x.shape[:axis], math.prod(covered), *x.shape[axis + entry.ndim :]))
    return joined, index.nonzero(ravel(entry))


@op
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    """The slices of `x` at `indices` along `axis`. On axis 0, a variable's gradient is an `IndexedSlices`."""
    x = ravel(x) if axis is None else as_tensor(x)
    axis = as_axis(axis or 0, x.ndim)
    return gather_axis(x, as_ids(indices, x.shape[axis], "take"), axis)


@op
def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    """For each line of `x` along `axis`, the elements that the same line of `indices` names."""
    x = ravel(x) if axis is None else as_tensor(x)
    indices = as_tensor(indices)
    axis = as_axis(axis or 0, x.ndim)
    if indices.ndim != x.ndim:
        raise ValueError(
            f"take_along_axis needs indices with as many axes as x, got shapes {with_nones(indices.shape)} and "
            f"{with_nones(x.shape)}."
        )
    # On every other axis, each element is indexed by its own position.
    ids = [shaping.iota(shape=(size,) + (1,) * (x.ndim - 1 - other)) for other, size in enumerate(x.shape)]
    ids[axis] = as_ids(indices, x.shape[axis], "take_along_axis")
    return index.gather(*as_rows(x, ids))


def _block_starts(starts: Any, x: Tensor, sizes: Any, owner: str) -> list[Any]:
    """The checked start of a block of `sizes` on each axis of `x`. A start that is traced stays a scalar tensor."""
    if not len(starts) == len(sizes) == x.ndim:
        raise ValueError(f"{owner} needs a start and a size for each of {x.ndim} axes, got {starts} and {sizes}.")
    checked_starts = []
    for start, length, size in zip(starts, x.shape, sizes):
        if isinstance(start, Operand):
            start = as_tensor(start)
        if isinstance(start, Tensor) and start.array is None:
            advice = f"A block of size {size} must fit in an axis of size {length}."
            start = elementwise.where(start < 0, start + length, start)
            start = index.check_ids(start, low=0, high=length - size + 1, noun="start", owner=owner, advice=advice)
        else:
            [start] = as_shape(start)
            if is_known(start) and start < 0:
                start += length
            if is_known(start, length, size) and not 0 <= start <= length - size:
                raise ValueError(f"{owner}: sizes {sizes} from {starts} do not fit in shape {with_nones(x.shape)}.")
        checked_starts.append(start)
    return checked_starts


@op
def slice(inputs: Any, start_indices: Any, shape: Any) -> Any:
    """The block of `shape` that begins at `start_indices`, which may be traced. A size of -1 runs to the end."""
    x = as_tensor(inputs)
    sizes = as_shape(shape)
    least_sizes = [0 if size == -1 else size for size in sizes]
    for axis, start in enumerate(_block_starts(start_indices, x, least_sizes, "slice")):
        size = x.shape[axis] - as_shape(start)[0] if sizes[axis] == -1 else sizes[axis]
        if isinstance(start, Tensor):
            x = gather_axis(x, shaping.iota(shape=(size,)) + start, axis)
        else:
            x = shaping.slice_axis(x, axis, start, size)
    return x


@op
def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    """`inputs` with `updates` in place of the block that begins at `start_indices`, which may be traced."""
    x = as_tensor(inputs)
    block = as_tensor(updates, x.dtype)
    inside = as_tensor(True)
    for axis, start in enumerate(_block_starts(start_indices, x, block.shape, "slice_update")):
        if block.shape[axis] != x.shape[axis]:
            offsets = shaping.iota(shape=(x.shape[axis],)) - start
            in_range = (offsets >= 0) & (offsets < block.shape[axis])
            inside = inside & shaping.reshaped(in_range, in_range.shape + (1,) * (x.ndim - 1 - axis))
            block = gather_axis(block, offsets, axis)  # This pads the block to the size of `x`, at its start.
    return elementwise.where(inside, block, x)


@op
def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """The elements `x[i, i + offset]` of two axes, as a new last axis."""
    x = as_tensor(x)
    x = moveaxis(x, as_axes((axis1, axis2), x.ndim), (-2, -1))
    *others, rows, columns = x.shape
    first_row = max(-offset, 0)
    first_column = max(offset, 0)
    count = larger(smaller(rows - first_row, columns - first_column), 0)
    # In the flattened matrix, the elements of a diagonal are `columns + 1` apart.
    ids = shaping.iota(shape=(count,)) * (columns + 1) + (first_row * columns + first_column)
    return gather_axis(shaping.reshaped(x, (*others, rows * columns)), ids, axis=len(others))


@op
def diagflat(x: Any, k: int = 0) -> Any:
    """A square matrix with the elements of `x` on diagonal `k`, and zeros elsewhere."""
    x = ravel(x)
    length = x.shape[0] + abs(k)
    rows = shaping.iota(shape=(length, 1))
    columns = shaping.iota(shape=(1, length))
    ids = elementwise.choose(columns - rows == k, elementwise.minimum(rows, columns), -1)  # Gathering -1 gives 0.
    return index.gather(x, ids)


@op
def diag(x: Any, k: int = 0) -> Any:
    """Diagonal `k` of a matrix, or the matrix that has a vector there."""
    x = as_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, got shape {with_nones(x.shape)}.")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


@op
def nonzero(x: Any) -> Any:
    """The indices of the elements that are not zero: a tuple with one vector for each axis."""
    x = as_tensor(x, "bool")
    return _coordinates(index.nonzero(ravel(x)), x.shape)


def _coordinates(flat: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    return tuple(flat // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))


@op
def unravel_index(indices: Any, shape: Any) -> Any:
    """Indices into a flattened tensor of `shape`, as a tuple with the indices along each axis."""
    shape = as_shape(shape)
    return _coordinates(as_ids(indices, math.prod(shape), "unravel_index"), shape)


@op
def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    """`x1` where `condition` holds and `x2` elsewhere. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where needs both x1 and x2, or neither.")
    return elementwise.where(as_tensor(condition, "bool"), *promote(x1, x2))


@op
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    """For each element, the choice of the first condition that holds, or `default`."""
    if not len(condlist) or len(condlist) != len(choicelist):
        raise ValueError(f"select needs one choice for each condition, got {len(choicelist)} and {len(condlist)}.")
    *choices, result = promote(*choicelist, default)
    for condition, choice in zip(reversed(condlist), reversed(choices)):
        result = where(condition, choice, result)
    return result
