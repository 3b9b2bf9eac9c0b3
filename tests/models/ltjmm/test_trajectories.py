from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from nigra.errors import InputError
from nigra.models.ltjmm import trajectories

TYPICAL = {"age": 60.0, "dose": 2.0}


@pytest.fixture
def new(toy):
    return toy.draw(30, seed=5).eval("scan = -scan")


def severity(model, forecast):
    scales = model.population_.columns.scales
    return ndtr([scales[name].to_scores(value) for name, value in forecast[["outcome", "median"]].to_numpy()])


def test_curves_follow_the_equation(ranked):
    curves = trajectories.population_curves(ranked, TYPICAL, [0, 7], time_shift=-3, advancing=["age"])
    scores = ranked.draws_.beta @ [1, 67, 2] + ranked.draws_.gamma * (7 - 3)
    expected = ndtr(np.quantile(scores, [0.5, 0.025, 0.975], axis=(0, 1)))
    np.testing.assert_allclose(curves.query("years == 7")[["estimate", "lower", "upper"]].T, expected)


def test_population_order_counts_known_crossings(ranked):
    """At time shift 0 the outcomes cross at years 2, -1, 4 and 1; in a quarter of the draws the first never does."""
    gamma = np.tile([1.0, 2.0, 0.5, 1.0], (2, 4, 1))
    gamma[:, 0, 0] = 0
    beta = np.zeros((2, 4, 4, 3))
    beta[..., 0] = [-2, 2, -2, -1]
    model = copy(ranked)
    model.draws_ = replace(ranked.draws_, beta=beta, gamma=gamma)
    order = trajectories.population_order(model, TYPICAL)
    assert order["outcome"].unique().tolist() == ["scan", "smell", "motor", "sleep"]
    expected = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0.75, 0.25], [0, 0, 0.25, 0.75]]
    np.testing.assert_allclose(order["share"].to_numpy().reshape(4, 4), expected)


def test_personal_order_matches_the_crossings_of_forecasts(ranked, new):
    new = new.assign(dose=new.groupby("participant_id")["dose"].transform("first"))
    at = new[["participant_id"]].drop_duplicates()
    scales, lines = ranked.population_.columns.scales.values(), []
    for years in (5, 6):
        values = ranked.forecast(new, at.assign(years=years))["median"].to_numpy().reshape(-1, 4)
        lines.append(np.column_stack([scale.to_scores(column) for scale, column in zip(scales, values.T, strict=True)]))
    rising = (lines[1] > lines[0]).all(axis=1)
    position = (lines[0] / (lines[0] - lines[1]))[rising].argsort().argsort() + 1
    order = trajectories.personal_order(ranked, new[rising[new["participant_id"]]]).set_index("outcome")
    assert rising.sum() > 20
    for name, places in zip(ranked.outcomes, position.T, strict=True):
        np.testing.assert_allclose(order.loc[name, "share"], np.bincount(places, minlength=5)[1:] / len(places))


def test_fitted_severity_at_the_last_visit_is_the_forecast_there(ranked, new):
    last = new.drop_duplicates(["participant_id", "years"], keep=False)
    last = last[last["years"] == new.groupby("participant_id")["years"].transform("max")[last.index]]
    fitted = trajectories.fitted_severity(ranked, new)
    both = fitted.merge(ranked.forecast(new, last), on=["participant_id", "years", "outcome"])
    assert len(fitted) == new[ranked.outcomes].count().sum()
    assert len(both) > 40
    np.testing.assert_allclose(both["predicted"], severity(ranked, both))
    assert fitted["observed"].corr(fitted["predicted"]) > 0.9


def test_slope_correlations_and_shifts_by_group(ranked, new, toy, visits):
    pairs = trajectories.slope_correlations(ranked).set_index(["first", "second"])
    assert pairs.index.tolist() == [("motor", "scan"), ("motor", "sleep"), ("scan", "sleep")]
    assert pairs["estimate"].iloc[-1] == pytest.approx(ranked.draws_.correlation[..., -1].mean())
    assert trajectories.slope_correlations(toy.build(effects="independent").fit(visits)).empty

    table = trajectories.shifts_by_group(ranked, new, "female").set_index("group").sort_index()
    people = pd.concat([new["female"], ranked.predict(new)], axis=1).groupby("participant_id").last()
    expected = people.groupby("female")["time_shift"].describe()[["count", "25%", "50%", "75%"]]
    np.testing.assert_allclose(table, expected)


def test_refusals(ranked, toy, visits, new):
    with pytest.raises(InputError, match="percentile"):
        trajectories.fitted_severity(toy.build().fit(visits), visits)
    for covariates in ({"age": 60}, TYPICAL | {"female": 1}, TYPICAL | {"age": np.nan}):
        with pytest.raises(InputError, match="just these covariates"):
            trajectories.population_order(ranked, covariates)
    with pytest.raises(InputError, match="not among"):
        trajectories.personal_order(ranked, new, advancing=["height"])
    with pytest.raises(InputError, match="Nobody"):
        trajectories.personal_order(ranked, new.assign(dose=np.nan))
