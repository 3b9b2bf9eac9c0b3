import subprocess
import sys
import tracemalloc

import arviz
import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import LTJMM
from nigra.models.ltjmm import nuts
from nigra.synth import simulate


def test_nuts_recovers_the_truth(sampled, toy):
    truth, summary = toy.truth, sampled.summary().set_index("parameter")
    sds = np.r_[truth.intercept_sd, truth.slope_sd[:3]]
    expected = np.r_[truth.beta.ravel(), truth.gamma, truth.sigma, truth.tau, sds, np.zeros(15)]
    assert sampled.converged_
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400
    assert ((summary["lower"] < expected) & (expected < summary["upper"])).mean() > 0.85
    assert (np.abs(summary["estimate"] - expected) < summary["upper"] - summary["lower"]).all()
    assert "sd[slope:smell]" not in summary.index
    assert summary.loc["tau[female]", "lower"] > 0


def test_laplace_is_close_to_nuts(sampled, visits, toy):
    quick, full = toy.build().fit(visits), sampled.summary().set_index("parameter")
    names = [f"{kind}[{name}]" for kind in ("gamma", "sigma") for name in ("motor", "scan", "sleep")]
    summary, width = quick.summary().set_index("parameter").loc[names], (full["upper"] - full["lower"])[names]
    assert quick.converged_
    assert list(summary.columns) == ["estimate", "lower", "upper"]
    assert (np.abs(summary["estimate"] - full["estimate"][names]) < 0.2 * width).all()
    np.testing.assert_allclose(summary["upper"] - summary["lower"], width, rtol=0.2)


def test_posterior_opens_in_arviz_with_the_same_diagnostics(sampled):
    tree, summary = sampled.posterior(), sampled.summary().set_index("parameter")
    assert list(tree.children) == ["posterior"]
    assert set(tree["posterior"].data_vars) == {"beta", "gamma", "sigma", "tau", "sd", "correlation"}
    at = {"outcome": "scan", "covariate": "age"}
    assert arviz.ess(tree)["beta"].sel(at).item() == pytest.approx(summary.loc["beta[scan,age]", "ess_bulk"])
    assert arviz.rhat(tree)["beta"].sel(at).item() == pytest.approx(summary.loc["beta[scan,age]", "r_hat"])


def test_a_short_run_says_so_and_a_longer_one_goes_on(toy):
    visits, model = toy.draw(60), toy.build(method="nuts", outcomes=["motor", "scan"], draws=100, max_draws=100)
    assert not model.fit(visits).converged_
    assert "max_draws" in model.convergence_
    assert model.metrics()["converged"] == 0
    assert model.set_params(max_draws=5000).fit(visits).converged_
    assert model.metrics()["draws"] > 200


def test_divergences_that_a_smaller_step_does_not_cure_are_reported(toy, monkeypatch):
    monkeypatch.setattr(nuts, "TARGET_ACCEPT", (0.02, 0.03))
    model = toy.build(method="nuts", draws=100).fit(toy.draw(30))
    assert not model.converged_
    assert model.metrics()["divergences"] > 0
    assert "diverged" in model.convergence_


def test_the_seed_fixes_the_fit_on_any_number_of_cores(toy, capfd):
    visits, model = toy.draw(40), toy.build(method="nuts", outcomes=["motor"], draws=100, max_draws=100)
    first = model.fit(visits).summary()
    with parallel_config(backend="sequential"):
        pd.testing.assert_frame_equal(clone(model).fit(visits).summary(), first, check_exact=True)
    assert capfd.readouterr() == ("", "")


def test_units_and_direction_do_not_change_the_scores(visits, toy):
    expected = toy.build().fit(visits).predict(visits)["time_shift"]
    other = visits.assign(**{name: 1e4 - 500 * visits[name] for name in toy.truth.outcomes})
    other = other.assign(years=visits["years"] * 365, age=visits["age"] * 12 + 1000)
    scores = toy.build(lower_is_worse=toy.truth.outcomes).fit(other).predict(other)
    np.testing.assert_allclose(scores["time_shift"] / 365, expected, atol=0.01)


def test_an_outcome_turned_the_wrong_way_is_named(sampled, visits, toy):
    model = toy.build(lower_is_worse=["sleep"]).fit(visits)
    assert "no worsening in sleep;" in model.convergence_
    assert (model.metrics()["flat_outcomes"], sampled.metrics()["flat_outcomes"]) == (1, 0)


