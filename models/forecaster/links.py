"""Each outcome's map to the scale on which it is modelled, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.flags import USUAL_SDS
from nigra.models.frames import Bools, Floats, Ints
from nigra.models.scales import FEWEST_PEOPLE, Scale

type Limits = Sequence[float | None]  # the least and the greatest possible value

COMMON = 0.1  # the share of an outcome's values from which one value is forecast as itself


@dataclass(frozen=True)
class Link:
    scale: Scale
    common: Floats  # (values, 3): a forecast between the first and the last becomes the middle one

    @classmethod
    def normal_scores(cls, name: str, values: Floats, person: Ints, sign: float, limits: Limits) -> Self:
        if len(np.unique(person)) < FEWEST_PEOPLE:
            raise UnsupportedDataError(f"Fewer than {FEWEST_PEOPLE} people have outcome {name!r}; leave it out.")
        scale = Scale.normal_scores(name, values, person, np.full(len(person), -1), sign)
        floor, ceiling = (
            found if given is None else given for found, given in zip((scale.floor, scale.ceiling), limits, strict=True)
        )
        if (np.clip(values, floor, ceiling) != values).any():
            raise InputError(f"Outcome {name!r} has a value outside its limits; correct the value or the limits.")
        distinct, counts = np.unique(values, return_counts=True)
        common = []
        for value in distinct[counts >= COMMON * len(values)]:
            if len(np.unique(person[values == value])) >= FEWEST_PEOPLE:
                knot = np.abs(scale.values[1:-1] - value).argmin() + 1
                below, above = scale.values[[knot - 1, knot + 1]]
                common.append([(value + below) / 2, value, (value + above) / 2])
        return cls(replace(scale, floor=floor, ceiling=ceiling), np.reshape(common, (-1, 3)))

    @property
    def sign(self) -> float:
        return self.scale.sign

    def is_unusual(self, scores: Floats) -> Bools:
        """Which scores are far from the training data, or beyond what can be forecast."""
        low, high = self.sign * self.to_scores(np.array([self.scale.floor, self.scale.ceiling], dtype=float))
        return np.asarray((np.abs(scores) > USUAL_SDS) | (self.sign * scores < low) | (self.sign * scores > high))

    def straightened(self, share: float, values: Floats) -> Self:
        """This link, moved by `share` toward the straight line that standardises `values`."""
        line = (self.scale.values - values.mean()) / values.std()
        return replace(self, scale=replace(self.scale, scores=share * line + (1 - share) * self.scale.scores))

    def to_scores(self, values: Floats) -> Floats:
        return self.scale.to_scores(values)

    def to_values(self, scores: Floats) -> Floats:
        values = self.scale.to_values(scores)
        for low, value, high in self.common:
            values[(low < values) & (values < high)] = value
        return values
