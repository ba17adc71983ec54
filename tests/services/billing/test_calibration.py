import random

import pytest

from thrice.services.billing.calibration import Sample, calibrate


def sampled(rng, means, sizes, attempts=3):
    draws = {case: [round(mean * rng.uniform(0.7, 1.3)) for _ in range(attempts)] for case, mean in enumerate(means)}
    return [Sample(str(c), sizes[c], attempts, sum(d), sum(x * x for x in d)) for c, d in draws.items()]


def share_within_a_tenth(means, sizes, learnt, asked):
    hits = 0
    for seed in range(200):
        calibration = calibrate(sampled(random.Random(seed), means[:learnt], sizes), usual_slope=1)
        predicted = sum(calibration.predict(str(case), sizes[case]) for case in asked)
        hits += abs(predicted / sum(means[case] for case in asked) - 1) < 0.1
    return hits / 200


def test_one_case_among_its_like_is_not_judged_by_its_own_three_attempts():
    assert share_within_a_tenth([500] * 40, [20] * 40, 40, [7]) >= 0.98


def test_cases_that_cost_more_than_their_size_shows_are_told_apart():
    assert share_within_a_tenth([100] * 30 + [5000] * 10, [20] * 40, 40, range(30, 40)) >= 0.98
    assert share_within_a_tenth([100] * 30 + [5000] * 10, [20] * 40, 40, range(10)) >= 0.98


def test_a_case_that_was_never_run_is_judged_by_its_size():
    sizes = [10 + 25 * case for case in range(40)] + [3000]
    assert share_within_a_tenth([200 + 1.5 * size for size in sizes], sizes, 40, [40]) >= 0.95


def test_cases_of_one_size_leave_the_usual_slope():
    calibration = calibrate([Sample(str(case), 10, 1, 300, 90_000) for case in range(5)], usual_slope=1)
    assert calibration.predict("new", 1010) == pytest.approx(1300)


def test_no_tokens_predict_none():
    assert calibrate([Sample("a", 10, 3, 0, 0)], usual_slope=0).predict("a", 10) == 0
