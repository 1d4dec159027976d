"""The optimization pipeline: one list of passes, each a function from a graph and `Options` to a graph.

No pass changes a result beyond rounding, and none relies on another, so each can be switched off.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from kerasish._engine.compiler.passes.batch_tiling import tile_batches
from kerasish._engine.compiler.passes.distinct_rows import project_distinct_rows
from kerasish._engine.compiler.passes.epilogue import attach_epilogues
from kerasish._engine.compiler.passes.folding import fold_scales
from kerasish._engine.compiler.passes.fuse import fuse
from kerasish._engine.compiler.passes.hoist import hoist
from kerasish._engine.compiler.passes.image_tiling import tile_images
from kerasish._engine.compiler.passes.options import DEFAULTS, Options
from kerasish._engine.compiler.passes.padding import read_from_padded
from kerasish._engine.compiler.passes.pointwise import multiply_pointwise
from kerasish._engine.compiler.passes.pooling import trim_for_pooling
from kerasish._engine.compiler.passes.prune import prune, strip
from kerasish._engine.compiler.passes.recompute import recompute
from kerasish._engine.compiler.passes.row_sums import sum_in_fusion_groups
from kerasish._engine.compiler.passes.simplify import simplify
from kerasish._engine.compiler.passes.sparse_updates import update_sparsely
from kerasish._engine.compiler.passes.sums import match_sums
from kerasish._engine.compiler.passes.winograd import use_winograd
from kerasish._engine.ir.graph import Graph

__all__ = ["PIPELINE", "Options", "Pass", "optimize", "stages", "without"]


class Pass(NamedTuple):
    """One entry of the pipeline.

    Attributes:
        name: its name in `without` and `stages`, which is that of its file.
        run: the pass itself. If it has nothing to do, it may return the graph that it was given.
        cleanup: passes that tidy up after it. They are skipped if it returned the same graph.
    """

    name: str
    run: Callable[[Graph, Options], Graph]
    cleanup: Sequence["Pass"] = ()


_PRUNE = Pass("prune", prune)
_SIMPLIFY = Pass("simplify", simplify, cleanup=[_PRUNE])

PIPELINE = [
    # These map ordinary primitives to ordinary primitives.
    _PRUNE,
    _SIMPLIFY,
    Pass("hoist", hoist, cleanup=[_PRUNE, _SIMPLIFY]),
    Pass("folding", fold_scales, cleanup=[_PRUNE]),
    # These choose kernels, and bring in the primitives of `compiler/ops.py`.
    Pass("distinct_rows", project_distinct_rows, cleanup=[_PRUNE, _SIMPLIFY]),
    Pass("epilogue", attach_epilogues),
    Pass("pooling", trim_for_pooling),
    Pass("pointwise", multiply_pointwise),
    Pass("padding", read_from_padded),
    Pass("winograd", use_winograd),
    Pass("row_sums", sum_in_fusion_groups),
    Pass("sums", match_sums),
    _PRUNE,
    Pass("recompute", recompute, cleanup=[_PRUNE]),
    # These come last, because they move nodes into groups where other passes would not find them.
    Pass("fuse", fuse),
    Pass("sparse_updates", update_sparsely, cleanup=[_PRUNE]),
    Pass("batch_tiling", tile_batches),
    Pass("image_tiling", tile_images),
]

_switched_off: ContextVar[tuple[str, ...]] = ContextVar("kerasish_passes_off", default=())


@contextmanager
def without(*names: str) -> Iterator[None]:
    """Switch some passes off for the plans that are made inside the `with` block."""
    known = list(dict.fromkeys(entry.name for entry in PIPELINE))
    for name in names:
        if name not in known:
            raise ValueError(f"There is no pass named {name!r}. The passes are: {', '.join(known)}.")
    token = _switched_off.set(names)
    try:
        yield
    finally:
        _switched_off.reset(token)


def _run(entry: Pass, graph: Graph, options: Options) -> Graph:
    if entry.name in _switched_off.get():
        return graph
    result = entry.run(graph, options)
    if result is not graph:
        for cleanup in entry.cleanup:
            result = _run(cleanup, result, options)
    return result


def stages(graph: Graph, options: Options = DEFAULTS) -> Iterator[tuple[str, Graph]]:
    """Run the pipeline, and yield the name of each pass with the graph after it and its cleanup."""
    graph = strip(graph)
    for entry in PIPELINE:
        graph = _run(entry, graph, options)
        yield entry.name, graph


def optimize(graph: Graph, options: Options = DEFAULTS) -> Graph:
    """The graph after the whole pipeline. All its shapes must be known."""
    for _, result in stages(graph, options):
        graph = result
    return graph
