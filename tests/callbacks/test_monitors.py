"""The decisions of callbacks that watch a metric, on scripted values, beside Keras's."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kerasish
from kerasish import callbacks

VALUES = st.lists(st.integers(0, 6).map(lambda n: n / 4), min_size=1, max_size=12)
SHARED = {"patience": st.integers(0, 3), "mode": st.sampled_from(["min", "max", "auto"])}
SHARED["min_delta"] = st.sampled_from([0, 0.25, 0.3])


def play(callback, values):
    """The rate after each epoch until the run stops, and the epoch whose weights it ends with."""
    model = SimpleNamespace(stop_training=False, optimizer=SimpleNamespace(learning_rate=np.float32(1)), metrics=[])
    model.get_weights, model.set_weights = lambda: [model.epoch], lambda weights: setattr(model, "epoch", weights[0])
    callback.set_model(model)
    callback.on_train_begin()
    rates = []
    for model.epoch, value in enumerate(values):
        callback.on_epoch_end(model.epoch, {"val_loss": value})
        rates.append(float(model.optimizer.learning_rate))
        if model.stop_training:
            break
    callback.on_train_end()
    return rates, model.epoch, callback.best, callback.wait


@settings(max_examples=200)
@given(
    VALUES,
    st.fixed_dictionaries(
        {
            **SHARED,
            "baseline": st.sampled_from([None, 0.0, 0.75]),
            "restore_best_weights": st.booleans(),
            "start_from_epoch": st.integers(0, 2),
        }
    ),
)
def test_early_stopping(keras, values, arguments):
    ours, theirs = callbacks.EarlyStopping(**arguments), keras.callbacks.EarlyStopping(**arguments)
    assert play(ours, values) == play(theirs, values)
    assert (ours.stopped_epoch, ours.best_epoch) == (theirs.stopped_epoch, theirs.best_epoch)


@settings(max_examples=200)
@given(VALUES, st.fixed_dictionaries({**SHARED, "cooldown": st.integers(0, 3), "min_lr": st.sampled_from([0, 0.1875])}))
def test_reducing_the_rate(keras, values, arguments):
    ours, theirs = (k.callbacks.ReduceLROnPlateau(factor=0.5, **arguments) for k in (kerasish, keras))
    assert play(ours, values) == play(theirs, values)


def test_nan_is_never_the_best():
    stopper = callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    assert play(stopper, [np.nan, 2.0, 1.0, np.nan, np.nan, 0.0])[1:3] == (2, 1.0)


def test_a_second_run_is_not_judged_by_the_first():
    stopper = callbacks.EarlyStopping(patience=1)
    play(stopper, [0.1, 0.2])
    assert len(play(stopper, [5.0, 4.0, 3.0, 2.0])[0]) == 4


def classifier(*metrics):
    model = kerasish.Sequential([kerasish.Input((1,)), kerasish.layers.Dense(1, "sigmoid")])
    model.compile("sgd", "binary_crossentropy", metrics=list(metrics))
    return model


def train(model, callback, **arguments):
    x = np.array([[0.0], [1.0]] * 2)
    return model.fit(x, x, verbose=0, callbacks=[callback], **arguments)


def test_the_direction_comes_from_the_metric():
    m = kerasish.metrics
    own = lambda y_true, y_pred: y_pred
    own.__name__ = "own"
    model = classifier(
        "accuracy", "mae", "mse", m.AUC(name="prc"), m.Recall(), m.RootMeanSquaredError(name="rmse"), own
    )
    train(model, callbacks.History())
    rises = {"loss": False, "val_accuracy": True, "mae": False, "mse": False, "val_prc": True, "recall": True}
    for name, expected in {**rises, "rmse": False}.items():
        (stopper := callbacks.EarlyStopping(name)).set_model(model)
        assert stopper._is_improvement(2.0, 1.0) is expected, name
    with pytest.raises(ValueError, match="whether 'own' should rise or fall"):
        train(model, callbacks.EarlyStopping("own"))


def test_a_missing_metric_warns_but_a_skipped_validation_does_not():
    model = classifier()
    with pytest.warns(kerasish.KerasishWarning, match="'val_loss'.*validation data.*one of: loss"):
        train(model, callbacks.EarlyStopping())
    with pytest.warns(kerasish.KerasishWarning, match="'val_acc'.*loss, val_loss"):
        train(model, callbacks.EarlyStopping("val_acc"), validation_split=0.5)
    history = train(model, callbacks.EarlyStopping(), validation_split=0.5, validation_freq=2, epochs=2)
    assert len(history.history["val_loss"]) == 1
