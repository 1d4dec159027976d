"""Attention and its gradient as two primitives, whose kernels never store the matrix of scores.

Queries, keys and values have the shape `(batch, steps, heads, depth)`. Any scale is already part of the queries. In
each head, with S for the scores and P for the weights:

    S = q k'        log_sums = log(sum(exp(S)))        P = exp(S - log_sums)        y = dropout(P) v

The sum runs over the keys that a query sees. A query that sees none gets zeros, and a `log_sums` of -inf.

Both primitives take these after their own operands:

- if the parameter `dropout` is not zero, the key of its draw, and the position in that draw of each example's first
  weight. All are uint32;
- up to `MAX_MASKS` int32 masks, which broadcast to `(batch, heads, queries, keys)`. A zero hides a key from a query.

The parameter `lags` hides keys too. It is the least and the most steps by which a key may precede its query, and either
may be `None`. So a causal mask or a sliding window takes no memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerasish._engine.ir import context
from kerasish._engine.ir.convert import as_tensor, cast
from kerasish._engine.ir.graph import Node
from kerasish._engine.ir.primitive import BatchRule, Cost, Primitive
from kerasish._engine.ir.rules import on_float32
from kerasish._engine.ir.shapes import Shape, with_nones
from kerasish._engine.ir.tensor import Spec, Tensor
from kerasish._engine.primitives.elementwise import choose, exp, log, random_bits
from kerasish._engine.primitives.linalg import matmul, matrix_transpose
from kerasish._engine.primitives.reduce import max_, sum_
from kerasish._engine.primitives.shape import insert_axis, iota, move_axis, reshape, row, stop_gradient, zeros_like

MAX_MASKS = 3
Lags = tuple[int | None, int | None]


class Extras(NamedTuple):
    """The operands that follow a primitive's own."""

    draw: Sequence[Tensor]
    masks: Sequence[Tensor]

    @staticmethod
    def of(operands: Sequence[Tensor], dropout: float) -> "Extras":
        draw_count = 2 if dropout else 0
        return Extras(operands[:draw_count], operands[draw_count:])


def dropout_threshold(rate: float) -> int:
    """An element is dropped if its 32 random bits are below this."""
    return min(round(rate * 2**32), 2**32 - 1)


def dropout_scale(rate: float) -> float:
    """The factor for the elements that are kept."""
    return 1 / (1 - rate) if rate < 1 else 0.0


# Shape rules.


def _listed(q: Tensor, k: Tensor, v: Tensor) -> str:
    return f"{with_nones(q.shape)}, {with_nones(k.shape)} and {with_nones(v.shape)}"


def _check(q: Tensor, k: Tensor, v: Tensor, extras: Extras) -> Shape:
    """Return the shape of the scores, if the operands fit together."""
    if not q.ndim == k.ndim == v.ndim == 4 or not q.dtype == k.dtype == v.dtype:
        raise ValueError(f"Attention needs three (batch, steps, heads, depth) of one dtype, got {_listed(q, k, v)}.")
    batch, queries, heads, depth = q.shape
    if k.shape != (batch, v.shape[1], heads, depth) or k.shape[:3] != v.shape[:3]:
        raise ValueError(f"The queries, keys and values of attention do not fit together: {_listed(q, k, v)}.")
    scores = (batch, heads, queries, k.shape[1])
    if [x.spec for x in extras.draw] not in ([], [Spec((2,), "uint32"), Spec((batch,), "uint32")]):
        raise ValueError("The dropout of attention needs a key and a position for each example, as uint32.")
    for mask in extras.masks:
        fits = mask.ndim == 4 and all(size in (1, whole) for size, whole in zip(mask.shape, scores, strict=True))
        if not fits or mask.dtype != "int32" or len(extras.masks) > MAX_MASKS:
            raise ValueError(f"Attention takes {MAX_MASKS} int32 masks that broadcast to {scores}, got {mask.spec}.")
    return scores


def _infer(q: Tensor, k: Tensor, v: Tensor, *others: Tensor, lags: Lags, dropout: float) -> list[Spec]:
    scores = _check(q, k, v, Extras.of(others, dropout))
    return [Spec((*q.shape[:3], v.shape[3]), q.dtype), Spec(scores[:3], q.dtype)]


def _infer_gradient(
    q: Tensor, k: Tensor, v: Tensor, dy: Tensor, log_sums: Tensor, baselines: Tensor, *others: Tensor, **params: Any
) -> list[Spec]:
    y, per_query = _infer(q, k, v, *others, **params)
    if [dy.spec, log_sums.spec, baselines.spec] != [y, per_query, per_query]:
        raise ValueError(f"The gradient of attention needs a cotangent {y}, and two values {per_query}.")
    return [q.spec, k.spec, v.spec]


# The same computations in simpler primitives, with the whole matrix of scores.


def _swap_steps_and_heads(x: Tensor) -> Tensor:
    return move_axis(x, 1, 2)


