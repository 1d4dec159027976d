"""Specialization: makes a graph of plain sizes from one whose sizes are symbolic or dynamic."""

from collections.abc import Callable
from typing import Any

from kerasish._base.naming import in_scope, set_scope
from kerasish._engine.compiler.rewrite import rewriting
from kerasish._engine.ir.convert import as_tensor, size_constant
from kerasish._engine.ir.graph import Graph, Node
from kerasish._engine.ir.primitive import apply
from kerasish._engine.ir.tensor import Tensor

Resolver = Callable[[Any], Any]
"""Gives the number for a size, and any other leaf of a parameter as it is."""


def specialize(graph: Graph, resolve: Resolver) -> Graph:
    """The graph with numbers in all its shapes and parameters. It shares the nodes that those do not affect."""
    values: dict[Tensor, Tensor] = {}
    for x in graph.inputs:
        shape = resolve_all(x.shape, resolve)
        if shape is not x.shape:
            values[x] = Tensor(shape, x.dtype)

    with rewriting() as nodes, in_scope(()):
        for original in graph.nodes:
            node = original.substituted(values)
            params = {name: resolve_all(param, resolve) for name, param in node.params.items()}
            if node is original and all(params[name] is param for name, param in node.params.items()):
                nodes.append(node)
            else:
                outputs = _apply_again(Node(node.primitive, node.inputs, node.outputs, params), resolve)
                values.update(zip(node.outputs, outputs, strict=True))
    inputs = [values.get(x, x) for x in graph.inputs]
    return Graph(inputs, nodes, outputs=[values.get(y, y) for y in graph.outputs])


def resolve_all(value: Any, resolve: Resolver) -> Any:
    """A shape or a parameter with numbers in place of its sizes. If it has none, it is the same object."""
    if isinstance(value, Graph):
        return specialize(value, resolve)
    if not isinstance(value, tuple | list):
        return resolve(value)
    parts = [resolve_all(part, resolve) for part in value]
    if all(new is old for new, old in zip(parts, value, strict=True)):
        return value
    return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)


def _apply_again(node: Node, resolve: Resolver) -> list[Tensor]:
    """Emit a node on its new operands. Its shape rule runs again, since kernels must not take a size on trust."""
    set_scope(node.outputs[0].scope if node.outputs else ())
    if node.primitive is size_constant:
        outputs = [as_tensor(size_constant.reference(**node.params))]
    else:
        outputs = list(apply(node.primitive, node.inputs, node.params))
    for new, old in zip(outputs, node.outputs, strict=True):
        expected = old.spec._replace(shape=resolve_all(old.shape, resolve))
        if new.spec != expected:
            raise ValueError(f"{node.primitive.name} gives {new.spec}, but was traced to give {expected}.")
    return outputs
