"""What a user sees when something goes wrong: short tracebacks, and the search for the first NaN."""

import sys
import traceback

import numpy as np
import pytest

import kerasish as keras
from kerasish import config, layers, ops
from tests.losses import test_against_keras as losses
from tests.losses.cases import batch, case_id
from tests.metrics import test_against_keras as metrics
from tests.models import fuzz

X = np.array([[1, 2, 3], [4, 0, 6]], "float32")
IGNORE_WARNINGS = pytest.mark.filterwarnings("ignore::kerasish.KerasishWarning")


class Own(keras.Layer):
    def __init__(self, function, **kwargs):
        super().__init__(name="own", **kwargs)
        self.function = function

    def call(self, x):
        return self.function(x)


class Net(keras.Model):
    """Its first layer changes nothing, and only gives gradients a reason to flow."""

    def __init__(self, layer, **options):
        super().__init__(name="net")
        self.first, self.second = layers.Dense(3, kernel_initializer="identity"), layer
        self.compile("sgd", "mse", **options)

    def call(self, x):
        return self.second(self.first(x))


RUNS = {
    "call": lambda model: model(X),
    "fit": lambda model: model.fit(X, X, shuffle=False, verbose=0),
    "evaluate": lambda model: model.evaluate(X, X, verbose=0),
    "predict": lambda model: model.predict(np.tile(X, (3, 1)), batch_size=2, verbose=0),
    "train_on_batch": lambda model: model.train_on_batch(X, X),
    "test_on_batch": lambda model: model.test_on_batch(X, X),
    "predict_on_batch": lambda model: model.predict_on_batch(X),
    "function": lambda model: keras.function(model)(X),
    "concrete function": lambda model: keras.function(model).get_concrete_function(X)(X),
}
SYMBOLIC = {
    "Functional": lambda model: model(keras.Input((3,), batch_size=2)),
    "Sequential": lambda model: keras.Sequential([keras.Input((3,), batch_size=2), model]),
}


def mistake(x):
    return ops.matmul(x, x)


def frames_of(run):
    with pytest.raises(ValueError) as caught:
        run(Net(Own(mistake)))
    frames = traceback.extract_tb(caught.value.__traceback__)
    return str(caught.value), [frame.line for frame in frames if frame.filename == __file__], frames


@pytest.mark.parametrize("name", [*RUNS, *SYMBOLIC])
def test_an_error_shows_the_users_lines_the_layer_and_the_shape(name):
    message, lines, frames = frames_of({**RUNS, **SYMBOLIC}[name])
    assert message.count('in Own "own", called on shape (2, 3), inside ') == 1 and message.endswith("net")
    assert lines[-3:] == ["return self.second(self.first(x))", "return self.function(x)", "return ops.matmul(x, x)"]
    assert len(frames) - len(lines) <= (5 if name == "Sequential" or sys.version_info < (3, 11) else 1)


def test_filtering_can_be_switched_off():
    config.disable_traceback_filtering()
    try:
        assert not config.is_traceback_filtering_enabled()
        _, lines, frames = frames_of(RUNS["fit"])
    finally:
        config.enable_traceback_filtering()
    assert config.is_traceback_filtering_enabled() and len(frames) - len(lines) > 15


@pytest.mark.parametrize("error", [KeyError("k"), OSError(2, "gone"), ImportError("m"), AssertionError()], ids=repr)
def test_an_error_that_words_its_own_message_keeps_it_and_gets_a_note(error):
    def fail(x):
        raise error

    before = error.args
    with pytest.raises(type(error)):
        Own(fail)(X)
    assert (error.args, error.__notes__) == (before, ['  in Own "own", called on shape (2, 3)'])


def test_further_tensor_arguments_and_errors_in_build_are_named():
    class Pair(keras.Layer):
        def build(self, left_shape, right_shape):
            self.width = left_shape[5]

        def call(self, left, right):
            return left

    with pytest.raises(IndexError, match=r'"pair", called on shape \(2, 3\), with right of shape \(3, 2\)'):
        Pair()(X, X.T)


@pytest.fixture
def checking():
    config.enable_check_numerics()
    assert config.is_check_numerics_enabled()
    yield
    config.disable_check_numerics()


@pytest.mark.parametrize("name", RUNS)
def test_the_op_and_the_layer_that_made_an_infinity_are_named(checking, name):
    with pytest.raises(FloatingPointError, match=r'op log made -inf in layer "net/own", at index \(1, 1\).*given 0.0'):
        RUNS[name](Net(Own(ops.log)))


def test_the_switch_reaches_a_model_that_is_compiled_already_and_leaves_it_again():
    model = Net(Own(lambda x: ops.sqrt(x - 1)))
    before = model.predict_on_batch(X)
    config.enable_check_numerics()
    try:
        with pytest.raises(FloatingPointError, match="op sqrt made nan.*given -1.0"):
            model.predict_on_batch(X)
    finally:
        config.disable_check_numerics()
    np.testing.assert_array_equal(model.predict_on_batch(X), before)
    assert np.isnan(before).sum() == 1


