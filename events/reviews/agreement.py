"""How far a reviewer's verdicts agree with the right answers."""

from dataclasses import dataclass


@dataclass(slots=True)
class Confusion:
    """Verdicts on cases that have a gold answer."""

    rightly_passed: int = 0
    rightly_failed: int = 0
    wrongly_passed: int = 0
    wrongly_failed: int = 0

    def add(self, *, passed: bool, gold: bool) -> None:
        self.rightly_passed += passed and gold
        self.rightly_failed += not passed and not gold
        self.wrongly_passed += passed and not gold
        self.wrongly_failed += not passed and gold

    @property
    def labelled(self) -> int:
        return self.rightly_passed + self.rightly_failed + self.wrongly_passed + self.wrongly_failed

    @property
    def agreement(self) -> float | None:
        return (self.rightly_passed + self.rightly_failed) / self.labelled if self.labelled else None

    @property
    def kappa(self) -> float | None:
        """Cohen's. It is undefined when reviewer and gold both always give one and the same answer."""
        total, agreed = self.labelled, self.rightly_passed + self.rightly_failed
        passes, gold_passes = self.rightly_passed + self.wrongly_passed, self.rightly_passed + self.wrongly_failed
        by_chance = passes * gold_passes + (total - passes) * (total - gold_passes)
        return (total * agreed - by_chance) / (total**2 - by_chance) if total**2 > by_chance else None
