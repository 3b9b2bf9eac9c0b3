from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from nigra.errors import InputError
from nigra.models.ltjmm import scoring

NUMBERS = [f"{name}{end}" for name in ("time_shift", "latent_time") for end in ("", "_lower", "_upper")]


@pytest.fixture(params=range(3))
def new(request, toy):
    """New people for the `ranked` model, with holes in outcomes and covariates."""
    visits, rng = toy.draw(25, seed=10 + request.param), np.random.default_rng(request.param)
    visits = visits.assign(scan=-visits["scan"])
    holes = [*toy.truth.outcomes, "dose"]
    return visits.assign(**visits[holes].mask(rng.random((len(visits), len(holes))) < 0.15))


def ahead(visits, years=6.0):
    return visits[["participant_id"]].drop_duplicates().assign(years=years)


def test_scores_and_forecasts_match_conditioning_a_dense_normal(toy, visits):
    model = toy.build(covariates=["age", "dose"]).fit(visits)
    for _, person in toy.draw(5, seed=4).groupby("participant_id"):
        at = person[-1:].assign(years=7.0, dose=3.0, **dict.fromkeys(model.outcomes, np.nan))
        means, variances = [], []
        for index in range(len(model.population_.draws.gamma)):
            draw = model.population_.draws.map(lambda array, index=index: array[index])
            values, mean, covariance, with_shift, shift_variance = toy.dense(pd.concat([person, at]), model, draw)
            seen = ~np.isnan(values)
            cross = np.vstack([with_shift, covariance[-4:]])[:, seen]
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], cross.T).T
            means.append(np.r_[0, mean[-4:]] + gain @ (values - mean)[seen])
            variances.append(np.r_[shift_variance, np.diag(covariance)[-4:]] - (gain * cross).sum(axis=1))
        mean, sd = np.mean(means, axis=0), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))
        expected = mean[:, None] + np.outer(sd, [0, -1.959964, 1.959964])
        scores = model.predict(person)[NUMBERS].to_numpy()[-1]
        np.testing.assert_allclose(scores, np.r_[expected[0], expected[0] + person["years"].max()], atol=1e-6)
        np.testing.assert_allclose(model.forecast(person, at)[["median", "lower", "upper"]], expected[1:], atol=1e-6)


def test_intervals_cover_the_truth_of_new_people(toy):
    """Averaged over training sets, since everyone scored by one fit shares its error."""
    shifts, forecasts = [], []
    for seed in range(20):
        training, new = (toy.draw(150, seed=[seed, part]).eval("scan = -scan") for part in range(2))
        model = toy.build(transform="normal_scores", lower_is_worse=["scan"], draws=100).fit(training)
        scores, later = model.predict(new), new[new["years"] > 2]
        shifts.append(new["true_shift"].between(scores["time_shift_lower"], scores["time_shift_upper"]).mean())
        forecast = model.forecast(new[new["years"] <= 2], later).assign(seen=later[model.outcomes].to_numpy().ravel())
        forecasts.append(forecast.dropna(subset="seen").eval("inside = lower < seen < upper"))
    assert 0.92 < np.mean(shifts) < 0.98
    assert pd.concat(forecasts).groupby("outcome")["inside"].mean().between(0.92, 0.98).all()


def test_a_few_draws_stand_for_the_whole_posterior(sampled, visits):
    whole = copy(sampled)
    whole.population_ = replace(
        sampled.population_, draws=sampled.draws_.map(lambda array: np.concatenate(array)[:992])
    )
    few, many = sampled.predict(visits), whole.predict(visits)
    few_width, width = (scores["time_shift_upper"] - scores["time_shift_lower"] for scores in (few, many))
    assert ((few["time_shift"] - many["time_shift"]).abs() < 0.03 * width).all()
    np.testing.assert_allclose(few_width, width, rtol=0.1)


def test_row_order_does_not_matter(ranked, new):
    shuffled = new.sample(frac=1, random_state=0)
    for hindsight in (False, True):
        assert_frame_equal(ranked.predict(shuffled, hindsight).sort_index(), ranked.predict(new, hindsight), rtol=1e-9)
    backwards = ranked.forecast(shuffled, ahead(new)[::-1]).sort_values("participant_id", kind="stable")
    assert_frame_equal(backwards.reset_index(drop=True), ranked.forecast(new, ahead(new)), rtol=1e-9)


def test_the_rest_of_the_batch_does_not_matter(ranked, new, monkeypatch):
    scores, forecast = ranked.predict(new), ranked.forecast(new, ahead(new))
    people = [person for _, person in new.groupby("participant_id")]
    assert_frame_equal(pd.concat(map(ranked.predict, people)), scores, rtol=1e-12)
    alone = pd.concat([ranked.forecast(person, ahead(person)) for person in people], ignore_index=True)
    assert_frame_equal(alone, forecast, rtol=1e-12)
    monkeypatch.setattr(scoring, "PART", 4)
    assert_frame_equal(ranked.predict(new), scores, rtol=1e-12)
    assert_frame_equal(ranked.forecast(new, ahead(new)), forecast, rtol=1e-12)


