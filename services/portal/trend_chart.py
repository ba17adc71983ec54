"""A suite's trend as columns. Widths are in percent, so that the chart stretches and its text does not."""

from collections.abc import Sequence
from typing import NamedTuple

from thrice.services.views.release import TrendRun

BASELINE = 132
_TALLEST = 108
_THINNEST = 3
_FEWEST_PLACES = 8


class Column(NamedTuple):
    run: TrendRun
    left: float
    width: float
    height: float
    """Of all its tests."""
    filled: float
    """Of those that passed every time."""
    changed: bool
    """The target is not what it was in the run before."""


def columns(runs: Sequence[TrendRun]) -> list[Column]:
    """On one scale that starts at zero. One failure in thousands is still seen, and so is one pass."""
    place, most = 100 / max(len(runs), _FEWEST_PLACES), max((run.cases for run in runs), default=0)
    drawn = []
    for index, run in enumerate(runs):
        height = max(round(_TALLEST * run.cases / most), 2 * _THINNEST)
        filled = round(height * run.passed_every_time / run.cases)
        if 0 < run.passed_every_time < run.cases:
            filled = min(max(filled, _THINNEST), height - _THINNEST)
        changed = index > 0 and runs[index - 1].fingerprint != run.fingerprint
        drawn.append(Column(run, round(place * (index + 0.2), 2), round(place * 0.6, 2), height, filled, changed))
    return drawn
