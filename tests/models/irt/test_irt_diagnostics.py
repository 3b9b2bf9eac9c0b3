import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.cluster.hierarchy import linkage
from scipy.stats import chi2, linregress, ttest_rel

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import IRTLED
from nigra.models.irt import dose_checks
from nigra.models.irt.exams import NONTREMOR_ITEMS, TREMOR_ITEMS
from nigra.models.irt.item_patterns import item_curves, rating_shares, residual_correlations
from nigra.models.irt.progression import serial_severities, severities_by_period, untreated_exams
from nigra.models.irt.structure import item_clusters, principal_components

ITEMS = [*TREMOR_ITEMS, *NONTREMOR_ITEMS]


@pytest.fixture(scope="module")
def exams(published):
    return published.simulate(3000, months=[1], seed=2).filter(years=0)


def test_components_are_the_eigenvectors_of_the_correlations(exams):
    loadings, scores = principal_components(exams, ITEMS)
    sizes = np.linalg.eigvalsh(np.corrcoef(exams.select(ITEMS).to_numpy().T))[::-1]
    assert loadings.filter(item=ITEMS[0])["explained"].to_numpy() == pytest.approx(sizes / len(ITEMS))
    for component, score in enumerate(scores, 1):
        expected = [np.corrcoef(exams[name], score)[0, 1] for name in ITEMS]
        assert loadings.filter(component=component)["loading"].to_list() == pytest.approx(expected)
        assert score.std() == pytest.approx(1)
    assert loadings.filter(pl.col("loading") > 0.5, component=2)["item"].to_list() == [*TREMOR_ITEMS]


def test_clusters_split_tremor_from_the_rest(exams):
    merges = item_clusters(exams, ITEMS)
    assert merges["distance"].to_numpy() == pytest.approx(
        linkage(exams.select(ITEMS).to_numpy().T, "average", "correlation")[:, 2]
    )
    assert {frozenset(side) for side in merges.row(-1)[:2]} == {frozenset(TREMOR_ITEMS), frozenset(NONTREMOR_ITEMS)}


def test_structure_uses_complete_exams_and_items_that_vary(exams):
    gap = pl.when(pl.col("participant_id") >= 100).then("updrs_22")
    loadings, scores = principal_components(exams.with_columns(gap, updrs_18=1).drop("updrs_19"), ITEMS)
    assert scores.height == 2900
    assert set(loadings["item"]) == set(ITEMS) - {"updrs_18", "updrs_19"}
    for few in (exams.head(19), exams.head(0)):
        with pytest.raises(UnsupportedDataError, match="complete exams"):
            item_clusters(few, ITEMS)
    with pytest.raises(InputError, match="outside its scale"):
        principal_components(exams.with_columns(updrs_18=9), ITEMS)


@pytest.mark.parametrize("dimension", ["tremor", "nontremor"])
def test_curves_and_shares_agree_with_the_true_model(published, exams, dimension):
    model = published.dimensions_[dimension]
    curves = item_curves(model, exams).filter(pl.col("exams") > 50)
    assert (curves["observed"] - curves["expected"]).abs().max() < 0.2
    shares = rating_shares(model, exams)
    assert shares.group_by("item").agg(pl.sum("expected"))["expected"].to_numpy() == pytest.approx(1)
    assert shares["observed"].is_between(shares["lower"], shares["upper"]).mean() > 0.88


def test_curves_and_shares_show_a_misfitting_item(published, exams):
    model, shuffled = published.dimensions_["nontremor"], exams.with_columns(pl.col("updrs_18").shuffle(0))
    curve = item_curves(model, shuffled).filter(pl.col("exams") > 50, item="updrs_18")
    assert np.ptp(curve["observed"].to_numpy()) < np.ptp(curve["expected"].to_numpy()) / 3
    shares = rating_shares(model, exams.with_columns(pl.col("updrs_18").clip(1))).filter(item="updrs_18")
    assert shares["observed"][0] == 0 < shares["lower"][0]


def test_residual_correlations_find_a_shared_cause(published, exams):
    assert residual_correlations(published, exams)["correlation"].max() < 0.08
    gap = pl.when(pl.col("participant_id") % 3 > 0).then("updrs_18")
    pairs = residual_correlations(published, exams.with_columns(updrs_19=gap).drop("updrs_30"))
    first, second, highest = pairs.drop_nulls().sort("correlation").row(-1)
    assert (first, second) == ("updrs_18", "updrs_19")
    assert highest > 0.8
    assert pairs["correlation"].null_count() == len(ITEMS) - 1


