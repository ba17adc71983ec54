"""The figures of one sitting, and their tables."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from measure import WORKLOADS

FLOOR, THRICE, PROMPTFOO = "Floor", "Thrice", "promptfoo"


class Timing(NamedTuple):
    wall_s: float
    peak_mib: int


class Sitting:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.best: defaultdict[str, dict[str, Timing]] = defaultdict(dict)
        """By tool and workload."""
        self._findings: list[tuple[str, ...]] = []

    def time(self, tool: str, workload: str, timing: Timing) -> None:
        print(f"  {workload} {tool}: {timing.wall_s:.2f} s, {timing.peak_mib} MiB", file=sys.stderr)
        self.best[tool][workload] = min(timing, self.best[tool].get(workload, timing))

    def find(self, what: str, measured: str, aim: str = "", met: bool | None = None) -> None:
        print(f"  {what}: {measured}", file=sys.stderr)
        self._findings.append((what, measured, aim, {True: "yes", False: "**no**", None: ""}[met]))

    def markdown(self) -> str:
        tables = []
        if self.best:
            tables.append(_table(["Wall seconds / peak MiB", *WORKLOADS], map(self._row, self.best)))
        if self._findings:
            tables.append(_table(["What", "Measured", "Aim", "Met"], self._findings))
        return "".join(f"\n{table}\n" for table in tables).rstrip()

    def _row(self, tool: str) -> list[str]:
        timings = map(self.best[tool].get, WORKLOADS)
        return [tool, *(f"{each.wall_s:.2f} / {each.peak_mib}" if each else "not run" for each in timings)]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
