"""Doses on the model's scale, and the doses that an unknown one might be."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.frames import Floats, Ints

LEVELS = np.linspace(0.025, 0.975, 20)
CANDIDATES = 7


@dataclass(frozen=True)
class Doses:
    """The doses of treated visits in training."""

    unit: float  # their root mean square, which is the model's dose 1
    quantiles: Floats  # at LEVELS; all zero if nobody was treated

    @classmethod
    def learn(cls, doses: Floats, name: str | None) -> Self:
        if (doses < 0).any():
            raise InputError(f"Column {name!r} holds a negative dose; correct it or leave it missing.")
        treated = doses[doses > 0]
        if len(treated):
            return cls(float(np.sqrt(np.mean(treated**2))), np.quantile(treated, LEVELS))
        if np.isnan(doses).any():
            raise UnsupportedDataError(f"No treated visit has a known {name!r}; supply doses or fit with dose=None.")
        return cls(1.0, np.zeros_like(LEVELS))

    @property
    def any_treated(self) -> bool:
        return bool(self.quantiles.any())

    def candidates(self, doses: Floats, at_least: Floats) -> tuple[Ints, Floats]:
        """How many equally likely doses each visit has, and those doses in the model's unit, visit after visit.

        A known dose is its only candidate. An unknown one has evenly spaced quantiles of the doses above `at_least`.
        """
        unknown = np.isnan(doses)
        counts = np.where(unknown, CANDIDATES, 1)
        floor = np.fmax(at_least[unknown], 0)[:, None]
        below = np.searchsorted(self.quantiles, floor) / len(LEVELS)
        levels = below + (1 - below) * (np.arange(CANDIDATES) + 0.5) / CANDIDATES
        values = np.repeat(doses, counts)
        values[np.isnan(values)] = np.maximum(np.interp(levels, LEVELS, self.quantiles), floor).ravel()
        return counts, values / self.unit
