"""Random Functional models, trained compiled and eagerly. For a long run: `python -m tests.models.fuzz SECONDS`."""

import random
import sys
import time
from unittest import mock

import numpy as np

import kerasish
from kerasish._engine.compiler.passes import blocks

ACTIVATIONS = [None, "tanh", "sigmoid", "gelu", "silu", "softplus", "relu"]
OPTIMIZERS = [("SGD", {}), ("SGD", {"momentum": 0.9, "clipnorm": 0.5}), ("Adagrad", {}), ("Adadelta", {})]


def next_tensor(keras, draw, x, earlier):
    L, rank, pick = keras.layers, len(x.shape) - 2, draw.choice
    width, activation = pick([1, 2, 3, 8, 9, 17, 33]), pick(ACTIVATIONS)
    twin = pick([y for y in earlier if y.shape == x.shape])
    sibling = pick([y for y in earlier if y.shape[:-1] == x.shape[:-1]])
    options = [
        lambda: L.Dense(width, activation, use_bias=pick([True, False]))(x),
        lambda: L.BatchNormalization(epsilon=0.1)(x),
        lambda: L.LayerNormalization(epsilon=0.1)(x),
        lambda: pick([L.Add, L.Multiply, L.Average])()([x, twin]),
        lambda: L.Concatenate()([x, sibling]),
        lambda: L.Activation(activation or "linear")(x[..., ::-1] * 0.5),
        lambda: L.PReLU("ones")(x),
    ]
    if rank:
        size, stride = pick([1, 2, 3]), pick([1, 1, 2])
        padding = pick(["same", "valid"]) if min(x.shape[1:-1]) >= size else "same"

        def spatial(name):
            return getattr(L, name.format(f"{rank}D"))

        options += [
            *[lambda: spatial("Conv{}")(width, size, stride, padding, activation=activation)(x)] * 3,
            lambda: spatial("MaxPooling{}")(size, padding=padding)(spatial("Conv{}")(width, 2, padding="same")(x)),
            lambda: spatial("Conv{}Transpose")(width, size, stride, padding)(x),
            lambda: spatial("DepthwiseConv{}")(size, stride, padding, depth_multiplier=pick([1, 2]))(x),
            lambda: spatial("SeparableConv{}")(width, size, stride, padding)(x),
            lambda: spatial("AveragePooling{}")(size, stride, padding)(x),
            lambda: spatial("ZeroPadding{}")(1)(x),
            lambda: L.Permute((*range(2, rank + 2), 1))(x),
            lambda: L.Reshape((-1, x.shape[-1]))(x),
        ]
    if rank == 1:
        settings = {"return_sequences": pick([True, True, False]), "go_backwards": pick([True, False])}
        options += [
            lambda: L.GRU(width, reset_after=pick([True, False]), **settings)(x),
            lambda: L.Bidirectional(L.LSTM(width, return_sequences=settings["return_sequences"]))(x),
            lambda: L.SimpleRNN(width, **settings)(x),
            lambda: L.MultiHeadAttention(pick([1, 3]), pick([2, 9]))(x, twin, use_causal_mask=pick([True, False])),
            lambda: L.TimeDistributed(L.Dense(width, activation))(x),
        ]
    return pick(options)()


def build(keras, seed):
    """The same model in any framework with Keras's API, and a batch for it."""
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    row = tuple(draw.choice([1, 3, 4, 7, 10]) for _ in range(draw.choice([1, 2, 2, 3, 3])))
    batch, has_ids = draw.choice([1, 3, 4, 8, 10, 17]), len(row) < 3 and draw.random() < 0.3
    inputs = keras.Input(row)
    tensors = [keras.layers.Embedding(11, 5)(inputs) if has_ids else inputs]
    for _ in range(draw.randint(2, 7)):
        tensors.append(next_tensor(keras, draw, tensors[-1], tensors))
    model = keras.Model(inputs, keras.layers.Dense(3, "softmax")(keras.layers.Flatten()(tensors[-1])))
    x = rng.integers(0, 11, (batch, *row)) if has_ids else rng.normal(size=(batch, *row))
    return model, draw.choice(OPTIMIZERS), x.astype("float32"), rng.integers(0, 3, batch)


def trained(keras, seed, start=None, **options):
    """The first weights; and the losses, weights and predictions after two steps."""
    model, (name, settings), x, y = build(keras, seed)
    rng = np.random.default_rng(seed)
    start = start or [w + rng.uniform(0, 0.1, w.shape) for w in model.get_weights()]
    model.set_weights(start)
    model.compile(getattr(keras.optimizers, name)(0.01, **settings), "sparse_categorical_crossentropy", **options)
    losses = [model.train_on_batch(x, y) for _ in range(2)]
    return start, [losses, model.predict_on_batch(x), *[w - first for w, first in zip(model.get_weights(), start)]]


def check(seed, oracle=None):
    kerasish.utils.set_random_seed(seed)
    with mock.patch.multiple(blocks, _LARGE=1 if seed % 2 else blocks._LARGE, _FEWEST_BLOCKS=2):
        start, found = trained(kerasish, seed)
    _, expected = trained(oracle, seed, start) if oracle else trained(kerasish, seed, start, run_eagerly=True)
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-6 + 1e-3 * np.abs(want).max(), err_msg=f"seed {seed}")


if __name__ == "__main__":
    end, seed, failures = time.time() + float(sys.argv[1]), int((sys.argv[2:] or [1000])[0]), []
    first = seed
    while time.time() < end:
        try:
            check(seed)
        except Exception as error:
            failures.append(seed)
            print(seed, type(error).__name__, " ".join(str(error).split())[:300], flush=True)
        seed += 1
    sys.exit(
        f"{seed - first} models, failures at seeds {failures}" if failures else print(seed - first, "models agree")
    )
