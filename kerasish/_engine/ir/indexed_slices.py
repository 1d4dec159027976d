"""Gradients that touch only part of a tensor, kept small until something needs the whole."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kerasish._engine.ir import hooks
from kerasish._engine.ir.convert import as_tensor
from kerasish._engine.ir.dtypes import is_integer
from kerasish._engine.ir.dynamic import is_traced_size
from kerasish._engine.ir.operand import Concrete
from kerasish._engine.ir.shapes import Dim, may_match
from kerasish._engine.ir.tensor import Tensor


class IndexedSlices(Concrete):
    """A tensor of shape `dense_shape` that is zero but for some rows: `dense[indices[i]] += values[i]`.

    It is the gradient of a gather. An index may repeat, and one outside the tensor stands for no row.
    Optimizers keep it sparse; any op makes it dense.
    """

    def __init__(self, values: Any, indices: Any, dense_shape: Any) -> None:
        self.values = as_tensor(values)
        self.indices = as_tensor(indices)
        self.dense_shape = self.shape = tuple(size if is_traced_size(size) else int(size) for size in dense_shape)
        self.dtype = self.values.dtype
        if self.indices.ndim != 1 or not is_integer(self.indices.dtype):
            raise ValueError(f"IndexedSlices: indices must be a vector of integers, got {self.indices.spec}.")
        expected = (*self.indices.shape, *self.shape[1:])
        if not self.shape or not may_match(self.values.shape, expected):
            raise ValueError(f"IndexedSlices: values must have shape {expected}, got {self.values.shape}.")

    def _as_dense_tensor(self) -> Tensor:
        return hooks.densify(self)

    def _numbers(self, purpose: str) -> Any:
        return self._as_dense_tensor()._numbers(purpose)

    def __repr__(self) -> str:
        return f"IndexedSlices(values={self.values!r}, indices={self.indices!r}, dense_shape={self.shape})"


@dataclass(eq=False)
class Patch:
    """A tensor that is zero except for `values` at `starts`. It is a slice's gradient, inside the backward walk."""

    values: Tensor
    starts: tuple[Dim, ...]
