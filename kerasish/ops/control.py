"""Loops and branches on nested tensors. Eagerly they run as Python, and in a trace each becomes one node."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from kerasish._base import tree
from kerasish._base.errors import user_line
from kerasish._engine.ir import context
from kerasish._engine.ir.convert import as_tensor
from kerasish._engine.ir.dtypes import is_integer
from kerasish._engine.ir.dynamic import DynamicSize
from kerasish._engine.ir.operand import Operand
from kerasish._engine.ir.shapes import Dim, is_known, may_equal, may_match, with_nones
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.ir.tracing import trace
from kerasish._engine.primitives import control, elementwise
from kerasish._engine.primitives import shape as shaping
from kerasish.ops.arguments import as_axis
from kerasish.ops.selection import gather_axis, slice_range
from kerasish.ops.shapes import concatenate
from kerasish.ops.symbolic import op

__all__ = ["associative_scan", "cond", "fori_loop", "map", "scan", "switch", "vectorized_map", "while_loop"]


def _flatten(structure: Any) -> list[Tensor]:
    """The leaves of a structure as tensors, without those that are `None`."""
    return [as_tensor(leaf) for leaf in tree.flatten(structure) if leaf is not None]


def _unflatten(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """The inverse of `_flatten`: `structure` with `tensors` in place of the leaves that are not `None`."""
    remaining = iter(tensors)
    return tree.map_structure(lambda leaf: None if leaf is None else next(remaining), structure)


def _as_tensors(structure: Any) -> Any:
    return _unflatten(structure, _flatten(structure))


def _is_python_number(value: Any) -> bool:
    return type(value) in (int, DynamicSize, float)


def _flatten_like(before: Any, after: Any, op_name: str, noun: str) -> list[Tensor]:
    """Flatten `after`, which must have the structure, shapes and dtypes of `before`. Errors call it `noun`."""

    def none_leaves(structure: Any) -> list[bool]:
        return [leaf is None for leaf in tree.flatten(structure)]

    if tree.outline(before) != tree.outline(after) or none_leaves(before) != none_leaves(after):
        raise TypeError(
            f"{user_line()}: in {op_name}, {noun} is nested as {tree.sketch(before)} and then as "
            f"{tree.sketch(after)}. Return the same structure."
        )
    tensors = []
    for (path, old), new in zip(tree.flatten_with_path(before), tree.flatten(after), strict=True):
        if old is None:
            continue
        takes_old_dtype = type(new) in (int, DynamicSize) or (type(new) is float and not is_integer(old.dtype))
        tensor = as_tensor(new, old.dtype if takes_old_dtype else None)
        if tensor.dtype != old.dtype or not may_match(tensor.shape, old.shape):
            subscripts = "".join(f"[{key!r}]" for key in path)
            raise TypeError(
                f"{user_line()}: in {op_name}, {noun}{subscripts} is {old.spec} and then {tensor.spec}. "
                "It must keep one shape and dtype: broadcast or cast the first to match."
            )
        tensors.append(tensor)
    return tensors


def _initial_carry(init: Any, step: Callable[[Any], Any], op_name: str) -> Any:
    """A loop's first carry as tensors.

    A traced loop needs one shape and dtype for its carry, but users start a sum from a plain 0. So a Python number
    takes the shape and dtype that it has after one step, which a trial trace shows.
    """
    carry = _as_tensors(init)
    if not context.is_tracing() or not any(_is_python_number(leaf) for leaf in tree.flatten(init)):
        return carry
    after_one_step = None

    def trial() -> list[Tensor]:
        nonlocal after_one_step
        after_one_step = step(carry)
        return []

    trace(trial, [], op_name)
    if tree.outline(after_one_step) != tree.outline(init):
        return carry  # Tracing the loop itself will report this.

    def adapt(given: Any, tensor: Tensor, after: Any) -> Tensor:
        if not _is_python_number(given) or not isinstance(after, Operand):
            return tensor
        would_truncate = type(given) is float and is_integer(after.dtype)
        return shaping.full(after.shape, given, tensor.dtype if would_truncate else after.dtype)

    return tree.map_structure(adapt, init, carry, after_one_step)


def _next_carry(given: Any, carry: Any, after: Any, op_name: str) -> Any:
    """The carry of an eager loop `after` a step, checked against the `carry` before it.

    `given` is that carry as it was passed in. Where it holds a Python number, the step may choose the shape and dtype.
    """

    def expected_leaf(given_leaf: Any, old: Any, new: Any) -> Any:
        return new if _is_python_number(given_leaf) and isinstance(new, Tensor) else old

    expected = carry
    if tree.outline(after) == tree.outline(carry) == tree.outline(given):
        expected = tree.map_structure(expected_leaf, given, carry, after)
    return _unflatten(expected, _flatten_like(expected, after, op_name, noun="the carry"))


def _step_count(sequences: list[Tensor], length: Dim | None) -> Dim:
    """The number of steps of a scan, on which its sequences and its `length` must agree."""
    lengths = [x.shape[0] if x.shape else None for x in sequences]
    if length is not None:
        lengths.append(length)
    if not lengths or any(size is None or not may_equal(size, lengths[0]) for size in lengths):
        raise ValueError(
            f"{user_line()}: scan needs a length, or sequences with one size along their first axis. "
            f"Got length={length} and shapes {[with_nones(x.shape) for x in sequences]}."
        )
    return lengths[0]


@op
def scan(
    f: Callable[..., Any], init: Any, xs: Any = None, length: int | None = None, reverse: bool = False, unroll: Any = 1
) -> Any:
    """Loop `carry, y = f(carry, x)` along the first axis of `xs`. Returns the last carry and the stacked `y`s.

    The carry, `xs` and `y` may each be nested. With `reverse`, steps run from the end, and each `y` stays at the
    position of its `x`. `unroll` is only checked: it cannot change a result, and a native loop gains nothing from it.
    """
    if not callable(f) or not isinstance(unroll, int) or unroll < 0:
        raise ValueError(
            f"scan needs a callable f and a positive integer or bool for unroll, got {f!r} and {unroll!r}."
        )
    sequences = _flatten(xs)
    steps = _step_count(sequences, length)
    if context.is_tracing() or steps == 0:  # Without a step to run, only a trace can tell the shapes of the outputs.
        return _traced_scan(f, init, xs, sequences, steps, reverse)
    return _eager_scan(f, init, xs, sequences, steps, reverse)


def _eager_scan(f: Callable[..., Any], init: Any, xs: Any, sequences: list[Tensor], steps: int, reverse: bool) -> Any:
    given = init
    carry = _as_tensors(init)
    first_output = None
    flat_outputs: list[list[Tensor]] = []
    for index in reversed(range(steps)) if reverse else range(steps):
        after, y = f(carry, _unflatten(xs, [shaping.row(x, index) for x in sequences]))
        given, carry = carry, _next_carry(given, carry, after, "scan")
        if not flat_outputs:
            y = first_output = _as_tensors(y)
        flat_outputs.append(_flatten_like(first_output, y, "scan", noun="the output"))
    if reverse:
        flat_outputs.reverse()
    stacks = [shaping.stack(leaf_by_step) for leaf_by_step in zip(*flat_outputs, strict=True)]
    return carry, _unflatten(first_output, stacks)


def _traced_scan(f: Callable[..., Any], init: Any, xs: Any, sequences: list[Tensor], steps: Dim, reverse: bool) -> Any:
    def step_on_zeros(carry: Any) -> Any:
        after, _ = f(carry, _unflatten(xs, [shaping.full(x.shape[1:], 0, x.dtype) for x in sequences]))
        return after

    first_carry = _initial_carry(init, step_on_zeros, "scan")
    flat_carry = _flatten(first_carry)
    output_structure = None

    def body(*inputs: Tensor) -> list[Tensor]:
        nonlocal output_structure
        carry = _unflatten(first_carry, inputs[: len(flat_carry)])
        x = _unflatten(xs, inputs[len(flat_carry) :])
        after, output_structure = f(carry, x)
        return _flatten_like(first_carry, after, "scan", noun="the carry") + _flatten(output_structure)

    last_carry, stacks = control.trace_scan(body, flat_carry, sequences, steps, reverse, "the body of scan")
    return _unflatten(first_carry, last_carry), _unflatten(output_structure, stacks)


@op
def map(f: Callable[[Any], Any], xs: Any) -> Any:
    """Apply `f` to each element along the first axis of `xs`, and stack the results."""
    _, results = scan(lambda _, x: (None, f(x)), init=None, xs=xs)
    return results


@op
def vectorized_map(function: Callable[[Any], Any], elements: Any) -> Any:
    """The same as `map`. The compiler computes the matrix products in `function` for all elements at once."""
    return map(function, elements)


@op
def associative_scan(f: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """The running results of an associative `f` along `axis`: `a, f(a, b), f(f(a, b), c), ...`.

    `f` combines whole stretches of the axis, element by element, so it is called only about `2 log2(length)` times.
    `elems` may be nested. With `reverse`, the results run from the end.
    """
    if not callable(f):
        raise TypeError(f"associative_scan needs a callable f, got {f!r}.")
    leaves = _flatten(elems)
    axes = [as_axis(axis, x.ndim) for x in leaves]
    lengths = [x.shape[own_axis] for x, own_axis in zip(leaves, axes)]
    if not leaves or not all(may_equal(length, lengths[0]) for length in lengths):
        shapes = [with_nones(x.shape) for x in leaves]
        raise ValueError(f"associative_scan needs tensors of one size along axis {axis}, got shapes {shapes}.")

    def cut(tensors: list[Tensor], span: slice) -> list[Tensor]:
        return [slice_range(x, own_axis, span) for x, own_axis in zip(tensors, axes)]

    def combine(left: list[Tensor], right: list[Tensor]) -> list[Tensor]:
        return _flatten(f(_unflatten(elems, left), _unflatten(elems, right)))

    def running(tensors: list[Tensor], length: int) -> list[Tensor]:
        """Scanning the combined pairs gives the results at odd positions, and each of those gives the next."""
        if length < 2:
            return tensors
        at_odd = running(combine(cut(tensors, slice(0, -1, 2)), cut(tensors, slice(1, None, 2))), length // 2)
        pieces = [cut(tensors, slice(1)), at_odd]
        if length > 2:
            pieces.append(combine(cut(at_odd, slice((length - 1) // 2)), cut(tensors, slice(2, None, 2))))
        positions = shaping.iota(shape=(length,))
        is_in_last_piece = (positions % 2 == 0) & (positions > 0)
        sources = (positions + 1) // 2 + as_tensor(is_in_last_piece, "int32") * (length // 2)
        return [gather_axis(concatenate(parts, own_axis), sources, own_axis) for *parts, own_axis in zip(*pieces, axes)]

    direction = slice(None, None, -1 if reverse else 1)
    return _unflatten(elems, cut(running(cut(leaves, direction), lengths[0]), direction))


def _scalar(name: str, value: Any, dtype: str) -> Tensor:
    tensor = as_tensor(value, dtype)
    if any(size != 1 for size in tensor.shape):
        raise ValueError(
            f"{user_line()}: {name} must be one value, got shape {tensor.shape}. Use ops.where or ops.all."
        )
    return shaping.reshaped(tensor, ())


def _run_branch(op_name: str, index: Tensor, branches: Sequence[Callable[..., Any]], operands: Sequence[Any]) -> Any:
    """Call one branch if the value of `index` is known. Otherwise trace them all into one node."""
    if not context.is_tracing() or index.array is not None:
        return branches[int(index)](*operands)
    results: list[Any] = []  # Every branch's result must match the first.

    def flat_branch(branch: Callable[..., Any]) -> list[Tensor]:
        result = branch(*operands)
        if not results:
            result = _as_tensors(result)
        results.append(result)
        return _flatten_like(results[0], result, op_name, noun="the result")

    flat_branches = [functools.partial(flat_branch, branch) for branch in branches]
    outputs = control.trace_switch(index, flat_branches, [], f"a branch of {op_name}")
    return _unflatten(results[0], outputs)


@op
def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    """`true_fn()` if `pred`, and otherwise `false_fn()`. Only that one runs, but both must give the same shapes."""
    index = as_tensor(_scalar("cond's pred", pred, "bool"), "int32")
    return _run_branch("cond", index, branches=[false_fn, true_fn], operands=())


@op
def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`. An `index` that is out of range is clamped to the first or the last branch."""
    index = _scalar("switch's index", index, "int32")
    index = elementwise.minimum(elementwise.maximum(index, as_tensor(0)), as_tensor(len(branches) - 1))
    return _run_branch("switch", index, branches, operands)


