"""A cohort seen as a trial would see it: what was known of each person at entry, and what followed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import stats

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Bools, Floats, Frame, Ints
from nigra.models.mixed import Mixed, fit_mixed
from nigra.models.panel import Panel

FEWEST_PEOPLE = 15
_COVERED = 0.75  # of the trial's length, which follow-up must reach
_SLACK = 1.125  # visits come late
_FEWEST_TIMES = 3  # with two, noise cannot be told from differences in slope


@dataclass(frozen=True)
class FollowUp:
    """Values of the outcome, sorted by person and by the years since their entry."""

    person: Ints
    years: Floats
    values: Floats

    def where(self, rows: Bools) -> FollowUp:
        return FollowUp(self.person[rows], self.years[rows], self.values[rows])

    def among(self, people: Bools) -> FollowUp:
        return self.where(people[self.person])

    def fit(self, score: Floats | None = None) -> Mixed:
        """With each person's `score`, the level and the slope both depend on it."""
        terms = None if score is None else score[self.person, None] * np.vander(self.years, 2, increasing=True)
        return fit_mixed(self.person, self.years, self.values, terms)

    def covering(self, years: float, subject: str) -> FollowUp:
        """The stretch that a trial of `years` would see, made longer if visits are too sparse for that."""
        times = pl.DataFrame({"person": self.person, "years": self.years}).unique(maintain_order=True)
        is_enough = (pl.col("years") >= _COVERED * years) & (
            pl.col("years").cum_count().over("person") >= _FEWEST_TIMES
        )
        reached = times.filter(is_enough).unique("person", keep="first")["years"].to_numpy()
        if len(reached) < FEWEST_PEOPLE:
            raise UnsupportedDataError(
                f"Only {len(reached)} people have {subject} at {_FEWEST_TIMES} visits that reach "
                f"{_COVERED * years:.3g} years from entry, and a trial of {years:.3g} years needs {FEWEST_PEOPLE}; "
                "shorten the trial, or add people or follow-up."
            )
        return self.where(self.years <= _SLACK * max(years, np.median(reached), np.sort(reached)[FEWEST_PEOPLE - 1]))


@dataclass(frozen=True)
class Entrants:
    """Everyone with the outcome. Each enters at their first visit that has it."""

    known: dict[str, Floats]  # each column's latest value up to entry, by person; NaN if there is none
    follow_up: FollowUp
    watched: Floats  # years from entry to the end of counting, or else to the last visit
    ended: Bools  # whether it was the former

    @classmethod
    def of(cls, visits: Frame, outcome: str, columns: Sequence[str], earliest: float | None, ends: str | None) -> Self:
        names = list(dict.fromkeys([outcome, *columns]))
        panel = Panel.of(visits, [*names, *([ends] if ends else [])])
        aliases = [f"column_{position}" for position in range(len(names))]
        table = pl.from_numpy(panel.matrix(names), aliases, orient="row").with_columns(
            person=panel.person, years=panel.years, end=panel.matrix([ends])[:, 0] if ends else None
        )
        years, end = pl.col("years"), pl.col("end").cast(pl.Float64).min().over("person")
        counts = pl.col(aliases[0]).is_not_null() & (years <= end).fill_null(True)
        counts &= True if earliest is None else years >= earliest
        table = (
            table.fill_nan(None)
            .with_columns(counts=counts, end=end)
            .with_columns(entry=years.filter("counts").min().over("person"))
            .drop_nulls("entry")
            .with_columns(pl.col("years", "end") - pl.col("entry"), person=pl.col("person").rank("dense") - 1)
            .sort("person", "years", *aliases)  # so that rows of one time have one order
        )
        people = table.group_by("person", maintain_order=True).agg(
            pl.col(aliases).filter(years <= 0).drop_nulls().last(),
            watched=pl.min_horizontal(years.max(), pl.col("end").first()),
            ended=(pl.col("end").first() <= years.max()).fill_null(False),
        )
        rows = table.filter("counts")
        return cls(
            {name: people[alias].to_numpy() for name, alias in zip(names, aliases, strict=True)},
            FollowUp(rows["person"].to_numpy().astype(np.int64), rows["years"].to_numpy(), rows[aliases[0]].to_numpy()),
            people["watched"].to_numpy(),
            people["ended"].to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.ended)

    def staying(self, people: Bools, times: Sequence[float]) -> Floats:
        """The Kaplan-Meier share of `people` whose values still count at each of `times`."""
        if not self.ended[people].any():
            return np.ones(len(times))
        spans = stats.CensoredData.right_censored(self.watched[people], ~self.ended[people])
        return np.asarray(stats.ecdf(spans).sf.evaluate(np.asarray(times) - 1e-6))
