"""Trials that are drawn from the truth at the planned size, and analysed by other code than the planner's."""

import numpy as np
import pytest

from nigra.models.trial import Design, plan_trial

DESIGN = Design.regular(2, 6, slowing=0.45, dropout=0.2)
TRIALS = 3000


def three_errors(share):
    return 3 * np.sqrt(share * (1 - share) / TRIALS)


@pytest.fixture(scope="module")
def plan(simulation):
    return plan_trial(
        simulation.cohort(1, 8000), "outcome", DESIGN, enrich=["stage=0.."], adjust_for=["marker", "stage"]
    )


@pytest.mark.parametrize("position", range(4), ids=["plain", "adjusted", "enriched", "enriched and adjusted"])
def test_a_trial_reaches_its_power_and_keeps_its_level(simulation, plan, position):
    row, random = plan.table.row(position, named=True), np.random.default_rng(position)
    least = -np.inf if row["population"] == "everyone" else 0
    pool = simulation.screened(random, 200_000, least, plan.weights if row["adjusted"] else None)
    power = simulation.significant(random, pool, TRIALS, row["per_arm"], DESIGN, DESIGN.slowing)
    planned = plan.power_curve([row["per_arm"]]).row(position, named=True)
    assert planned["power"] == pytest.approx(0.8, abs=0.005)
    assert abs(power - 0.8) < np.hypot(three_errors(0.8), planned["power_upper"] - planned["power"]) < 0.045
    level = simulation.significant(random, pool, TRIALS, row["per_arm"], DESIGN, 0)
    assert level == pytest.approx(0.05, abs=three_errors(0.05))
    assert row["to_screen"] == pytest.approx(row["total"] * 200_000 / len(pool), rel=0.03)
    assert row["slope"] == pytest.approx(pool[:, 1].mean(), abs=0.2)


def test_enrichment_and_adjustment_gain_enough_here_for_that_to_be_a_test(plan):
    assert plan.table["relative_size_upper"][1:].max() < 0.9


def test_the_quick_analysis_is_that_of_statsmodels(simulation, plan):
    random, times = np.random.default_rng(0), np.array(DESIGN.visits)
    trials = simulation.trials(random, simulation.screened(random, 9000, 0, plan.weights), 2, 70, times, 0.45, 0.2)
    theirs = [simulation.by_statsmodels(*trial, times) for trial in zip(*trials, strict=True)]
    assert simulation.analyse(*trials, times) == pytest.approx(theirs, rel=0.01)
