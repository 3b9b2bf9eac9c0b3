"""Test people as questions: here are some first visits, so what will the later ones measure?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import polars as pl

from nigra.models.panel import KEYS

SHOWN = (1, 2, 4, 8, 16, 32)
# Every row of a person carries this date, so an early row would give away a later event.
_EVENTS = ("treatment_start_years",)


@dataclass(frozen=True)
class Questions:
    """A *case* is one person, cut off at one time. A model is shown each as a person of their own."""

    cases: pl.DataFrame  # case, participant_id, origin: the time of the last visit shown
    shown: pl.DataFrame  # visits, with the case as their participant_id
    later: pl.DataFrame  # likewise

    @classmethod
    def of(cls, visits: pl.DataFrame, shown: Sequence[int]) -> Self:
        """A case for each person and each number of visits in `shown` that leaves them a later one."""
        years = pl.col("years")
        times = visits.select(KEYS).sort(KEYS)
        is_origin = (pl.int_range(pl.len()) + 1).is_in(list(shown)) & (years < years.max())
        origins = times.filter(is_origin.over("participant_id")).unique(maintain_order=True)
        cases = origins.rename({"years": "origin"}).with_row_index("case").cast({"case": pl.Int64})
        keys = cases.select("participant_id", _case="case", _origin="origin")
        rows = keys.join(visits, "participant_id", maintain_order="left_right").with_columns(participant_id="_case")
        past = (pl.when(pl.col(name) <= pl.col("_origin")).then(name) for name in _EVENTS if name in visits.columns)
        return cls(
            cases,
            shown=rows.filter(years <= pl.col("_origin")).with_columns(past).select(visits.columns),
            later=rows.filter(years > pl.col("_origin")).select(visits.columns),
        )

    @property
    def at(self) -> pl.DataFrame:
        """When the later visits are, and nothing else of them."""
        return self.later.select(KEYS).unique(maintain_order=True)


def long(visits: pl.DataFrame, outcomes: Sequence[str]) -> pl.DataFrame:
    """The keys, `outcome` and `observed` of every value that is there."""
    present = [name for name in outcomes if name in visits.columns]
    values = (pl.col(name).cast(pl.Float64).fill_nan(None) for name in present)
    table = visits.select(*KEYS, *values, _none=pl.lit(None, pl.Float64))
    return table.unpivot(index=KEYS, variable_name="outcome", value_name="observed").drop_nulls("observed")


def shuffled(ids: pl.Series) -> pl.Series:
    """The distinct `ids` in an order that looks random, and that newcomers do not disturb."""
    people = ids.unique().sort()
    return people.gather(pl.Series([crc32(str(person).encode()) for person in people], dtype=pl.Int64).arg_sort())


def some_people(visits: pl.DataFrame, most: int) -> pl.DataFrame:
    return visits.filter(pl.col("participant_id").is_in(shuffled(visits["participant_id"]).head(most).implode()))
