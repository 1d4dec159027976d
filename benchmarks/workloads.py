"""The benchmark models. Each is built from a module with Keras's API, so that we and Keras run the same lines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Workload:
    build: Callable[[Any], Any]
    optimizer: Callable[[Any], Any]
    row: tuple[int, ...]
    classes: int
    batch: int
    steps: int  # In a timed round.
    words: int = 0  # For ids; otherwise the inputs are floats.

    def data(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Random rows whose label can be learnt from them."""
        rng = np.random.default_rng(0)
        y = rng.integers(0, self.classes, rows).astype("int32")
        if self.words:
            x = (rng.zipf(1.2, (rows, *self.row)) % (self.words - 20) + 20).astype("int32")
            x[:, -4:] = 1 + y[:, None]
            return x, y
        patterns = rng.standard_normal((self.classes, *self.row))
        return (rng.standard_normal((rows, *self.row), "float32") + patterns[y] * 0.5).astype("float32"), y

    def compiled(self, keras: Any, **options: Any) -> Any:
        model = self.build(keras)
        model.compile(
            self.optimizer(keras.optimizers), "sparse_categorical_crossentropy", metrics=["accuracy"], **options
        )
        return model


def tabular(keras):
    L = keras.layers
    return keras.Sequential([keras.Input((30,)), L.Dense(64, "relu"), L.Dense(64, "relu"), L.Dense(2, "softmax")])


def mlp(keras):
    L = keras.layers
    hidden = [L.Dense(512, "relu"), L.Dropout(0.2), L.Dense(512, "relu"), L.Dropout(0.2)]
    return keras.Sequential([keras.Input((784,)), *hidden, L.Dense(10, "softmax")])


def convnet(keras):
    L = keras.layers
    features = [
        L.Conv2D(32, 3, activation="relu"),
        L.MaxPooling2D(2),
        L.Conv2D(64, 3, activation="relu"),
        L.MaxPooling2D(2),
    ]
    return keras.Sequential([keras.Input((28, 28, 1)), *features, L.Flatten(), L.Dropout(0.5), L.Dense(10, "softmax")])


def gru(keras):
    L = keras.layers
    return keras.Sequential(
        [keras.Input((80,), dtype="int32"), L.Embedding(20_000, 128), L.GRU(128), L.Dense(2, "softmax")]
    )


def bilstm(keras):
    L = keras.layers
    both = [L.Bidirectional(L.LSTM(64, return_sequences=True)), L.Bidirectional(L.LSTM(64))]
    return keras.Sequential(
        [keras.Input((100,), dtype="int32"), L.Embedding(20_000, 128), *both, L.Dense(2, "softmax")]
    )


def resnet(keras):
    L = keras.layers

    def normalised(x, width, stride=1):
        return L.BatchNormalization()(L.Conv2D(width, 3, stride, "same", use_bias=False)(x))

    inputs = keras.Input((32, 32, 3))
    x = L.ReLU()(normalised(inputs, 16))
    for width, stride in [(16, 1), (32, 2), (64, 2)]:
        y = normalised(L.ReLU()(normalised(x, width, stride)), width)
        x = L.ReLU()(L.Add()([y, x if stride == 1 else L.Conv2D(width, 1, stride, use_bias=False)(x)]))
    return keras.Model(inputs, L.Dense(10, "softmax")(L.GlobalAveragePooling2D()(x)))


def transformer(keras):
    L = keras.layers
    inputs = keras.Input((128,), dtype="int32")
    x = L.Embedding(20_000, 64)(inputs)
    for _ in range(2):
        x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(4, 16)(x, x)]))
        x = L.LayerNormalization()(L.Add()([x, L.Dense(64)(L.Dense(128, "gelu")(x))]))
    return keras.Model(inputs, L.Dense(2, "softmax")(L.GlobalAveragePooling1D()(x)))


WORKLOADS = {
    "tabular": Workload(tabular, lambda o: o.Adam(), (30,), 2, 32, 2000),
    "mlp": Workload(mlp, lambda o: o.Adam(), (784,), 10, 128, 100),
    "convnet": Workload(convnet, lambda o: o.Adadelta(1.0), (28, 28, 1), 10, 128, 20),
    "gru": Workload(gru, lambda o: o.Adagrad(0.01), (80,), 2, 32, 20, words=20_000),
    "bilstm": Workload(bilstm, lambda o: o.Adam(), (100,), 2, 32, 10, words=20_000),
    "resnet": Workload(resnet, lambda o: o.SGD(0.01, momentum=0.9), (32, 32, 3), 10, 64, 10),
    "transformer": Workload(transformer, lambda o: o.Adam(), (128,), 2, 32, 15, words=20_000),
}
