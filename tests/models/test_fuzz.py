"""A seeded share of the model fuzzer."""

import pytest

from tests.models import fuzz


@pytest.mark.parametrize("seed", range(40))
def test_compiled_training_is_eager_training(seed):
    fuzz.check(seed)


@pytest.mark.parametrize("seed", range(40, 46))
def test_and_is_keras_training(keras, seed):
    fuzz.check(seed, keras)
