"""What running large images band by band saves: `python -m benchmarks.large_images`."""

from contextlib import nullcontext

import numpy as np

import kerasish as keras
from benchmarks.timing import median_ratio
from kerasish._engine.compiler import passes

CASES = [("MobileNetV2", 224), ("MobileNetV2", 512), ("MobileNetV2", 1024), ("EfficientNetB0", 512), ("ResNet50", 512)]


def planned(name, image, is_tiled):
    """A function that predicts the image, and the megabytes of working memory in its plan."""
    model = getattr(keras.applications, name)(weights=None, input_shape=image.shape[1:], include_top=False)
    with nullcontext() if is_tiled else passes.without("image_tiling"):
        plan = model._steps.trace(model, "predict_step", image).compiled.executable.plan
    return lambda: model.predict_on_batch(image), plan._program.arena_size / 1e6


if __name__ == "__main__":
    for name, side in CASES:
        image = np.random.default_rng(0).random((1, side, side, 3), "float32")
        whole, whole_megabytes = planned(name, image, is_tiled=False)
        tiled, tiled_megabytes = planned(name, image, is_tiled=True)
        speed_up = median_ratio(whole, tiled, rounds=31)
        print(f"{name} at {side}: {speed_up:.2f}x as fast, in {tiled_megabytes:.0f} MB against {whole_megabytes:.0f}")
