"""Questionnaires, cognitive tests, imaging and spinal fluid. Items hold the points that they earn, not raw answers."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from nigra.synth.draws import Array, columns, factor, numbered, rate, scatter
from nigra.synth.people import progress

COHORTS = ("control", "prodromal", "patient", "swedd")
ABETA_LIMIT = 200
MOCA_POINTS = (1,) * 11 + (3, 2, 1, 2) + (1,) * 11
MOCA_DIFFICULTY = (1, 2.5, 0.2, 0.5, 1.5, 0.1, 0.5, 0.1, 0.5, 0.6, 0.4, 1.5, 2, 2, 1.3, 3.5, 2.5, 2.5, 4, 3, 0.5,
                   0.1, 0.1, 0.1, 0.1, 0.1)  # fmt: skip


class Level(NamedTuple):
    """What a measure follows: a trait, a mean at entry in each of COHORTS, and growth with each year of the clock."""

    trait: str
    means: tuple[float, float, float, float]
    spread: float
    growth: float

    def at(self, rng: Generator, visits: pl.DataFrame) -> Array:
        """The expected value at each visit."""
        mean = visits["cohort"].replace_strict(COHORTS, self.means, return_dtype=pl.Float64).to_numpy()
        trait = factor(visits[f"true_{self.trait}"].to_numpy(), self.spread)
        growth = 1 + self.growth * progress(visits)
        return np.asarray(mean * trait * growth * scatter(rng, visits.height, self.spread / 3))


# The level of the total, the number of items, and the most points that one item gives.
QUESTIONNAIRES = {
    "gds": (Level("mood", (1.29, 2.2, 2.35, 3.3), 0.8, 0.05), 15, 1),
    "stai": (Level("mood", (17.1, 22.0, 25.3, 30.0), 0.6, 0.005), 40, 3),
    "scopa_aut": (Level("autonomic", (8.1, 13.3, 12.55, 14.0), 0.6, 0.08), 23, 3),
    "rbdsq": (Level("sleep", (2.8, 8.6, 3.55, 3.6), 0.55, 0.05), 12, 1),
    "epworth": (Level("sleep", (5.6, 6.5, 5.8, 8.0), 0.45, 0.07), 8, 3),
    "quip": (Level("mood", (0.25, 0.3, 0.28, 0.5), 0.9, 0.1), 7, 1),
}


def _share_out(rng: Generator, total: Array, weights: Array, top: int | tuple[int, ...]) -> Array:
    return rate(rng, np.outer(total, weights / weights.sum()).astype(np.float32), top)


def _errors(rng: Generator, visits: pl.DataFrame, means: tuple[float, float, float, float], spread: float) -> Array:
    """Points lost on a cognitive test. The wider that people differ on it, the faster it also declines."""
    return Level("cognition", means, spread, spread / 9).at(rng, visits)


def questionnaire(rng: Generator, visits: pl.DataFrame, name: str) -> list[pl.Series]:
    """The items of one of QUESTIONNAIRES."""
    level, count, top = QUESTIONNAIRES[name]
    points = _share_out(rng, level.at(rng, visits), 1 + 0.3 * np.cos(2.4 * np.arange(count)), top)
    items = columns(numbered(f"{name}_", count), points)
    if name == "rbdsq":
        diagnosed = (visits["month"] >= visits["diagnosis_month"]).fill_null(False)
        depressed = visits["true_mood"] > 1.5
        conditions = {"parkinsonism": diagnosed, "depression": depressed, "rbdsq_13": diagnosed | depressed}
        items += [present.cast(pl.Int8).alias(condition) for condition, present in conditions.items()]
    return items


def moca(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """The 26 items of the Montreal Cognitive Assessment."""
    lost = _share_out(rng, _errors(rng, visits, (1.9, 3.1, 3.0, 3.0), 0.65), np.array(MOCA_DIFFICULTY), MOCA_POINTS)
    return columns(numbered("moca_", 26), np.array(MOCA_POINTS, np.int8) - lost)


def verbal_learning(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """The Hopkins test: three trials, delayed recall, and recognition with its two kinds of false alarm."""
    errors = _errors(rng, visits, (10.0, 13.0, 11.55, 11.6), 0.36)
    lost = rate(rng, np.outer(errors, [0.48, 0.3, 0.22, 0.31, 0.07, 0.08, 0.02]), (12,) * 5 + (6, 6))
    recalled = columns([*numbered("trial_", 3), "delayed", "recognised"], 12 - lost[:, :5])
    return [*recalled, *columns(["related_false", "unrelated_false"], lost[:, 5:])]


def line_orientation(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """The 15 items of one half of Benton's test."""
    lost = _share_out(rng, _errors(rng, visits, (1.88, 2.55, 2.23, 2.3), 0.6), np.linspace(1, 3, 15), 1)
    return columns(numbered("benton_", 15), 1 - lost)


