"""Delimited text and workbooks as sheets of text. No type is guessed here."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress

import charset_normalizer
import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from nigra.errors import InputError
from nigra.etl.read.files import check_expansion

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".psv", *_WORKBOOK_SUFFIXES)
HEADER_LINES = 30
DELIMITERS = ",;\t|"
_SHORTEST_FIXED_WIDTH = 6
_BLOCK_BYTES = 32 * 1024**2
# No-break spaces and full-width forms. Full normalisation would also turn one and a half into 11/2.
_LOOK_LIKE_ASCII = {0xA0: 0x20, 0x202F: 0x20} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}


class Column:
    """Cells as their distinct texts and an index into them, so that each text is interpreted once."""

    def __init__(self, texts: list[str], index: NDArray[np.int32]) -> None:
        self._encoded = texts, index

    @staticmethod
    def of(cells: pl.Series) -> Column:
        return _RawColumn(cells.to_arrow(compat_level=pl.CompatLevel.oldest()))

    @property
    def texts(self) -> list[str]:
        return self._encoded[0]

    @property
    def index(self) -> NDArray[np.int32]:
        return self._encoded[1]

    def holds(self, test: Callable[[str], bool]) -> NDArray[np.bool_]:
        """Which cells pass `test`."""
        return np.array([test(text) for text in self.texts], dtype=bool)[self.index]

    def is_blank(self) -> NDArray[np.bool_]:
        return ~self.holds(bool)

    def take(self, rows: NDArray[np.bool_]) -> Column:
        index = self.index[rows]
        is_kept = np.bincount(index, minlength=len(self.texts)) > 0
        return Column(list(compress(self.texts, is_kept)), (np.cumsum(is_kept, dtype=np.int32) - 1)[index])


class _RawColumn(Column):
    """A column that is encoded only if it is read. Most of a file's columns never are."""

    def __init__(self, cells: pa.Array) -> None:
        self._cells = cells

    @cached_property
    def _encoded(self) -> tuple[list[str], NDArray[np.int32]]:  # type: ignore[override]
        encoded = pc.dictionary_encode(self._cells)
        texts = pc.utf8_trim_whitespace(encoded.dictionary).to_pylist()
        plain = [text if text.isascii() else text.translate(_LOOK_LIKE_ASCII) for text in texts]
        return plain, encoded.indices.to_numpy()

    def is_blank(self) -> NDArray[np.bool_]:
        return np.asarray(pc.equal(pc.utf8_trim_whitespace(self._cells), ""))

    def take(self, rows: NDArray[np.bool_]) -> Column:
        return super().take(rows) if "_encoded" in vars(self) else _RawColumn(self._cells.filter(rows))


@dataclass(frozen=True)
class Sheet:
    """The rows under a header, without the blank ones."""

    name: str
    columns: list[Column]
    lines: NDArray[np.int64]
    ragged: dict[int, list[str]] = field(default_factory=dict)  # by line, the rows with too few or too many cells
    rows_in_file: int | None = None  # if the rows have been reshaped
    delimiter: str | None = None

    @property
    def num_rows(self) -> int:
        return len(self.lines) + len(self.ragged) if self.rows_in_file is None else self.rows_in_file

    def take(self, rows: NDArray[np.bool_]) -> Sheet:
        if rows.all():
            return self
        return replace(self, columns=[column.take(rows) for column in self.columns], lines=self.lines[rows])

    def without_blank_rows(self) -> Sheet:
        is_blank = np.ones(len(self.lines), dtype=bool)
        for column in self.columns:
            if is_blank.any():
                is_blank &= column.is_blank()
        return self.take(~is_blank)


@dataclass(frozen=True)
class Header:
    """A line that may be a table's header, and how to read the rows under it."""

    names: list[str]
    read: Callable[[], Sheet]


def decoded(content: bytes) -> charset_normalizer.CharsetMatch | None:
    """`content` in whichever of the encodings that people save in fits it."""
    return charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()


def headers(name: str, content: bytes) -> Iterator[tuple[str, list[Header]]]:
    """For each sheet in a file, its name and every way to read one of its first lines as the header."""
    if name.lower().endswith(_WORKBOOK_SUFFIXES):
        yield from _workbook_headers(name, content)
    elif match := decoded(content):
        yield name, list(_text_headers(name, io.IncrementalNewlineDecoder(None, True).decode(str(match), True)))


def _text_headers(name: str, text: str) -> Iterator[Header]:
    start = 0
    for number, line in enumerate(text[: 1024**2].split("\n", HEADER_LINES)[:HEADER_LINES], 1):
        start += len(line) + 1
        for delimiter in DELIMITERS:
            if delimiter in line and len(line) < csv.field_size_limit():
                names = [cell.strip() for cell in _cells(line, delimiter)]
                yield Header(names, partial(_read_text, name, text, start, number, delimiter, len(names)))


