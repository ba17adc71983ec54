"""Changes to a tenant's balance. Each holds the whole ledger as it stands afterwards."""

from decimal import Decimal

from pydantic import Field

from thrice.events.event import Event
from thrice.events.ledger.costs import Usage
from thrice.events.values import Amount, Frozen, Moment


class Reservation(Frozen):
    amount: Amount
    token: str
    """Tells this reservation from one that a repeat of the same request made."""
    expires_at: Moment | None = None
    """When it may be released if nothing has come of it. None once a run's owner has claimed it."""


class Ledger(Frozen):
    balance: Amount
    """All credits less all bills. Attempts in flight can take it below zero."""
    credits: int = 0
    """How many there have been. It never falls, so each one can be found without reading the bills in between."""
    reservations: dict[str, Reservation] = Field(default_factory=dict)
    """By holder: a run's id, or that of some other spending."""

    @property
    def reserved(self) -> Decimal:
        return sum((reservation.amount for reservation in self.reservations.values()), Decimal())

    @property
    def available(self) -> Decimal:
        return self.balance - self.reserved


class BalanceCredited(Event):
    amount: Amount
    ledger: Ledger


class FundsReserved(Event):
    """`amount` is all that the holder now has, and not what was added."""

    holder: str
    amount: Amount
    ledger: Ledger


class BillSettled(Event):
    holder: str
    amount: Amount
    ledger: Ledger
    usage: tuple[Usage, ...] = ()


class ReservationReleased(Event):
    holder: str
    ledger: Ledger


LedgerEvent = BalanceCredited | FundsReserved | BillSettled | ReservationReleased