def _has_value(bound: Any) -> bool:
    """Whether a loop's bound is known now, and not only when a trace runs."""
    return as_tensor(bound).array is not None if isinstance(bound, Operand) else is_known(bound)


@op
def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """Loop `value = body_fun(i, value)` for `lower <= i < upper`. It has a gradient unless a bound is traced."""
    if _has_value(lower) and _has_value(upper):
        indices = shaping.iota(shape=(max(0, int(upper) - int(lower)),)) + int(lower)
        result, _ = scan(lambda value, i: (body_fun(i, value), None), init_val, indices)
    else:
        _, result = while_loop(
            cond=lambda i, value: i < upper,
            body=lambda i, value: (i + 1, body_fun(i, value)),
            loop_vars=(_scalar("fori_loop's lower", lower, "int32"), init_val),
        )
    return result


@op
def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Any, maximum_iterations: Any = None
) -> Any:
    """Loop `loop_vars = body(*loop_vars)` while `cond(*loop_vars)`. It has no gradient: use `scan` for one."""
    is_sequence = isinstance(loop_vars, list | tuple)
    given = tuple(loop_vars) if is_sequence else (loop_vars,)

    def step(values: Any) -> Any:
        after = body(*values)
        return after if is_sequence and isinstance(after, list | tuple) else (after,)

    def should_continue(count: Tensor, values: Any) -> Tensor:
        holds = _scalar("while_loop's cond", cond(*values), "bool")
        if maximum_iterations is not None:
            holds = holds & (count < maximum_iterations)
        return as_tensor(holds, "int32")

    loop = _traced_while if context.is_tracing() else _eager_while
    results = loop(should_continue, step, given)
    return results if is_sequence else results[0]


