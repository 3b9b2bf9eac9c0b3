"""A recognised sheet as typed rows: one column for each role and concept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nigra.errors import InputError
from nigra.etl.findings import Finding, Findings
from nigra.etl.read.cells import LIMITS, TIME_ROLES, CellReaders, Reader, whole
from nigra.etl.read.dates import date_order
from nigra.etl.read.numbers import decimal_mark
from nigra.etl.read.recognise import Fit, matches
from nigra.etl.read.sheets import Column, Sheet
from nigra.schemas.mapping import Origin

MAX_DAMAGE = 0.2  # the share of a file's rows, or of its filled cells, that may be unreadable
_ALWAYS_TOLERATED = 2

RAGGED = Finding("rejected", "ragged_row", "has more or fewer cells than the header", costs_row=True)
REPEATED_HEADER = Finding("ignored", "repeated_header", "repeats the header", costs_row=True)
NO_KEY = Finding("rejected", "no_key", "missing or unreadable, so the row cannot be placed", costs_row=True)
NOT_MAPPED = Finding("ignored", "not_mapped", "rows of kinds that the mapping does not read")
ABSENT_COLUMN = Finding("doubtful", "absent_column", "not in the file, so it is missing for everyone")
OTHER_UNIT = Finding("rejected", "other_unit", "not in the concept's unit, and units are never merged", costs_row=True)
CONTRADICTION = Finding("doubtful", "state_contradiction", "its columns disagree on the state; the first one is used")


def role_type(role: str) -> type[pl.DataType]:
    if role in LIMITS or role in TIME_ROLES:
        return pl.Float64
    return pl.Boolean if role in ("enrolled", "has_dbs") else pl.String


@dataclass
class RowReader:
    """Reads one sheet by the table that it fits."""

    fit: Fit
    sheet: Sheet
    findings: Findings
    num_cells: int = 0
    num_bad_cells: int = 0
    first_fault: str = ""

    def frames(self) -> list[pl.DataFrame]:
        """The sheet's rows: one frame for a wide table, and one for each concept of a long table."""
        table, name = self.fit.table, self.sheet.name
        for column in self.fit.absent_contents:
            self.findings.add_file(ABSENT_COLUMN.about(column), name)
        self.findings.add_lines(RAGGED, name, list(self.sheet.ragged))
        sheet = self._wanted_rows()
        roles = {role: origins for role, origins in table.roles.items() if role not in ("measure", "value")}
        rows = pl.DataFrame({"line": sheet.lines}).with_columns(
            *(self._role(sheet, role, origins) for role, origins in roles.items()), file=pl.lit(name)
        )
        is_placed = self._is_placed(rows)
        self._refuse_damage(len(self.sheet.ragged) + int((~is_placed).sum()))
        rows, sheet = rows.filter(is_placed).rename({"participant": "source_id"}), sheet.take(is_placed.to_numpy())
        if table.drug:
            rows = pl.concat([rows, self._unreadable_prescriptions()], how="diagonal_relaxed")
            frames = [rows.with_columns(only_parkinsons_drugs=table.only_parkinsons_drugs)]
        elif table.measure:
            frames = list(self._long(sheet, rows))
        else:
            present = {name: origins for name, origins in table.measures.items() if self._columns(sheet, origins)}
            frames = [rows.with_columns(self._measure(sheet, name, origins) for name, origins in present.items())]
        if self.num_bad_cells > max(_ALWAYS_TOLERATED, MAX_DAMAGE * self.num_cells):
            raise InputError(
                f"Over {MAX_DAMAGE:.0%} of the cells in {name} are unreadable, such as {self.first_fault}; "
                "correct the file or its mapping."
            )
        return frames

    @cached_property
    def _readers(self) -> CellReaders:
        mapping, table, name = self.fit.mapping, self.fit.table, self.sheet.name
        times = [origins for role, origins in table.roles.items() if role in TIME_ROLES]
        numeric = [table.value, *(origins for role, origins in table.roles.items() if role in LIMITS)]
        numeric += [] if table.measure else table.measures.values()
        dates, numeric = (times, numeric) if mapping.time_unit == "date" else ([], numeric + times)

        def texts(roles: list[tuple[Origin, ...]]) -> set[str]:
            return {
                text for origins in roles for _, cells in self._columns(self.sheet, origins) for text in cells.texts
            }

        order = mapping.date_order or date_order(texts(dates), name, month_only=mapping.month_only)
        return CellReaders(name, mapping, table.unrated, mapping.decimal or decimal_mark(texts(numeric)), order)

    def _columns(self, sheet: Sheet, origins: Sequence[Origin]) -> list[tuple[Origin, Column]]:
        """The cells of each of `origins` that the sheet has."""
        found = []
        for origin in origins:
            if origin.column is None:
                found.append((origin, Column([origin.constant or ""], np.zeros(len(sheet.lines), dtype=np.int32))))
            elif (position := self.fit.position(origin.column, sheet.name)) is not None:
                found.append((origin, sheet.columns[position]))
        return found

    def _wanted_rows(self) -> Sheet:
        table, sheet = self.fit.table, self.sheet
        origin, ids = self._columns(sheet, table.participant)[0]
        is_header = ids.holds(lambda text: text.casefold() == (origin.column or "").casefold() != "")
        self.findings.add_lines(REPEATED_HEADER, sheet.name, sheet.lines[is_header])
        sheet = sheet.take(~is_header)
        wanted = np.ones(len(sheet.lines), dtype=bool)
        for column, entry in table.where.items():
            wanted &= self._holds(sheet, [Origin(column=column)], [entry])
        if table.measure:
            wanted &= self._holds(
                sheet, table.measure, [name for concept in table.measures for name in self._entries(concept)]
            )
        if not wanted.all():
            self.findings.add_file(NOT_MAPPED, sheet.name, rows=int((~wanted).sum()))
        return sheet.take(wanted)

    def _entries(self, concept: str) -> list[str]:
        return [origin.column or "" for origin in self.fit.table.measures[concept]]

    def _holds(self, sheet: Sheet, origins: Sequence[Origin], entries: list[str]) -> np.ndarray:
        return self._columns(sheet, origins)[0][1].holds(lambda text: matches(whole(text), entries))

    def _read(self, sheet: Sheet, origin: Origin, cells: Column, read: Reader, role: str) -> pl.Series:
        """One column's values. In a prescription, NaN tells an unreadable number or date from an empty one."""
        results = [read(text) for text in cells.texts]
        self.num_cells += int(np.array([result is not None for result in results], dtype=bool)[cells.index].sum())
        for finding in {result for result in results if isinstance(result, Finding)}:
            lines = sheet.lines[np.array([result == finding for result in results])[cells.index]]
            self.findings.add_lines(finding.about(origin.column or role), sheet.name, lines)
            if finding.severity == "rejected" and finding.code != "censored" and len(lines):
                self.num_bad_cells += len(lines)
                self.first_fault = self.first_fault or f"{origin.column} on line {lines[0]} ({finding.message})"
        dtype = role_type(role) if role in self.fit.table.roles else pl.Float64
        unreadable = np.nan if self.fit.table.drug and dtype == pl.Float64 else None
        values = [unreadable if isinstance(result, Finding) else result for result in results]
        return pl.Series(role, values, dtype=dtype).gather(cells.index)

    def _role(self, sheet: Sheet, role: str, origins: Sequence[Origin]) -> pl.Expr:
        choices = [
            self._read(sheet, origin, cells, self._readers.for_role(role, origin), role)
            for origin, cells in self._columns(sheet, origins)
        ]
        if role == "med_state" and len(choices) > 1:
            said = {
                state: pl.any_horizontal((each == state).fill_null(False) for each in choices)
                for state in ("on", "off", "untreated", "unknown")
            }
            clash = (said["on"] & said["off"]) | (said["untreated"] & (said["on"] | said["off"] | said["unknown"]))
            self.findings.add_lines(CONTRADICTION, sheet.name, sheet.lines[pl.select(clash).to_series().to_numpy()])
        return pl.coalesce(*choices, pl.lit(None, role_type(role))).alias(role)

    def _measure(self, sheet: Sheet, name: str, origins: Sequence[Origin]) -> pl.Expr:
        concept = self.fit.mapping.dictionary[name]
        choices = [
            self._read(sheet, origin, cells, self._readers.for_concept(concept, origin), name)
            for origin, cells in self._columns(sheet, origins)
        ]
        return pl.coalesce(choices).alias(name)

    def _is_placed(self, rows: pl.DataFrame) -> pl.Series:
        """A row needs its person and, if it belongs to a visit, what identifies that visit."""
        visit_key = "label" if self.fit.mapping.schedule else "time"
        is_placed = pl.repeat(True, rows.height, eager=True)
        for role in ("participant", visit_key):
            if role in rows.columns:
                subject = self.fit.table.roles[role][0].column or role
                self.findings.add(NO_KEY.about(subject), rows.filter(is_placed & rows[role].is_null()))
                if rows[role].has_nulls():
                    self.first_fault = (
                        self.first_fault or f"{subject} on line {rows.filter(rows[role].is_null())['line'][0]} (empty)"
                    )
                is_placed &= rows[role].is_not_null()
        return is_placed

    def _refuse_damage(self, num_damaged: int) -> None:
        sheet = self.sheet
        num_rows = len(sheet.lines) + len(sheet.ragged)
        if num_damaged > max(_ALWAYS_TOLERATED, MAX_DAMAGE * num_rows) or num_damaged == num_rows > 0:
            example = f"line {min(sheet.ragged)} ({RAGGED.message})" if sheet.ragged else self.first_fault
            raise InputError(
                f"Over {MAX_DAMAGE:.0%} of the rows in {sheet.name} are unreadable, such as {example}; "
                "correct the file or its mapping."
            )

    def _long(self, sheet: Sheet, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        table = self.fit.table
        for name, origins in table.measures.items():
            is_measure = self._holds(sheet, table.measure, self._entries(name))
            if table.unit:
                is_measure &= self._in_unit(rows, is_measure, name)
            if is_measure.any():
                value = [origin.model_copy(update={"codes": origins[0].codes | origin.codes}) for origin in table.value]
                yield rows.filter(is_measure).with_columns(self._measure(sheet.take(is_measure), name, value))

    def _in_unit(self, rows: pl.DataFrame, is_measure: np.ndarray, name: str) -> np.ndarray:
        units = rows["unit"].str.to_lowercase().str.replace_all(" ", "")
        unit = self.fit.mapping.dictionary[name].unit
        if unit is None:
            if units.filter(is_measure).drop_nulls().n_unique() > 1:
                raise InputError(f"{self.sheet.name} has {name} in more than one unit; give the concept its unit.")
            return is_measure
        in_unit = (units == unit.lower().replace(" ", "")).fill_null(False).to_numpy()
        self.findings.add(OTHER_UNIT.about(name), rows.filter(is_measure & ~in_unit))
        return in_unit

    def _unreadable_prescriptions(self) -> pl.DataFrame:
        """Dropping a damaged prescription would lower its owner's LEDD unnoticed, so it stays as an unknown drug."""
        position = self.fit.position(self.fit.table.participant[0].column or "", self.sheet.name) or 0
        owners = {
            line: whole(cells[position].strip()) for line, cells in self.sheet.ragged.items() if cells[position + 1 :]
        }
        columns = {"line": list(owners), "source_id": list(owners.values())}
        return pl.DataFrame(columns, {"line": pl.Int64, "source_id": pl.String}).with_columns(
            file=pl.lit(self.sheet.name)
        )
