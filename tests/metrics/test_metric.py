"""The state of metrics, users' own, and what they do beyond Keras."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kerasish as keras
from kerasish import metrics, ops
from tests.losses.cases import assert_close, batch, masked


class Outer(metrics.Metric):
    def __init__(self, name="outer"):
        super().__init__(name=name)
        self.parts = {"mean": metrics.Mean()}
        self.batches = self.add_variable((), "zeros", name="batches")

    def update_state(self, values):
        self.parts["mean"].update_state(values)
        self.batches.assign_add(1)

    def result(self):
        return {"mean": self.parts["mean"].result(), "batches": self.batches}


def test_nested_metrics_are_state_that_is_copied_and_reset():
    metric = Outer()
    metric([1, 3])
    assert [v.path for v in metric.variables] == ["outer/batches", "mean/total", "mean/count"]
    twin = copy.deepcopy(metric)
    metric.reset_state()
    assert [float(v) for v in metric.variables] == [0, 0, 0]
    assert {key: float(value) for key, value in twin([8]).items()} == {"mean": 4, "batches": 2}


def test_a_forgotten_super_init_is_named():
    class Forgetful(metrics.Metric):
        def __init__(self):
            self.total = self.add_weight()

    with pytest.raises(RuntimeError, match=r"super\(\).__init__"):
        Forgetful()


MAKERS = {
    "precision": metrics.Precision,
    "auc": metrics.AUC,
    "multi_label": lambda: metrics.AUC(multi_label=True),
    "rmse": metrics.RootMeanSquaredError,
    "f1": lambda: metrics.F1Score("macro", 0.5),
    "r2": metrics.R2Score,
    "iou": metrics.BinaryIoU,
    "accuracy": metrics.BinaryAccuracy,
}


@pytest.mark.parametrize("name", MAKERS)
def test_masked_rows_do_not_count(name):
    (y_true, y_pred), mask = batch("binary", (9, 4)), np.arange(9) % 3 > 0
    assert_close(MAKERS[name]()(y_true, masked(keras, y_pred, mask)), MAKERS[name]()(y_true[mask], y_pred[mask]))
    assert np.isfinite(MAKERS[name]()(y_true, masked(keras, y_pred, mask & False)))


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_before_any_batch_and_after_pickling(name):
    metric = MAKERS[name]()
    assert np.isfinite(metric.result())
    assert_close(metric(*batch("binary")), pickle.loads(pickle.dumps(metric)).result())


@given(st.integers(1, 60), st.integers(3, 40), st.integers(0, 99))
def test_the_histogram_counts_what_comparisons_do(rows, thresholds, seed):
    rng = np.random.default_rng(seed)
    y_true, y_pred, weights = rng.integers(2, size=rows), rng.random(rows, "float32"), rng.random(rows)
    metric = metrics.AUC(thresholds)
    metric.update_state(y_true, y_pred, weights)
    above = y_pred > np.array(metric.thresholds)[:, None]
    for variable, cell in zip(metric.variables, (above & (y_true > 0), above & (y_true < 1), ~above & (y_true < 1))):
        np.testing.assert_allclose(variable.numpy(), cell @ weights, atol=2e-5)


def test_fractional_weights_count_in_iou():
    assert_close(metrics.MeanIoU(2)([0, 0, 1, 1], [0, 1, 0, 1], [0.3, 0.3, 0.3, 0.1]), (0.3 / 0.9 + 0.1 / 0.7) / 2)


def test_nan_and_labels_that_are_no_class_are_never_in_the_top():
    scores = np.float32([[np.nan, np.nan], [0.2, 0.8], [0.2, 0.8]])
    assert_close(metrics.sparse_top_k_categorical_accuracy([0, -1, 0], scores, k=2), [0, 0, 1])


def test_r2_is_not_adjusted_until_there_are_enough_samples():
    pair = batch("real", (3, 2))
    assert_close(metrics.R2Score(num_regressors=2)(*pair), metrics.R2Score()(*pair))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: metrics.MeanIoU(2)([0, 2], [0, 1]), r"label 2 in row 1 is outside 0\.\.1"),
        (lambda: metrics.MeanIoU(2)([0, 1], [0.5, 1.0]), "BinaryIoU"),
        (lambda: metrics.IoU(2, [2]), "target_class_ids"),
        (lambda: metrics.Precision(thresholds=1.5), "thresholds"),
        (lambda: metrics.Precision(top_k=0), "top_k"),
        (lambda: metrics.Recall(class_id=4)(*batch("binary")), "class_id=4"),
        (lambda: metrics.Precision()(*batch("sparse")), r"\(5,\).*\(5, 4\)"),
        (lambda: metrics.AUC(curve="roc2"), "curve"),
        (lambda: metrics.AUC(1), "num_thresholds"),
        (lambda: metrics.AUC(num_labels=2), "multi_label"),
        (lambda: metrics.AUC(label_weights=[1, 2])(*batch("binary")), "2 labels"),
        (lambda: metrics.PrecisionAtRecall(2), "recall"),
        (lambda: metrics.F1Score("binary"), "average"),
        (lambda: metrics.R2Score()(*batch("real", (2, 3, 4))), "samples, columns"),
        (lambda: metrics.CategoricalAccuracy()(*batch("sparse")), "use sparse_categorical_accuracy"),
        (lambda: metrics.SparseCategoricalAccuracy()(*batch("hot")), "use categorical_accuracy"),
        (lambda: metrics.Mean()([1, 2], [1, 2, 3]), "sample_weight"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_float64_mean_keeps_its_digits():
    assert float(metrics.Mean(dtype="float64")(ops.convert_to_tensor([1 + 1e-12], "float64"))) == 1 + 1e-12
