import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import ContrastiveLVM, ProgressiveHMM


def family(model, name):
    return model.summary().filter(pl.col("parameter").str.starts_with(f"{name}["))


def test_intervals_are_narrow_and_cover_the_truth(model, truth):
    expected = {
        "initial": truth.initial,
        "transition": truth.transition[np.triu_indices(3)][:-1],
        "mean": truth.means.ravel(),
        "sd": np.full(9, truth.sd),
        "drug_effect": truth.drug_effects.ravel(),
        "personal_drug_effect_sd": np.full(3, truth.personal_sd),
    }
    rows, values = pl.concat(family(model, name) for name in expected), np.concatenate(list(expected.values()))
    assert model.converged_
    assert len(rows) == len(model.summary())
    assert ((rows["lower"] <= values) & (rows["upper"] >= values)).mean() > 0.85
    assert family(model, "mean").select(pl.col("upper") - pl.col("lower")).to_series().max() < 0.7


@pytest.mark.parametrize("seed", [0, 1])
def test_finds_the_true_states_at_the_papers_size(workloads, agreement, seed):
    visits = workloads["hmm"](seed=seed)
    fitted = ProgressiveHMM([f"x{j}" for j in range(28)], seed=seed).fit(visits)
    assert fitted.converged_
    assert np.diff(fitted.trace_).min() > 0
    assert agreement(fitted.predict(visits, hindsight=True)["state"], visits["true_state"]) >= 0.97


@pytest.mark.parametrize("step_years", [1 / 12, 1 / 365.25])
def test_reproduces_the_published_fit_to_lung_function(reference, probabilities, step_years):
    """Jackson and Sharples (2002), as `fev1.msm` in the manual of the R package msm."""
    visits = pl.read_csv(reference / "data/public/fev.csv", infer_schema_length=None).filter(pl.col("fev") != 999)
    visits = visits.with_columns(participant_id="ptnum", years=pl.col("days") / 365.25)
    fitted = ProgressiveHMM(["fev"], "acute", 2, step_years, personal_drug_effects=False).fit(visits)
    means, effects = (family(fitted, name)["estimate"].to_numpy() for name in ("mean", "drug_effect"))
    assert means + effects * visits["acute"].mean() == pytest.approx([97.9, 51.8], abs=2)
    assert probabilities(fitted.predict(visits, hindsight=True)).mean(axis=0) @ effects == pytest.approx(-8.8, abs=2)


def test_a_step_longer_than_the_usual_gap_is_pointed_out(model, draw, truth):
    coarse = ProgressiveHMM(truth.features, num_states=3, step_years=1).fit(draw(30, 5))
    assert "lower step_years" in coarse.convergence_
    assert "step_years" not in model.convergence_


def test_the_seed_does_not_choose_the_states_even_where_the_data_have_none(draw, truth):
    visits = draw(40, 6, offset_sd=2)
    first, second = (ProgressiveHMM(truth.features, num_states=6, seed=seed).fit(visits) for seed in (1, 2))
    assert first.predict(visits).equals(second.predict(visits))


def test_cross_validation_finds_the_number_of_states(draw, truth):
    fitted = ProgressiveHMM(truth.features, num_states=[2, 3, 4], num_starts=2).fit(draw(100, 1))
    assert fitted.num_states_ == 3


def test_offsets_and_diagonal_covariance(draw, truth):
    fitted = ProgressiveHMM(truth.features, num_states=3, covariance="diagonal", personal_offsets=True)
    fitted.fit(draw(200, 2, offset_sd=0.7))
    assert family(fitted, "personal_offset_sd")["estimate"].to_numpy() == pytest.approx(0.7, abs=0.2)
    assert not np.triu(fitted.parameters_.covariances, 1).any()


