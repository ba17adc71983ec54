"""Read models in a SQLite file of their own, which can be deleted at any time."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from thrice.events.log.sqlite import connect, sqlite_faults
from thrice.projections.store.store import Reader, Row, Store, Transaction, Value


class _Connection(Transaction):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    # SQLite numbers `$n` in order of appearance, and `?n` as written.
    async def rows(self, sql: str, *arguments: Value) -> Sequence[Row]:
        return self._db.execute(sql.replace("$", "?"), arguments).fetchall()

    async def execute(self, sql: str, *arguments: Value) -> None:
        await self.rows(sql, *arguments)

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Value]]) -> None:
        self._db.executemany(sql.replace("$", "?"), rows)


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._writing = asyncio.Lock()

    async def rows(self, sql: str, *arguments: Value) -> Sequence[Row]:
        async with self.snapshot() as reader:
            return await reader.rows(sql, *arguments)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._writing:
            with self._begun("BEGIN IMMEDIATE") as connection:
                yield connection

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Reader]:
        with self._begun("BEGIN") as connection:
            yield connection

    async def tables(self) -> list[str]:
        return [name for (name,) in await self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _begun(self, begin: str) -> Iterator[_Connection]:
        with sqlite_faults(self._path):
            connection = self._idle.pop() if self._idle else connect(self._path)
            try:
                with connection:
                    connection.execute(begin)
                    yield _Connection(connection)
            finally:
                self._idle.append(connection)
