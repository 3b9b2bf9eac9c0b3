"""The study as a PPMI download in the current layout, with the everyday mess of one."""

from pathlib import Path

import polars as pl
import polars.selectors as cs
from numpy.random import Generator

from nigra.synth import motor
from nigra.synth.draws import chance
from nigra.synth.nonmotor import ABETA_LIMIT
from nigra.synth.ppmi_download import Download, flag, month_text
from nigra.synth.ppmi_forms import MOTOR, PART_3, pages, renamed
from nigra.synth.ppmi_subjects import COHORT_NAMES, write_subjects
from nigra.synth.study import Study
from nigra.synth.therapy import COMT_RATIOS, FACTORS
from nigra.synth.truth import total

ASSAYS = {
    "csf_alpha_synuclein": "CSF Alpha-synuclein",
    "csf_abeta42": "ABeta 1-42",
    "csf_total_tau": "tTau",
    "csf_phospho_tau": "pTau",
}
DRUG_NAMES = {
    "levodopa": ["Carbidopa/Levodopa", "SINEMET", "carbidopa/levodopa 25/100", "Sinemet 25/100"],
    "levodopa_cr": ["Sinemet CR", "CARBIDOPA/LEVODOPA CR", "sinemet cr 50/200"],
    "stalevo": ["Stalevo", "STALEVO", "Carbidopa/Levodopa/Entacapone"],
    "entacapone": ["Entacapone", "COMTAN", "comtan"],
    "pramipexole": ["Pramipexole", "MIRAPEX", "pramipexole"],
    "ropinirole": ["Ropinirole", "REQUIP", "Requip"],
    "rasagiline": ["Rasagiline", "AZILECT", "azilect"],
    "amantadine": ["Amantadine", "AMANTADINE", "Symmetrel"],
    "trihexyphenidyl": ["Trihexyphenidyl", "ARTANE"],
}
# Never the forms that every visit has, so most of a visit's forms always carry its own month.
SOMETIMES_LATE = ("part_2", "gds")


def write_ppmi(rng: Generator, study: Study, folder: Path) -> None:
    """Write every file of the download."""
    download = Download(folder, study.people)
    write_subjects(download, study.visits)
    for page in pages(rng, study.forms):
        rows = download.about(study.forms[page.form])
        if page.form in SOMETIMES_LATE:
            rows = rows.with_columns(pl.col("month") + chance(rng, rows.height, 0.04))
        download.form(page.stem, page.name, rows, page.cells)
    _examinations(rng, download, study.forms["part_3"])
    _scans(download, study.forms["sbr"])
    _biospecimens(rng, download, study.forms["csf"])
    _drug_log(rng, download, study.drugs)
    baseline = download.about(study.visits.filter(pl.col("label") == "BL"))
    usual = {"SYSSUP": 130, "DIASUP": 78, "HRSUP": 68}
    signs = {name: pl.lit(pl.Series(rng.poisson(mean, baseline.height))) for name, mean in usual.items()}
    download.form("Medical_History/Vital_Signs", "VITAL", baseline, signs)


def _examinations(rng: Generator, download: Download, exams: pl.DataFrame) -> None:
    """Part III, with states given only by the page, unrated items, and blank and repeated rows."""
    size, state = exams.height, pl.col("med_state")
    treated = state != "untreated"
    by_page = treated & chance(rng, size, 0.3)
    unrated = pl.when(chance(rng, size, 0.7)).then(pl.lit("101")).otherwise(pl.lit("UR"))
    scores = renamed(f"{PART_3} NHY", [*motor.PART_3, "hoehn_yahr"])
    hours = pl.lit(pl.Series(rng.integers(2, 12, size) / 4))
    rows = exams.select(
        "person",
        "label",
        "month",
        page=pl.when(by_page)
        .then(state.replace({"off": "NUPDR3OF", "on": "NUPDR3ON"}))
        .when(pl.col("month") > 54)
        .then(pl.lit("NUPDRDOSE3"))
        .otherwise(state.replace_strict({"on": "NUPDRS3A"}, default="NUPDRS3")),
        PDTRTMNT=flag(treated),
        PDSTATE=pl.when(treated & ~(by_page & chance(rng, size, 0.4))).then(state.str.to_uppercase()),
        HRPOSTMED=pl.when(treated).then(hours + 11 * (state == "off")),
        PDMEDYN=flag(treated),
        DBSYN=flag(pl.col("dbs")),
        **{
            name: score.cast(pl.String).fill_null(unrated) if exams.select(score).to_series().has_nulls() else score
            for name, score in scores.items()
        },
        NP3TOT=total(motor.PART_3),
    )
    blank = rows.filter(chance(rng, size, 0.01)).select("person", "label", "month", page=pl.lit("NUPDRS3"))
    rows = pl.concat([rows, rows.filter(chance(rng, size, 0.005)), blank], how="diagonal")
    cells = {name: pl.col(name) for name in cs.expand_selector(rows, cs.matches("^[A-Z]"))}
    rows = download.about(rows.sort("person", "month", maintain_order=True))
    download.form(f"{MOTOR}/MDS-UPDRS_Part_III", pl.col("page"), rows, cells)


