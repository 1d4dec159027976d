"""The LSTM whose products are convolutions, for sequences of signals, images or volumes."""

from functools import partial
from typing import Any

from kerasish import ops
from kerasish.layers.arguments import checked_format, one_of, per_axis
from kerasish.layers.dense import positive
from kerasish.layers.recurrent.cells import BaseLSTMCell, arguments_of
from kerasish.layers.recurrent.named import RNNWithOwnCell


class ConvLSTMCell(BaseLSTMCell):
    """The state is convolved with "same" padding and no stride, so that it keeps its shape."""

    _drops_by_gate = ("dropout", "recurrent_dropout")

    def __init__(
        self,
        rank: int,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(arguments_of(locals()), positive(self, "filters", filters), **kwargs)
        self.kernel_size = per_axis(self, "kernel_size", kernel_size, rank)
        self.strides = per_axis(self, "strides", strides, rank)
        self.dilation_rate = per_axis(self, "dilation_rate", dilation_rate, rank)
        self.padding = one_of(self, "padding", padding, ("valid", "same"))
        self.data_format = checked_format(self, data_format)
        self.state_size = [-1]  # It depends on the size of the inputs.

    def build(self, input_shape: Any) -> None:
        channels = input_shape[-1 if self.data_format == "channels_last" else 1]
        self._add_weights((*self.kernel_size, channels), (*self.kernel_size, self.units))

    def state_shape(self, step_shape: Any) -> tuple[Any, ...]:
        """The shape of `h` and of `c`, from that of one step's inputs."""
        last = self.data_format == "channels_last"
        windows = zip(step_shape[1:-1] if last else step_shape[2:], self.kernel_size, self.dilation_rate, strict=True)
        starts = [size - (width - 1) * rate * (self.padding == "valid") for size, width, rate in windows]
        space = [(count + stride - 1) // stride for count, stride in zip(starts, self.strides, strict=True)]
        return (step_shape[0], *space, self.units) if last else (step_shape[0], self.units, *space)

    def _from_inputs(self, inputs: Any, bias: Any, training: Any) -> Any:
        window = {"strides": self.strides, "padding": self.padding, "dilation_rate": self.dilation_rate}
        convolve = partial(ops.conv, data_format="channels_last", **window)
        return self._project(inputs, self.kernel, self._dropout_masks("dropout", inputs, training), bias, convolve)

    def _from_state(self, h: Any, bias: Any, training: Any) -> Any:
        convolve = partial(ops.conv, data_format="channels_last", padding="same")
        masks = self._dropout_masks("recurrent_dropout", h, training)
        return self._project(h, self.recurrent_kernel, masks, bias, convolve)

    def call(self, inputs: Any, states: Any, training: bool = False) -> tuple[Any, Any]:
        if self.data_format == "channels_last":
            return super().call(inputs, states, training)
        inputs, *states = (ops.moveaxis(x, 1, -1) for x in (inputs, *states))
        h, c = (ops.moveaxis(state, -1, 1) for state in super().call(inputs, states, training)[1])
        return h, [h, c]


class _ConvLSTM(RNNWithOwnCell, cell=ConvLSTMCell):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: Any = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__({**arguments_of(locals()), "rank": self.rank}, **kwargs)

    def _states_for(self, shape: Any) -> list[Any]:
        return [ops.zeros(self.cell.state_shape((shape[0], *shape[2:])), self.dtype) for _ in "hc"]


class ConvLSTM1D(_ConvLSTM):
    """An LSTM over `(batch, time, length, channels)`, whose states are `(batch, new length, filters)`."""

    rank = 1


class ConvLSTM2D(_ConvLSTM):
    """An LSTM over `(batch, time, height, width, channels)`, whose states are images of `filters` channels."""

    rank = 2


class ConvLSTM3D(_ConvLSTM):
    """An LSTM over `(batch, time, depth, height, width, channels)`, whose states are volumes of `filters` channels."""

    rank = 3
