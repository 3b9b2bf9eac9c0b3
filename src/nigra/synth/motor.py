"""The MDS-UPDRS and the original motor examination, item by item.

Each item has a domain and a weight: its mean score in a typical patient at entry.
"""

import numpy as np
import polars as pl
from numpy.random import Generator

from nigra.synth.draws import Array, columns, factor, rate, scatter
from nigra.synth.people import burden, progress

type Items = dict[str, tuple[str, float]]

HALF_BENEFIT_DOSE = 500.0
DBS_BENEFIT = 0.35


def _scale(stem: str, items: Items) -> Items:
    return {f"{stem}{name}": item for name, item in items.items()}


PART_1 = _scale("mds_updrs_1_", {
    "1": ("cognition", 0.29), "2": ("cognition", 0.04), "3": ("mood", 0.28), "4": ("mood", 0.4), "5": ("mood", 0.2),
    "6": ("mood", 0.03), "7": ("sleep", 0.9), "8": ("sleep", 0.72), "9": ("mood", 0.7), "10": ("autonomic", 0.65),
    "11": ("autonomic", 0.42), "12": ("autonomic", 0.33), "13": ("sleep", 0.64),
})  # fmt: skip
PART_2 = _scale("mds_updrs_2_", {
    "1": ("daily", 0.45), "2": ("daily", 0.6), "3": ("daily", 0.15), "4": ("daily", 0.35), "5": ("daily", 0.42),
    "6": ("daily", 0.27), "7": ("daily", 0.9), "8": ("daily", 0.48), "9": ("axial", 0.27), "10": ("tremor", 1.17),
    "11": ("axial", 0.42), "12": ("axial", 0.38), "13": ("axial", 0.04),
})  # fmt: skip
PART_3 = _scale("mds_updrs_3_", {
    "1": ("body", 0.5), "2": ("body", 1.1), "3a": ("body", 0.6), "3b": ("right", 1.0), "3c": ("left", 1.0),
    "3d": ("right", 0.55), "3e": ("left", 0.55), "4a": ("right", 1.1), "4b": ("left", 1.1), "5a": ("right", 0.85),
    "5b": ("left", 0.85), "6a": ("right", 0.85), "6b": ("left", 0.85), "7a": ("right", 0.9), "7b": ("left", 0.9),
    "8a": ("right", 0.55), "8b": ("left", 0.55), "9": ("axial", 0.14), "10": ("axial", 0.57), "11": ("axial", 0.03),
    "12": ("axial", 0.12), "13": ("axial", 0.57), "14": ("body", 1.25), "15a": ("right_tremor", 0.36),
    "15b": ("left_tremor", 0.36), "16a": ("right_tremor", 0.31), "16b": ("left_tremor", 0.31),
    "17a": ("right_tremor", 0.58), "17b": ("left_tremor", 0.58), "17c": ("right_tremor", 0.16),
    "17d": ("left_tremor", 0.16), "17e": ("tremor", 0.06), "18": ("tremor", 1.52),
})  # fmt: skip
PART_4 = {f"mds_updrs_4_{number}": weight for number, weight in enumerate((0.3, 0.15, 0.6, 0.55, 0.6, 0.3), 1)}
ORIGINAL = _scale("updrs_", {
    "18": ("body", 0.55), "19": ("body", 1.1), "20_face": ("tremor", 0.1), "20_rue": ("right_tremor", 0.8),
    "20_lue": ("left_tremor", 0.8), "20_rle": ("right_tremor", 0.25), "20_lle": ("left_tremor", 0.25),
    "21_r": ("right_tremor", 0.45), "21_l": ("left_tremor", 0.45), "22_neck": ("body", 0.6), "22_rue": ("right", 1.0),
    "22_lue": ("left", 1.0), "22_rle": ("right", 0.55), "22_lle": ("left", 0.55), "23_r": ("right", 1.05),
    "23_l": ("left", 1.05), "24_r": ("right", 0.8), "24_l": ("left", 0.8), "25_r": ("right", 0.8),
    "25_l": ("left", 0.8), "26_r": ("right", 0.6), "26_l": ("left", 0.6), "27": ("axial", 0.2), "28": ("axial", 0.55),
    "29": ("axial", 0.5), "30": ("axial", 0.2), "31": ("body", 1.2),
})  # fmt: skip
NON_MOTOR_LEVEL = {"patient": 1.0, "prodromal": 1.0, "control": 0.52, "swedd": 1.3}


