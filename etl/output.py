"""Tables as files that people open."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from nigra.errors import InputError
from nigra.workspace import replacing

ROWS_AT_ONCE = 10_000


def as_csv(table: pl.DataFrame, *, header: bool = True) -> str:
    """`table` as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^\s*[=+@-]|^[\t\r]") & ~text.str.contains(r"^[+-]?[\d.]+( [a-z]+)?$")
    marked = (
        pl.when(mask).then("'" + pl.col(mask.name)).otherwise(mask.name).alias(mask.name)
        for mask in table.select(is_formula)
        if mask.any()
    )
    return table.with_columns(marked).write_csv(include_header=header)


def in_slices(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """One or more slices, since the text of a whole table may be many times its size in memory."""
    return (table.slice(start, ROWS_AT_ONCE) for start in range(0, max(table.height, 1), ROWS_AT_ONCE))


def csv_chunks(slices: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    return (as_csv(part, header=number == 0).encode() for number, part in enumerate(slices))


def parquet_chunks(slices: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    import pyarrow.parquet  # which a query's CSV should not wait for

    written, parts = io.BytesIO(), (part.to_arrow() for part in slices)
    first = next(parts)
    words = [field.name for field in first.schema if not pyarrow.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(written, first.schema, compression="zstd", use_dictionary=words) as writer:
        for part in chain([first], parts):
            writer.write_table(part)
            yield written.getvalue()
            written.truncate(written.seek(0))
    yield written.getvalue()


def check_destination(path: Path) -> None:
    """Refuse a path that `write_table` could not write, before the work is done."""
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .csv or .parquet.")


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: Path) -> None:
    """Write a table or its slices as CSV or Parquet, by the name. An earlier file stays whole until this one is."""
    check_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    chunks = csv_chunks if path.suffix.lower() == ".csv" else parquet_chunks
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(chunks(in_slices(table) if isinstance(table, pl.DataFrame) else table))
