"""Records what Keras's text and lookup layers give. They need TensorFlow, which the tests do not.

KERAS_BACKEND=tensorflow python -m tests.layers.record_preprocessing
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from tests.layers.preprocessing_cases import RECORDED, describe

PATH = Path(__file__).with_name("preprocessing_recorded.json")


def saved(layer):
    """What a layer puts in a `.keras` file beside its config."""
    store = {}
    layer.save_own_variables(store)
    with tempfile.TemporaryDirectory() as folder:
        if hasattr(layer, "save_assets"):
            layer.save_assets(folder)
        assets = {file.name: file.read_text("utf-8") for file in Path(folder).iterdir()}
    return {"assets": assets, "variables": {name: np.asarray(value).tolist() for name, value in store.items()}}


def record(framework, case):
    layer = case.make(framework)
    return {**describe(case, layer), **saved(layer)}


if __name__ == "__main__":
    import keras

    rows = [f"{json.dumps(str(case))}: {json.dumps(record(keras, case))}" for case in RECORDED]
    PATH.write_text("{\n" + ",\n".join(rows) + "\n}\n")
