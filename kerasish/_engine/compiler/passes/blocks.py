"""Takes a few rows of the batch through a run of nodes at a time, so that large values never leave the cache.

Attention's scores, or a first convolution's output before pooling, are megabytes for a batch and kilobytes for
a row. Connected nodes that treat rows alike and apart become a loop without a carry, whose steps threads share.
"""

from collections import Counter
from dataclasses import dataclass

from kerasish._engine.compiler.passes.batch_rows import for_rows, operands_with_rows
from kerasish._engine.compiler.passes.rewrite import ancestors, rewriting
from kerasish._engine.core.graph import Graph, Node
from kerasish._engine.core.primitive import apply
from kerasish._engine.core.tensor import Tensor
from kerasish._engine.primitives import shape
from kerasish._engine.primitives.control import scan

_LARGE = 1 << 18  # Elements in a value that no longer fits in the second-level cache...
_BLOCK = 1 << 15  # ...and in a block's largest value.
_FEWEST_BLOCKS = 8


@dataclass(eq=False)
class _Run:
    nodes: list[Node]
    batch: int


def _has_rows(node: Node) -> list[bool] | None:
    """A matrix of rows is left alone: a product of a few of them would read all its weights for each block."""
    if not node.inputs or max(x.ndim for x in (*node.inputs, *node.outputs)) < 3 or not node.outputs[0].shape:
        return None
    batch = node.outputs[0].shape[0]
    found = operands_with_rows(node, batch) if batch >= _FEWEST_BLOCKS else None
    return found if found and any(found) else None


def block_batches(graph: Graph) -> Graph:
    uses = graph.use_counts()
    pending: dict[Tensor, _Run] = {}
    with rewriting() as nodes:

        def close(run: _Run) -> None:
            for node in run.nodes:
                for y in node.outputs:
                    del pending[y]
            _emit(run, uses, nodes)

        for node in graph.nodes:
            has_rows = _has_rows(node)
            for x, joins in zip(node.inputs, has_rows or [False] * len(node.inputs), strict=True):
                if x in pending and not joins:
                    close(pending[x])
            if has_rows is None:
                nodes.append(node)
                continue
            joined = dict.fromkeys(pending[x] for x in node.inputs if x in pending)
            run = _Run([*[member for each in joined for member in each.nodes], node], node.outputs[0].shape[0])
            pending.update((y, run) for member in run.nodes for y in member.outputs)
        for run in dict.fromkeys(pending.values()):
            close(run)
    return Graph(graph.inputs, nodes, graph.outputs)


def _emit(run: _Run, uses: Counter[Tensor], nodes: list[Node]) -> None:
    own_uses = Counter(x for node in run.nodes for x in node.inputs)
    views = [node for node in run.nodes if node.primitive.view]  # They cost nothing, so they are made again outside.
    computed = [y for node in run.nodes if not node.primitive.view for y in node.outputs]
    if not any(y.size >= _LARGE and own_uses[y] for y in computed):
        nodes += run.nodes
        return
    made = {y for node in run.nodes for y in node.outputs}
    outside = ancestors(views, [y for y in made if uses[y] > own_uses[y]])
    results = [y for y in computed if y in outside]
    constants: dict[Tensor, Tensor] = {}
    sequences: dict[Tensor, Tensor] = {}
    body = []
    for node in run.nodes:
        inputs = [
            x if x in made else (sequences if has else constants).setdefault(x, Tensor(x.shape, x.dtype))
            for x, has in zip(node.inputs, _has_rows(node) or (), strict=True)
        ]
        body.append(Node(node.primitive, inputs, node.outputs, node.params))
    most = min(run.batch // _FEWEST_BLOCKS, _BLOCK * run.batch // max(y.size for y in computed))
    rows = max((count for count in range(1, most + 1) if run.batch % count == 0), default=1)
    steps = run.batch // rows
    narrow = for_rows(
        Graph([*constants.values(), *sequences.values()], body, results), len(constants), run.batch, 0, rows
    )
    if narrow is None:
        nodes += run.nodes
        return
    operands = [*constants, *[shape.reshape(x, shape=(steps, rows, *x.shape[1:])) for x in sequences]]
    params = {"graphs": (narrow,), "constants": len(constants), "carries": 0, "length": steps, "reverse": False}
    for y, stack in zip(results, apply(scan, operands, params), strict=True):
        stack.scope = y.scope
        nodes.append(Node(shape.reshape, [stack], [y], {"shape": y.shape}))
    nodes += [node for node in views if node.outputs[0] in outside]
