"""The dose model's parameters, and the prior that they give each person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nigra.models.frames import Bools, Floats, Ints

type Target = Literal["start", "ceiling", "rate"]
type Form = Literal["linear", "log_linear"]
TARGETS: tuple[Target, ...] = ("start", "ceiling", "rate")
FORMS: tuple[Form, ...] = ("linear", "log_linear")
CONTRAST = "nontremor-tremor"
# How the covariates that are severities depend on (non-tremor, tremor).
LOADINGS = {"nontremor": (1.0, 0.0), "tremor": (0.0, 1.0), CONTRAST: (1.0, -1.0)}
REFERENCE_AGE = 60.0


@dataclass(frozen=True)
class Effect:
    """A covariate x on a target. It multiplies the typical value by `1 + c x` if linear, and else by `exp(c x)`."""

    target: Target
    covariate: str
    form: Form

    @property
    def label(self) -> str:
        return f"{'log_' * (self.form == 'log_linear')}{self.target}[{self.covariate}]"


_AGE = [Effect("start", "age", "linear"), Effect("ceiling", "age", "linear")]
PAPER_MODELS: Mapping[int, Sequence[Effect]] = {
    1: [],
    2: _AGE,
    3: [*_AGE, Effect("start", "nontremor", "linear"), Effect("rate", CONTRAST, "log_linear")],
}


@dataclass(frozen=True)
class Covariates:
    """What is known of some people when treatment begins."""

    values: dict[str, Floats]  # less their reference values; severities are posterior means
    severity_sds: Floats  # (people, 2): non-tremor, tremor

    @classmethod
    def of(cls, others: Mapping[str, Floats], severities: Floats, severity_sds: Floats) -> Covariates:
        loaded = {name: (severities * loading).sum(axis=1) for name, loading in LOADINGS.items()}
        return cls({**others, **loaded}, np.nan_to_num(severity_sds))

    def at(self, people: Ints | Bools | slice) -> Covariates:
        return Covariates({name: values[people] for name, values in self.values.items()}, self.severity_sds[people])

    def or_typical(self) -> Covariates:
        """With the reference value wherever one is unknown: for warnings, never for a forecast."""
        return Covariates({name: np.nan_to_num(values) for name, values in self.values.items()}, self.severity_sds)


@dataclass(frozen=True)
class DoseCurve:
    """`dose(t) = start + (ceiling - start) (1 - exp(-rate t)) + noise`, with t in months of treatment."""

    effects: list[Effect]
    # The typical start, ceiling and rate; the SDs of log start, log rate and the noise; each effect's c.
    parameters: Floats

    def priors(self, covariates: Covariates) -> Floats:
        """(people, 7), as the quadrature reads them. A row holds NaN if a typical value is not positive."""
        return np.ascontiguousarray(priors(self.effects, self.parameters[None], covariates)[:, 0].T)

    def typical(self, covariates: Covariates) -> tuple[Floats, Floats, Floats]:
        """Each person's start, ceiling and rate, with no personal factors."""
        log_start, log_rate, *_, ceiling, _ = self.priors(covariates).T
        return np.exp(log_start), ceiling, np.exp(log_rate)


def dose_at(start: Floats, ceiling: Floats, rate: Floats, months: Floats) -> Floats:
    return start - (ceiling - start) * np.expm1(-rate * months)


def priors(effects: Sequence[Effect], parameters: Floats, covariates: Covariates) -> Floats:
    """(7, points, people), for (points, parameters).

    A severity's posterior counts as normal. Its uncertainty then widens and correlates the two personal factors:
    exactly through a log-linear effect, and to first order through a linear one.
    """
    columns, sds = parameters.T[:, :, None], covariates.severity_sds.T[:, None]
    logs, spreads = {}, {}
    for position, target in enumerate(TARGETS):
        # Per form: the sum of the effects, and its derivatives by the two severities.
        sums = dict.fromkeys(FORMS, np.zeros((1, 1)))
        slopes = dict.fromkeys(FORMS, np.zeros((2, 1, 1)))
        for effect, coefficient in zip(effects, columns[6:], strict=True):
            if effect.target == target:
                sums[effect.form] = sums[effect.form] + coefficient * covariates.values[effect.covariate]
                loading = np.reshape(LOADINGS.get(effect.covariate, (0.0, 0.0)), (2, 1, 1))
                slopes[effect.form] = slopes[effect.form] + coefficient * loading
        factor = np.where(sums["linear"] > -1, 1 + sums["linear"], np.nan)
        logs[target] = np.log(columns[position] * factor) + sums["log_linear"]
        if target != "ceiling":
            spreads[target] = (slopes["linear"] / factor + slopes["log_linear"]) * sds
    start = columns[3] ** 2 + (spreads["start"] ** 2).sum(axis=0)
    rate = columns[4] ** 2 + (spreads["rate"] ** 2).sum(axis=0)
    cross = (spreads["start"] * spreads["rate"]).sum(axis=0)
    inverse = 1 / (start * rate - cross**2)
    parts = logs["start"], logs["rate"], rate * inverse, -cross * inverse, start * inverse
    return np.stack(np.broadcast_arrays(*parts, np.exp(logs["ceiling"]), np.log(columns[5])))
