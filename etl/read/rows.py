"""A recognised sheet as typed rows: one column for each role and concept."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nigra.errors import InputError
from nigra.etl.findings import Finding, Findings
from nigra.etl.read.cells import is_unit, whole
from nigra.etl.read.columns import ColumnReader
from nigra.etl.read.drug_rows import prescriptions
from nigra.etl.read.recognise import Fit, matches
from nigra.etl.read.sheets import Sheet
from nigra.schemas.mapping import Origin
from nigra.schemas.vocabulary import UNCLEAR_STATE

MAX_DAMAGE = 0.2  # the share of a file's rows, or of its filled cells, that may be unreadable
_ALWAYS_TOLERATED = 2

RAGGED = Finding("rejected", "ragged_row", "has more or fewer cells than the header", costs_row=True)
REPEATED_HEADER = Finding("ignored", "repeated_header", "repeats the header", costs_row=True)
NO_KEY = Finding("rejected", "no_key", "missing or unreadable, so the row cannot be placed", costs_row=True)
NO_ROWS = Finding("doubtful", "no_rows", "has a header and nothing under it")
NOT_MAPPED = Finding("ignored", "not_mapped", "rows of kinds that the mapping does not read")
ABSENT_COLUMN = Finding("doubtful", "absent_column", "not in the file, so it is missing for everyone")
OTHER_UNIT = Finding("rejected", "other_unit", "not in the concept's unit, and units are never merged", costs_row=True)


def read_rows(fits: Sequence[Fit], sheet: Sheet, findings: Findings) -> list[pl.DataFrame]:
    """A sheet's rows by each of the tables that it holds."""
    if len(fits) == 1:
        return RowReader(fits[0], sheet, findings).frames()
    wanted = [RowReader(fit, sheet, findings).is_wanted() for fit in fits]
    if num_others := int((~np.logical_or.reduce(wanted)).sum()):
        findings.add_file(NOT_MAPPED, sheet.name, rows=num_others)
    readers = (RowReader(fit, sheet.take(rows), findings) for fit, rows in zip(fits, wanted, strict=True) if rows.any())
    return [frame for reader in readers for frame in reader.frames()]


