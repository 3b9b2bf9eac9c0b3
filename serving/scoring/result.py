"""The scores of a batch. Those of a large one wait on disk, in a file with no name, and come back a slice at a time."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from os import SEEK_END
from tempfile import TemporaryFile
from threading import Lock
from typing import IO
from weakref import finalize

import polars as pl

from nigra.etl.output import ROWS_AT_ONCE
from nigra.etl.tables import Harmonised
from nigra.serving.registry import Version
from nigra.workspace import Workspace

ROW = "#row"  # no column of scores can have such a name
MOST_IN_MEMORY = 100_000  # rows


class Spool:
    """Numbered rows that arrive in any order, and are read in the order of their numbers."""

    def __init__(self, workspace: Workspace) -> None:
        self.height = 0
        self._workspace, self._lock = workspace, Lock()
        self._file: IO[bytes] | None = None
        self._held: defaultdict[int, list[pl.DataFrame]] = defaultdict(list)  # by slice, like the next
        self._spilt: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # places and sizes in the file

    def add(self, table: pl.DataFrame) -> None:
        """Take rows that are in the order of their column ROW."""
        start = 0
        for size, number in (table[ROW] // ROWS_AT_ONCE).rle().struct.unnest().rows() or [(0, 0)]:
            self._held[number].append(table.slice(start, size))
            start += size
        self.height += table.height
        if self.height > MOST_IN_MEMORY:
            self.spill()

    def spill(self) -> None:
        if not self._file:
            self._file = TemporaryFile(dir=self._workspace.folder("scratch"))  # noqa: SIM115
            finalize(self, self._file.close)
        while self._held:
            number, pieces = self._held.popitem()
            pl.concat(pieces).write_ipc(packed := io.BytesIO(), compression="lz4")
            self._spilt[number].append((self._file.seek(0, SEEK_END), self._file.write(packed.getbuffer())))
        self._file.flush()

    def slices(self) -> Iterator[pl.DataFrame]:
        for number in sorted({*self._held, *self._spilt}):
            pieces = self._held.get(number) or [self._read(*place) for place in self._spilt[number]]
            table = pl.concat(pieces)
            yield table if table[ROW].is_sorted() else table.sort(ROW)

    def _read(self, start: int, size: int) -> pl.DataFrame:
        assert self._file
        with self._lock:
            self._file.seek(start)
            return pl.read_ipc(self._file.read(size))


@dataclass(frozen=True)
class Scores:
    """One row for each visit, and what holds of the batch as a whole."""

    rows: Spool
    columns: list[str]
    synthetic: bool
    num_scored: dict[Version, int]
    batch_flags: list[str] = field(default_factory=list)
    sources: list[Harmonised] = field(default_factory=list)  # the account of raw files' rows, without their people

    @property
    def height(self) -> int:
        return self.rows.height

    @property
    def models(self) -> list[str]:
        return list(map(str, shown_versions(self.num_scored)))

    def slices(self) -> Iterator[pl.DataFrame]:
        """The table in one or more parts, which takes little memory however large it is."""
        return (part.with_columns(synthetic=self.synthetic)[self.columns] for part in self.rows.slices())

    @cached_property
    def table(self) -> pl.DataFrame:
        return pl.concat(self.slices())

    def tally(self) -> list[str]:
        label = " (synthetic)" if self.synthetic else ""
        counts = [
            f"{name} scored {count:,} of {self.height:,} visits{label}." for name, count in self.num_scored.items()
        ]
        return counts + self.batch_flags


def shown_versions(num_scored: dict[Version, int]) -> list[Version]:
    """The versions that a result shows: those that scored anything, or else all, for their reasons."""
    return [version for version, count in num_scored.items() if count] or list(num_scored)
