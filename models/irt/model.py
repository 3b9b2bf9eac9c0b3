"""IRT-LED: two severities from one untreated motor exam, and the course of the dose that they predict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from nigra.errors import InputError, suggestion
from nigra.models import settings
from nigra.models.bands import bands
from nigra.models.base import Model
from nigra.models.frames import Floats, Frame, as_kind, columns_of, kind_of
from nigra.models.irt import published
from nigra.models.irt.checks import check_months
from nigra.models.irt.dose_curve import LOADINGS, PAPER_MODELS
from nigra.models.irt.dose_fit import fit_doses
from nigra.models.irt.estimates import summary_table
from nigra.models.irt.exams import BODY_PARTS, NONTREMOR_ITEMS, SCALES, TREMOR_ITEMS, source_columns
from nigra.models.irt.graded_response import GradedResponse, Thresholds
from nigra.models.irt.history import START, History
from nigra.models.irt.population import DoseModel
from nigra.models.irt.scoring import Scorer, in_batches
from nigra.models.irt.search import Step, search_covariates
from nigra.models.irt.simulation import simulate
from nigra.models.irt.training import FEWEST_COURSES, Cohort
from nigra.models.jobs import one_thread


class IRTLED(Model):
    """The model of Chae and colleagues (2021), equations 1, 4, 11 and 12.

    Two graded response models give a tremor and a non-tremor severity. After t months of treatment the daily
    levodopa equivalent dose is `start + (ceiling - start) (1 - exp(-rate t)) + noise`, with log-normal personal
    factors on `start` and `rate`. Unlike the paper's, this fit carries the severities' uncertainty into the dose.

    Args:
        tremor_items: The columns that measure tremor.
        nontremor_items: The columns that measure the rest.
        thresholds: "equal_steps", as in the paper, or "free".
        dose_model: 1 has no covariates; 2 adds age; 3 adds the severities; "search" chooses by likelihood ratio.
        covariates: More columns for the search to try. A person's first known value counts.
    """

    dimensions_: dict[str, GradedResponse]  # "tremor" and "nontremor"
    dose_: DoseModel | None  # None if there were too few doses
    ranges_: dict[str, tuple[float, float]]  # of the age and the covariates in use
    search_: list[Step]

    def __init__(
        self,
        tremor_items: Sequence[str] = TREMOR_ITEMS,
        nontremor_items: Sequence[str] = NONTREMOR_ITEMS,
        thresholds: Thresholds = "equal_steps",
        dose_model: Literal[1, 2, 3, "search"] = 3,
        covariates: Sequence[str] = (),
    ) -> None:
        self.tremor_items = tremor_items
        self.nontremor_items = nontremor_items
        self.thresholds = thresholds
        self.dose_model = dose_model
        self.covariates = covariates

    @classmethod
    def published(cls) -> Self:
        """The paper's Model 3, from 128 untreated patients of one clinic. It reads the original UPDRS only."""
        model = cls()
        model.dimensions_ = {name: published.graded_response(tuple(items)) for name, items in model._items.items()}
        model.dose_, model.ranges_, model.search_ = published.dose_model(), {"age": published.AGES}, []
        model.converged_, model.convergence_ = True, published.CONVERGENCE
        model.frame_kind_, model.metrics_ = "polars", {"has_dose_model": 1.0}
        return model

    def fit(self, visits: Frame) -> Self:
        """Fit the severities to each person's last untreated exam, then the dose model to their doses."""
        self._check_settings()
        items = [*self.tremor_items, *self.nontremor_items]
        history = History.of(visits, {name: SCALES.get(name) for name in items}, self.covariates)
        summed = {name for name, parts in BODY_PARTS.items() if set(parts) <= set(visits.columns)}
        columns_of(visits.head(0), [*(name for name in items if name not in summed), *self.covariates])  # all there
        history.panel.require_sound([], ["ledd", START, *self.covariates])
        cohort = Cohort.of(history, list(self.covariates))
        ratings = cohort.ratings()
        dimensions = {name: GradedResponse(names, self.thresholds).fit(ratings) for name, names in self._items.items()}
        self._forget_fit()
        self.dimensions_, self.frame_kind_ = dimensions, kind_of(visits)
        self.metrics_ = {"people": float(ratings.height)}
        for name, model in dimensions.items():
            model.frame_kind_ = self.frame_kind_
            self.metrics_ |= {f"{name}_{key}": value for key, value in model.metrics().items()}
        converged, verdict = self._fit_doses(cohort)
        unused = set(self.covariates) - set(self.dose_.references if self.dose_ else ())
        self.ranges_ = {name: span for name, span in cohort.ranges().items() if name not in unused}
        verdicts = [f"{name.capitalize()}: {model.convergence_}" for name, model in dimensions.items()]
        self.convergence_ = " ".join([*verdicts, verdict, *self._backwards()])
        self.converged_ = converged and all(model.converged_ for model in dimensions.values())
        return self

    def predict(self, visits: Frame, hindsight: bool = False) -> Frame:
        """`tremor_severity` and `nontremor_severity` at the latest exam up to each visit, and `expected_ledd` then.

        The dose rests on the untreated exam and on the person's doses up to and including that visit; with
        `hindsight`, on all of them. Where there is none, `ledd_reason` says why.
        """
        return in_batches(visits, lambda batch: self.scorer(batch).predict(hindsight))

    def forecast(self, visits: Frame, at: Frame, quantiles: Sequence[float] = ()) -> Frame:
        """The `median`, `lower` and `upper` of a new dose for each row of `at`, from the visits up to that time.

        `at` may carry an `age` or a planned `treatment_start_years` for people whose visits have none.
        `quantiles` adds a column for each further level, such as `quantile_0.9`.
        """
        return self.scorer(visits).forecast(at, bands(quantiles))

    def forecast_exam(
        self, exam: Mapping[str, float | None], age: float, months: ArrayLike = range(0, 121, 6)
    ) -> Frame:
        """The dose by `months` of treatment for one untreated `exam` (ratings by item) and the `age` at the start.

        `typical` is the paper's curve at the most probable severities; the rest is as in `forecast`.
        """
        times = check_months(months)
        known = [*source_columns([*self.tremor_items, *self.nontremor_items]), *self.covariates]
        if strange := [name for name in exam if name not in known]:
            raise InputError(f"The model has no item {strange[0]!r}{suggestion(strange[0], known)}; leave it out.")
        facts = {"participant_id": 0, "years": 0.0, "age": age, START: 0.0}
        visit = pl.DataFrame([{**exam, **facts}])
        at = pl.DataFrame({"years": times / 12}).with_columns(participant_id=0)
        table, scores = self.forecast(visit, at), self.predict(visit).row(0, named=True)
        if reason := table["reason"][0]:
            raise InputError(f"No dose can be forecast, as {reason}; correct the exam, the age or the model.")
        others = {name: value for name, value in exam.items() if value is not None}
        typical = self.typical_dose(age, scores["tremor_severity"], scores["nontremor_severity"], times, others)
        result = table.select(
            pl.Series("months", times), pl.Series("typical", typical), "median", "lower", "upper", "flags"
        )
        return as_kind(result, self.frame_kind_)

    def typical_dose(
        self,
        age: float,
        tremor_severity: float,
        nontremor_severity: float,
        months: ArrayLike,
        covariates: Mapping[str, float] | None = None,
    ) -> Floats:
        """The curve with no personal factors, at `months` of a treatment that starts at `age`."""
        self.require_fitted()
        if not self.dose_:
            raise InputError("The model was fitted without doses; fit it to more doses, or use the published one.")
        facts = {**(covariates or {}), "age": age}
        return self.dose_.typical_dose(facts, tremor_severity, nontremor_severity, check_months(months))

    def summary(self) -> Frame:
        """The dose model's parameters, then the items', with standard errors and `rse_percent`."""
        self.require_fitted()
        items = [row for model in self.dimensions_.values() for row in model.estimates_]
        return as_kind(summary_table([*(self.dose_.estimates if self.dose_ else ()), *items]), self.frame_kind_)

    def search_steps(self) -> Frame:
        """Each `action` and `effect` of the covariate search, with the `objective` after it and its `p_value`."""
        self.require_fitted()
        schema = {"action": pl.String, "effect": pl.String, "objective": pl.Float64, "p_value": pl.Float64}
        return as_kind(pl.DataFrame([asdict(step) for step in self.search_], schema=schema), self.frame_kind_)

    def simulate(self, participants: int = 128, months: ArrayLike = range(3, 97, 6), seed: int = 0) -> Frame:
        """New patients with `true_tremor` and `true_nontremor`: an untreated exam, then a dose at each of `months`."""
        self.require_fitted()
        settings.check(participants=participants, seed=seed)
        times, rng = check_months(months), np.random.default_rng(seed)
        return as_kind(simulate(self.dimensions_, self.dose_, self.ranges_, participants, times, rng), self.frame_kind_)

    def scorer(self, visits: Frame) -> Scorer:
        """The visits as the model reads them, which the diagnostics build on."""
        self.require_fitted()
        limits = {name: scale for model in self.dimensions_.values() for name, scale in model.limits.items()}
        history = History.of(visits, limits, list(self.dose_.references) if self.dose_ else [])
        return Scorer(self.dimensions_, self.dose_, self.ranges_, history)

    @property
    def _items(self) -> dict[str, Sequence[str]]:
        return {"tremor": self.tremor_items, "nontremor": self.nontremor_items}

    def _check_settings(self) -> None:
        settings.check(**self.get_params())
        roles = ["age", "ledd", START, *LOADINGS, *self.tremor_items, *self.nontremor_items, *self.covariates]
        if len(set(roles)) < len(roles):
            raise InputError("A column has two roles in the model; name each item and covariate once, and no other.")
        if len(self.covariates) and self.dose_model != "search":
            raise InputError("Only the search uses covariates; set dose_model='search', or leave them out.")

    def _backwards(self) -> list[str]:
        """A warning if a UPDRS rating, on which higher is always worse, lowers its severity."""
        items = [item for model in self.dimensions_.values() for item in model.items_]
        if not (names := [item.name for item in items if item.name in SCALES and item.discrimination < 0]):
            return []
        return [
            f"A worse rating lowers the severity on {', '.join(names)}; "
            "sum left and right, or leave out items that few people show."
        ]

    def _fit_doses(self, cohort: Cohort) -> tuple[bool, str]:
        """Returns whether the fit converged, and the verdict."""
        self.dose_, self.search_, self.metrics_["has_dose_model"] = None, [], 0.0
        if not (found := cohort.courses(self.dimensions_)):
            return True, (
                f"Only the severities were fitted: the dose model needs {FEWEST_COURSES} people with an untreated "
                "exam, an age, a start of treatment and doses at two times."
            )
        courses, references = found
        with one_thread():
            if self.dose_model == "search":
                fit, self.search_ = search_covariates(courses, ["age", *self.covariates])
            else:
                fit = fit_doses(PAPER_MODELS[self.dose_model], courses)
        self.dose_ = DoseModel.of(fit, references)
        self.metrics_ |= fit.metrics()
        return fit.fault is None, fit.verdict()
