"""The dose model by maximum likelihood.

Doses that climb in a nearly straight line fix `rate * ceiling`, but hardly either one. So the search moves in that
product and in `1 / ceiling`, where the ridge is straight and a ceiling out of sight is an ordinary limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nigra.errors import UnsupportedDataError
from nigra.models.bands import Z_95
from nigra.models.frames import Floats
from nigra.models.irt.dose_curve import TARGETS, DoseCurve, Effect, priors
from nigra.models.irt.dose_likelihood import Courses, person_likelihoods
from nigra.models.irt.estimates import Estimate
from nigra.models.irt.newton import Peak, Surface, climb

BASE_NAMES = (*TARGETS, "sd[log_start]", "sd[log_rate]", "sd[noise]")
CEILING, CLIMB, NOISE, EFFECTS = 1, 2, 5, len(BASE_NAMES)  # positions in a point
HIGHEST_CEILING = 20_000.0  # mg a day: far past any dose, where the curve is as good as straight
CEILING_UNIT = 1000.0
LOWER = np.array([-np.inf, CEILING_UNIT / HIGHEST_CEILING, -np.inf, np.log(0.01), np.log(0.01), 0.0])
UPPER = np.array([np.inf, np.inf, np.inf, np.log(3.0), np.log(3.0), np.inf])
VAGUEST_CLIMB = 3.0  # the standard error of log(rate * ceiling)
LEAST_SPREAD = 1e-6
NUDGE = 2e-5
CHUNK = 256  # people whose differences stay in the processor's cache


class DoseLikelihood:
    """The log-likelihood over (log start, 1000 / ceiling, log(rate * ceiling), three log SDs, effects per SD)."""

    def __init__(self, effects: Sequence[Effect], courses: Courses) -> None:
        self.effects, self.courses = list(effects), courses
        self.spreads = np.array([courses.covariates.values[effect.covariate].std() for effect in effects])
        for effect, spread in zip(effects, self.spreads, strict=True):
            if spread < LEAST_SPREAD:
                raise UnsupportedDataError(
                    f"The covariate {effect.covariate!r} is the same for everyone; choose a smaller dose_model."
                )
        unit = np.eye(EFFECTS + len(effects))
        # The noise, the ceiling and the personal factors have separate parts of a prior, so some pairs bend nothing.
        on_ceiling = [effect.target == "ceiling" for effect in effects]
        factors = np.array([True] * NOISE + [False] + [not on for on in on_ceiling])
        ceiling = np.append(np.arange(EFFECTS) == CEILING, on_ceiling)
        self.pairs = np.nonzero(np.triu(np.outer(factors, factors) + np.outer(ceiling, ceiling), 1))
        self.nudges = NUDGE * np.vstack([unit, -unit, unit[self.pairs[0]] + unit[self.pairs[1]]])

    def natural(self, points: Floats) -> Floats:
        """(points, parameters) as `DoseCurve` holds them."""
        base = np.exp(points[:, :EFFECTS] * (np.arange(EFFECTS) != CEILING))
        base[:, CEILING] = CEILING_UNIT / points[:, CEILING]
        base[:, CLIMB] /= base[:, CEILING]
        return np.hstack([base, points[:, EFFECTS:] / self.spreads])

    def curve(self, point: Floats) -> DoseCurve:
        return DoseCurve(self.effects, self.natural(point[None])[0])

    def __call__(self, point: Floats) -> Surface | None:
        centre = self.curve(point).priors(self.courses.covariates)
        if not np.isfinite(centre).all():
            return None
        values, gradients, hessians = person_likelihoods(self.courses, centre)
        # The chain rule. The map from parameters to priors is cheap and smooth, so differences serve for it.
        size, nearby = len(point), self.natural(point + self.nudges)
        scores, hessian, changes = np.empty((len(values), size)), np.zeros((size, size)), np.zeros(len(nearby))
        for first in range(0, len(values), CHUNK):
            people = slice(first, first + CHUNK)
            moved = priors(self.effects, nearby, self.courses.covariates.at(people))
            moved -= centre[people].T[:, None]
            jacobians = np.ascontiguousarray((moved[:, :size] - moved[:, size : 2 * size]).transpose(2, 0, 1))
            jacobians /= 2 * NUDGE
            scores[people] = (gradients[people, None] @ jacobians)[:, 0]
            hessian += jacobians.reshape(-1, size).T @ (hessians[people] @ jacobians).reshape(-1, size)
            changes += np.einsum("kpi,ik->p", moved, gradients[people])
        up, down, both = np.split(changes, [size, 2 * size])
        bend = np.diag(up + down)
        bend[self.pairs] = bend[self.pairs[::-1]] = both - up[self.pairs[0]] - up[self.pairs[1]]
        information = -hessian - bend / NUDGE**2
        if not np.isfinite(values.sum() + information.sum()):
            return None
        return Surface(float(values.sum()), scores, information)


@dataclass(frozen=True)
class DoseFit:
    likelihood: DoseLikelihood
    peak: Peak

    @property
    def curve(self) -> DoseCurve:
        return self.likelihood.curve(self.peak.point)

    @property
    def objective(self) -> float:
        """Minus twice the log-likelihood."""
        return -2 * self.peak.surface.value

    @property
    def fault(self) -> str | None:
        if self.peak.fault:
            return self.peak.fault
        if self.peak.held[NOISE] or self.peak.covariance()[CLIMB, CLIMB] > VAGUEST_CLIMB**2:
            return "cannot tell a rate, as the doses hardly climb or hardly vary"
        return None

    def estimates(self) -> list[Estimate]:
        """The parameters in the paper's units, with the larger of the model-based and the sandwich standard error."""
        point, held, effects = self.peak.point, self.peak.held, self.likelihood.effects
        nudges = NUDGE * np.eye(len(point))
        values, up, down = (self._reported(points) for points in (point[None], point + nudges, point - nudges))
        # The sandwich guards against a wrong model, but is too small where a few people decide a parameter.
        covariances = np.stack([self.peak.covariance(), self.peak.covariance(robust=True)])
        jacobian = (up - down).T / (2 * NUDGE)
        errors = np.sqrt(((jacobian @ covariances) * jacobian).sum(axis=2).max(axis=0)) * ~held
        if held[CEILING]:  # these scale with the ceiling, so they are as arbitrary as its limit
            errors[CLIMB] = 0
            errors[EFFECTS:] *= np.array([e.form == "log_linear" or e.target == "start" for e in effects], dtype=bool)
        names = [*BASE_NAMES, *(effect.label for effect in effects)]
        if self.fault:
            errors[:] = 0
        rows = [
            Estimate.wald(name, value, error, positive=name in BASE_NAMES and name != "rate")
            for name, value, error in zip(names, values[0], errors, strict=True)
        ]
        # The likelihood is near quadratic in the rate and in 1 / ceiling, and may well reach 0 in both.
        reach = Z_95 * np.sqrt(covariances[:, CEILING, CEILING].max())
        highest = float(CEILING_UNIT / (point[CEILING] - reach)) if point[CEILING] > reach else None
        rows[CEILING] = rows[CEILING].within(CEILING_UNIT / (point[CEILING] + reach), highest)
        rows[CLIMB] = rows[CLIMB].within(max(rows[CLIMB].lower or 0, 0), rows[CLIMB].upper)
        return rows

    def metrics(self) -> dict[str, float]:
        courses = self.likelihood.courses
        return {
            "has_dose_model": 1.0,
            "dose_objective": self.objective,
            "dose_aic": self.objective + 2 * len(self.peak.point),
            "dose_people": float(len(courses)),
            "doses": float(len(courses.doses)),
            "dose_iterations": float(self.peak.iterations),
            "dose_parameters_at_limit": float(self.peak.held.sum()),
        }

    def verdict(self) -> str:
        if self.fault:
            return f"The dose fit {self.fault}; add people or longer follow-up, or choose a smaller dose_model."
        text = "The dose fit converged."
        if self.peak.held[CEILING]:
            text += f" The doses show no ceiling, so it is held at {HIGHEST_CEILING:,.0f} mg: do not extrapolate."
        if spreads := [name for name, held in zip(BASE_NAMES[3:], self.peak.held[3:EFFECTS], strict=True) if held]:
            text += f" Held at a limit: {', '.join(spreads)}."
        return text

    def _reported(self, points: Floats) -> Floats:
        """Linear effects in their target's units."""
        values = self.likelihood.natural(points)
        for position, effect in enumerate(self.likelihood.effects, start=EFFECTS):
            if effect.form == "linear":
                values[:, position] *= values[:, TARGETS.index(effect.target)]
        return values


