"""A cache that threads can share."""

import math
import threading
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

from cachetools import TTLCache

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class SharedCache(Generic[Key, Value]):
    """A cache with a maximum size and age. Each call is atomic, which those of cachetools are not."""

    def __init__(self, max_size: int, seconds: float = math.inf) -> None:
        self._values: TTLCache[Key, Value] = TTLCache(max_size, seconds)
        self._lock = threading.Lock()

    def get(self, key: Key) -> Value | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[Key]) -> dict[Key, Value]:
        """Return the entries that exist for these keys."""
        # Inside its timer, no entry expires between the test and the read.
        with self._lock, self._values.timer:
            return {key: self._values[key] for key in keys if key in self._values}

    def setdefault(self, key: Key, value: Value) -> Value:
        with self._lock:
            return self._values.setdefault(key, value)

    def update(self, values: Mapping[Key, Value]) -> None:
        with self._lock:
            self._values.update(values)

    def discard(self, key: Key) -> None:
        with self._lock:
            self._values.pop(key, None)
