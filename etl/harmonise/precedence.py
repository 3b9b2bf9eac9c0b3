"""Which of several rows about one thing counts. The answer never depends on the order of the rows."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.read.columns import role_type

CONFLICT = Finding("rejected", "conflict", "another row gives another value and neither takes precedence")


class Precedence(IntEnum):
    HISTORY = 0  # from the warehouse, when new visits are scored
    FOLDED = 1  # from a table or a visit that only fills gaps, as screening does for baseline
    OWN = 2


def gather(frames: Iterable[pl.DataFrame], role: str, *others: str) -> pl.DataFrame:
    """The rows of all frames that have a value for `role`, with the columns `others` and where they came from."""
    types = {"source_id": pl.String, "file": pl.String, "line": pl.Int64, "precedence": pl.Int8, "visit": pl.UInt32}
    schema = {name: types.get(name) or role_type(name) for name in (role, *others, "file", "line", "precedence")}
    parts = [
        frame.select(name for name in schema if name in frame.columns).drop_nulls(role)
        for frame in frames
        if role in frame.columns
    ]
    return pl.concat([pl.DataFrame(schema=schema), *parts], how="diagonal_relaxed")


def winners(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """For each key, the rows of the highest precedence, and of those the ones that the mapping prefers."""
    for column in ("precedence", "preference"):
        if column in rows.columns and (rows[column].has_nulls() or rows[column].min() != rows[column].max()):
            rank = pl.col(column).cast(pl.Float64).fill_null(float("-inf"))
            rows = rows.filter(rank == rank.max().over(keys))
    return rows


def agreed(rows: pl.DataFrame, keys: Sequence[str], column: str, findings: Findings, subject: str) -> pl.DataFrame:
    """One row for each key on whose `column` all rows agree. A disagreement leaves the value unknown."""
    if not rows.select(keys).is_duplicated().any():
        return rows
    disputed = rows.select(pl.col(column).n_unique().over(keys) > 1).to_series()
    findings.add(CONFLICT.about(subject), rows.filter(disputed))
    return rows.filter(~disputed).sort("file", "line").unique(keys, keep="first", maintain_order=True)


def settled(frames: Iterable[pl.DataFrame], role: str, key: str, findings: Findings) -> pl.DataFrame:
    """The one value of `role` for each `key`, with its file and line."""
    return agreed(winners(gather(frames, role, key), [key]), [key], role, findings, role)
