"""Max and average pooling of any rank, over windows or over all of space."""

from typing import Any, ClassVar

from kerasish import ops
from kerasish.layers.arguments import checked_format, one_of, per_axis, spatial_axes
from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer

__all__ = [
    *("MaxPooling1D", "MaxPooling2D", "MaxPooling3D"),
    *("MaxPool1D", "MaxPool2D", "MaxPool3D"),
    *("AveragePooling1D", "AveragePooling2D", "AveragePooling3D"),
    *("AvgPool1D", "AvgPool2D", "AvgPool3D"),
    *("GlobalMaxPooling1D", "GlobalMaxPooling2D", "GlobalMaxPooling3D"),
    *("GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D"),
    *("GlobalAveragePooling1D", "GlobalAveragePooling2D", "GlobalAveragePooling3D"),
    *("GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalAvgPool3D"),
]


class _Pooling(Layer):
    rank: ClassVar[int]

    def __init__(
        self,
        pool_size: Any,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = per_axis(self, "pool_size", pool_size, self.rank)
        self.strides = self.pool_size if strides is None else per_axis(self, "strides", strides, self.rank)
        self.padding = one_of(self, "padding", padding, ("valid", "same"))
        self.data_format, self.input_spec = checked_format(self, data_format), InputSpec(ndim=self.rank + 2)


class _AveragePooling(_Pooling):
    def call(self, inputs: Any) -> Any:
        return ops.average_pool(inputs, self.pool_size, self.strides, self.padding, self.data_format)


class _MaxPooling(_Pooling):
    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, data_format, name, **kwargs)

    def call(self, inputs: Any) -> Any:
        return ops.max_pool(inputs, self.pool_size, self.strides, self.padding, self.data_format)


class _GlobalPooling(Layer):
    rank: ClassVar[int]

    def __init__(self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format, self.keepdims = checked_format(self, data_format), keepdims
        self.input_spec = InputSpec(ndim=self.rank + 2)


class _GlobalAveragePooling(_GlobalPooling):
    def call(self, inputs: Any) -> Any:
        return ops.mean(inputs, spatial_axes(self.rank, self.data_format), self.keepdims)


class _GlobalMaxPooling(_GlobalPooling):
    def call(self, inputs: Any) -> Any:
        return ops.max(inputs, spatial_axes(self.rank, self.data_format), self.keepdims)


class MaxPooling1D(_MaxPooling):
    """The maximum of each window of `(batch, steps, channels)`."""

    rank = 1


class MaxPooling2D(_MaxPooling):
    """The maximum of each window of `(batch, height, width, channels)`."""

    rank = 2


class MaxPooling3D(_MaxPooling):
    """The maximum of each window of `(batch, depth, height, width, channels)`."""

    rank = 3


class AveragePooling1D(_AveragePooling):
    """The mean of each window of `(batch, steps, channels)`. Padding is not counted."""

    rank = 1


class AveragePooling2D(_AveragePooling):
    """The mean of each window of `(batch, height, width, channels)`. Padding is not counted."""

    rank = 2


class AveragePooling3D(_AveragePooling):
    """The mean of each window of `(batch, depth, height, width, channels)`. Padding is not counted."""

    rank = 3


class GlobalMaxPooling1D(_GlobalMaxPooling):
    """The maximum of each channel, from `(batch, steps, channels)` to `(batch, channels)`."""

    rank = 1


class GlobalMaxPooling2D(_GlobalMaxPooling):
    """The maximum of each channel, from `(batch, height, width, channels)` to `(batch, channels)`."""

    rank = 2


class GlobalMaxPooling3D(_GlobalMaxPooling):
    """The maximum of each channel, from `(batch, depth, height, width, channels)` to `(batch, channels)`."""

    rank = 3


class GlobalAveragePooling1D(_GlobalAveragePooling):
    """The mean of each channel over the unmasked steps, from `(batch, steps, channels)` to `(batch, channels)`."""

    rank = 1

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None:
            return super().call(inputs)
        (axis,) = spatial_axes(1, self.data_format)
        weights = ops.expand_dims(ops.cast(mask, inputs.dtype), 3 - axis)
        steps = ops.maximum(ops.sum(weights, axis, self.keepdims), 1)  # A row of nothing but padding gives 0, not NaN.
        return ops.sum(inputs * weights, axis, self.keepdims) / steps

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


class GlobalAveragePooling2D(_GlobalAveragePooling):
    """The mean of each channel, from `(batch, height, width, channels)` to `(batch, channels)`."""

    rank = 2


class GlobalAveragePooling3D(_GlobalAveragePooling):
    """The mean of each channel, from `(batch, depth, height, width, channels)` to `(batch, channels)`."""

    rank = 3


MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
GlobalMaxPool1D, GlobalMaxPool2D, GlobalMaxPool3D = GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D
GlobalAvgPool1D = GlobalAveragePooling1D
GlobalAvgPool2D = GlobalAveragePooling2D
GlobalAvgPool3D = GlobalAveragePooling3D
