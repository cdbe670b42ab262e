import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from smdrepro.report import (
    Claim,
    Estimate,
    Hypothesis,
    at_least,
    at_most,
    close_to,
    largest_estimate,
    mean_interval,
    median_interval,
    proportion_interval,
    ratio_interval,
    slope_interval,
)
from smdrepro.report.markdown import measurement

PASSING, REFUTED, UNDEFINED = (at_most("x", value, 1) for value in (0, 2, math.nan))
WIDE = at_most("x", Estimate(1, 0, 2), 1)
UNMET = Hypothesis(False, "The step is too large: lower eta.")


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        (close_to("x", np.float32(1.25), 1, 0.25), "passes"),
        (close_to("x", 1.26, 1, 0.25), "refuted"),
        (close_to("x", 0.74, 1, 0.25), "refuted"),
        (at_most("x", 1.1, 1, 0.2), "passes"),
        (at_least("x", 0.9, 1), "refuted"),
        (at_least("x", 0.9, 1, 0.2), "passes"),
        (at_most("x", Estimate(1.2, 0.9, 1.5), 1), "inconclusive"),
        (at_most("x", Estimate(0.8, 0.5, 1.1), 1), "inconclusive"),
        (at_most("x", Estimate(0.8, 0.5, 1.0), 1), "passes"),
        (at_least("x", Estimate(1.2, 0.9, 1.5), 1), "inconclusive"),
        (at_least("x", Estimate(1.2, 0.9, math.inf), 1, 0.1), "passes"),
        (close_to("x", Estimate(1.2, 0.9, 1.5), 1, 0), "passes"),
        (close_to("x", Estimate(1.2, 0.9, 1.5), 1, 0, resolution=0.4), "passes"),
        (close_to("x", Estimate(1.2, 0.9, 1.5), 1, 0, resolution=0.2), "inconclusive"),
        (close_to("x", Estimate(2.2, 1.9, 2.5), 1, 0, resolution=0.2), "refuted"),
        (REFUTED.given(Hypothesis(True, "Unused.")), "refuted"),
        (REFUTED.given(UNMET), "inconclusive"),
        (PASSING.given(UNMET), "inconclusive"),
        (PASSING.refutable_if(UNMET), "passes"),
        (REFUTED.refutable_if(UNMET), "inconclusive"),
        (REFUTED.refutable_if(Hypothesis(True, "Unused.")), "refuted"),
        (at_most("x", Estimate(1.2, 1.1, 1.3), 1), "refuted"),
        (at_least("x", Estimate(0.8, 0.7, 0.9), 1), "refuted"),
        (at_most("x", math.inf, 1), "refuted"),
        (at_least("x", math.inf, 1), "undefined"),
        (at_most("x", 0, math.inf), "undefined"),
        (at_most("x", 0, math.nan), "undefined"),
        (at_most("x", Estimate(2, math.nan, math.nan), 1), "undefined"),
    ],
)
def test_outcome(check, outcome):
    assert check.outcome == outcome


@pytest.mark.parametrize(
    ("checks", "control", "remarks", "verdict"),
    [
        ([PASSING], [REFUTED], {}, "holds"),
        ([PASSING], [REFUTED], {"note": "A misprint."}, "holds"),
        ([PASSING], [REFUTED], {"correction": "Divide by η."}, "corrected"),
        ([PASSING, REFUTED], [REFUTED], {"correction": "Divide by η."}, "fails"),
        ([PASSING], [REFUTED, PASSING], {}, "inconclusive"),
        ([PASSING], [WIDE], {}, "inconclusive"),
        ([WIDE], [REFUTED], {"correction": "Divide by η."}, "inconclusive"),
        ([WIDE, REFUTED], [PASSING], {}, "fails"),
        ([UNDEFINED], [REFUTED], {}, "fails"),
        ([PASSING], [UNDEFINED], {}, "fails"),
    ],
)
def test_verdict(checks, control, remarks, verdict):
    claim = Claim(source="s", statement="s", checks=checks, control=control, **remarks)
    assert claim.verdict == verdict


def test_an_inconclusive_claim_says_why_and_what_to_change():
    def reason(check, control=REFUTED):
        parts = dict(source="s", statement="s", remedy="Raise n_runs.")
        return Claim(checks=[check, check], control=[control], **parts).reason

    assert reason(PASSING) == ""
    assert reason(WIDE) == "The interval of “x” is too wide to tell. Raise n_runs."
    assert reason(PASSING, PASSING).endswith("passes, so its check shows nothing. Raise n_runs.")
    assert reason(REFUTED.given(UNMET)) == UNMET.otherwise


def test_three_recoveries_in_25_do_not_make_a_small_median():
    errors = np.repeat([0.01, 0.7], [3, 22])
    assert at_most("median error", median_interval(errors), 0.05).outcome == "inconclusive"


def test_the_interval_of_a_ratio_has_its_coverage():
    rng = np.random.default_rng(0)
    below = rng.exponential(size=(1000, 400))
    above = 2 * below + rng.standard_normal(below.shape)
    _, low, high = np.transpose(
        [ratio_interval(*pair, 0.9) for pair in zip(above, below, strict=True)]
    )
    assert np.mean((low < 2) & (high > 2)) == pytest.approx(0.9, abs=0.035)


def test_the_largest_estimate_has_the_largest_ends():
    assert largest_estimate([Estimate(2, 1.5, 2.5), Estimate(1, -1, 3)]) == (2, 1.5, 3)


def test_a_pickled_claim_keeps_its_verdict():
    old = pickle.loads((Path(__file__).parent / "claim_0.1.0.pickle").read_bytes())
    assert (old.verdict, old.control[0].outcome, old.measured) == ("corrected", "refuted", 0.5)
    assert pickle.loads(pickle.dumps(PASSING.given(UNMET))) == PASSING.given(UNMET)


def test_a_claim_needs_a_control():
    with pytest.raises(ValueError, match="control"):
        Claim(source="s", statement="s", checks=[PASSING], control=[])


def test_a_gap_below_the_printed_digits_is_shown():
    assert measurement(close_to("x", 1 - 3e-12, 1, 1e-10)) == "1 − 3e-12"


def test_intervals_equal_the_textbook_values():
    assert mean_interval([1, 2, 3, 4, 5], 0.95) == pytest.approx((3, 1.03676, 4.96324), abs=1e-5)
    assert median_interval(np.arange(1, 101), 0.95) == (50.5, 40, 61)
    assert proportion_interval([False] * 10, 0.95) == pytest.approx((0, 0, 1 - 0.025**0.1))
    margin = 4.302653 * math.sqrt(0.4 / 5)
    slope = slope_interval([0, 1, 2, 3], [0, 1, 0, 1], 0.95)
    assert slope == pytest.approx((0.2, 0.2 - margin, 0.2 + margin), abs=1e-5)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (mean_interval, ([1.0],), "at least 2"),
        (mean_interval, (np.ones((3, 3)),), "vector"),
        (mean_interval, ([1, 2], 95), "confidence"),
        (median_interval, (np.arange(14),), "too few"),
        (proportion_interval, ([3, 100],), "True or False"),
    ],
)
def test_intervals_refuse_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
