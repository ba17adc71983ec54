"""Changes to suites and targets. They share one stream, so that a suite and its targets are saved as one."""

from thrice.events.definitions.targets import Target
from thrice.events.event import Event
from thrice.events.values import Frozen


class Edits(Frozen):
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class SuiteChanges(Frozen):
    """Against the revision before. A case's own rule is named `<case id>/<rule id>`."""

    cases: Edits = Edits()
    rules: Edits = Edits()
    fields: tuple[str, ...] = ()
    """The suite's other keys that differ."""


class SuiteSaved(Event):
    suite_id: str
    name: str
    revision: int
    body: str
    """The digest of the suite without its targets."""
    cases: int
    target: str | None = None
    target_refs: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()
    """Those of its targets that are new or changed."""
    changes: SuiteChanges | None = None
    from_file: bool = False


class TargetSaved(Event):
    target: Target


class WentLive(Event):
    target: Target
    """The version that is now live."""
