"""Convolutions of any rank: plain, transposed, depthwise and separable.

Inputs are `(batch, *space, channels)`, or `(batch, channels, *space)` with `data_format="channels_first"`.
`kernel_size`, `strides` and `dilation_rate` are one integer for all axes, or one for each.
"""

from typing import Any, ClassVar

from kerasish import activations, constraints, initializers, ops, regularizers
from kerasish.layers.arguments import check_softmax, checked_format, known_size, one_of, per_axis
from kerasish.layers.dense import add_configured_weight, positive
from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer

__all__ = [
    *("Conv1D", "Conv2D", "Conv3D", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"),
    *("Convolution1D", "Convolution2D", "Convolution3D"),
    *("Convolution1DTranspose", "Convolution2DTranspose", "Convolution3DTranspose"),
    *("DepthwiseConv1D", "DepthwiseConv2D"),
    *("SeparableConv1D", "SeparableConv2D", "SeparableConvolution1D", "SeparableConvolution2D"),
]


class _Convolution(Layer):
    """`activation(convolve(inputs) + bias)`. A subclass makes the kernels and says how they are applied."""

    rank: ClassVar[int]
    _paddings: ClassVar[tuple[str, ...]] = ("valid", "same")
    _not_in_config = ()

    def _set_window(self, kernel_size: Any, strides: Any, padding: str, data_format: Any, dilation_rate: Any) -> None:
        self.kernel_size = per_axis(self, "kernel_size", kernel_size, self.rank)
        self.strides = per_axis(self, "strides", strides, self.rank)
        self.dilation_rate = per_axis(self, "dilation_rate", dilation_rate, self.rank)
        self.padding = one_of(self, "padding", padding, self._paddings)
        self.data_format, self.input_spec = checked_format(self, data_format), InputSpec(ndim=self.rank + 2)

    def _set_weight(self, prefix: str, initializer: Any, regularizer: Any, constraint: Any) -> None:
        setattr(self, f"{prefix}_initializer", initializers.get(initializer))
        setattr(self, f"{prefix}_regularizer", regularizers.get(regularizer))
        setattr(self, f"{prefix}_constraint", constraints.get(constraint))

    def _set_output(self, activation: Any, use_bias: bool, *bias_settings: Any) -> None:
        self.activation, self.use_bias = activations.get(activation), use_bias
        self._set_weight("bias", *bias_settings)

    @property
    def _window(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("strides", "padding", "data_format", "dilation_rate")}

    def _build_kernels(self, channels: int) -> int:
        """Make the kernels for inputs of so many channels. Returns the number of the outputs' channels."""
        raise NotImplementedError

    def _convolve(self, inputs: Any) -> Any:
        raise NotImplementedError

    def build(self, input_shape: Any) -> None:
        axis = -1 if self.data_format == "channels_last" else 1
        filters = self._build_kernels(known_size(self, input_shape, axis))
        check_softmax(self, self.activation, filters if axis == -1 else None)
        self.bias = add_configured_weight(self, "bias", (filters,)) if self.use_bias else None
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={axis: input_shape[axis]})

    def call(self, inputs: Any) -> Any:
        outputs = self._convolve(inputs)
        if self.bias is not None:
            last = self.data_format == "channels_last"
            outputs = outputs + (self.bias if last else ops.reshape(self.bias, (-1, *[1] * self.rank)))
        return self.activation(outputs)


