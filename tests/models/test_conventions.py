"""What every public class does alike, as someone with a small frame of their own would meet it."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from nigra.errors import InputError
from nigra.models import IRTLED, LTJMM, ContrastiveLVM, Forecaster, GradedResponse, ProgressiveHMM
from nigra.models.flags import COPIED, TOO_LATE, first_ranges
from nigra.models.panel import Panel

MODELS = {
    "ltjmm": LTJMM(["a", "b"], covariates=["age"], method="laplace", draws=100),
    "forecaster": Forecaster(["a", "b"], covariates=["age"]),
    "hmm": ProgressiveHMM(["a", "b"], num_states=2),
    "contrastive": ContrastiveLVM(list("abcd")),
    "irt": IRTLED(),
    "items": GradedResponse(["updrs_22", "updrs_23", "updrs_24"]),
}
COURSES = ["ltjmm", "forecaster", "hmm"]
FORECASTING = [*COURSES, "irt"]


def cohort(people=60):
    """Everyone starts alike and worsens fast, so a common late value is unheard of at baseline."""
    rng, person, years = np.random.default_rng(0), np.arange(people).repeat(4), np.tile(np.arange(4.0), people)
    stage = years * rng.normal(1, 0.3, people)[person] + rng.normal(0, 0.3, people)[person]
    visits = pd.DataFrame({"participant_id": person, "years": years, "age": rng.integers(50, 80, people)[person]})
    measures = {name: 30 + 10 * stage + rng.normal(0, 2, len(person)) for name in "abcd"}
    return visits.assign(ledd=years * rng.uniform(50, 300, len(person)), **measures)


@pytest.fixture(scope="module")
def fits():
    visits, treated = cohort(), IRTLED.published().simulate(40, months=[3, 24, 48]).to_pandas()
    data = dict.fromkeys(MODELS, (visits, "a")) | dict.fromkeys(["irt", "items"], (treated, "updrs_22"))
    return {
        name: SimpleNamespace(model=clone(MODELS[name]).fit(frame), visits=frame, measure=measure)
        for name, (frame, measure) in data.items()
    }


def figures(frame):
    frame = frame.to_pandas() if isinstance(frame, pl.DataFrame) else frame
    return frame.drop(columns=["participant_id", "years"]).select_dtypes("number").to_numpy(dtype=float)


def ahead(visits, years):
    return visits[["participant_id"]].drop_duplicates().assign(years=years)


@pytest.mark.parametrize("name", MODELS)
def test_the_form_of_a_frame_changes_no_score(fits, name):
    model, visits = fits[name].model, fits[name].visits
    labels, expected = visits["participant_id"].map("p{}".format), figures(model.predict(visits))
    forms = [pl.from_pandas(visits), visits.convert_dtypes(), visits.astype(object)]
    forms += [visits.assign(participant_id=ids) for ids in (labels, labels.astype("category"))]
    for form in forms:
        np.testing.assert_allclose(figures(model.predict(form)), expected)
    shuffled = visits.set_axis(1000 + visits.index).sample(frac=1, random_state=0)
    np.testing.assert_allclose(figures(model.predict(shuffled).sort_index()), expected)
    assert len(model.predict(visits.head(0))) == 0


@pytest.mark.parametrize("name", MODELS)
def test_every_setting_of_the_wrong_kind_is_named(fits, name):
    for setting in MODELS[name].get_params(deep=False):
        for wrong in ({"a", "b"}, [[None]], *([] if setting == "background" else [-1.5])):
            with pytest.raises(InputError, match=f"^{setting} must"):
                clone(MODELS[name]).set_params(**{setting: wrong}).fit(fits[name].visits)
    with pytest.raises(InputError, match="seed must"):
        fits[name].model.simulate(fits[name].visits if name in ("ltjmm", "forecaster") else 5, seed=-1)


@pytest.mark.parametrize("name", MODELS)
def test_a_misspelt_column_does_not_pass_for_missing(fits, name):
    model, visits, measure = vars(fits[name]).values()
    with pytest.raises(InputError, match=f"has '{measure.upper()}' where the model reads '{measure}'"):
        model.predict(visits.rename(columns={measure: measure.upper()}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda visits: visits.set_index("participant_id"), "reset_index"),
        (lambda visits: visits.rename(columns={"years": "year"}), "did you mean 'year'"),
        (lambda visits: visits.assign(participant_id=[(1, 2)] * len(visits)), "one number or text"),
        (lambda visits: visits.assign(participant_id=""), "needs a participant_id"),
        (lambda visits: visits.assign(a=1j), "one plain type"),
        (lambda visits: visits.assign(a=visits["a"].where(visits.index > 0, 1e300)), "'a' holds an impossibly large"),
        (lambda visits: pd.concat([visits, visits]), "240 rows repeat"),
    ],
)
def test_unusable_training_data_gets_a_sentence(change, message):
    for name in (*COURSES, "contrastive"):
        with pytest.raises(InputError, match=message):
            clone(MODELS[name]).fit(change(cohort()))


def test_numbered_categories_are_not_read_as_numbers():
    visits = cohort().assign(age=lambda visits: (visits["participant_id"] % 3).astype("category"))
    assert "level[a,age=2]" in set(clone(MODELS["forecaster"]).fit(visits).summary()["parameter"])
    with pytest.raises(InputError, match="'age' holds categories"):
        clone(MODELS["ltjmm"]).fit(visits)


def test_time_shifts_far_from_year_zero_are_pointed_out(fits):
    visits = cohort().assign(years=lambda visits: visits["years"] + 60)
    assert "count from baseline" in clone(MODELS["ltjmm"]).fit(visits).convergence_
    assert "count from baseline" not in fits["ltjmm"].model.convergence_


def test_a_changed_setting_undoes_the_fit(fits, tmp_path):
    for name in ("hmm", "forecaster"):
        fits[name].model.save(tmp_path / name)
    with pytest.raises(InputError, match="not fitted"):
        ProgressiveHMM.load(tmp_path / "hmm").set_params(step_years=1).predict(cohort())
    sooner, later = fits["forecaster"].model, Forecaster.load(tmp_path / "forecaster").set_params(years_ahead=2)
    assert (later.predict(cohort())["a_forecast"] > sooner.predict(cohort())["a_forecast"]).all()


@pytest.mark.parametrize("name", FORECASTING)
def test_forecasts_take_the_kind_of_at_and_flag_a_far_time(fits, name):
    model, visits, _ = vars(fits[name]).values()
    near, far = (model.forecast(visits, pl.from_pandas(ahead(visits, years)), 0.9) for years in (3.0, 1e30))
    assert (near["median"] < near["quantile_0.9"]).all()
    late = "years is unlike" if name == "ltjmm" else TOO_LATE
    assert not near["flags"].str.contains(late).any()
    assert far["flags"].str.contains(late).all(ignore_nulls=False)
    for wrong in (None, ["a"], [90]):
        with pytest.raises(InputError, match="between 0 and 1"):
            model.forecast(visits, visits, wrong)


@pytest.mark.parametrize("name", COURSES)
def test_a_newcomer_beyond_every_baseline_is_flagged_in_scores_and_forecasts(fits, name, tmp_path):
    fits[name].model.save(tmp_path)
    model, visits = type(fits[name].model).load(tmp_path), fits[name].visits
    assert visits.query("years == 0")["a"].max() < 50 < visits["a"].quantile(0.75)
    people = {"participant_id": ["severe", "usual", "usual"], "years": [0.0, 0, 2], "a": [50.0, 30, 50]}
    new = pd.DataFrame(people).assign(b=lambda new: new["a"], age=60, ledd=0.0)
    for found in (model.predict(new), model.forecast(new, ahead(new, 2.5))):
        is_flagged = found["flags"].fillna("").str.contains("unlike the training data")
        assert is_flagged.equals(found["participant_id"] == "severe")


def test_first_ranges_hold_nobodys_own_value_and_few_newcomers_leave_them():
    values = np.random.default_rng(0).lognormal(size=20_500)
    visits = pl.DataFrame({"participant_id": range(500), "years": 0.0, "a": values[:500]})
    low, high = first_ranges(Panel.of(visits, ["a"]), ["a"])["a"]
    assert high == pytest.approx(np.sort(values[:500])[-3:].mean())
    assert 0 < np.mean((values[500:] < low) | (values[500:] > high)) < 0.01


@pytest.mark.parametrize("name", COURSES)
def test_a_visit_given_twice_is_flagged(fits, name):
    model, visits = fits[name].model, fits[name].visits.head(4)
    twice = pd.concat([visits, visits[2:3]])
    assert model.predict(twice)["flags"].fillna("").str.contains(COPIED).tolist() == [False, False, True, True, True]
    assert model.forecast(twice, ahead(twice, 3.5))["flags"].str.contains(COPIED).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
def test_an_absurd_value_costs_only_its_person(fits, name):
    model, visits, measure = vars(fits[name]).values()
    others = visits["participant_id"] > 0
    found = model.predict(absurd := visits.assign(**{measure: visits[measure].where(others, 1e300)}))
    if name in FORECASTING:
        assert model.forecast(absurd, ahead(visits, 3.0).head(1))[["flags", "reason"]].notna().any(axis=1).all()
    np.testing.assert_allclose(figures(found[others]), figures(model.predict(visits)[others]))
    assert (found["flags"].notna() | found["reason"].notna())[~others].all()


def test_a_dose_above_every_curve_and_an_extreme_severity_are_flagged(fits):
    model, visits = IRTLED.published(), fits["irt"].visits
    assert not model.predict(visits)["flags"].str.contains("ledd").any()
    high = visits.head(4).assign(ledd=[0, 400, 5000, 600])
    assert model.predict(high)["flags"].fillna("").str.contains("ledd is unlike").tolist() == [False, False, True, True]
    assert "ledd is unlike" in model.forecast(high, ahead(high, 5.0))["flags"][0]
    worst = pd.DataFrame({"updrs_22": [20, 5], "updrs_23": [8, 2], "updrs_24": [8, 2]})
    flags = model.dimensions_["nontremor"].predict(worst)["flags"]
    assert flags.fillna("").tolist() == ["severity is unlike the training data", ""]
