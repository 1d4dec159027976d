"""Activations as layers. Each keeps its input's shape and mask."""

from typing import Any

from kerasish import activations, constraints, initializers, ops, regularizers
from kerasish.layers.arguments import check_softmax, checked_axes, known_size
from kerasish.layers.dense import add_configured_weight
from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer

__all__ = ["ELU", "Activation", "LeakyReLU", "PReLU", "ReLU", "Softmax"]

MASKED_LOGIT = -1e9  # Not -inf, which would make NaN of a row that is wholly masked.


def masked_softmax(logits: Any, keep: Any, axis: Any = -1) -> Any:
    """A softmax of the logits that are kept, and 0 for the others."""
    return ops.where(keep, ops.softmax(ops.where(keep, logits, MASKED_LOGIT), axis), 0)


def _not_negative(layer: Layer, name: str, value: Any) -> Any:
    if value is None or not value >= 0:
        raise ValueError(f"{type(layer).__name__}: {name} must be a number of at least 0, got {value!r}.")
    return value


class Activation(Layer):
    """Applies `activation`: a function, or the name of one in `kerasish.activations`."""

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation, self.supports_masking = activations.get(activation), True

    def build(self, input_shape: Any) -> None:
        check_softmax(self, self.activation, input_shape[-1] if input_shape else None)

    def call(self, inputs: Any) -> Any:
        return self.activation(inputs)


class ReLU(Layer):
    """`min(x, max_value)` above `threshold`, and `negative_slope * (x - threshold)` below it."""

    def __init__(
        self, max_value: float | None = None, negative_slope: float = 0.0, threshold: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.max_value = None if max_value is None else _not_negative(self, "max_value", max_value)
        self.negative_slope = _not_negative(self, "negative_slope", negative_slope)
        self.threshold, self.supports_masking = _not_negative(self, "threshold", threshold), True

    def call(self, inputs: Any) -> Any:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(Layer):
    """`x` above 0, and `negative_slope * x` below it. `alpha` is the slope's older name."""

    def __init__(self, negative_slope: float = 0.3, **kwargs: Any) -> None:
        negative_slope = kwargs.pop("alpha", negative_slope)
        super().__init__(**kwargs)
        self.negative_slope, self.supports_masking = _not_negative(self, "negative_slope", negative_slope), True

    def call(self, inputs: Any) -> Any:
        return activations.leaky_relu(inputs, self.negative_slope)


class ELU(Layer):
    """`x` above 0, and `alpha * (exp(x) - 1)` below it."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha, self.supports_masking = alpha, True

    def call(self, inputs: Any) -> Any:
        return activations.elu(inputs, self.alpha)


class PReLU(Layer):
    """`x` above 0, and `alpha * x` below it. `alpha` is learned for each element, but shared along `shared_axes`."""

    def __init__(
        self,
        alpha_initializer: Any = "Zeros",
        alpha_regularizer: Any = None,
        alpha_constraint: Any = None,
        shared_axes: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.alpha_initializer = initializers.get(alpha_initializer)
        self.alpha_regularizer = regularizers.get(alpha_regularizer)
        self.alpha_constraint = constraints.get(alpha_constraint)
        if shared_axes is not None:
            shared_axes = list(shared_axes) if isinstance(shared_axes, list | tuple) else [shared_axes]
        self.shared_axes, self.supports_masking = shared_axes, True

    def build(self, input_shape: Any) -> None:
        axes, shared = range(1, len(input_shape)), checked_axes(self, self.shared_axes or [], len(input_shape))
        sizes = {axis: known_size(self, input_shape, axis) for axis in axes if axis not in shared}
        self.alpha = add_configured_weight(self, "alpha", tuple(sizes.get(axis, 1) for axis in axes))
        self.input_spec = InputSpec(ndim=len(input_shape), axes=sizes)

    def call(self, inputs: Any) -> Any:
        return ops.relu(inputs) - self.alpha * ops.relu(-inputs)


class Softmax(Layer):
    """`exp(x) / sum(exp(x))` over one axis or several. Where `mask` is false, the output is 0."""

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis, self.supports_masking = axis, True

    def build(self, input_shape: Any) -> None:
        if len(input_shape) == 2 and self.axis in (1, -1):  # With more axes it may be attention to a single key.
            check_softmax(self, activations.softmax, input_shape[1])

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None:
            return activations.softmax(inputs, self.axis)
        keep = ops.cast(mask, "bool")
        if keep.ndim < inputs.ndim and mask is getattr(
            inputs, "_keras_mask", None
        ):  # It marks steps, so it lines up from the front.
            keep = ops.reshape(keep, (*keep.shape, *[1] * (inputs.ndim - keep.ndim)))
        return masked_softmax(inputs, keep, self.axis)
