"""Decision streams: load the state, decide, and append the next version, again if someone else got there first."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from thrice.events.event import E, Event, Recorded, Stamp
from thrice.events.log.log import EventLog, Taken

S = TypeVar("S")

_CACHED_STREAMS = 1000
_RECENT_EVENTS = 64


@dataclass(frozen=True)
class Stream(Generic[S]):
    """Events on `<prefix>.1`, `<prefix>.2`, …, and how they add up to a state."""

    prefix: str
    initial: Callable[[], S]
    evolve: Callable[[S, Recorded[Event]], S]
    """May change the state in place: use a state before the next `await`, and do not keep it."""
    self_contained: bool = False
    """Every event holds the whole state, so that a long stream is loaded from near its end."""


@dataclass
class _Loaded(Generic[S]):
    state: S
    version: int = 0
    receipts: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=_RECENT_EVENTS))
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Streams:
    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._cache: OrderedDict[tuple[str, str], _Loaded[Any]] = OrderedDict()

    async def state(self, tenant: str, stream: Stream[S]) -> S:
        loaded = self._cached(tenant, stream)
        async with loaded.lock:
            await self._catch_up(tenant, stream, loaded)
            return loaded.state

    async def decide(
        self, tenant: str, stream: Stream[S], stamp: Stamp, decision: Callable[[S], E | Recorded[E]]
    ) -> Recorded[E]:
        """`decision` gives the event to append or, when there is nothing to do, the one that already did it."""
        recorded = await self.maybe_decide(tenant, stream, stamp, decision)
        assert recorded is not None
        return recorded

    async def maybe_decide(
        self, tenant: str, stream: Stream[S], stamp: Stamp, decision: Callable[[S], E | Recorded[E] | None]
    ) -> Recorded[E] | None:
        loaded = self._cached(tenant, stream)
        async with loaded.lock:
            while True:
                await self._catch_up(tenant, stream, loaded)
                # A repeat that races its original finds it here, before any read model has the receipt.
                if original := dict(loaded.receipts).get(stamp.receipt or ""):
                    return cast(Recorded[E], await self._log.get(tenant, original, Event))
                event = decision(loaded.state)
                if event is None or isinstance(event, Recorded):
                    return event
                try:
                    recorded = await self._log.append(tenant, f"{stream.prefix}.{loaded.version + 1}", event, stamp)
                except Taken:
                    continue
                _advance(stream, loaded, recorded)
                return recorded

    def _cached(self, tenant: str, stream: Stream[S]) -> _Loaded[S]:
        key = (tenant, stream.prefix)
        loaded = self._cache.setdefault(key, _Loaded(stream.initial()))
        self._cache.move_to_end(key)
        if len(self._cache) > _CACHED_STREAMS:
            self._cache.popitem(last=False)
        return loaded

    async def _catch_up(self, tenant: str, stream: Stream[S], loaded: _Loaded[S]) -> None:
        # Exact gets, because a wildcard read of a large JetStream stream takes seconds.
        if stream.self_contained and loaded.version == 0:
            loaded.version = max(0, await self._last_version(tenant, stream) - _RECENT_EVENTS)
        window = 1
        while True:
            versions = range(loaded.version + 1, loaded.version + 1 + window)
            gets = [self._log.get(tenant, f"{stream.prefix}.{version}", Event) for version in versions]
            for recorded in await asyncio.gather(*gets):
                if recorded is None:
                    return
                _advance(stream, loaded, recorded)
            window = min(window * 2, _RECENT_EVENTS)

    async def _last_version(self, tenant: str, stream: Stream[S]) -> int:
        version, stride, growing = 0, 1, True
        while stride:
            if await self._log.get(tenant, f"{stream.prefix}.{version + stride}", Event):
                version += stride
            else:
                growing = False
            stride = stride * 2 if growing else stride // 2
        return version


def _advance(stream: Stream[S], loaded: _Loaded[S], recorded: Recorded[Event]) -> None:
    loaded.state = stream.evolve(loaded.state, recorded)
    loaded.version += 1
    if recorded.stamp.receipt:
        loaded.receipts.append((recorded.stamp.receipt, recorded.subject))
