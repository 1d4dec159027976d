"""Max pooling and depthwise convolution: windows over channels-last images, a vector of channels at a time.

`corners[p]` is where output pixel p's window begins in an image, and `taps[t]` where tap t lies from there.
Pooled tensors and filters are contiguous. A chunk is `per_chunk` images, so overlapping windows of a
gradient never meet on two threads.
"""

from __future__ import annotations

from kerasish._engine.kernels.simd import Floats, Int32s, Table, at, helper, load, multiply_add, splat, store, where
from kerasish._engine.kernels.target import LANES


@helper
def _clear(x: Floats, count: int) -> None:
    for index in range(0, count, LANES):
        store(x, index, count - index, splat(0.0))


def max_pool(
    chunk: int, per_chunk: int, images: int, image_step: int, channels: int, corners: Table, pixels: int,
    taps: Table, tap_count: int, x: Floats, y: Floats, winners: Int32s, keep_winners: int,
) -> None:  # fmt: skip
    for image in range(chunk * per_chunk, min(images, (chunk + 1) * per_chunk)):
        for pixel in range(pixels):
            window, place = at(x, image * image_step + corners[pixel]), (image * pixels + pixel) * channels
            for channel in range(0, channels, LANES):
                count = channels - channel
                best, winner = load(window, taps[0] + channel, count), splat(0)
                for tap in range(1, tap_count):
                    value = load(window, taps[tap] + channel, count)
                    wins = (value > best) | ((value != value) & (best == best))  # The first NaN wins for good.
                    best, winner = where(wins, value, best), where(wins, splat(tap), winner)
                store(y, place + channel, count, best)
                if keep_winners:
                    store(winners, place + channel, count, winner)


def unpool(
    chunk: int, per_chunk: int, images: int, image_step: int, channels: int, corners: Table, pixels: int,
    taps: Table, tap_count: int, x: Floats, y: Floats, winners: Int32s, tiled: int,
) -> None:  # fmt: skip
    """`tiled` says that each pixel is in exactly one window, and so is simply written."""
    for image in range(chunk * per_chunk, min(images, (chunk + 1) * per_chunk)):
        _clear(at(x, image * image_step), 0 if tiled else image_step)
        for pixel in range(pixels):
            window, place = at(x, image * image_step + corners[pixel]), (image * pixels + pixel) * channels
            for channel in range(0, channels, LANES):
                count = channels - channel
                value, winner = load(y, place + channel, count), load(winners, place + channel, count)
                for tap in range(tap_count):
                    share = where(winner == tap, value, splat(0.0))
                    if not tiled:
                        share = load(window, taps[tap] + channel, count) + share
                    store(window, taps[tap] + channel, count, share)


def depthwise(
    chunk: int, per_chunk: int, images: int, image_step: int, channels: int, corners: Table, pixels: int,
    taps: Table, tap_count: int, x: Floats, w: Floats, y: Floats,
) -> None:  # fmt: skip
    for image in range(chunk * per_chunk, min(images, (chunk + 1) * per_chunk)):
        for pixel in range(pixels):
            window, place = at(x, image * image_step + corners[pixel]), (image * pixels + pixel) * channels
            for channel in range(0, channels, LANES):
                count, total = channels - channel, splat(0.0)
                for tap in range(tap_count):
                    weight = load(w, tap * channels + channel, count)
                    total = multiply_add(load(window, taps[tap] + channel, count), weight, total)
                store(y, place + channel, count, total)


def depthwise_input_gradient(
    chunk: int, per_chunk: int, images: int, image_step: int, channels: int, corners: Table, pixels: int,
    taps: Table, tap_count: int, x: Floats, w: Floats, y: Floats,
) -> None:  # fmt: skip
    for image in range(chunk * per_chunk, min(images, (chunk + 1) * per_chunk)):
        _clear(at(x, image * image_step), image_step)
        for pixel in range(pixels):
            window, place = at(x, image * image_step + corners[pixel]), (image * pixels + pixel) * channels
            for channel in range(0, channels, LANES):
                count = channels - channel
                value = load(y, place + channel, count)
                for tap in range(tap_count):
                    weight, before = load(w, tap * channels + channel, count), load(window, taps[tap] + channel, count)
                    store(window, taps[tap] + channel, count, multiply_add(value, weight, before))


def depthwise_filter_gradient(
    chunk: int, per_chunk: int, images: int, image_step: int, channels: int, corners: Table, pixels: int,
    taps: Table, tap_count: int, x: Floats, w: Floats, y: Floats,
) -> None:  # fmt: skip
    """`w` holds a partial sum for each chunk."""
    partial = at(w, chunk * tap_count * channels)
    _clear(partial, tap_count * channels)
    for image in range(chunk * per_chunk, min(images, (chunk + 1) * per_chunk)):
        for tap in range(tap_count):
            for channel in range(0, channels, LANES):
                count, place = channels - channel, tap * channels + channel
                seen, values = (
                    at(x, image * image_step + taps[tap] + channel),
                    at(y, image * pixels * channels + channel),
                )
                one = other = splat(0.0)  # They take turns, so that no sum waits for the one before.
                for pixel in range(pixels):
                    total = multiply_add(load(values, pixel * channels, count), load(seen, corners[pixel], count), one)
                    one, other = other, total
                store(partial, place, count, load(partial, place, count) + one + other)
