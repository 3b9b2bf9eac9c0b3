"""Regimens that escalate, and their levodopa equivalent daily dose by Jost 2023."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from nigra.synth.draws import Array, scatter


class Dose(NamedTuple):
    """A drug as it is taken. For a combination, `strength` is its levodopa."""

    drug: str
    strength: float
    units: float
    times: int


LEVODOPA = {"levodopa": 1.0, "levodopa_cr": 0.75, "stalevo": 1.0}
FACTORS = LEVODOPA | {"pramipexole": 100.0, "ropinirole": 20.0, "rasagiline": 100.0, "amantadine": 1.0}
COMT_RATIOS = {"entacapone": 0.33, "stalevo": 0.33}

# Each step of a ladder adds a drug or changes its dose. Stalevo takes the place of plain levodopa.
LADDERS = (
    (Dose("levodopa", 100, 1, 3), Dose("levodopa", 100, 1.5, 3), Dose("rasagiline", 1, 1, 1),
     Dose("levodopa", 100, 1.5, 4), Dose("entacapone", 200, 1, 4), Dose("levodopa_cr", 200, 1, 1),
     Dose("amantadine", 100, 1, 2), Dose("levodopa", 100, 2, 4)),
    (Dose("levodopa", 100, 0.5, 3), Dose("levodopa", 100, 1, 3), Dose("levodopa", 100, 1, 4),
     Dose("levodopa", 100, 2, 3), Dose("stalevo", 150, 1, 4), Dose("ropinirole", 2, 1, 3),
     Dose("stalevo", 150, 1, 5), Dose("stalevo", 200, 1, 5)),
    (Dose("pramipexole", 0.5, 1, 3), Dose("pramipexole", 1, 1, 3), Dose("trihexyphenidyl", 2, 1, 2),
     Dose("levodopa", 100, 1, 3), Dose("levodopa", 100, 1.5, 3), Dose("levodopa", 100, 1.5, 4),
     Dose("entacapone", 200, 1, 4), Dose("amantadine", 100, 1, 2)),
    (Dose("rasagiline", 1, 1, 1), Dose("ropinirole", 2, 1, 3), Dose("levodopa", 100, 1, 3),
     Dose("levodopa", 100, 1.5, 3), Dose("ropinirole", 4, 1, 3), Dose("levodopa", 100, 2, 3),
     Dose("stalevo", 150, 1, 5), Dose("amantadine", 100, 1, 2)),
)  # fmt: skip
STEPS = len(LADDERS[0])


def regimens(ladder: tuple[Dose, ...]) -> list[dict[str, Dose]]:
    """All that is taken at each step of a ladder, by drug."""
    taken: list[dict[str, Dose]] = [{}]
    for dose in ladder:
        kept = {drug: old for drug, old in taken[-1].items() if (dose.drug, drug) != ("stalevo", "levodopa")}
        taken.append(kept | {dose.drug: dose})
    return taken[1:]


def equivalent_dose(regimen: list[Dose]) -> float:
    """LEDD in mg. A COMT inhibitor raises all the levodopa, once; an anticholinergic adds nothing."""
    parts = {dose.drug: dose.strength * dose.units * dose.times * FACTORS.get(dose.drug, 0) for dose in regimen}
    levodopa = sum(parts.get(drug, 0) for drug in LEVODOPA)
    return sum(parts.values()) + levodopa * max(COMT_RATIOS.get(drug, 0) for drug in parts)


def _spans() -> pl.DataFrame:
    """Each dose of each ladder, with the step that starts it and the one that ends it."""
    rows = []
    for number, ladder in enumerate(LADDERS):
        taken = regimens(ladder)
        for first, dose in enumerate(ladder):
            later = [regimen.get(dose.drug) for regimen in taken[first:]]
            runs = [(held, len(list(run))) for held, run in groupby(later)]
            changed = len(runs) > 1 and runs[1][0] is not None
            rows.append((number, first, first + runs[0][1], changed, *dose))
    kinds = {"ladder": int, "first": int, "after": int, "dose_changed": bool, **Dose.__annotations__}
    return pl.DataFrame(rows, schema=kinds, orient="row")


class Therapy(NamedTuple):
    """Each person's ladder, and the time of each of its steps in whole ticks (months or days); infinite if never."""

    ladder: Array
    times: Array

    @classmethod
    def draw(cls, rng: Generator, people: pl.DataFrame, start: Array, end: Array, ticks_a_year: float) -> Therapy:
        """Escalate from `start` to `end`: faster in the young, and where other signs outweigh tremor."""
        size = people.height
        older = (people["baseline_age"].to_numpy() - 62) / 10
        severity, tremor, speed = people.select("true_clock", "true_tremor", "true_speed").to_numpy().T
        pace = np.exp(-0.15 * older) * (severity / 8) ** 0.5 * tremor**-0.25 * speed**0.25 * scatter(rng, size, 0.25)
        gaps = rng.gamma(3, np.linspace(0.85, 1.9, STEPS - 1) / 3, (size, STEPS - 1)) / np.maximum(pace, 0.01)[:, None]
        ticks = np.ceil(np.maximum(gaps, 0.15) * ticks_a_year).cumsum(axis=1)
        times = start[:, None] + np.pad(ticks, ((0, 0), (1, 0)))
        spares_levodopa = rng.random(size) < 1 / (1 + np.exp(0.9 * older))
        return cls(2 * spares_levodopa + rng.integers(2, size=size), np.where(times <= end[:, None], times, np.inf))

    def start(self) -> pl.Series:
        """When each person began therapy; null if never."""
        return pl.Series(self.times[:, 0]).replace(np.inf, None)

    def ledd(self, person: Array, time: Array) -> Array:
        """The dose at a visit. A change counts at once, except that a visit at the very start is still untreated."""
        doses = np.array([[0, *(equivalent_dose([*step.values()]) for step in regimens(each))] for each in LADDERS])
        steps = (self.times[person] <= time[:, None]).sum(axis=1)
        return np.where(time > self.times[person, 0], doses[self.ladder[person], steps], 0.0)

    def periods(self) -> pl.DataFrame:
        """A row for each dose taken, from `start` until just before `until`, which is null while it is still taken."""
        people = pl.DataFrame({"person": np.arange(len(self.ladder)), "ladder": self.ladder})
        rows = people.join(_spans(), on="ladder").sort("person", "first")
        times = np.pad(self.times, ((0, 0), (0, 1)), constant_values=np.inf)
        ends = [
            pl.Series(name, times[rows["person"], rows[step]]).replace(np.inf, None).cast(pl.Int64)
            for name, step in (("start", "first"), ("until", "after"))
        ]
        return rows.select("person", *Dose._fields, "dose_changed", *ends).drop_nulls("start")
