"""A projection: its tables, and what each event does to them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from thrice.events.event import Event, Recorded
from thrice.events.log.log import EventLog
from thrice.projections.store.store import Transaction


class Projection(ABC):
    """However events are split into batches, the rows come out the same."""

    schema: ClassVar[str]
    """Statements that end in `;`. Any change to them rebuilds the read models."""
    version: ClassVar[int] = 1
    """Raise it when the rows change but the schema does not."""

    def __init__(self, log: EventLog) -> None:
        self.log = log

    @abstractmethod
    async def apply(self, tx: Transaction, events: Sequence[Recorded[Event]]) -> None: ...
