"""Harmonised visits as CSV, a block at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from nigra.errors import InputError
from nigra.etl.read.numbers import decimal_mark, read_number
from nigra.etl.read.sheets import DELIMITERS, HEADER_LINES, decoded
from nigra.models.panel import KEYS
from nigra.serving.vetting import as_numbers
from nigra.serving.visit_files.columns import (
    NO_KEYS,
    WORDS,
    as_frame,
    spelt,
    stacked,
    wanted,
)

_HEAD_BYTES, _BLOCK_BYTES = 256 * 1024, 4 * 1024**2


def read_csv(file: IO[bytes], numeric: Sequence[str]) -> pl.DataFrame:
    encoding, num_above, delimiter, header = _header(file.read(_HEAD_BYTES))
    file.seek(0)
    names = wanted(header, numeric)
    columns = [name if name in names else f"#{position}" for position, name in enumerate(header)]
    ragged: list[int] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f"{delimiter} \t\x1a"):
            ragged.append(row.number)
        return "error" if ragged else "skip"

    def blocks() -> Iterator[pl.DataFrame]:
        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=num_above + 1,
                column_names=columns,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=judge),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=list(names), strings_can_be_null=True
            ),
        )
        plain = pa.schema((given, pa.string() if name in WORDS else pa.float64()) for given, name in names.items())
        for batch in reader:
            try:
                yield as_frame(batch.cast(plain)).rename(names)
            except pa.ArrowInvalid:
                yield _from_text(as_frame(batch).rename(names))

    try:
        table = stacked(blocks(), names.values())
    except pa.ArrowException, UnicodeError:
        if ragged:
            raise InputError(f"Row {ragged[0]} of the CSV has more or fewer cells than its header; mend it.") from None
        raise InputError("The CSV has an open quote or mixes encodings; save it again as UTF-8.") from None
    # A spreadsheet may leave blank rows at the end. Any others stay, so that the result has a row for each row.
    filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    return table.head(filled[-1] + 1 if len(filled) else 0)


def _header(head: bytes) -> tuple[str, int, str, list[str]]:
    """The encoding, the number of lines above the header, the delimiter and the names."""
    if len(head) == _HEAD_BYTES:  # it must not end inside a character
        head = head[: head.rfind(b"\n") + 1 + head.startswith(b"\xff\xfe")]
    if match := decoded(head):
        for number, line in zip(range(HEADER_LINES), io.StringIO(str(match), newline=None), strict=False):
            for delimiter in DELIMITERS:
                names = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
                if set(KEYS) <= set(map(spelt, names)):
                    return match.encoding.replace("_", "-"), number, delimiter, names
    raise InputError(NO_KEYS)


def _from_text(block: pl.DataFrame) -> pl.DataFrame:
    """In the columns where some cells are not plain numbers, each distinct text is read as people write numbers."""
    words = pl.selectors.by_name(*WORDS, require_all=False)
    typed = block.with_columns((~words).cast(pl.Float64, strict=False))
    odd = [text for text in block.drop(words) if text.null_count() < typed[text.name].null_count()]
    if any(text.str.contains(",", literal=True).any() for text in odd):
        odd = block.drop(words).get_columns()  # where commas mark decimals, 1.200 is over a thousand
    distinct = [text.drop_nulls().unique() for text in odd]
    mark = decimal_mark(cell.strip() for cells in distinct for cell in cells)
    for text, cells in zip(odd, distinct, strict=True):
        values = [_number(cell, plain, mark) for cell, plain in zip(cells, as_numbers(cells), strict=True)]
        typed = typed.with_columns(text.replace_strict(cells, pl.Series(values, dtype=pl.Float64), default=None))
    return typed


def _number(text: str, plain: float | None, mark: str | None) -> float | None:
    try:
        value = read_number(text.strip(), mark, "")
    except InputError:  # it could be read in two ways
        return np.inf
    return value if isinstance(value, float) else plain
