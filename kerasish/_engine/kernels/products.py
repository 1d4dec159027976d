"""The block loops and the packing around the register tile.

`contract` computes every matrix product and all three products of a convolution. The planner describes
the operands with tables of offsets and cuts the work into jobs (`protocol.JOB`); a chunk is a run of jobs.
Within a job the order is depth block, panel of columns, tile of rows: the panel stays in the first-level
cache while the rows stream past it.

A packed matrix is a list of panels, each `depth x PANEL` with zeros beyond the last column.
"""

from __future__ import annotations

import numpy as np

from kerasish._engine.kernels.protocol import DEPTH_BLOCK, DIRECT, JOB, PACKED, REPACK
from kerasish._engine.kernels.simd import (
    Floats,
    Table,
    at,
    helper,
    load,
    multiply_add,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from kerasish._engine.kernels.target import LANES, PANEL, ROWS
from kerasish._engine.kernels.tile import ACCUMULATE, BIAS, RELU, tile, transpose_square

_JOB_SIZE = len(JOB)
_AHEAD = 20  # About as many misses as a core can have under way.
_panel_space = scratch(np.float32, DEPTH_BLOCK * PANEL)


@helper
def _pack_panel(panel: Floats, b: Floats, depth: int, columns: int, depth_step: int, column_step: int) -> None:
    if column_step == 1:
        for k in range(depth if columns >= PANEL else 0):
            for j in range(0, PANEL, LANES):
                store(panel, k * PANEL + j, LANES, load(b, k * depth_step + j, LANES))
        for k in range(depth if columns < PANEL else 0):
            for j in range(0, PANEL, LANES):
                store(panel, k * PANEL + j, LANES, load(b, k * depth_step + j, columns - j))
        return
    if columns < PANEL:
        for place in range(0, depth * PANEL, LANES):
            store(panel, place, LANES, splat(0.0))
    width = min(columns, PANEL)
    whole_columns, whole_depth = width - width % LANES, depth - depth % LANES if depth_step == 1 else 0
    for j in range(0, whole_columns, LANES):
        for k in range(0, whole_depth, LANES):
            transpose_square(at(b, j * column_step + k), column_step, at(panel, k * PANEL + j), PANEL)
    for j in range(width):
        for k in range(whole_depth if j < whole_columns else 0, depth):
            panel[k * PANEL + j] = b[k * depth_step + j * column_step]


def pack(
    chunk: int, packed: Floats, b: Floats, starts: Table, depth: int, columns: int,
    depth_step: int, column_step: int, count: int, per_chunk: int,
) -> None:  # fmt: skip
    """Pack the matrices that begin at `starts`, which make `count` panels in all."""
    panels = (columns + PANEL - 1) // PANEL
    for number in range(chunk * per_chunk, min(count, (chunk + 1) * per_chunk)):
        column = number % panels * PANEL
        source = at(b, starts[number // panels] + column * column_step)
        _pack_panel(at(packed, number * depth * PANEL), source, depth, columns - column, depth_step, column_step)


def contract(
    chunk: int, jobs: Table, bounds: Table, a: Floats, a_rows: Table, a_depths: Table,
    b: Floats, b_mode: int, depth_step: int, column_step: int,
    c: Floats, c_rows: Table, bias: Floats, has_bias: int, relu: int,
) -> None:  # fmt: skip
    space = _panel_space()
    epilogue = has_bias * BIAS + relu * RELU
    for number in range(bounds[chunk], bounds[chunk + 1]):
        job = at(jobs, number * _JOB_SIZE)
        left, right, out, terms = at(a, job[0]), at(b, job[1]), at(c, job[2]), at(bias, job[3])
        first_row, row_end, first_column, column_end = job[4], job[5], job[6], job[7]
        k, depth_end = job[8], job[9]
        blocks = (depth_end - k + DEPTH_BLOCK - 1) // DEPTH_BLOCK
        for block in range(blocks):
            depth = (depth_end - k + blocks - block - 1) // (blocks - block)
            flags = (ACCUMULATE if block or job[10] else 0) + (epilogue if block == blocks - 1 else 0)
            for column in range(first_column, column_end, PANEL):
                columns = min(PANEL, column_end - column)
                panel, step = at(right, k * depth_step + column * column_step), depth_step
                # Rows that lie far apart are a miss each, so those of the next panel are asked for between tiles.
                is_last = column + PANEL >= column_end
                coming = at(right, (k + depth) * depth_step + first_column) if is_last else at(panel, PANEL)
                asked = 0 if b_mode == REPACK and column_step == 1 else depth
                if b_mode != PACKED and (b_mode != DIRECT or columns < PANEL):
                    _pack_panel(space, panel, depth, columns, depth_step, column_step)
                    panel, step = space, PANEL
                row = first_row
                while row < row_end:
                    rows = row_end - row
                    if rows > ROWS:  # Two half tiles keep the units busier than a whole one and a sliver.
                        rows = ROWS if rows >= 2 * ROWS else (rows + 1) // 2
                    tile(
                        rows, columns, depth, left, at(a_rows, row), at(a_depths, k), panel, step,
                        at(out, column), at(c_rows, row), at(terms, column), flags,
                    )  # fmt: skip
                    row += rows
                    for line in range(asked, min(depth, asked + _AHEAD)):
                        prefetch(coming, line * depth_step + PANEL - 1)
                    asked += _AHEAD
            k += depth


def vector_matrix(
    chunk: int, per_chunk: int, depth: int, columns: int, a: Floats, a_step: int,
    b: Floats, depth_step: int, c: Floats, bias: Floats, has_bias: int, relu: int,
) -> None:  # fmt: skip
    """One row times a matrix, `per_chunk` columns in each chunk.

    Nothing is used twice, so memory sets the pace: the matrix is read where it lies, four rows at a time.
    """
    first, end = chunk * per_chunk, min(columns, (chunk + 1) * per_chunk)
    for j in range(first, end, LANES):
        store(c, j, end - j, load(bias, j, end - j) if has_bias else splat(0.0))
    for k in range(0, depth - 3, 4):
        x0, x1 = splat(a[k * a_step]), splat(a[(k + 1) * a_step])
        x2, x3 = splat(a[(k + 2) * a_step]), splat(a[(k + 3) * a_step])
        row = at(b, k * depth_step)
        for j in range(first, end, LANES):
            count = end - j
            total = multiply_add(x1, load(row, depth_step + j, count), x0 * load(row, j, count))
            total = multiply_add(x2, load(row, 2 * depth_step + j, count), total)
            total = multiply_add(x3, load(row, 3 * depth_step + j, count), total)
            store(c, j, count, load(c, j, count) + total)
    for k in range(depth - depth % 4, depth):
        for j in range(first, end, LANES):
            store(
                c,
                j,
                end - j,
                multiply_add(splat(a[k * a_step]), load(b, k * depth_step + j, end - j), load(c, j, end - j)),
            )
    for j in range(first, end if relu else first, LANES):
        total = load(c, j, end - j)
        store(c, j, end - j, where(total < 0.0, splat(0.0), total))
