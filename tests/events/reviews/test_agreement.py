import pytest

from thrice.events.reviews.agreement import Confusion


def test_kappa_discounts_what_chance_would_give():
    # Agreement is 35 in 50, and by chance 0.5 * 0.6 + 0.5 * 0.4.
    table = Confusion(rightly_passed=20, rightly_failed=15, wrongly_passed=5, wrongly_failed=10)
    assert (table.labelled, table.agreement, table.kappa) == (50, 0.7, pytest.approx(0.4))


@pytest.mark.parametrize(
    ("verdicts_and_gold", "agreement", "kappa"),
    [
        ([], None, None),
        ([(True, True)] * 3, 1, None),
        ([(False, False)], 1, None),
        ([(True, True), (True, False)], 0.5, 0),
        ([(True, False), (False, True)], 0, -1),
    ],
)
def test_what_is_undefined_is_none(verdicts_and_gold, agreement, kappa):
    table = Confusion()
    for passed, gold in verdicts_and_gold:
        table.add(passed=passed, gold=gold)
    assert (table.agreement, table.kappa) == (agreement, kappa)
