"""A data set that the user writes in Python, one batch at a time, and the workers that read it ahead."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any


class PyDataset:
    """Subclass it with `__getitem__(index)`, which gives a batch, and `__len__`, the number of batches.

    Args:
        workers: with more than one, batches are made ahead of time, and still arrive in order.
        use_multiprocessing: make the workers processes in place of threads. The data set must then pickle.
        max_queue_size: how many batches may be made ahead.
    """

    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10) -> None:
        self.workers, self.use_multiprocessing, self.max_queue_size = workers, use_multiprocessing, max_queue_size

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a __getitem__ method that gives one batch.")

    @property
    def num_batches(self) -> int | None:
        """The number of batches, or `None` if there is no end."""
        return len(self) if hasattr(self, "__len__") else None  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        count = self.num_batches
        return read_batches(self, itertools.count() if count is None else range(count))

    def on_epoch_begin(self) -> None:
        """Called before each epoch."""

    def on_epoch_end(self) -> None:
        """Called after each epoch."""


_in_worker: list[PyDataset] = []


def _adopt(dataset: PyDataset) -> None:
    import numpy as np

    np.random.seed()  # Forked workers would otherwise all draw the same augmentations.
    _in_worker[:] = [dataset]


def _read(index: int) -> Any:
    return _in_worker[0][index]


def read_batches(dataset: PyDataset, indices: Iterable[int]) -> Iterator[Any]:
    """The batches in the order of `indices`. Workers are started anew, so they see what `on_epoch_end` changed."""
    if dataset.workers < 2 and not (dataset.workers and dataset.use_multiprocessing):
        yield from map(dataset.__getitem__, indices)
        return
    from concurrent import futures

    pool: futures.Executor
    if dataset.use_multiprocessing:
        pool, read = futures.ProcessPoolExecutor(dataset.workers, initializer=_adopt, initargs=(dataset,)), _read
    else:
        pool, read = futures.ThreadPoolExecutor(dataset.workers), dataset.__getitem__  # type: ignore[assignment]
    ahead: collections.deque[futures.Future] = collections.deque()
    try:
        for index in indices:
            ahead.append(pool.submit(read, index))
            if len(ahead) > dataset.max_queue_size:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
