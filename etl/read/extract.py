"""All the files of one source, read."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import polars as pl
import pyarrow as pa

from nigra.errors import InputError
from nigra.etl.findings import Finding, Findings
from nigra.etl.read.files import MAPPING_FILE, RawFile, source_files, synthetic_mark
from nigra.etl.read.pdbp import forms
from nigra.etl.read.recognise import Fit, best_fit, download_date, stem, with_other_tables
from nigra.etl.read.rows import read_rows
from nigra.etl.read.sheets import TABLE_SUFFIXES, headers
from nigra.schemas.mapping import Mapping, Table
from nigra.schemas.mapping_file import parse_mapping
from nigra.schemas.sources import BUILT_IN

UNKNOWN_FILE = Finding("ignored", "unknown_file", "not a table that this source has, so it was passed over")
OLDER_COPY = Finding("ignored", "older_copy", "a newer download of this table is here too, and is used")
_UNMISTAKABLE_COLUMNS = 5
_LONG = 400_000  # rows


@dataclass
class Extract:
    """A source's typed rows, before anything is joined or derived."""

    mapping: Mapping
    synthetic: bool = False
    frames: list[pl.DataFrame | pl.LazyFrame] = field(default_factory=list)  # a long one is `packed`
    files: dict[str, tuple[str, int]] = field(default_factory=dict)  # name -> SHA-256 and number of rows
    findings: Findings = field(default_factory=Findings)


def packed(frame: pl.DataFrame) -> pl.LazyFrame:
    """`frame` compressed, to about a tenth of its memory."""
    frame.write_ipc(buffer := io.BytesIO(), compression="zstd")
    return pl.scan_ipc(buffer.getvalue())


def merged[Frame: pl.DataFrame | pl.LazyFrame](frames: Sequence[Frame]) -> list[pl.DataFrame | Frame]:
    """Short frames with the same columns as one, since harmonising has a fixed cost for each."""
    alike: dict[object, list[pl.DataFrame]] = {}
    for frame in frames:
        if isinstance(frame, pl.DataFrame):
            alike.setdefault((*frame.columns, *frame.dtypes), []).append(frame)
    joined = (pl.concat(parts, rechunk=len(parts) > 1) for parts in alike.values())
    return [*joined, *(frame for frame in frames if isinstance(frame, pl.LazyFrame))]


class NothingRecognisedError(InputError):
    """None of the files belongs to the source."""


def split_by_source(files: Sequence[RawFile]) -> list[tuple[Mapping | None, list[RawFile]]]:
    """The files below each `mapping.toml` with that mapping, and all others with none."""
    own = {
        file.path.parent: parse_mapping(file.content(), file.name) for file in files if file.path.name == MAPPING_FILE
    }
    groups: dict[PurePosixPath | None, list[RawFile]] = {}
    for file in files:
        groups.setdefault(next((folder for folder in file.path.parents if folder in own), None), []).append(file)
    return [(None if folder is None else own[folder], members) for folder, members in groups.items()]


def read_built_in(files: Iterable[RawFile]) -> list[Extract]:
    """Each of the built-in sources that `files` hold."""
    return _Reading(BUILT_IN).extracts(files)


def read_extract(files: Iterable[RawFile], mapping: Mapping) -> Extract:
    """Recognise and read every file that `mapping` describes, and list the others."""
    return _Reading([mapping]).extracts(files)[0]


