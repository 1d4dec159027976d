"""The checked mode: it catches a kernel that touches memory outside its buffers, or a buffer outside its lifetime."""

import ctypes
import functools
import mmap
import sys
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import numpy as np

from kerasish._engine.compiler import assembly, plan
from kerasish._engine.compiler.memory import Buffer, View
from kerasish._engine.kernels import protocol
from kerasish._engine.runtime import program, team

GAP, POISON = 256, 0xFF  # Four of these bytes are a NaN, which shows in any result that it reaches.


def fenced(shape, dtype):
    """A poisoned array that ends where the process may no longer read, and the guard zone in front of it."""
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    size = -(-(GAP + count) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    if sys.platform != "win32":
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    memory[:size] = POISON
    return memory[size - count : size].view(dtype).reshape(shape), memory[: size - count]


def before_a_locked_page(array):
    """A fenced copy."""
    copy, _ = fenced(array.shape, array.dtype)
    copy[...] = array
    return copy


def _require_poison(memory):
    assert memory.min(initial=POISON) == POISON, "A kernel wrote outside its buffer, or to a dead one."


def _on_bytes(function, buffers):
    views = [View.whole(buffer, (buffer.size,), "uint8") for buffer in buffers]
    return assembly.Step(protocol.STOP, values=views, host=lambda *arrays: [function(array) for array in arrays])


def _assemble_checked(assemble, assembler, steps):
    """The program with its buffers apart. It poisons the arena, then each buffer as it dies, and finds only poison."""
    arena, dying = Buffer(size=GAP), defaultdict(list)

    def place_apart(lifetimes):
        for buffer, (_, last) in lifetimes.items():
            buffer.start = arena.size
            arena.size += -(-buffer.size // 64) * 64 + GAP
            dying[last].append(buffer)
        return arena.size

    with mock.patch.object(assembly, "place_in_arena", place_apart):
        assemble(assembler, steps)
    poison = functools.partial(_on_bytes, lambda memory: memory.fill(POISON))
    checked = [poison([arena])]
    for number, step in enumerate(steps):
        checked += [step, poison(dying[number])] if number in dying else [step]
    with mock.patch.object(assembly, "place_in_arena", lambda _: arena.size):
        return assemble(assembler, [*checked, _on_bytes(_require_poison, [arena])])


@contextmanager
def guard_zones():
    """Plans that are made in the block check their arena on every run, and their results are fenced."""
    assemble, zones = assembly.Assembler.assemble, []

    def result(shape, dtype):
        array, zone = fenced(shape, dtype)
        zones.append(zone)
        return array

    with mock.patch.object(assembly.Assembler, "assemble", lambda *given: _assemble_checked(assemble, *given)):
        with mock.patch.object(plan, "new_result", result):
            yield
    for zone in zones:
        _require_poison(zone)


@contextmanager
def real_threads(count):
    """Cut even tiny steps into chunks, and share them in a team of that many threads, however many cores there are."""
    helpers = team.Team(count)
    try:
        with mock.patch.multiple(assembly, thread_count=lambda: count, _CHUNK_NANOSECONDS=1):
            with mock.patch.multiple(program, thread_count=lambda: count, team=lambda: helpers):
                yield
    finally:
        helpers.stop()
