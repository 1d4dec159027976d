"""`fit`: what it compiles, when it traces again, and the mistakes that it catches."""

import concurrent.futures
import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import kerasish as keras
from benchmarks.workloads import WORKLOADS
from kerasish import KerasishWarning, layers, ops

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(50, 4)).astype("float32"), rng.integers(0, 3, 50)


def classifier(*middle, **options):
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4,)), layers.Dense(8, "relu"), *middle, layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", **options)
    return model


def flat_weights(model):
    return np.concatenate([w.ravel() for w in model.get_weights()])


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_step_of_the_workloads_is_native(name):
    workload = WORKLOADS[name]
    model, data = workload.compiled(keras), workload.data(8)
    losses = model.fit(*data, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0] or name == "convnet"  # Its dropout is too noisy for three steps.
    assert model._steps.trace(model, "train_step", data).compiled.executable.plan.numpy_steps == []


def test_eager_compiled_and_step_by_step_training_agree():
    def trained(callbacks=(), **options):
        model = classifier(layers.Dropout(0.3, seed=3), **options)
        model.fit(X, Y, batch_size=4, epochs=2, verbose=0, callbacks=list(callbacks))
        return flat_weights(model)

    seen = []
    watcher = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: seen.append(batch))
    np.testing.assert_array_equal(trained([watcher]), trained())
    assert seen == list(range(13)) * 2
    np.testing.assert_allclose(trained(run_eagerly=True), trained(), atol=1e-5)


def test_a_custom_train_step_is_traced_once_for_each_shape():
    traces = []

    class Own(keras.Model):
        def train_step(self, data):
            traces.append(1)
            x, y = data
            with keras.GradientTape() as tape:
                predicted = self(x, training=True)
                loss = self.compute_loss(y=y, y_pred=predicted)
            self.optimizer.apply(tape.gradient(loss, self.trainable_variables), self.trainable_variables)
            for metric in self.metrics:
                metric.update_state(*((loss,) if metric.name == "loss" else (y, predicted)))
            return {metric.name: metric.result() for metric in self.metrics}

    plain, twin = classifier(metrics=["accuracy"]), classifier()
    own = Own(twin.inputs[0], twin.outputs[0])
    own.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    logs = [model.fit(X, Y, batch_size=10, epochs=3, shuffle=False, verbose=0).history for model in (own, plain)]
    assert len(traces) == 1 and list(logs[0]) == ["accuracy", "loss"]
    np.testing.assert_allclose(logs[0]["loss"], logs[1]["loss"], rtol=1e-5)


def test_a_call_that_branches_on_values_runs_eagerly_with_one_warning():
    class Branchy(keras.Layer):
        def call(self, x):
            return x if ops.sum(x) >= 0 else -x

    model = classifier(Branchy(name="branchy"))
    with pytest.warns(KerasishWarning, match='"branchy".*eagerly') as caught:
        losses = model.fit(X, Y, epochs=3, verbose=0).history["loss"]
    assert len(caught) == 1 and losses[-1] < losses[0]


def test_changes_apply_from_the_next_step():
    model = classifier(layers.Activation("linear"))
    first = model.layers[0]
    for trainable in (False, True, False):
        first.trainable, before = trainable, first.get_weights()[0]
        model.train_on_batch(X, Y)
        assert (first.get_weights()[0] != before).any() == trainable
    model.predict_on_batch(X)
    model.layers[1].activation = ops.zeros_like
    assert np.ptp(model.predict_on_batch(X), axis=0).max() == 0
    model.trainable = False
    with pytest.warns(KerasishWarning, match="no trainable weights"):
        model.train_on_batch(X, Y)


@pytest.mark.parametrize("bad", [3, -1, 1.5, np.nan])
def test_a_bad_label_is_named_by_its_row_before_any_update(bad):
    model, labels = classifier(), Y.astype("float32")
    before, labels[41] = flat_weights(model), bad
    with pytest.raises(ValueError, match=rf"{bad} in row 41 .*0\.\.2"):
        model.fit(X, labels, batch_size=4, verbose=0)
    np.testing.assert_array_equal(flat_weights(model), before)


@pytest.mark.parametrize("bad", [4, -1])
def test_a_bad_id_names_the_layer(bad):
    model = keras.Sequential([layers.Embedding(4, 2, name="words")])
    ids = np.ones((70, 3), int)
    ids[66, 1] = bad
    with pytest.raises(ValueError, match=f'Embedding "words": id {bad} in row 66 is outside 0..3'):
        model.predict(ids, verbose=0)


def test_running_means_are_not_averaged_again(capsys):
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0), "mae")
    x, y = np.zeros((10, 1)), np.arange(1.0, 11)
    assert model.fit(x, y, batch_size=1).history["loss"] == [5.5] and model.evaluate(x, y, batch_size=1) == 5.5
    assert capsys.readouterr().out.count("5.5000") == 2


def test_warnings_about_the_data():
    holed = X.copy()
    holed[[17, 30], [2, 0]] = np.nan
    for message, x, y, options in [
        ("x holds nan in row 17, column 2", holed, Y, {}),
        (r"classes \[2\] never", X, np.repeat([0, 1, 2], [20, 20, 10]), {"validation_split": 0.2}),
        (r"class_weight names the classes \[7\]", X, Y, {"class_weight": {"0": 1, 7: 2}}),
    ]:
        with pytest.warns(KerasishWarning, match=message) as caught:
            classifier().fit(x, y, epochs=2, batch_size=8, verbose=0, **options)
        assert len(caught) == 1


def test_a_loss_that_explodes_is_reported_once():
    model = keras.Sequential([layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e10), "mse")
    with pytest.warns(KerasishWarning, match=r"loss became (inf|nan) in epoch 1, step 3") as caught:
        model.fit(X, Y, batch_size=5, epochs=3, verbose=0)
    assert len(caught) == 1


def test_threads_and_copies_predict_alike():
    model = classifier()
    model.fit(X, Y, verbose=0)
    expected = [model.predict_on_batch(X[:rows]) for rows in range(1, 17)]
    copies = [model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: copies[n % 3].predict(X[: n % 16 + 1], verbose=0), range(96)))
    for number, result in enumerate(found):
        np.testing.assert_array_equal(result, expected[number % 16])


def test_two_threads_train_as_they_would_in_turn():
    models = [classifier() for _ in range(3)]
    train = lambda model: model.fit(X, Y, batch_size=5, epochs=5, shuffle=False, verbose=0)
    train(models[0])
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(train, models[1:]))
    for model in models[1:]:
        np.testing.assert_array_equal(flat_weights(model), flat_weights(models[0]))


def test_a_dropped_model_is_freed():
    model = classifier()
    model.fit(X, Y, verbose=0)
    gone = [weakref.ref(model), weakref.ref(model.weights[0])]
    del model
    gc.collect()
    assert [each() is None for each in gone] == [True, True]


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_single_batches_report_only_themselves(run_eagerly):
    model = classifier(metrics=["accuracy"], run_eagerly=run_eagerly)
    batches = [(X[start : start + 10], Y[start : start + 10]) for start in (0, 10, 20)]
    found = [model.test_on_batch(*batch) for batch in batches]
    np.testing.assert_allclose(found, [model.evaluate(*batch, verbose=0) for batch in batches], rtol=1e-6)
