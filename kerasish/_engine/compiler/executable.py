"""Runs any graph: as one plan, or as several partitions between the nodes that only Python can run.

Those are nodes on strings, and nodes whose result's shape depends on values. The partition after such a node is
planned for the shapes that the node really gave.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from kerasish._base.addresses import address_of
from kerasish._base.caches import BoundedCache
from kerasish._engine.compiler.partition import ends_a_plan, needs_python
from kerasish._engine.compiler.passes import Options, optimize
from kerasish._engine.compiler.passes.prune import prune, strip
from kerasish._engine.compiler.plan import Plan
from kerasish._engine.compiler.specialize import resolve_all, specialize
from kerasish._engine.ir.graph import Graph, Node
from kerasish._engine.ir.primitive import wrap_results
from kerasish._engine.ir.shapes import SymbolicDim, substitute
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.ir.variable import Variable

Values = dict[Tensor, np.ndarray]
Sizes = dict[SymbolicDim, int]


class Executable:
    """A graph that is ready to run. `state`, `per_step` and `frozen` are as for `Plan`.

    Attributes:
        plan: the one plan that does everything, or `None` if the graph has to be run in partitions.
    """

    def __init__(
        self,
        graph: Graph,
        state: Sequence[int] = (),
        per_step: int = 0,
        frozen: Mapping[int, Variable] | None = None,
    ) -> None:
        self._graph = prune(strip(graph))
        self._state = state
        self._partition_plans: BoundedCache[Plan] = BoundedCache(64)
        self.plan: Plan | None = None
        if not needs_python(self._graph):
            options = Options(frozen_inputs=[graph.inputs[position] for position in frozen or ()])
            self.plan = Plan(optimize(self._graph, options), state, per_step, frozen=frozen)

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The results for contiguous arrays. The arrays that are state change in place."""
        if self.plan is not None:
            return self.plan.run(list(map(address_of, arrays)))
        graph = self._graph
        values: Values = dict(zip(graph.inputs, arrays, strict=True))
        sizes: Sizes = {}
        start = 0
        for end, node in enumerate(graph.nodes):
            if ends_a_plan(node):
                used_later = Graph([], graph.nodes[end:], graph.outputs).use_counts()
                outputs = [y for earlier in graph.nodes[start:end] for y in earlier.outputs if y in used_later]
                values.update(zip(outputs, self._run_partition(start, end, outputs, values, sizes), strict=True))
                _run_in_python(node, values, sizes)
                start = end + 1
        numeric_outputs = [y for y in graph.outputs if y.dtype != "string"]
        computed = iter(self._run_partition(start, len(graph.nodes), numeric_outputs, values, sizes, self._state))
        results = graph.outputs[: len(graph.outputs) - len(self._state)]
        return [values.get(y, y.array) if y.dtype == "string" else next(computed) for y in results]

    def _run_partition(
        self, start: int, end: int, outputs: list[Tensor], values: Values, sizes: Sizes, state: Sequence[int] = ()
    ) -> list[np.ndarray]:
        """Compute `outputs` with the nodes from `start` up to `end`, from all the numeric `values` so far."""
        if not outputs:
            return []
        inputs = [tensor for tensor in values if tensor.dtype != "string"]

        def make_plan() -> Plan:
            positions = {tensor: position for position, tensor in enumerate(inputs)}
            partition = specialize(
                Graph(inputs, self._graph.nodes[start:end], outputs), partial(substitute, values=sizes)
            )
            return Plan(optimize(partition), state=[positions[self._graph.inputs[each]] for each in state])

        plan = self._partition_plans.get((start, *sizes.values()), make_plan)
        return plan.run([address_of(values[tensor]) for tensor in inputs])


def _run_in_python(node: Node, values: Values, sizes: Sizes) -> None:
    """Add a node's results to `values`, and the sizes that they reveal to `sizes`."""
    resolve = partial(substitute, values=sizes)
    params = {key: resolve_all(param, resolve) for key, param in node.params.items()}
    arrays = node.primitive.run_reference([values.get(tensor, tensor.array) for tensor in node.inputs], params)
    results = wrap_results(arrays, [output.spec for output in node.outputs])
    for output, result in zip(node.outputs, results, strict=True):
        for dimension, size in zip(output.shape, result.shape, strict=True):
            if isinstance(dimension, SymbolicDim):
                sizes[dimension] = size
        if resolve_all(output.shape, resolve) != result.shape:
            raise ValueError(f"{node.primitive.name} gave shape {result.shape} in place of {output.shape}.")
        values[output] = result.array.copy()