def test_missing_cells_and_unknown_doses_do_not_bias_the_fit(cohort, truth):
    rng = np.random.default_rng(0)
    hidden = {name: pl.when(pl.Series(rng.random(len(cohort)) > 0.25)).then(name) for name in truth.features}
    dose = pl.when((pl.col("ledd") == 0) | (pl.col("participant_id") % 2 == 0)).then("ledd")
    fitted = ProgressiveHMM(truth.features, num_states=3).fit(cohort.with_columns(**hidden, ledd=dose))
    assert family(fitted, "mean")["estimate"].to_numpy() == pytest.approx(truth.means.ravel(), abs=0.35)
    assert family(fitted, "drug_effect")["estimate"].to_numpy() == pytest.approx(truth.drug_effects.ravel(), abs=7e-4)


def test_a_model_learns_back_its_own_simulation_and_matches_its_states(model, cohort):
    again = clone(model).fit(model.simulate(300, years=np.arange(10) / 2, seed=1))
    table = again.match_states(model, cohort)
    assert table["state"].to_list() == table["other_state"].to_list() == [1, 2, 3]
    assert table["share"].min() > 0.95
    fewer = ProgressiveHMM(model.features, dose=None, num_states=2).fit(cohort)
    assert model.match_states(fewer, cohort)["other_state"].null_count() == 1


def test_row_order_and_units_do_not_change_the_fit(draw, truth, probabilities):
    visits = draw(60, 3)
    other = visits.with_columns(pl.col("a") * 1e6 + 3e7, pl.col("ledd") / 1000, pl.col("years") + 2011.1)
    first = ProgressiveHMM(truth.features, num_states=3).fit(visits).predict(visits)
    second = ProgressiveHMM(truth.features, num_states=3).fit(other.reverse()).predict(other)
    assert probabilities(second) == pytest.approx(probabilities(first), abs=1e-4)


def test_an_unsound_fit_says_so(draw, truth):
    visits = draw(24, 4)
    hurried = ProgressiveHMM(truth.features, num_states=3, max_iterations=1).fit(visits)
    assert not hurried.converged_
    assert "max_iterations" in hurried.convergence_
    stuck = visits.with_columns(c=pl.col("true_state"))
    collapsed = ProgressiveHMM(truth.features, dose=None, num_states=3).fit(stuck)
    assert not collapsed.converged_
    assert "collapsed" in collapsed.convergence_
    stray = visits.with_columns(pl.col("a") + 1000 * (pl.col("participant_id") == 0), pl.col("b", "c"))
    emptied = ProgressiveHMM(["a"], dose=None, num_states=2).fit(stray)
    assert not emptied.converged_
    assert "empty" in emptied.convergence_


@pytest.mark.parametrize(
    "settings",
    [
        {"num_states": 0},
        {"num_states": 2.5},
        {"num_states": []},
        {"step_years": 0},
        {"covariance": "round"},
        {"features": "a"},
        {"features": ["a", "a"]},
        {"features": ["a", "ledd"]},
        {"features": ["absent"]},
        {"dose": "absent"},
        {"contrast": ContrastiveLVM(["a", "b"])},
    ],
)
def test_bad_settings_are_refused(cohort, truth, settings):
    with pytest.raises(InputError):
        ProgressiveHMM(**{"features": truth.features} | settings).fit(cohort)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda visits: visits.head(0), "never varies"),
        (lambda visits: visits.with_columns(b=1.0), "'b' never varies"),
        (lambda visits: visits.head(40), "patients"),
        (lambda visits: visits.filter(pl.col("years") == 0), "seen again"),
        (lambda visits: visits.with_columns(ledd=None), "dose=None"),
    ],
)
def test_too_little_data_is_refused(cohort, truth, change, message):
    with pytest.raises(UnsupportedDataError, match=message):
        ProgressiveHMM(truth.features).fit(change(cohort))


def test_a_move_that_the_data_cannot_tell_from_none_has_an_interval_from_zero(draw, truth):
    visits = draw(150, seed=3)
    skips = (pl.col("true_state").diff() == 2).any().over("participant_id")
    summary = ProgressiveHMM(truth.features, num_states=3).fit(visits.filter(~skips)).summary()
    lower = dict(summary.select("parameter", "lower").rows())
    assert lower["transition[1, 3]"] == 0 < lower["transition[1, 2]"]
