"""The clinic as three flat files and their mapping."""

from importlib.resources import files
from pathlib import Path

import polars as pl
from numpy.random import Generator

from nigra.synth import motor
from nigra.synth.clinic import Clinic, date_of
from nigra.synth.draws import chance

# Each drug's two names; {} is its strength.
NAMES = {
    "levodopa": ("Sinemet 25/{}", "carbidopa-levodopa 25-{} mg tablet"),
    "levodopa_cr": ("Sinemet CR 50/{}", "carbidopa-levodopa CR 50-{} mg tablet"),
    "stalevo": ("Stalevo {}", "STALEVO {}"),
    "entacapone": ("Comtan {} mg", "entacapone {} mg"),
    "pramipexole": ("Mirapex {} mg", "pramipexole {} mg"),
    "ropinirole": ("Requip {} mg", "ropinirole {} mg"),
    "rasagiline": ("Azilect {} mg", "rasagiline {} mg"),
    "amantadine": ("Symmetrel {} mg", "amantadine {} mg"),
    "trihexyphenidyl": ("Artane {} mg", "trihexyphenidyl {} mg"),
}
FREQUENCIES = {1: "daily", 2: "bid", 3: "tid", 4: "qid", 5: "5 times a day"}
OTHER_DRUGS = ("lisinopril 10 mg", "atorvastatin 20 mg", "sertraline 50 mg", "omeprazole 20 mg")


def write_emr(rng: Generator, clinic: Clinic, folder: Path) -> None:
    """Write patients, visits, prescriptions and the mapping that describes them."""
    people = clinic.people.rename({"source_id": "mrn"})
    people.select(
        "mrn",
        birth_date=date_of(-pl.col("age_days")),
        sex=pl.col("sex").replace_strict({"female": "F", "male": "M"}),
        diagnosis=pl.col("cohort").replace_strict({"patient": "G20", "other": "G25.0"}),
    ).write_csv(folder / "patients.csv")
    clinic.visits.join(people.select("person", "mrn"), on="person", maintain_order="left").select(
        "mrn",
        pl.col("date").alias("visit_date"),
        pl.col("med_state").replace({"on": "ON", "off": "OFF"}).alias("state"),
        "hoehn_yahr",
        *(pl.col(item).alias(item.replace("updrs_", "u")) for item in motor.ORIGINAL),
    ).write_csv(folder / "visits.csv")
    prescriptions = pl.concat([_antiparkinsonian(rng, clinic.drugs, people), _other(rng, people)])
    prescriptions.sort("start_date", "mrn", "drug").write_csv(folder / "prescriptions.csv")
    (folder / "mapping.toml").write_bytes(files("nigra.synth").joinpath("clinic-mapping.toml").read_bytes())


def _plain(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String).str.strip_suffix(".0")


def _antiparkinsonian(rng: Generator, drugs: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    brand, generic = (pl.col("drug").replace_strict({drug: pair[i] for drug, pair in NAMES.items()}) for i in (0, 1))
    name = pl.when(chance(rng, drugs.height, 0.6)).then(brand).otherwise(generic).str.split("{}")
    tablets = pl.when(pl.col("units") > 1).then(pl.lit("tabs")).otherwise(pl.lit("tab"))
    return drugs.join(people, on="person", maintain_order="left").select(
        "mrn",
        start_date=date_of("start"),
        end_date=date_of(pl.col("until") - 1),
        drug=name.list.first() + _plain("strength") + name.list.last(),
        directions=pl.concat_str(_plain("units"), tablets, pl.col("times").replace_strict(FREQUENCIES), separator=" "),
    )


def _other(rng: Generator, people: pl.DataFrame) -> pl.DataFrame:
    tremor_only = pl.col("cohort") == "other"
    usual = pl.Series(rng.choice(OTHER_DRUGS, people.height))
    return (
        people.with_columns(drug=pl.when(tremor_only).then(pl.lit("propranolol 40 mg")).otherwise(usual))
        .filter(tremor_only | chance(rng, people.height, 0.3))
        .select(
            "mrn",
            start_date=date_of(pl.lit(1)),
            end_date=pl.lit(None, pl.Date),
            drug="drug",
            directions=pl.lit("1 tab daily"),
        )
    )
