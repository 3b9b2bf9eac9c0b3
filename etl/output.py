"""Tables as files that people open."""

from pathlib import Path

import polars as pl

from nigra.errors import InputError
from nigra.workspace import replacing


def as_csv(table: pl.DataFrame) -> str:
    """`table` as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^\s*[=+@-]|^[\t\r]") & ~text.str.contains(r"^[+-]?[\d.]+( [a-z]+)?$")
    return table.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep()).write_csv()


def check_destination(path: Path) -> None:
    """Refuse a path that `write_table` could not write, before the work is done."""
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .csv or .parquet.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet, by the name's ending. An earlier file stays whole until this one is."""
    check_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            draft.write_bytes(as_csv(table).encode())
        else:
            table.write_parquet(draft)
