"""The clinic as a raw REDCap export with repeating forms, and its data dictionary."""

import re
from pathlib import Path

import polars as pl
from numpy.random import Generator

from nigra.synth import motor
from nigra.synth.clinic import Clinic
from nigra.synth.coded import coded
from nigra.synth.emr_files import FREQUENCIES

_MAPPING = """\
source = "clinic_redcap"
layout = "redcap"

[[tables]]
participant = "record_id"
birth = "dob"
sex = "sex"
cohort = { column = "diagnosis", codes = { G20 = "patient", "*" = "other" } }

[[tables]]
participant = "record_id"
drug = "med_name"
units_per_dose = "med_units"
directions = "med_frequency"
start = "med_start"
stop = "med_stop"

[[tables]]
participant = "record_id"
time = "visit_date"
med_state = "med_state"
"""
_SCORES = ("hoehn_yahr", *motor.ORIGINAL)
_COMPLETE = 2


def write_redcap(rng: Generator, clinic: Clinic, folder: Path) -> None:
    """Write the export, the dictionary that explains its pick lists, and their mapping."""
    people, visits, drugs = coded(clinic)
    choices = {
        "sex": ["female", "male"],
        "diagnosis": ["G20", "G25.0"],
        "med_state": ["untreated", "off", "on"],
        "med_name": rng.permutation(drugs["name"].unique().sort()).tolist(),
        "med_frequency": list(FREQUENCIES.values()),
    }
    frequency = pl.col("times").replace_strict(FREQUENCIES)
    forms = {
        "demographics": people.select("source_id", "sex", "diagnosis", dob="birth"),
        "examination": visits.select("source_id", "med_state", *_SCORES, visit_date="date"),
        "medication": drugs.select(
            "source_id", med_name="name", med_units="units", med_frequency=frequency, med_start="start", med_stop="stop"
        ),
    }
    export = pl.concat((_rows(name, form) for name, form in forms.items()), how="diagonal_relaxed")
    export.with_columns(
        pl.col(field).replace_strict(labels, range(1, len(labels) + 1)) for field, labels in choices.items()
    ).sort("record_id", maintain_order=True).write_csv(folder / "Clinic_DATA.csv")
    entries = [
        (
            field,
            name,
            field.replace("_", " ").capitalize(),
            " | ".join(f"{code}, {label}" for code, label in enumerate(choices.get(field, []), 1)),
        )
        for name, form in forms.items()
        for field in form.columns[1:]
    ]
    columns = ["Variable / Field Name", "Form Name", "Field Label", "Choices, Calculations, OR Slider Labels"]
    pl.DataFrame(entries, columns, orient="row").write_csv(folder / "Clinic_DataDictionary.csv")
    concepts = (re.sub("_l$", "_left", re.sub("_r$", "_right", score)) for score in _SCORES)
    measures = "".join(f'measures.{name} = "{score}"\n' for name, score in zip(concepts, _SCORES, strict=True))
    (folder / "mapping.toml").write_bytes((_MAPPING + measures).encode())


def _rows(name: str, form: pl.DataFrame) -> pl.DataFrame:
    is_repeating = pl.lit(name != "demographics")
    return form.select(
        pl.col("source_id").alias("record_id"),
        pl.when(is_repeating).then(pl.lit(name)).alias("redcap_repeat_instrument"),
        pl.when(is_repeating).then(pl.col("source_id").cum_count().over("source_id")).alias("redcap_repeat_instance"),
        pl.exclude("source_id"),
        pl.lit(_COMPLETE).alias(f"{name}_complete"),
    )
