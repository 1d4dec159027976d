"""A Python function traced for one set of shapes, with the variables that it reads and writes.

The back end is imported when a plan is first needed, because it loads LLVM, which `import kerasish` should not.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kerasish._base import reads
from kerasish._base.addresses import address_of
from kerasish._base.caches import cached_property
from kerasish._base.errors import TracingError
from kerasish._engine.compiler.partition import needs_python
from kerasish._engine.compiler.passes.prune import prune, strip
from kerasish._engine.ir import context
from kerasish._engine.ir.graph import Graph
from kerasish._engine.ir.tensor import Spec, Tensor
from kerasish._engine.ir.tracing import Traced, trace
from kerasish._engine.primitives.index import check_ids

if TYPE_CHECKING:
    from kerasish._engine.compiler.executable import Executable
    from kerasish._engine.compiler.plan import Plan
    from kerasish._engine.compiler.recorded import Callee
    from kerasish._engine.compiler.timing import CallTiming

_BYTES_PER_NODE = 2500  # What a node costs in its graphs, its guards and its plan, measured on recurrent models.
_memory_of = operator.attrgetter("memory")
_address_in = operator.itemgetter(1)


class ArgumentChecks(NamedTuple):
    """A plan that runs only checks, and the positions of the arguments that it takes."""

    plan: Plan
    positions: list[int]


class Compiled:
    """A function from tensors to a list of tensors. It is traced at once, and planned when it is first run.

    Attributes:
        guards: the conditions under which it still computes what the function would.

    Raises:
        TracingError: if the function needs a tensor's value. The error has the `guards` of what it read until then.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], specs: Sequence[Spec], name: str) -> None:
        try:
            with context.eagerly(), reads.recording() as recorder:
                self.traced = traced = trace(function, specs, name)
        except TracingError as error:
            error.guards = recorder.guards
            raise
        self.guards = recorder.guards
        self._argument_count = len(specs)
        self._read_storages = [variable._storage for variable in traced.read]
        self._written_storages = [variable._storage for variable in traced.written]
        self._captured = [np.asarray(tensor.array, order="C") for tensor in traced.captured]
        self._captured_addresses = list(map(address_of, self._captured))

    def with_traced(self, traced: Traced) -> Compiled:
        """The same function, guards and variables, with a graph for other shapes. This one must have no plan yet."""
        other = copy.copy(self)
        other.traced = traced
        return other

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Run natively, or as one step on the active tapes, or as a part of the graph being traced."""
        active_trace, tapes = context.current()
        if active_trace is None and not tapes and context.overlay() is None:
            arrays = [np.asarray(tensor._numbers("an argument"), order="C") for tensor in operands]
            return list(map(Tensor.holding, self.run(arrays)))
        reads.include(self.guards.guards)
        return self.traced.commit(self._callee([*operands, *self.traced.outer_operands()]))

    def run(
        self, arrays: Sequence[np.ndarray], repeats: int | None = None, timings: list[CallTiming] | None = None
    ) -> list[np.ndarray]:
        """The results for contiguous arrays of exactly the traced shapes and dtypes.

        With `repeats`, the arrays and the results have that as a first axis, and Python stays out of the loop.
        """
        executable = self.executable
        if executable.plan is None and repeats is not None:
            steps = [self.run([array[step, ...] for array in arrays]) for step in range(repeats)]
            return [np.stack(results) for results in zip(*steps, strict=True)]
        if self.traced.written:
            context.wait_for_turn()
        for variable in self.traced.written:
            variable.storage(writing=True)
        memories = list(map(_memory_of, self._read_storages))  # They stay alive, whatever other threads assign.
        try:
            if executable.plan is None:
                return executable.run([*arrays, *self._captured, *[array for array, _ in memories]])
            addresses = [*map(address_of, arrays), *self._captured_addresses, *map(_address_in, memories)]
            return executable.plan.run(addresses, repeats, timings)
        finally:
            for storage in self._written_storages:  # Only now, as another thread may have read half of the change.
                storage.version += 1

    @cached_property
    def executable(self) -> Executable:
        from kerasish._engine.compiler.executable import Executable

        traced = self.traced
        first_position = self._argument_count + len(traced.captured)
        positions = {variable: position for position, variable in enumerate(traced.read, first_position)}
        return Executable(
            traced.graph,
            state=[positions[variable] for variable in traced.written],
            per_step=self._argument_count,
            frozen={positions[variable]: variable for variable in set(traced.read).difference(traced.written)},
        )

    @cached_property
    def _callee(self) -> Callee:
        from kerasish._engine.compiler.recorded import Callee

        return Callee(self.traced.graph)

    @cached_property
    def checks(self) -> ArgumentChecks | None:
        """Those checks of ids that need nothing but the arguments, if there are any.

        With them, all of a data set can be checked before the first step changes anything.
        """
        from kerasish._engine.compiler.executable import Executable

        graph = strip(self.traced.graph)
        arguments = graph.inputs[: self._argument_count]
        from_arguments, nodes = set(arguments), []
        for node in graph.nodes:
            if not node.primitive.on_host and all(x in from_arguments or x.array is not None for x in node.inputs):
                from_arguments.update(node.outputs)
                nodes.append(node)
        checks = prune(Graph([], nodes, outputs=[node.outputs[0] for node in nodes if node.primitive is check_ids]))
        used = checks.use_counts()
        positions = [position for position, argument in enumerate(arguments) if argument in used]
        if not positions:
            return None
        inputs = [arguments[position] for position in positions]
        plan = Executable(Graph(inputs, checks.nodes, checks.outputs), per_step=len(inputs)).plan
        return None if plan is None else ArgumentChecks(plan, positions)

    def is_worth_a_plan(self) -> bool:
        """Whether the graph computes something, and one native plan can do all of it."""
        graph = self.traced.graph
        computes = any(not (node.primitive.view or node.primitive.transparent) for node in graph.nodes)
        return computes and not needs_python(graph)

    def estimated_bytes(self) -> int:
        """About how much memory the graph and its plan take, without the variables and the shared arena."""
        plan = self.executable.plan if "executable" in vars(self) else None
        return self._graph_bytes + (0 if plan is None else plan.held_bytes)

    @cached_property
    def _graph_bytes(self) -> int:
        return _BYTES_PER_NODE * (1 + sum(1 for _ in self.traced.graph.all_nodes()))
