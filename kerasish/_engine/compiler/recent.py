"""A bounded cache, so that a stream of new shapes cannot fill memory with plans."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps what was made last, and makes again whatever has become `stale`. Copies start empty."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._items: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        item = self._items.get(key)
        if item is None or getattr(item, "stale", False):
            item = make()
            with self._lock:
                self._items.pop(key, None)
                self._items[key] = item
                if len(self._items) > self._limit:
                    del self._items[next(iter(self._items))]
        return item

    def values(self) -> list[T]:
        return list(self._items.values())

    def __reduce__(self) -> Any:
        return Recent, (self._limit,)
