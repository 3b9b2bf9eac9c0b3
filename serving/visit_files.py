"""Harmonised visits from CSV, JSON or Parquet, as a frame of the columns that models read.

Ids and words stay text. A cell that should be a number and is not becomes infinite, and so costs only its row.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray
from pydantic_core import from_json

from nigra.errors import InputError
from nigra.etl.read.numbers import decimal_mark, read_number
from nigra.etl.read.sheets import DELIMITERS, HEADER_LINES, decoded
from nigra.models.panel import KEYS
from nigra.serving.vetting import TEXTS, as_numbers, as_text

MAX_VISITS, MAX_JSON_BYTES = 10_000_000, 512 * 1024**2
MAX_TIMES, MAX_QUANTILES = 10_000, 20  # of a forecast, which has a row for each time and outcome
_MLFLOW_KEYS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_WORDS = ("participant_id", *TEXTS)
_HEAD_BYTES, _BLOCK_BYTES, _BLOCK_ROWS = 256 * 1024, 4 * 1024**2, 25_000
_ROOMY_ROWS = 100_000  # up to which saving memory is not worth its time
_NO_KEYS = "Harmonised visits need the columns participant_id and years; add them, or score the file as a raw extract."


def read_visits(file: IO[bytes], form: str, numeric: Sequence[str]) -> pl.DataFrame:
    """The visits in a file of the `form` csv, parquet or json. JSON is a list of records, or any of MLflow's forms."""
    if form != "json":
        return _with_plain_ids((_read_csv if form == "csv" else _read_parquet)(file, numeric))
    parsed = _parsed(file)
    if isinstance(parsed, dict):
        if len(keys := parsed.keys() & _MLFLOW_KEYS) != 1:
            raise InputError(f"Give the visits as a list of records, or under one of {', '.join(_MLFLOW_KEYS)}.")
        parsed = parsed[keys.pop()]
    return _from_json(parsed, numeric)


def read_question(file: IO[bytes], numeric: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame, list[float]]:
    """The `visits`, `at` and `quantiles` of a JSON object that asks for a forecast."""
    parsed = _parsed(file)
    if not (isinstance(parsed, dict) and {"at"} <= parsed.keys() <= {"visits", "at", "quantiles"}):
        raise InputError("Ask with an object that has the key at, and perhaps visits and quantiles.")
    levels = parsed.get("quantiles", [])
    if not (type(levels) is list and len(levels) <= MAX_QUANTILES and all(type(each) is float for each in levels)):
        raise InputError(f"Give quantiles as a list of at most {MAX_QUANTILES} numbers between 0 and 1.")
    if len(at := _from_json(parsed["at"], numeric)) > MAX_TIMES:
        raise InputError(f"A forecast is limited to {MAX_TIMES:,} rows of at; split it.")
    return _from_json(parsed.get("visits", []), numeric), at, levels


def _parsed(file: IO[bytes]) -> object:
    content = file.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise InputError("JSON is limited to 512 MB; send the visits as CSV or Parquet.")
    try:
        encoding = json.detect_encoding(content)
        return from_json(content if encoding == "utf-8" else content.decode(encoding), cache_strings="keys")
    except (ValueError, TypeError):
        raise InputError("This is not whole JSON in UTF-8; check its brackets, commas and quotes.") from None


def _read_parquet(file: IO[bytes], numeric: Sequence[str]) -> pl.DataFrame:
    try:
        source = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        names = _wanted(source.schema_arrow.names, numeric)
        batches = source.iter_batches(_BLOCK_ROWS, columns=list(names), use_threads=False)
        return _stacked((_typed(_frame(batch).rename(names)) for batch in batches), names.values())
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError):
        raise InputError("This is not a whole Parquet file with plain columns; write it again.") from None


def _read_csv(file: IO[bytes], numeric: Sequence[str]) -> pl.DataFrame:
    encoding, num_above, delimiter, header = _header(file.read(_HEAD_BYTES))
    file.seek(0)
    names = _wanted(header, numeric)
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
        plain = pa.schema((given, pa.string() if name in _WORDS else pa.float64()) for given, name in names.items())
        for batch in reader:
            try:
                yield _frame(batch.cast(plain)).rename(names)
            except pa.ArrowInvalid:
                yield _from_text(_frame(batch).rename(names))

    try:
        table = _stacked(blocks(), names.values())
    except (pa.ArrowException, UnicodeError):
        if ragged:
            raise InputError(f"Row {ragged[0]} of the CSV has more or fewer cells than its header; mend it.") from None
        raise InputError("The CSV has an open quote or mixes encodings; save it again as UTF-8.") from None
    # A spreadsheet may leave blank rows at the end. Any others stay, so that the result has a row for each row.
    filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    return table.head(filled[-1] + 1 if len(filled) else 0)


