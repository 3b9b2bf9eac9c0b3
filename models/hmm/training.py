"""Training, from sequences to a fit with its bootstrap, and the verdict on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Frame, Ints
from nigra.models.hmm.bootstrap import resample
from nigra.models.hmm.contrastive import ContrastiveLVM
from nigra.models.hmm.em import FEWEST_PEOPLE, RIDGE, Fit, Shape
from nigra.models.hmm.evidence import Readout, varying
from nigra.models.hmm.linalg import diagonals
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import dose_columns
from nigra.models.hmm.search import Search, finish, sketch
from nigra.models.hmm.selection import FOLDS, CrossValidation, cross_validate
from nigra.models.hmm.sequences import Sequences, to_steps
from nigra.models.panel import Panel

COARSE = 0.25  # the share of visits that share a step, above which the step is called too long
_SLACK = 1.25


@dataclass(frozen=True)
class Training:
    fit: Fit
    cross_validation: CrossValidation | None
    refits: list[Parameters]
    share: float  # of the values that the refits saw; above 1 where they took missing cells as measured


def patients(
    visits: Frame, features: Sequence[str], dose: str | None, contrast: ContrastiveLVM | None
) -> tuple[Panel, list[str], Readout]:
    """The patients' visits that measure any feature, the features in use, and how those relate to x."""
    doses, group = dose_columns(dose), [contrast.group] if contrast and contrast.group else []
    panel = Panel.of(visits, [*features, *group, *doses[:1]], doses[1:])
    panel.require_sound(features := list(features), doses)
    if contrast:
        panel, features = panel.take(np.flatnonzero(~contrast.is_background(panel))), contrast.features_
    values = panel.matrix(features)
    if not (varies := varying(values)).all():
        raise UnsupportedDataError(
            f"Feature {features[int(varies.argmin())]!r} never varies; add visits or leave it out."
        )
    readout = contrast.readout_ if contrast else Readout.of_cells(values)
    return panel.take(np.flatnonzero(~np.isnan(values).all(axis=1))), list(features), readout


def follow_up(panel: Panel) -> float:
    """The years from a first visit, after which a score or a forecast is flagged."""
    return _SLACK * float(np.quantile(panel.years[panel.starts[1:] - 1] - panel.years[panel.starts[:-1]], 0.99))


def require_enough(panel: Panel, states: int, step_years: float) -> None:
    needed = max(FEWEST_PEOPLE * states, FOLDS)
    steps = to_steps(panel.years - panel.years[panel.starts[panel.person]], step_years)
    if panel.num_people < needed or not steps.any():
        raise UnsupportedDataError(
            f"{states} states need {needed} patients with measures, some seen again a step later; "
            "add data, or lower num_states or step_years."
        )


def train(
    data: Sequences, candidates: Sequence[int], dose_powers: Ints, shape: Shape, starts: int, iterations: int, seed: int
) -> Training:
    rng = np.random.default_rng(seed)
    small = sketch(data)
    folds = cross_validate(small, candidates, dose_powers, shape, starts, rng) if len(candidates) > 1 else None
    (found,) = Search(small, shape, rng).run([folds.choice] if folds else candidates, dose_powers, starts)
    fit = finish(found.parameters, data, shape, iterations)
    seen, whole = (each.evidence.ranks[each.evidence.pattern].sum() for each in (small, data))
    return Training(fit, folds, resample(fit, small, shape, rng), seen / whole)


def verdict(fit: Fit, features: list[str] | None, shared_steps: float) -> tuple[bool, str]:
    """Whether the fit converged, and what to do if not. `features` names x's axes when they are measured directly."""
    fault = _fault(fit, features)
    text = f"The HMM {fault or f'converged with {fit.parameters.num_states} states in use'}."
    if shared_steps > COARSE:
        text += (
            f" {shared_steps:.0%} of visits share a step with the one before, which blurs the states; lower step_years."
        )
    return fault is None, text


def _fault(fit: Fit, features: list[str] | None) -> str | None:
    if fit.empty.any():
        states = ", ".join(map(str, np.flatnonzero(fit.empty) + 1))
        return f"left state {states} empty, with fewer than {FEWEST_PEOPLE} people; lower num_states"
    state, axis = np.nonzero(diagonals(fit.parameters.covariances) < RIDGE)
    if features and len(state):
        return (
            f"collapsed state {state[0] + 1} onto one value of {features[axis[0]]!r}; "
            "drop that feature, lower num_states or add a contrast"
        )
    if not fit.settled:
        return f"was still improving after {len(fit.trace)} iterations; raise max_iterations"
    return None


def diagnostics(fit: Fit, data: Sequences) -> dict[str, float]:
    visits = len(data.steps)
    return {
        "num_states": float(fit.parameters.num_states),
        "people": float(data.num_people),
        "visits": float(visits),
        "iterations": float(len(fit.trace)),
        "bound_per_visit": float(fit.posterior.bounds.sum() / visits),
        "smallest_state_share": float(fit.occupancy.min() / visits),
        "smallest_state_people": float(fit.people.min()),
        "mean_state_certainty": float(data.by_visit(fit.posterior.weights).max(axis=1).mean()),
        "shared_step_share": float(np.sum((np.diff(data.steps) == 0) & (np.diff(data.person) == 0)) / visits),
        "unknown_dose_share": float(np.mean(np.diff(data.cases) > 1)),
    }
