"""Feeds the log to the projections, and knows how far the read models have come."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from thrice.events.event import Event, Recorded
from thrice.events.log.log import EventLog
from thrice.events.refusals import Unavailable
from thrice.events.values import fingerprint
from thrice.projections.projection import Projection
from thrice.projections.store.store import Reader, Store, Transaction

logger = logging.getLogger(__name__)

_RETRY_S = 1.0
_POLL_S = 0.02
_CHECK_S = 2.0
_SCHEMA = """
CREATE TABLE checkpoint (log TEXT NOT NULL, version TEXT NOT NULL, position BIGINT NOT NULL, whole_at BIGINT NOT NULL);
"""


class Checkpoint(NamedTuple):
    log: str
    version: str
    position: int
    whole_at: int
    """Where the log stood when these read models were begun. Short of it, they would give wrong answers."""


async def _checkpoint(reader: Reader) -> Checkpoint:
    return Checkpoint(*(await reader.rows("SELECT log, version, position, whole_at FROM checkpoint"))[0])


class Projector:
    """Any number may run on one store: rows and checkpoint move together, and only from where they stand."""

    def __init__(self, log: EventLog, store: Store, projections: Sequence[Projection]) -> None:
        self._log, self._store, self._projections = log, store, projections
        self._version = fingerprint([(each.schema, each.version) for each in projections])
        self._prepared = False
        self._position = 0
        self._moved = asyncio.Event()
        self.fault: str | None = None
        """Why this process is not projecting, if it tried and failed."""

    async def checkpoint(self) -> Checkpoint:
        if not self._prepared:
            await self._prepare()
        return await _checkpoint(self._store)

    async def reset(self) -> None:
        """Empty the read models, so that they are built again from the start of the log."""
        async with self._store.transaction() as tx:
            await self._begin_anew(tx)
        self._prepared = True

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except Exception as error:
                # An event is never skipped: projection waits here until the cause is mended.
                fault = error.message if isinstance(error, Unavailable) else f"Projection stopped: {error!r}"
                if fault != self.fault:
                    logger.error("projection stopped: %s", fault, exc_info=not isinstance(error, Unavailable))
                self.fault = fault
                await asyncio.sleep(_RETRY_S)
                self._prepared = self._prepared and await self._has_tables()

    async def project(self, *, follow: bool = False) -> None:
        """Bring the read models up to the log's head, and with `follow` keep them there."""
        while True:
            position = self._position = (await self.checkpoint()).position
            if self.fault and position >= await self._log.head():
                self.fault = None
            async with aclosing(self._log.read(after=position, follow=follow)) as batches:
                async for events in batches:
                    if not await self.apply(events, after=position):
                        break
                    position = self._position = events[-1].position
                else:
                    return

    async def apply(self, events: Sequence[Recorded[Event]], *, after: int) -> bool:
        """Project the events that follow `after`. False when the read models have meanwhile gone back."""
        async with self._store.transaction() as tx:
            stored = await _checkpoint(tx)
            if stored.version != self._version:
                raise Unavailable("Another version of Thrice has rebuilt the read models. Run one version only.")
            if stored.position < after:
                return False
            if fresh := [recorded for recorded in events if recorded.position > stored.position]:
                for projection in self._projections:
                    await projection.apply(tx, fresh)
                await tx.execute("UPDATE checkpoint SET position = $1", fresh[-1].position)
        self.fault = None
        self._moved.set()
        self._moved = asyncio.Event()
        return True

    async def reach(self, position: int, patience_s: float | None) -> bool:
        """Wait for the read models to pass a position. With no bound on patience, a fault ends the wait."""
        deadline = None if patience_s is None else asyncio.get_running_loop().time() + patience_s
        while (await self.checkpoint()).position < position:
            if deadline is None and self.fault:
                raise Unavailable(self.fault)
            if deadline is not None and asyncio.get_running_loop().time() >= deadline:
                return False
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_S):
                    await self._moved.wait()
        return True

    async def _follow(self) -> None:
        """Ends when the read models are emptied or go back, as in a failover, which a quiet log would never show."""
        projecting = asyncio.create_task(self.project(follow=True))
        try:
            while not (await asyncio.wait([projecting], timeout=_CHECK_S))[0]:
                reached = self._position
                if self._prepared and (await _checkpoint(self._store)).position < reached:
                    return
            projecting.result()
        finally:
            projecting.cancel()
            await asyncio.gather(projecting, return_exceptions=True)

    async def _has_tables(self) -> bool:
        with suppress(Unavailable):
            return "checkpoint" in await self._store.tables()
        return True

    async def _prepare(self) -> None:
        async with self._store.transaction() as tx:
            stored = await _checkpoint(tx) if "checkpoint" in await self._store.tables() else None
            if stored and (stored.log != self._log.identity or stored.position > await self._log.head()):
                raise Unavailable(
                    "The read models belong to another event log, or to a later state of it. "
                    "Check the store's settings, or run `thrice rebuild` to replace them."
                )
            if stored is None or stored.version != self._version:
                await self._begin_anew(tx)
        self._prepared = True

    async def _begin_anew(self, tx: Transaction) -> None:
        for table in await self._store.tables():
            await tx.execute(f'DROP TABLE "{table}"')
        for statement in "".join([_SCHEMA, *(each.schema for each in self._projections)]).split(";")[:-1]:
            await tx.execute(statement)
        await tx.execute(
            "INSERT INTO checkpoint VALUES ($1, $2, 0, $3)", self._log.identity, self._version, await self._log.head()
        )