class RowReader:
    """Reads one sheet by the table that it fits."""

    def __init__(self, fit: Fit, sheet: Sheet, findings: Findings) -> None:
        self.fit, self.table, self.sheet, self.findings = fit, fit.table, sheet, findings
        self.columns = ColumnReader(fit, sheet, findings)

    def frames(self) -> list[pl.DataFrame]:
        """The sheet's rows: a frame for each state of a wide table, or for each concept of a long one."""
        table, name = self.table, self.sheet.name
        for column in self.fit.absent_contents:
            self.findings.add_file(ABSENT_COLUMN.about(column), name)
        if not len(self.sheet.lines):
            self.findings.add_file(NO_ROWS, name)
        self.findings.add_lines(RAGGED, name, list(self.sheet.ragged))
        sheet = self._wanted_rows()
        roles = (role for role in table.roles if role not in ("measure", "value"))
        typed = {role: self.columns.role(sheet, role, table.roles[role]) for role in roles}
        is_placed = self._is_placed(sheet, typed)
        num_rows = len(self.sheet.lines) + len(self.sheet.ragged)
        self._refuse_damage(len(self.sheet.ragged) + int((~is_placed).sum()), num_rows, "rows")
        # Made of whole columns, since even the smallest query costs more than reading a short file.
        constants = {"file": name, "fills_gaps": table.fills_gaps}
        typed |= {key: pl.Series([value]).new_from_index(0, len(sheet.lines)) for key, value in constants.items()}
        rows = pl.DataFrame({"line": sheet.lines, "source_id": typed.pop("participant"), **typed})
        if table.drug:
            frames = prescriptions(rows, is_placed, self.fit, sheet)
        else:
            rows, sheet = rows if is_placed.all() else rows.filter(is_placed), sheet.take(is_placed)
            frames = list(self._long(sheet, rows) if table.measure else self._wide(sheet, rows))
        self._refuse_damage(self.columns.num_bad_cells, self.columns.num_cells, "cells")
        return frames

    def _refuse_damage(self, num_damaged: int, num_read: int, things: str) -> None:
        if num_damaged > max(_ALWAYS_TOLERATED, MAX_DAMAGE * num_read) or num_damaged == num_read > 0:
            is_ragged = things == "rows" and self.sheet.ragged
            example = f"line {min(self.sheet.ragged)} ({RAGGED.message})" if is_ragged else self.columns.first_fault
            raise InputError(
                f"Over {MAX_DAMAGE:.0%} of the {things} in {self.sheet.name} are unreadable, such as {example}; "
                "correct the file or its mapping."
            )

    def is_wanted(self) -> NDArray[np.bool_]:
        """Which of the sheet's rows are of the kinds that the table reads."""
        table, sheet = self.table, self.sheet
        wanted = np.ones(len(sheet.lines), dtype=bool)
        for column, entry in table.where.items():
            wanted &= self._holds(sheet, [Origin(column=column)], [entry])
        if table.measure:
            wanted &= self._holds(
                sheet, table.measure, [name for each in table.measures for name in self._entries(each)]
            )
        return wanted

    def _wanted_rows(self) -> Sheet:
        sheet, wanted = self.sheet, self.is_wanted()
        origin, ids = self.columns.cells(sheet, self.table.participant)[0]
        heading = origin.column and origin.column.casefold()
        is_header = ids.holds(lambda text: text.casefold() == heading)
        self.findings.add_lines(REPEATED_HEADER, sheet.name, sheet.lines[is_header])
        if num_others := int((~wanted & ~is_header).sum()):
            self.findings.add_file(NOT_MAPPED, sheet.name, rows=num_others)
        return sheet.take(wanted & ~is_header)

    def _entries(self, concept: str) -> list[str]:
        return [origin.column or "" for origin in self.table.measures[concept]]

    def _holds(self, sheet: Sheet, origins: Sequence[Origin], entries: list[str]) -> NDArray[np.bool_]:
        return self.columns.cells(sheet, origins)[0][1].holds(lambda text: matches(whole(text), entries))

    def _is_placed(self, sheet: Sheet, typed: dict[str, pl.Series]) -> NDArray[np.bool_]:
        """A row needs its person and, if it belongs to a visit, what identifies that visit."""
        is_placed = np.ones(len(sheet.lines), dtype=bool)
        for role in ("participant", "label" if self.fit.mapping.schedule else "time"):
            if role in typed and typed[role].has_nulls():
                is_lost = is_placed & typed[role].is_null().to_numpy()
                lines, column = sheet.lines[is_lost], self.table.roles[role][0].column
                self.findings.add_lines(NO_KEY.about(column or role), sheet.name, lines)
                for line in lines[:1]:
                    self.columns.note_fault(column, line, "empty")
                is_placed &= ~is_lost
        return is_placed

    def _wide(self, sheet: Sheet, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The rows, then the exams with columns of their own. Sources repeat an untreated exam under both headings."""
        yield rows.hstack(self.columns.measures(sheet, self.table.measures))
        if not (self.table.off or self.table.on):
            return
        says = {
            "med_state": pl.col("med_state").replace(UNCLEAR_STATE, None) == "untreated",
            "ledd": pl.col("ledd") == 0,
        }
        is_untreated = pl.coalesce(*(said for role, said in says.items() if role in rows.columns), False)
        keys = [name for name in ("source_id", "label", "time", "file", "line", "fills_gaps") if name in rows.columns]
        for state, measures in (("off", self.table.off), ("on", self.table.on)):
            if values := self.columns.measures(sheet, measures):
                stated = pl.when(is_untreated).then(pl.lit("untreated")).otherwise(pl.lit(state))
                exams = rows.select(*keys, *values, med_state=stated)
                yield exams.filter(pl.any_horizontal(pl.exclude(*keys, "med_state").is_not_null()))

    def _long(self, sheet: Sheet, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        table = self.table
        for name, origins in table.measures.items():
            is_measure = self._holds(sheet, table.measure, self._entries(name))
            if table.unit:
                is_measure &= self._in_unit(rows, is_measure, name)
            if is_measure.any():
                own = origins[0]
                value = [
                    each.model_copy(update={"codes": own.codes | each.codes, "scale": own.scale * each.scale})
                    for each in table.value
                ]
                yield rows.filter(is_measure).with_columns(self.columns.measure(sheet.take(is_measure), name, value))

    def _in_unit(self, rows: pl.DataFrame, is_measure: NDArray[np.bool_], name: str) -> NDArray[np.bool_]:
        units = rows["unit"].str.to_lowercase().str.replace_all(" ", "")
        unit = self.fit.mapping.dictionary[name].unit
        if unit is None:
            if units.filter(is_measure).drop_nulls().n_unique() > 1:
                raise InputError(f"{self.sheet.name} has {name} in more than one unit; give the concept its unit.")
            return is_measure
        in_unit = (
            units.is_in([text for text in units.drop_nulls().unique() if is_unit(text, unit)])
            .fill_null(False)
            .to_numpy()
        )
        self.findings.add(OTHER_UNIT.about(name), rows.filter(is_measure & ~in_unit))
        return in_unit
