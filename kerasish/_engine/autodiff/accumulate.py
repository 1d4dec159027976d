"""Adds up the terms of one cotangent, which may be dense tensors, sparse rows, or patches from slices."""

from collections import defaultdict
from functools import reduce
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kerasish._engine.ir.convert import as_tensor
from kerasish._engine.ir.indexed_slices import IndexedSlices, Patch
from kerasish._engine.ir.operand import Operand
from kerasish._engine.ir.shapes import is_known
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.primitives.elementwise import add
from kerasish._engine.primitives.index import scatter_add
from kerasish._engine.primitives.shape import concatenate, full, pad


class Slab(NamedTuple):
    """A patch that is whole along all axes but one, with its start and size along that axis."""

    start: int
    size: int
    values: Tensor


def add_up(terms: list[Tensor | IndexedSlices | Patch], like: Operand) -> Tensor | IndexedSlices:
    """The sum of the terms, in the shape of `like`. It is sparse only if every term is."""
    if len(terms) == 1 and not isinstance(terms[0], Patch):
        return terms[0]
    sparse = [term for term in terms if isinstance(term, IndexedSlices)]
    dense = [term for term in terms if isinstance(term, Tensor)]
    dense += _patches_as_tensors([term for term in terms if isinstance(term, Patch)], like)
    if not sparse:
        return reduce(add, dense)
    rows = sparse[0] if len(sparse) == 1 else _joined_rows(sparse, like)
    return scatter_add(reduce(add, dense), as_tensor(rows.indices, "int32"), rows.values) if dense else rows


def _joined_rows(sparse: list[IndexedSlices], like: Operand) -> IndexedSlices:
    values = concatenate(*[term.values for term in sparse], axis=0)
    indices = concatenate(*[as_tensor(term.indices, "int32") for term in sparse], axis=0)
    return IndexedSlices(values, indices, like.shape)


def _patches_as_tensors(patches: list[Patch], like: Operand) -> list[Tensor]:
    """Whole tensors that add up to the patches.

    Slabs that lie side by side along one axis, such as a recurrent layer's gates or time steps, become one
    concatenation. Padding each of them with zeros would cost the square of their number.
    """
    tensors = []
    slabs_by_axis: defaultdict[int, list[Slab]] = defaultdict(list)
    for patch in patches:
        shape = patch.values.shape
        cut_axes = [axis for axis, size in enumerate(shape) if size != like.shape[axis]]
        if not cut_axes:
            tensors.append(patch.values)
            continue
        axis = cut_axes[0]
        if len(cut_axes) == 1 and is_known(patch.starts[axis], shape[axis], like.shape[axis]):
            slabs_by_axis[axis].append(Slab(patch.starts[axis], shape[axis], patch.values))
        else:
            spans = zip(patch.starts, shape, like.shape, strict=True)
            widths = tuple((start, whole - start - size) for start, size, whole in spans)
            tensors.append(pad(patch.values, widths=widths, value=0))
    for axis, slabs in slabs_by_axis.items():
        remaining = _merged(slabs)
        while remaining:
            joined, remaining = _concatenate_slabs(remaining, axis, like)
            tensors.append(joined)
    return tensors


def _merged(slabs: list[Slab]) -> list[Slab]:
    """The slabs in the order of their starts, with one sum in place of all that cover the same span."""
    span_of = attrgetter("start", "size")
    return [
        Slab(start, size, values=reduce(add, [slab.values for slab in group]))
        for (start, size), group in groupby(sorted(slabs, key=span_of), key=span_of)
    ]


def _concatenate_slabs(slabs: list[Slab], axis: int, like: Operand) -> tuple[Tensor, list[Slab]]:
    """Join as many of the sorted slabs as do not overlap, with zeros in the gaps. Return that, and the other slabs."""

    def zeros(size: int) -> Tensor:
        return full((*like.shape[:axis], size, *like.shape[axis + 1 :]), 0, like.dtype)

    pieces, overlapping, end = [], [], 0
    for slab in slabs:
        if slab.start < end:
            overlapping.append(slab)
            continue
        if slab.start > end:
            pieces.append(zeros(slab.start - end))
        pieces.append(slab.values)
        end = slab.start + slab.size
    if end < like.shape[axis]:
        pieces.append(zeros(like.shape[axis] - end))
    return concatenate(*pieces, axis=axis), overlapping