def _scans(download: Download, scans: pl.DataFrame) -> None:
    ratios = {
        f"DATSCAN_{region.upper()}_{side[0].upper()}": pl.col(f"sbr_{region}_{side}")
        for region in ("caudate", "putamen")
        for side in ("right", "left")
    }
    rows = download.about(scans).select(
        PROTOCOL=pl.lit("001"),
        PATNO="source_id",
        EVENT_ID="label",
        DATSCAN_LIGAND=pl.lit("123I-DaTscan"),
        DATSCAN_DATE=month_text(pl.col("month")),
        **ratios,
        **{f"{name}_ANT": (1.25 * ratio).round(2) for name, ratio in ratios.items() if "PUTAMEN" in name},
        DATSCAN_ANALYZED=pl.lit("Yes"),
    )
    download.table("Imaging/DaTScan_SBR_Analysis", rows)


def _biospecimens(rng: Generator, download: Download, samples: pl.DataFrame) -> None:
    samples = download.about(samples)
    fluid, size = "Cerebrospinal Fluid", samples.height
    light_chain = pl.lit(pl.Series(rng.lognormal(2.5, 0.4, size).round(1)))
    blood = pl.when(chance(rng, size, 0.6)).then(pl.lit("below detection limit"))
    results = [
        *(
            (fluid, name, pl.col(protein), "pg/mL", 124 if "synuclein" in name else 125)
            for protein, name in ASSAYS.items()
        ),
        (
            fluid,
            "CSF Hemoglobin",
            blood.otherwise(pl.Series(rng.integers(30, 900, size)).cast(pl.String)),
            "ng/ml",
            124,
        ),
        ("Serum", "NfL", light_chain, "pg/mL", 144),
    ]
    rows = pl.concat(
        samples.select(
            PATNO="source_id",
            SEX=pl.col("sex").str.to_titlecase(),
            COHORT=pl.col("cohort").replace_strict(COHORT_NAMES | {"patient": "PD", "control": "Control"}),
            CLINICAL_EVENT="label",
            TYPE=pl.lit(kind),
            TESTNAME=pl.lit(name),
            TESTVALUE=value.cast(pl.String).fill_null(f"<{ABETA_LIMIT}"),
            UNITS=pl.lit(units),
            RUNDATE=pl.lit("2022-03-14"),
            PROJECTID=pl.lit(project),
            PI_NAME=pl.lit(None, pl.String),
            PI_INSTITUTION=pl.lit(None, pl.String),
            update_stamp=pl.lit("2022-06-01 00:00:00.0"),
        )
        for kind, name, value, units, project in results
    )
    download.table("Biospecimen/Current_Biospecimen_Analysis_Results", rows)


def _drug_log(rng: Generator, download: Download, drugs: pl.DataFrame) -> None:
    """The log, unsorted. Most changes of dose stop the old row in the month that the new one starts."""
    rows = download.about(drugs[rng.permutation(drugs.height)]).with_columns(label=pl.lit("LOG"), month="start")
    drug, daily = pl.col("drug"), pl.col("strength") * pl.col("units") * pl.col("times")
    names = drug.replace_strict(DRUG_NAMES, return_dtype=pl.List(pl.String))
    same_month = pl.col("dose_changed") & chance(rng, rows.height, 0.6)
    linear = (daily * drug.replace_strict(FACTORS, default=None)).cast(pl.String).str.strip_suffix(".0")
    boosts = {name: f"LD x {ratio}" for name, ratio in COMT_RATIOS.items()}
    cells = {
        "LEDTRT": names.list.get(pl.lit(pl.Series(rng.integers(12, size=rows.height))) % names.list.len()),
        "LEDDSTRMG": pl.col("strength"),
        "LEDDOSSTR": pl.format("{} mg", pl.col("strength").cast(pl.String).str.strip_suffix(".0")),
        "LEDDOSE": pl.col("units"),
        "LEDDOSFRQ": pl.col("times"),
        "STARTDT": month_text(pl.col("start")),
        "STOPDT": month_text(pl.col("until") - 1 + same_month),
        "LEDD": drug.replace_strict(boosts, default=linear),
    }
    download.form("Medical_History/LEDD_Concomitant_Medication_Log", "LEDDLOG", rows, cells, dated=False)
