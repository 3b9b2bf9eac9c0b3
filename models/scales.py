"""Each outcome's map to the model's scale, on which higher is worse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import ndtri

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Floats, Ints

KNOT_SPACING = 0.1  # in normal scores
FEWEST_PEOPLE = 5  # behind a group's weight and an outcome's floor or ceiling
FEWEST_PEOPLE_PER_KNOT = 3


@dataclass(frozen=True)
class Scale:
    """A strictly monotone broken line through (`values`, `scores`), straight beyond its ends."""

    values: Floats  # increasing
    scores: Floats  # increasing
    sign: float  # -1 where lower is worse
    floor: float | None = None
    ceiling: float | None = None

    @classmethod
    def identity(cls, sign: float) -> Self:
        return cls(np.arange(2.0), np.arange(2.0), sign)

    @classmethod
    def normal_scores(cls, name: str, values: Floats, person: Ints, group: Ints, sign: float) -> Self:
        """The inverse normal of each value's weighted mid-rank. `group` is -1 where it is unknown.

        Each knot averages the values of several people, so that the scale holds nobody's own extreme.
        """
        weights = group_weights(person, group)
        scores = ndtri(mid_ranks(values, weights))
        knot = _pool(np.round(scores / KNOT_SPACING), person)
        if not knot.any():
            raise UnsupportedDataError(f"Outcome {name!r} differs among too few people to be ranked; leave it out.")
        x, y = (np.bincount(knot, weights * array) / np.bincount(knot, weights) for array in (values, scores))
        # The outermost knots are noisy, so each tail takes the slope of the last whole unit of score.
        low, high = np.searchsorted(y, y[0] + 1).clip(max=len(y) - 1), (np.searchsorted(y, y[-1] - 1) - 1).clip(0)
        x, y = (np.concatenate([[2 * array[0] - array[low]], array, [2 * array[-1] - array[high]]]) for array in (x, y))
        floor, ceiling = (
            float(end) if len(np.unique(person[values == end])) >= FEWEST_PEOPLE else None
            for end in (values.min(), values.max())
        )
        return cls(x, y, sign, 0.0 if floor is None and values.min() >= 0 else floor, ceiling)

    def to_scores(self, values: Floats) -> Floats:
        """A missing value stays NaN."""
        return self.sign * np.asarray(self._lines[0](values))

    def to_values(self, scores: Floats) -> Floats:
        """The inverse, held within the floor and the ceiling."""
        return np.asarray(np.clip(self._lines[1](self.sign * scores), self.floor, self.ceiling))

    @cached_property
    def _lines(self) -> tuple[BSpline, BSpline]:
        return make_interp_spline(self.values, self.scores, k=1), make_interp_spline(self.scores, self.values, k=1)


def mid_ranks(values: Floats, weights: Floats) -> Floats:
    """Each value's percentile, from 0 to 1, with ties at the middle of their range."""
    _, level = np.unique(values, return_inverse=True)
    mass = np.bincount(level, weights) / weights.sum()
    return np.asarray((np.cumsum(mass) - mass / 2)[level])


def group_weights(person: Ints, group: Ints) -> Floats:
    """Weights that give each group the same total. A row of an unknown or tiny group gets the average weight."""
    members = [
        rows for label in np.unique(group[group >= 0]) if len(set(person[rows := group == label])) >= FEWEST_PEOPLE
    ]
    weights, known = np.ones(len(person)), sum(rows.sum() for rows in members)
    for rows in members:
        weights[rows] = known / len(members) / rows.sum()
    return weights


def _pool(bins: Floats, person: Ints) -> Ints:
    """Number the bins from 0, joining neighbours until each holds enough people."""
    _, position = np.unique(bins, return_inverse=True)
    knots: list[int] = []
    people: set[int] = set()
    closed = 0
    for current in range(position.max() + 1):
        knots.append(closed)
        people.update(np.unique(person[position == current])[:FEWEST_PEOPLE_PER_KNOT])
        if len(people) >= FEWEST_PEOPLE_PER_KNOT:
            closed, people = closed + 1, set()
    return np.minimum(knots, max(closed - 1, 0))[position]