def fit_doses(effects: Sequence[Effect], courses: Courses, neighbour: DoseFit | None = None) -> DoseFit:
    """Fit a model with these effects, from a `neighbour`'s estimates if there is one."""
    likelihood = DoseLikelihood(effects, courses)
    start = np.concatenate([_first_guess(courses), np.zeros(len(effects))])
    if neighbour:
        known = dict(zip(neighbour.likelihood.effects, neighbour.peak.point[EFFECTS:], strict=True))
        nearer = np.concatenate([neighbour.peak.point[:EFFECTS], [known.get(effect, 0.0) for effect in effects]])
        if np.isfinite(likelihood.curve(nearer).priors(courses.covariates)).all():
            start = nearer
    open_ended = np.full(len(effects), np.inf)
    return DoseFit(likelihood, climb(likelihood, start, np.append(LOWER, -open_ended), np.append(UPPER, open_ended)))


def _first_guess(courses: Courses) -> Floats:
    """From one line through all doses, and the scatter between a person's successive ones."""
    mean = courses.doses.mean()
    slope, intercept = np.polyfit(courses.months, courses.doses, 1)
    start, ceiling = np.clip(intercept, mean / 10, mean), 3.5 * mean
    climb_rate = max(slope, mean / 1000) * ceiling / (ceiling - mean)
    noise = np.delete(np.diff(courses.doses), courses.starts[1:-1] - 1).std() / np.sqrt(2)
    return np.array([np.log(start), CEILING_UNIT / ceiling, *np.log([climb_rate, 0.35, 0.6, max(noise, mean / 50)])])
