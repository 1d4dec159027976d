"""A sum over ranks, as a step that hands MPI the plan's own memory."""

from typing import Any

from kerasish._engine.compiler.lowering.frame import Frame, lowers
from kerasish._engine.core.graph import Node
from kerasish._engine.primitives.collective import rank_sum, sum_into


@lowers(rank_sum)
def _rank_sum(frame: Frame, node: Node) -> None:
    shard = node.params["shard"]

    def step(part: Any, total: Any, turn: Any) -> None:
        sum_into(total, part, shard)
        turn[...] = 0

    views = [frame.contiguous(node.inputs[0]), *map(frame.result, node.outputs)]
    frame.assembler.host(step, views, f"{'all-reduce':<18} {frame.assembler.title}")
