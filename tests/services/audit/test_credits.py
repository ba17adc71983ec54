import asyncio
import tempfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from thrice.events.event import SYSTEM
from thrice.events.ledger.events import Reservation
from thrice.events.ledger.stream import LEDGER, charge, credit, reserve
from thrice.events.log.sqlite import SqliteLog
from thrice.services.audit.credits import read_credits


async def check(log, runs_after_each_credit, after):
    events = []
    for runs in runs_after_each_credit:
        events.append(credit(events[-1].ledger if events else None, Decimal(100)))
        for _ in range(runs):
            events.append(reserve(events[-1].ledger, "run_1", Reservation(amount=1, token="t")))
            events.append(charge(events[-1].ledger, "run_1", Decimal(1)))
    appends = (log.append("acme", f"{LEDGER.prefix}.{n}", each, SYSTEM) for n, each in enumerate(events, 1))
    expected = [
        each
        for each in await asyncio.gather(*appends)
        if type(each.data).__name__ == "BalanceCredited" and each.position > after
    ]
    assert [each async for batch in read_credits(log, "acme", after) for each in batch] == expected


@settings(max_examples=40)
@given(st.lists(st.integers(0, 20), max_size=6), st.integers(0, 40))
def test_every_credit_is_found_among_the_bills(runs_after_each_credit, after):
    with tempfile.TemporaryDirectory() as folder, closing(SqliteLog(Path(folder) / "log.sqlite")) as log:
        asyncio.run(check(log, runs_after_each_credit, after))
