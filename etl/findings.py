"""Everything rejected, repaired, ignored or doubtful, by file and line. A finding never quotes a cell."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import polars as pl

SCHEMA = pl.Schema(
    {
        "file": pl.String(),
        "line": pl.Int64(),
        "severity": pl.String(),
        "code": pl.String(),
        "message": pl.String(),
        "rows": pl.Int64(),
    }
)


@dataclass(frozen=True)
class Finding:
    """One kind of finding. With `costs_row`, the whole row goes unused and is counted under `severity`."""

    severity: Literal["rejected", "repaired", "ignored", "doubtful"]
    code: str
    message: str
    costs_row: bool = False

    def about(self, subject: str) -> Self:
        """This finding, with the column or concept that it concerns before its message."""
        return replace(self, message=f"{subject}: {self.message}")


class Findings:
    """The findings of one ingest, collected as it goes."""

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []

    def add(self, finding: Finding, places: pl.DataFrame) -> None:
        """Record `finding` for each row of `places`, which has the columns `file` and `line`."""
        if places.height:
            self._append(finding, places.select("file", "line"), int(finding.costs_row))

    def add_lines(self, finding: Finding, file: str, lines: Collection[int]) -> None:
        if len(lines):
            self.add(finding, pl.DataFrame({"line": lines}, {"line": pl.Int64}).with_columns(file=pl.lit(file)))

    def add_file(self, finding: Finding, file: str, rows: int = 0) -> None:
        """Record `finding` once for a file, or for `rows` of its rows that go unused."""
        self._append(finding, pl.DataFrame({"file": [file], "line": [None]}), rows)

    def extend(self, frames: Iterable[pl.DataFrame]) -> None:
        """Record what was found in parts of the same files."""
        self._parts += [frame.select(*SCHEMA) for frame in frames]

    def frame(self) -> pl.DataFrame:
        """All findings in file order. A row that is lost for two reasons is counted once."""
        found = (
            pl.concat([SCHEMA.to_frame(), *self._parts])
            .drop_nulls("file")
            .unique()
            .sort("file", "line", "code", "message")
        )
        repeats = pl.col("line").is_not_null() & (pl.col("rows").cum_sum().over("file", "line") > 1)
        return found.with_columns(rows=pl.when(repeats).then(0).otherwise("rows"))

    def _append(self, finding: Finding, places: pl.DataFrame, rows: int) -> None:
        details = {"severity": finding.severity, "code": finding.code, "message": finding.message, "rows": rows}
        self._parts.append(places.with_columns(**{key: pl.lit(item) for key, item in details.items()}).cast(SCHEMA))
