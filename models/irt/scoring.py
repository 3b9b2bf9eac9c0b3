"""Severities and dose forecasts for visits, each from what was known at its time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl

from nigra.models.bands import BANDS
from nigra.models.frames import Bools, Floats, Frame, Ints, like
from nigra.models.irt import quadrature
from nigra.models.irt.dose_forecast import dose_quantiles
from nigra.models.irt.graded_response import UNSEEN, GradedResponse
from nigra.models.irt.history import OLDEST, SAME_TIME, START, History, pick
from nigra.models.irt.population import DoseModel, dose_covariates, person_facts, range_flags, severity_flags
from nigra.models.irt.severity import Severity
from nigra.models.panel import KEYS, Panel

ON_TREATMENT = "the exam is on treatment"
LOW_CEILING = "the model's ceiling is below its starting dose at this age"
BATCH = 100_000  # visits


@dataclass(frozen=True)
class Outlook:
    """The dose for some questions, each about one person at one time."""

    quantiles: Floats  # (questions, levels)
    priors: Floats  # (questions, 7), before any dose is seen
    reasons: dict[str, Bools]  # at most one applies to a question
    flags: dict[str, Bools]


@dataclass(frozen=True)
class Scorer:
    """A fitted model's parts, and the visits to score with them."""

    dimensions: dict[str, GradedResponse]
    dose: DoseModel | None
    ranges: dict[str, tuple[float, float]]
    history: History

    def predict(self, hindsight: bool) -> Frame:
        history, panel, exams = self.history, self.history.panel, self.history.exams
        last, exam = panel.horizon(hindsight), history.latest(exams.rows, panel.horizon())
        exam[exams.rows] = np.arange(len(exams.rows))  # of two exams at one time, each row keeps its own
        start, exam_years = history.start(last), pick(panel.years[exams.rows], exam)
        outlook = self._outlook(last, panel.years, start, history.age_at_baseline(last))
        severities = self._severities_at(exam)
        treated = np.where(np.isnan(start), pick(history.ledd[exams.rows], exam) > 0, exam_years > start + SAME_TIME)

        columns = {key: x for name, s in severities.items() for key, x in s.columns(f"{name}_severity").items()}
        columns["exam_years"] = exam_years
        names = "expected_ledd", "expected_ledd_lower", "expected_ledd_upper"
        columns |= dict(zip(names, outlook.quantiles.T, strict=True))
        which = np.select(list(outlook.reasons.values()), range(len(outlook.reasons)), len(outlook.reasons))
        return panel.scores(
            columns | {"ledd_reason": pl.Series([*outlook.reasons, None]).gather(which)},  # type: ignore[arg-type]
            measures=exams.measures(exam),
            reasons=self._exam_faults(last),
            flags={ON_TREATMENT: treated} | self._exam_flags(exam, severities) | outlook.flags,
        )

    def forecast(self, at: Frame, levels: dict[str, float] = BANDS) -> Frame:
        history, times = self.history, Panel.of(at, optional=["age", START])
        last = history.panel.rows_before(times)
        # `at` fills in an age or a start of treatment that the visits lack, and so can ask about a planned one.
        age, planned = times.matrix(["age", START]).T
        start, baseline_age = history.start(last), history.age_at_baseline(last)
        start = np.where(np.isnan(start), planned, start)
        outlook = self._outlook(
            last, times.years, start, np.where(np.isnan(baseline_age), age - times.years, baseline_age), levels
        )
        exam = history.untreated_exam(last, start)
        faults = {"the person has no visit up to this time": last < 0} | self._exam_faults(last)
        sound = ~np.logical_or.reduce(list(faults.values()))
        result = replace(times, given=times.table).scores(
            dict(zip(levels, outlook.quantiles.T, strict=True)),
            # With no untreated exam, the outlook has a better reason than the lack of measures.
            measures={name: rated | (exam < 0) for name, rated in history.exams.measures(exam).items()},
            reasons=faults | {text: mask & sound for text, mask in outlook.reasons.items()},
            flags=self._exam_flags(exam, self._severities_at(exam)) | outlook.flags,
        )
        return like(result.select(*KEYS, pl.lit("ledd").alias("outcome"), pl.exclude(KEYS)), history.panel.given)

    def doses_from_exam(self) -> tuple[Ints, Floats, Outlook]:
        """The rows with a dose, their months of treatment, and the outlook there if no dose had been seen."""
        history, rows = self.history, self.history.dose_rows
        last, years = history.panel.horizon(hindsight=True)[rows], history.panel.years[rows]
        start, blind = history.start(last), replace(self, history=replace(history, dose_rows=rows[:0]))
        return rows, 12 * (years - start).clip(0), blind._outlook(last, years, start, history.age_at_baseline(last))

    @cached_property
    def _severities(self) -> dict[str, Severity]:
        exams = self.history.exams
        return {name: Severity.of(model.items_, exams.values(model.names)) for name, model in self.dimensions.items()}

    def _severities_at(self, exam: Ints) -> dict[str, Severity]:
        return {name: severity.at(exam) for name, severity in self._severities.items()}

    def _exam_faults(self, last: Ints) -> dict[str, Bools]:
        return {text: self.history.ever(rows, last) for text, rows in self.history.exams.faults.items()}

    def _exam_flags(self, exam: Ints, severities: dict[str, Severity]) -> dict[str, Bools]:
        unseen = [model.unseen(self.history.exams.values(model.names)) for model in self.dimensions.values()]
        return severity_flags(severities) | {UNSEEN: np.append(np.logical_or(*unseen), False)[exam]}

    def _outlook(
        self, last: Ints, years: Floats, start: Floats, baseline_age: Floats, levels: dict[str, float] = BANDS
    ) -> Outlook:
        history, dose = self.history, self.dose
        exam, months = history.untreated_exam(last, start), 12 * (years - start)
        age = baseline_age + np.where(np.isnan(start), years, start)
        facts = person_facts(history, last, age, [name for name in self.ranges if name != "age"])
        quantiles, flags = np.full((len(last), len(levels)), np.nan), range_flags(self.ranges, facts)
        if dose is None:
            no_model = {"the model was fitted without doses": np.ones(len(last), dtype=bool)}
            return Outlook(quantiles, np.full((len(last), 7), np.nan), no_model, flags)

        at_exam = self._severities_at(exam)
        covariates = dose_covariates(facts, dose.references, at_exam)
        checks = {text: history.ever(rows, last) for text, rows in history.faults.items()}
        checks[f"the age at the start of treatment is not between 0 and {OLDEST}"] = (age <= 0) | (age > OLDEST)
        checks |= {"the start of treatment is unknown": np.isnan(start), "there is no untreated exam": exam < 0}
        checks["a dose is recorded before the start of treatment"] = history.dosed_early(last, start)
        checks["treatment has not started"] = years < start - SAME_TIME
        checks |= {f"the untreated exam rates no {name} item": np.isnan(s.mean) for name, s in at_exam.items()}
        checks |= {f"{name} is unknown": np.isnan(facts[name]) for name in ("age", *dose.references)}
        askable = ~np.logical_or.reduce([*checks.values(), *self._exam_faults(last).values()])

        priors = dose.curve.priors(covariates.or_typical())
        if len(rows := np.flatnonzero(askable & np.isfinite(priors).all(axis=1))):
            doses = history.panel.years[history.dose_rows], history.ledd[history.dose_rows]
            spans = history.dose_spans(last[rows], start[rows])
            quantiles[rows] = dose_quantiles(
                *doses, spans, priors[rows], start[rows], months[rows].clip(0), levels.values()
            )
        checks["the person is too far from the training population for a dose"] = np.isnan(quantiles).any(axis=1)

        given = ~np.isnan(quantiles[:, 0])
        flags[LOW_CEILING] = np.nan_to_num(priors[:, quadrature.CEILING]) < np.exp(priors[:, quadrature.MEAN_START])
        flags["the time on treatment is past the training follow-up"] = given & (months > dose.follow_up_months + 1e-3)
        reasons, explained = {}, np.zeros(len(last), dtype=bool)
        for text, mask in checks.items():
            reasons[text], explained = mask & ~explained, explained | mask
        return Outlook(quantiles, priors, reasons, flags)


def in_batches(visits: Frame, score: Callable[[Frame], Frame]) -> Frame:
    """`score` of whole people at a time, which bounds the memory, with the rows in the given order."""
    keys = Panel.of(visits)
    if len(keys) <= BATCH:
        return score(visits)
    cuts = np.unique(keys.starts[keys.person[BATCH::BATCH]])
    batches, back = np.split(keys.order, cuts[cuts > 0]), np.argsort(keys.order)
    if isinstance(visits, pl.DataFrame):
        return pl.concat([score(visits[rows]) for rows in batches])[back]
    return pd.concat([score(visits.iloc[rows]) for rows in batches]).iloc[back]
