"""The matrix product, and what it shares with convolution: the epilogue."""

from typing import Any

import numpy as np

from kerasish._engine.compiler.lowering.contraction import Contraction
from kerasish._engine.compiler.lowering.frame import NO_KERNEL, RULES, Frame, lowers
from kerasish._engine.compiler.lowering.reductions import has_kernel
from kerasish._engine.compiler.memory import View
from kerasish._engine.compiler.passes.epilogue import with_epilogue
from kerasish._engine.core.graph import Node
from kerasish._engine.primitives.linalg import matmul


@lowers(with_epilogue)
def _with_epilogue(frame: Frame, node: Node) -> Any:
    return RULES[node.params["product"]](frame, node)


def epilogue_of(frame: Frame, node: Node) -> dict[str, Any]:
    bias = frame.contiguous(node.inputs[2]) if len(node.inputs) > 2 else None
    return {"bias": bias, "relu": node.params.get("rectify", False)}


@lowers(matmul)
def _matmul(frame: Frame, node: Node) -> Any:
    if not has_kernel(node):
        return NO_KERNEL
    a, b, epilogue = frame.view(node.inputs[0]), frame.view(node.inputs[1]), epilogue_of(frame, node)
    c = frame.result(node.outputs[0], View.has_contiguous_rows)
    a, b = a.broadcast(c.shape[:-2] + a.shape[-2:]), b.broadcast(c.shape[:-2] + b.shape[-2:])
    # With one right-hand matrix, all batch axes are simply more rows.
    batch = slice(-2) if any(b.strides[:-2]) else slice(0)
    rows = slice(batch.stop, -1)
    b_starts, b_number = np.unique(b.offsets(batch), return_inverse=True)
    Contraction(
        a, a.offsets(rows), a.offsets(slice(-1, None)), b.arranged(b.shape[-2:], b.strides[-2:]), b_starts,
        c, c.offsets(rows), a.offsets(batch)[:, None], b_number[:, None], c.offsets(batch)[:, None], **epilogue,
    ).emit(frame.assembler)  # fmt: skip
    return None
