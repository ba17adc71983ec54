"""Which tenants have money reserved, so that a sweep knows where to look. Amounts are read from the log."""

from collections.abc import Sequence

from thrice.events.event import Event, Recorded
from thrice.events.ledger.events import LedgerEvent
from thrice.projections.projection import Projection
from thrice.projections.store.store import Reader, Transaction


class Reservations(Projection):
    schema = "CREATE TABLE reservations (tenant TEXT PRIMARY KEY, held BIGINT NOT NULL);"

    async def apply(self, tx: Transaction, events: Sequence[Recorded[Event]]) -> None:
        changes = (recorded for recorded in events if recorded.subject.startswith("ledger."))
        if held := {e.tenant: len(e.data.ledger.reservations) for e in changes if isinstance(e.data, LedgerEvent)}:
            await tx.execute_many(
                "INSERT INTO reservations VALUES ($1, $2) ON CONFLICT (tenant) DO UPDATE SET held = excluded.held",
                list(held.items()),
            )


async def tenants_with_reservations(reader: Reader) -> list[str]:
    return [tenant for (tenant,) in await reader.rows("SELECT tenant FROM reservations WHERE held > 0")]
