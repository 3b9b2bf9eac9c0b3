"""Visits sorted by person and time, which is how every longitudinal model reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nigra.errors import InputError
from nigra.models.frames import Bools, Floats, Frame, Ints, blanks, columns_of, like, numbers

KEYS = ("participant_id", "years")
NO_MEASURES = "none of the model's measures is recorded up to this visit"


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
        if ids.null_count() or (ids.dtype.is_float() and ids.is_nan().any()) or np.isnan(years).any():
            raise InputError("Every visit needs a participant_id and years; fill in or drop the rows that lack one.")
        if not ids.dtype.is_numeric():
            ids = ids.cast(pl.String)
        person = ids.rank("dense").cast(pl.Int64).to_numpy() - 1
        order = np.lexsort((years, person))
        return cls(visits, _in_order(table, order), order, person[order], years[order])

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
        if hindsight:
            return self.starts[self.person + 1] - 1
        ends = np.flatnonzero(np.append((np.diff(self.person) != 0) | (np.diff(self.years) != 0), True))
        return ends[np.searchsorted(ends, np.arange(len(self)))]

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
        running = np.zeros((len(self) + 1, observed.shape[1]), dtype=np.int32)
        np.cumsum(observed, axis=0, out=running[1:])
        return running[self.horizon(hindsight) + 1] > running[self.starts[self.person]]

    def scores(
        self,
        columns: Mapping[str, NDArray[np.generic]],
        *,
        measures: Mapping[str, Bools],
        reasons: Mapping[str, Bools] | None = None,
        flags: Mapping[str, Bools] | None = None,
    ) -> Frame:
        """What `predict` returns: the keys, `columns`, then `measures`, `flags` and `reason`, in the given order.

        Each mask says which rows a text applies to. A row with a reason, or with no measure, has no scores.
        """
        used = np.logical_or.reduce(list(measures.values()))
        refusals = {**(reasons or {}), NO_MEASURES: ~used}
        is_refused = np.logical_or.reduce(list(refusals.values()))
        notes = {"measures": joined(measures, " ", len(self)), "flags": joined(flags or {}, "; ", len(self))}
        values = pl.DataFrame({**columns, **notes}, nan_to_null=True)
        if is_refused.any():
            values = values.select(pl.when(pl.Series(~is_refused)).then(pl.all()).name.keep())
        reason = joined(refusals, "; ", len(self)).alias("reason")
        result = self.table[list(KEYS)].hstack([*values, reason])
        return like(_in_order(result, np.argsort(self.order)), self.given, same_rows=True)


def _in_order(table: pl.DataFrame, order: Ints) -> pl.DataFrame:
    return table if (order[1:] > order[:-1]).all() else table[order]


def joined(masks: Mapping[str, Bools], separator: str, rows: int) -> pl.Series:
    """Each row's texts in one string, built once per distinct pattern."""
    matrix = np.array(list(masks.values()), dtype=bool).reshape(len(masks), rows)
    if not (applies := matrix.any(axis=1)).any():
        return blanks(rows, pl.String())
    texts, matrix = list(compress(masks, applies)), matrix[applies].T
    packed = np.ascontiguousarray(np.packbits(matrix, axis=1))
    _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    distinct = [separator.join(compress(texts, row)) or None for row in matrix[first].tolist()]
    return pl.Series(distinct, dtype=pl.String).gather(pattern)
