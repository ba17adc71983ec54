"""pass^k, and whether a comparison shows more than noise."""

from fractions import Fraction
from math import comb
from typing import NamedTuple

from thrice.events.results.tally import Tally, fractions_in


def pass_k(tally: Tally) -> list[float]:
    """For each k, the chance that k attempts of a case all pass."""
    shares = fractions_in(tally.shares)
    total = sum(cases for _, _, cases in shares)
    return [
        float(sum(Fraction(cases * comb(passed, k), comb(counted, k)) for passed, counted, cases in shares) / total)
        for k in range(1, min((counted for _, counted, _ in shares), default=0) + 1)
    ]


def sign_test(fixed: int, broke: int) -> float:
    """The two-sided exact p-value of such a split, were better and worse equally likely."""
    changed, rarer = fixed + broke, min(fixed, broke)
    tail, ways = 0, comb(changed, rarer)
    for count in range(rarer, -1, -1):
        tail += ways
        ways = ways * count // (changed - count + 1)
        if ways < tail >> 96:  # what is left is below a float's precision
            break
    return min(1.0, 2 * tail / (1 << changed))


class Comparison(NamedTuple):
    fixed: int
    broke: int
    unchanged: int
    difference: float | None

    @property
    def compared(self) -> int:
        return self.fixed + self.broke + self.unchanged


def comparison(tally: Tally) -> Comparison:
    changes = [(Fraction(gained, out_of), cases) for gained, out_of, cases in fractions_in(tally.changes) if out_of]
    compared = sum(cases for _, cases in changes)
    fixed = sum(cases for change, cases in changes if change > 0)
    broke = sum(cases for change, cases in changes if change < 0)
    difference = float(sum(change * cases for change, cases in changes) / compared) if compared else None
    return Comparison(fixed, broke, compared - fixed - broke, difference)
