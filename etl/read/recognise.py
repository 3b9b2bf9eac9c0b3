"""Which of a mapping's tables a sheet is, judged by its header."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from datetime import date, datetime
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from nigra.errors import InputError
from nigra.etl.read.sheets import Header
from nigra.schemas.mapping import Mapping, Table

_ENOUGH_COLUMNS = 3


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _has(names: Set[str], column: str) -> bool:
    """Whether plain `names` include `column`, of which a final * stands for any ending."""
    stem = _plain(column)
    return stem in names or (stem.endswith("*") and any(name.startswith(stem[:-1]) for name in names))


def matches(text: str, patterns: Iterable[str]) -> bool:
    """Whether `text` is one of `patterns`, in any letter case, with * and ? as wildcards."""
    return any(fnmatchcase(text.casefold(), pattern.casefold().replace("[", "[[]")) for pattern in patterns)


@dataclass(frozen=True)
class Fit:
    """How well one header fits one table."""

    header: Header
    names: frozenset[str]
    mapping: Mapping
    table: Table

    def position(self, column: str, file: str) -> int | None:
        """Where `column` stands in the header, in any letter case unless that is ambiguous."""
        exact = [at for at, name in enumerate(self.header.names) if name == column]
        found = exact or [at for at, name in enumerate(self.header.names) if _has({_plain(name)}, column)]
        if len(found) > 1:
            raise InputError(f"{file} has more than one column called {column}; rename or remove all but one.")
        return found[0] if found else None

    def _absent(self, choices: list[list[str]]) -> list[str]:
        return [columns[0] for columns in choices if not any(_has(self.names, column) for column in columns)]

    @cached_property
    def absent_keys(self) -> list[str]:
        return self._absent(self.table.keys)

    @cached_property
    def absent_contents(self) -> list[str]:
        return self._absent(self.table.contents)

    @cached_property
    def num_found(self) -> int:
        table = self.table
        origins = [*table.roles.values(), *(origins for _, origins in table.measure_columns)]
        columns = {origin.column for each in origins for origin in each if origin.column}
        return sum(_has(self.names, column) for column in columns | {*table.where, *table.requires})

    @cached_property
    def looks_like_table(self) -> bool:
        """Whether the header has enough of what sets this table apart, whatever keys it lacks."""
        table = self.table
        own_keys = [[origin.column or "" for origin in origins] for origins in (table.drug, table.measure) if origins]
        if own_keys or table.requires:
            return not self._absent(own_keys + [[column] for column in table.requires])
        totals = [origins for name, origins in table.measure_columns if self.mapping.dictionary[name].derivations]
        has_total = any(_has(self.names, origin.column or "") for origins in totals for origin in origins)
        found = len(table.contents) - len(self.absent_contents)
        return has_total or found >= min(_ENOUGH_COLUMNS, len(table.contents) / 2)

    @property
    def is_usable(self) -> bool:
        return self.looks_like_table and not self.absent_keys


def best_fit(file_name: str, headers: Iterable[Header], mappings: Iterable[Mapping]) -> Fit | None:
    """The table and header that have most columns in common, preferring a usable pair among equals."""
    name = PurePosixPath(file_name).name
    tables = [
        (mapping, table)
        for mapping in mappings
        for table in mapping.tables
        if matches(name, [table.file]) and not (table.file == "*" and matches(name, mapping.ignore_files))
    ]
    wanted = {_plain(column) for _, table in tables for choice in table.keys + table.contents for column in choice}
    named = ((header, frozenset(map(_plain, header.names))) for header in headers)
    fits = (Fit(header, names, *table) for header, names in named if names & wanted for table in tables)
    return max(
        fits, key=lambda fit: (fit.looks_like_table, fit.num_found, fit.is_usable, fit.table.file != "*"), default=None
    )


def with_other_tables(best: Fit, file_name: str) -> list[Fit]:
    """`best`, and the other tables of its mapping that the file has whole."""
    fits = [best]
    for table in best.mapping.tables:
        fit = replace(best, table=table)
        is_whole = fit.is_usable and not fit.absent_contents and matches(PurePosixPath(file_name).name, [table.file])
        if table is best.table or not is_whole:
            continue
        if not _measured(table) & _measured(best.table) or (table.where and table.where != best.table.where):
            fits.append(fit)
        elif table.file == best.table.file and len(_measured(table)) == len(_measured(best.table)):
            raise InputError(f"{file_name} fits two tables of the mapping equally; give each its file or where.")
    return fits


def _measured(table: Table) -> set[str | None]:
    """The columns or entries that a table takes its measures or its drugs from."""
    taken = [*table.measures.values(), *table.off.values(), *table.on.values(), table.drug]
    return {origin.column for origins in taken for origin in origins}


def stem(file_name: str) -> str:
    """A file's name without what differs between downloads of one table: dates, punctuation and a copy's number."""
    return re.sub(r"\d{1,2}[a-z]{3}\d{4}|\d{8}|\(\d+\)|[\W_]", "", PurePosixPath(file_name).stem.casefold())


def download_date(file_name: str) -> date:
    """The date that ends a file's name, as in `Demographics_24Jul2023.csv`. An undated file counts as oldest."""
    name = re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\1\2\3", PurePosixPath(file_name).name)
    stamps = re.findall(r"(?<!\d)(\d{1,2}[A-Za-z]{3}\d{4}|\d{8})(?!\d)", name)
    try:
        return datetime.strptime(stamps[-1], "%Y%m%d" if stamps[-1].isdigit() else "%d%b%Y").date()
    except IndexError, ValueError:
        return date.min
