"""Every pass changes some program, and that program gives the same results with the pass and without it."""

import numpy as np
import pytest

import kerasish
from kerasish import layers, ops
from kerasish._engine.compiler import passes
from kerasish._engine.ir.primitive import PRIMITIVES, Primitive
from kerasish._engine.primitives.index import check_ids, gather, merge_duplicates, scatter_add
from kerasish._engine.runtime.host import thread_count
from tests.engine.harness import floats, optimized_stages, with_gradients

rng = np.random.default_rng(0)
FROZEN = [kerasish.Variable(floats(rng, *size)) for size in [(6, 5), (5,), (5,)]]


def repeated_work(x):
    return ops.exp(x) * 1 + ops.exp(x) ** 2


def recurrence(h, xs, w, u):
    def step(h, x):
        h = ops.tanh(ops.matmul(ops.softmax(x), w) + ops.matmul(h, u))
        return h, ops.log_softmax(ops.matmul(h, u))

    return ops.scan(step, h, xs)


def pooled_frames(total, frames, w):
    def step(total, frame):
        pooled = ops.max_pool(ops.conv(frame, w), 2)
        return total * 0.5 + ops.conv(pooled, w), pooled

    return ops.scan(step, total, frames)


def frozen_normalization(x):
    w, mean, scale = FROZEN
    return [(ops.matmul(x, w) - mean) * scale + mean]


def dense(x, w, bias):
    return ops.relu(ops.matmul(x, w) + bias)


def pooled_convolution(x, w):
    return ops.max_pool(ops.relu(ops.conv(x, w)), 2)


def residual_convolution(x, w):
    x = ops.tanh(x)
    return ops.conv(x, w, padding="same") + x


def sums_of_products(a, b):
    return ops.sum(a * b, axis=1), ops.matmul(ops.transpose(a), b), ops.transpose(ops.matmul(a, ops.transpose(b)))


def attention(x, w):
    projected = ops.matmul(x, w)
    return ops.matmul(ops.softmax(ops.matmul(projected, ops.swapaxes(x, 1, 2)) * 0.1), x)


def pointwise_convolutions(x, w):
    return ops.conv(ops.conv(x, w, strides=2), w)


def inverted_residual(x, expand, depthwise, project):
    expanded = ops.silu(ops.conv(x, expand))
    return [x + ops.conv(ops.relu6(ops.depthwise_conv(expanded, depthwise, padding="same")), project)]


def gated_layers(x, w, scale):
    return ops.matmul(ops.silu(ops.relu6(ops.matmul(x, w) * scale)), w)


def normalized(x, scale):
    mean, variance = ops.moments(x + 1, axes=tuple(range(x.ndim - 1)))
    y = ops.silu((x - mean) * (scale * ops.rsqrt(variance)))
    return y * ops.mean(y, axis=-2, keepdims=True)


def pooled_by_a_query(steps, query, w):
    """The product has the shape of the sums, but every row of `steps` reads it."""
    return [ops.sum(steps * ops.matmul(query, w), axis=1)]


def as_ids(noise, table):
    ids = ops.cast(abs(noise) * 50, "int32")
    return check_ids(ids, low=0, high=table.shape[0], noun="id", owner="a test", advice="")


def projected_words(merges):
    def program(table, w, other_w, bias, noise):
        with kerasish.GradientTape() as tape:
            tape.watch([table, w, other_w, bias])
            x = ops.transpose(gather(table, as_ids(noise, table)), (1, 0, 2))
            y = ops.tanh(ops.matmul(x, w) + bias) * ops.matmul(x, other_w)
        sparse, *others = tape.gradient(y, [table, w, other_w, bias])
        return [y, ops.convert_to_tensor(merge_duplicates(sparse) if merges else sparse), *others]

    return program


def momentum_on_a_table(table, momentum, rows):
    ids = ops.cast(rows[:, 0] * 20, "int32")  # Some repeat, and some lie outside the table.
    momentum = momentum * 0.9 + scatter_add(ops.zeros_like(table), ids, rows) ** 2
    return table - momentum, momentum


