"""From a frame of visits to a series: each outcome's link, the covariates' coding, and the clock."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from nigra.errors import UnsupportedDataError
from nigra.models.forecaster.links import Limits, Link
from nigra.models.forecaster.series import Series
from nigra.models.frames import Bools, Floats, Frame, Ints, is_categorical
from nigra.models.panel import Panel
from nigra.models.scales import FEWEST_PEOPLE

MOST_CATEGORIES = 20
_ENTRY_RANGE = 7.5  # SDs in three times the range from the first decile to the last
_STAGGERED = 0.04  # the SD of people's entries, in spans, from which the time of entry is a covariate


@dataclass(frozen=True)
class Covariate:
    """A numeric column, or a column of text with an indicator for each of its `categories`."""

    name: str
    categories: list[str] | None
    mean: Floats
    sd: Floats

    @classmethod
    def learn(cls, name: str, panel: Panel) -> Self:
        categories = None
        if is_categorical(panel.given, name):
            pairs = pl.DataFrame({"text": panel.table[name].cast(pl.String), "person": panel.person}).unique()
            counts = pairs["text"].drop_nulls().value_counts().filter(pl.col("count") >= FEWEST_PEOPLE)
            categories = sorted(counts["text"])
            if not 0 < len(categories) <= MOST_CATEGORIES:
                raise UnsupportedDataError(
                    f"Covariate {name!r} is text, so it needs 1 to {MOST_CATEGORIES} values that {FEWEST_PEOPLE} "
                    "people share; convert it to numbers or leave it out."
                )
        coded = cls(name, categories, np.zeros(1), np.ones(1)).given(panel)
        known = ~np.isnan(coded[:, 0])
        if len(np.unique(panel.person[known])) < FEWEST_PEOPLE:
            raise UnsupportedDataError(f"Fewer than {FEWEST_PEOPLE} people have covariate {name!r}; leave it out.")
        sd = (
            np.ones(len(categories)) if categories else coded[known].std(axis=0) if np.ptp(coded[known]) else np.ones(1)
        )
        return cls(name, categories, coded[known].mean(axis=0), sd)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}={text}" for text in self.categories] if self.categories else [self.name]

    def given(self, panel: Panel) -> Floats:
        """The (rows, labels) standardised values; NaN where there is none, or a category is unknown."""
        if self.categories is None:
            return (panel.matrix([self.name]) - self.mean) / self.sd
        text = panel.table[self.name].cast(pl.String)
        coded = np.column_stack([(text == each).fill_null(False).to_numpy() for each in self.categories])
        return np.where(coded.any(axis=1, keepdims=True), coded - self.mean, np.nan)


class Read(NamedTuple):
    """A series with what scoring needs beside it. Each array has a row for each of the panel's."""

    series: Series
    entry: Floats  # in years
    held: Floats  # the latest value of each coded covariate; NaN until there is one
    lacked: Bools  # whether it was unknown when the person was first measured
    offset: Floats  # then its first known value, and else 0


