"""Writes the `keras2_*` files in `files/`, with what Keras 2 predicts and learns. It needs TensorFlow and tf-keras."""

import contextlib
import inspect
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers
from tf_keras.src.layers.rnn import cudnn_gru, cudnn_lstm
from tf_keras.src.saving.legacy.saved_model import json_utils

FOLDER = Path(__file__).parent / "files"


def dense():
    return keras.Sequential(
        [
            layers.Dense(4, "hard_sigmoid", input_shape=(3,), kernel_regularizer=keras.regularizers.l2(0.01)),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.1),
            layers.Dense(2),
        ]
    )


def recurrent():
    ids = keras.Input((5,), dtype="int32")
    x = layers.Embedding(6, 3, mask_zero=True, input_length=5)(ids)
    x, *states = layers.LSTM(3, return_sequences=True, return_state=True, recurrent_activation="hard_sigmoid")(x)
    x = layers.LSTM(3, return_sequences=True)(x, initial_state=states)
    x = layers.TimeDistributed(layers.Dense(2))(x)
    return keras.Model(ids, layers.Bidirectional(layers.GRU(1, reset_after=False))(x))


def nested():
    inner_input = keras.Input((3,))
    x = layers.Dense(3, trainable=False)(layers.BatchNormalization()(inner_input))
    inner = keras.Model(inner_input, layers.Dense(3)(layers.BatchNormalization()(x)))
    stack = keras.Sequential([layers.Dense(3, input_shape=(3,)), layers.LayerNormalization()])
    late, shared = keras.Sequential([layers.Dense(3)]), layers.Dense(3, "tanh")
    a, b = keras.Input((3,)), keras.Input((3,))
    x = layers.add([stack(inner(shared(a))), late(late(inner(shared(shared(b)))))])
    return keras.Model([a, b], layers.Dense(2)(x))


def operations():
    a = keras.Input((4, 3))
    x = a + layers.MultiHeadAttention(2, 2)(a, a * 2.0)
    x = tf.concat([x[:, 1:, :2], tf.nn.relu(1.0 - x)[:, :3, ::2]], axis=-1)
    x = tf.reshape(tf.transpose(x, perm=[0, 2, 1]), (-1, 6, 2)) / 2.0
    return keras.Model(a, tf.reduce_mean(tf.expand_dims(x, 1), axis=[1, 2]))


def images():
    return keras.Sequential(
        [
            layers.DepthwiseConv2D(2, input_shape=(6, 6, 2)),
            layers.SeparableConv2D(2, 2),
            layers.Conv2DTranspose(2, 2),
            layers.ReLU(6.0),
            layers.ThresholdedReLU(0.01),
            layers.GlobalAveragePooling2D(),
        ]
    )


old = keras.optimizers.legacy
CASES = {
    "dense_adam.h5": (dense, lambda: keras.optimizers.Adam(0.01, amsgrad=True)),
    "dense_adam.keras": (dense, lambda: keras.optimizers.Adam(0.01)),
    "dense_old_adam.h5": (dense, lambda: old.Adam(0.01, decay=0.1)),
    "dense_old_rmsprop.h5": (dense, lambda: old.RMSprop(0.01)),
    "dense_rmsprop.h5": (dense, lambda: keras.optimizers.RMSprop(0.01, momentum=0.5, centered=True)),
    "recurrent.h5": (recurrent, lambda: old.SGD(0.1, momentum=0.5)),
    "recurrent.keras": (recurrent, lambda: keras.optimizers.SGD(0.1, momentum=0.5)),
    "nested.h5": (nested, lambda: old.Adadelta(1.0)),
    "nested.keras": (nested, lambda: keras.optimizers.SGD(0.1)),
    "operations.h5": (operations, lambda: keras.optimizers.Adagrad(0.1)),
    "operations.keras": (operations, lambda: keras.optimizers.Adadelta(1.0)),
    "images.h5": (images, lambda: keras.optimizers.SGD(0.1)),
}


def cudnn():
    """CuDNN layers run only on a GPU. Keras 2 itself converts their weights for the plain layers, which run here."""
    random = np.random.default_rng(0)
    expected = {"x": random.random((2, 4, 2)).astype("float32")}
    for kind, plain in (("CuDNNGRU", layers.GRU), ("CuDNNLSTM", layers.LSTM)):
        stack = [getattr(cudnn_gru if "GRU" in kind else cudnn_lstm, kind)(3, input_shape=(4, 2))]
        model = keras.Sequential(stack)
        model.set_weights([random.normal(size=weight.shape) for weight in model.weights])
        model.save(FOLDER / f"keras2_{kind}.h5")
        twin = keras.Sequential([plain(3, input_shape=(4, 2))])
        twin.load_weights(FOLDER / f"keras2_{kind}.h5")
        expected[kind] = twin(expected["x"]).numpy()
    np.savez_compressed(FOLDER / "keras2_cudnn_expected.npz", **expected)


def configs():
    """The config of every layer, loss, metric and optimizer, with a plain value for each required argument."""
    values = {"rate": 0.1, "stddev": 0.1, "factor": 0.1, "height_factor": 0.1, "width_factor": 0.1, "scale": 2.0}
    values |= {"target_shape": (2,), "dims": (1,), "activation": "relu", "equation": "ab,bc->ac", "value_range": (0, 1)}
    values |= {"layer": layers.LSTM(2), "cell": layers.GRUCell(2), "cells": [layers.LSTMCell(2)], "axes": 1}
    values |= {"num_tokens": 3, "num_bins": 3, "target_class_ids": [0], "fn": keras.metrics.mean_squared_error}
    values |= dict.fromkeys(("recall", "precision", "specificity", "sensitivity"), 0.5)
    found = {}
    for family in ("layers", "losses", "metrics", "optimizers", "initializers", "regularizers", "constraints"):
        for name, kind in vars(getattr(keras, family)).items():
            if inspect.isclass(kind) and kind.__name__ == name and name not in ("Lambda", "InputLayer"):
                parameters = inspect.signature(kind).parameters.values()
                wanted = [
                    p.name
                    for p in parameters
                    if p.kind is p.POSITIONAL_OR_KEYWORD
                    and (p.default is p.empty or p.name.startswith("num_") and p.name in values)
                ]
                with contextlib.suppress(Exception):  # Abstract classes.
                    config = kind(**{key: values.get(key, 2) for key in wanted}).get_config()
                    found[f"{family}.{name}"] = json.loads(json.dumps(config, default=json_utils.get_json_type))
    (FOLDER / "keras2_configs.json").write_text(json.dumps(found))


def main():
    keras.utils.set_random_seed(0)
    random, expected = np.random.default_rng(0), {}
    for name, (make, optimizer) in CASES.items():
        keras.backend.clear_session()
        model = make()
        model.compile(optimizer(), "mse", metrics=["mae"], run_eagerly=True)
        xs = [(random.random((4, *x.shape[1:])) * 3).astype(x.dtype.name) for x in model.inputs]
        y = random.random((4, 2)).astype("float32")
        for _ in range(2):
            model.train_on_batch(xs, y)
        model.save(FOLDER / f"keras2_{name}")
        found = {f"x{number}": x for number, x in enumerate(xs)} | {"y": y, "before": model.predict_on_batch(xs)}
        model.train_on_batch(xs, y)
        found["after"] = model.predict_on_batch(xs)
        expected |= {f"{name}:{key}": value for key, value in found.items()}
    np.savez_compressed(FOLDER / "keras2_expected.npz", **expected)


if __name__ == "__main__":
    main()
    cudnn()
    configs()
