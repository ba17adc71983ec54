"""Spares the start of a run the work that its estimate has just done."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    """One result, which may be as large as a suite. Its key must name by content all that the result depends on."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, T] = {}

    def get(self, key: Hashable) -> T | None:
        return self._kept.get(key)

    def keep(self, key: Hashable, result: T) -> T:
        self._kept = {key: result}
        return result