@dataclass(frozen=True)
class Reader:
    links: dict[str, Link]
    covariates: list[Covariate]
    span: float  # years of typical follow-up
    entries: Floats  # the range in which a first visit counts as the person's entry

    @classmethod
    def learn(cls, panel: Panel, signs: dict[str, float], limits: Mapping[str, Limits], covariates: list[str]) -> Self:
        panel.require_sound(list(signs), [name for name in covariates if not is_categorical(panel.given, name)])
        links, matrix = {}, panel.matrix(list(signs))
        measured = ~np.isnan(matrix).all(axis=1)
        person, years = panel.person[measured], panel.years[measured]
        _, starts, number = np.unique(person, return_index=True, return_inverse=True)
        first = years[starts]
        elapsed = years - first[number]
        if len(np.unique(person[elapsed > 0])) < FEWEST_PEOPLE:
            raise UnsupportedDataError(
                f"Fewer than {FEWEST_PEOPLE} people have outcomes at two times, so there is no change to learn; "
                "add follow-up visits."
            )
        for (name, sign), values in zip(signs.items(), matrix.T, strict=True):
            seen = ~np.isnan(values)
            links[name] = Link.normal_scores(
                name, values[seen], panel.person[seen], sign, limits.get(name, (None, None))
            )
        low, high = np.quantile(first, [0.1, 0.9])
        return cls(
            links,
            [Covariate.learn(name, panel) for name in covariates],
            float(np.sqrt(np.mean(elapsed[elapsed > 0] ** 2))),
            np.array([2 * low - high, 2 * high - low]),
        )

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.covariates]

    @property
    def entry_sd(self) -> float:
        """0 if everyone enters at about the same time."""
        sd = float(np.ptp(self.entries)) / _ENTRY_RANGE
        return sd if sd > _STAGGERED * self.span else 0.0

    def panel(self, visits: Frame) -> Panel:
        return Panel.of(visits, optional=[*self.links, *self.names])

    def given(self, panel: Panel) -> Floats:
        return np.hstack([np.empty((len(panel), 0)), *(covariate.given(panel) for covariate in self.covariates)])

    def by_covariate(self, coded: Bools) -> Bools:
        """A mask of the coded covariates as one of the columns that they came from."""
        return coded[:, np.cumsum([0, *(len(covariate.labels) for covariate in self.covariates)])[:-1]]

    def members(self, series: Series) -> Bools:
        """(rows, coded covariates): which category of each text covariate a row is in."""
        is_category = np.array([bool(each.categories) for each in self.covariates for _ in each.labels], dtype=bool)
        return np.asarray((series.covariates[:, : len(is_category)] > 0) & is_category)

    def unfollowed(self, series: Series) -> Bools:
        """(coded covariates, outcomes): the categories that lack follow-up of an outcome, though others have it."""
        later = series[series.follow_ups]

        def are_few(rows: Bools) -> Bools:
            return np.array(
                [len(np.unique(later.person[rows & ~np.isnan(each)])) < FEWEST_PEOPLE for each in later.values.T]
            )

        everyone = are_few(np.ones(len(later), dtype=bool))
        found = [are_few(rows) & ~everyone for rows in self.members(later).T]
        has_members = self.members(series).any(axis=0)
        return np.asarray(np.array(found, dtype=bool).reshape(-1, len(everyone)) & has_members[:, None])

    def read(self, panel: Panel) -> Read:
        values, times, tied = panel.matrix(list(self.links)), panel.horizon(), panel.tied
        for column, link in zip(values.T, self.links.values(), strict=True):
            column[:] = link.to_scores(column)
        # The filter's guard against outliers heeds order, so values at one time are put in an order of their own.
        values[tied] = values[tied][np.lexsort((*values[tied].T, times[tied]))]
        first_measured = _first(panel, ~np.isnan(values).all(axis=1, keepdims=True))[:, 0]
        entry, held = panel.years[first_measured].clip(*self.entries), panel.latest(self.given(panel))
        # By the time a covariate turns up, the person's level has absorbed its effect. So only its changes count.
        lacked = np.isnan(held[first_measured])
        offset = np.where(lacked, np.take_along_axis(held, _first(panel, ~np.isnan(held)), axis=0), 0)
        series = Series(panel.person, *self.place(panel.years, entry, held - offset), values)
        return Read(series, entry, held, lacked, offset)

    def place(self, years: Floats, entry: Floats, covariates: Floats) -> tuple[Floats, Floats]:
        """The time and covariates of a series. One that is unknown is taken to be the average."""
        entered = [(entry - self.entries.mean()) / self.entry_sd] if self.entry_sd else []
        return (years - entry) / self.span, np.column_stack([np.nan_to_num(covariates), *entered])


def _first(panel: Panel, mask: Bools) -> Ints:
    """For each row and column, its person's first row in `mask`, or else their last."""
    rows = np.where(mask, np.arange(len(panel))[:, None], panel.horizon(hindsight=True)[:, None])
    return np.minimum.reduceat(rows, panel.starts[:-1])[panel.person]
