"""Ownership on the embedded store: a file lock, which the system frees the moment its holder dies."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from thrice.events.log.jobs import Claim, Job, Jobs
from thrice.events.log.sqlite import SqliteLog, sqlite_faults


class _LockedJob(Claim):
    def __init__(self, job: Job, log: SqliteLog, lock: IO[bytes]) -> None:
        self.job, self._log, self._lock = job, log, lock

    @property
    def subject(self) -> str:
        return f"{self.job.tenant}.{self.job.started_subject}"

    async def keep(self) -> None:
        await asyncio.Future()

    async def finish(self) -> None:
        self._log.query("DELETE FROM jobs WHERE subject = ?", self.subject)
        await self.release()

    async def release(self) -> None:
        try:
            if not self.is_open():
                self._remove_lock_file()
        finally:
            self._lock.close()

    def is_open(self) -> bool:
        return bool(self._log.query("SELECT 1 FROM jobs WHERE subject = ?", self.subject))

    def _remove_lock_file(self) -> None:
        Path(self._lock.name).unlink(missing_ok=True)


class SqliteJobs(Jobs):
    """With `only_own`, the process takes just the jobs that it starts or resumes, as a command-line run does."""

    def __init__(self, log: SqliteLog, locks: Path, *, only_own: bool) -> None:
        self._log, self._locks, self._only_own = log, locks, only_own
        self._own: asyncio.Queue[Claim] = asyncio.Queue()

    async def take(self) -> Claim:
        if self._only_own:
            return await self._own.get()
        while True:
            for (subject,) in self._log.query("SELECT subject FROM jobs ORDER BY rowid"):
                if claim := self._try_lock(Job.started_on(subject)):
                    if claim.is_open():
                        return claim
                    await claim.release()
            await self._log.news()

    @asynccontextmanager
    async def starting(self, job: Job) -> AsyncIterator[None]:
        claim = self._try_lock(job) if self._only_own else None
        try:
            yield
        finally:
            if claim and claim.is_open():
                self._own.put_nowait(claim)
            elif claim:
                await claim.release()

    def _try_lock(self, job: Job) -> _LockedJob | None:
        with sqlite_faults(self._locks):
            self._locks.mkdir(exist_ok=True)
            lock = (self._locks / ".".join(job)).open("wb")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return _LockedJob(job, self._log, lock)
