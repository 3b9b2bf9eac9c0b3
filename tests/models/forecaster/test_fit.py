import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import Forecaster
from nigra.models.forecaster import training
from nigra.models.forecaster.search import climb

BOTH = ["motor", "memory"]
ID, YEARS, MOTOR = pl.col("participant_id"), pl.col("years"), pl.col("motor")


def test_the_estimates_recover_the_truth(model, cohort):
    """The outcomes are close to normal, so a normal score is about one SD."""
    table, visits = model.summary(), cohort(400)
    motor, memory = visits["motor"].std(), visits["memory"].std()
    truth = {
        "level[motor,age]": 2 / 8 / motor,
        "level[motor,dose]": -5 / motor,
        "level_sd[motor]": 6 / motor,
        "noise_sd[motor]": 3 / motor,
        "level_sd[memory]": 5 / memory,
        "correlation[level:motor,level:memory]": 0.6,
    }
    estimates = dict(table.select("parameter", "estimate").rows())
    assert {name: estimates[name] for name in truth} == pytest.approx(truth, rel=0.2)
    slopes = [value for name, value in estimates.items() if name.startswith("slope[memory,from")]
    assert np.mean(slopes) == pytest.approx(1 / memory, rel=0.2)
    assert estimates["correlation[slope:motor,slope:memory]"] > 0.7
    assert table.select(pl.col("estimate").is_between("lower", "upper", "none").all()).item()
    assert model.metrics()["people"] == 400


def test_the_summary_s_intervals_cover_the_truth(cohort):
    covered = []
    for seed in range(30):
        visits = cohort(80, 4, seed)
        table = Forecaster(["memory"], covariates=["age", "dose"]).fit(visits).summary()
        nulls = table.filter(pl.col("parameter").str.contains(r",(age|dose)\]"))  # neither acts on memory
        covered += list((nulls["lower"] < 0) & (nulls["upper"] > 0))
    assert len(covered) == 120
    assert 0.89 < np.mean(covered) < 0.995


@pytest.mark.parametrize("cut", [0.5, 1.5, 3.5])
def test_quantiles_are_calibrated_on_new_people(model, cohort, answers, cut):
    found = answers(model, cohort(1500, seed=1), cut, (0.1, 0.75))
    for column, level in {
        "lower": 0.025,
        "quantile_0.1": 0.1,
        "median": 0.5,
        "quantile_0.75": 0.75,
        "upper": 0.975,
    }.items():
        assert (found["observed"] < found[column]).mean() == pytest.approx(
            level, abs=0.1 * (level * (1 - level)) ** 0.5
        )


def test_forecasts_allow_for_the_worst_dropping_out(cohort, answers):
    training, new = (
        cohort(1000, 8, seed).filter((MOTOR.shift(fill_value=0).cum_max() < 62).over(ID)) for seed in (0, 1)
    )
    model = Forecaster(["motor"]).fit(training)
    assert abs(answers(model, new, 0.5).filter(YEARS > 4.5)["error"].median()) < 0.7
    model.scorer_.corrections[0].shift[:] = 0
    assert answers(model, new, 0.5).filter(YEARS > 4.5)["error"].median() < -3


def test_noisier_groups_get_wider_intervals(cohort, answers):
    def mixed(seed):
        quiet, loud = cohort(300, seed=seed, noise=1), cohort(300, seed=seed + 1, noise=6)
        return pl.concat([quiet.with_columns(site=pl.lit("quiet")), loud.with_columns(site=pl.lit("loud"))])

    model, new = Forecaster(["memory"], covariates=["site"]).fit(mixed(0)), mixed(2)
    for site in ("quiet", "loud"):
        assert 0.91 < answers(model, new.filter(site=site))["covered"].mean() < 0.98


