"""The PPMI tables that describe people rather than examinations."""

import polars as pl

from nigra.synth.ppmi_download import Download, flag, month_text

SUBJECTS = "_Subject_Characteristics"
COHORT_CODES = {"patient": 1, "control": 2, "swedd": 3, "prodromal": 4}
COHORT_NAMES = {
    "patient": "Parkinson's Disease",
    "control": "Healthy Control",
    "swedd": "SWEDD",
    "prodromal": "Prodromal",
}
STATUSES = {"complete": "Complete", "withdrew": "Withdrew", "died": "Withdraw Deceased", "excluded": "Excluded"}


def write_subjects(download: Download, visits: pl.DataFrame) -> None:
    """Write status, demographics, education, ages, diagnosis and the end of participation."""
    people, cohort, outcome = download.people, pl.col("cohort"), pl.col("outcome")
    status = people.select(
        PATNO="source_id",
        COHORT=cohort.replace_strict(COHORT_CODES),
        COHORT_DEFINITION=cohort.replace_strict(COHORT_NAMES),
        ENROLL_DATE=pl.when("enrolled").then(month_text(pl.lit(0))),
        ENROLL_STATUS=outcome.replace_strict(STATUSES),
        STATUS_DATE=month_text(pl.col("last_month")),
        ENROLL_AGE=pl.when("enrolled").then(pl.col("baseline_age").round(1)),
        ENRLSRDC=flag(cohort == "patient"),
        ENRLHPSM=flag((cohort == "prodromal") & (pl.col("true_sleep") < 0)),
        ENRLRBD=flag((cohort == "prodromal") & (pl.col("true_sleep") >= 0)),
        **dict.fromkeys(("ENRLLRRK2", "ENRLSNCA", "ENRLGBA"), pl.lit(0)),
    )
    download.table(f"{SUBJECTS}/Participant_Status", status)
    screened = people.with_columns(label=pl.lit("SC"), month="screening_month")
    demographics = {
        "BIRTHDT": month_text(-(pl.col("baseline_age") * 12).round().cast(pl.Int64)),
        "SEX": flag(pl.col("sex") == "male"),
        "HANDED": 1 + flag(pl.col("person") % 10 == 9),
        **dict.fromkeys(("HISPLAT", "RAASIAN", "RABLACK", "RAHAWOPI", "RAINDALS", "RANOS", "RAWHITE"), pl.lit(0)),
        "RAUNKNOWN": pl.lit(1),
    }
    download.form(f"{SUBJECTS}/Demographics", "SCREEN", screened, demographics)
    download.form(f"{SUBJECTS}/Socio-Economics", "SOCIOECO", screened, {"EDUCYRS": pl.col("education")})
    age = (pl.col("baseline_age") + pl.col("month") / 12).round(1)
    ages = download.about(visits).select(PATNO="source_id", EVENT_ID="label", AGE_AT_VISIT=age)
    download.table(f"{SUBJECTS}/Age_at_visit", ages)
    excess = pl.col("true_right_excess")
    history = {
        "SXDT": month_text(pl.col("diagnosis_month") - 3 - (2 * pl.col("true_clock")).cast(pl.Int64)),
        "PDDXDT": month_text(pl.col("diagnosis_month")),
        "DXTREMOR": flag(pl.col("true_tremor") > 0.55),
        "DXRIGID": flag(pl.col("true_clock") > 6),
        "DXBRADY": pl.lit(1),
        "DXPOSINS": flag(pl.col("true_axial") > 2.2),
        "DXOTHSX": pl.lit(0),
        "DOMSIDE": pl.when(excess.abs() < 0.2).then(3).otherwise(1 + flag(excess > 0)),
    }
    download.form("Medical_History/PD_Diagnosis_History", "PDDXHIST", screened.drop_nulls("diagnosis_month"), history)
    ended = people.filter("enrolled").with_columns(label=pl.lit("FNL"), month="last_month")
    conclusion = {
        "COMPLT": flag(outcome == "complete"),
        "WDDT": pl.when(outcome != "complete").then(month_text(pl.col("month"))),
        **{name: flag(outcome == why) for name, why in (("WDDEATH", "died"), ("WDLTFU", "withdrew"))},
        **dict.fromkeys(("WDAE", "WDFAMILY", "WDBURDEN", "WDHEALTH", "WDOTHER"), pl.lit(0)),
    }
    download.form("Study_Enrollment/Conclusion_of_Study_Participation", "CONCL", ended, conclusion, dated=False)
