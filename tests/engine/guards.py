"""Catches a kernel that reads or writes outside its buffers."""

import ctypes
import mmap
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np

from kerasish._engine.compiler import assembly
from kerasish._engine.runtime import program

GAP, POISON = 256, 0xFF  # Four of these bytes are a NaN, which shows in any result that it reaches.


def before_a_locked_page(array):
    """A copy that ends where the process may no longer read."""
    if sys.platform == "win32":
        return array.copy()
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@contextmanager
def guard_zones():
    """Plan and run one graph with its buffers apart in a poisoned arena, and check that the gaps stay poisoned."""
    spans, arenas = [], []

    def place_apart(lifetimes):
        top = GAP
        for buffer in lifetimes:
            buffer.start, top = top, top + -(-buffer.size // 64) * 64 + GAP
            spans.append(slice(buffer.start, buffer.start + buffer.size))
        return top

    def poisoned(size):
        arenas.append(np.full(size, POISON, np.uint8))
        return arenas[-1], arenas[-1].ctypes.data

    with mock.patch.object(assembly, "place_in_arena", place_apart):
        with mock.patch.multiple(program, _borrow_arena=poisoned, _arenas=[]):
            yield
    (arena,) = arenas
    for span in spans:
        arena[span] = POISON
    assert (arena == POISON).all(), "A kernel wrote outside its buffer."
