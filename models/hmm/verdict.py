"""The verdict on a fit of the HMM, and its diagnostics."""

import numpy as np

from nigra.models.hmm.em import FEWEST_PEOPLE, RIDGE, Fit
from nigra.models.hmm.linalg import diagonals
from nigra.models.hmm.sequences import Sequences


def fault(fit: Fit, features: list[str] | None) -> str | None:
    """What is wrong with a fit and what to do about it. `features` names x's axes when they are measured directly."""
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
        "unknown_dose_share": float(np.mean(np.diff(data.cases) > 1)),
    }
