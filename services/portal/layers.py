"""Lays a directed graph out in rows: which row each node is on, in what order, and how far across."""

from bisect import bisect_right, insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

_ORDERING_SWEEPS = 12
_PLACING_SWEEPS = 40


@dataclass(eq=False)
class Slot:
    """Room in one row. Lines meet it at `x`, and it reaches `left` and `right` from there, margins included."""

    left: float
    right: float
    x: float = 0
    above: list["Slot"] = field(default_factory=list)
    below: list["Slot"] = field(default_factory=list)

    def join(self, lower: "Slot") -> None:
        if lower not in self.below:
            self.below.append(lower)
            lower.above.append(self)


def ranks(start: str, leads_to: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """How far down each node is. Every edge then leads down, except those that close a loop, which lead up."""
    finished = _finishing_order(start, leads_to)
    rank = dict.fromkeys(leads_to, 0)
    onward = {node: [to for to in leads_to[node] if finished[to] < finished[node]] for node in finished}
    for node in reversed(finished):
        for to in onward[node]:
            rank[to] = max(rank[to], rank[node] + 1)
    return rank


def _finishing_order(start: str, leads_to: Mapping[str, Iterable[str]]) -> dict[str, int]:
    seen: set[str] = set()
    finished: dict[str, int] = {}

    def explore(node: str) -> None:
        if node not in seen:
            seen.add(node)
            for to in leads_to[node]:
                explore(to)
            finished[node] = len(finished)

    for node in (start, *leads_to):
        explore(node)
    return finished


def arrange(rows: list[list[Slot]]) -> float:
    """Orders each row so that few lines cross, then sets every `x` so that lines run straight. Gives the width."""
    _order(rows)
    for row in rows:
        _place(row, [(0, 1)] * len(row))
    for sweep in range(_PLACING_SWEEPS):
        for row in reversed(rows) if sweep % 2 else rows:
            _place(row, [_pull_on(slot) for slot in row])
    edge = min(row[0].x - row[0].left for row in rows if row)
    for row in rows:
        for slot in row:
            slot.x = round(slot.x - edge)
    return max(row[-1].x + row[-1].right for row in rows if row)


def _order(rows: list[list[Slot]]) -> None:
    best, fewest = [list(row) for row in rows], _crossings(rows)
    for sweep in range(_ORDERING_SWEEPS):
        downward = sweep % 2 == 0
        for fixed, row in pairwise(rows if downward else rows[::-1]):
            place = _places(fixed)
            joined = {slot: slot.above if downward else slot.below for slot in row}
            movable = iter(sorted(filter(joined.get, row), key=lambda slot: fmean(place[s] for s in joined[slot])))
            row[:] = [next(movable) if joined[slot] else slot for slot in row]
        for upper, row, lower in zip([[], *rows], rows, [*rows[1:], []], strict=False):
            _swap_neighbours(row, _places(upper) | _places(lower), on_a_tie=sweep % 4 >= 2)
        if (crossings := _crossings(rows)) < fewest:
            best, fewest = [list(row) for row in rows], crossings
    rows[:] = best


def _swap_neighbours(row: list[Slot], place: Mapping[Slot, int], *, on_a_tie: bool) -> None:
    def crossed(first: Slot, second: Slot) -> int:
        sides = ((first.above, second.above), (first.below, second.below))
        return sum(place[one] > place[other] for ones, others in sides for one in ones for other in others)

    for index in range(len(row) - 1):
        first, second = row[index : index + 2]
        now, swapped = crossed(first, second), crossed(second, first)
        if swapped < now or (on_a_tie and swapped == now > 0):
            row[index : index + 2] = second, first


def _places(row: Sequence[Slot]) -> dict[Slot, int]:
    return {slot: index for index, slot in enumerate(row)}


def _crossings(rows: Sequence[Sequence[Slot]]) -> int:
    count = 0
    for upper, lower in pairwise(rows):
        place = _places(lower)
        ends: list[int] = []
        for slot in upper:
            for end in sorted(place[below] for below in slot.below):
                count += len(ends) - bisect_right(ends, end)
                insort(ends, end)
    return count


def _pull_on(slot: Slot) -> tuple[float, float]:
    """Where its neighbours want it, and how strongly. Near ones pull harder, so that a line snaps straight."""
    pulls = [(other.x, 1 / (abs(other.x - slot.x) + 8)) for other in slot.above + slot.below] or [(slot.x, 1e-6)]
    strength = sum(weight for _, weight in pulls)
    return sum(x * weight for x, weight in pulls) / strength, strength


def _place(row: Sequence[Slot], pulls: Sequence[tuple[float, float]]) -> None:
    """As near to its pull as each slot can be without overlapping: isotonic regression, by pooling neighbours."""
    offsets = list(accumulate((one.right + other.left for one, other in pairwise(row)), initial=0.0))
    pools: list[tuple[float, float, int]] = []
    for (wanted, weight), offset in zip(pulls, offsets, strict=False):
        at, size = wanted - offset, 1
        while pools and pools[-1][0] > at:
            other_at, other_weight, other_size = pools.pop()
            at = (at * weight + other_at * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        pools.append((at, weight, size))
    starts = (at for at, _, size in pools for _ in range(size))
    for slot, start, offset in zip(row, starts, offsets, strict=False):
        slot.x = start + offset
