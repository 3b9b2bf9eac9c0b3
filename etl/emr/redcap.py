"""A REDCap export. One file holds every form, so each of the mapping's tables takes its own rows and columns."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from nigra.errors import InputError
from nigra.etl.emr.flat import LINE, as_frame, field_name, typed_rows
from nigra.etl.findings import Finding
from nigra.etl.read.extract import UNKNOWN_FILE, Extract, NothingRecognisedError, merged
from nigra.etl.read.files import RawFile, source_files, synthetic_mark
from nigra.etl.read.recognise import matches
from nigra.etl.read.sheets import TABLE_SUFFIXES, Header, headers
from nigra.schemas.mapping import Mapping, Origin, Table

OTHER_FORM = Finding("ignored", "not_mapped", "rows of forms that are blank, or that the mapping does not read")

SLOT = "{n}"  # in a column's name: nothing, or a number with or without _ before it
_EVENT = "redcap_event_name"
_LABELS = {"event name": _EVENT, "repeat instrument": "redcap_repeat_instrument"}
_DICTIONARY_COLUMNS = (
    ("variable / field name", "field label", "choices, calculations, or slider labels"),
    ("field_name", "field_label", "select_choices_or_calculations"),
)


@dataclass
class _Dictionary:
    """The project's data dictionary: the field for each label, and each field's choices by their codes."""

    fields: dict[str, str] = field(default_factory=_LABELS.copy)
    choices: dict[str, dict[str, str]] = field(default_factory=dict)

    def learn(self, header: Header) -> bool:
        """Read the rows under `header`, if they are a data dictionary."""
        names = [name.lower() for name in header.names]
        for columns in _DICTIONARY_COLUMNS:
            if set(columns) <= set(names):
                rows = as_frame(header.read(), {column: names.index(column) for column in columns}).drop(LINE)
                for name, label, choices in rows.iter_rows():
                    self.fields[label.lower()] = name.lower()
                    self.choices[name.lower()] = dict(re.findall(r"(?:^|\|)\s*([^,|]+?)\s*,\s*([^|]*[^|\s])", choices))
                return True
        return False

    def names(self, header: Header) -> list[str]:
        """The fields of a header that may be of labels."""
        return [
            name if name in self.choices else self.fields.get(name, field_name(name))
            for name in map(str.lower, header.names)
        ]

    def decoded(self, name: str, origin: Origin, *, is_score: bool) -> pl.Expr:
        """A score is its code and anything else is its label, unless the mapping has codes for the cell."""
        choices = self.choices.get(name, {})
        own = {code.casefold() for code in origin.codes}
        wants_codes = not own.isdisjoint(choices) or (is_score and not own)
        cell = pl.col(name).str.replace(r"^(\d+)[.,]0+$", "${1}") if choices else pl.col(name)
        return cell.replace({label: code for code, label in choices.items()} if wants_codes else choices)


def read_redcap(files: Sequence[RawFile], mapping: Mapping) -> Extract:
    extract, dictionary, sheets, used = Extract(mapping), _Dictionary(), [], []
    for file in source_files(files):
        is_table = file.path.suffix.lower() in TABLE_SUFFIXES
        if not is_table or matches(file.path.name, mapping.ignore_files):
            extract.findings.add_file(UNKNOWN_FILE, file.name)
            continue
        content = file.content()
        digest = hashlib.sha256(content).hexdigest()
        for name, candidates in headers(file.name, content):
            if any(map(dictionary.learn, candidates)):
                extract.files[name] = (digest, 0)
            else:
                sheets.append((file, name, candidates, digest))
    found: set[int] = set()
    for file, name, candidates, digest in sheets:
        tables = [table for table in mapping.tables if matches(file.path.name, [table.file])]
        fits = ((each, [table for table in tables if _slots(table, dictionary.names(each))]) for each in candidates)
        header, fitting = max(fits, key=lambda fit: len(fit[1]), default=(None, []))
        if header and fitting:
            extract.files[name] = (digest, _read_sheet(name, header, fitting, dictionary, extract))
            found |= set(map(id, fitting))
            used.append(file)
        else:
            extract.findings.add_file(UNKNOWN_FILE, name)
    for number, table in enumerate(mapping.tables, 1):
        if id(table) not in found:
            examples = ", ".join(list(_origins(table))[:3])
            raise (InputError if found else NothingRecognisedError)(
                f"No file has the columns of the mapping's table {number}, such as {examples}; "
                "export every form, with raw headers or with the data dictionary."
            )
    extract.frames, extract.synthetic = merged(extract.frames), synthetic_mark(used)
    return extract


def _origins(table: Table) -> dict[str, Origin]:
    """What `table` reads, by column."""
    listed = [*table.roles.values(), *(origins for _, origins in table.measure_columns)]
    origins = {origin.column: origin for each in listed for origin in each if origin.column}
    return origins | {column: Origin(column=column) for column in table.where if column not in origins}


def _slots(table: Table, names: Sequence[str]) -> list[dict[str, str]]:
    """For each numbered slot that has the table's keys and some of its contents, the field of each column."""
    slots: dict[str, dict[str, str]] = {}
    for column in _origins(table):
        before, slot, after = field_name(column).partition(SLOT)
        for name in names if slot else ():
            if match := re.fullmatch(rf"{re.escape(before)}(?:_?(\d+))?{re.escape(after)}", name):
                slots.setdefault(match[1] or "", {})[column] = name
    fixed = {column: field_name(column) for column in _origins(table) if field_name(column) in names}

    def fits(fields: dict[str, str]) -> bool:
        has_keys = all(fields.keys() & set(choice) for choice in table.keys)
        return has_keys and (not table.contents or any(fields.keys() & set(choice) for choice in table.contents))

    return [fixed | fields for fields in (slots.values() if slots else [{}]) if fits(fixed | fields)]


