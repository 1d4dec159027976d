"""Random changes to images, drawn anew for each. Outside training they change nothing.

A `factor` is a range `(low, high)`, or one number `f` for `(-f, f)`.
"""

import math
from typing import Any

from kerasish import ops, random
from kerasish.layers.arguments import one_of
from kerasish.layers.preprocessing.images import ImageLayer


class _Augmentation(ImageLayer):
    def __init__(self, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed, self.generator = seed, random.SeedGenerator(seed)

    def _range(self, name: str, factor: Any, least: float = -1) -> tuple[float, float]:
        ends = sorted(factor) if isinstance(factor, list | tuple) else [max(least, -abs(factor)), abs(factor)]
        if len(ends) != 2 or ends[0] < least or ends[1] > 1:
            raise ValueError(f"{type(self).__name__}: {name} must be one number or two in {least}..1, got {factor!r}.")
        return ends[0], ends[1]

    def _draw(self, images: Any, low: float, high: float) -> Any:
        """A number for each image, in shape `(batch, 1, 1, 1)`."""
        return low + (high - low) * random.uniform((images.shape[0], 1, 1, 1), dtype=self.dtype, seed=self.generator)

    def _transform(self, images: Any, training: Any) -> Any:
        return self._augment(images) if training else images

    def _augment(self, images: Any) -> Any:
        raise NotImplementedError


class RandomFlip(_Augmentation):
    """Mirrors half of the images. `mode` is "horizontal", "vertical", or "horizontal_and_vertical" for two tosses."""

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format=data_format, **kwargs)
        self.mode = one_of(self, "mode", mode, ("horizontal", "vertical", "horizontal_and_vertical"))

    def _augment(self, images: Any) -> Any:
        for direction, axis in (("vertical", 1), ("horizontal", 2)):
            if direction in self.mode:
                images = ops.where(self._draw(images, 0, 1) < 0.5, ops.flip(images, axis), images)
        return images


class _Warp(_Augmentation):
    def __init__(self, fill_mode: str, interpolation: str, seed: int | None, fill_value: float, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.fill_mode = one_of(self, "fill_mode", fill_mode, ("reflect", "wrap", "constant", "nearest"))
        self.interpolation = one_of(self, "interpolation", interpolation, ("nearest", "bilinear"))
        self.fill_value = fill_value

    def _warp(self, images: Any, matrix: Any, shift: Any = (0, 0)) -> Any:
        """The pixel at `p = (x, y)` from the centre is read at `matrix @ p - shift`."""
        (a, b), (c, d) = matrix
        x, y = (images.shape[2] - 1) / 2, (images.shape[1] - 1) / 2
        entries = [a, b, x - a * x - b * y - shift[0], c, d, y - c * x - d * y - shift[1], 0, 0]
        zeros = ops.zeros((images.shape[0], 1, 1, 1), self.dtype)
        transform = ops.reshape(ops.concatenate([zeros + entry for entry in entries], axis=-1), (images.shape[0], 8))
        return ops.image.affine_transform(
            images, transform, self.interpolation, self.fill_mode, self.fill_value, data_format="channels_last"
        )


class RandomRotation(_Warp):
    """Turns each image anticlockwise about its centre, by a share of a full turn in the range `factor`."""

    def __init__(
        self,
        factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format=data_format, **kwargs)
        self.factor = self._range("factor", factor)

    def _augment(self, images: Any) -> Any:
        angle = 2 * math.pi * self._draw(images, *self.factor)
        cos, sin = ops.cos(angle), ops.sin(angle)
        return self._warp(images, [[cos, -sin], [sin, cos]])


class RandomTranslation(_Warp):
    """Moves each image down by a share of its height, and to the right by a share of its width."""

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format=data_format, **kwargs)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._ranges = self._range("height_factor", height_factor), self._range("width_factor", width_factor)

    def _augment(self, images: Any) -> Any:
        down, right = (self._draw(images, *ends) for ends in self._ranges)
        return self._warp(images, [[1, 0], [0, 1]], (right * images.shape[2], down * images.shape[1]))


class RandomZoom(_Warp):
    """Shows `1 + factor` times as much of each image. Without a `width_factor`, both directions zoom alike."""

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format=data_format, **kwargs)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._heights = self._range("height_factor", height_factor)
        self._widths = None if width_factor is None else self._range("width_factor", width_factor)

    def _augment(self, images: Any) -> Any:
        tall = 1 + self._draw(images, *self._heights)
        wide = tall if self._widths is None else 1 + self._draw(images, *self._widths)
        return self._warp(images, [[wide, 0], [0, tall]])


class _Tone(_Augmentation):
    _least_factor: float

    def __init__(self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        if not isinstance(value_range, list | tuple) or len(value_range) != 2:
            raise ValueError(f"{type(self).__name__}: value_range must be (least, greatest), got {value_range!r}.")
        self.factor, self.value_range = self._range("factor", factor, self._least_factor), tuple(sorted(value_range))


class RandomBrightness(_Tone):
    """Adds to each image a share of the width of `value_range`, in the range `factor`, and clips to `value_range`."""

    _least_factor = -1

    def _augment(self, images: Any) -> Any:
        low, high = self.value_range
        return ops.clip(images + self._draw(images, *self.factor) * (high - low), low, high)


class RandomContrast(_Tone):
    """Scales each pixel's distance from its channel's mean, and clips to `value_range`.

    With `factor=(a, b)` the scale lies between `1 - a` and `1 + b`. One number `f` means `(0, f)`.
    """

    _least_factor = 0

    def _augment(self, images: Any) -> Any:
        mean = ops.mean(images, axis=(1, 2), keepdims=True)
        scale = self._draw(images, 1 - self.factor[0], 1 + self.factor[1])
        return ops.clip((images - mean) * scale + mean, *self.value_range)