class _Reading:
    """One pass over files that may belong to any of some mappings."""

    def __init__(self, mappings: Sequence[Mapping]) -> None:
        self.mappings = mappings
        self.found: dict[str, Extract] = {}
        self.first_file: dict[str, RawFile] = {}  # by source
        self.newest: dict[tuple[object, str], tuple[RawFile, Table]] = {}  # by kind of table and name of file
        self.passed_over: dict[str, Fit | None] = {}

    def extracts(self, files: Iterable[RawFile]) -> list[Extract]:
        for file in sorted(source_files(files), key=lambda file: download_date(file.name), reverse=True):
            self._read(file)
            pa.default_memory_pool().release_unused()  # or Arrow keeps several times the largest file
        self._refuse_misfits()
        extracts = [self.found[mapping.source] for mapping in self.mappings if mapping.source in self.found]
        for extract in extracts:
            extract.frames = merged(extract.frames)
        for name in self.passed_over:
            extracts[0].findings.add_file(UNKNOWN_FILE, name)
        return extracts

    def _read(self, file: RawFile) -> None:
        suffix = file.path.suffix.lower()
        content = file.content() if suffix in (*TABLE_SUFFIXES, "") else b""
        if suffix == ".csv" and (not content or content.isspace()):
            raise InputError(f"{file.name} is empty, so it was cut short; copy or download it again, or remove it.")
        sheets = list(headers(file.name, content)) if content else []
        if suffix == ".csv" and not sheets:
            raise InputError(f"{file.name} is not UTF-8, UTF-16 or Windows text; save it as UTF-8, or remove it.")
        if any(mapping.layout == "pdbp" for mapping in self.mappings):
            sheets = [form for sheet in sheets for form in forms(*sheet)]
        digest = hashlib.sha256(content).hexdigest()
        del content  # the sheets have it as text
        for name, candidates in sheets or [(file.name, [])]:
            fit = best_fit(file.name, candidates, self.mappings)
            if fit and fit.is_usable:
                self._take(file, digest, fit)
            else:
                self.passed_over[name] = fit

    def _take(self, file: RawFile, digest: str, fit: Fit) -> None:
        mapping, sheet = fit.mapping, fit.header.read()
        extract = self.found.setdefault(mapping.source, Extract(mapping))
        extract.synthetic = synthetic_mark([self.first_file.setdefault(mapping.source, file), file])
        num_rows = sheet.num_rows
        extract.files[sheet.name] = (digest, num_rows)
        rival, its_table = self.newest.setdefault((_kind(fit), fit.table.name or stem(file.name)), (file, fit.table))
        if mapping.newest_file_wins and download_date(rival.name) > download_date(file.name):
            extract.findings.add_file(OLDER_COPY, sheet.name, rows=num_rows)
        elif its_table is not fit.table:
            raise InputError(f"{rival.name} and {file.name} are two layouts of one table; remove the older one.")
        else:
            fits = with_other_tables(fit, file.name)
            if self.mappings is BUILT_IN:  # a study's files repeat facts such as sex, each in its own coding
                fits = [fit, *(other for other in fits[1:] if other.table.where)]
            frames = read_rows(fits, sheet, extract.findings)
            extract.frames += (packed(each) if len(each) > _LONG else each for each in frames)

    def _refuse_misfits(self) -> None:
        """Passing over a table that only lacks its key would publish a cohort without it."""
        misfits = {name: fit for name, fit in self.passed_over.items() if fit and fit.num_found > 1}
        kinds = {kind for kind, _ in self.newest}
        for name, fit in misfits.items():
            is_needed = _kind(fit) not in kinds and (not self.found or fit.mapping.source in self.found)
            if fit.looks_like_table and (is_needed or fit.num_found >= _UNMISTAKABLE_COLUMNS):
                raise (InputError if self.found else NothingRecognisedError)(
                    f"{name} has no column {' or '.join(fit.absent_keys)}, which {fit.mapping.source} needs to tell "
                    "whose row it is and when; restore the column, or give a mapping that fits the file."
                )
        if not self.found:
            hint = ""
            if len(self.mappings) == 1 and misfits:
                name, fit = max(misfits.items(), key=lambda item: item[1].num_found)
                hint = f" ({name} lacks {', '.join((fit.absent_keys + fit.absent_contents)[:4])})"
            sources = " or ".join(mapping.source for mapping in self.mappings)
            raise NothingRecognisedError(
                f"No file has the columns of a table of {sources}{hint}; give a mapping that fits your files."
            )


def _kind(fit: Fit) -> object:
    return fit.mapping.source, fit.table.name or id(fit.table)
