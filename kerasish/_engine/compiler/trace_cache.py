"""The traces of one function, kept by the shapes of its arguments and by what each trace read."""

import itertools
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

from kerasish._base.errors import warn
from kerasish._base.guards import GuardSet

MEMORY_LIMIT = 1 << 30
"""The bytes that the traces and plans of one function may take, by their own estimate."""
_FEW_TRACES = 128
_SHARE_FOR_MANY_TRACES = 1 / 16  # More than a few traces get only this part of the limit, so small models stay small.
MAX_VARIANTS = 8
"""How many traces are kept for one key, such as one with a network frozen and one with it trainable."""

# A cache thrashes if half of its latest look-ups had to repeat work that it had done before.
_THRASHING_REPEATS = 32
_THRASHING_WINDOW = 64
_REMEMBERED_EVICTIONS = 16384


class Cacheable(Protocol):
    @property
    def guards(self) -> GuardSet: ...

    def estimated_bytes(self) -> int: ...


T = TypeVar("T", bound=Cacheable)


class _Entry(Generic[T]):
    __slots__ = ("guards", "key", "last_used", "trace")

    def __init__(self, key: Hashable, trace: T, last_used: int) -> None:
        self.key = key
        self.trace = trace
        self.guards = trace.guards
        self.last_used = last_used


class TraceCache(Generic[T]):
    """Finds a trace whose guards hold, and evicts the least recently used ones when memory is short.

    There is no lock, since a forked child could inherit one that is held. Each change is one operation on a dict, and
    the worst that a race can do is to trace twice.
    """

    def __init__(self) -> None:
        self._variants: dict[Hashable, tuple[_Entry[T], ...]] = {}
        self._clock = itertools.count()
        self._evicted_hashes: deque[int] = deque(maxlen=_REMEMBERED_EVICTIONS)
        self._repeats: deque[int] = deque(maxlen=_THRASHING_REPEATS)  # The times of the latest repeated traces.
        self._has_warned = False

    def find(self, key: Hashable) -> T | None:
        """A trace for `key` that is still valid, if there is one."""
        for entry in self._variants.get(key, ()):
            if entry.guards.first_failure() is None:
                entry.last_used = next(self._clock)
                return entry.trace
        return None

    def find_where(self, key: Hashable, is_suitable: Callable[[T], bool]) -> T | None:
        """`find`, among the traces that pass a further test."""
        for entry in self._variants.get(key, ()):
            if entry.guards.first_failure() is None and is_suitable(entry.trace):
                entry.last_used = next(self._clock)
                return entry.trace
        return None

    def add(self, key: Hashable, trace: T, owner: str | None = None) -> T:
        """Keep a new trace, and return it. If `owner` names the traced function, thrashing gives a warning."""
        entry = _Entry(key, trace, last_used=next(self._clock))
        others = sorted(self._variants.get(key, ()), key=lambda other: other.last_used, reverse=True)
        advice = self._advice_if_repeated(key, others)
        self._variants[key] = (entry, *others[: MAX_VARIANTS - 1])
        self._evict()
        if advice is not None and owner is not None:
            self._repeats.append(entry.last_used)
            is_thrashing = len(self._repeats) == _THRASHING_REPEATS
            if is_thrashing and entry.last_used - self._repeats[0] < _THRASHING_WINDOW and not self._has_warned:
                self._has_warned = True
                warn(f"{owner} is compiled again on most calls, which is slow. {advice}")
        return trace

    def values(self) -> list[T]:
        return [entry.trace for entry in self._entries()]

    def _entries(self) -> list[_Entry[T]]:
        return [entry for variants in list(self._variants.values()) for entry in variants]

    def _advice_if_repeated(self, key: Hashable, others: list[_Entry[T]]) -> str | None:
        """Why `key` had to be traced again, and what to do about it; or `None` if it is new."""
        failure = others[0].guards.first_failure() if others else None
        if failure is not None:
            return f"It depends on {failure.subject}, which keeps changing. Keep that value in a Variable instead."
        if hash(key) in self._evicted_hashes:
            return "It meets more shapes than it can keep plans for. Pad the batches to fewer different lengths."
        return None

    def _evict(self) -> None:
        sizes = {entry: entry.trace.estimated_bytes() for entry in self._entries()}
        total, count = sum(sizes.values()), len(sizes)
        for entry in sorted(sizes, key=lambda entry: entry.last_used)[:-MAX_VARIANTS]:
            if total <= MEMORY_LIMIT * (1 if count <= _FEW_TRACES else _SHARE_FOR_MANY_TRACES):
                return
            total -= sizes[entry]
            count -= 1
            remaining = tuple(other for other in self._variants.get(entry.key, ()) if other is not entry)
            if remaining:
                self._variants[entry.key] = remaining
            else:
                self._variants.pop(entry.key, None)
                self._evicted_hashes.append(hash(entry.key))