ODD = {
    "thirty people": lambda visits: visits.filter(ID % 100_000 < 30) if visits["participant_id"][0] == 0 else visits,
    "seen once": lambda visits: visits.with_columns(memory=pl.when(YEARS == 0).then("memory")),
    "mostly missing": lambda visits: visits.with_columns(
        pl.when(pl.col(name).hash() % 4 == 0).then(name) for name in BOTH
    ),
    "years are ages": lambda visits: visits.with_columns(YEARS + pl.col("age")),
    "far from 0": lambda visits: visits.with_columns(YEARS + 2015, MOTOR * 1e9 + 1e12),
    "skewed": lambda visits: visits.with_columns((MOTOR / 10).exp()),
    "outliers": lambda visits: visits.with_columns(MOTOR + 200 * (MOTOR.hash() % 40 == 0)),
    "one repeats the other": lambda visits: visits.with_columns(memory=2 * MOTOR),
    "steep": lambda visits: visits.with_columns(MOTOR + 80 * YEARS),
}


@pytest.mark.parametrize("change", ODD.values(), ids=ODD)
def test_odd_sources_converge_beat_the_last_value_and_are_covered(cohort, answers, change):
    model, new = Forecaster(BOTH).fit(change(cohort())), change(cohort(500, seed=1))
    assert model.converged_
    found = answers(model, new).filter(outcome="motor")
    assert 0.91 < found["covered"].mean() < 0.98
    shown = new.filter(YEARS - YEARS.min().over(ID) <= 1.5).drop_nulls("motor")
    found = found.join(shown.group_by(ID).agg(last=MOTOR.last()), "participant_id")
    assert found["error"].abs().mean() < (found["observed"] - found["last"]).abs().mean()


def test_a_steep_straight_course_is_not_bent_by_the_link(cohort, answers):
    errors = [
        answers(Forecaster(["motor"]).fit(change(cohort())), change(cohort(500, seed=1)))["error"].abs().mean()
        for change in (ODD["steep"], lambda visits: visits)
    ]
    assert errors[0] < 1.08 * errors[1]


@pytest.mark.parametrize(("people", "visits", "outcomes"), [(30, 4, 17), (25, 60, 1), (6, 2, 1)])
def test_extreme_shapes_converge(cohort, people, visits, outcomes):
    columns = {f"y{k}": cohort(people, visits, k)["motor"] for k in range(outcomes)}
    model = Forecaster(list(columns)).fit(table := cohort(people, visits).with_columns(**columns))
    assert model.converged_
    assert model.predict(table)["y0_forecast_upper"].is_finite().all()


def test_a_floor_with_ties_is_forecast_as_itself(cohort, answers):
    training, new = (cohort(seed=seed).with_columns(((MOTOR - 60) / 6).round().clip(0, 4)) for seed in (0, 1))
    found = answers(Forecaster(["motor"]).fit(training), new)
    assert (found["lower"].min(), found["upper"].max()) == (0, 4)
    assert (found["error"] == 0).mean() > 0.5


def test_a_group_is_not_given_the_course_of_another(cohort):
    is_kept = (pl.col("group") == "case") | (YEARS == 0)
    visits = cohort().with_columns(memory=pl.when(is_kept).then("memory"))
    model, first = Forecaster(BOTH, covariates=["group"]).fit(visits), visits.filter(YEARS == 0).reverse()
    found = model.forecast(first, first.with_columns(years=3.0)).join(first, "participant_id")
    is_withheld = (found["group"] == "control") & (found["outcome"] == "memory")
    assert (found["median"].is_null() == is_withheld).all()
    assert (found["reason"].str.contains("memory only in other groups").fill_null(False) == is_withheld).all()
    scores, is_control = model.predict(first), first["group"] == "control"
    assert (scores["memory_forecast"].is_null() == is_control).all()
    assert scores.filter(is_control)["flags"].str.contains("memory only in other groups").all()
    assert scores["motor_forecast"].null_count() == 0


