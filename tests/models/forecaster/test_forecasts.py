import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra.errors import InputError
from nigra.models import Forecaster
from nigra.models.forecaster import scoring

ID, YEARS = pl.col("participant_id"), pl.col("years")
KEYS = ["participant_id", "years"]


@pytest.fixture(scope="module")
def messy(cohort):
    """With missing values and covariates, blank visits, outliers, and two visits at one time."""
    rng, visits = np.random.default_rng(0), cohort(12, 5, seed=3)
    twins = visits.gather_every(7).with_columns(pl.col("motor") + 40, pl.col("dose") / 2)
    visits = pl.concat([visits, twins])
    names = ["motor", "memory", "age", "group", "dose"]
    return visits.with_columns(pl.when(pl.Series(rng.random(visits.height) > 0.35)).then(name) for name in names)


def test_a_score_rests_on_that_person_s_visits_so_far_and_nothing_else(model, messy):
    alone = [
        model.predict(messy.filter(YEARS.le(years), participant_id=person).reverse()).filter(years=years).head(1)
        for person, years in messy.select(KEYS).rows()
    ]
    assert_frame_equal(model.predict(messy), pl.concat(alone), rel_tol=1e-10)


def test_later_visits_do_not_reach_a_forecast(model, messy):
    at = messy.select(ID.unique(maintain_order=True), years=2.5)
    assert_frame_equal(model.forecast(messy, at), model.forecast(messy.filter(YEARS <= 2.5), at), rel_tol=1e-10)


@pytest.mark.parametrize("hindsight", [False, True])
def test_parts_change_nothing(model, messy, monkeypatch, hindsight):
    whole = model.predict(messy, hindsight)
    monkeypatch.setattr(scoring, "PART", 3)
    assert_frame_equal(model.predict(messy, hindsight), whole, rel_tol=1e-8)


def test_blank_visits_change_nothing(model, cohort):
    visits, at = cohort(5), cohort(5).select(ID.unique(maintain_order=True), years=7.0)
    blanks = pl.concat(visits.select(ID, YEARS + step) for step in (-3.3, 0.1))
    assert_frame_equal(model.forecast(pl.concat([blanks, visits], how="diagonal"), at), model.forecast(visits, at))


def test_predict_is_the_forecast_for_a_year_later(model, cohort):
    first = cohort(5, 1)
    scores, found = model.predict(first), model.forecast(first, first.select(ID, YEARS + 1))
    ends = ("", "_lower", "_upper")
    columns = [f"{name}_forecast{end}" for name in model.outcomes for end in ends]
    assert scores.columns == [*KEYS, *columns, "measures", "flags", "reason"]
    np.testing.assert_allclose(scores[columns].to_numpy().reshape(-1, 3), found["median", "lower", "upper"].to_numpy())


def test_hindsight_is_sharper_and_ends_at_the_same_forecast(model, cohort):
    visits = cohort(300, seed=1).with_columns(YEARS.round())
    before, after = (
        model.predict(visits, hindsight).with_columns(error=pl.col("memory_forecast") - visits["memory"].shift(-1))
        for hindsight in (False, True)
    )
    assert_frame_equal(before.filter(YEARS == 5), after.filter(YEARS == 5))
    assert after.filter(YEARS == 0)["error"].std() < 0.8 * before.filter(YEARS == 0)["error"].std()


def test_rows_follow_at_and_quantiles_never_cross(model, messy):
    at = pl.DataFrame({"participant_id": [300_003, 7, 300_001, 300_001, 300_003], "years": [9, 1, -1, 4, 500]})
    found = model.forecast(messy, at, (0.001, 0.3, 0.999))
    ordered = ["quantile_0.001", "lower", "quantile_0.3", "median", "upper", "quantile_0.999"]
    assert found.columns[:6] == [*KEYS, "outcome", "median", "lower", "upper"]
    assert found.select(*KEYS, "outcome").rows() == [(*row, name) for row in at.rows() for name in model.outcomes]
    assert found["reason"].is_null().to_list() == found["median"].is_not_null().to_list()
    assert found["reason"].is_null().gather_every(2).to_list() == [True, False, False, True, True]
    assert (np.diff(found[ordered].drop_nulls().to_numpy()) >= 0).all()
    assert scoring.TOO_LATE in found["flags"][-1]


def test_noise_that_outcomes_share_does_not_narrow_a_forecast_for_the_next_day(cohort):
    visits = cohort().with_columns(total=pl.col("motor") + pl.col("dose"))
    model, shown = Forecaster(["motor", "total"]).fit(visits), visits.filter(YEARS < 2.5)
    found = model.forecast(shown, shown.group_by(ID).agg(YEARS.max() + 1 / 365))
    assert (found["upper"] - found["lower"]).median() > 2 * 1.96 * 3  # the noise alone


