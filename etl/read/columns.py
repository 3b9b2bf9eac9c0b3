"""A sheet's columns as values, with a finding for each bad cell and a count of the damage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.read.cells import LIMITS, TIME_ROLES, CellReaders, Reader, Value
from nigra.etl.read.dates import date_order
from nigra.etl.read.numbers import BANDED, CENSORED, EITHER_MARK, decimal_mark
from nigra.etl.read.recognise import Fit
from nigra.etl.read.sheets import Column, Sheet
from nigra.schemas.mapping import Origin
from nigra.schemas.vocabulary import MED_STATES, UNCLEAR_STATE, YES_NO_ROLES

CONTRADICTION = Finding("doubtful", "state_contradiction", "its columns disagree on the state; the first one is used")


def role_type(role: str) -> type[pl.DataType]:
    if role in LIMITS or role in TIME_ROLES:
        return pl.Float64
    return pl.Boolean if role in YES_NO_ROLES else pl.String


def _first_filled(choices: list[pl.Series], name: str) -> pl.Series:
    return (choices[0] if len(choices) == 1 else pl.select(pl.coalesce(choices)).to_series()).alias(name)


@dataclass
class ColumnReader:
    """Reads parts of the sheet `whole`, all of which shows how it writes numbers and dates."""

    fit: Fit
    whole: Sheet
    findings: Findings
    num_cells: int = 0
    num_bad_cells: int = 0
    first_fault: str = ""

    def cells(self, sheet: Sheet, origins: Sequence[Origin]) -> list[tuple[Origin, Column]]:
        """The cells of each of `origins` that the sheet has."""
        found = []
        for origin in origins:
            if origin.column is None:
                found.append((origin, Column([origin.constant or ""], np.zeros(len(sheet.lines), dtype=np.int32))))
            elif (position := self.fit.position(origin.column, sheet.name)) is not None:
                found.append((origin, sheet.columns[position]))
        return found

    def role(self, sheet: Sheet, role: str, origins: Sequence[Origin]) -> pl.Series:
        # Where a blank has a meaning, such as "still taken", an unreadable cell must not pass for one.
        is_number = role == "ledd" or (
            self.fit.table.drug and role_type(role) == pl.Float64 and role not in ("time", "age")
        )
        unreadable = np.nan if is_number else UNCLEAR_STATE if role == "med_state" else None
        choices = [
            self._read(sheet, origin, cells, self._readers.for_role(role, origin), role_type(role), unreadable)
            for origin, cells in self.cells(sheet, origins)
        ]
        if role == "med_state" and len(choices) > 1:
            untreated, off, on, treated = (
                pl.any_horizontal(choice.eq_missing(state) for choice in choices) for state in MED_STATES
            )
            clashes = pl.select((on & off) | (untreated & (on | off | treated))).to_series()
            self.findings.add_lines(CONTRADICTION, sheet.name, sheet.lines[clashes.to_numpy()])
            choices = [*(choice.replace(UNCLEAR_STATE, None) for choice in choices), *choices]
        return _first_filled(choices or [pl.repeat(None, len(sheet.lines), dtype=role_type(role), eager=True)], role)

    def measure(self, sheet: Sheet, name: str, origins: Sequence[Origin]) -> pl.Series:
        concept = self.fit.mapping.dictionary[name]
        # Items are nearly all of a download, and each fits in a byte.
        dtype = pl.Int8 if concept.sitting and concept.step == 1 else pl.Float64
        choices = [
            self._read(sheet, origin, cells, self._readers.for_measure(concept, origin), dtype)
            for origin, cells in self.cells(sheet, origins)
        ]
        return _first_filled(choices, name)

    def measures(self, sheet: Sheet, measures: dict[str, tuple[Origin, ...]]) -> list[pl.Series]:
        """Those of `measures` that the sheet has."""
        return [self.measure(sheet, name, origins) for name, origins in measures.items() if self.cells(sheet, origins)]

    def note_fault(self, column: str | None, line: int, problem: str) -> None:
        self.first_fault = self.first_fault or f"{column} on line {line} ({problem})"

    @cached_property
    def _readers(self) -> CellReaders:
        mapping, table, name = self.fit.mapping, self.fit.table, self.whole.name
        times = [origins for role, origins in table.roles.items() if role in TIME_ROLES]
        numeric = [table.value, *(origins for role, origins in table.roles.items() if role in LIMITS)]
        numeric += [origins for _, origins in table.measure_columns]
        dates, numeric = (times, numeric) if mapping.time_unit == "date" else ([], numeric + times)

        def texts(roles: list[tuple[Origin, ...]]) -> set[str]:
            return {text for origins in roles for _, cells in self.cells(self.whole, origins) for text in cells.texts}

        order = mapping.date_order or date_order(texts(dates), name, month_only=mapping.month_only)
        # Spreadsheets save with semicolons where the comma marks decimals, and there 1.200 is over a thousand.
        mark = mapping.decimal or decimal_mark(texts(numeric)) or (EITHER_MARK if self.whole.delimiter == ";" else None)
        return CellReaders(name, mapping, table.unrated, mark, order)

    def _read(
        self,
        sheet: Sheet,
        origin: Origin,
        cells: Column,
        read: Reader,
        dtype: type[pl.DataType],
        unreadable: Value = None,
    ) -> pl.Series:
        results = [read(text) for text in cells.texts]
        counts = np.bincount(cells.index, minlength=len(results))
        self.num_cells += int(counts[[result is not None for result in results]].sum())
        for finding in {result for result in results if isinstance(result, Finding)}:
            lines = sheet.lines[np.array([result == finding for result in results])[cells.index]]
            self.findings.add_lines(finding.about(origin.column or "a constant"), sheet.name, lines)
            if finding.severity == "rejected" and finding not in (CENSORED, BANDED) and len(lines):
                self.num_bad_cells += len(lines)
                self.note_fault(origin.column, lines[0], finding.message)
        values = [unreadable if isinstance(result, Finding) else result for result in results]
        return pl.Series(values, dtype=dtype, strict=False)[cells.index]
