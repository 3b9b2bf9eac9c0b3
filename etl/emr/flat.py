"""Between frames of text, which are easy to reshape, and the sheets that the ordinary reader takes."""

import re
from collections.abc import Iterable

import polars as pl

from nigra.etl.findings import Findings
from nigra.etl.read.recognise import best_fit
from nigra.etl.read.rows import RowReader
from nigra.etl.read.sheets import Column, Header, Sheet
from nigra.schemas.mapping import Mapping, Table

LINE = "#line"  # no source calls a column this


def field_name(header: str) -> str:
    """A header as systems spell it, whatever case and spaces a person has given it."""
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def as_frame(sheet: Sheet, positions: dict[str, int]) -> pl.DataFrame:
    """The columns at `positions`, by name, and each row's line."""
    columns = {name: sheet.columns[position] for name, position in positions.items()}
    texts = (pl.Series(name, column.texts, pl.String)[column.index] for name, column in columns.items())
    return pl.DataFrame([pl.Series(LINE, sheet.lines, pl.Int64), *texts])


def with_blanks(rows: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """`rows` with each of `columns`, as text that is empty where nothing is known."""
    return rows.with_columns(
        (pl.col(name).cast(pl.String).fill_null("") if name in rows.columns else pl.lit("")).alias(name)
        for name in columns
    )


def typed_rows(rows: pl.DataFrame, file: str, table: Table, mapping: Mapping, findings: Findings) -> list[pl.DataFrame]:
    """`rows` of `file`, typed as `table` says."""
    cells = rows.drop(LINE)
    sheet = Sheet(file, list(map(Column.of, cells)), rows[LINE].to_numpy())
    alone = mapping.model_copy(update={"tables": (table.model_copy(update={"file": "*"}),), "ignore_files": ()})
    fit = best_fit(file, [Header(cells.columns, lambda: sheet)], [alone])
    return RowReader(fit, sheet, findings).frames() if fit else []