@pytest.mark.parametrize("cut", [0, 1.5, 3])
def test_later_visits_do_not_matter(ranked, new, cut):
    early = new["years"] <= cut
    wild = new.assign(motor=new["motor"].where(early, 1e3), age=new["age"].where(early, 200))
    assert_frame_equal(ranked.predict(wild)[early], ranked.predict(new[early]), rtol=1e-12)


def test_a_forecast_uses_only_the_visits_up_to_its_time(ranked, new):
    cuts = [-1, 0, 1.5, 3]
    at = pd.concat([ahead(new, cut) for cut in cuts], ignore_index=True)
    apart = pd.concat([ranked.forecast(new[new["years"] <= cut], ahead(new, cut)) for cut in cuts], ignore_index=True)
    together = ranked.forecast(new, at)
    assert_frame_equal(together, apart, rtol=1e-12, check_dtype=False)
    assert together.loc[together["years"] < 0, "reason"].str.contains("up to this time").all()
    assert together.loc[together["years"] == 0, "median"].notna().mean() > 0.5


def test_hindsight_is_the_last_score(ranked, new):
    last = ranked.predict(new).groupby("participant_id")["time_shift"].transform("last")
    scores = ranked.predict(new, hindsight=True).dropna(subset="time_shift")
    np.testing.assert_allclose(scores["time_shift"], last[scores.index])


def test_reasons_flags_and_measures(sampled):
    visits = pl.DataFrame(
        {
            "participant_id": ["a", "a", "b", "c", "d"],
            "years": [0, 1, 0, 0, 0],
            "age": [None, 60, 60, 10**6, 60],
            "female": [True] * 5,
            "motor": [1, 2, None, 2, 500],
            "scan": [1, None, None, 0, None],
        }
    )
    scores = sampled.predict(visits)
    assert scores["time_shift"].is_finite().to_list() == [None, True, None, True, True]
    assert scores["measures"].to_list() == [None, "motor", None, "motor scan", "motor"]
    assert "age is missing" in scores["reason"][0]
    assert "none of the model's measures" in scores["reason"][2]
    unlike = [f"{name} is unlike the training data" for name in ("age", "motor")]
    assert scores["flags"].to_list() == [None, scoring.SKIPPED, None, *unlike]
    assert sampled.predict(visits.drop("female"))["reason"].str.contains("female is missing").all()

    at = pl.DataFrame({"participant_id": ["z", "a", "b", "a"], "years": [1, 2, 1, 50]})
    forecast = sampled.forecast(visits, at.cast({"participant_id": pl.Categorical})).filter(outcome="sleep")
    assert forecast["median"].is_null().to_list() == forecast["reason"].is_not_null().to_list() == [1, 0, 1, 0]
    assert forecast["flags"].str.contains("years is unlike").to_list() == [None, False, None, True]


def test_the_last_known_covariate_holds(ranked):
    visits = pd.DataFrame({"participant_id": 1, "years": [0, 1, 2], "age": 60, "female": 0, "motor": 2.0})
    visits["dose"], at = [1, 4, np.nan], ahead(visits)
    held, given, other = (
        ranked.forecast(visits, rows)["median"] for rows in (at, at.assign(dose=4), at.assign(dose=1))
    )
    assert held.tolist() == given.tolist() != other.tolist()


def test_empty_frames_give_empty_results(ranked, new):
    assert list(ranked.predict(new[:0]).columns) == list(ranked.predict(new).columns)
    assert len(ranked.predict(new[:0])) == len(ranked.forecast(new, new[:0])) == len(ranked.simulate(new[:0])) == 0
    assert ranked.forecast(new[:0], new[:1])["reason"].notna().all()


def test_a_simulated_cohort_gives_its_parameters_back(sampled, toy):
    plan = toy.draw(4000, seed=6).sample(frac=1, random_state=0)
    drawn = sampled.simulate(plan, seed=1)
    assert_frame_equal(drawn[["participant_id", "years", "age"]], plan[["participant_id", "years", "age"]])
    assert_frame_equal(sampled.simulate(plan, seed=1), drawn)
    drawn["smell"] = drawn["smell"].where(plan["smell"].notna())
    refit = toy.build().fit(drawn).summary()
    assert (np.abs(refit["estimate"] - sampled.summary()["estimate"]) < refit["upper"] - refit["lower"]).all()
    with pytest.raises(InputError, match="every covariate"):
        sampled.simulate(plan.assign(age=np.nan))


def test_an_unfitted_model_says_so(toy, visits):
    with pytest.raises(InputError, match="not fitted"):
        toy.build().predict(visits)
