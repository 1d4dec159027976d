"""The recurrent layers, at their defaults and at odd settings that use each argument."""

import numpy as np

from tests.layers import harness
from tests.layers.cases import configured


class Case(harness.Case):
    def make(self, framework):
        """Keras 3.16 leaves this flag off, and so drops the masks that its recurrent layers compute."""
        layer = super().make(framework)
        layer.supports_masking = True
        return layer


ALL_STEPS = {"return_sequences": True}
EVERYTHING = {"return_sequences": True, "return_state": True}
BACKWARDS = {"go_backwards": True}
ODD = configured("kernel", "recurrent", "bias", activation="softsign", dropout=0.2, recurrent_dropout=0.3, seed=1)
GATED = {**ODD, "recurrent_activation": "hard_sigmoid"}


def states(count, shape=(2, 5)):
    return list(np.random.default_rng(3).normal(size=(count, *shape)).astype("float32"))


def wrapping(name, *args, more=None, **kwargs):
    return lambda k: {"layer": getattr(k.layers, name)(*args, **kwargs), **(more or {})}


def two_cells(k):
    return [k.layers.GRUCell(5), k.layers.LSTMCell(5)]


def unlike_directions(k):
    backward = k.layers.SimpleRNN(2, **ALL_STEPS, **BACKWARDS)
    return {"layer": k.layers.GRU(5, **ALL_STEPS), "backward_layer": backward}


CASES = [
    *(Case(name, {"units": 5}, unknown=(0, 1)) for name in ("SimpleRNN", "GRU", "LSTM")),
    Case("SimpleRNN", {"units": 5, **ODD, **EVERYTHING, **BACKWARDS}, masked=True, random=True),
    Case("SimpleRNN", {"units": 5, "use_bias": False, "unroll": True}),
    Case("SimpleRNN", {"units": 5, "zero_output_for_mask": True}, masked=True),
    Case("GRU", {"units": 5, **GATED, **EVERYTHING, "zero_output_for_mask": True}, masked=True, random=True),
    Case("GRU", {"units": 5, "reset_after": False, "activity_regularizer": "l1", **BACKWARDS}, masked=True),
    Case("GRU", {"units": 5, "use_bias": False, "use_cudnn": False, **EVERYTHING}, call={"initial_state": states(1)}),
    Case("LSTM", {"units": 5, **GATED, "unit_forget_bias": False, **ALL_STEPS}, masked=True, random=True),
    Case(
        "LSTM",
        {"units": 5, "use_bias": False, **EVERYTHING, **BACKWARDS},
        call={"initial_state": states(2), "mask": np.array([[1, 1, 0], [1, 0, 1]], bool)},
    ),
    Case("SimpleRNNCell", {"units": 5, **ODD}, (2, 4), {"states": states(1)}, random=True),
    Case("GRUCell", {"units": 5}, (2, 4), {"states": states(1)}),
    Case("GRUCell", {"units": 5, **GATED, "reset_after": False}, (2, 4), {"states": states(1)}, random=True),
    Case("LSTMCell", {"units": 5}, (2, 4), {"states": states(2)}),
    Case("StackedRNNCells", lambda k: {"cells": two_cells(k)}, (2, 4), {"states": [states(1), states(2)]}),
    Case("RNN", lambda k: {"cell": k.layers.LSTMCell(5), **EVERYTHING}, masked=True),
    Case("RNN", lambda k: {"cell": two_cells(k), **EVERYTHING}),
    Case("Bidirectional", wrapping("GRU", 5), masked=True, unknown=(0, 1)),
    Case("Bidirectional", wrapping("LSTM", 5, **EVERYTHING), call={"initial_state": states(4)}),
    Case("Bidirectional", unlike_directions, masked=True),
    *(
        Case("Bidirectional", wrapping("SimpleRNN", 5, **ALL_STEPS, more={"merge_mode": mode}), masked=True)
        for mode in ("sum", "mul", "ave", None)
    ),
    Case("TimeDistributed", wrapping("Dense", 5), unknown=(0, 1)),
    Case("TimeDistributed", wrapping("Conv1D", 3, 2), (2, 3, 5, 4)),
    Case("TimeDistributed", wrapping("BatchNormalization"), (6, 3, 4)),
    Case("ConvLSTM1D", {"filters": 3, "kernel_size": 2}, (2, 3, 5, 2), unknown=(0, 1)),
    Case(
        "ConvLSTM1D",
        {"filters": 3, "kernel_size": 2, "dilation_rate": 2, "data_format": "channels_first", **EVERYTHING},
        (2, 3, 2, 6),
        {"initial_state": states(2, (2, 3, 4))},
    ),
    Case(
        "ConvLSTM2D",
        {"filters": 2, "kernel_size": (2, 3), "strides": 2, "padding": "same", **GATED, **ALL_STEPS, **BACKWARDS},
        (2, 3, 5, 4, 2),
        random=True,
    ),
    Case("ConvLSTM3D", {"filters": 2, "kernel_size": 2, "use_bias": False}, (2, 2, 3, 4, 3, 2)),
]
