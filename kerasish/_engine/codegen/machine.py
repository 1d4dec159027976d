"""The caches and the speeds that the compiler plans for. `target.py` has the instruction set and the register tile.

These describe a typical core of recent x86 and ARM processors, and were tuned on AMD's Zen 3. They are not read from
the processor, since blocks decide the order of sums: a plan then gives the same bits on every machine of one
instruction set.
"""

# Sizes, in float32s.
CACHE_LINE = 16
L1_CACHE = 8 << 10
L2_CACHE = 128 << 10
L3_CACHE = 8 << 20
L1_WAY = 1 << 10  # Addresses that lie a multiple of this apart compete for one set of the L1 cache.

# Rough times on one core, in nanoseconds. They only decide how work is divided into tasks and tiles.
MULTIPLY_ADD = 1 / 30  # In a matrix product.
INTEGER_MULTIPLY_ADD = 1 / 60
ATTENTION_MULTIPLY_ADD = 1 / 25  # With its share of the softmax.
GEMV_MULTIPLY_ADD = 0.04
DEPTHWISE_MULTIPLY_ADD = 0.05
FUSED_OPERAND = 0.06  # For each element, as are the next four.
FUSED_EXPRESSION = 0.03
REDUCTION = 0.1
PACKING = 0.15
ROW_COPY = 0.2
MEMORY_ROUND_TRIP = 0.6  # Writing an element to main memory and reading it back, beyond what that takes in the cache.
SHORTEST_TASK = 3000  # Less work than this is not worth handing to another core.