def test_visits_without_a_covariate_are_counted_and_a_missing_group_is_kept(visits, toy):
    group = np.array(["case", "control", None])[visits["participant_id"] % 3]
    messy = visits.assign(age=visits["age"].mask(visits.index == 4), cohort=group)
    metrics = toy.build(transform="normal_scores", group="cohort").fit(messy).metrics()
    assert (metrics["visits"], metrics["visits_left_out"]) == (len(visits) - 1, 1)


def test_laplace_memory_grows_linearly(toy):
    peaks = []
    for people in (4000, 16000):
        visits = toy.draw(people)
        tracemalloc.start()
        assert toy.build(draws=100).fit(visits).converged_
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4.2 * peaks[0]


def test_a_saved_model_scores_the_same_without_the_samplers(sampled, ranked, visits, tmp_path):
    for model in (ranked, sampled):
        model.save(tmp_path)
        loaded = LTJMM.load(tmp_path)
        pd.testing.assert_frame_equal(loaded.summary(), model.summary())
        pd.testing.assert_frame_equal(loaded.forecast(visits, visits[:9]), model.forecast(visits, visits[:9]))
        assert loaded.metrics() == model.metrics()
    script = (
        "import sys, polars; from nigra.models import LTJMM; model = LTJMM.load(sys.argv[1]); model.summary();"
        "visit = polars.DataFrame(dict(participant_id=[1], years=[0], age=[60], female=[1], motor=[2]));"
        "assert model.predict(visit)['time_shift'].item() is not None;"
        "assert not {'pymc', 'nutpie', 'arviz', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outcomes": "motor"}, "list of column names"),
        ({"outcomes": {"motor", "scan"}}, "list of column names"),
        ({"outcomes": []}, "empty"),
        ({"outcomes": ["motor", "motor"]}, "repeats"),
        ({"outcomes": ["gait"]}, "no column 'gait'"),
        ({"covariates": ["years"]}, "neither participant_id nor years"),
        ({"covariates": ["motor"]}, "both a measure and a covariate"),
        ({"lower_is_worse": ["gait"]}, "not among the outcomes"),
        ({"group": ["female"]}, "one column"),
        ({"transform": "log"}, "transform must be"),
        ({"chains": 1}, "at least 2"),
    ],
)
def test_bad_settings(visits, toy, settings, message):
    with pytest.raises(InputError, match=message):
        toy.build(**settings).fit(visits)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda visits: visits[:0], "Fewer than 5 people"),
        (lambda visits: visits.assign(scan=np.nan), "Fewer than 5 people have outcome 'scan'"),
        (lambda visits: visits.assign(scan=1.1), "'scan' is constant"),
        (lambda visits: visits.assign(female=0.1), "constant or follows"),
        (lambda visits: visits.assign(female=visits["age"] * 2 + 1), "constant or follows"),
        (lambda visits: visits.drop_duplicates("participant_id"), "No outcome is repeated"),
        (lambda visits: visits.assign(smell=visits["smell"].ffill()), "'smell' has no noise"),
        (lambda visits: pd.concat([visits, visits]), "keep each visit on one row"),
    ],
)
def test_data_that_cannot_support_the_model(visits, toy, change, message):
    with pytest.raises(UnsupportedDataError, match=message):
        toy.build().fit(change(visits))


def test_converges_on_the_synthetic_study_and_orders_its_groups():
    outcomes = ["csf_alpha_synuclein", "pigd", "rbdsq", "sbr_striatum", "scopa_aut", "tremor", "mds_updrs_total"]
    truth, keys = simulate(300, seed=0), ["source", "source_id", "label"]
    usable = pl.col("concept").is_in([*outcomes, "upsit"]) & ~pl.col("med_state").is_in(["on", "unknown"]).fill_null(
        False
    )
    wide = truth.observations.filter(usable).pivot("concept", index=keys, values="value", aggregate_function="first")
    people = truth.participants.filter("enrolled", source="ppmi").with_columns(female=pl.col("sex") == "female")
    visits = truth.visits.join(wide, on=keys).join(people, on=keys[:2]).rename({"source_id": "participant_id"})
    about, falling = ["baseline_age", "female"], ["csf_alpha_synuclein", "sbr_striatum", "upsit"]
    model = LTJMM([*outcomes, "upsit"], lower_is_worse=falling, covariates=about, variance_covariates=about)
    scores = model.set_params(group="cohort").fit(visits).predict(visits, hindsight=True)
    shift = dict(scores.group_by(visits["cohort"]).agg(pl.col("time_shift").median()).rows())
    assert model.converged_
    assert shift["control"] < shift["prodromal"] < shift["patient"]
