"""The clinic as tables of the OMOP common data model. Concept ids above two billion are a site's own."""

from pathlib import Path

import polars as pl
from numpy.random import Generator

from nigra.synth.clinic import Clinic
from nigra.synth.coded import LOINC, STAGE, STATE, STATES, coded, site_mapping
from nigra.synth.draws import chance
from nigra.synth.emr_files import FREQUENCIES

_FIRST_OWN_CONCEPT = 2_000_000_001
_EHR, _PRESCRIPTION, _OUTPATIENT = 32817, 32838, 9202
_SUPPLY_DAYS = 30
_FAR_END = pl.date(2099, 12, 31)  # the end date is required, even of a drug that goes on


def write_omop(rng: Generator, clinic: Clinic, folder: Path) -> None:
    """Write the tables and their mapping. `person_id` is the clinic's id as a number."""
    people, visits, drugs = coded(clinic)
    person_id = pl.col("source_id").cast(pl.Int64).alias("person_id")
    names = [*LOINC, *drugs["name"].unique().sort()]
    ids = {name: _FIRST_OWN_CONCEPT + number for number, name in enumerate(names)}

    def write(table: str, rows: pl.DataFrame) -> None:
        rows.with_row_index(f"{table}_id", 1).write_csv(folder / f"{table}.csv")

    pl.DataFrame(
        {
            "concept_id": ids.values(),
            "concept_name": names,
            "vocabulary_id": ["LOINC" if name in LOINC else "Clinic" for name in names],
            "concept_code": [LOINC.get(name, f"C{ids[name]}") for name in names],
        }
    ).write_csv(folder / "concept.csv", separator="\t")
    birth = pl.col("birth").dt
    people.select(
        person_id,
        gender_concept_id=pl.col("sex").replace_strict({"male": 8507, "female": 8532}),
        year_of_birth=birth.year(),
        month_of_birth=birth.month(),
        day_of_birth=birth.day(),
        race_concept_id=0,
        ethnicity_concept_id=0,
    ).write_csv(folder / "person.csv")
    diagnoses = people.select(
        person_id,
        condition_concept_id=pl.when(cohort="patient").then(381270).otherwise(0),
        condition_start_date="first_visit",
        condition_type_concept_id=_EHR,
        condition_source_value="diagnosis",
    )
    write("condition_occurrence", diagnoses)
    dates = {"visit_start_date": "date", "visit_end_date": "date"}
    write(
        "visit_occurrence", visits.select(person_id, visit_concept_id=_OUTPATIENT, visit_type_concept_id=_EHR, **dates)
    )
    scores = (
        visits.unpivot([*LOINC, "hoehn_yahr"], index=["source_id", "date"])
        .drop_nulls()
        .sort("date", "source_id", "variable")
    )
    scores = scores.select(
        person_id,
        measurement_concept_id=pl.col("variable").replace_strict(ids, default=0),
        measurement_date="date",
        measurement_type_concept_id=_EHR,
        value_as_number="value",
        measurement_source_value=pl.when(variable="hoehn_yahr").then(pl.lit(STAGE)),
    )
    write("measurement", scores)
    states = visits.drop_nulls("med_state").select(
        person_id,
        observation_concept_id=0,
        observation_date="date",
        observation_type_concept_id=_EHR,
        value_as_string=pl.col("med_state").replace_strict(STATES),
        observation_source_value=pl.lit(STATE),
    )
    write("observation", states)
    sig = pl.format("{} tablet(s) {}", "units", pl.col("times").replace_strict(FREQUENCIES))
    exposures = drugs.select(
        person_id,
        drug_concept_id=pl.col("name").replace_strict(ids, return_dtype=pl.Int64),
        drug_exposure_start_date="start",
        drug_exposure_end_date=pl.col("stop").fill_null(_FAR_END),
        verbatim_end_date="stop",
        drug_type_concept_id=_PRESCRIPTION,
        quantity=pl.col("units") * pl.col("times") * _SUPPLY_DAYS,
        days_supply=_SUPPLY_DAYS,
        sig=pl.when(chance(rng, drugs.height, 0.6)).then(sig),
    )
    write("drug_exposure", exposures)
    (folder / "mapping.toml").write_bytes(site_mapping("omop").encode())
