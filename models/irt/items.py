"""One item of a graded response model: its curves, and how a rating maps to one of its categories."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from nigra.models.frames import Bools, Floats, Ints

type Scale = tuple[int, int]  # the lowest and the highest rating
MISSING = -1


@dataclass(frozen=True)
class Item:
    """`P(rating >= ratings[k + 1]) = logistic(discrimination * severity + intercepts[k])`."""

    name: str
    discrimination: float
    intercepts: Floats  # falling
    ratings: Floats  # rising: what each category stands for

    def log_probabilities(self, severity: Floats) -> Floats:
        """(categories, severities)."""
        edges = np.concatenate([[np.inf], self.intercepts, [-np.inf]])[:, None]
        return log_interval(self.discrimination * severity, edges[:-1], edges[1:])

    def draw(self, severity: Floats, rng: np.random.Generator) -> Floats:
        """A rating at each severity."""
        liability = self.discrimination * severity + rng.logistic(size=severity.shape)
        return self.ratings[np.searchsorted(-self.intercepts, liability)]


def log_interval(shift: Floats, above: Floats, below: Floats) -> Floats:
    """`log(logistic(shift + above) - logistic(shift + below))`, exact in both tails."""
    result: Floats = log_expit(shift + above) + log_expit(-shift - below) + np.log(-np.expm1(below - above))
    return result


def categories(values: Floats, ratings: Floats) -> Ints:
    """Each value's category. A rating that has none of its own joins the next one down, or the lowest."""
    return np.where(np.isnan(values), MISSING, (np.searchsorted(ratings, values, side="right") - 1).clip(0))


def off_scale(values: Floats, scale: Scale | None) -> Bools:
    """Which values are present, but not whole numbers on the scale."""
    lowest, highest = scale or (-np.inf, np.inf)
    return (values < lowest) | (values > highest) | (values > np.floor(values))