def _from_json(rows: object, numeric: Sequence[str]) -> pl.DataFrame:
    """Parsed JSON: a list of records, an object of columns, or an object with `columns` and `data`."""
    match rows:
        case list() if all(type(row) is dict for row in rows):
            names = _wanted(list(set().union(*rows) if rows else KEYS), numeric)
            cells = _matrix((map(row.get, names) for row in rows), len(rows), len(names))
        case {"columns": list(header), "data": list(data)}:
            if not all(type(row) is list and len(row) == len(header) for row in data):
                raise InputError("Each row of data must be a list with a value for each of the columns.")
            names = _wanted(list(map(str, header)), numeric)
            cells = _matrix(data, len(data), len(header))
            cells = cells if len(names) == len(header) else cells[:, list(map(header.index, names))]
        case dict():
            names = _wanted(list(rows), numeric)
            columns = [rows[given] if type(rows[given]) is list else [rows[given]] for given in names]
            if len(set(map(len, columns))) > 1:
                raise InputError("The columns differ in length; give each a value for every visit, or null.")
            cells = _matrix(columns, len(names), len(columns[0])).T
        case _:
            raise InputError("Give the visits as a list of records, as lists by column, or as columns and data.")
    return _with_plain_ids(pl.DataFrame(list(map(_from_cells, names.values(), cells.T))))


def _matrix(rows: Iterable[Iterable[object]], height: int, width: int) -> NDArray[np.object_]:
    return np.fromiter(chain.from_iterable(rows), object, height * width).reshape(height, width)


def _with_plain_ids(visits: pl.DataFrame) -> pl.DataFrame:
    return visits.with_columns(as_text(visits["participant_id"]))


def _frame(batch: pa.RecordBatch) -> pl.DataFrame:
    """Column by column: taken as a whole, a batch stays in memory for as long as any one of its columns does."""
    return pl.DataFrame([pl.Series(name, batch[name]) for name in batch.schema.names])


def _wanted(header: Sequence[str], numeric: Sequence[str]) -> dict[str, str]:
    """The names in `header` that are read, each with its proper spelling."""
    known = {*KEYS, *TEXTS, "synthetic", *numeric}
    pairs = [(given, name) for given in header if (name := _spelt(given)) in known]
    names = [name for _, name in pairs]
    if not set(KEYS) <= set(names):
        raise InputError(_NO_KEYS)
    if len(set(names)) < len(names):
        raise InputError(f"The column {max(names, key=names.count)} is there twice; remove one.")
    return dict(pairs)


def _spelt(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _header(head: bytes) -> tuple[str, int, str, list[str]]:
    """The encoding, the number of lines above the header, the delimiter and the names."""
    if len(head) == _HEAD_BYTES:  # it must not end inside a character
        head = head[: head.rfind(b"\n") + 1 + head.startswith(b"\xff\xfe")]
    if match := decoded(head):
        for number, line in zip(range(HEADER_LINES), io.StringIO(str(match), newline=None), strict=False):
            for delimiter in DELIMITERS:
                names = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
                if set(KEYS) <= set(map(_spelt, names)):
                    return match.encoding.replace("_", "-"), number, delimiter, names
    raise InputError(_NO_KEYS)


def _from_text(block: pl.DataFrame) -> pl.DataFrame:
    """In the columns where some cells are not plain numbers, each distinct text is read as people write numbers."""
    words = pl.selectors.by_name(*_WORDS, require_all=False)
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


def _from_cells(name: str, cells: NDArray[Any]) -> pl.Series:
    if name in _WORDS:
        return pl.Series(name, list(map(_word, cells)), dtype=pl.String)
    try:
        return pl.Series(name, cells.astype(float), nan_to_null=True)
    except (TypeError, ValueError, OverflowError):
        return as_numbers(pl.Series(name, list(map(str, cells)), dtype=pl.String))


def _word(cell: object) -> str | None:
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if cell.is_integer() else str(cell) if np.isfinite(cell) else None
    return str(cell) if isinstance(cell, str | int) else None


def _typed(block: pl.DataFrame) -> pl.DataFrame:
    def typed(column: pl.Series) -> pl.Series:
        if column.name not in _WORDS:
            return as_numbers(column)
        return _from_cells(column.name, column.to_numpy()) if column.dtype.is_float() else column.cast(pl.String)

    return pl.DataFrame([typed(column) for column in block])


def _stacked(blocks: Iterable[pl.DataFrame], names: Iterable[str]) -> pl.DataFrame:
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
        return pl.DataFrame(schema={name: pl.String if name in _WORDS else pl.Float64 for name in names})
    return pl.concat(parts, how="vertical_relaxed", rechunk=False)


def _compact(block: pl.DataFrame) -> pl.DataFrame:
    """Most columns are ratings, which fit in an eighth of the memory."""
    small = block.select(pl.col(pl.Float64).cast(pl.Int8, strict=False))
    return block.with_columns(column for column in small if column.eq_missing(block[column.name]).all())
