"""Fashion-MNIST: 70,000 small pictures of clothing (Zalando; MIT licence)."""

import gzip

import numpy as np

from kerasish.datasets._sources import Split, fetch

__all__ = ["load_data"]


def _read(name: str, header_bytes: int) -> np.ndarray:
    with gzip.open(fetch(name, subdir="datasets/fashion-mnist")) as file:
        return np.frombuffer(bytearray(file.read()), "uint8", offset=header_bytes)


def load_data() -> Split:
    """`(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 uint8 images of shape (28, 28), and labels 0..9."""
    train, test = (
        (_read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), _read(f"{part}-labels-idx1-ubyte.gz", 8))
        for part in ("train", "t10k")
    )
    return train, test
