"""Random chains of convolutions give NumPy's results when they run band by band."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kerasish
from kerasish import layers, ops
from kerasish._engine.codegen import machine
from kerasish._engine.compiler import passes
from kerasish._engine.compiler.passes import image_tiling
from kerasish._engine.primitives import conv
from tests.comparison import assert_matches
from tests.engine.harness import check_plan, floats, optimized_stages
from tests.engine.thresholds import low_thresholds


def convolution(x, rng, groups):
    """A window of any size, stride and dilation that fits."""
    space, channels = x.shape[1:-1], x.shape[-1]
    dilations = tuple(int(rng.integers(1, 3)) for _ in space)
    window = [min(int(rng.integers(1, 6)), (size - 1) // step + 1) for size, step in zip(space, dilations, strict=True)]
    strides = tuple(int(rng.choice([1, 1, 2, 3])) for _ in space)
    filters = channels if groups > 1 else int(rng.choice([3, 8, 16, 21]))
    w = ops.convert_to_tensor(floats(rng, *window, channels // groups, filters) / np.float32(np.prod(window)))
    return conv.conv(x, w, strides=strides, dilations=dilations, groups=groups)


def padding(x, rng):
    """Some of it is wider than a band."""
    widths = [rng.choice([0, 1, 1, 2, 7], 2).tolist() for _ in x.shape[1:-1]]
    return ops.pad(x, [(0, 0), *widths, (0, 0)], constant_values=float(rng.choice([0, 0.5])))


def pooling(x, rng):
    window = tuple(min(int(rng.integers(1, 4)), size) for size in x.shape[1:-1])
    return conv.max_pool(x, window=window, strides=(int(rng.integers(1, 3)),) * len(window))[0]


def broadcast_product(x, rng):
    """The other operand lacks some leading axes, and has size 1 along some others."""
    shape = [size if rng.random() < 0.6 else 1 for size in x.shape[rng.integers(0, x.ndim) :]]
    return ops.tanh(x) * floats(rng, *shape)


STEPS = [
    lambda x, rng: convolution(x, rng, groups=1),
    lambda x, rng: convolution(padding(x, rng), rng, groups=x.shape[-1]),
    lambda x, rng: ops.relu6(convolution(padding(x, rng), rng, groups=1) + 0.5),
    lambda x, rng: ops.silu(x) * ops.mean(ops.silu(x), axis=tuple(range(1, x.ndim - 1)), keepdims=True),
    lambda x, rng: ops.sum(x * ops.tanh(x), axis=-2, keepdims=True),
    lambda x, rng: x + ops.conv(ops.relu(x), floats(rng, *[1] * (x.ndim - 2), x.shape[-1], x.shape[-1])),
    lambda x, rng: x + ops.cast(ops.arange(x.size) % 7, "float32").reshape(x.shape),
    lambda x, rng: kerasish.random.dropout(x, 0.25, seed=3),
    *(padding, pooling, broadcast_product),
]
SHAPES = st.tuples(
    st.sampled_from([1, 1, 2, 3, 8]),
    st.integers(1, 30),
    st.sampled_from([(), (5,), (12,), (3, 4)]),
    st.sampled_from([1, 5, 16]),
).map(lambda parts: (parts[0], parts[1], *parts[2], parts[3]))


def check_chain(shape, steps, seed, tiles_batches=False):
    """Returns whether the pass changed the graph."""

    def chain(x):
        rng = np.random.default_rng(seed)
        for step in [STEPS[0], *steps, STEPS[0]]:
            x = step(x, rng)
        return x

    no_halo_is_too_costly = mock.patch.object(machine, "MEMORY_ROUND_TRIP", 1e3)
    with low_thresholds(tiles_batches), no_halo_is_too_costly, optimized_stages() as stages:
        check_plan(chain, floats(np.random.default_rng(seed), *shape))
    (_, before), (name, after) = stages[-2:]
    assert name == "image_tiling"
    return str(before) != str(after)


def test_random_chains():
    were_tiled = []

    @settings(max_examples=3 * settings().max_examples)
    @given(SHAPES, st.lists(st.sampled_from(STEPS), max_size=4), st.integers(0, 2**31), st.booleans())
    def check(shape, steps, seed, tiles_batches):
        were_tiled.append(check_chain(shape, steps, seed, tiles_batches))

    check()
    assert np.mean(were_tiled) > 0.25


def test_the_comparison_notices_a_band_that_reads_the_wrong_rows():
    rows_read = image_tiling._rows_read

    def from_the_top(node, rows):
        return range(len(rows_read(node, rows)))

    assert check_chain((1, 30, 12, 5), [], seed=1)
    with mock.patch.object(image_tiling, "_rows_read", from_the_top), pytest.raises(AssertionError):
        check_chain((1, 30, 12, 5), [], seed=1)


def test_a_large_image_needs_less_memory_and_gives_the_same_result():
    def predict():
        kerasish.utils.set_random_seed(0)
        block = [
            layers.Conv2D(96, 1, activation="relu6"),
            layers.DepthwiseConv2D(3, padding="same"),
            layers.Conv2D(8, 1),
        ]
        model = kerasish.Sequential([kerasish.Input(image.shape[1:]), *block])
        plan = model._steps.trace(model, "predict_step", image).compiled.executable.plan
        return model.predict_on_batch(image), plan._program.arena_size

    image = floats(np.random.default_rng(0), 1, 255, 256, 8)
    tiled, tiled_bytes = predict()
    with passes.without("image_tiling"):
        whole, whole_bytes = predict()
    assert_matches(tiled, whole, atol=1e-6)
    assert tiled_bytes < whole_bytes / 4


def test_a_sum_over_the_rows_is_not_cut_like_its_one_row():
    """The gate has the shape of the sums, but every row of `steps` reads it."""
    rng = np.random.default_rng(0)

    def pooled_by_a_gate(steps, w):
        gate, _ = conv.max_pool(ops.conv(steps, w), window=(steps.shape[1],), strides=(1,))
        return ops.sum(steps * gate, axis=1)

    with low_thresholds(), optimized_stages() as stages:
        check_plan(pooled_by_a_gate, floats(rng, 4, 20, 16), floats(rng, 1, 16, 16))
    assert "row_sum" in str(stages[-1][1])
