"""Visits as the arrays that the model computes on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Bools, Floats, Ints

FEWEST_REPEATED = 5  # with fewer people seen twice, only the prior would speak about an outcome's random slope


def with_intercept(covariates: Floats) -> Floats:
    return np.column_stack([np.ones(len(covariates)), covariates])


@dataclass(frozen=True)
class Cohort:
    """Visits sorted by person. Only `values` may hold NaN."""

    person: Ints  # (visits,) from 0, with no gaps
    years: Floats  # (visits,)
    values: Floats  # (visits, outcomes), on the model's scale
    design: Floats  # (visits, 1 + covariates)
    variance_design: Floats  # (people, 1 + variance covariates)

    @classmethod
    def of(cls, person: Ints, years: Floats, values: Floats, covariates: Floats, variance_covariates: Floats) -> Self:
        """From visits sorted by person and time. A person's variance covariates are those of their first time."""
        _, first, person = np.unique(person, return_index=True, return_inverse=True)
        earliest = years == years[first][person]
        columns = with_intercept(variance_covariates[earliest]).T
        sums = np.column_stack([np.bincount(person[earliest], column) for column in columns])
        return cls(person, years, values, with_intercept(covariates), sums / sums[:, :1])

    @property
    def num_people(self) -> int:
        return len(self.variance_design)

    @cached_property
    def observed(self) -> Bools:
        return ~np.isnan(self.values)

    @property
    def last_rows(self) -> Ints:
        """Each person's last row."""
        return np.cumsum(np.bincount(self.person)) - 1

    def sloped(self) -> Bools:
        """Which outcomes are repeated often enough to have a random slope."""
        repeated = []
        for seen in self.observed.T:
            person, years = self.person[seen], self.years[seen]
            repeated.append(len(np.unique(person[1:][(np.diff(person) == 0) & (np.diff(years) != 0)])))
        return np.array(repeated) >= FEWEST_REPEATED

    def take(self, rows: slice | Ints) -> Self:
        """The cohort of some `rows`, in which each person's stay together."""
        people, person = np.unique(self.person[rows], return_inverse=True)
        return type(self)(person, self.years[rows], self.values[rows], self.design[rows], self.variance_design[people])

    def parts(self, visits: int) -> Iterator[tuple[slice, Self]]:
        """Runs of whole people of about so many `visits`, with their rows, to bound memory."""
        cuts = np.unique(np.searchsorted(self.person, self.person[::visits]))
        for start, stop in pairwise([*cuts, len(self.person)]):
            yield slice(start, stop), self.take(slice(start, stop)) if len(cuts) > 1 else self

    def with_queries(self, after: Ints, years: Floats, design: Floats) -> tuple[Self, Ints]:
        """With empty visits placed `after` some rows, as visits of those people, and the rows that they are in."""
        blank = np.full((len(after), self.values.shape[1]), np.nan)
        joined = replace(
            self,
            person=np.concatenate([self.person, self.person[after]]),
            years=np.concatenate([self.years, years]),
            values=np.concatenate([self.values, blank]),
            design=np.concatenate([self.design, design]),
        )
        order = np.argsort(np.concatenate([np.arange(len(self.person)), after]), kind="stable")
        return joined.take(order), np.argsort(order)[len(self.person) :]


@dataclass(frozen=True)
class Units:
    """The centres and spreads that standardise a cohort, so that one set of priors suits data in any units."""

    value_mean: Floats
    value_sd: Floats
    design: Floats  # the matrix that centres and scales the design
    variance_design: Floats
    years: float  # not centred: the intercepts sum to zero at year 0

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        return cls(
            np.nanmean(cohort.values, axis=0),
            np.nanstd(cohort.values, axis=0),
            _standardiser(cohort.design, "covariates"),
            _standardiser(cohort.variance_design, "variance_covariates"),
            float(np.sqrt(np.mean(cohort.years**2))),
        )

    def standardise(self, cohort: Cohort) -> Cohort:
        return replace(
            cohort,
            years=cohort.years / self.years,
            values=(cohort.values - self.value_mean) / self.value_sd,
            design=cohort.design @ self.design,
            variance_design=cohort.variance_design @ self.variance_design,
        )


def _standardiser(design: Floats, setting: str) -> Floats:
    if np.ptp(design[:, 1:], axis=0).all():
        mean, sd = design[:, 1:].mean(axis=0), design[:, 1:].std(axis=0)
        matrix = np.diag(np.concatenate([[1.0], 1 / sd]))
        matrix[0, 1:] = -mean / sd
        if np.linalg.matrix_rank(design @ matrix, rtol=1e-8) == len(matrix):
            return matrix
    raise UnsupportedDataError(f"One of the {setting} is constant or follows from the others; leave it out.")
