"""What the planner and the native code agree on.

Every kernel is a C function `void(int64 *arguments, int64 chunk)`. Chunks are independent, so any
thread may run any of them. A named kernel's arguments come in the sorted order of their names.
"""

from typing import Any, NamedTuple

MAX_ARGUMENTS = 96

# A program is a list of int64 instructions. They work on slots, which hold addresses and counters.
CALL = 0  # kernel, chunks, count, then (slot, offset) for each argument
SET = 1  # target, source, offset: slots[target] = slots[source] + offset
LOAD = 2  # target, source, offset: slots[target] = the int32 at that address
JUMP_UNLESS = 3  # slot, value, position
STOP = 4  # Return to Python, which may resume after this instruction.

# The first slots: zero, the address of the slots and of the program, where the program stopped,
# how often it is still to run, and the address of the arena.
ZERO, SLOTS, PROGRAM, POSITION, REPEATS, ARENA, FIRST_FREE_SLOT = range(7)

# The team's shared memory, in int64s. Words that different threads write are two cache lines apart.
LINE = 16
THREADS, ACTIVE, QUIT = 0, 1, 2
FUNCTION, ARGUMENTS = LINE, LINE + 1
DONE = 2 * LINE
TICKETS = 3 * LINE  # For each thread, a line with the chunks still waiting for it: first << 32 | end.

# A job of the `contract` kernel is a row of these.
JOB = ("a", "b", "c", "bias", "row", "row_end", "column", "column_end", "depth", "depth_end", "accumulate")
DEPTH_BLOCK = 320  # A packed panel of this depth stays in the first-level cache.
DIRECT, PACKED, REPACK = range(3)  # How `contract` reads its right operand.

SUM, MAX, MIN = range(3)
SOFTMAX, LOG_SOFTMAX, CROSS_ENTROPY = range(3)
ADD_ROWS, SET_ROWS = range(2)

# The operands of a fused kernel: an array, one value for all elements, or each element's position.
STREAM, UNIFORM, POSITIONS = "stream", "uniform", "positions"


class Recipe(NamedTuple):
    """A fused kernel, with no shapes in it. Values are numbered: the operands, then each step's result."""

    operands: tuple[tuple[str, str], ...]  # Kind and dtype.
    steps: tuple[tuple[str, tuple[int, ...], tuple[tuple[str, Any], ...]], ...]  # Primitive, values and parameters.
    results: tuple[int, ...]
