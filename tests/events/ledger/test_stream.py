from datetime import UTC, datetime
from decimal import Decimal

import pytest

from thrice.events.ledger.events import Reservation
from thrice.events.ledger.stream import claim, credit, release, reserve, settle
from thrice.events.refusals import InsufficientBalance

TEN = credit(None, Decimal(10)).ledger


def wanting(amount, token="t"):
    return Reservation(amount=amount, token=token, expires_at=datetime(2030, 1, 1, tzinfo=UTC))


def claimed(ledger, *, spent=0, wanted=0):
    return claim(ledger, "run", "t", spent=Decimal(spent), wanted=Decimal(wanted)).ledger


def test_a_tenant_that_was_never_credited_leaves_no_event():
    assert reserve(None, "run", wanting(99), ["unpriced"]) is None
    assert settle(None, "run", "t", Decimal(99)) is None


def test_all_that_is_available_can_be_reserved_and_no_more():
    ledger = reserve(TEN, "first", wanting(4)).ledger
    assert reserve(ledger, "second", wanting(6)).ledger.available == 0
    with pytest.raises(InsufficientBalance, match="first") as refusal:
        reserve(ledger, "second", wanting("6.000001"))
    assert refusal.value.details == {"estimated": "6.000001", "available": "6"}


def test_a_repeat_is_not_refused_for_what_its_own_first_try_reserved():
    first = reserve(TEN, "run", wanting(10)).ledger
    assert reserve(first, "run", wanting(10, "again")).ledger.reserved == 10
    assert reserve(claimed(first), "run", wanting(10, "again")) is None


def test_a_top_up_takes_what_is_left_and_owns_up_to_an_overshoot():
    ledger = reserve(reserve(TEN, "other", wanting(3)).ledger, "run", wanting(4)).ledger
    assert claimed(ledger, spent=5, wanted=9).reservations["run"].amount == 7
    assert claimed(ledger, spent=8, wanted=9).available == -1


def test_a_bill_is_settled_once_even_if_a_late_repeat_reserves_again():
    settled = settle(reserve(TEN, "run", wanting(4)).ledger, "run", "t", Decimal(3)).ledger
    assert (settled.balance, settled.reserved) == (7, 0)
    assert settle(settled, "run", "t", Decimal(3)) is None
    assert settle(reserve(settled, "run", wanting(4, "late")).ledger, "run", "t", Decimal(3)) is None


def test_a_sweep_that_lost_the_race_to_the_owner_releases_nothing():
    assert release(claimed(reserve(TEN, "run", wanting(4)).ledger), "run", wanting(4)) is None
