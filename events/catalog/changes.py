"""What one revision of a suite changed, for the audit trail."""

from collections.abc import Mapping

from thrice.events.catalog.events import Edits, SuiteChanges
from thrice.events.definitions.rules import Rule
from thrice.events.definitions.suites import Suite


def changes_between(before: Suite, after: Suite) -> SuiteChanges:
    old, new = ({case.case_id: case for case in suite.cases} for suite in (before, after))
    cases = _edits(old, new)
    rules = [_rules(suite, set(cases.changed)) for suite in (before, after)]
    others = (name for name in Suite.model_fields if name not in ("cases", "rules", "targets"))
    fields = tuple(name for name in others if getattr(before, name) != getattr(after, name))
    return SuiteChanges(cases=cases, rules=_edits(*rules), fields=fields)


def _rules(suite: Suite, of_cases: set[str]) -> dict[str, Rule]:
    own = {f"{case.id}/{rule.rule_id}": rule for case in suite.cases if case.id in of_cases for rule in case.rules}
    return {rule.rule_id: rule for rule in suite.rules} | own


def _edits(old: Mapping[str, object], new: Mapping[str, object]) -> Edits:
    return Edits(
        added=tuple(name for name in new if name not in old),
        changed=tuple(name for name in new if name in old and old[name] != new[name]),
        removed=tuple(name for name in old if name not in new),
    )
