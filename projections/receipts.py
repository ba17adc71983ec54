"""Which event answered each idempotency key."""

from collections.abc import Sequence
from typing import NamedTuple

from thrice.events.commands.events import CommandAlreadyMet
from thrice.events.event import Event, Recorded
from thrice.projections.projection import Projection
from thrice.projections.store.store import Reader, Transaction


class Receipt(NamedTuple):
    body_hash: str
    subject: str


class Receipts(Projection):
    schema = """
    CREATE TABLE receipts (
        tenant TEXT NOT NULL, receipt TEXT NOT NULL, body_hash TEXT NOT NULL, subject TEXT NOT NULL,
        PRIMARY KEY (tenant, receipt)
    );
    """

    async def apply(self, tx: Transaction, events: Sequence[Recorded[Event]]) -> None:
        rows = [(e.tenant, e.stamp.receipt, e.stamp.body_hash, _answered_by(e)) for e in events if e.stamp.receipt]
        if rows:
            await tx.execute_many("INSERT INTO receipts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", rows)


def _answered_by(recorded: Recorded[Event]) -> str:
    return recorded.data.met_by if isinstance(recorded.data, CommandAlreadyMet) else recorded.subject


async def find_receipt(reader: Reader, tenant: str, receipt: str) -> Receipt | None:
    row = await reader.row(
        "SELECT body_hash, subject FROM receipts WHERE tenant = $1 AND receipt = $2", tenant, receipt
    )
    return Receipt(*row) if row else None
