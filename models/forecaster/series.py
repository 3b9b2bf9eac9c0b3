"""Visits as the arrays that the model computes with."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from nigra.models.frames import Bools, Floats, Ints

SATURATION = 2.0


@dataclass(frozen=True)
class Series:
    """Rows sorted by person and time."""

    person: Ints
    time: Floats  # since the person's entry, in spans of typical follow-up
    covariates: Floats  # (rows, covariates), standardised
    values: Floats  # (rows, outcomes) normal scores, with NaN where there is none

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def thinned(self, most: int) -> Self:
        """The rows of at most so many people, evenly spread."""
        people = len(self.starts) - 1
        is_kept = np.diff(np.arange(people + 1) * most // max(people, 1)) > 0
        return self if people <= most else self[is_kept.repeat(np.diff(self.starts))]

    @cached_property
    def starts(self) -> Ints:
        """The first row of each person, then the number of rows."""
        return np.append(np.flatnonzero(np.diff(self.person, prepend=-1)), len(self))

    @cached_property
    def gaps(self) -> Floats:
        """The time since the row before, which is infinite at a person's first."""
        gaps = np.diff(self.time, prepend=0.0)
        gaps[self.starts[:-1]] = np.inf
        return gaps

    @property
    def measured(self) -> Bools:
        """The rows that have a value."""
        return np.asarray(~np.isnan(self.values).all(axis=1))

    @property
    def follow_ups(self) -> Ints:
        """The rows that come some time after another of the same person."""
        return np.flatnonzero(np.isfinite(self.gaps) & (self.gaps > 0))

    @cached_property
    def reach(self) -> Floats:
        """How far a person's own slope has carried them: it is 1 after one span, and grows ever more slowly."""
        return np.asarray(np.sign(self.time) * np.log1p(SATURATION * np.abs(self.time)) / np.log1p(SATURATION))

    def design(self, knots: Floats) -> Floats:
        """The population's terms: a broken line in time, then each covariate's effect on the level and on the slope."""
        line = [np.ones(len(self)), self.time, np.maximum(self.time[:, None] - knots, 0)]
        return np.column_stack([*line, self.covariates, self.covariates * self.reach[:, None]])
