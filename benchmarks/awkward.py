"""Awkward models: sizes drawn from a seed, unusual layers, and the other optimizers. Only Keras is their peer."""

import numpy as np

from benchmarks.workloads import Workload

_rng = np.random.default_rng(2026)


def odd(low, high):
    return int(_rng.integers(low, high)) | 1


def stack(row, layers, optimizer, words=0):
    """`layers(L, a, b)` gets two odd widths."""
    a, b, classes, batch = odd(11, 40), odd(40, 100), odd(3, 12), odd(17, 80)

    def build(keras):
        inputs = keras.Input(row, dtype="int32" if words else "float32")
        return keras.Sequential([inputs, *layers(keras.layers, a, b), keras.layers.Dense(classes, "softmax")])

    return Workload(build, lambda optimizers: getattr(optimizers, optimizer)(), row, classes, batch, 20, words)


AWKWARD = {
    "odd_dense": stack(
        (odd(100, 400),),
        lambda L, a, b: [L.Dense(5 * b, "elu"), L.BatchNormalization(), L.Dense(7 * a, "selu"), L.Dense(b, "tanh")],
        "Nadam",
    ),
    "strided_5x5": stack(
        (odd(30, 50), odd(30, 50), 3),
        lambda L, a, b: [
            L.Conv2D(a, 5, 2, "same", activation="relu"),
            L.Conv2D(b, 5, 2, activation="relu"),
            L.Flatten(),
        ],
        "RMSprop",
    ),
    "conv1d": stack(
        (odd(150, 300), odd(5, 20)),
        lambda L, a, b: [
            L.Conv1D(a, 7, padding="causal", dilation_rate=2, activation="relu"),
            L.AveragePooling1D(3),
            L.Conv1D(b, 3, activation="silu"),
            L.GlobalMaxPooling1D(),
        ],
        "AdamW",
    ),
    "depthwise": stack(
        (odd(24, 40), odd(24, 40), 3),
        lambda L, a, b: [
            L.Conv2D(a, 1, activation="relu"),
            L.DepthwiseConv2D(3, padding="same", activation="relu6"),
            L.DepthwiseConv2D(5, 2, depth_multiplier=2),
            L.GlobalAveragePooling2D(),
        ],
        "Adamax",
    ),
    "separable": stack(
        (odd(24, 40), odd(24, 40), 5),
        lambda L, a, b: [
            L.SeparableConv2D(a, 3, activation="relu"),
            L.MaxPooling2D(3, 2, "same"),
            L.SeparableConv2D(b, 3, activation="relu"),
            L.GlobalAveragePooling2D(),
        ],
        "Lion",
    ),
    "transposed": stack(
        (odd(6, 12), odd(6, 12), 13),
        lambda L, a, b: [
            L.Conv2DTranspose(b, 3, 2, "same", activation="relu"),
            L.Conv2DTranspose(a, 4, 2, activation="relu"),
            L.GlobalAveragePooling2D(),
        ],
        "Lamb",
    ),
    "masked_lstm": stack(
        (odd(40, 90),),
        lambda L, a, b: [L.Embedding(3001, a, mask_zero=True), L.LSTM(b, dropout=0.2, recurrent_dropout=0.1)],
        "Ftrl",
        words=3001,
    ),
    "stacked_rnn": stack(
        (odd(40, 90), odd(3, 15)),
        lambda L, a, b: [L.Masking(), L.GRU(b, reset_after=False, dropout=0.1, return_sequences=True), L.SimpleRNN(a)],
        "SGD",
    ),
}
