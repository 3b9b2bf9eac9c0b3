"""The cohort against published figures. docs/synthetic-data.md names their sources."""

import polars as pl
import pytest

from nigra.synth import simulate

# Mean and SD at baseline (Table 2 of the LTJMM-H paper, with SD = SE x the root of n).
BASELINE = {
    "patient": {
        "age": (61.57, 9.7), "mds_updrs_total": (32.52, 13.5), "tremor": (0.50, 0.41), "pigd": (0.23, 0.20),
        "upsit": (22.29, 8.3), "hvlt_recall": (24.47, 5.0), "benton": (12.78, 2.1), "gds": (2.32, 2.5),
        "stai": (65.25, 18.3), "scopa_aut": (12.55, 9.3), "rbdsq": (4.50, 2.9), "csf_abeta42": (370.8, 100),
        "csf_alpha_synuclein": (1848, 790), "csf_total_tau": (44.8, 18.5), "csf_phospho_tau": (15.74, 10.2),
    },
    "prodromal": {
        "age": (68.75, 5.8), "mds_updrs_total": (12.32, 7.9), "tremor": (0.08, 0.16), "pigd": (0.10, 0.16),
        "upsit": (17.18, 6.6), "hvlt_recall": (21.79, 5.3), "benton": (11.97, 2.3), "scopa_aut": (15.50, 9.8),
        "rbdsq": (7.54, 3.8),
    },
    "control": {
        "age": (60.79, 11.3), "mds_updrs_total": (4.63, 4.5), "tremor": (0.03, 0.14), "pigd": (0.02, 0.14),
        "upsit": (33.89, 5.1), "hvlt_recall": (26.02, 4.5), "benton": (13.14, 2.0), "gds": (1.29, 2.1),
        "stai": (57.08, 14.0), "scopa_aut": (8.10, 7.3), "rbdsq": (2.86, 2.4), "csf_abeta42": (377.6, 113),
        "csf_alpha_synuclein": (2201, 1087), "csf_total_tau": (52.48, 27.1), "csf_phospho_tau": (18.22, 11.7),
    },
}  # fmt: skip
SLOPES = {"mds_updrs_total": 4.7, "mds_updrs_1": 0.92, "mds_updrs_2": 0.99, "mds_updrs_3": 2.4}


@pytest.fixture(scope="module")
def cohort():
    return simulate(5000, seed=1)


@pytest.fixture(scope="module")
def scores(cohort):
    concepts = [*BASELINE["patient"], *SLOPES]
    rows = cohort.lazy_observations.filter(pl.col("concept").is_in(concepts)).collect()
    people = cohort.participants.filter("enrolled", source="ppmi")
    return rows.join(cohort.visits, on=["source", "source_id", "label"]).join(people, on=["source", "source_id"])


@pytest.fixture(scope="module")
def unmedicated(scores):
    return scores.filter(pl.col("med_state").ne_missing("on"), pl.col("years") <= 5.1, cohort="patient")


@pytest.fixture(scope="module")
def patients(cohort):
    return cohort.participants.filter("enrolled", source="ppmi", cohort="patient")


def at_baseline(scores, group, concept):
    rows = scores.filter(cohort=group, label="BL", concept="mds_updrs_1" if concept == "age" else concept)
    return rows["age" if concept == "age" else "value"]


@pytest.mark.parametrize(("group", "concept"), [(group, concept) for group in BASELINE for concept in BASELINE[group]])
def test_baseline_mean_is_within_a_fifth_of_an_sd(scores, group, concept):
    mean, sd = BASELINE[group][concept]
    assert at_baseline(scores, group, concept).mean() == pytest.approx(mean, abs=sd / 5)


@pytest.mark.parametrize("concept", BASELINE["patient"])
def test_patients_differ_as_much_as_published(scores, concept):
    assert at_baseline(scores, "patient", concept).std() == pytest.approx(BASELINE["patient"][concept][1], rel=0.25)


@pytest.mark.parametrize("concept", SLOPES)
def test_yearly_slope(unmedicated, concept):
    years, value = (pl.col(name) - pl.col(name).mean().over("source_id") for name in ("years", "value"))
    slope = unmedicated.filter(concept=concept).select((years * value).sum() / (years**2).sum()).item()
    assert slope == pytest.approx(SLOPES[concept], rel=0.15)


def test_a_years_change_is_as_noisy_as_published(unmedicated):
    yearly = unmedicated.filter(pl.col("label").is_in(["BL", "V04", "V06", "V08", "V10", "V12"]))
    steps = yearly.filter(concept="mds_updrs_total").sort("years")
    steps = steps.select(pl.col("years", "value").diff().over("source_id"))
    assert steps.filter(pl.col("years") < 1.5)["value"].std() == pytest.approx(11.6, rel=0.15)


def test_retention_at_year_five(patients):
    assert (patients["true_exit_years"] >= 5).mean() == pytest.approx(358 / 423, abs=0.03)


def test_time_to_therapy(patients):
    start = patients.filter(pl.col("true_exit_years") >= 2)["treatment_start_years"].fill_null(99)
    assert (start <= 1).mean() == pytest.approx(0.55, abs=0.05)
    assert (start.filter(start > 1) <= 2).mean() == pytest.approx(0.42, abs=0.06)


def test_on_benefit_near_a_gram_a_day(scores):
    exams = scores.filter(pl.col("ledd").is_between(750, 1250), concept="mds_updrs_3")
    pairs = exams.pivot("med_state", index=["source_id", "label"], values="value").drop_nulls()
    assert 1 - pairs["on"].mean() / pairs["off"].mean() == pytest.approx(14.07 / 30.64, abs=0.05)


@pytest.mark.parametrize(
    ("first", "second", "published"),
    [("csf_total_tau", "csf_alpha_synuclein", 0.74), ("pigd", "mds_updrs_total", 0.71), ("gds", "stai", 0.62)],
)
def test_rank_correlation(scores, first, second, published):
    rows = scores.filter(pl.col("med_state").ne_missing("on"), pl.col("concept").is_in([first, second]))
    wide = rows.pivot("concept", index=["source_id", "label"], values="value").drop_nulls()
    assert wide.select(pl.corr(first, second, method="spearman")).item() == pytest.approx(published, abs=0.12)


def test_clinic_doses_rise_faster_in_the_young_and_in_those_with_little_tremor(cohort):
    rows = cohort.visits.filter(source="clinic").join(cohort.participants, on=["source", "source_id"])
    rows = rows.filter((pl.col("years") - pl.col("treatment_start_years")).is_between(4, 5))
    assert rows.select(pl.corr("ledd", "baseline_age")).item() < -0.05
    assert rows.select(pl.corr("ledd", "true_tremor")).item() < -0.1
    assert rows.select(pl.corr("ledd", "true_clock")).item() > 0.1
