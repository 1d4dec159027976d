"""A seeded minute of the model fuzzer."""

import inspect

import numpy as np
import pytest

import kerasish
from kerasish._engine.primitives import elementwise
from tests.models import fuzz
from tests.models.fuzz_layers import NOT_DRAWN

SEEDS = range(len(fuzz.NAMES))


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_training_is_eager_training(seed):
    fuzz.check(seed)


@pytest.mark.parametrize("seed", range(3, len(SEEDS), 18))
def test_and_is_keras_training(keras, seed):
    fuzz.check(seed, keras)


@pytest.mark.filterwarnings("ignore::kerasish.KerasishWarning")
def test_those_seeds_draw_every_layer():
    drawn = {type(layer) for seed in SEEDS for layer in fuzz.build(kerasish, seed, False)[0]._family()}
    public = {name: getattr(kerasish.layers, name) for name in kerasish.layers.__all__}
    assert {name for name, kind in public.items() if inspect.isclass(kind) and kind not in drawn} == set(NOT_DRAWN)


def test_the_fuzzer_sees_a_small_fault(monkeypatch):
    monkeypatch.setattr(elementwise.subtract, "reference", lambda a, b: np.subtract(a, b) * np.float32(1.001))
    with pytest.raises(AssertionError, match="off by"):
        fuzz.check(0)
