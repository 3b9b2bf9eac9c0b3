"""A fitted IRT-LED model's parts, and the range of people that it speaks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nigra.errors import InputError
from nigra.models.flags import Ranges, outside, unlike
from nigra.models.frames import Bools, Floats, Ints
from nigra.models.irt.dose_curve import REFERENCE_AGE, Covariates, DoseCurve, dose_at
from nigra.models.irt.dose_fit import DoseFit
from nigra.models.irt.estimates import Estimate
from nigra.models.irt.history import History
from nigra.models.irt.severity import Severity

USUAL_SDS = 2.58  # 99% of a normal population


@dataclass(frozen=True)
class DoseModel:
    """The fitted dose curve, with what it was fitted to."""

    curve: DoseCurve
    estimates: list[Estimate]
    references: dict[str, float]  # the value at which each of the user's own covariates has no effect
    follow_up_months: float

    @classmethod
    def of(cls, fit: DoseFit, references: dict[str, float]) -> Self:
        used = {effect.covariate for effect in fit.curve.effects}
        follow_up = 12 * float(np.ceil(np.quantile(fit.likelihood.courses.months, 0.99) / 12))
        return cls(
            fit.curve, fit.estimates(), {name: references[name] for name in references if name in used}, follow_up
        )

    def typical(self, facts: Mapping[str, Floats], tremor: Floats, nontremor: Floats) -> tuple[Floats, Floats, Floats]:
        """The start, ceiling and rate of people whose severities are known exactly."""
        both = np.column_stack([nontremor, tremor])
        return self.curve.typical(Covariates.of(_centred(facts, self.references), both, np.zeros_like(both)))

    def typical_dose(self, facts: Mapping[str, float], tremor: float, nontremor: float, months: Floats) -> Floats:
        if absent := self.references.keys() - facts.keys():
            raise InputError(f"The model uses the covariate {min(absent)!r}; give its value.")
        person = {name: np.array([value], dtype=float) for name, value in facts.items()}
        doses = dose_at(*self.typical(person, np.array([tremor]), np.array([nontremor])), months)
        if np.isnan(doses).any():
            raise InputError("The model has no curve for this age and these severities; check them.")
        return doses


def usual_range(values: Floats) -> tuple[float, float]:
    reach = USUAL_SDS * float(values.std())
    return float(values.mean()) - reach, float(values.mean()) + reach


def range_flags(ranges: Ranges, facts: dict[str, Floats]) -> dict[str, Bools]:
    values = np.column_stack(list(facts.values()))
    return unlike(facts, outside(ranges, list(facts), values))


def person_facts(history: History, last: Ints, age: Floats, covariates: list[str]) -> dict[str, Floats]:
    """The age, and the first known value of each of the user's own covariates."""
    return {"age": age} | {name: history.first_known(history.column(name), last) for name in covariates}


def dose_covariates(facts: dict[str, Floats], references: dict[str, float], at_exam: dict[str, Severity]) -> Covariates:
    both = at_exam["nontremor"], at_exam["tremor"]
    means, sds = np.column_stack([each.mean for each in both]), np.column_stack([each.sd for each in both])
    return Covariates.of(_centred(facts, references), means, sds)


def _centred(facts: Mapping[str, Floats], references: dict[str, float]) -> dict[str, Floats]:
    return {name: facts[name] - value for name, value in {"age": REFERENCE_AGE, **references}.items()}
