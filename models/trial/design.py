"""A trial's design, and its power in closed form (Liu and Liang 1997; Diggle and colleagues 2002).

Two equal arms are compared by a linear mixed model with a random intercept and slope, in which each arm has its own
mean line. The test is of the difference in slopes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from nigra.errors import InputError
from nigra.models.frames import Floats

_MOST_VISITS = 2000


@dataclass(frozen=True)
class Design:
    """What the planner of a trial chooses.

    Args:
        visits: When the outcome is measured, in years from the baseline at 0.
        slowing: The share of the mean progression that the treatment prevents.
        dropout: The share of those still in the trial who leave it in a year, at random.
        power: The chance of a significant result that is aimed for.
        alpha: The two-sided level of the test. For a one-sided test, give twice its level.
    """

    visits: Sequence[float] = tuple(quarter / 4 for quarter in range(9))
    slowing: float = 0.3
    dropout: float = 0.1
    power: float = 0.8
    alpha: float = 0.05

    def __post_init__(self) -> None:
        times = list(self.visits)
        if len(times) < 2 or times[0] != 0 or not all(early < late < inf for early, late in pairwise(times)):
            raise InputError(
                "The visits must start with the baseline at 0 and rise from there, with at least one more."
            )
        for is_sound, rule in (
            (0 < self.slowing <= 1, "slowing is a share above 0 and up to 1, such as 0.3 for 30%"),
            (0 <= self.dropout < 1, "dropout is a yearly share from 0 to under 1, such as 0.1 for 10%"),
            (0.5 <= self.power < 1, "power is a share from 0.5 to under 1, such as 0.8"),
            (0 < self.alpha < 0.5, "alpha is a share above 0 and under 0.5, such as 0.05"),
        ):
            if not is_sound:
                raise InputError(f"The {rule}.")

    @classmethod
    def regular(cls, years: float, every_months: float, **choices: float) -> Self:
        """A trial with a visit at baseline, `every_months` after it, and at the end."""
        if not (0 < years < inf and 12 * years / _MOST_VISITS <= every_months < inf):
            raise InputError(
                f"The years and the months between visits must be above 0, and make at most {_MOST_VISITS:,} visits."
            )
        steps = max(ceil(12 * years / every_months - 1e-6), 1)
        return cls((*(step * every_months / 12 for step in range(steps)), years), **choices)

    @property
    def years(self) -> float:
        return float(np.max(self.visits))

    def slope_variance(self, covariance: Floats, noise_variance: float, staying: Floats | float = 1.0) -> float:
        """The variance of an arm's mean slope, times its size. People who leave count up to their last visit.

        Args:
            covariance: Of a person's intercept and slope.
            noise_variance: Of one measurement about the person's line.
            staying: The share whom nothing but `dropout` would have removed by each visit.
        """
        times = np.asarray(self.visits, dtype=float)
        leaving = -np.diff(staying * (1 - self.dropout) ** times, append=0)
        rows = np.vander(times, 2, increasing=True)
        products = np.cumsum(rows[:, :, None] * rows[:, None], axis=0)
        by_last_visit = np.linalg.solve(noise_variance * np.eye(2) + products @ covariance, products)
        (level, shared), (_, slope) = np.tensordot(leaving, by_last_visit, 1)
        information = slope - shared**2 / level
        return float(1 / information) if information > 0 else inf

    def effect_size(self, slope: float, slope_variance: float) -> float:
        """The test statistic that is expected with one person in each arm. It grows with the root of their number."""
        return float(self.slowing * slope / np.sqrt(2 * slope_variance))

    def per_arm(self, effect_size: float) -> float:
        """How many to randomise to each arm, before rounding up."""
        return float(((ndtri(1 - self.alpha / 2) + ndtri(self.power)) / effect_size) ** 2)

    def power_at(self, per_arm: Floats, effect_size: float) -> Floats:
        """The chance of a significant result in the treatment's favour."""
        return np.asarray(ndtr(abs(effect_size) * np.sqrt(per_arm) - ndtri(1 - self.alpha / 2)))
