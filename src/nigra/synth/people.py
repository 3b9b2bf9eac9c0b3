"""Who the people are, and how the disease runs in each.

A person stands at `true_clock` years on a common disease clock and moves along it at `true_speed`. Traits say how
hard the disease falls on each domain.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from nigra.synth.draws import Array, factor, scatter, shares

CLOCK_AT_ENTRY = 8.0
CLOCK_AT_DIAGNOSIS = 5.0
HEALTHY_BURDEN = 0.055


class Group(NamedTuple):
    """The averages of one cohort at entry."""

    age: float
    age_sd: float
    clock: float
    clock_sd: float
    speed: float
    tremor: float = 1.0
    axial: float = 1.0


GROUPS = {
    "patient": Group(61.6, 9.7, CLOCK_AT_ENTRY, 3.2, 1.0),
    "prodromal": Group(68.8, 5.8, 1.3, 1.4, 0.4, tremor=0.85, axial=1.6),
    "control": Group(60.8, 11.2, 0.01, 0.01, 0.0, axial=1.3),
    "swedd": Group(61.0, 10.0, 5.0, 2.0, 0.1, tremor=1.5),
    "other": Group(66.0, 10.0, 1.0, 0.5, 0.05, tremor=7.0),
}
# Share, then the multipliers of tremor, axial signs and speed, then the shift of the non-motor traits.
SUBTYPES = {
    "tremor": (0.45, 1.35, 0.65, 0.8, -0.25),
    "mixed": (0.35, 0.88, 1.0, 1.0, 0.0),
    "axial": (0.20, 0.42, 1.8, 1.45, 0.55),
}
# Loadings of each non-motor trait on a shared frailty, and on age.
TRAITS = {
    "cognition": (0.35, 0.4),
    "mood": (0.5, -0.05),
    "autonomic": (0.55, 0.3),
    "sleep": (0.5, 0.05),
    "smell": (0.25, 0.3),
}


def draw_people(rng: Generator, cohort: Array) -> pl.DataFrame:
    """One row for each entry of `cohort`, with its demographics and hidden traits."""
    size = len(cohort)
    group = Group(*np.array([GROUPS[name] for name in cohort]).T)
    subtype = shares(rng, size, {name: values[0] for name, values in SUBTYPES.items()})
    _, tremor, axial, speed, shift = np.array([SUBTYPES[name] for name in subtype]).T
    age = np.clip(rng.normal(group.age, group.age_sd), 31, 85)
    older = (age - 62) / 10
    frailty = rng.standard_normal(size)
    traits = {
        f"true_{name}": shared * (frailty + shift)
        + aged * older
        + np.sqrt(1 - shared**2 - aged**2) * rng.standard_normal(size)
        for name, (shared, aged) in TRAITS.items()
    }
    return pl.DataFrame(
        {
            "person": np.arange(size),
            "cohort": cohort,
            "sex": np.where(rng.random(size) < 0.35, "female", "male"),
            "baseline_age": np.round(age * 12) / 12,
            "education": np.clip(rng.normal(15.6, 3, size).round(), 5, 26).astype(np.int64),
            "true_subtype": subtype,
            "true_clock": rng.gamma((group.clock / group.clock_sd) ** 2, group.clock_sd**2 / group.clock),
            "true_speed": group.speed * speed * factor(0.4 * frailty + 0.3 * older, 0.5) * scatter(rng, size, 0.45),
            "true_tremor": group.tremor * tremor * scatter(rng, size, 0.35),
            "true_axial": group.axial * axial * factor(older, 0.2) * scatter(rng, size, 0.4),
            "true_right_excess": rng.choice([-1, 1], size, p=[0.43, 0.57]) * rng.beta(4, 3, size),
            "true_response": rng.beta(6, 2.6, size),
            **traits,
        }
    )


def progress(visits: pl.DataFrame) -> Array:
    """Years that the disease clock has moved since baseline. `visits` has `years` and the person's traits."""
    return (visits["true_speed"] * visits["years"]).to_numpy()


def burden(visits: pl.DataFrame, growth: float = 1.0) -> Array:
    """The weight of disease: about 1 for a typical patient at entry. `growth` is a domain's pace after entry."""
    clock = visits["true_clock"].to_numpy() + growth * progress(visits)
    return np.asarray(HEALTHY_BURDEN + (1 - HEALTHY_BURDEN) * clock / CLOCK_AT_ENTRY)