def with_good_and_bad_days(rng: Generator, visits: pl.DataFrame) -> pl.DataFrame:
    """Add how the person is on the day, which all of the visit's UPDRS ratings share."""
    return visits.with_columns(day_level=scatter(rng, visits.height, 0.21), tremor_day=scatter(rng, visits.height, 0.2))


def _domains(visits: pl.DataFrame) -> dict[str, Array]:
    day = visits["day_level"].to_numpy()
    body = burden(visits, 1.4) * day
    tremor = burden(visits, 0.6) * (visits["true_tremor"] * visits["tremor_day"]).to_numpy()
    # The disease starts on one side and spreads to the other.
    excess = visits["true_right_excess"].to_numpy() / (1 + 0.15 * progress(visits))
    return {
        "body": body,
        "right": body * (1 + excess),
        "left": body * (1 - excess),
        "tremor": tremor,
        "right_tremor": tremor * (1 + np.clip(1.4 * excess, -0.95, 0.95)),
        "left_tremor": tremor * (1 - np.clip(1.4 * excess, -0.95, 0.95)),
        "axial": burden(visits, 1.6) * day * visits["true_axial"].to_numpy(),
        "daily": burden(visits, 1.9) * day * factor(visits["true_mood"].to_numpy(), 0.35),
    }


def _ratings(rng: Generator, items: Items, domains: dict[str, Array]) -> list[pl.Series]:
    return [pl.Series(name, rate(rng, weight * domains[domain])) for name, (domain, weight) in items.items()]


def daily_living(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """Part II."""
    return _ratings(rng, PART_2, _domains(visits))


def non_motor_experiences(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """Part I."""
    level = visits["cohort"].replace_strict(NON_MOTOR_LEVEL).to_numpy() * (1 + 0.19 * progress(visits))
    level = level * visits["day_level"].to_numpy()
    traits = {domain for domain, _ in PART_1.values()}
    return _ratings(rng, PART_1, {name: level * factor(visits[f"true_{name}"].to_numpy(), 0.65) for name in traits})


def examination(rng: Generator, exams: pl.DataFrame, items: Items = PART_3) -> list[pl.Series]:
    """A motor examination in each row's `med_state`, with its Hoehn and Yahr stage."""
    dose = pl.col("ledd")
    benefit = (pl.col("med_state") == "on") * pl.col("true_response") * dose / (dose + HALF_BENEFIT_DOSE)
    left = exams.select((1 - benefit) * (1 - DBS_BENEFIT * pl.col("dbs"))).to_series().to_numpy()
    # Axial signs answer less to treatment than the limbs do.
    domains = {name: level * left ** (0.6 if name == "axial" else 1.1) for name, level in _domains(exams).items()}
    limbs = np.stack([domains["right"], domains["left"]]) * scatter(rng, exams.height, 0.2)
    unsteady = np.digitize(domains["axial"] * scatter(rng, exams.height, 0.2), [4.2, 9, 15])
    stage = np.where(unsteady > 0, 2 + unsteady, (limbs.max(axis=0) > 0.45) * (1 + (limbs.min(axis=0) > 0.36)))
    return [*_ratings(rng, items, domains), pl.Series("hoehn_yahr", stage, pl.Int8)]


def complications(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """Part IV, which grows with the dose and the disease."""
    level = visits["ledd"].to_numpy() / 1100 * burden(visits) * factor(visits["true_mood"].to_numpy(), 0.4)
    present = rng.random(visits.height) < level / (0.8 + level)
    return columns(list(PART_4), rate(rng, np.outer(present * (1 + level), list(PART_4.values()))))


def independence(rng: Generator, visits: pl.DataFrame) -> list[pl.Series]:
    """Schwab and England, in steps of 5."""
    domains = _domains(visits)
    lost = rate(rng, 0.95 * domains["daily"] + 0.45 * domains["axial"], 18)
    return [pl.Series("schwab_england", 100 - 5 * lost)]