class _Conv(_Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        groups: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.filters, self.groups = positive(self, "filters", filters), positive(self, "groups", groups)
        if filters % groups:
            raise ValueError(f"{type(self).__name__}: groups={groups} must divide filters={filters}.")
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._set_weight("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        if channels % self.groups:
            raise ValueError(f"{self._title}: groups={self.groups} must divide the input's {channels} channels.")
        self.kernel = add_configured_weight(self, "kernel", (*self.kernel_size, channels // self.groups, self.filters))
        return self.filters

    def _convolve(self, inputs: Any) -> Any:
        return self.convolution_op(inputs, self.kernel)

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        """This layer's convolution with any kernel. A subclass may override it, to standardize the kernel, say."""
        if self.padding != "causal":
            return ops.conv(inputs, kernel, **self._window)
        widths = [(0, 0)] * 3
        widths[1 if self.data_format == "channels_last" else 2] = (self.dilation_rate[0] * (self.kernel_size[0] - 1), 0)
        return ops.conv(ops.pad(inputs, widths), kernel, **{**self._window, "padding": "valid"})


class _ConvTranspose(_Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        output_padding: Any = None,
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.filters = positive(self, "filters", filters)
        if output_padding is not None:
            output_padding = per_axis(self, "output_padding", output_padding, self.rank, least=0)
        self.output_padding = output_padding
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._set_weight("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        self.kernel = add_configured_weight(self, "kernel", (*self.kernel_size, self.filters, channels))
        return self.filters

    def _convolve(self, inputs: Any) -> Any:
        return ops.conv_transpose(inputs, self.kernel, output_padding=self.output_padding, **self._window)


class _DepthwiseConv(_Convolution):
    def __init__(
        self,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.depth_multiplier = positive(self, "depth_multiplier", depth_multiplier)
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._set_weight("depthwise", depthwise_initializer, depthwise_regularizer, depthwise_constraint)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        shape = (*self.kernel_size, channels, self.depth_multiplier)
        self.kernel = add_configured_weight(self, "kernel", shape, "depthwise")
        return channels * self.depth_multiplier

    def _convolve(self, inputs: Any) -> Any:
        return ops.depthwise_conv(inputs, self.kernel, **self._window)


class _SeparableConv(_Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        pointwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.filters = positive(self, "filters", filters)
        self.depth_multiplier = positive(self, "depth_multiplier", depth_multiplier)
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._set_weight("depthwise", depthwise_initializer, depthwise_regularizer, depthwise_constraint)
        self._set_weight("pointwise", pointwise_initializer, pointwise_regularizer, pointwise_constraint)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        depthwise = (*self.kernel_size, channels, self.depth_multiplier)
        pointwise = (*[1] * self.rank, channels * self.depth_multiplier, self.filters)
        self.depthwise_kernel = add_configured_weight(self, "depthwise_kernel", depthwise, "depthwise")
        self.pointwise_kernel = add_configured_weight(self, "pointwise_kernel", pointwise, "pointwise")
        return self.filters

    def _convolve(self, inputs: Any) -> Any:
        return ops.separable_conv(inputs, self.depthwise_kernel, self.pointwise_kernel, **self._window)


class Conv1D(_Conv):
    """Convolution from `(batch, steps, channels)` to `(batch, new_steps, filters)`.

    With `padding="causal"`, no output depends on a later step.
    """

    rank, _paddings = 1, ("valid", "same", "causal")


class Conv2D(_Conv):
    """Convolution from `(batch, height, width, channels)` to `(batch, new_height, new_width, filters)`.

    The kernel is `(*kernel_size, channels / groups, filters)`. With `padding="same"` a size becomes
    `ceil(size / stride)`; with "valid" the window stays inside the image.
    """

    rank = 2


class Conv3D(_Conv):
    """Convolution from `(batch, depth, height, width, channels)` to a volume of `filters` channels."""

    rank = 3


class Conv1DTranspose(_ConvTranspose):
    """The transpose of `Conv1D`: strides make the sequence longer."""

    rank = 1


class Conv2DTranspose(_ConvTranspose):
    """The transpose of `Conv2D`: strides make the image larger. The kernel is `(*kernel_size, filters, channels)`."""

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of `Conv3D`: strides make the volume larger."""

    rank = 3

    def __init__(  # Keras has `data_format` before `output_padding` at this rank alone.
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        output_padding: Any = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filters, kernel_size, strides, padding, output_padding, data_format, dilation_rate, activation, use_bias,
            kernel_initializer, bias_initializer, kernel_regularizer, bias_regularizer, activity_regularizer,
            kernel_constraint, bias_constraint, **kwargs,
        )  # fmt: skip


class DepthwiseConv1D(_DepthwiseConv):
    """Convolves each channel of a sequence alone, with `depth_multiplier` filters of its own."""

    rank = 1


class DepthwiseConv2D(_DepthwiseConv):
    """Convolves each channel of an image alone, with `depth_multiplier` filters of its own."""

    rank = 2


class SeparableConv1D(_SeparableConv):
    """`DepthwiseConv1D`, then a convolution of size 1 that mixes the channels into `filters`."""

    rank = 1


class SeparableConv2D(_SeparableConv):
    """`DepthwiseConv2D`, then a convolution of size 1 that mixes the channels into `filters`."""

    rank = 2


Convolution1D, Convolution2D, Convolution3D = Conv1D, Conv2D, Conv3D
Convolution1DTranspose, Convolution2DTranspose = Conv1DTranspose, Conv2DTranspose
Convolution3DTranspose = Conv3DTranspose
SeparableConvolution1D, SeparableConvolution2D = SeparableConv1D, SeparableConv2D
