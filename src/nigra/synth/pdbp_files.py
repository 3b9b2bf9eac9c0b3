"""A study as PDBP's query tool exports it: no dates, a list of drugs at each visit, and continuation rows."""

from pathlib import Path

import polars as pl

from nigra.synth import motor
from nigra.synth.draws import numbered
from nigra.synth.study import SCHEDULE, Study
from nigra.synth.truth import Truth, total

LABELS = {"BL": "Baseline"} | {label: f"{month} months" for label, month in SCHEDULE.items() if month % 6 == 0}
ELEMENTS = {
    "Part I: nM-EDL": "RcntCogImprmntScore HallucPsychosScore DrpssMoodScore AnxsMoodScore ApathyScore "
    "DopmnDysregSyndScore SleepProbScore DaytmSleepScore PainOthrSensScore UrnryProbScore ConstipProbScore "
    "LiteHeadStndngScore FatigueScore",
    "Part II: M-EDL": "SpeechScore SlivaDroolScore ChwngSwllwngScore EatingTskScore DressingScore HygieneScore "
    "HandwritingScore HobbieOthrActScore TurngBedScore TremorScore GttngOutBedScore WlkngBalanceScore FreezingScore",
    "Part III: Motor Examination": "FreeFlowSpeechScore FacialExprScore NeckRigidScore RUERigidScore LUERigidScore "
    "RLERigidScore LLERigidScore FingerTppngRteHndScore FingerTppngLftHndScore RteHndScore LftHndScore "
    "ProntSupnRtHndMvmtScr !PronatSupinLftHndMvmntScore !RteFtToeTppngScore LftFtToeTppngScore LegAgiltyRteLegScore "
    "LegAgiltyLftLegScore ArisingFrmChrScore GaitScore FreezingGaitScore PostrlStabltyScore PostureScore "
    "GlblSpontntyMvmntScore PostrlTremorRtHndScore PostrlTremrLftHndScore KineticTremrRtHndScore KineticTremrLftHndScr "
    "RestTremorAmpRUEScore RestTremorAmpLUEScore RestTremorAmpRLEScore RestTremorAmpLLEScore RestTremrAmpLipJawScr "
    "ConstncyRestTremrScore HoehnYahrStageScore",
}
PICK_LIST = {
    "levodopa": "Carbidopa/levodopa (Atamet, Sinemet)",
    "levodopa_cr": "Carbidopa/levodopa sustained release (Sinemet CR)",
    "stalevo": "Carbidopa/levodopa/entacapone (Stalevo)",
    "entacapone": "Entacapone (Comtan)",
    "pramipexole": "Pramipexole (Mirapex)",
    "ropinirole": "Ropinirole (Requip)",
    "rasagiline": "Rasagiline (Azilect)",
    "amantadine": "Amantadine (Symmetrel)",
    "trihexyphenidyl": "Trihexyphenidyl (Artane, Tremin)",
}
FREQUENCIES = {1: "QD", 2: "BID", 3: "TID", 4: "QID"}  # the form has none for five doses or more
MOCA_SECTIONS = {
    "VisuospatialExec": (1, 2, 3, 4, 5), "Naming": (6, 7, 8), "Digits": (9, 10), "Letters": (11,),
    "Serial7": (12,), "LangRepeat": (13,), "LangFluency": (14,), "Abstraction": (15,),
    "DelydRecall": (16, 17, 18, 19, 20), "Orient": (21, 22, 23, 24, 25, 26),
}  # fmt: skip
EPWORTH = "SittingReading WatchingTV SittingInactive PassengerInCar LyingDownToRest SittingTalking SittingLunchNoAlc"


def guid() -> pl.Expr:
    return "PDSYN" + pl.col("source_id")


def as_exported(truth: Truth) -> Truth:
    """The study's truth under PDBP's ids and labels, at the visits that it has. Not every concept is exported."""
    named = {"source": pl.lit("pdbp"), "source_id": guid()}
    label = pl.col("label").replace_strict(LABELS, default=None)
    people = truth.participants.filter("enrolled", source="ppmi")
    visits, observations = (
        table.filter(source="ppmi")
        .join(people.lazy(), "source_id", how="semi", maintain_order="left")
        .with_columns(label, **named)
        .drop_nulls("label")
        for table in (truth.visits.lazy(), truth.lazy_observations)
    )
    return Truth(people.with_columns(**named), visits.collect(), observations)


