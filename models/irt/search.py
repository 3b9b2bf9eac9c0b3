"""The stepwise search for the dose model's covariates, by likelihood ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from scipy.special import chdtrc

from nigra.models.irt.dose_curve import FORMS, LOADINGS, TARGETS, Effect
from nigra.models.irt.dose_fit import LEAST_SPREAD, DoseFit, fit_doses
from nigra.models.irt.dose_likelihood import Courses

ENTER, STAY = 0.05, 0.01  # p-values


@dataclass(frozen=True)
class Step:
    """One move of the search. `objective` is that of the model after it."""

    action: str
    effect: str | None
    objective: float
    p_value: float | None


def search_covariates(courses: Courses, covariates: Sequence[str]) -> tuple[DoseFit, list[Step]]:
    """From Model 1, add the best effect while it passes `ENTER`; then drop the worst while it fails `STAY`."""
    candidates = [
        Effect(target, covariate, form)
        for target, covariate, form in product(TARGETS, [*covariates, *LOADINGS], FORMS)
        # The quadrature has no dimension for an uncertain ceiling.
        if not (target == "ceiling" and covariate in LOADINGS)
        and courses.covariates.values[covariate].std() >= LEAST_SPREAD
    ]
    fit = fit_doses([], courses)
    steps = [Step("start", None, fit.objective, None)]
    for action in ("add", "drop"):
        while True:
            effects = fit.likelihood.effects
            if action == "add":
                moves = {new: [*effects, new] for new in candidates if _is_new(new, effects)}
            else:
                moves = {old: [effect for effect in effects if effect != old] for old in effects}
            trials = {effect: fit_doses(model, courses, fit) for effect, model in moves.items()}
            sound = {effect: trial for effect, trial in trials.items() if not trial.fault}
            if not sound:
                break
            effect, best = min(sound.items(), key=lambda pair: pair[1].objective)
            gain = (fit.objective - best.objective) * (1 if action == "add" else -1)
            p_value = float(chdtrc(1, max(gain, 0)))
            if p_value >= ENTER if action == "add" else p_value < STAY:
                break
            fit = best
            steps.append(Step(action, effect.label, fit.objective, p_value))
    return fit, steps


def _is_new(candidate: Effect, effects: Sequence[Effect]) -> bool:
    """A target takes a covariate in one form only, and two of the three severity terms already span the third."""
    present = {effect.covariate for effect in effects if effect.target == candidate.target}
    return candidate.covariate not in present and not {candidate.covariate, *present} >= LOADINGS.keys()
