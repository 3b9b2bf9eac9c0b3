"""Visits sorted by person and time, which is how every longitudinal model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.frames import Bools, Floats, Frame, Ints, columns_of, like, numbers

KEYS = ("participant_id", "years")
LARGEST = 1e50  # of a value in training: far more overflows a sum of squares
MOST_COPIES = 1 / 3  # of the visits in training


@dataclass(frozen=True)
class Panel:
    """A frame of visits in sorted order. Every array that goes in or comes out has one entry per sorted row."""

    given: Frame
    table: pl.DataFrame
    order: Ints  # sorted row -> row of the given frame
    person: Ints  # sorted row -> person, from 0
    years: Floats

    @classmethod
    def of(cls, visits: Frame, columns: Sequence[str] = (), optional: Sequence[str] = ()) -> Self:
        """Check and sort `visits`, keeping the keys, `columns` and `optional`, which may be absent."""
        table = columns_of(visits, [*KEYS, *columns], optional)
        years = numbers(table, ["years"])[:, 0]
        ids = table["participant_id"]
        if ids.dtype.is_nested() or ids.dtype == pl.Object:
            raise InputError("participant_id must hold one number or text for each visit; join its parts into one.")
        if not ids.dtype.is_numeric():
            ids = ids.cast(pl.String)
        is_blank = ids.is_nan().any() if ids.dtype.is_float() else ids.dtype == pl.String and (ids == "").any()
        if ids.null_count() or is_blank or np.isnan(years).any():
            raise InputError("Every visit needs a participant_id and years; fill in or drop the rows that lack one.")
        person = ids.rank("dense").cast(pl.Int64).to_numpy() - 1
        order = np.lexsort((years, person))
        return cls(visits, _in_order(table, order), order, person[order], years[order])

    def require_sound(self, measures: Sequence[str], others: Sequence[str] = ()) -> None:
        """Refuse training data that would spoil a whole fit."""
        names = [*measures, "years", *others]
        values = self.matrix(names)
        if (is_huge := (np.abs(values) > LARGEST).any(axis=0)).any():
            raise InputError(f"Column {names[is_huge.argmax()]!r} holds an impossibly large value; correct it.")
        values = values[:, : len(measures)]
        if (copies := self.copies(values).sum()) > MOST_COPIES * (~np.isnan(values).all(axis=1)).sum():
            raise UnsupportedDataError(
                f"{copies} rows repeat another's participant_id, years and measures, which would hide the noise; "
                "keep each visit on one row."
            )

    def take(self, rows: Ints) -> Self:
        """The panel of some sorted `rows`."""
        person = np.unique(self.person[rows], return_inverse=True)[1]
        return replace(self, table=self.table[rows], order=self.order[rows], person=person, years=self.years[rows])

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def starts(self) -> Ints:
        """Person `i` has the rows `starts[i]:starts[i + 1]`."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.person))]).astype(np.int64)

    @property
    def num_people(self) -> int:
        return len(self.starts) - 1

    def horizon(self, hindsight: bool = False) -> Ints:
        """The last row that each row's score may see. Visits at one time see each other, so their order is moot."""
        return self.starts[self.person + 1] - 1 if hindsight else self._last_at_time

    @cached_property
    def _last_at_time(self) -> Ints:
        ends = np.flatnonzero(np.append((np.diff(self.person) != 0) | (np.diff(self.years) != 0), True))
        return ends[np.searchsorted(ends, np.arange(len(self)))]

    @cached_property
    def tied(self) -> Ints:
        """The rows that share their time with another of the same person."""
        return np.flatnonzero(np.bincount(self.horizon())[self.horizon()] > 1)

    def rows_before(self, later: Self) -> Ints:
        """For each row of `later`, its person's last row here up to that time; -1 if there is none."""
        kinds = [panel.table["participant_id"].dtype for panel in (self, later)]
        is_whole, is_numeric = all(kind.is_integer() for kind in kinds), all(kind.is_numeric() for kind in kinds)
        kind = pl.Int128 if is_whole else pl.Float64 if is_numeric else pl.String
        asked, seen = (
            pl.DataFrame({"id": panel.table["participant_id"].cast(kind), "years": panel.years})
            for panel in (later, self)
        )
        found = asked.join_asof(seen.with_row_index(), on="years", by="id", check_sortedness=False)
        return found["index"].cast(pl.Int64).fill_null(-1).to_numpy()

    def matrix(self, names: Sequence[str]) -> Floats:
        """The named columns as a (rows, columns) matrix, with NaN where a value is missing."""
        return numbers(self.table, names)

    def seen(self, observed: Bools, hindsight: bool = False) -> Bools:
        """For a (rows, measures) mask, whether the person has each measure within the row's horizon."""
        if not observed.any():
            return np.zeros_like(observed)
        running = np.zeros((len(self) + 1, observed.shape[1]), dtype=np.int32)
        np.cumsum(observed, axis=0, out=running[1:])
        return running[self.horizon(hindsight) + 1] > running[self.starts[self.person]]

    def firsts(self, values: Floats) -> Bools:
        """Which cells of a (rows, measures) matrix hold a value from the first time that their person has one."""
        observed = ~np.isnan(values)
        earliest = np.minimum.reduceat(np.where(observed, self.years[:, None], np.inf), self.starts[:-1])
        return np.asarray(observed & (self.years[:, None] == earliest[self.person]))

    def copies(self, values: Floats) -> Bools:
        """The rows that have a value, and just the (rows, measures) `values` of an earlier row at the same time."""
        is_copy = np.zeros(len(self), dtype=bool)
        if len(rows := self.tied[~np.isnan(values[self.tied]).all(axis=1)]):
            content = pl.from_numpy(np.column_stack([self.horizon()[rows], values[rows]]), orient="row")
            is_copy[rows] = ~content.to_struct().is_first_distinct().to_numpy()
        return is_copy

    def latest(self, values: Floats) -> Floats:
        """At each row, the person's latest value of each column; the mean, where visits at one time differ."""
        if not values.size:
            return values
        first = np.flatnonzero(is_first := np.diff(self.horizon(), prepend=-1) > 0)
        counts, sums = (
            np.add.reduceat(part, first, dtype=float) for part in (~np.isnan(values), np.nan_to_num(values))
        )
        latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(first))[:, None], 0))
        means = np.take_along_axis(sums / np.where(counts > 0, counts, np.nan), latest, axis=0)
        person = self.person[first]
        return np.where(person[latest] == person[:, None], means, np.nan)[np.cumsum(is_first) - 1]

    def as_given(self, table: pl.DataFrame) -> Frame:
        """A table with a row for each sorted row, in the order and the kind of the given frame."""
        return like(_in_order(table, np.argsort(self.order)), self.given, same_rows=True)


def _in_order(table: pl.DataFrame, order: Ints) -> pl.DataFrame:
    return table if (order[1:] > order[:-1]).all() else table[order]
