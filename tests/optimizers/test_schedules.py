"""Every schedule beside Keras's, eager and compiled."""

import numpy as np
import pytest

import kerasish
from kerasish.optimizers import schedules

CASES = [
    ("ExponentialDecay", (0.1, 4, 0.5), {}),
    ("ExponentialDecay", (0.1, 4, 0.5), dict(staircase=True)),
    ("InverseTimeDecay", (0.1, 4, 0.7), {}),
    ("InverseTimeDecay", (0.1, 4, 0.7), dict(staircase=True)),
    ("PiecewiseConstantDecay", ([3, 10], [1.0, 0.5, 0.1]), {}),
    ("PolynomialDecay", (0.1, 8), {}),
    ("PolynomialDecay", (0.1, 6), dict(end_learning_rate=0.02, power=0.5, cycle=True)),
    ("CosineDecay", (0.1, 12), {}),
    ("CosineDecay", (0.01, 9), dict(alpha=0.2, warmup_target=0.3, warmup_steps=5)),
    ("CosineDecayRestarts", (0.1, 3), {}),
    ("CosineDecayRestarts", (0.1, 5), dict(t_mul=1.0, m_mul=0.7, alpha=0.1)),
    ("CosineDecayRestarts", (0.1, 5), dict(t_mul=1.3, m_mul=0.7, alpha=0.1)),
]


@pytest.mark.parametrize(("name", "args", "kwargs"), CASES)
def test_rates_and_config_follow_keras(keras, name, args, kwargs):
    ours, theirs = (getattr(module, name)(*args, **kwargs) for module in (schedules, keras.optimizers.schedules))
    expected, compiled = [float(theirs(step)) for step in range(25)], kerasish.function(lambda step: ours(step))
    np.testing.assert_allclose([float(ours(step)) for step in range(25)], expected, rtol=1e-5, atol=1e-7)
    rates = [compiled(np.array(step, "int32")) for step in range(25)]
    np.testing.assert_allclose([float(rate) for rate in rates], expected, rtol=1e-5, atol=1e-7)
    assert rates[0].dtype == "float32"
    saved = keras.optimizers.schedules.serialize(theirs)
    assert schedules.serialize(ours) == saved
    assert schedules.deserialize(saved).get_config() == saved["config"]


def test_every_schedule_is_in_the_table():
    assert {name for name, *_ in CASES} == {name for name in schedules.__all__ if "Decay" in name}


@pytest.mark.parametrize("growth", [2, 3, 10])
def test_a_restart_is_never_late(growth):
    schedule = schedules.CosineDecayRestarts(1.0, 7, t_mul=growth)
    for wave in range(1, 7):
        start = 7 * (growth**wave - 1) // (growth - 1)
        assert float(schedule(start)) == pytest.approx(1)
        assert float(schedule(start - 1)) < 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: schedules.CosineDecay(0.1, 0), "decay_steps must be positive"),
        (lambda: schedules.PiecewiseConstantDecay([1, 2], [0.1, 0.2]), "need 3 values"),
        (lambda: schedules.PiecewiseConstantDecay([2, 1], [0.1, 0.2, 0.3]), "rising order"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_warmup_without_a_target_is_reported():
    with pytest.warns(kerasish.KerasishWarning, match="warmup_target"):
        schedules.CosineDecay(0.1, 10, warmup_steps=3)
