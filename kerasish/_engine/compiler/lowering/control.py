"""Loops and branches, as jumps in the program and slots that move along sequences."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kerasish._engine.compiler.assembly import Assembler, Label, Slot
from kerasish._engine.compiler.lowering.batch_rows import for_rows
from kerasish._engine.compiler.lowering.frame import NO_KERNEL, Frame, lowers
from kerasish._engine.compiler.lowering.streams import copy
from kerasish._engine.compiler.memory import View
from kerasish._engine.core.graph import Graph, Node
from kerasish._engine.primitives import control

_FEWEST_ROWS = 4  # With fewer for each thread, the register tile is mostly empty.


def _step_of(assembler: Assembler, sequence: View, reverse: bool) -> tuple[View, int]:
    """A moving view that starts at the first step, and the bytes that it moves by."""
    first = sequence.arranged(
        sequence.shape[1:], sequence.strides[1:], reverse * (sequence.shape[0] - 1) * sequence.strides[0]
    )
    moving = assembler.pointer(first)
    assembler.set(moving.buffer.slot, first)
    return moving, sequence.strides[0] * sequence.itemsize * (-1 if reverse else 1)


def _emit_loop(
    assembler: Assembler,
    body: Graph,
    params: dict[str, Any],
    constants: Sequence[View],
    carry: Sequence[tuple[View, View]],
    sequences: Sequence[View],
    stacks: Sequence[View],
) -> None:
    """Each carry has two buffers, which swap roles after every step."""
    with assembler.block(f"loop of {params['length']} steps", repeats=params["length"]):
        now, after = ([assembler.pointer(pair[side]) for pair in carry] for side in (0, 1))
        for pair, *pointers in zip(carry, now, after, strict=True):
            for view, pointer in zip(pair, pointers, strict=True):
                assembler.set(pointer.buffer.slot, view)
        moving = [_step_of(assembler, view, params["reverse"]) for view in (*sequences, *stacks)]
        steps, left, spare = [view for view, _ in moving], assembler.new_slot(), assembler.new_slot()
        assembler.set(left, params["length"])
        top = assembler.mark(Label())
        Frame(assembler, body, [*constants, *now, *steps[: len(sequences)]], [*after, *steps[len(sequences) :]]).lower()
        for one, other in zip(now, after, strict=True):
            assembler.set(spare, Slot(one.buffer.slot))
            assembler.set(one.buffer.slot, Slot(other.buffer.slot))
            assembler.set(other.buffer.slot, Slot(spare))
        for view, stride in moving:
            assembler.set(view.buffer.slot, Slot(view.buffer.slot, stride))
        assembler.set(left, Slot(left, -1))
        assembler.jump_unless(left, 0, top)


@lowers(control.scan)
def _scan(frame: Frame, node: Node) -> Any:
    assembler, params, (body,) = frame.assembler, node.params, node.subgraphs()
    if not params["length"]:
        return NO_KERNEL
    fixed, initial, sequences = control.split_operands(node.inputs, params["constants"], params["carries"])
    constants, steps = [frame.any_view(x) for x in fixed], [frame.view(x) for x in sequences]
    carry = [(frame.copied(frame.any_view(x)), assembler.allocate(x.shape, x.dtype)) for x in initial]
    frame.views.update((y, pair[params["length"] % 2]) for y, pair in zip(node.outputs, carry, strict=False))
    stacks = [frame.result(y, View.has_contiguous_rows) for y in node.outputs[len(carry) :]]

    batch = initial[0].shape[0] if initial and initial[0].ndim > 1 else 0
    count, parts = min(assembler.threads, batch // _FEWEST_ROWS), []
    for number in range(count if count > 1 else 0):
        start = number * batch // count
        size = (number + 1) * batch // count - start
        narrow = for_rows(body, len(fixed), batch, start, size)
        if narrow is None:
            break
        own_carry = [(now.part(0, start, size), after.part(0, start, size)) for now, after in carry]
        own_steps, own_stacks = ([view.part(1, start, size) for view in views] for views in (steps, stacks))
        parts.append(partial(_emit_loop, assembler, narrow, params, constants, own_carry, own_steps, own_stacks))
    if parts:
        with assembler.block(f"{batch} rows in {count} parts"):
            assembler.fork(parts)
    else:
        _emit_loop(assembler, body, params, constants, carry, steps, stacks)
    return None


@lowers(control.switch)
def _switch(frame: Frame, node: Node) -> None:
    assembler, index, operands = frame.assembler, frame.view(node.inputs[0]), list(map(frame.any_view, node.inputs[1:]))
    results, branches, end = [frame.result(y) for y in node.outputs], node.subgraphs(), Label()
    with assembler.block(f"one of {len(branches)} branches"):
        chosen = assembler.load(index)
        for number, branch in enumerate(branches):
            otherwise = Label()
            if number < len(branches) - 1:
                assembler.jump_unless(chosen, number, otherwise)
            with assembler.block(f"branch {number}"):
                Frame(assembler, branch, operands, results).lower()
            assembler.jump(end)
            assembler.mark(otherwise)
        assembler.mark(end)


@lowers(control.while_loop)
def _while(frame: Frame, node: Node) -> None:
    assembler, (body,), count = frame.assembler, node.subgraphs(), len(node.outputs)
    carry = [frame.copied(frame.any_view(x)) for x in node.inputs[:count]]
    constants, top, test = [frame.any_view(x) for x in node.inputs[count:]], Label(), Label()
    frame.views.update(zip(node.outputs, carry, strict=True))
    with assembler.block("while loop", repeats=0):
        now, after = [assembler.pointer(view) for view in carry], [assembler.allocate(v.shape, v.dtype) for v in carry]
        for pointer, view in zip(now, carry, strict=True):  # Through pointers, so that no carry passes for a constant.
            assembler.set(pointer.buffer.slot, view)
        assembler.jump(test)
        assembler.mark(top)
        Frame(assembler, body, [*now, *constants], after).lower()
        for source, target in zip(after, now, strict=True):
            copy(assembler, source, target)
        assembler.mark(test)
        assembler.jump_unless(assembler.load(now[0]), 0, top)
