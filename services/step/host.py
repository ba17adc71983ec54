"""How the step, called by a Python agent, finds the Thrice that is calling that agent."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from thrice.services.app import App


@dataclass(slots=True)
class Host:
    app: App | None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)


current_host: ContextVar[Host | None] = ContextVar("thrice_host", default=None)


@contextmanager
def hosting(app: App | None = None) -> Iterator[Host]:
    """Tasks that start inside it, and their threads, see the host. Its app may be set once they have started."""
    token = current_host.set(host := Host(app))
    try:
        yield host
    finally:
        host.app = None
        current_host.reset(token)
