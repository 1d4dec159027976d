"""Opens a model's file, and keeps in it the names of the columns and classes that the model was trained on."""

import argparse
import dataclasses
import json
import os
import zipfile
from typing import Any

from kerasish import models
from kerasish.data.text import read_text

_ENTRY = "kerasish_schema.json"  # Beside Keras's own entries in the zip, which Keras reads as ever.


@dataclasses.dataclass
class Schema:
    """How `kerasish fit` read its data, so that later data is read the same way."""

    columns: list[str] | None = None
    classes: list[str] | None = None
    divide_by: float | None = None

    @staticmethod
    def of(path: str) -> "Schema":
        if os.path.isfile(path) and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if _ENTRY in archive.namelist():
                    with archive.open(_ENTRY) as file:
                        return Schema(**json.loads(file.read(2**26)))
        return Schema()

    def add_to(self, path: str) -> None:
        if self != Schema():
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(_ENTRY, json.dumps(dataclasses.asdict(self)))


def _is_json(path: str) -> bool:
    if os.path.isdir(path):
        return False
    with open(path, "rb") as file:
        return path.lower().endswith(".json") or file.read(1) == b"{"


def open_model(args: argparse.Namespace, *, trained: bool, compile: bool = False) -> Any:
    """The model that `args` name. If it must be `trained`, an architecture alone is refused."""
    if not _is_json(args.model):
        model = models.load_model(args.model, compile=compile)
    elif trained and not args.weights:
        raise ValueError(f"{args.model} holds an architecture but no weights. Add --weights FILE.")
    else:
        model = models.model_from_json(read_text(args.model))
    if args.weights:
        model.load_weights(args.weights)
    return model
