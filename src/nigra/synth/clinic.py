"""The clinic: new patients examined before therapy, then followed as their prescriptions escalate.

Time is in days since the first visit. Nothing here knows a file layout.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from nigra.synth import motor
from nigra.synth.draws import chance, shares
from nigra.synth.people import draw_people
from nigra.synth.therapy import Therapy

DAYS_A_YEAR = 365.25
MOST_VISITS = 30
ENTRY_SHARES = {"new": 0.88, "already treated": 0.06, "essential tremor": 0.06}


class Clinic(NamedTuple):
    """The clinic's records. A visit with no examination has a null `med_state` and null items."""

    people: pl.DataFrame
    visits: pl.DataFrame
    drugs: pl.DataFrame


def date_of(days: str | pl.Expr) -> pl.Expr:
    """The date that lies so many days after the person's first visit."""
    return pl.col("first_visit") + pl.duration(days=days)


def draw_clinic(rng: Generator, size: int, first_id: int) -> Clinic:
    """Follow `size` people for three to ten years or so."""
    entry = shares(rng, size, ENTRY_SHARES)
    people = draw_people(rng, np.where(entry == "essential tremor", "other", "patient"))
    days = np.pad(rng.integers(91, 183, (size, MOST_VISITS - 1)).cumsum(axis=1), ((0, 0), (1, 0)))
    count = rng.integers(9, MOST_VISITS, size, endpoint=True)
    everyone = np.arange(size)
    # The milder the disease, the more visits pass before the first prescription.
    decision = rng.binomial(3, np.clip(0.65 - people["true_clock"].to_numpy() / 20, 0.05, 1))
    start = np.select(
        [entry == "new", entry == "already treated"],
        [days[everyone, decision] + 1, -rng.integers(200, 1200, size)],
        default=np.inf,
    )
    therapy = Therapy.draw(rng, people, start, days[everyone, count - 1], DAYS_A_YEAR)
    people = people.with_columns(
        source_id=pl.Series(first_id + rng.permutation(50 * size)[:size]).cast(pl.String).str.zfill(8),
        first_visit=pl.lit(date(2006, 1, 1)) + pl.duration(days=pl.lit(rng.integers(0, 2500, size))),
        age_days=(pl.col("baseline_age") * DAYS_A_YEAR).cast(pl.Int64) + rng.integers(0, 28, size),
        start_day=therapy.start(),
    ).with_columns(baseline_age=pl.col("age_days") / DAYS_A_YEAR)

    person, number = np.nonzero(np.arange(MOST_VISITS) < count[:, None])
    day = days[person, number]
    visits = people[person].with_columns(
        day=day, years=day / DAYS_A_YEAR, ledd=therapy.ledd(person, day), dbs=pl.lit(False)
    )
    examined = pl.Series((number == 0) | ((number == decision[person]) & (entry[person] == "new")))
    treated_state = pl.Series(rng.choice(["on", "off"], visits.height, p=[0.7, 0.3]))
    state = pl.when(pl.col("ledd") == 0).then(pl.lit("untreated")).otherwise(treated_state)
    visits = visits.with_columns(med_state=state, date=date_of("day"))
    scores = motor.examination(rng, motor.with_good_and_bad_days(rng, visits), motor.ORIGINAL)
    findings = ["med_state", *(score.name for score in scores)]
    visits = visits.hstack(scores).select(
        "person", "date", "years", "ledd", pl.when(chance(rng, visits.height, 0.15) | examined).then(pl.col(findings))
    )
    return Clinic(people, visits, therapy.periods())
