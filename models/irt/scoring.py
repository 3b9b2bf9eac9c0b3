"""Severities and dose forecasts for visits, each from what was known at its time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl

from nigra.models import results
from nigra.models.bands import BANDS
from nigra.models.flags import TOO_LATE, USUAL_SDS, unlike
from nigra.models.frames import Bools, Floats, Frame, Ints
from nigra.models.irt import quadrature
from nigra.models.irt.dose_curve import dose_at
from nigra.models.irt.dose_forecast import dose_quantiles
from nigra.models.irt.graded_response import UNSEEN, GradedResponse
from nigra.models.irt.history import OLDEST, SAME_TIME, START, History, pick
from nigra.models.irt.population import DoseModel, dose_covariates, person_facts, range_flags
from nigra.models.irt.severity import Severity
from nigra.models.panel import Panel

ON_TREATMENT = "the exam is on treatment"
LOW_CEILING = "the model's ceiling is below its starting dose at this age"
NO_START = f"the start of treatment is unknown (give {START}, or treatment_start in a mapping)"
NO_EXAM = "there is no untreated exam (give a motor exam from before the start of treatment)"
NO_AGE = "age is unknown (give age, or an age or a date of birth in a mapping)"
EARLY_DOSE = f"a dose is recorded before the start of treatment (correct {START} or that dose)"
NO_DOSE_MODEL = "the model was fitted without doses (fit it to more doses, or use the published one)"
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
        return results.scores(
            panel,
            columns | {"ledd_reason": pl.Series([*outlook.reasons, None]).gather(which)},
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
        return results.forecasts(
            times,
            ["ledd"],
            dict(zip(levels, outlook.quantiles.T[..., None], strict=True)),
            # With no untreated exam, the outlook has a better reason than the lack of measures.
            measures={name: rated | (exam < 0) for name, rated in history.exams.measures(exam).items()},
            reasons=faults | {text: mask & sound for text, mask in outlook.reasons.items()},
            flags=self._exam_flags(exam, self._severities_at(exam)) | outlook.flags,
        )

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
        flags = {
            text: mask for name, each in severities.items() for text, mask in each.flags(f"{name} severity").items()
        }
        return flags | {UNSEEN: np.append(np.logical_or(*unseen), False)[exam]}

    def _outlook(
        self, last: Ints, years: Floats, start: Floats, baseline_age: Floats, levels: dict[str, float] = BANDS
    ) -> Outlook:
        history, dose = self.history, self.dose
        exam, months = history.untreated_exam(last, start), 12 * (years - start)
        age = baseline_age + np.where(np.isnan(start), years, start)
        facts = person_facts(history, last, age, [name for name in self.ranges if name != "age"])
        quantiles, flags = np.full((len(last), len(levels)), np.nan), range_flags(self.ranges, facts)
        if dose is None:
            no_model = {NO_DOSE_MODEL: np.ones(len(last), dtype=bool)}
            return Outlook(quantiles, np.full((len(last), 7), np.nan), no_model, flags)

        at_exam = self._severities_at(exam)
        covariates = dose_covariates(facts, dose.references, at_exam)
        checks = {text: history.ever(rows, last) for text, rows in history.faults.items()}
        checks[f"the age at the start of treatment is not between 0 and {OLDEST}"] = (age <= 0) | (age > OLDEST)
        checks |= {NO_START: np.isnan(start), NO_EXAM: exam < 0}
        checks[EARLY_DOSE] = history.dosed_early(last, start)
        checks["treatment has not started"] = years < start - SAME_TIME
        checks |= {f"the untreated exam rates no {name} item": np.isnan(s.mean) for name, s in at_exam.items()}
        checks[NO_AGE] = np.isnan(age)
        checks |= {f"{name} is unknown": np.isnan(facts[name]) for name in dose.references}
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
        flags[TOO_LATE] = given & (months > dose.follow_up_months + 1e-3)
        flags |= unlike(["ledd"], (given & self._has_high_dose(last, start, priors))[:, None])
        reasons, explained = {}, np.zeros(len(last), dtype=bool)
        for text, mask in checks.items():
            reasons[text], explained = mask & ~explained, explained | mask
        return Outlook(quantiles, priors, reasons, flags)

    def _has_high_dose(self, last: Ints, start: Floats, priors: Floats) -> Bools:
        """Whether a dose so far lies above any curve that the model can draw, which would then forecast a fall."""
        history, rows = self.history, self.history.dose_rows
        if not self.dose or not len(rows):
            return np.zeros(len(last), dtype=bool)
        doses = pl.DataFrame({"person": history.panel.person[rows], "ledd": history.ledd[rows]})
        highest, latest = (
            doses.select(pl.col("ledd").cum_max().over("person"))["ledd"].to_numpy(),
            history.latest(rows, last),
        )
        reach = USUAL_SDS * self.dose.curve.parameters[3:6]
        with np.errstate(over="ignore", invalid="ignore"):  # the priors of a person who gets a reason
            first, rate = np.exp(priors[:, [quadrature.MEAN_START, quadrature.MEAN_RATE]] + reach[:2]).T
            months = 12 * (pick(history.panel.years[rows], latest) - start).clip(0)
            limit = np.maximum(first, dose_at(first, priors[:, quadrature.CEILING], rate, months))
        return np.asarray(pick(highest, latest) > limit + reach[2])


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
