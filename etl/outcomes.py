"""The seven clinical outcomes by which Severson and colleagues judge disease states."""

import polars as pl

from nigra.etl.tables import Cohort

OUTCOMES = {
    "dyskinesia": "MDS-UPDRS 4.1 and 4.2 are both above 2",
    "motor_fluctuations": "MDS-UPDRS 4.3 is above 2",
    "fluctuation_impact": "MDS-UPDRS 4.4 is above 2",
    "hoehn_yahr_above_3": "The Hoehn and Yahr stage is above 3 in any exam of the visit",
    "mci": "Mild cognitive impairment, with impairment recorded again 6 to 18 months later",
    "dementia": "Dementia, recorded again 6 to 18 months later",
    "death": "The last visit of someone who died",
}
CONCEPTS = ("mds_updrs_4_1", "mds_updrs_4_2", "mds_updrs_4_3", "mds_updrs_4_4", "hoehn_yahr", "cognitive_state")
_MCI, _DEMENTIA = 2, 3


def clinical_outcomes(cohort: Cohort) -> pl.DataFrame:
    """Each `visit_id` with OUTCOMES, null where not assessed. Three look ahead, so none may feed a model."""
    observed = cohort.observed(CONCEPTS)
    worst = observed.pivot(
        "concept", on_columns=list(CONCEPTS), index="visit_id", values="value", aggregate_function="max"
    )
    visits = (
        cohort.visits.select("visit_id", "participant_id", "years")
        .join(cohort.participants.select("participant_id", "died"), "participant_id")
        .join(worst, "visit_id", how="left")
    )
    rated = visits.select("visit_id", "participant_id", "years", "cognitive_state").drop_nulls()
    repeats = (
        rated.join(rated, "participant_id", suffix="_later")
        .filter((pl.col("years_later") - pl.col("years")).is_between(0.5, 1.5))
        .group_by("visit_id")
        .agg(again=pl.col("cognitive_state_later").max())
    )
    is_last = pl.col("years") == pl.col("years").max().over("participant_id")
    state, again = pl.col("cognitive_state"), pl.col("again")
    return (
        visits.join(repeats, "visit_id", how="left")
        .sort("participant_id", "years")
        .select(
            "visit_id",
            dyskinesia=(pl.col("mds_updrs_4_1") > 2) & (pl.col("mds_updrs_4_2") > 2),
            motor_fluctuations=pl.col("mds_updrs_4_3") > 2,
            fluctuation_impact=pl.col("mds_updrs_4_4") > 2,
            hoehn_yahr_above_3=pl.col("hoehn_yahr") > 3,
            mci=(state == _MCI) & (again >= _MCI),
            dementia=(state == _DEMENTIA) & (again == _DEMENTIA),
            death=pl.when(pl.col("died").is_not_null()).then(pl.col("died") & is_last),
        )
    )
