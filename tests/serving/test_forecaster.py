import numpy as np
import polars as pl
import pytest

from nigra.serving import training
from nigra.serving.planning import with_best_source
from nigra.serving.registry import Registry
from nigra.serving.report import forecaster
from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.scored import Scored


@pytest.fixture(scope="module")
def scored(study):
    workspace, snapshot = study
    training.train(workspace, ["forecaster"], {})
    registry = Registry(workspace)
    return Scored(snapshot, registry.load(registry.champion("forecaster")))


def recipe(snapshot, family="forecaster", **settings):
    return with_best_source(snapshot, family, settings, lambda plan: plan.recipe)


def test_the_recipe_extends_that_of_the_ltjmm(study):
    ours, theirs = recipe(study[1]), recipe(study[1], "ltjmm")
    assert ours.model.outcomes == [*theirs.model.outcomes, "mds_updrs_3", "moca"]
    assert ours.model.covariates == [*theirs.model.covariates, "cohort"]
    assert ours.selection.model_dump(exclude={"concepts"}) == theirs.selection.model_dump(exclude={"concepts"})
    assert ours.model.limits["moca"] == [0, 30]
    assert "moca" in ours.model.lower_is_worse


def test_settings_replace_the_defaults(study):
    model = recipe(study[1], outcomes=["gds"], cohorts=["patient"], years_ahead=2).model
    assert (model.outcomes, model.covariates, model.years_ahead) == (["gds"], ["baseline_age", "female"], 2)


def test_the_champion_forecasts_within_each_scale_and_uses_the_diagnosis(scored):
    visits = scored.visits
    assert visits["moca_forecast_upper"].max() == 30
    assert visits["mds_updrs_3_forecast_lower"].min() == 0
    first = visits.filter(pl.col("years") == 0, cohort="prodromal")
    at = first.select("participant_id", years=5.0)
    totals = [
        scored.bundle.forecast(first.with_columns(cohort=pl.lit(cohort)), at).filter(outcome="mds_updrs_total")
        for cohort in ("control", "patient")
    ]
    assert totals[1]["median"].mean() > totals[0]["median"].mean() + 5


def test_the_chapter(scored):
    changes, *plots = forecaster.exhibits(scored)
    assert [type(each) for each in plots] == [Plot] * 4
    assert "upsit" not in changes.frame["outcome"]
    rows = changes.frame.filter(outcome="mds_updrs_total").rows()
    by_group = {row[1]: float(row[-1].split()[0]) for row in rows}
    assert by_group["patient"] > by_group["control"]


def test_the_chapter_of_a_bare_source(grip_study):
    rng = np.random.default_rng(0)
    snapshot = grip_study(20, lambda person, year: rng.normal(person + year))
    bundle = training.fit(snapshot, "forecaster", {}).bundle
    assert bundle.model.converged_
    kinds = [type(each) for each in forecaster.exhibits(Scored(snapshot, bundle))]
    assert (kinds[0], set(kinds[1:])) == (Table, {Plot})