def _scores(q: Tensor, k: Tensor, masks: Sequence[Tensor], lags: Lags) -> Tensor:
    """The scores as `(batch, heads, queries, keys)`, with -inf for the hidden ones. The heads come before the steps."""
    scores = matmul(q, matrix_transpose(k))
    lag = insert_axis(iota(shape=scores.shape[2:3]), 1) - iota(shape=scores.shape[3:])
    min_lag, max_lag = lags
    if min_lag is not None:
        scores = choose(lag >= min_lag, scores, -np.inf)
    if max_lag is not None:
        scores = choose(lag <= max_lag, scores, -np.inf)
    for mask in masks:
        scores = choose(mask != 0, scores, -np.inf)
    return scores


def _shifted_exp(scores: Tensor, shifts: Tensor) -> Tensor:
    """exp(score - shift), with one shift for each query. It is zero for a query that sees no key."""
    return exp(scores - insert_axis(choose(shifts == -np.inf, 0, shifts), 3))


def _dropped(x: Tensor, draw: Sequence[Tensor], rate: float) -> Tensor:
    if not rate:
        return x
    key, row_starts = draw
    positions = reshape(row_starts, shape=(x.shape[0], 1, 1, 1)) + cast(iota(shape=x.shape[1:]), dtype="uint32")
    bits = random_bits(row(key, 0), row(key, 1), positions)
    return choose(bits < as_tensor(np.uint32(dropout_threshold(rate))), 0, x * dropout_scale(rate))


def _decompose(q: Tensor, k: Tensor, v: Tensor, *others: Tensor, lags: Lags, dropout: float) -> list[Tensor]:
    draw, masks = Extras.of(others, dropout)
    q, k, v = map(_swap_steps_and_heads, (q, k, v))
    scores = _scores(q, k, masks, lags)
    maxima = stop_gradient(max_(scores, axes=(3,)))
    exponentials = _shifted_exp(scores, maxima)
    sums = choose(maxima == -np.inf, 1, sum_(exponentials, axes=(3,)))
    weights = _dropped(exponentials / insert_axis(sums, 3), draw, dropout)
    return [_swap_steps_and_heads(matmul(weights, v)), maxima + log(sums)]


def _decompose_gradient(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dy: Tensor,
    log_sums: Tensor,
    baselines: Tensor,
    *others: Tensor,
    lags: Lags,
    dropout: float,
) -> list[Tensor]:
    draw, masks = Extras.of(others, dropout)
    q, k, v, dy = map(_swap_steps_and_heads, (q, k, v, dy))
    weights = _shifted_exp(_scores(q, k, masks, lags), log_sums)
    d_weights = _dropped(matmul(dy, matrix_transpose(v)), draw, dropout)
    d_scores = weights * (d_weights - insert_axis(baselines, 3))
    dq = matmul(d_scores, k)
    dk = matmul(matrix_transpose(d_scores), q)
    dv = matmul(matrix_transpose(_dropped(weights, draw, dropout)), dy)
    return [_swap_steps_and_heads(gradient) for gradient in (dq, dk, dv)]


def _vjp(node: Node, cotangents: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
    """A softmax has dS = P (dP - sum(P dP)), and that sum is dy . y. The cotangent of `log_sums` adds P times it."""
    q, k, v, *others = node.inputs
    y, log_sums = node.outputs
    dy, d_log_sums = cotangents
    dy = zeros_like(y) if dy is None else dy
    baselines = _swap_steps_and_heads(sum_(dy * y, axes=(3,)))
    if d_log_sums is not None:
        baselines = baselines - d_log_sums
    return [*attention_gradient(q, k, v, dy, log_sums, baselines, *others, **node.params), *[None] * len(others)]


def _define(name: str, decomposition: Any, infer: Any, own_operands: int, **rules: Any) -> Primitive:
    def reference(*arrays: np.ndarray, **params: Any) -> list[np.ndarray]:
        with context.eagerly():
            return [y.array for y in decomposition(*map(Tensor.holding, arrays), **params)]

    def split(node: Node) -> list[bool]:
        batch = node.inputs[0].shape[0]
        draw, masks = Extras.of(node.inputs[own_operands:], node.params["dropout"])
        return [*[True] * own_operands, *[False, True][: len(draw)], *[mask.shape[0] == batch for mask in masks]]

    return Primitive(
        name,
        reference,
        infer,
        decomposition=decomposition,
        batch=BatchRule(split),
        cost=lambda node: Cost(weights=0, reuse=0),
        has_kernel=on_float32,
        multiple=True,
        native_when_eager=True,
        **rules,
    )


# (q, k, v) -> (y, log_sums)
attention = _define("attention", _decompose, _infer, own_operands=3, vjp=_vjp)
# (q, k, v, dy, log_sums, baselines) -> (dq, dk, dv). Its own gradient is that of its decomposition.
attention_gradient = _define("attention_gradient", _decompose_gradient, _infer_gradient, own_operands=6)
