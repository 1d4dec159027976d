"""Collects a plan's steps, and writes them as the instructions of `kernels/protocol.py`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerasish._engine.compiler.memory import Buffer, View, place_in_arena
from kerasish._engine.core import dtypes
from kerasish._engine.core.tensor import Spec
from kerasish._engine.kernels import protocol
from kerasish._engine.runtime import loader
from kerasish._engine.runtime.program import Program
from kerasish._engine.runtime.team import thread_count

_CHUNK_NANOSECONDS = 3000  # Less work than this is not worth handing to another core.
_CHUNKS_PER_THREAD = 4  # So that a slow thread's share can be taken over.


class Slot(NamedTuple):
    """The value in a slot, plus a number."""

    slot: int
    plus: int = 0


class Label:
    """A place in the program. As an instruction's word it is a position, and as a kernel's argument an address."""


Value = View | Slot | Label | int
_TABLE = -1  # The kind of a step that is no instruction, but words for a kernel to read.


@dataclass(eq=False)
class Step:
    """One instruction, or with `steps` a whole loop or branch. `title` is for the printed plan."""

    kind: int | None
    words: Sequence[Any] = ()
    values: Sequence[Value] = ()
    title: str = ""
    flops: int = 0
    scopes: Sequence[tuple[str, ...]] = ()
    host: Callable[..., None] | None = None
    steps: list[Step | Label] = field(default_factory=list)

    def walk(self) -> Iterator[Step | Label]:
        if self.kind is not None:
            yield self
        for step in self.steps:
            yield from step.walk() if isinstance(step, Step) else [step]


class Assembler:
    def __init__(self) -> None:
        self.blocks: list[list[Any]] = [[]]  # Those still open. A finished one joins its parent as a single step.
        self.slot_count, self.threads, self.loops = protocol.FIRST_FREE_SLOT, thread_count(), 0
        self.constants: list[np.ndarray] = []
        self.packed: dict[Any, View] = {}  # Matrices already laid out for the register tile, by their view.
        self.title = ""

    # Memory.

    def new_slot(self, apart: bool = False) -> int:
        """`apart` starts a new cache line, for the slots of another thread."""
        self.slot_count += 1 + apart * protocol.LINE
        return self.slot_count - 1

    def allocate(self, shape: Sequence[int], dtype: str) -> View:
        size = math.prod(shape) * dtypes.NUMPY[dtype].itemsize
        return View.whole(Buffer(size=size, depth=len(self.blocks) - 1), tuple(shape), dtype)

    def pointer(self, like: View) -> View:
        """A view with the layout of `like`, wherever a new slot points."""
        return like._replace(
            buffer=Buffer(self.new_slot(), depth=len(self.blocks) - 1, counts=like.buffer.counts), offset=0
        )

    def constant(self, array: Any) -> View:
        array = np.asarray(array, order="C")
        self.constants.append(array)
        return View.whole(Buffer(protocol.ZERO, array.ctypes.data), array.shape, dtypes.NAMES[array.dtype])

    def table(self, numbers: Any) -> View:
        return self.constant(np.asarray(numbers, np.int64))

    # Steps.

    def chunks_for(self, nanoseconds: float) -> int:
        """How many chunks a step of about that much work should have."""
        most = min(int(nanoseconds // _CHUNK_NANOSECONDS), self.threads * _CHUNKS_PER_THREAD)
        return 1 if self.threads == 1 else max(1, most - most % self.threads if most > self.threads else most)

    def share(self, units: int, nanoseconds: float) -> tuple[int, int]:
        """The number of chunks for `units` equal pieces of work, and the pieces in each."""
        per_chunk = -(-units // self.chunks_for(nanoseconds))
        return -(-units // per_chunk), per_chunk

    def call(self, address: int, chunks: int, values: Sequence[Value], name: str, flops: int = 0) -> None:
        title = f"{name:<18} {self.title}" + (f"  in {chunks} chunks" if chunks > 1 else "")
        self.blocks[-1].append(Step(protocol.CALL, (address, chunks, len(values)), values, title, flops))

    def kernel(self, name: str, count_of_chunks: int, /, flops: int = 0, **arguments: Value) -> None:
        names = tuple(sorted(arguments))
        address = loader.named_kernel(name, names)
        self.call(address, count_of_chunks, [arguments[key] for key in names], name.split(".")[1], flops)

    def host(self, function: Callable[..., Any], views: Sequence[View], title: str = "") -> None:
        """Stop, and call `function` on the views as NumPy arrays."""
        self.blocks[-1].append(Step(protocol.STOP, values=views, title=title, host=function))

    def set(self, slot: int, value: Value) -> None:
        self.blocks[-1].append(Step(protocol.SET, (slot,), [value]))

    def load(self, view: View) -> int:
        """A new slot with the value of an int32 scalar."""
        slot = self.new_slot()
        self.blocks[-1].append(Step(protocol.LOAD, (slot,), [view]))
        return slot

    def jump_unless(self, slot: int, value: int, label: Label) -> None:
        self.blocks[-1].append(Step(protocol.JUMP_UNLESS, (slot, value, label)))

    def jump(self, label: Label) -> None:
        self.jump_unless(protocol.ZERO, 1, label)

    def mark(self, label: Label) -> Label:
        self.blocks[-1].append(label)
        return label

    @contextmanager
    def block(self, title: str = "", repeats: int = 1) -> Iterator[None]:
        """Steps with jumps among them. Whatever one of them touches lives through them all."""
        self.blocks.append([])
        self.loops += repeats != 1
        yield
        self.loops -= repeats != 1
        steps = self.blocks.pop()
        flops = repeats * sum(step.flops for step in steps if isinstance(step, Step))
        self.blocks[-1].append(Step(None, title=title, flops=flops, steps=steps))

    @contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Emit before the open blocks that are deeper than `depth`, and so only once."""
        inner, self.blocks = self.blocks[depth + 1 :], self.blocks[: depth + 1]
        yield
        self.blocks += inner

    def fork(self, parts: Sequence[Callable[[], None]]) -> None:
        """Run what each part emits as one chunk, so that no thread waits for another in between."""
        entries, table, after, threads = [Label() for _ in parts], Label(), Label(), self.threads
        self.call(loader.executor(), len(parts), [table, Slot(protocol.SLOTS), 0], "fork")
        self.jump(after)
        self.blocks[-1] += [table, Step(_TABLE, entries)]
        self.threads = 1
        for entry, part in zip(entries, parts, strict=True):
            self.new_slot(apart=True)
            self.mark(entry)
            part()
            self.blocks[-1].append(Step(protocol.STOP))
        self.threads = threads
        self.new_slot(apart=True)
        self.mark(after)

    # The program.

    def assemble(self, steps: Sequence[Step | Label]) -> Program:
        lifetimes: dict[Buffer, tuple[int, int]] = {}
        flat: list[Step | Label] = []
        for number, outer in enumerate(steps):
            for step in outer.walk() if isinstance(outer, Step) else [outer]:
                flat.append(step)
                for value in step.values if isinstance(step, Step) else ():
                    if isinstance(value, View) and value.buffer.slot == protocol.ARENA:
                        lifetimes[value.buffer] = (lifetimes.get(value.buffer, (number,))[0], number)
        arena_size = place_in_arena(lifetimes)
        code: list[Any] = []
        positions: dict[Label, int] = {}
        host_steps: dict[int, Callable[..., None]] = {}
        is_parallel = False
        for step in flat:
            if isinstance(step, Label):
                positions[step] = len(code)
            elif step.kind == protocol.STOP:
                if step.host is not None:
                    host_steps[len(code)] = partial(_run_on_host, step.host, step.values)
                code.append(protocol.STOP)
            else:
                is_parallel |= step.kind == protocol.CALL and step.words[1] > 1
                code += [step.kind] * (step.kind != _TABLE)
                code += [*step.words, *[word for value in step.values for word in _words(value)]]
        code = [8 * positions[w.label] if isinstance(w, _BytesTo) else positions.get(w, w) for w in code]
        words = np.array([*code, protocol.STOP], np.int64)
        return Program(words, self.slot_count, arena_size, is_parallel, host_steps, self.constants)


class _BytesTo(NamedTuple):
    label: Label


def _words(value: Value) -> tuple[int, Any]:
    if isinstance(value, Label):
        return protocol.PROGRAM, _BytesTo(value)
    if isinstance(value, View):
        return value.address
    return value if isinstance(value, Slot) else (protocol.ZERO, value)


def _run_on_host(function: Callable[..., None], views: Sequence[Any], slots: Sequence[int]) -> None:
    function(*[view.as_array(slots) for view in views])


def describe(tensors: Sequence[Any]) -> str:
    return ", ".join(str(Spec(x.shape, x.dtype)).replace("float32", "") for x in tensors)


def listing(steps: Sequence[Step | Label], indent: str = "") -> Iterator[str]:
    for step in steps:
        if isinstance(step, Step):
            if step.title:
                yield indent + step.title
            yield from listing(step.steps, indent + "  " * bool(step.title))
