"""Decisions as CSV, in which users' text can act neither as a formula nor on a terminal."""

import csv
import io
import re
from collections.abc import Iterable

from thrice.events.values import Json
from thrice.services.audit.sentences import DecisionView

_COLUMNS = (
    *("at", "type", "by", "sentence", "suite_id", "run_id", "case_id", "attempt", "rule_ids", "waiver_id"),
    *("expires_at", "target", "command", "reason", "note", "event_id"),
)
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def as_table(decisions: Iterable[DecisionView]) -> bytes:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(_COLUMNS)
    for decision in decisions:
        facts = decision.facts() | {"rule_ids": ", ".join(decision.rule_ids or [decision.rule_id or ""])}
        writer.writerow(_cell(facts.get(column, "")) for column in _COLUMNS)
    return table.getvalue().encode()


def _cell(value: Json) -> str:
    text = _CONTROLS.sub(lambda control: repr(control[0])[1:-1], str(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
