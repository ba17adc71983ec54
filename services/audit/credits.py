"""Finds the credits in a ledger, which also holds two or more events for every run, by bisection."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import cast

from thrice.events.event import Event, Recorded, holds
from thrice.events.ledger.events import BalanceCredited, LedgerEvent
from thrice.events.ledger.stream import LEDGER
from thrice.events.log.log import EventLog


async def read_credits(log: EventLog, tenant: str, after: int) -> AsyncIterator[list[Recorded[Event]]]:
    """In batches, as `EventLog.read` gives them."""
    version, found = await _first(log, tenant, 0, lambda recorded: recorded.position > after)
    while found:
        if holds(found, BalanceCredited):
            yield [found]
        version, found = await _first(log, tenant, version, partial(_has_more_credits, found))


def _has_more_credits(earlier: Recorded[Event], later: Recorded[Event]) -> bool:
    return cast(LedgerEvent, later.data).ledger.credits > cast(LedgerEvent, earlier.data).ledger.credits


async def _first(
    log: EventLog, tenant: str, version: int, is_reached: Callable[[Recorded[Event]], bool]
) -> tuple[int, Recorded[Event] | None]:
    """The first event after a version that passes a test, which every later one then passes too."""
    stride, growing = 1, True
    while True:
        recorded = await log.get(tenant, f"{LEDGER.prefix}.{version + stride}", Event)
        if recorded and not is_reached(recorded):
            version += stride
        elif stride == 1:
            return version + 1, recorded
        else:
            growing = False
        stride = stride * 2 if growing else max(1, stride // 2)
