"""The research study: who enrols, when they are seen and treated, and which forms are filled in.

Time is in whole months since baseline. Nothing here knows a file layout.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from nigra.synth import motor, nonmotor
from nigra.synth.draws import Array, chance, scatter, shares
from nigra.synth.people import CLOCK_AT_DIAGNOSIS, draw_people
from nigra.synth.therapy import Therapy

COHORT_SHARES = {"patient": 0.595, "control": 0.27, "prodromal": 0.09, "swedd": 0.025, "screen failure": 0.02}
SCHEDULE = {f"V{n:02}": month for n, month in enumerate((3, 6, 9, 12, 18, 24, 30, 36, 42, 48, 54, 60, 72, 84), 1)}
YEARLY = [label for label, month in SCHEDULE.items() if month % 12 == 0]
LAST_MONTH = 85
KEYS = ["person", "label", "month"]

type Fill = Callable[[Generator, pl.DataFrame], list[pl.Series]]


class Study(NamedTuple):
    """The cohort as it was seen. Each form has KEYS and its items; Part III also has `med_state` and `dbs`."""

    people: pl.DataFrame
    visits: pl.DataFrame
    forms: dict[str, pl.DataFrame]
    drugs: pl.DataFrame


def draw_study(rng: Generator, size: int, first_id: int) -> Study:
    """Enrol `size` people and follow them for up to seven years."""
    people = _enrol(rng, size, first_id)
    therapy = Therapy.draw(rng, people, _therapy_start(rng, people), people["last_month"].to_numpy(), 12)
    advanced = np.where(rng.random(size) < 0.2, therapy.times[:, 4] + 6, np.inf)
    people = people.with_columns(start_month=therapy.start(), dbs_month=np.maximum(advanced, 42))
    visits = _schedule(rng, people).join(people, on="person", maintain_order="left")
    visits = visits.with_columns(
        years=pl.col("month").clip(0) / 12,
        ledd=therapy.ledd(visits["person"].to_numpy(), visits["month"].to_numpy()),
        dbs=pl.col("month") >= pl.col("dbs_month"),
    )
    forms = _fill_forms(rng, motor.with_good_and_bad_days(rng, visits))
    return Study(people, visits.select(*KEYS, "years", "ledd"), forms, therapy.periods())


def _enrol(rng: Generator, size: int, first_id: int) -> pl.DataFrame:
    group = shares(rng, size, COHORT_SHARES)
    enrolled = group != "screen failure"
    people = draw_people(rng, np.where(enrolled, group, "patient"))
    age, clock, speed = people.select("baseline_age", "true_clock", "true_speed").to_numpy().T
    death = 12 * rng.exponential(size=size) / (0.005 * np.exp((age - 62) / 11) * (1 + speed / 2))
    dropout = 12 * rng.exponential(size=size) / (0.017 * (1 + speed / 3))
    last = np.minimum(np.ceil(np.minimum(death, dropout)), LAST_MONTH) * enrolled
    outcome = np.select(
        [~enrolled, last == LAST_MONTH, death < dropout], ["excluded", "complete", "died"], default="withdrew"
    )
    conversion = np.maximum(np.ceil(12 * (CLOCK_AT_DIAGNOSIS - clock) / np.maximum(speed, 1e-6)), 6)
    converts = (group == "prodromal") & (conversion <= last)
    diagnosis = np.where(converts, conversion, -np.clip(rng.geometric(1 / 5, size) + 2, 3, 24))
    return people.with_columns(
        source_id=pl.Series(first_id + rng.permutation(3 * size)[:size]).cast(pl.String),
        enrolled=enrolled,
        outcome=outcome,
        last_month=last.astype(np.int64),
        calendar_month=rng.integers(2011 * 12, 2018 * 12, size),
        screening_month=-rng.integers(0, 3, size) * enrolled,
        diagnosis_month=pl.when(pl.col("cohort").is_in(["patient", "swedd"]) | pl.Series(converts)).then(
            pl.Series(diagnosis).cast(pl.Int64)
        ),
        true_uptake=rng.standard_normal(size),
        true_protein=rng.standard_normal(size),
    )


def _therapy_start(rng: Generator, people: pl.DataFrame) -> Array:
    """The month in which therapy starts: its hazard grows with disability, and people differ in how long they wait."""
    months = np.arange(LAST_MONTH + 1)
    clock, speed, diagnosis = people.select("true_clock", "true_speed", "diagnosis_month").to_numpy().T
    disability = (clock[:, None] + speed[:, None] * months / 12) / 8
    eligible = (months >= np.maximum(diagnosis, 0)[:, None] + 3) & (people["cohort"] != "swedd").to_numpy()[:, None]
    hazard = 0.135 * scatter(rng, people.height, 1.1)[:, None] * disability**1.5 * eligible
    started = hazard.cumsum(axis=1) > rng.exponential(size=people.height)[:, None]
    return np.where(started.any(axis=1), started.argmax(axis=1), np.inf)


def _schedule(rng: Generator, people: pl.DataFrame) -> pl.DataFrame:
    """Everyone is screened. After baseline, no two visits of a person share a month."""
    month, label = pl.col("month"), pl.col("label")
    enrolled = people.filter("enrolled").select("person", "cohort", "last_month", "start_month")
    plan = pl.DataFrame({"label": list(SCHEDULE), "month": list(SCHEDULE.values())})
    planned = enrolled.join(plan, how="cross", maintain_order="left_right")
    planned = planned.with_columns(month + rng.choice([-1, 0, 1], planned.height, p=[0.1, 0.7, 0.2])).filter(
        chance(rng, planned.height, 0.93), label.is_in(YEARLY) | (pl.col("cohort") != "control")
    )
    starting = enrolled.filter(chance(rng, enrolled.height, 0.35))
    unscheduled = enrolled.with_columns(label=pl.lit("U01"), month=rng.integers(2, 60, enrolled.height))
    later = pl.concat(
        [
            starting.with_columns(label=pl.lit("ST"), month=pl.col("start_month").cast(pl.Int64)),
            planned,
            unscheduled.filter(chance(rng, enrolled.height, 0.06)),
        ]
    )
    return pl.concat(
        [
            people.select("person", label=pl.lit("SC"), month="screening_month"),
            enrolled.select("person", label=pl.lit("BL"), month=pl.lit(0, pl.Int64)),
            later.filter(month <= pl.col("last_month"))
            .unique(["person", "month"], keep="first", maintain_order=True)
            .select(KEYS),
        ]
    ).sort("person", "month", maintain_order=True)


def _exams(rng: Generator, visits: pl.DataFrame) -> pl.DataFrame:
    """Part III. The treated are examined OFF, ON or both, and now and then an item cannot be rated."""
    treated, luck = pl.col("ledd") > 0, pl.lit(pl.Series(rng.random(visits.height)))
    on_only = luck < pl.when(pl.col("label").is_in(YEARLY)).then(0.25).otherwise(0.55)
    # Only the exam shows that a visit in the month therapy starts came before the first dose, so it is never missed.
    held = chance(rng, visits.height, 0.985) | (pl.col("month") == pl.col("start_month")) | ~pl.col("enrolled")
    states = {"untreated": ~treated, "off": treated & ~on_only, "on": treated & (luck < 0.9)}
    exams = pl.concat(visits.filter(held, rows).with_columns(med_state=pl.lit(name)) for name, rows in states.items())
    exams = exams.select(*KEYS, "med_state", "dbs", *motor.examination(rng, exams))
    return exams.with_columns(
        pl.when(chance(rng, exams.height, 0.996) | (pl.col("month") <= 0)).then(item)
        for item in ("mds_updrs_3_3d", "mds_updrs_3_10", "mds_updrs_3_12", "hoehn_yahr")
    )


def _fill_forms(rng: Generator, visits: pl.DataFrame) -> dict[str, pl.DataFrame]:
    label = pl.col("label")
    always, yearly = pl.lit(True), label.is_in(["BL", *YEARLY])
    screened_yearly = label.is_in(["SC", *YEARLY])
    scanned = (label == "SC") | (label.is_in(["V04", "V06", "V10"]) & (pl.col("cohort") != "control"))
    # Each form: what fills it in, the visits that it is due at, and the share of those at which it is done.
    protocol: dict[str, tuple[Fill, pl.Expr, float]] = {
        "part_1": (motor.non_motor_experiences, always, 1.0),
        "part_2": (motor.daily_living, always, 0.985),
        "part_4": (motor.complications, pl.col("ledd") > 0, 0.98),
        "schwab_england": (motor.independence, always, 1.0),
        "moca": (nonmotor.moca, screened_yearly, 0.98),
        "hvlt": (nonmotor.verbal_learning, yearly, 0.98),
        "benton": (nonmotor.line_orientation, yearly, 0.98),
        "lns": (nonmotor.letter_number, yearly, 0.98),
        **{name: (partial(nonmotor.timed_test, name=name), yearly, 0.98) for name in ("semantic_fluency", "sdmt")},
        **{
            name: (partial(nonmotor.questionnaire, name=name), yearly | (label == "V02"), 0.98)
            for name in nonmotor.QUESTIONNAIRES
        },
        "upsit": (nonmotor.smell, label == "BL", 0.99),
        "cognitive_state": (nonmotor.cognitive_state, yearly, 0.95),
        "sbr": (nonmotor.binding_ratios, scanned, 0.95),
        "csf": (nonmotor.spinal_fluid, label.is_in(["BL", "V02", "V04", "V06", "V08"]), 0.88),
    }
    forms = {"part_3": _exams(rng, visits)}
    for name, (fill, due, share) in protocol.items():
        done = visits.filter(due, chance(rng, visits.height, share))
        forms[name] = done.select(KEYS).hstack(fill(rng, done))
    return forms
