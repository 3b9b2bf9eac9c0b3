"""What the clinic's OMOP, FHIR and REDCap forms share: its codes, and its records with dates."""

from typing import NamedTuple

import polars as pl

from nigra.synth import motor
from nigra.synth.clinic import Clinic, date_of
from nigra.synth.emr_files import NAMES

# The ratings' LOINC codes in the order of the scale: items 18 to 31, right before left and arms before legs.
_LOINC = """
    66038-1 66039-9 66040-7 66035-7 66189-2 66190-0 66191-8 66036-5 66196-7 66037-3 66192-6 66193-4 66194-2 66195-9
    65695-9 65696-7 65697-5 65698-3 65699-1 65700-7 65701-5 65702-3 65703-1 65704-9 65705-6 65706-4 65811-2
"""
LOINC = dict(zip(motor.ORIGINAL, _LOINC.split(), strict=True))
STAGE, STATE = "NEURO-HY", "NEURO-STATE"  # LOINC has neither
STATES = {"untreated": "No treatment", "off": "OFF state", "on": "ON state"}


class Coded(NamedTuple):
    """The clinic's tables, each with the person's `source_id`. A drug's `stop` is its last day."""

    people: pl.DataFrame
    visits: pl.DataFrame
    drugs: pl.DataFrame


def coded(clinic: Clinic) -> Coded:
    people = clinic.people.with_columns(
        birth=date_of(-pl.col("age_days")),
        diagnosis=pl.col("cohort").replace_strict({"patient": "G20", "other": "G25.0"}),
    )
    keys = people.select("person", "source_id", "first_visit")
    name = pl.col("drug").replace_strict({drug: pair[1] for drug, pair in NAMES.items()})
    drugs = clinic.drugs.join(keys, "person", maintain_order="left").select(
        "source_id",
        "units",
        "times",
        name=name.str.split("{}").list.join(pl.col("strength").cast(pl.String).str.strip_suffix(".0")),
        start=date_of("start"),
        stop=date_of(pl.col("until") - 1),
    )
    return Coded(people, clinic.visits.join(keys, "person", maintain_order="left"), drugs)


def site_mapping(layout: str) -> str:
    answers = ", ".join(f'"{answer}" = "{state}"' for state, answer in STATES.items())
    return (
        f'source = "clinic_{layout}"\nlayout = "{layout}"\nmeasures.hoehn_yahr = "{STAGE}"\n'
        f'state.code = "{STATE}"\nstate.answers = {{ {answers} }}\n'
    )
