"""Layers that regularize: dropout, noise, and a penalty on activity. The random ones act only in training."""

import math
from typing import Any

from kerasish import ops, random, regularizers
from kerasish.layers.arguments import checked_format, spatial_axes
from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer

__all__ = [
    *("ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise"),
    *("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
]

_SELU_FLOOR = -1.7580993408473766  # selu(x) as x goes to minus infinity.


def checked_rate(layer: Layer, name: str, rate: float) -> float:
    """The share of values that dropout removes."""
    if not 0 <= rate <= 1 or (rate == 1 and isinstance(layer, AlphaDropout | GaussianDropout)):
        raise ValueError(f"{type(layer).__name__}: {name} must be at least 0 and below 1, got {rate!r}.")
    return rate


class _Noise(Layer):
    """Applies `_disturb` in training, with draws from a stream of its own."""

    def __init__(self, strength: float, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed, self.supports_masking = seed, True
        self.seed_generator = random.SeedGenerator(seed) if strength > 0 else None

    def _disturb(self, inputs: Any) -> Any:
        raise NotImplementedError

    def call(self, inputs: Any, training: bool | None = False) -> Any:
        return self._disturb(inputs) if training else inputs


class Dropout(_Noise):
    """Sets a share `rate` of the values to 0, and divides the others by `1 - rate`.

    Axes of size 1 in `noise_shape` are dropped or kept as a whole; `None` there stands for the input's size.
    """

    def __init__(self, rate: float, noise_shape: Any = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(checked_rate(self, "rate", rate), seed, **kwargs)
        self.rate, self.noise_shape = rate, None if noise_shape is None else tuple(noise_shape)

    def _disturb(self, inputs: Any) -> Any:
        return random.dropout(inputs, self.rate, self.noise_shape, self.seed_generator) if self.rate else inputs


class _SpatialDropout(Dropout):
    rank: int

    def __init__(
        self,
        rate: float,
        data_format: str | None = None,
        seed: int | None = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        self.data_format = checked_format(self, data_format)
        shared = spatial_axes(self.rank, self.data_format)
        kwargs.pop("noise_shape", None)  # Older files hold it, though it follows from the format.
        noise_shape = [1 if axis in shared else None for axis in range(self.rank + 2)]
        super().__init__(rate, noise_shape, seed, name=name, dtype=dtype, **kwargs)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "dtype": self.dtype}
        config.pop("trainable", None)  # Keras's constructor does not take it.
        return config


class SpatialDropout1D(_SpatialDropout):
    """Dropout of whole channels of `(batch, steps, channels)`."""

    rank = 1

    def __init__(
        self, rate: float, seed: int | None = None, name: str | None = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(rate, "channels_last", seed, name, dtype, **kwargs)


class SpatialDropout2D(_SpatialDropout):
    """Dropout of whole channels of an image."""

    rank = 2


class SpatialDropout3D(_SpatialDropout):
    """Dropout of whole channels of a volume."""

    rank = 3


class AlphaDropout(Dropout):
    """Dropout for SELU networks: dropped values go to SELU's floor, and mean 0 and variance 1 are restored."""

    def _disturb(self, inputs: Any) -> Any:
        if not self.rate:
            return inputs
        wanted = self.noise_shape or inputs.shape
        shape = [inputs.shape[axis] if wanted[axis] is None else wanted[axis] for axis in range(-len(wanted), 0)]
        kept = random.uniform(shape, seed=self.seed_generator) >= self.rate
        scale = ((1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2)) ** -0.5
        return scale * (ops.where(kept, inputs, _SELU_FLOOR) - self.rate * _SELU_FLOOR)


class GaussianDropout(_Noise):
    """Multiplies by normal noise of mean 1 and variance `rate / (1 - rate)`."""

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(checked_rate(self, "rate", rate), seed, **kwargs)
        self.rate = rate

    def _disturb(self, inputs: Any) -> Any:
        stddev = math.sqrt(self.rate / (1 - self.rate))
        return inputs * random.normal(inputs.shape, 1.0, stddev, self.dtype, self.seed_generator) if stddev else inputs


class GaussianNoise(_Noise):
    """Adds normal noise of mean 0 and standard deviation `stddev`."""

    def __init__(self, stddev: float, seed: int | None = None, **kwargs: Any) -> None:
        if not stddev >= 0:
            raise ValueError(f"GaussianNoise: stddev must not be negative, got {stddev!r}.")
        super().__init__(stddev, seed, **kwargs)
        self.stddev = stddev

    def _disturb(self, inputs: Any) -> Any:
        if not self.stddev:
            return inputs
        return inputs + random.normal(inputs.shape, 0.0, self.stddev, self.dtype, self.seed_generator)


class ActivityRegularization(Layer):
    """Passes its inputs on, and adds `l1 * sum(|x|) + l2 * sum(x²)` a sample to the loss."""

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(activity_regularizer=regularizers.L1L2(l1, l2), **kwargs)
        self.l1, self.l2, self.supports_masking = l1, l2, True

    def call(self, inputs: Any) -> Any:
        return inputs

    def get_config(self) -> dict[str, Any]:
        return {key: value for key, value in super().get_config().items() if key != "activity_regularizer"}
