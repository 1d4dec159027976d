"""The gradient tape, and the ops that take, stop and replace gradients."""

import numpy as np
import pytest

import kerasish
from kerasish import GradientTape, IndexedSlices, Variable, ops
from tests.engine.harness import check_gradients


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    return kerasish.function if request.param == "compiled" else lambda function: function


def test_nested_sources_and_unconnected_ones(mode):
    w, unused, frozen = Variable([1.0, 2.0]), Variable(1.0), Variable(3.0, trainable=False)

    @mode
    def gradients(x):
        with GradientTape() as tape:
            tape.watch({"x": x})
            y = w * x * frozen
        assert [v is w for v in tape.watched_variables()] == [True]
        return tape.gradient(y, {"a": [w, x], "b": (unused, frozen)}, output_gradients=[1.0, 10.0])

    found = gradients(ops.array([4.0, 5.0]))
    assert [g.tolist() for g in found["a"]] == [[12, 150], [3, 60]]
    assert found["b"] == (None, None)


def test_nested_tapes_give_higher_derivatives(mode):
    x = Variable(2.0)

    @mode
    def third():
        with GradientTape() as outer:
            with GradientTape() as middle:
                with GradientTape() as inner:
                    y = x**4
                first = inner.gradient(y, x)
            second = middle.gradient(first, x)
        return first, second, outer.gradient(second, x)

    assert [float(each) for each in third()] == [32, 48, 48]


def test_a_spent_tape_names_the_line_and_the_fix():
    x = Variable(2.0)
    with GradientTape() as tape, GradientTape(persistent=True) as persistent:
        y = x * x
    assert [float(each.gradient(y, x)) for each in (tape, persistent, persistent)] == [4, 4, 4]
    with pytest.raises(RuntimeError, match=r"test_tape.py:\d+.*persistent=True"):
        tape.gradient(y, x)


def test_a_tape_keeps_the_values_that_it_saw():
    w, x = Variable([3.0]), np.array([2.0], "float32")
    with GradientTape() as tape:
        y = x * w * w
    kerasish.function(lambda: w.assign_add([1.0]))()
    x[0] = 100
    assert tape.gradient(y, w).tolist() == [12] and w.numpy().tolist() == [4]


def test_take_gives_rows_and_tied_uses_add_up(mode):
    table = Variable(np.ones((4, 2), "float32"))

    @mode
    def gradients():
        with GradientTape(persistent=True) as tape:
            rows = ops.sum(ops.take(table, [1, 1, 3], axis=0))
            tied = rows + ops.sum(table * 10)
        return tape.gradient(rows, table), tape.gradient(tied, table)

    sparse, dense = gradients()
    assert isinstance(sparse, IndexedSlices) and sparse.indices.tolist() == [1, 1, 3] and sparse.dense_shape == (4, 2)
    assert dense.numpy()[:, 0].tolist() == [10, 12, 10, 11]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.take(x, [2, 0, 2], axis=1),
        lambda x: ops.take_along_axis(x, np.array([[1, 1], [0, 3], [2, 0]]), axis=1),
        lambda x: ops.top_k(x, 2)[0],
        lambda x: ops.concatenate([x, ops.expand_dims(x[:, 0], -1)], axis=-1),
        lambda x: ops.reshape(x, (-1, 2))[::-2, 1:],
        lambda x: ops.conv(x[None], ops.reshape(x[:2], (2, 4, 1)), padding=[(2, 1)]),
    ],
)
def test_indexing_gradients(function):
    check_gradients(function, np.random.default_rng(0).normal(size=(3, 4)))


def test_grad_and_stop_gradient(mode):
    gradient = mode(ops.grad(lambda x, y, z: x * ops.stop_gradient(x) * y["a"], argnums=(0, 1, 2)))
    dx, dy, dz = gradient(ops.array([2.0]), {"a": ops.array([5.0])}, ops.array(1.0))
    assert (dx.tolist(), dy["a"].tolist(), float(dz)) == ([10], [4], 0)


def test_custom_gradient_in_each_form_and_in_a_loop(mode):
    @ops.custom_gradient
    def short(x):
        twice = x * 2
        return ops.round(x), lambda upstream: upstream * twice

    @ops.custom_gradient
    def long(x, y):
        return x + y, lambda *args, upstream=None: (upstream * args[1], None)

    def total(x):
        return ops.sum(ops.map(short, x)) + ops.sum(long(x, x * 10))

    assert mode(ops.grad(total))(ops.array([1.0, 2.0])).tolist() == [12, 24]
