"""What a run may spend while it goes on."""

from collections.abc import Iterable
from decimal import Decimal

from thrice.events.event import Recorded
from thrice.events.ledger.costs import Bill, Usage, amount_of
from thrice.events.runs.plans import RunStarted
from thrice.events.values import Phrase, phrase, spell_amount
from thrice.services.app import App


class Budget:
    def __init__(self, app: App, run: Recorded[RunStarted]) -> None:
        self._app, self._run = app, run
        self._total = Decimal()

    def spend(self, usage: Iterable[Usage]) -> None:
        for line in usage:
            if (terms := self._run.data.models.get(line.model)) and terms.price:
                self._total += amount_of(line, terms.price)

    async def exhausted(self) -> Phrase | None:
        """Why no further attempt may begin. It is asked before the first attempt and after each."""
        max_cost = self._run.data.max_cost
        if max_cost is not None and self._total >= max_cost and self._total:
            return phrase("runs.max_cost", amount=spell_amount(max_cost))
        return None

    async def settle(self, bill: Bill) -> None:
        """Called once the run has finished, and again by its next owner after a crash."""