def letter_number(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """Seven spans of three trials each. Nothing is earned after a span is failed outright."""
    reach = 21 - _errors(rng, visits, (10.0, 10.6, 10.3, 10.8), 0.2)
    passed = (reach[:, None] + rng.normal(0, 2, (visits.height, 21)) > np.arange(21) + 0.5).reshape(-1, 7, 3)
    going = np.logical_and.accumulate(passed.any(axis=2), axis=1)
    return columns(numbered("lns_", 21), (passed & going[:, :, None]).reshape(-1, 21).astype(np.int8))


def timed_test(rng: Generator, visits: pl.DataFrame, name: str) -> list[pl.Series]:
    """Animals named in a minute, or symbols matched in a minute and a half."""
    means = {"semantic_fluency": (22.0, 20.5, 21.0, 20.0), "sdmt": (46.8, 40.0, 41.2, 41.0)}[name]
    level = Level("cognition", means, -0.19, 0).at(rng, visits) * np.exp(-0.02 * progress(visits))
    return [pl.Series(name, np.minimum(rng.binomial(np.round(2 * level).astype(int), 0.5), 110))]


def smell(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """The 40 scents of the UPSIT."""
    errors = Level("smell", (6.1, 21.8, 17.9, 8.6), 0.38, 0).at(rng, visits)
    return columns(numbered("upsit_", 40), 1 - _share_out(rng, np.minimum(errors, 36), np.ones(40), 1))


def cognitive_state(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """1 normal, 2 mild impairment, 3 dementia."""
    state = 1 + np.digitize(_errors(rng, visits, (1.9, 3.1, 3.0, 3.0), 0.65), [6.5, 15])
    return [pl.Series("cognitive_state", state)]


def binding_ratios(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """DaTscan: the putamen is hit first, and most on the side opposite to the signs."""
    degenerating = visits["cohort"].is_in(["patient", "prodromal"]).to_numpy()
    loss = degenerating * np.sqrt((visits["true_clock"].to_numpy() + 1.6 * progress(visits) + 0.7) / 8.7)
    tilt = 0.2 * np.minimum(loss, 1) * visits["true_right_excess"].to_numpy()
    uptake = factor(visits["true_uptake"].to_numpy(), 0.21)
    return [
        pl.Series(
            f"sbr_{region}_{side}",
            np.round(healthy * uptake * np.exp(-fall * loss + sign * tilt) * scatter(rng, visits.height, 0.07), 2),
        )
        for region, healthy, fall in (("caudate", 2.98, 0.41), ("putamen", 2.14, 0.98))
        for side, sign in (("left", -1), ("right", 1))
    ]


def spinal_fluid(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """Four proteins in pg/mL, which rise and fall together. Amyloid below the assay's limit is null."""
    proteins = {
        "csf_alpha_synuclein": ((2201, 2000, 1848, 2100), 0.38, 0.2),
        "csf_abeta42": ((378, 365, 371, 400), 0.15, 0.22),
        "csf_total_tau": ((52.5, 48, 44.8, 48), 0.36, 0.17),
        "csf_phospho_tau": ((18.2, 17, 15.7, 17), 0.35, 0.38),
    }
    values = pl.DataFrame(
        {
            name: np.round(Level("protein", means, shared, 0).at(rng, visits) * scatter(rng, visits.height, own), 1)
            for name, (means, shared, own) in proteins.items()
        }
    )
    return values.with_columns(pl.when(pl.col("csf_abeta42") >= ABETA_LIMIT).then("csf_abeta42")).get_columns()