def write_pdbp(study: Study, folder: Path) -> None:
    """Write the forms that PDBP shares with the study, at its six-monthly visits."""
    people = study.people.filter("enrolled").select("person", "source_id", "cohort", "sex", "education", "baseline_age")

    def export(form: str, rows: pl.DataFrame, cells: dict[str, pl.Expr], is_record: pl.Expr | bool = True) -> None:
        rows = rows.filter(pl.col("label").is_in(list(LABELS))).join(people, on="person", maintain_order="left")
        months = (12 * pl.col("baseline_age")).round().cast(pl.Int64) + pl.col("month")
        required = {
            "VisitTypPDBP": pl.col("label").replace_strict(LABELS),
            "VisitDate": pl.lit(None, pl.String),
            "GUID": guid(),
            "AgeYrs": months // 12,
            "AgeVal": months,
        }
        keys = {"Study ID": pl.lit(1), "Dataset": pl.lit("Synthetic")}
        keys |= {f"{form}.Required Fields.{name}": value for name, value in required.items()}
        table = rows.select(
            **{name: pl.when(is_record).then(value) for name, value in keys.items()},
            **{f"{form}.{name}": value for name, value in cells.items()},
        )
        table.write_csv(folder / f"query_result_{form}_2026-03-02T10-15-00.csv")

    baseline, is_control = study.visits.filter(pl.col("label") == "BL"), pl.col("cohort") == "control"
    level = (
        pl.when(pl.col("education") <= 12)
        .then(pl.lit("High school graduate"))
        .otherwise(pl.lit("Some college, no degree"))
    )
    export(
        "Demographics",
        baseline,
        {"Demographics.GenderTypPDBP": pl.col("sex").str.to_titlecase(), "Demographics.EduLvlUSATypPDBP": level},
    )
    diagnosis = pl.col("cohort").replace_strict(
        {"patient": "Parkinson's disease", "control": None}, default="Other, specify"
    )
    examination = {
        "Neurological Examination.InclusnXclusnCntrlInd": is_control.replace_strict({True: "Control", False: "Case"}),
        "Neurological Examination.NeuroExamPrimaryDiagnos": diagnosis,
    }
    export("NeurologicalExam", baseline, examination)
    export("MDS_UPDRS", *_mds_updrs(study))
    sections = {f"MoCA.MOCA_{name}": total(f"moca_{n}" for n in items) for name, items in MOCA_SECTIONS.items()}
    uncapped = total(numbered("moca_", 26)) + (pl.col("education") <= 12)
    screened = study.forms["moca"].with_columns(pl.col("label").replace("SC", "BL"), pl.col("month").clip(0))
    export("MoCA", screened, sections | {"MoCA.MOCA_Total": uncapped})
    fraction = (pl.col("schwab_england") // 10 / 10).round(1)
    tenths = study.forms["schwab_england"].filter(pl.col("schwab_england") % 10 == 0)
    export("ModSchwabAndEnglandScale", tenths, {"Scale Score.UPDRStScaleSchEngDalLivScl": fraction})
    dozing = zip([*EPWORTH.split(), "DozingInTraffc"], numbered("epworth_", 8), strict=True)
    sleepiness = {f"ESS.ESS_{name}": pl.col(item) for name, item in dozing}
    export(
        "EpworthSleepinessScale",
        study.forms["epworth"],
        sleepiness | {"ESS.ESS_TotalScore": total(numbered("epworth_", 8))},
    )
    export("UnivOfPennSmellIdenTest", study.forms["upsit"], {"UPSIT.UPennSITTotal": total(numbered("upsit_", 40))})
    export("PriorAndConcomitantMeds", *_medications(study), pl.struct("person", "label").is_first_distinct())


def _mds_updrs(study: Study) -> tuple[pl.DataFrame, dict[str, pl.Expr]]:
    """All parts are in one row, so a visit with two exams repeats Parts I and II."""
    rows = study.forms["part_3"]
    for part in ("part_1", "part_2"):
        rows = rows.join(study.forms[part].drop("month"), on=["person", "label"], how="left", maintain_order="left")
    items = (motor.PART_1, motor.PART_2, [*motor.PART_3, "hoehn_yahr"])
    cells = {
        f"{group}.{name[1:] if name[0] == '!' else f'MDSUPDRS{name}'}": pl.col(item).cast(pl.Int16).fill_null(555)
        if "III" in group
        else pl.col(item)
        for (group, names), part in zip(ELEMENTS.items(), items, strict=True)
        for name, item in zip(names.split(), part, strict=True)
    }
    state, group = pl.col("med_state"), "Part III: Motor Examination"
    cells[f"{group}.MDSUPDRSPtntPrknsnMedInd"] = state.replace_strict({"untreated": "No"}, default="Yes")
    cells[f"{group}.MDSUPDRSPtClinStatePrknsnMdInd"] = state.replace_strict({"on": "ON", "off": "OFF"}, default=None)
    return rows, cells


def _medications(study: Study) -> tuple[pl.DataFrame, dict[str, pl.Expr]]:
    month = pl.col("month")
    taken = study.visits.filter(pl.col("ledd") > 0).join(study.drugs, on="person")
    taken = taken.filter(pl.col("start") <= month, (month < pl.col("until")).fill_null(True))
    rows = pl.concat([taken, study.visits.filter(ledd=0)], how="diagonal").sort("person", "month", "drug")
    mg, is_paired = pl.col("strength") * pl.col("units"), pl.col("drug").str.starts_with("levodopa")
    elements = {
        "MedctnPriorConcomPD": pl.col("drug").replace_strict(PICK_LIST, default=None),
        "MedctnPriorConcomDoseMsrTxt": pl.when(is_paired)
        .then(pl.format("{}/{}", mg / 4, mg))
        .otherwise(mg.cast(pl.String)),
        "MedctnPriorConcomDoseUoM": pl.when(pl.col("drug").is_not_null()).then(pl.lit("mg")),
        "MedctnPriorConcomFreqTxt": pl.when(pl.col("times").is_not_null()).then(
            pl.col("times").replace_strict(FREQUENCIES, default="Other, specify")
        ),
    }
    return rows, {f"Parkinson's Disease Medications.{name}": value for name, value in elements.items()}
