"""From a frame of visits to the exams and dose courses that the fit uses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.frames import Floats, Ints
from nigra.models.irt.checks import refuse_faults
from nigra.models.irt.dose_likelihood import Courses
from nigra.models.irt.graded_response import FEWEST_PEOPLE, GradedResponse
from nigra.models.irt.history import SAME_TIME, START, History, pick
from nigra.models.irt.population import dose_covariates, person_facts, usual_range
from nigra.models.irt.severity import Severity

FEWEST_COURSES = 15  # people with doses at two or more times


@dataclass(frozen=True)
class Cohort:
    """The people who have an untreated exam, with one entry each."""

    history: History
    last: Ints
    start: Floats
    exam: Ints
    facts: dict[str, Floats]  # the age at the start (or else at the exam), and the user's own covariates

    @classmethod
    def of(cls, history: History, covariates: list[str]) -> Self:
        refuse_faults(history.exams.faults | history.faults)
        last = history.panel.starts[1:] - 1
        start = history.start(last)
        if (np.abs(history.column(START) - start[history.panel.person]) > SAME_TIME).any():
            raise InputError(f"{START} differs between one person's rows; give each person one value.")
        exam = history.untreated_exam(last, start)
        last, start, exam = last[exam >= 0], start[exam >= 0], exam[exam >= 0]
        if len(exam) < FEWEST_PEOPLE:
            raise UnsupportedDataError(
                f"IRT-LED needs {FEWEST_PEOPLE} people with an untreated exam (at or before {START} or, where that is "
                f"null, with ledd 0) and found {len(exam)}; add people, or use the published model."
            )
        years = np.where(np.isnan(start), history.panel.years[history.exams.rows[exam]], start)
        facts = person_facts(history, last, history.age_at_baseline(last) + years, covariates)
        return cls(history, last, start, exam, facts)

    def ratings(self) -> pl.DataFrame:
        exams = self.history.exams
        return pl.DataFrame(exams.ratings[self.exam], schema=exams.items, orient="row")

    def ranges(self) -> dict[str, tuple[float, float]]:
        known = {name: values[~np.isnan(values)] for name, values in self.facts.items()}
        return {name: usual_range(values) for name, values in known.items() if len(values) >= FEWEST_COURSES}

    def courses(self, dimensions: dict[str, GradedResponse]) -> tuple[Courses, dict[str, float]] | None:
        """The doses of those whose covariates are all known, and the covariates' references. None if too few."""
        history = self.history
        at_exam = {
            name: Severity.of(model.items_, history.exams.values(model.names)[self.exam])
            for name, model in dimensions.items()
        }
        first, end = history.dose_spans(self.last, self.start).T
        years = history.panel.years[history.dose_rows]
        needed = np.column_stack([*self.facts.values(), *(severity.mean for severity in at_exam.values())])
        used = (end > first) & ~np.isnan(needed).any(axis=1) & ~history.dosed_early(self.last, self.start)
        if (used & (pick(years, end - 1) > pick(years, first))).sum() < FEWEST_COURSES:
            return None
        references = {name: float(np.median(values[used])) for name, values in self.facts.items() if name != "age"}
        counts = (end - first)[used]
        starts = np.append(0, np.cumsum(counts))
        doses = np.arange(starts[-1]) + (first[used] - starts[:-1]).repeat(counts)
        months = 12 * (years[doses] - self.start[used].repeat(counts)).clip(0)
        covariates = dose_covariates(self.facts, references, at_exam).at(used)
        return Courses(months, history.ledd[history.dose_rows[doses]], starts, covariates), references
