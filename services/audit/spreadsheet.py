"""Decisions as a table, one a row."""

from collections.abc import Iterable

from thrice.services.audit.sentences import DecisionView
from thrice.services.reports.dataset import Cell, ResultTable

_COLUMNS = [
    *("at", "type", "by", "sentence", "suite_id", "run_id", "case_id", "attempt", "rule_ids", "waiver_id"),
    *("expires_at", "target", "command", "reason", "note", "event_id"),
]


def decision_table(decisions: Iterable[DecisionView]) -> ResultTable:
    return ResultTable(_COLUMNS, map(_row, decisions))


def _row(decision: DecisionView) -> list[Cell]:
    facts = decision.facts() | {"rule_ids": ", ".join(decision.rule_ids or [decision.rule_id or ""])}
    return [facts.get(column, "") for column in _COLUMNS]
