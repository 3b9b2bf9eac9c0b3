"""OMOP's tables in delimited text, workbooks or Parquet, each known by its header."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from nigra.errors import InputError
from nigra.etl.emr.flat import LINE, as_frame, field_name
from nigra.etl.emr.omop import read_omop
from nigra.etl.emr.records import Records
from nigra.etl.read.extract import UNKNOWN_FILE, Extract, NothingRecognisedError
from nigra.etl.read.files import RawFile, source_files, synthetic_mark
from nigra.etl.read.recognise import matches
from nigra.etl.read.sheets import TABLE_SUFFIXES, headers
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.omop import CDM, UNREAD_FILES


@dataclass(frozen=True)
class FileStore:
    name: str
    table: str
    frame: pl.DataFrame

    @property
    def num_rows(self) -> int:
        return self.frame.height

    def distinct(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.frame.select(name for name in columns if name in self.frame.columns).unique()

    def rows(self, any_of: dict[str, list[str]] | None = None) -> pl.DataFrame:
        # All of it is in memory already, and the caller picks exactly. Only the vocabulary is worth cutting down.
        if any_of and self.table == "concept":
            return self.frame.filter(pl.col("concept_id").str.replace(r"[.,]0+$", "").is_in(any_of["concept_id"]))
        return self.frame


def read_omop_files(files: Sequence[RawFile], mapping: Mapping) -> Extract:
    records, stores, used = Records(mapping), [], []
    for file in source_files(files):
        found = [] if matches(file.path.name, [*UNREAD_FILES, *mapping.ignore_files]) else list(_stores(file))
        stores += found
        used += [file] if found else []
        if not found:
            records.extract.findings.add_file(UNKNOWN_FILE, file.name)
    if all(store.table == "concept" for store in stores):
        raise NothingRecognisedError("No file has the columns of an OMOP table; check the path, or the layout.")
    records.extract.synthetic = synthetic_mark(used)
    return read_omop(stores, records)


def _table_of(file: str, names: Sequence[str]) -> str | None:
    present = set(map(field_name, names))
    has_concepts = any(column.endswith("concept_id") for column in present)
    for name, table in CDM.items() if has_concepts else ():
        if present.intersection(table.marks):
            if absent := [key for key in table.keys if key not in present]:
                raise InputError(f"{file} has no column {absent[0]}, which OMOP's {name} needs; export it again.")
            return name
    return None


def _positions(file: str, names: Sequence[str], table: str) -> dict[str, int]:
    lowered = list(map(field_name, names))
    for name in CDM[table].columns:
        if lowered.count(name) > 1:
            raise InputError(f"{file} has more than one column called {name}; rename or remove all but one.")
    return {name: lowered.index(name) for name in CDM[table].columns if name in lowered}


def _stores(file: RawFile) -> Iterator[FileStore]:
    suffix = file.path.suffix.lower()
    if suffix not in (*TABLE_SUFFIXES, ".parquet", ""):
        return
    content = file.content()
    if not content.strip() and file.path.stem.lower() in CDM:
        raise InputError(f"{file.name} is empty, so it was cut short; export it again, or remove it.")
    if suffix == ".parquet" or content[:11].lower() == b"concept_id\t":
        yield from _by_polars(file.name, content, is_parquet=suffix == ".parquet")
        return
    for name, candidates in headers(file.name, content):
        for header in candidates:
            if table := _table_of(name, header.names):
                sheet = header.read()
                if sheet.ragged:  # whose row it is cannot be told, and it may be a drug
                    raise InputError(f"{name} has too few or too many cells on line {min(sheet.ragged)}; mend it.")
                yield FileStore(name, table, as_frame(sheet, _positions(name, header.names, table)))
                break


def _by_polars(name: str, content: bytes, *, is_parquet: bool) -> Iterator[FileStore]:
    """Parquet, or a vocabulary as Athena writes it: with tabs, and with quotes that are only part of a name."""
    try:
        if is_parquet:
            scan = pl.scan_parquet(io.BytesIO(content))
        else:
            content = content if b"\n" in content else content.replace(b"\r", b"\n")
            scan = pl.scan_csv(content, separator="\t", quote_char=None, infer_schema=False, encoding="utf8-lossy")
        names = scan.collect_schema().names()
        if table := _table_of(name, names):
            columns = {column: pl.nth(at).cast(pl.String) for column, at in _positions(name, names, table).items()}
            rows = scan.select(**columns).select(pl.all().str.strip_chars(' "')).collect()
            lines = pl.int_range(pl.len(), dtype=pl.Int64) + (1 if is_parquet else 2)
            yield FileStore(name, table, rows.with_columns(lines.alias(LINE)))
    except pl.exceptions.PolarsError:
        raise InputError(f"{name} is damaged or cut short; export it again.") from None
