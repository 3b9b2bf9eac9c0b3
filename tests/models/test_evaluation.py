from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import integrate, stats
from sklearn.base import BaseEstimator

from nigra.errors import ConvergenceError, InputError
from nigra.models import IRTLED, LTJMM, Forecaster, ProgressiveHMM
from nigra.models.bands import bands
from nigra.models.evaluation import backtest, compare, cross_validate, summarise
from nigra.models.evaluation.crps import LEVELS, crps
from nigra.models.hmm.forecasting import mixture_quantiles

KEYS = ["participant_id", "origin", "years", "outcome", "method"]
FORECAST = ["median", "lower", "upper"]


def cohort(seed, people=120, visits=6):
    """Straight lines with noise, at uneven times and with gaps."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(visits)
    years = np.tile(np.arange(visits), people) * rng.uniform(0.8, 1.3, people)[person]
    table = {"participant_id": [f"P{each}" for each in person], "years": years}
    for name, unit in (("a", 1), ("b", 100)):
        level, slope = rng.normal(10, 2, people)[person], rng.normal(1, 0.4, people)[person]
        values = unit * rng.normal(level + slope * years, 0.7)
        table[name] = np.where(rng.random(len(years)) < 0.1, np.nan, values)
    return pl.DataFrame(table, nan_to_null=True)


def split(visits, num_tested=40):
    is_tested = pl.col("participant_id").is_in([f"P{each}" for each in range(num_tested)])
    return visits.filter(~is_tested), visits.filter(is_tested)


class Spy(BaseEstimator):
    """Forecasts N(`centre`, 1) for the outcome a, and records all that it is shown."""

    calls: ClassVar[list] = []

    def __init__(self, centre=0.0, converges=True):
        self.centre, self.converges = centre, converges

    def fit(self, visits):
        self.trained_on_, self.converged_, self.convergence_ = visits, self.converges, "It gave up."
        return self

    def forecast(self, visits, at, quantiles=()):
        if len(quantiles):
            self.calls.append((self.trained_on_, visits, at))
        levels = {name: self.centre + stats.norm.ppf(level) for name, level in bands(quantiles).items()}
        return at.with_columns(outcome=pl.lit("a"), **levels)


@pytest.mark.parametrize(
    "distribution", [stats.norm(3, 2), stats.lognorm(0.6), stats.t(4), stats.gamma(2)], ids=lambda each: each.dist.name
)
def test_crps_is_the_integral_that_defines_it(distribution):
    observed = distribution.ppf([0.01, 0.2, 0.5, 0.7, 0.97])
    low, high = distribution.ppf([1e-9, 1 - 1e-9])
    exact = [
        integrate.quad(lambda x: distribution.cdf(x) ** 2, low, value)[0]
        + integrate.quad(lambda x: distribution.sf(x) ** 2, value, high)[0]
        for value in observed
    ]
    quantiles = np.tile(distribution.ppf(list(LEVELS.values())), (len(observed), 1))
    np.testing.assert_allclose(crps(quantiles, observed), exact, rtol=0.02)


def test_the_quantiles_of_a_mixture_invert_its_distribution():
    rng, levels = np.random.default_rng(0), np.array(list(LEVELS.values()))
    weights, means = rng.dirichlet(np.full(5, 0.2), 300), rng.normal(0, 8, (300, 5, 2))
    sds = rng.lognormal(0, 1, means.shape)
    found = mixture_quantiles(weights, means, sds**2, levels)
    reached = np.einsum("rc,rcmq->rmq", weights, stats.norm.cdf(found[:, None], means[..., None], sds[..., None]))
    np.testing.assert_allclose(reached, np.broadcast_to(levels, reached.shape), atol=1e-5)


def test_no_test_person_reaches_a_fit_and_no_later_visit_reaches_a_forecast():
    visits = cohort(0, people=30).with_columns(who="participant_id", treatment_start_years=2.5)
    visits = pl.concat([visits, visits.head(2)])  # two visits at one time are shown together
    Spy.calls.clear()
    forecasts = cross_validate(Spy(), visits.sample(fraction=1, shuffle=True, seed=0))
    tested = set()
    for trained_on, shown, at in Spy.calls:
        tested |= set(shown["who"])
        assert not set(trained_on["who"]) & set(shown["who"])
        assert at.columns == ["participant_id", "years"]
        last = shown.group_by("participant_id").agg(pl.col("who").n_unique(), origin=pl.col("years").max())
        assert set(last["who"]) == {1}
        assert at.join(last, "participant_id").select((pl.col("years") > pl.col("origin")).all()).item()
        starts = shown.join(last, "participant_id")
        assert (starts["treatment_start_years"].is_null() == (starts["origin"] < 2.5)).all()
    assert tested == set(visits["who"]) == set(forecasts["participant_id"])


@pytest.mark.parametrize(
    "model",
    [
        LTJMM(["a", "b"], method="laplace", draws=100),
        ProgressiveHMM(["a", "b"], dose=None, num_states=3, step_years=1),
        Forecaster(["a", "b"]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_forecast_ignores_later_visits_and_other_test_people(model):
    training, test = split(cohort(1))
    model.fit(training)
    is_changed = (pl.col("participant_id") != "P0") | (pl.int_range(pl.len()).over("participant_id") >= 2)
    changed = test.with_columns(pl.when(is_changed).then(pl.col(name) * 3).otherwise(name).alias(name) for name in "ab")
    before, after = (backtest(model, training, each, shown=[1, 2]) for each in (test, changed))
    assert set(before["method"]) == {"model", "last value", "mixed model"}
    assert not before.select(FORECAST).equals(after.select(FORECAST))
    assert_frame_equal(*(each.filter(participant_id="P0").select(*KEYS, *FORECAST) for each in (before, after)))
    levels = model.forecast(test, test.tail(3).with_columns(pl.col("years") + 9), [0.025, 0.3, 0.5])
    np.testing.assert_allclose(levels.select("quantile_0.025", "quantile_0.5"), levels.select("lower", "median"))
    assert levels["quantile_0.3"].is_between(levels["lower"], levels["median"], closed="none").all()


def test_a_dose_is_forecast_only_once_treatment_is_known_to_have_begun():
    visits = pl.DataFrame(
        {"participant_id": np.arange(12).repeat(4), "years": [0.0, 1.0, 2.0, 3.0] * 12, "ledd": np.arange(48.0) + 400}
    ).with_columns(
        *(pl.lit(1.0).alias(f"updrs_{item}") for item in range(18, 32)),
        age=60 + pl.col("years"),
        treatment_start_years=0.5,
        ledd=pl.when(pl.col("years") > 0).then("ledd").otherwise(0),
    )
    forecasts = backtest(IRTLED.published(), visits.head(24), visits.tail(24))
    assert forecasts.select("origin", "outcome").unique().rows() == [(1.0, "ledd")]


def test_the_summary_is_the_plain_average():
    training, test = split(cohort(2))
    forecasts = backtest(LTJMM(["a", "b"], method="laplace", draws=100).fit(training), training, test.to_pandas())
    assert isinstance(forecasts, pd.DataFrame)
    table = summarise(forecasts).set_index(["outcome", "horizon", "method"]).sort_index()
    forecasts["error"] = (forecasts["observed"] - forecasts["median"]).abs()
    for method, rows in forecasts.groupby("method"):
        errors = rows.groupby("outcome")["error"].mean()
        assert table.loc[("all", "all", method), "error"] == pytest.approx(
            (errors / training.to_pandas()[["a", "b"]].std()).mean()
        )
        far = rows[(rows["outcome"] == "b") & (rows["years"] - rows["origin"]).between(2.1, 5.1)]
        row = table.loc[("b", "2 to 5 years", method)]
        assert (row["people"], row["forecasts"]) == (far["participant_id"].nunique(), len(far))
        assert row["crps_lower"] < row["crps"] == pytest.approx(far["crps"].mean())
        assert row["coverage"] == pytest.approx(far["observed"].between(far["lower"], far["upper"]).mean())
    overall = table.xs(("all", "all"))
    assert overall.loc["mixed model", "coverage_lower"] < 0.95 < overall.loc["mixed model", "coverage_upper"]
    assert overall.loc["mixed model", "crps"] < 0.6 * overall.loc["last value", "crps"]


def test_intervals_hold_the_truth_though_a_persons_errors_go_together():
    rng, people, held = np.random.default_rng(3), 25, []
    rows = pl.DataFrame({"participant_id": np.arange(people).repeat(8), "years": np.tile(np.arange(1.0, 9), people)})
    rows = rows.with_columns(outcome=pl.lit("a"), method=pl.lit("model"), origin=0.0, observed=0.0, sd=1.0, crps=5.0)
    rows = rows.with_columns(median=0.0, lower=0.0, upper=0.0)
    for _ in range(400):
        noise = rng.normal(size=people).repeat(8) + rng.normal(0, 0.3, rows.height)
        row = compare(rows.with_columns(pl.col("crps") + noise), rows).row(0, named=True)
        held.append(row["difference_lower"] < 0 < row["difference_upper"])
    assert 0.92 < np.mean(held) < 0.98


def test_a_few_hits_in_a_row_do_not_prove_full_coverage():
    rows = pl.DataFrame({"participant_id": range(10)}).with_columns(outcome=pl.lit("a"), method=pl.lit("model"))
    rows = rows.with_columns(origin=0.0, years=1.0, observed=0.0, median=0.0, lower=-1.0, upper=1.0, crps=1.0, sd=1.0)
    row = summarise(rows).row(0, named=True)
    assert (row["coverage_lower"], row["coverage"], row["coverage_upper"]) == (pytest.approx(0.025**0.1), 1, 1)


def test_two_models_are_compared_only_on_what_both_answered():
    training, test = split(cohort(4))
    good, bad = (backtest(Spy(centre).fit(training), training, test) for centre in (13, 30))
    row = compare(bad, good.filter(pl.col("origin") == 0)).row(0, named=True)
    assert row["forecasts"] == good.filter(origin=0, method="model").height
    assert row["difference_lower"] > 0
    assert compare(bad, good.filter(pl.col("participant_id").is_in(["P1", "P2", "P3", "P4"]))).is_empty()


def test_people_with_one_visit_give_an_empty_result():
    training, test = split(cohort(5))
    forecasts = backtest(Spy().fit(training), training, test.unique("participant_id"))
    assert forecasts.is_empty()
    assert summarise(forecasts).is_empty()


def test_what_cannot_be_a_fair_test_is_refused():
    visits = cohort(6, people=10)
    with pytest.raises(InputError, match="split by person"):
        backtest(Spy().fit(visits), visits.head(33), visits.tail(27))
    with pytest.raises(InputError, match="folds"):
        cross_validate(Spy(), visits, folds=11)
    with pytest.raises(ConvergenceError, match="gave up"):
        cross_validate(Spy(converges=False), visits)


def test_the_last_value_has_its_known_error_on_pbcseq(reference):
    visits = pl.read_csv(reference / "data/public/pbcseq.csv", infer_schema_length=None)
    outcomes = ["bili", "albumin", "protime", "platelet"]
    visits = visits.with_columns(pl.col("bili", "protime").log(), participant_id="id", years=pl.col("day") / 365.25)
    training, test = visits.filter(pl.col("id") % 5 != 0), visits.filter(pl.col("id") % 5 == 0)
    model = LTJMM(outcomes, lower_is_worse=["albumin", "platelet"], covariates=["age"], method="laplace").fit(training)
    table = summarise(backtest(model, training, test, shown=[2])).filter(outcome="all", horizon="all")
    errors = dict(table.select("method", "error").rows())
    assert errors["last value"] == pytest.approx(0.828, abs=0.002)
    assert errors["model"] == pytest.approx(0.597, abs=0.02)
