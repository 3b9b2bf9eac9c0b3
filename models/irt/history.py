"""What is known of each person as of each visit: their exams, their doses, their age and the start of treatment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from nigra.models.frames import Bools, Floats, Frame, Ints, column_names, require_any
from nigra.models.irt.exams import Exams, source_columns
from nigra.models.irt.items import Scale
from nigra.models.panel import Panel

START = "treatment_start_years"
OLDEST = 120
SAME_TIME = 1e-6  # years: rounding must not move an exam past the start of treatment


@dataclass(frozen=True)
class History:
    """A panel with its exams and doses. A method that takes `last` sees a person's rows up to that one; -1 is none."""

    panel: Panel
    exams: Exams
    ledd: Floats
    dose_rows: Ints  # every positive dose, once per time
    faults: dict[str, Bools]  # in rows: an impossible age or dose

    @classmethod
    def of(cls, visits: Frame, scales: Mapping[str, Scale | None], covariates: Sequence[str]) -> Self:
        sources, facts = source_columns(scales), ["ledd", "age", START, *covariates]
        present = column_names(visits)
        given = [name for name in sources if name in scales or name in present]
        panel = _settle_ties(Panel.of(visits, optional=[*facts, *given]), given, facts)
        require_any(visits, sources)
        ledd, age = panel.matrix(["ledd", "age"]).T
        repeats = pl.DataFrame({"person": panel.person, "years": panel.years, "ledd": ledd})
        first = repeats.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        faults = {"ledd is negative": ledd < 0, f"age is not between 0 and {OLDEST}": (age <= 0) | (age > OLDEST)}
        return cls(panel, Exams.of(panel.table, scales), ledd, np.flatnonzero((ledd > 0) & first), faults)

    def row_at(self, person: Ints, years: Floats) -> Ints:
        """Each person's last row at or before a time."""
        # Complex numbers sort by their real part first.
        rows = np.searchsorted(self.panel.person + 1j * self.panel.years, person + 1j * years, side="right") - 1
        return np.where(self.person_of(rows) == person, rows, -1)

    def person_of(self, rows: Ints) -> Ints:
        return np.append(self.panel.person, -1)[rows]

    def latest(self, rows: Ints, last: Ints) -> Ints:
        """The position in `rows` of the person's latest one."""
        positions = np.searchsorted(rows, last, side="right") - 1
        return np.where(self.person_of(np.append(rows, -1)[positions]) == self.person_of(last), positions, -1)

    def ever(self, mask: Bools, last: Ints) -> Bools:
        return self.latest(np.flatnonzero(mask), last) >= 0

    def first_known(self, values: Floats, last: Ints) -> Floats:
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[np.diff(self.panel.person[rows], prepend=-1) > 0]
        return pick(values[rows], self.latest(rows, last))

    def start(self, last: Ints) -> Floats:
        """When treatment starts, by the latest row that says."""
        values = self.column(START)
        rows = np.flatnonzero(~np.isnan(values))
        return pick(values[rows], self.latest(rows, last))

    def age_at_baseline(self, last: Ints) -> Floats:
        return self.first_known(self.column("age") - self.panel.years, last)

    def untreated_exam(self, last: Ints, start: Floats) -> Ints:
        """The last exam at or before `start` or, where that is unknown, the last with a dose of 0."""
        before = np.minimum(last, self.row_at(self.person_of(last), np.nan_to_num(start) + SAME_TIME))
        undosed = np.flatnonzero(self.ledd[self.exams.rows] == 0)
        by_dose = np.append(undosed, -1)[self.latest(self.exams.rows[undosed], last)]
        return np.where(np.isnan(start), by_dose, self.latest(self.exams.rows, before))

    def dose_spans(self, last: Ints, start: Floats) -> Ints:
        """(questions, 2): the slices of `dose_rows` from the start of treatment on."""
        keys = self.panel.person[self.dose_rows] + 1j * self.panel.years[self.dose_rows]
        first = np.searchsorted(keys, self.person_of(last) + 1j * (np.nan_to_num(start) - SAME_TIME))
        end = np.searchsorted(self.dose_rows, last, side="right")
        return np.column_stack([np.where(np.isnan(start), end, np.minimum(first, end)), end])

    def dosed_early(self, last: Ints, start: Floats) -> Bools:
        """Whether a dose precedes the start of treatment by more than dates in whole months can explain."""
        return self.first_known(np.where(self.ledd > 0, self.panel.years, np.nan), last) < start - 1 / 12 - SAME_TIME

    def column(self, name: str) -> Floats:
        return self.panel.matrix([name])[:, 0]


def pick(values: Floats, positions: Ints) -> Floats:
    """The values at `positions`, and NaN at -1."""
    return np.append(values, np.nan)[positions]


def _settle_ties(panel: Panel, items: Sequence[str], facts: Sequence[str]) -> Panel:
    """Order a person's rows at one time by their content, the fullest exam last, so that the given order is moot."""
    if not len(tied := panel.tied):
        return panel
    content = replace(panel, table=panel.table[tied]).matrix([*items, *facts])
    fullness = (~np.isnan(content[:, : len(items)])).sum(axis=1)
    rows = np.arange(len(panel))
    rows[tied] = tied[np.lexsort((*content.T, fullness, panel.years[tied], panel.person[tied]))]
    return replace(panel, table=panel.table[rows], order=panel.order[rows])
