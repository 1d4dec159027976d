"""Sums, extremes and softmax over contiguous float32.

A reduction sees its operand as `(outer, length, inner)` and reduces spans of the middle axis, which
gives `(outer, parts, inner)`. Spans depend on the shape alone, so the bits are the same on any number
of threads; and they are short, so rounding errors stay small. The planner repeats until one part is left.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kerasish._engine.kernels import simd
from kerasish._engine.kernels.protocol import CROSS_ENTROPY, LOG_SOFTMAX, MAX, SOFTMAX, SUM
from kerasish._engine.kernels.simd import Floats, Int32s, at, first_lane, first_lanes, helper, load, splat, store, where
from kerasish._engine.kernels.target import LANES


@helper
def _combine(operation: int, a: Any, b: Any) -> Any:
    return a + b if operation == SUM else simd.maximum(a, b) if operation == MAX else simd.minimum(a, b)


@helper
def _neutral(operation: int) -> Any:
    return splat(0.0 if operation == SUM else -np.inf if operation == MAX else np.inf)


@helper
def _down_columns(operation: int, x: Floats, rows: int, step: int, count: int) -> Any:
    """Four running results, so that each addition need not wait for the one before."""
    a = b = c = d = _neutral(operation)
    for row in range(0, rows - 3, 4):
        a = _combine(operation, a, load(x, row * step, count))
        b = _combine(operation, b, load(x, (row + 1) * step, count))
        c = _combine(operation, c, load(x, (row + 2) * step, count))
        d = _combine(operation, d, load(x, (row + 3) * step, count))
    for row in range(rows - rows % 4, rows):
        a = _combine(operation, a, load(x, row * step, count))
    return _combine(operation, _combine(operation, a, b), _combine(operation, c, d))


@helper
def _along_row(operation: int, x: Floats, length: int) -> Any:
    """The result, in every lane."""
    total, rest = _down_columns(operation, x, length // LANES, LANES, LANES), length % LANES
    if rest:
        total = _combine(operation, total, where(first_lanes(rest), load(x, length - rest, rest), _neutral(operation)))
    if operation == SUM:
        return simd.sum_across(total)
    return simd.max_across(total) if operation == MAX else simd.min_across(total)


def reduce(
    chunk: int, per_chunk: int, count: int, operation: int, x: Floats, y: Floats, length: int, inner: int, span: int
) -> None:
    parts = (length + span - 1) // span
    for number in range(chunk * per_chunk, min(count, (chunk + 1) * per_chunk)):
        outer = number if parts == 1 else number // parts
        start = (number - outer * parts) * span
        source, rows = at(x, (outer * length + start) * inner), min(span, length - start)
        if inner == 1:
            y[number] = first_lane(_along_row(operation, source, rows))
            continue
        band = rows if inner <= 8 * LANES else 8  # Wide rows are read a few at a time, in the order of memory.
        for row in range(0, rows, band):
            for column in range(0, inner, LANES):
                count, place = inner - column, number * inner + column
                total = _down_columns(operation, at(source, row * inner + column), min(band, rows - row), inner, count)
                store(y, place, count, _combine(operation, load(y, place, count), total) if row else total)


def softmax(
    chunk: int, per_chunk: int, rows: int, length: int, kind: int, x: Floats, y: Floats, labels: Int32s
) -> None:
    """Each row's softmax, its logarithm, or the cross-entropy with its label."""
    for row in range(chunk * per_chunk, min(rows, (chunk + 1) * per_chunk)):
        source, target = at(x, row * length), at(y, row * length)
        peak, total = _along_row(MAX, source, length), splat(0.0)
        for column in range(0, length, LANES):
            power = simd.exp(load(source, column, length - column) - peak)
            total = total + where(first_lanes(length - column), power, splat(0.0))
            if kind == SOFTMAX:
                store(target, column, length - column, power)
        total = simd.sum_across(total)
        if kind == SOFTMAX:
            scale = splat(1.0) / total
            for column in range(0, length, LANES):
                store(target, column, length - column, load(target, column, length - column) * scale)
            continue
        logarithm = simd.log(total)
        if kind == LOG_SOFTMAX:
            for column in range(0, length, LANES):
                store(target, column, length - column, load(source, column, length - column) - peak - logarithm)
        elif kind == CROSS_ENTROPY:
            label = labels[row]
            y[row] = first_lane(logarithm - (splat(source[label]) - peak)) if 0 <= label < length else np.float32(0)


def argmax(chunk: int, per_chunk: int, rows: int, length: int, sign: int, x: Floats, y: Int32s) -> None:
    """The first greatest element of each row times `sign`, or the first NaN."""
    for row in range(chunk * per_chunk, min(rows, (chunk + 1) * per_chunk)):
        best, winner = x[row * length] * np.float32(sign), 0
        for column in range(1, length):
            value = x[row * length + column] * np.float32(sign)
            wins = (value > best) | ((value != value) & (best == best))
            best, winner = (value if wins else best), (column if wins else winner)
        y[row] = winner
