"""A graph for some rows of the batch, if no row depends on another.

A thread can then take its rows through all steps of a recurrence alone, with no barrier inside the loop.
"""

from typing import Any

from kerasish._engine.compiler.passes.epilogue import with_epilogue
from kerasish._engine.compiler.passes.fuse import fused
from kerasish._engine.core.graph import Graph, Node
from kerasish._engine.core.tensor import Tensor
from kerasish._engine.primitives import conv, reduce, shape
from kerasish._engine.primitives.linalg import matmul

_ON_FLOATS = (
    *(matmul, with_epilogue, conv.conv, conv.conv_input_gradient, conv.max_pool, conv.unpool),
    *(reduce.sum_, reduce.max_, reduce.softmax),
)


def is_always_native(node: Node) -> bool:
    if node.primitive in _ON_FLOATS:
        return node.inputs[0].dtype == "float32" and all(x.size for x in node.inputs)
    return node.primitive.view or node.primitive in (fused, shape.pad, shape.concatenate, shape.positions)


def operands_with_rows(node: Node, batch: int) -> list[bool] | None:
    """Which operands' first axes become the results', or `None` if the node mixes rows or may need NumPy."""
    primitive, params, x, y = node.params.get("product", node.primitive), node.params, node.inputs[0], node.outputs[0]
    if y.shape[:1] != (batch,) or not is_always_native(node):
        return None
    if primitive is fused or primitive is shape.broadcast_to:
        return [each.ndim == y.ndim and each.shape[0] == batch for each in node.inputs]
    if x.shape[:1] != (batch,):
        return None
    if primitive is shape.concatenate:
        return [True] * len(node.inputs) if params["axis"] else None
    if primitive is matmul and x.ndim == y.ndim:
        right = node.inputs[1]
        has_rows = [True, right.ndim == y.ndim > 2 and right.shape[0] == batch]
        return has_rows + [False] * (node.primitive is with_epilogue and len(node.inputs) > 2)
    if primitive in (conv.conv, conv.conv_input_gradient, conv.max_pool, conv.unpool):
        return [True] + [primitive is conv.unpool] * (len(node.inputs) - 1)
    keeps_rows = (
        primitive is shape.reshape
        or (primitive is shape.slice_ and params["steps"][0] == 1)
        or (primitive is shape.transpose and params["axes"][0] == 0)
        or primitive is shape.pad
        or (primitive in (reduce.sum_, reduce.max_) and 0 not in params["axes"])
        or (primitive is reduce.softmax and x.ndim > 1)
    )
    return [True] if keeps_rows else None


def for_rows(body: Graph, constants: int, batch: int, start: int, size: int) -> Graph | None:
    """The body for `size` rows from `start`. Its constants stay whole, and are sliced where they have rows."""
    nodes: list[Node] = []
    narrow: dict[Tensor, Tensor] = {}

    def narrowed(tensor: Tensor) -> Tensor:
        return Tensor((size, *tensor.shape[1:]), tensor.dtype)

    def rows_of(tensor: Tensor) -> Tensor:
        if tensor in narrow:
            return narrow[tensor]
        part, rest = narrowed(tensor), tensor.ndim - 1
        params = {"starts": (start, *[0] * rest), "sizes": part.shape, "steps": (1, *[1] * rest)}
        nodes.append(Node(shape.slice_, [tensor], [part], params))
        return part

    if any(tensor.shape[:1] != (batch,) for tensor in [*body.inputs[constants:], *body.outputs]):
        return None
    narrow.update((tensor, narrowed(tensor)) for tensor in body.inputs[constants:])
    for node in body.nodes:
        if not any(tensor in narrow for tensor in node.inputs):
            if not is_always_native(node):
                return None
            nodes.append(node)
            continue
        has_rows = operands_with_rows(node, batch)
        if has_rows is None or any(x in narrow and not has for x, has in zip(node.inputs, has_rows, strict=True)):
            return None
        inputs = [rows_of(x) if has else x for x, has in zip(node.inputs, has_rows, strict=True)]
        narrow.update((y, narrowed(y)) for y in node.outputs)
        resized: dict[str, Any] = {
            key: narrow[node.outputs[0]].shape for key in ("shape", "sizes") if key in node.params
        }
        nodes.append(Node(node.primitive, inputs, [narrow[y] for y in node.outputs], {**node.params, **resized}))
    outputs = [rows_of(y) for y in body.outputs]
    return Graph([narrow.get(x, x) for x in body.inputs], nodes, outputs)