def _eager_while(should_continue: Callable[[Tensor, Any], Tensor], step: Callable[[Any], Any], given: Any) -> Any:
    values = _as_tensors(given)
    count = as_tensor(0)
    while should_continue(count, values):
        given, values = values, _next_carry(given, values, step(values), "while_loop")
        count = count + 1
    # Asking for the gradient of these results is an error, just as it is for those of a traced loop.
    return _unflatten(values, [control.while_result(x) for x in _flatten(values)])


def _traced_while(should_continue: Callable[[Tensor, Any], Tensor], step: Callable[[Any], Any], given: Any) -> Any:
    """The loop's state is its condition, the number of steps so far, and then the user's values."""
    first_values = _initial_carry(given, step, "while_loop")

    def body(_condition: Tensor, count: Tensor, *inputs: Tensor) -> list[Tensor]:
        after = _flatten_like(first_values, step(_unflatten(first_values, inputs)), "while_loop", noun="loop_vars")
        count = count + 1
        return [should_continue(count, _unflatten(first_values, after)), count, *after]

    zero = as_tensor(0)
    first_state = [should_continue(zero, first_values), zero, *_flatten(first_values)]
    _condition, _count, *last_values = control.trace_while(body, first_state, "the body of while_loop")
    return _unflatten(first_values, last_values)