def _read_sheet(name: str, header: Header, tables: list[Table], dictionary: _Dictionary, extract: Extract) -> int:
    sheet, names = header.read(), dictionary.names(header)
    if sheet.ragged:  # which form it is of cannot be told, and it may be a drug
        raise InputError(f"{name} has too few or too many cells on line {min(sheet.ragged)}; export it again.")
    wanted = {field for table in tables for slot in _slots(table, names) for field in slot.values()}
    if repeated := sorted(field for field in wanted if names.count(field) > 1):
        raise InputError(f"{name} has more than one column for {repeated[0]}; export it with raw headers.")
    export = as_frame(sheet, {field: names.index(field) for field in wanted | ({_EVENT} & set(names))})
    taken: set[int] = set()
    for table in tables:
        rows = pl.concat(_form(export, table, names, dictionary), how="diagonal").fill_null("")
        taken.update(rows[LINE])
        extract.frames += typed_rows(rows, name, table, extract.mapping, extract.findings)
    if len(taken) < export.height:
        extract.findings.add_file(OTHER_FORM, name, rows=export.height - len(taken))
    return export.height


def _form(export: pl.DataFrame, table: Table, names: list[str], dictionary: _Dictionary) -> Iterator[pl.DataFrame]:
    """For each slot, the rows in which the table's own fields are filled."""
    origins = _origins(table)
    scores = {origin.column for _, each in [*table.measure_columns, ("value", table.value)] for origin in each}
    people, times = ({origin.column or "" for origin in each} for each in (table.participant, table.time))
    shared = people | set(table.where) | {origin.column or "" for origin in table.label}
    shared |= times if table.drug or table.measure else set()
    for fields in _slots(table, names):
        cells = {
            column: dictionary.decoded(field, origins[column], is_score=column in scores)
            for column, field in fields.items()
        }
        # An unticked box is exported as 0 even where its form was never opened.
        own = [
            ~pl.col(field).is_in(["", "0", "Unchecked"] if "___" in field else [""])
            for column, field in fields.items()
            if column not in shared or (SLOT in column and column not in times)
        ]
        kept = [pl.any_horizontal(own) if own else pl.lit(True)]
        for column, entry in table.where.items():
            texts = export.select(cells[column]).to_series().unique()
            kept.append(cells[column].is_in([text for text in texts if matches(text, [entry])]))
        if _EVENT in export.columns:  # a repeating form has a row of its own, and its event's date is on another
            event = [_EVENT, *(field for column, field in fields.items() if column in people)]
            for column in fields.keys() & times:
                dates = cells[column].replace("", None)
                only_date = pl.when(dates.drop_nulls().n_unique() == 1).then(dates.drop_nulls().first())
                cells[column] = pl.coalesce(dates, only_date.over(event))
        columns = (cell.alias(column) for column, cell in cells.items())
        yield export.select(LINE, *columns, pl.all_horizontal(kept).alias("#kept")).filter("#kept").drop("#kept")
