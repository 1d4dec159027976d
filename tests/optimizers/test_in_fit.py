"""Optimizers inside `fit`: the same weights as Keras's, and state that crosses over in a weights file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish

RNG = np.random.default_rng(0)
IDS, TARGETS = RNG.integers(0, 9, (12, 3)).astype("int32"), RNG.normal(size=(12, 3, 2)).astype("float32")


def make(framework, name, settings):
    dense = framework.layers.Dense(2, kernel_regularizer="l2", kernel_constraint=framework.constraints.MaxNorm(0.8))
    model = framework.Sequential([framework.Input((3,), dtype="int32"), framework.layers.Embedding(9, 4), dense])
    model.compile(getattr(framework.optimizers, name)(0.05, **settings), "mse")
    return model


def train(model):
    model.fit(IDS, TARGETS, batch_size=4, shuffle=False, verbose=0)
    return [np.array(variable.numpy()) for variable in model.weights + model.optimizer.variables]


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Adagrad", dict(clipnorm=0.1)), ("Adam", dict(amsgrad=True, use_ema=True, gradient_accumulation_steps=2))],
)
def test_training_resumes_alike_from_a_file_of_keras(keras, tmp_path, name, settings):
    ours, theirs = make(kerasish, name, settings), make(keras, name, settings)
    train(theirs)
    theirs.save_weights(tmp_path / "it.weights.h5")
    ours.optimizer.build(ours.trainable_variables)
    for model in ours, theirs:  # Keras too: on JAX, it cannot otherwise fit a second time with `use_ema`.
        model.load_weights(tmp_path / "it.weights.h5")
    for got, wanted in zip(train(ours), train(theirs), strict=True):
        assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * np.abs(wanted).max(), strict=True)


def test_a_layer_unfrozen_after_compile_starts_to_learn():
    model = make(kerasish, "Adam", {})
    model.layers[0].trainable = False
    start = model.get_weights()[0]
    assert (train(model)[0] == start).all()
    model.layers[0].trainable = True
    assert (train(model)[0] != start).any()
    assert [slot.shape for slot in model.optimizer.variables[2::2]] == [w.shape for w in model.weights]
