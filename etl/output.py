"""Tables as files that people open."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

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


def write_parquet(table: pl.DataFrame, file: IO[bytes]) -> None:
    table.write_parquet(file)


def check_destination(path: Path) -> None:
    """Refuse a path that `write_table` could not write, before the work is done."""
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .csv or .parquet.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet, by the name's ending. An earlier file stays whole until this one is."""
    check_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".csv":
            file.writelines(csv_chunks(in_slices(table)))
        else:
            write_parquet(table, file)
