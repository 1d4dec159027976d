"""The mistakes that users make with losses, and what they get for each."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kerasish as keras
from kerasish import KerasishWarning, losses, ops
from tests.losses.cases import assert_close, batch, masked

SPARSE = [
    losses.SparseCategoricalCrossentropy(),
    losses.SparseCategoricalCrossentropy(from_logits=True),
    losses.SparseCategoricalCrossentropy(label_smoothing=0.1),
    losses.SparseCategoricalFocalCrossentropy(),
    losses.CategoricalGeneralizedCrossEntropy(),
]
THIRDS = np.full((2, 3), 1 / 3, "float32")


class Naive(losses.Loss):
    def call(self, y_true, y_pred):
        return ops.mean(ops.square(y_true - y_pred), axis=-1)


class Squeezing(losses.Loss):
    def call(self, y_true, y_pred):
        return ops.square(y_true - ops.squeeze(y_pred, -1))


class Expanding(losses.Loss):
    def call(self, y_true, y_pred):
        return ops.square(y_true[:, None] - y_pred)


class InNumPy(losses.Loss):
    def call(self, y_true, y_pred):
        return np.square(np.asarray(y_true) - np.asarray(y_pred))


@pytest.mark.parametrize("kind", [losses.MeanSquaredError, Naive, Squeezing, Expanding, InNumPy])
def test_a_vector_against_a_column_is_not_broadcast(kind):
    assert float(kind()([0, 1], [[0.0], [1.0]])) == 0
    assert float(kind()([0, 1], [[0.0], [3.0]])) == 2


def test_other_broadcasts_warn_or_raise():
    with pytest.warns(KerasishWarning, match=r"\(8, 10\).*\(8, 1\)"):
        assert float(losses.MeanSquaredError()(np.ones((8, 10)), np.zeros((8, 1)))) == 1
    with pytest.raises(ValueError, match=r"mean_squared_error.*\(8, 10\).*\(8, 3\)"):
        losses.MeanSquaredError()(np.ones((8, 10)), np.zeros((8, 3)))
    with pytest.raises(ValueError, match=r"binary_crossentropy.*\(8, 1\).*\(8, 2\)"):
        losses.BinaryCrossentropy()(np.ones((8, 1)), np.zeros((8, 2)))


@pytest.mark.parametrize("loss", SPARSE, ids=repr)
@pytest.mark.parametrize("label", [3, -1, 1.5, np.nan])
def test_a_label_that_is_no_class_raises(loss, label):
    with pytest.raises(ValueError, match=rf"label {label} in row 1 .*0\.\.2"):
        loss(np.array([0, label]), THIRDS)


@pytest.mark.parametrize("loss", SPARSE, ids=repr)
def test_padding_may_have_any_label(loss):
    assert_close(loss([1, -100], masked(keras, THIRDS, [True, False])), loss([1], THIRDS[:1]))


@pytest.mark.parametrize("label", [-1, 255])
def test_ignore_class_is_exempt(label):
    assert_close(losses.SparseCategoricalCrossentropy(ignore_class=label)([0, label], THIRDS), np.log(3))
    assert_close(losses.sparse_categorical_crossentropy(np.uint8([0, 1]), THIRDS, ignore_class=label), [np.log(3)] * 2)


@pytest.mark.parametrize(
    ("loss", "y_true", "advice"),
    [
        (losses.CategoricalCrossentropy(), [0, 1], "use sparse_categorical_crossentropy"),
        (losses.CategoricalCrossentropy(), [[0], [1]], "use sparse_categorical_crossentropy"),
        (losses.CategoricalFocalCrossentropy(), [0, 1], "use sparse_categorical_focal_crossentropy"),
        (losses.SparseCategoricalCrossentropy(), np.eye(3)[:2], "use categorical_crossentropy"),
        (losses.SparseCategoricalFocalCrossentropy(), np.eye(3)[:2], "use categorical_focal_crossentropy"),
    ],
)
def test_the_wrong_kind_of_labels_names_the_right_loss(loss, y_true, advice):
    with pytest.raises(ValueError, match=advice):
        loss(y_true, THIRDS)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
@pytest.mark.parametrize("name", [name for name in losses.__all__ if name.endswith("Crossentropy")])
def test_probabilities_taken_for_logits_warn_once(name, activation):
    y_true, logits = batch("sparse_logits" if "Sparse" in name else "hot_logits")
    with pytest.warns(KerasishWarning, match=f"from_logits=True.*{activation}") as caught:
        getattr(losses, name)(from_logits=True)(y_true, getattr(ops, activation)(logits))
    assert len(caught) == 1


def test_a_single_class_warns():
    with pytest.warns(KerasishWarning, match="binary_crossentropy"):
        losses.CategoricalCrossentropy()([[1.0]], [[1.0]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1,), (1, 1), (1, 1, 1)])
def test_logits_survive_casts_and_mended_shapes(shape, dtype):
    logits = np.full((1, 1, 1) if len(shape) > 1 else (1, 1), 50, dtype)
    assert_close(losses.BinaryCrossentropy()(np.zeros(shape), ops.sigmoid(logits)), 50)
    gap = ops.softmax(np.array([[0, 50]], dtype))
    assert_close(losses.SparseCategoricalCrossentropy()([[0]], gap), 50)
    assert_close(losses.CategoricalCrossentropy()([[1, 0]], gap), 50)


@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "mean_with_sample_weight", "sum"])
def test_a_wholly_masked_batch_costs_nothing(reduction):
    y_pred = masked(keras, np.ones((2, 3, 1), "float32"), np.zeros((2, 3), bool))
    with keras.GradientTape() as tape:
        tape.watch(y_pred)
        value = losses.MeanSquaredError(reduction)(np.zeros((2, 3)), y_pred, [1.0, 2.0])
    assert float(value) == 0
    assert not np.asarray(tape.gradient(value, y_pred)).any()


@given(st.integers(1, 3), st.integers(1, 3), st.booleans(), st.booleans(), st.booleans())
def test_masks_and_weights_reach_their_own_steps(rows, steps, as_column, by_step, has_mask):
    rng = np.random.default_rng(0)
    y_true, y_pred, weights = rng.random((3, rows, steps), "float32")
    mask = rng.random((rows, steps)) > 0.4 if has_mask else np.ones((rows, steps), bool)
    weights = weights if by_step else weights[:, :1]
    found = losses.MeanSquaredError()(
        y_true[..., None] if as_column else y_true,
        masked(keras, y_pred[..., None], mask if has_mask else None),
        weights if by_step else weights[:, 0],
    )
    assert_close(found, ((y_true - y_pred) ** 2 * weights * mask).sum() / max(mask.sum(), 1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: losses.MeanSquaredError()(THIRDS, THIRDS, [1, 2, 3]), r"sample_weight has shape \(3,\)"),
        (lambda: losses.MeanSquaredError("auto"), "reduction must be one of"),
        (lambda: losses.get("mean_square_error"), "mean_squared_error"),
        (lambda: losses.CategoricalGeneralizedCrossEntropy(q=1), "q must be"),
        (lambda: losses.BinaryCrossentropy(label_smoothing=2)(THIRDS, THIRDS), "label_smoothing"),
        (lambda: losses.CategoricalCrossentropy(axis=2)(THIRDS, THIRDS), "axis=2"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_changed_attribute_reaches_compiled_code():
    loss = losses.Huber()
    compiled = keras.function(lambda a, b: loss(a, b))
    pair = np.float32([[0]]), np.float32([[3]])
    assert float(compiled(*pair)) == 2.5
    loss.delta = 3.0
    assert float(compiled(*pair)) == 4.5


def test_a_subclass_is_saved_by_its_arguments():
    class Scaled(losses.Loss):
        def __init__(self, factor, **kwargs):
            super().__init__(**kwargs)
            self.factor = factor

        def call(self, y_true, y_pred):
            return self.factor * losses.mean_absolute_error(y_true, y_pred)

    copy = losses.deserialize(losses.serialize(Scaled(3, reduction="sum")), {"Scaled": Scaled})
    assert float(copy([[0], [0]], [[1.0], [2.0]])) == 9
