"""Makes the optimizations that are meant for large tensors apply to small ones, where tests can afford many cases."""

import importlib
from contextlib import ExitStack, contextmanager
from unittest import mock

# For each module of the compiler, the values that replace its constants.
_LOW = {
    "passes.distinct_rows": {"_MIN_IDS": 1, "_MIN_WIDTH": 1},
    "passes.image_tiling": {"_TILE_ELEMENTS": 200, "_MAX_TILES": 6},
    "passes.recompute": {"_MIN_ELEMENTS": 2, "_CACHE_ELEMENTS": 0},
    "passes.row_sums": {"_MIN_ELEMENTS": 1, "_MIN_ROW": 2},
    "passes.sparse_updates": {"_MIN_ELEMENTS": 1, "_MIN_ROWS_PER_ID": 0.01},
    "passes.sums": {"_MIN_PRODUCTS": 1},
    "passes.winograd": {"_TILES_TO_READ_FILTERS": 0, "_TILES_TO_TRANSFORM_FILTERS": 1},
    "lowering.convolution": {"_CROWDED_STRIDE": 16, "_MIN_PIXELS": 24},
    "lowering.elementwise": {"_MIN_ELEMENTS_TO_OVERWRITE": 2},
    "lowering.products": {"_MIN_SLICE_K": 20},
    "lowering.winograd": {"_TILES_PER_BAND": 6},
    "scheduling.gemm": {"_MIN_N_TO_PACK_A": 1, "_ALIASING_STRIDE": 32},
    "scheduling.output_fusion": {"_MIN_ELEMENTS": 1, "_BLOCK_ELEMENTS": 512},
}
_BATCH_TILING = {"passes.batch_tiling": {"_LARGE_VALUE": 1, "_MIN_TILES": 2, "_TILE_REUSE": 1}}


@contextmanager
def low_thresholds(tiles_batches=False):
    """Plans that are made in the block use those optimizations. Batch tiling hides some, so it is a choice."""
    with ExitStack() as patches:
        for name, constants in (_LOW | _BATCH_TILING if tiles_batches else _LOW).items():
            module = importlib.import_module(f"kerasish._engine.compiler.{name}")
            patches.enter_context(mock.patch.multiple(module, **constants))
        yield
