"""Writes the kernel for a chain of elementwise primitives, from their expressions.

The work is a table of tiles, each `rows x columns` with an offset into every operand. Strides are
arguments too, so one kernel serves all shapes, slices and broadcasts.

    arguments: tiles, tiles per chunk, tile count, strides, vectorise, then an address for each operand and result
    a tile:    rows, columns, then a byte offset for each stream (operands that are not uniform, then results)
    strides:   the bytes between rows and between columns, for each stream

Columns run two vectors at a time, whose long chains of dependent instructions overlap, if `vectorise` says
that all are adjacent or broadcast. The rest, and any other stride, run through the same expressions on
vectors of one lane.
"""

from collections.abc import Callable, Mapping
from typing import Any

from llvmlite import ir

from kerasish._engine.kernels.lanes import I8, I32, I64, Lanes
from kerasish._engine.kernels.loops import cell, counted
from kerasish._engine.kernels.protocol import POSITIONS, STREAM, UNIFORM, Recipe
from kerasish._engine.kernels.target import LANES

_HEADER = 5


def write_kernel(recipe: Recipe, expressions: Mapping[str, Callable[..., Any]], symbol: str) -> str:
    """The kernel's LLVM source."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64]), symbol)
    _Writer(ir.IRBuilder(function.append_basic_block()), recipe, expressions).write(*function.args)
    return str(module)


class _Writer:
    def __init__(self, builder: Any, recipe: Recipe, expressions: Mapping[str, Callable[..., Any]]) -> None:
        self.builder, self.recipe, self.expressions = builder, recipe, expressions
        kinds = [kind for kind, _ in recipe.operands] + [STREAM] * len(recipe.results)
        self.streams = [index for index, kind in enumerate(kinds) if kind != UNIFORM]
        self.uniform: dict[int, Lanes] = {}

    def _word(self, table: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(table, [I64(index) if isinstance(index, int) else index]))

    def _pointer(self, address: Any, kind: Any = I8) -> Any:
        return self.builder.inttoptr(address, kind.as_pointer())

    def write(self, arguments: Any, chunk: Any) -> None:
        builder, word = self.builder, self._word
        tiles, per_chunk, count, strides, vectorise = (word(arguments, index) for index in range(_HEADER))
        tiles, strides = self._pointer(tiles, I64), self._pointer(strides, I64)
        for index, (kind, dtype) in enumerate(self.recipe.operands):
            if kind == UNIFORM:
                self.uniform[index] = Lanes.load(builder, self._pointer(word(arguments, _HEADER + index)), dtype, 1)
        row_steps = {index: word(strides, 2 * place) for place, index in enumerate(self.streams)}
        steps = {index: word(strides, 2 * place + 1) for place, index in enumerate(self.streams)}
        start = builder.mul(chunk, per_chunk)
        end = builder.add(start, per_chunk)
        with counted(builder, start, builder.select(builder.icmp_signed("<", end, count), end, count)) as number:
            tile = builder.gep(tiles, [builder.mul(number, I64(2 + len(self.streams)))])
            rows, columns = word(tile, 0), word(tile, 1)
            pairs, whole = (builder.mul(builder.and_(columns, I64(-n * LANES)), vectorise) for n in (2, 1))
            corners = {
                index: builder.add(word(arguments, _HEADER + index), word(tile, 2 + place))
                for place, index in enumerate(self.streams)
            }
            with counted(builder, I64(0), rows) as row:
                starts = {index: builder.add(corners[index], builder.mul(row, row_steps[index])) for index in corners}
                splats = self._with_splats(starts, steps)
                self._run(splats, steps, I64(0), pairs, 2 * LANES)
                self._run(splats, steps, pairs, whole, LANES)
                self._run(starts, steps, whole, columns, 1)
        builder.ret_void()

    def _with_splats(self, starts: dict[int, Any], steps: dict[int, Any]) -> dict[int, Any]:
        """Point each operand that is broadcast along the row at a vector of copies, so the loop need not care."""
        builder, starts = self.builder, dict(starts)
        for index, (kind, dtype) in enumerate(self.recipe.operands):
            if kind == STREAM:
                copies = Lanes.load(builder, self._pointer(starts[index]), dtype.replace("bool", "uint8"), 1)
                place = builder.ptrtoint(cell(builder, copies.shuffle([0] * 2 * LANES).value), I64)
                starts[index] = builder.select(builder.icmp_signed("==", steps[index], I64(0)), place, starts[index])
        return starts

    def _run(self, starts: dict[int, Any], steps: dict[int, Any], first: Any, end: Any, width: int) -> None:
        builder = self.builder
        with counted(builder, first, end, width) as column:
            here = {index: builder.add(start, builder.mul(column, steps[index])) for index, start in starts.items()}
            values = []
            for index, (kind, dtype) in enumerate(self.recipe.operands):
                if kind == UNIFORM:
                    values.append(self.uniform[index].shuffle([0] * width))
                elif kind == POSITIONS:  # Its "address" is the position itself.
                    position, step = (
                        Lanes.splat(builder, builder.trunc(x[index], I32), dtype, width) for x in (here, steps)
                    )
                    values.append(position + step * Lanes.constant(builder, range(width), dtype))
                else:
                    values.append(Lanes.load(builder, self._pointer(here[index]), dtype, width))
            for name, operands, params in self.recipe.steps:
                values.append(self.expressions[name](*[values[number] for number in operands], **dict(params)))
            for index, number in enumerate(self.recipe.results, len(self.recipe.operands)):
                values[number].store(self._pointer(here[index]))
