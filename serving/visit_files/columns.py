"""What every form shares: which columns are read, their types, and the joining of blocks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from nigra.errors import InputError
from nigra.models.panel import KEYS
from nigra.serving.vetting import TEXTS, as_numbers, as_text

MAX_VISITS = 10_000_000
WORDS = ("participant_id", *TEXTS)
NO_KEYS = "Harmonised visits need the columns participant_id and years; add them, or score the file as a raw extract."
_ROOMY_ROWS = 100_000  # up to which saving memory is not worth its time


def wanted(header: Sequence[str], numeric: Sequence[str]) -> dict[str, str]:
    """The names in `header` that are read, each with its proper spelling."""
    known = {*KEYS, *TEXTS, "synthetic", *numeric}
    pairs = [(given, name) for given in header if (name := spelt(given)) in known]
    names = [name for _, name in pairs]
    if not set(KEYS) <= set(names):
        raise InputError(NO_KEYS)
    if len(set(names)) < len(names):
        raise InputError(f"The column {max(names, key=names.count)} is there twice; remove one.")
    return dict(pairs)


def spelt(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def with_plain_ids(visits: pl.DataFrame) -> pl.DataFrame:
    return visits.with_columns(as_text(visits["participant_id"]))


def as_frame(batch: pa.RecordBatch) -> pl.DataFrame:
    """Column by column: taken as a whole, a batch stays in memory for as long as any one of its columns does."""
    return pl.DataFrame([pl.Series(name, batch[name]) for name in batch.schema.names])


def from_cells(name: str, cells: NDArray[Any]) -> pl.Series:
    if name in WORDS:
        return pl.Series(name, list(map(_word, cells)), dtype=pl.String)
    try:
        return pl.Series(name, cells.astype(float), nan_to_null=True)
    except TypeError, ValueError, OverflowError:
        return as_numbers(pl.Series(name, list(map(str, cells)), dtype=pl.String))


def _word(cell: object) -> str | None:
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if cell.is_integer() else str(cell) if np.isfinite(cell) else None
    return str(cell) if isinstance(cell, str | int) else None


def stacked(blocks: Iterable[pl.DataFrame], names: Iterable[str]) -> pl.DataFrame:
    parts: list[pl.DataFrame] = []
    num_rows = num_compact = 0
    for block in blocks:
        parts.append(block)
        if num_rows > _ROOMY_ROWS:
            parts[num_compact:], num_compact = map(_compact, parts[num_compact:]), len(parts)
        if (num_rows := num_rows + block.height) > MAX_VISITS:
            raise InputError(f"A batch is limited to {MAX_VISITS:,} visits; split it by person.")
    pa.default_memory_pool().release_unused()
    if not parts:
        return pl.DataFrame(schema={name: pl.String if name in WORDS else pl.Float64 for name in names})
    return with_plain_ids(pl.concat(parts, how="vertical_relaxed", rechunk=False))


def _compact(block: pl.DataFrame) -> pl.DataFrame:
    """Most columns are ratings, which fit in an eighth of the memory."""
    small = block.select(pl.col(pl.Float64).cast(pl.Int8, strict=False))
    return block.with_columns(column for column in small if column.eq_missing(block[column.name]).all())
