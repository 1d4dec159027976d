"""MNIST: 70,000 handwritten digits (LeCun, Cortes and Burges; CC BY-SA 3.0)."""

from kerasish.datasets._sources import Split, fetch_arrays

__all__ = ["load_data"]


def load_data(path: str = "mnist.npz") -> Split:
    """`(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 uint8 images of shape (28, 28), and labels 0..9.

    `path` is the file's name in the cache.
    """
    x_train, y_train, x_test, y_test = fetch_arrays("mnist.npz", path, ("x_train", "y_train", "x_test", "y_test"))
    return (x_train, y_train), (x_test, y_test)