def _cells(row: str, delimiter: str) -> list[str]:
    return next(csv.reader([row[: csv.field_size_limit()].replace("\n", " ")], delimiter=delimiter), [])


def _read_text(name: str, text: str, start: int, header_line: int, delimiter: str, width: int) -> Sheet:
    ends_in_line_break = text.endswith("\n") and start < len(text)
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    content = text[start:].encode() + b"\n" * (not ends_in_line_break)
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(content) + 1, _BLOCK_BYTES)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid:  # a row longer than a block
        raise InputError(f"{name} has a quote that never closes; mend it, or download it again.") from None
    for position, cells in enumerate(columns):  # one at a time, so that the table is never held twice
        columns[position] = cells.combine_chunks()
    is_even = np.ones(len(columns[0]) + len(uneven), dtype=bool)
    is_even[list(uneven)] = False
    breaks = np.zeros(len(is_even), dtype=np.int64)
    if content.count(b"\n") != len(is_even):
        breaks[is_even] = sum(pc.count_substring(cells, "\n").to_numpy() for cells in columns)
        breaks[list(uneven)] = [row.count("\n") for row in uneven.values()]
    lines = header_line + 1 + np.arange(len(is_even)) + np.cumsum(breaks) - breaks
    if breaks.any():
        _refuse_open_quotes(name, text, delimiter, width, lines[breaks > 0], breaks[breaks > 0])
    ragged = {int(lines[row]): _cells(cells, delimiter) for row, cells in uneven.items()}
    ragged = {line: cells for line, cells in ragged.items() if "".join(cells).strip("\x1a \t")}
    sheet = Sheet(
        name, list(map(_RawColumn, columns)), lines[is_even], ragged, delimiter=delimiter
    ).without_blank_rows()
    if _is_cut_short(sheet, width, ends_in_line_break=ends_in_line_break):
        raise InputError(f"{name} ends in the middle of a row, so it was cut short; copy or download it again.")
    return sheet


def _refuse_open_quotes(
    name: str, text: str, delimiter: str, width: int, lines: NDArray[np.int64], breaks: NDArray[np.int64]
) -> None:
    """A quoted cell may span lines, but it must end, and must not have swallowed what look like whole rows."""
    physical = text.split("\n")
    for line, count in zip(lines, breaks, strict=True):
        spanned = physical[line - 1 : line + count]
        is_open = "".join(spanned).count('"') % 2
        if is_open or (width > 2 and sum(row.count(delimiter) >= width - 1 for row in spanned) > 1):
            raise InputError(f"{name} has a quote on line {line} that never closes; mend it, or download it again.")


def _is_cut_short(sheet: Sheet, width: int, *, ends_in_line_break: bool) -> bool:
    last_ragged = max(sheet.ragged, default=0)
    if last_ragged > sheet.lines.max(initial=0):
        cells = len(sheet.ragged[last_ragged])
        return cells < width and (cells > 1 or not ends_in_line_break)  # one cell on a whole line is a footer
    if ends_in_line_break or len(sheet.lines) < 3:
        return False
    # The cut may fall inside the last cell, which shows only where that column has a fixed width, as timestamps do.
    column = sheet.columns[-1]
    *others, last = np.array([len(text) for text in column.texts])[column.index].tolist()
    return bool(min(others) == max(others) >= _SHORTEST_FIXED_WIDTH and last < others[0])


def _workbook_headers(name: str, content: bytes) -> Iterator[tuple[str, list[Header]]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_expansion(archive, name)
        workbook = fastexcel.read_excel(content)
        grids = {title: _grid(workbook, title) for title in workbook.sheet_names}
    except zipfile.BadZipFile, fastexcel.FastExcelError:
        raise InputError(f"{name} is not a whole, unencrypted workbook; save or download it again.") from None
    for title, grid in grids.items():
        sheet_name = f"{name}#{title}" if len(grids) > 1 else name
        lines = ([(cell or "").strip() for cell in row] for row in grid.head(HEADER_LINES).iter_rows())
        yield sheet_name, [Header(names, partial(_read_grid, sheet_name, grid, n)) for n, names in enumerate(lines, 1)]


def _grid(workbook: fastexcel.ExcelReader, title: str) -> pl.DataFrame:
    """A sheet's cells as text. fastexcel rounds a number's text to nine decimals, which would make 2e-10 zero."""
    texts = workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return texts.with_columns(
        pl.when(text.cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(text)
        .alias(text.name)
        for text, number in zip(texts, numbers, strict=True)
    )


def _read_grid(name: str, grid: pl.DataFrame, header_line: int) -> Sheet:
    body = grid.slice(header_line).fill_null("")
    return Sheet(name, list(map(Column.of, body)), header_line + 1 + np.arange(body.height)).without_blank_rows()
