"""All the files of one source, read."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import polars as pl

from nigra.errors import InputError
from nigra.etl.findings import Finding, Findings
from nigra.etl.read.files import MAPPING_FILE, SYNTHETIC_MARK, RawFile
from nigra.etl.read.recognise import Fit, best_fit, download_date
from nigra.etl.read.rows import RowReader
from nigra.etl.read.sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, headers
from nigra.schemas.mapping import Mapping
from nigra.schemas.mapping_file import parse_mapping
from nigra.schemas.sources import BUILT_IN

UNKNOWN_FILE = Finding("ignored", "unknown_file", "not a table that this source has, so it was passed over")
OLDER_COPY = Finding("ignored", "older_copy", "a newer download of this table is here too, and is used")
_UNMISTAKABLE_COLUMNS = 5


@dataclass
class Extract:
    """A source's typed rows, before anything is joined or derived."""

    mapping: Mapping
    synthetic: bool = False
    frames: list[pl.DataFrame] = field(default_factory=list)
    files: dict[str, tuple[str, int]] = field(default_factory=dict)  # name -> SHA-256 and number of rows
    findings: Findings = field(default_factory=Findings)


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


def read_built_in(files: Sequence[RawFile]) -> list[Extract]:
    """Each of the built-in sources that `files` hold."""
    return [read_extract(files, mapping) for mapping in BUILT_IN]


def read_extract(files: Iterable[RawFile], mapping: Mapping) -> Extract:
    """Recognise and read every file that `mapping` describes, and list the others."""
    extract = Extract(mapping)
    newest: dict[int, RawFile] = {}  # by the id of each table that was found, its newest file
    misfits: dict[str, Fit] = {}
    marks = set()
    for file in sorted(files, key=lambda file: download_date(file.name), reverse=True):
        if file.path.name in (MAPPING_FILE, SYNTHETIC_MARK):
            continue
        if file.path.suffix.lower() not in (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ""):
            extract.findings.add_file(UNKNOWN_FILE, file.name)
            continue
        content = file.content()
        if not content.strip() and file.path.suffix.lower() == ".csv":
            raise InputError(f"{file.name} is empty, so it was cut short; copy or download it again, or remove it.")
        for name, candidates in headers(file.name, content):
            fit = best_fit(file.name, candidates, mapping)
            if fit is None or not fit.is_usable:
                extract.findings.add_file(UNKNOWN_FILE, name)
                misfits |= {name: fit} if fit else {}
                continue
            sheet = fit.header.read()
            num_rows = len(sheet.lines) + len(sheet.ragged)
            extract.files[name] = (hashlib.sha256(content).hexdigest(), num_rows)
            marks.add(file.synthetic)
            rival = newest.setdefault(id(fit.table), file)
            if mapping.newest_file_wins and download_date(rival.name) > download_date(file.name):
                extract.findings.add_file(OLDER_COPY, name, rows=num_rows)
            else:
                extract.frames += RowReader(fit, sheet, extract.findings).frames()
    _refuse_misfits(misfits, mapping, set(newest))
    if len(marks) > 1:
        raise InputError("Some of these files are synthetic and some are not; keep the two apart.")
    extract.synthetic = True in marks
    return extract


def _refuse_misfits(misfits: dict[str, Fit], mapping: Mapping, found: set[int]) -> None:
    """Passing over a table that only lacks its key would publish a cohort without it."""
    for name, fit in misfits.items():
        is_needed = id(fit.table) not in found and fit.num_found > 1
        if fit.looks_like_table and (is_needed or fit.num_found >= _UNMISTAKABLE_COLUMNS):
            raise (InputError if found else NothingRecognisedError)(
                f"{name} has no column {' or '.join(fit.absent_keys)}, which {mapping.source} needs to tell whose row "
                "it is and when; restore the column, or give a mapping that fits the file."
            )
    if not found:
        closest = max(misfits.items(), key=lambda item: item[1].num_found, default=None)
        hint = ""
        if closest and closest[1].num_found > 1:
            hint = f" ({closest[0]} lacks {', '.join((closest[1].absent_keys + closest[1].absent_contents)[:4])})"
        raise NothingRecognisedError(
            f"No file has the columns of a {mapping.source} table{hint}; for a table of your own, give a --mapping."
        )
