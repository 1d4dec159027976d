"""Small public data sets, downloaded once into Keras's cache folder."""

from kerasish._lacking import lacking_in
from kerasish.datasets import california_housing, cifar10, cifar100, fashion_mnist, imdb, mnist, reuters

__all__ = ["california_housing", "cifar10", "cifar100", "fashion_mnist", "imdb", "mnist", "reuters"]

__getattr__ = lacking_in(__name__)