# For each pass, programs that it must change, with the shapes of their arguments. No threshold is lowered for them.
PROGRAMS = [
    ("prune", with_gradients(recurrence), [(3, 4), (5, 3, 2), (2, 4), (4, 4)]),
    ("simplify", with_gradients(repeated_work), [(3, 5)]),
    ("simplify", with_gradients(pooled_convolution), [(2, 8, 8, 3), (3, 3, 3, 4)]),
    ("hoist", with_gradients(recurrence), [(3, 4), (5, 3, 2), (2, 4), (4, 4)]),
    ("hoist", with_gradients(pooled_frames), [(2, 2, 3), (3, 2, 7, 3), (2, 3, 3)]),
    ("folding", frozen_normalization, [(4, 6)]),
    ("epilogue", with_gradients(dense), [(4, 6), (6, 5), (5,)]),
    ("pooling", with_gradients(pooled_convolution), [(2, 9, 7, 3), (3, 3, 3, 4)]),
    ("padding", with_gradients(residual_convolution), [(2, 5, 5, 3), (3, 3, 3, 3)]),
    ("winograd", with_gradients(residual_convolution), [(4, 7, 8, 16), (3, 3, 16, 16)]),
    ("sums", with_gradients(sums_of_products), [(70, 31), (70, 31)]),
    ("pointwise", with_gradients(pointwise_convolutions), [(2, 6, 5, 3), (1, 1, 3, 3)]),
    *[("row_sums", with_gradients(normalized), [size, (size[-1],)]) for size in [(16, 13, 21, 32), (3, 250, 176)]],
    ("row_sums", pooled_by_a_query, [(4, 16, 2048), (4, 1, 8), (8, 2048)]),
    ("recompute", with_gradients(gated_layers), [(4096, 8), (8, 8), (8,)]),
    *[("distinct_rows", projected_words(merges), [(300, 96), (96, 7), (96, 7), (7,), (16, 70)]) for merges in (0, 1)],
    ("sparse_updates", momentum_on_a_table, [(2048, 32), (2048, 32), (50, 32)]),
    ("fuse", with_gradients(repeated_work), [(3, 5)]),
    ("batch_tiling", with_gradients(attention), [(max(32, thread_count()), 64, 8), (8, 8)]),
    ("image_tiling", inverted_residual, [(1, 131, 128, 16), (1, 1, 16, 96), (3, 3, 96, 1), (1, 1, 96, 16)]),
]


def compile_and_run(program, tensors):
    """The program's results, and its optimized graph as text."""
    with optimized_stages() as stages:
        results = kerasish.function(program)(*tensors)
    return results, str(stages[-1][1])


def assert_same(results, expected):
    for got, want in zip(results, expected, strict=True):
        assert got.spec == want.spec
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-5 * np.abs(want.numpy()).max())


def test_every_pass_has_a_program():
    assert {name for name, _, _ in PROGRAMS} == {entry.name for entry in passes.PIPELINE}


@pytest.mark.parametrize("name, program, shapes", PROGRAMS, ids=[name for name, _, _ in PROGRAMS])
def test_a_pass_changes_the_graph_and_not_the_results(name, program, shapes):
    tensors = [ops.convert_to_tensor(floats(np.random.default_rng(n), *size) * 0.5) for n, size in enumerate(shapes)]
    with_pass, graph_with_pass = compile_and_run(program, tensors)
    with passes.without(name):
        without_pass, graph_without_pass = compile_and_run(program, tensors)
    assert graph_with_pass != graph_without_pass
    assert_same(with_pass, without_pass)
    assert_same(with_pass, program(*tensors))


@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_an_embedding_trains_without_a_dense_gradient_or_repeated_products(optimizer):
    rng = np.random.default_rng(0)
    x, y = rng.zipf(1.3, (64, 20)).astype("int32") % 50_000, floats(rng, 64, 1)

    def trained():
        kerasish.utils.set_random_seed(0)
        recurrent = layers.Bidirectional(layers.SimpleRNN(4))
        model = kerasish.Sequential([layers.Embedding(50_000, 96), recurrent, layers.Dense(1)])
        model.compile(optimizer, "mse")
        with optimized_stages() as stages:
            model.fit(x, y, batch_size=64, epochs=3, verbose=0)
        return model, max((str(graph) for _, graph in stages), key=lambda text: text.count("leading_rows"))

    model, graph = trained()
    with passes.without("distinct_rows", "sparse_updates"):
        plain_model, _ = trained()
    assert graph.count("leading_rows") == 6
    for got, want in zip(model.get_weights(), plain_model.get_weights(), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5)
    assert not any(
        step.kernel == "copy" and "50000" in step.details for step in kerasish.profile(model, x, y, repeats=1).steps
    )


def test_an_unknown_pass_is_refused():
    with pytest.raises(ValueError, match=r"no pass named 'fusion'.*fuse"), passes.without("fusion"):
        pass


def test_a_primitive_without_rules_is_neither_tiled_nor_hoisted(request):
    """It mixes rows, so either would change the result."""
    roll = Primitive("roll_rows", reference=lambda x: np.roll(x, 1, axis=0), infer=lambda x: x.spec)
    request.addfinalizer(lambda: PRIMITIVES.pop(roll.name))

    def program(x, w):
        stacked = ops.scan(lambda total, step: (total + 1, ops.matmul(roll(step), w)), w, x)[1]
        return [attention(roll(attention(x, w)), w), stacked]

    tensors = [ops.convert_to_tensor(floats(rng, *size) * 0.5) for size in [(32, 64, 8), (8, 8)]]
    assert_same(kerasish.function(program)(*tensors), program(*tensors))
