"""Every feed-forward layer against real Keras, and every public layer's signature."""

import inspect

import pytest

import kerasish
from tests.layers import preprocessing_cases, recurrent_cases
from tests.layers.cases import CASES, FUNCTIONS
from tests.layers.harness import check_against_keras


@pytest.mark.parametrize("case", CASES, ids=str)
def test_layer_agrees_with_keras(keras, case):
    with keras.utils.custom_object_scope(FUNCTIONS), kerasish.utils.custom_object_scope(FUNCTIONS):
        check_against_keras(keras, case)


PUBLIC = sorted(kerasish.layers.__all__)
# Bases and plumbing, which compute nothing of their own.
WITHOUT_CASES = {"InputLayer", "InputSpec", "Layer", "Wrapper"}


def _default(value):
    """One number for all axes is the same as a tuple of it, so that a family can share its constructor."""
    values = set(kerasish.tree.flatten(value)) if isinstance(value, tuple) else ()
    return values.pop() if len(values) == 1 else value


def _parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, _default(p.default)) for p in found if p.kind is not p.VAR_KEYWORD]


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_is_keras_s(keras, name):
    ours, theirs = getattr(kerasish.layers, name), getattr(keras.layers, name)
    if not inspect.isclass(ours):
        assert _parameters(ours) == _parameters(theirs)
        return
    assert ours.__name__ == theirs.__name__
    if ours.__init__ is not kerasish.Layer.__init__ or name == "Layer":  # The base's keywords are Keras's **kwargs.
        assert _parameters(ours.__init__) == _parameters(theirs.__init__)
    else:
        assert [parameter[0] for parameter in _parameters(theirs.__init__)] == ["self"]
    assert ours.__doc__


@pytest.mark.parametrize("name", sorted({case.layer for case in CASES}))
def test_call_takes_keras_s_arguments(keras, name):
    assert _parameters(getattr(kerasish.layers, name).call) == _parameters(getattr(keras.layers, name).call)


def test_every_public_layer_has_a_case():
    cases = [*CASES, *recurrent_cases.CASES, *preprocessing_cases.CASES, *preprocessing_cases.RECORDED]
    covered = {getattr(kerasish.layers, case.layer) for case in cases}
    classes = {name: getattr(kerasish.layers, name) for name in set(PUBLIC) - WITHOUT_CASES}
    assert [name for name, kind in classes.items() if inspect.isclass(kind) and kind not in covered] == []
