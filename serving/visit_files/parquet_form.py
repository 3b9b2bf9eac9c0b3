"""Harmonised visits as Parquet, a block at a time."""

from collections.abc import Sequence
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from nigra.errors import InputError
from nigra.serving.vetting import as_numbers
from nigra.serving.visit_files.columns import WORDS, as_frame, from_cells, stacked, wanted

_BLOCK_ROWS = 25_000


def read_parquet(file: IO[bytes], numeric: Sequence[str]) -> pl.DataFrame:
    try:
        source = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        names = wanted(source.schema_arrow.names, numeric)
        batches = source.iter_batches(_BLOCK_ROWS, columns=list(names), use_threads=False)
        return stacked((_typed(as_frame(batch).rename(names)) for batch in batches), names.values())
    except pa.ArrowException, OSError, pl.exceptions.PolarsError:
        raise InputError("This is not a whole Parquet file with plain columns; write it again.") from None


def _typed(block: pl.DataFrame) -> pl.DataFrame:
    def typed(column: pl.Series) -> pl.Series:
        if column.name not in WORDS:
            return as_numbers(column)
        return from_cells(column.name, column.to_numpy()) if column.dtype.is_float() else column.cast(pl.String)

    return pl.DataFrame([typed(column) for column in block])