def test_an_outcome_that_is_not_followed_is_named_and_gets_no_wild_trend(cohort):
    jitter = (pl.col("age").hash() % 20 / 1000).alias("jitter")
    visits = ODD["seen once"](cohort()).with_columns(YEARS + jitter)
    model = Forecaster(BOTH).fit(visits)
    assert "memory" in model.convergence_
    assert [name for name in model.summary()["parameter"] if "memory" in name] == ["level[memory]"]
    found = model.forecast(visits.filter(YEARS < 0.5), visits.filter(YEARS > 4.5))
    assert found.filter(outcome="motor")["flags"].count() == 0
    assert found.filter(outcome="memory")["flags"].str.contains("do not follow").sum() == 200
    assert found.filter(outcome="memory")["median"].mean() == pytest.approx(80, abs=1)


def test_a_search_cut_short_says_so(cohort, monkeypatch):
    monkeypatch.setattr(training, "climb", lambda posterior, start, *_: climb(posterior, start, (1,)))
    model = Forecaster(BOTH).fit(cohort())
    assert not model.converged_
    assert "did not reach" in model.convergence_


def test_a_clone_repeats_the_fit_from_shuffled_pandas_rows(model, cohort):
    again = clone(model).fit(cohort(400).sample(fraction=1, shuffle=True, seed=0).to_pandas())
    assert_frame_equal(pl.from_pandas(again.summary()), model.summary())
    assert_frame_equal(again.predict(cohort(5)), model.predict(cohort(5)))


def test_a_saved_model_forecasts_alike_and_holds_nobody_s_values(model, cohort, tmp_path):
    model.save(tmp_path)
    loaded = Forecaster.load(tmp_path)
    assert_frame_equal(loaded.predict(cohort(5)), model.predict(cohort(5)), check_exact=True)
    assert_frame_equal(loaded.summary(), model.summary())
    arrays = list(np.load(next(tmp_path.glob("*.npz"))).values())
    assert max(array.size for array in arrays) < 100
    stored = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(cohort(400).select(*BOTH, "age", "dose").to_numpy(), stored).any()


@pytest.mark.parametrize(
    ("settings", "change", "error", "message"),
    [
        ({"outcomes": "motor"}, {}, InputError, "list of column names"),
        ({"outcomes": ["gait"]}, {}, InputError, "no column 'gait'"),
        ({"lower_is_worse": ["gait"]}, {}, InputError, "not among the outcomes"),
        ({"years_ahead": -1}, {}, InputError, "years_ahead"),
        ({"limits": {"motor": 3}}, {}, InputError, "least and greatest"),
        ({"limits": {"gait": (0, 1)}}, {}, InputError, "not among the outcomes"),
        ({"limits": {"motor": (None, 50)}}, {}, InputError, "outside its limits"),
        ({}, {"motor": np.inf}, InputError, "infinite"),
        ({}, {"motor": "group"}, InputError, "convert it"),
        ({}, {"motor": 1.0}, UnsupportedDataError, "differs among too few"),
        ({}, {"motor": None}, UnsupportedDataError, "have outcome 'motor'"),
        ({}, {"years": 0.0}, UnsupportedDataError, "follow-up"),
        ({"covariates": ["age"]}, {"age": None}, UnsupportedDataError, "have covariate 'age'"),
        ({"covariates": ["age"]}, {"age": pl.col("dose").cast(pl.String)}, UnsupportedDataError, "is text"),
    ],
)
def test_refusals(cohort, settings, change, error, message):
    with pytest.raises(error, match=message):
        Forecaster(**{"outcomes": BOTH} | settings).fit(cohort(20).with_columns(**change))


def test_the_manual_s_example_runs():
    page, names = (Path(__file__).parents[3] / "docs/forecaster.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    motor = names["forecasts"].query("outcome == 'motor'")
    assert motor["median"].is_monotonic_increasing
    assert (motor["upper"] - motor["lower"]).is_monotonic_increasing