def test_a_gradient_is_named_before_any_weight_changes(checking):
    model = Net(Own(ops.sqrt))
    model(X)
    before = model.get_weights()
    with pytest.raises(FloatingPointError, match=r'(?s)in the gradient of layer "net/own".*gradient of the op sqrt'):
        model.train_on_batch(X, X + 1)
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize("activation, place", [(ops.exp, "in layer"), (ops.sqrt, "in the gradient of layer")])
def test_inside_a_recurrence(checking, activation, place):
    ones = {"kernel_initializer": "ones", "recurrent_initializer": "ones"}
    model = keras.Sequential([layers.SimpleRNN(1, activation, name="loop", **ones)], name="net")
    model.compile("sgd", "mse")
    with pytest.raises(FloatingPointError, match=f'{place} "net/loop/simple_rnn_cell"'):
        model.fit(np.zeros((2, 9, 1)), np.ones(2), verbose=0)


@IGNORE_WARNINGS
@pytest.mark.parametrize(
    "x, options, message",
    [
        (X * [1, np.nan, 1], {}, 'matmul was given nan in layer "net/dense".*comes from the data'),
        (X + [0, np.inf, 0], {}, r'matmul (was given an infinity|made nan) in layer "net/dense".*from 1 to inf'),
        (X, {"loss": lambda y, p: ops.log(p)}, "log made -inf in LossFunctionWrapper"),
        (X, {"loss": lambda y, p: ops.sqrt(p)}, "in a gradient outside the layers"),
        (X, {"loss": "mse", "optimizer": keras.optimizers.SGD(3e38, name="wild")}, 'in SGD "wild"'),
    ],
    ids=["nan in the data", "inf in the data", "loss", "gradient of the loss", "optimizer"],
)
def test_other_sources(checking, x, options, message):
    model = Net(layers.Identity())
    model.compile(**{"loss": "mse", **options})
    with pytest.raises(FloatingPointError, match=message):
        model.fit(x, X * 9, shuffle=False, verbose=0)


def test_an_infinity_that_is_meant_passes(checking):
    masked = ops.where(X > 1, X, -np.inf)
    assert ops.softmax(masked * 0.5 + 1).numpy()[0, 0] == 0 and np.isfinite(ops.logsumexp(masked, 1)).all()
    assert ops.max(ops.pad(X, ((0, 0), (1, 1)), constant_values=-np.inf)) == 6
    assert np.isfinite(layers.MaxPooling1D(2, padding="same")(X[..., None])).all()
    holed = ops.convert_to_tensor(X * [1, np.nan, 1], "float32")
    assert ops.sum(ops.where(ops.isnan(holed), 0, holed)) == 14
    with pytest.raises(FloatingPointError, match="op exp made inf"):  # The mask hides no fault beside it.
        ops.exp(masked * 100)


def test_probing_a_layers_shape_is_not_checked(checking):
    assert Own(lambda x: ops.log(x - 1) if ops.sum(x) > 0 else x)(keras.Input((3,))).shape == (None, 3)


@IGNORE_WARNINGS
def test_no_layer_raises_a_false_alarm(checking):
    for seed in range(len(fuzz.NAMES)):
        if not fuzz.is_large(seed):
            model, (name, settings, loss), data = fuzz.build(keras, seed, False)
            model.compile(getattr(keras.optimizers, name)(1e-3, **settings), loss)
            assert np.isfinite(model.train_on_batch(data["x"][:2], data["y"][:2]))


@pytest.mark.parametrize("name", sorted(set(keras.activations.__all__) - {"get", "serialize", "deserialize"}))
def test_no_activation_raises_a_false_alarm(checking, name):
    x = ops.convert_to_tensor([[-1e4, -100, -1, 0, 1e-30, 1, 80, *[80 if name == "exponential" else 1e4] * 3]])
    with keras.GradientTape() as tape:
        tape.watch(x)
        y = getattr(keras.activations, name)(x, *[0.5, 0.0] * (name == "threshold"))
    assert np.isfinite(y).all() and np.isfinite(tape.gradient(y, x)).all()


@pytest.mark.parametrize("case", losses.CASES, ids=case_id)
def test_no_loss_raises_a_false_alarm(checking, case):
    name, kind, arguments = case
    y_true, y_pred = map(ops.convert_to_tensor, batch(kind, (5, 3, 4)))
    for weights in (None, 0.0):
        with keras.GradientTape() as tape:
            tape.watch(y_pred)
            loss = getattr(keras.losses, name)(**arguments)(y_true, y_pred, weights)
        assert np.isfinite(tape.gradient(loss, y_pred)).all()


@pytest.mark.parametrize("case", metrics.CASES, ids=case_id)
def test_no_metric_raises_a_false_alarm(checking, case):
    name, kind, arguments = case
    assert np.isfinite(getattr(keras.metrics, name)(**arguments)(*batch(kind))).all()