def test_limits_hold_however_far_ahead(cohort):
    model = Forecaster(["motor"], limits={"motor": (10, 132)}).fit(visits := cohort())
    found = model.forecast(visits, visits.select(ID.unique(), years=300))
    assert found["upper"].max() == 132
    assert found["lower"].min() >= 10


def test_future_covariates_count_and_otherwise_the_last_hold(model, cohort):
    visits = cohort(20, 3, seed=1)
    at = visits.group_by(ID, maintain_order=True).last().select(ID, "dose", years=3.0)
    held, given, raised = (
        model.forecast(visits, each) for each in (at.drop("dose"), at, at.with_columns(pl.col("dose") + 0.5))
    )
    assert_frame_equal(held, given)
    assert (raised["median"] - held["median"]).gather_every(2).mean() == pytest.approx(-2.5, abs=0.7)


def test_a_missing_covariate_is_flagged_and_not_counted_twice_when_it_turns_up(model, cohort):
    visits = cohort(20, 3, seed=1)
    never, late = visits.drop("group"), visits.with_columns(group=pl.when(YEARS > 0).then("group"))
    scores = model.predict(never)
    assert scores["flags"].to_list() == ["group is missing at the first visit, so the average was taken"] * 60
    assert scores["motor_forecast"].null_count() == 0
    assert_frame_equal(model.predict(late), scores)
    assert_frame_equal(model.predict(visits.with_columns(group=pl.lit("other"))), scores)


@pytest.mark.parametrize(("column", "value"), [("motor", 900.0), ("memory", -1.0), ("age", 5.0), ("years", -20.0)])
def test_people_unlike_the_training_data_are_flagged(model, cohort, column, value):
    assert model.predict(cohort(1, 1))["flags"].item() is None
    assert f"{column} is unlike" in model.predict(cohort(1, 1).with_columns(**{column: value}))["flags"].item()


def test_an_absent_outcome_is_forecast_from_the_others(model, cohort):
    visits = cohort(200, 1, seed=1)
    full, partial = model.predict(visits), model.predict(visits.drop("memory"))
    assert set(partial["measures"]) == {"motor"}
    assert np.corrcoef(partial["memory_forecast"], visits["memory"])[0, 1] > 0.25
    assert (partial["memory_forecast_upper"] - partial["memory_forecast_lower"]).mean() > (
        full["memory_forecast_upper"] - full["memory_forecast_lower"]
    ).mean()
    assert model.predict(visits.drop("memory", "motor"))["reason"].null_count() == 0


def test_pandas_and_text_ids_give_the_same(model, messy):
    visits = messy.with_columns(ID.cast(pl.String))
    at = visits.select(ID, YEARS + 0.5)
    given = visits.to_pandas().astype({"group": "category"}).set_axis(range(100, 100 + len(visits)))
    assert model.predict(given).index.equals(given.index)
    for found, expected in [
        (model.predict(given), model.predict(visits)),
        (model.forecast(given, at.to_pandas()), model.forecast(visits, at)),
    ]:
        assert_frame_equal(pl.from_pandas(found), expected, check_dtypes=False)


def test_empty_frames(model, cohort):
    visits = cohort(2)
    assert model.predict(visits.clear()).schema == model.predict(visits).schema
    assert model.forecast(visits, visits.clear()).schema == model.forecast(visits, visits).schema
    assert model.forecast(visits.clear(), visits)["reason"].null_count() == 0
    assert model.simulate(visits.clear()).is_empty()


def test_simulated_people_resemble_the_training_ones(model, cohort):
    real = cohort(2000, seed=1)
    simulated = model.simulate(real.drop("motor", "memory"), seed=1)
    assert_frame_equal(simulated.select(KEYS), real.select(KEYS))
    change = pl.col("motor", "memory").diff().over(ID)
    for figure in (pl.col("motor", "memory").mean(), pl.col("motor", "memory").std(), change.std()):
        np.testing.assert_allclose(simulated.select(figure), real.select(figure), rtol=0.07)


def test_refusals(model, cohort):
    with pytest.raises(InputError, match="not fitted"):
        Forecaster(["motor"]).predict(cohort(2))
    with pytest.raises(InputError, match="between 0 and 1"):
        model.forecast(cohort(2), cohort(2), [95])
    with pytest.raises(InputError, match="no column 'years'"):
        model.forecast(cohort(2), cohort(2).drop("years"))