def test_predictions_see_the_exam_and_no_dose(fitted, cohort):
    predictions = dose_checks.dose_predictions(fitted, cohort.sample(fraction=1, shuffle=True, seed=0))
    doses, exams = cohort.filter(pl.col("ledd") > 0), cohort.filter(ledd=0)
    columns = ["participant_id", "years", "median", "lower", "upper"]
    assert_frame_equal(predictions.select(columns), fitted.forecast(exams, doses).select(columns))
    scores, first = fitted.predict(exams).row(0, named=True), predictions.filter(participant_id=0)
    severities = scores["tremor_severity_mean"], scores["nontremor_severity_mean"]
    assert first["typical"].to_numpy() == pytest.approx(
        fitted.typical_dose(exams["age"][0], *severities, first["months"])
    )
    accuracy = dose_checks.dose_accuracy(predictions).row(0, named=True)
    assert accuracy["r_squared"] == pytest.approx(linregress(predictions["typical"], doses["ledd"]).rvalue ** 2)
    assert accuracy["coverage"] == pytest.approx(0.95, abs=0.02)


def test_the_three_models_compare_by_likelihood_ratio(fitted, cohort):
    table = dose_checks.likelihood_ratios(dose_checks.paper_models(fitted, cohort))
    assert table["objective"][2] == pytest.approx(fitted.metrics()["dose_objective"])
    assert table["p_value"][0] is None
    assert table["p_value"][1:].log().to_numpy() == pytest.approx(chi2.logsf(-table["objective"].diff()[1:], 2))


def test_the_predictive_check_passes_the_true_model_and_fails_a_wrong_one(published):
    def inside(visits):
        check = dose_checks.visual_predictive_check(published, visits, replicates=100)
        return check["observed"].is_between(check["lower"], check["upper"]).mean()

    cohorts = [published.simulate(200, months=[3, 24, 60, 96], seed=seed) for seed in range(12)]
    assert 0.88 < np.mean([inside(visits) for visits in cohorts]) < 0.99
    assert inside(cohorts[0].with_columns(pl.col("ledd") * 1.3)) < 0.4


def test_dose_checks_need_doses(fitted, cohort):
    exams = cohort.filter(ledd=0)
    for check in (
        lambda: dose_checks.dose_predictions(fitted, exams),
        lambda: dose_checks.visual_predictive_check(IRTLED().fit(exams), cohort),
        lambda: dose_checks.likelihood_ratios(dose_checks.paper_models(fitted, exams)),
    ):
        with pytest.raises(UnsupportedDataError):
            check()


def test_periods_count_from_the_start_of_treatment(published, patient, exam):
    visits = patient(*(exam | {"years": years} for years in (9.0, 2.0, 1.0, 2.01, 0.5)), {"years": 3.5, "ledd": 300.0})
    already_treated = patient(participant_id="b", treatment_start_years=-1.0)
    visits = pl.concat([visits, already_treated])
    assert untreated_exams(published, visits).select("participant_id", "years").rows() == [("a", 1.0)]
    rows = serial_severities(published, visits).filter(dimension="tremor").select("years", "period").rows()
    assert rows == [(1.0, "untreated"), (2.0, "0-1"), (2.01, "1-2"), (9.0, "4+")]
    assert severities_by_period(published, visits)["p_value"].null_count() == 8


def test_change_is_tested_within_people(published, exams):
    before = exams.head(60)
    after = before.head(40).with_columns((pl.col("updrs_22") + pl.col("updrs_18")).clip(0, 20), years=2.5, ledd=500.0)
    visits = pl.concat([before, after, after.head(5).with_columns(years=2.7)])
    row = severities_by_period(published, visits).filter(dimension="nontremor", period="2-3").row(0, named=True)
    test = ttest_rel(*(published.predict(rows)["nontremor_severity"] for rows in (after, before.head(40))))
    assert row["people"] == 40
    assert [row["lower"], row["upper"]] == pytest.approx(test.confidence_interval())
    assert np.log(row["p_value"]) == pytest.approx(np.log(test.pvalue))


@pytest.mark.parametrize(
    "diagnostic",
    [
        untreated_exams,
        severities_by_period,
        dose_checks.visual_predictive_check,
        lambda model, visits: residual_correlations(model, untreated_exams(model, visits)),
        lambda model, visits: rating_shares(model.dimensions_["tremor"], visits),
    ],
)
def test_pandas_and_row_order_change_nothing(fitted, cohort, diagnostic):
    result = diagnostic(fitted, cohort.to_pandas().sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(result.reset_index(drop=True), diagnostic(fitted, cohort).to_pandas())
