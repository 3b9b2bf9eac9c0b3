"""The axis along which patients progress.

Doses rise with time, so a free drug effect can mimic progression, and an offset can hide how far along a person is.
The states are then left to sort people into lasting types. An anchored model prevents that: along this axis it has no
personal effects, and one drug effect for all states, estimated against each person's own trend.
"""

import numpy as np
from scipy.linalg import null_space

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Floats
from nigra.models.hmm.linalg import multiply_each
from nigra.models.hmm.sequences import Sequences

# The share of the drug's direction that is taken out of the axis. Taking all of it would leave nothing but noise
# where the drug simply reverses progression.
DRUG_DISCOUNT = 0.8


def progression_axes(data: Sequences) -> Floats:
    """Orthonormal columns for a standard normal x: first the way it moves with time, mostly where drugs do not act.

    The others are the principal axes of the people's means, along which personal effects are nearly independent.
    """
    x = _posterior_means(data)
    slope, drug = _trends(data, x)
    slope -= DRUG_DISCOUNT * drug * (drug @ slope) / (drug @ drug + 1e-300)
    if not np.linalg.norm(slope) > 0:
        raise UnsupportedDataError(
            "Nothing that sets the patients apart changes with time; add features or people, or set contrast=None."
        )
    others = null_space(slope[None])
    means = _person_means(data, x) @ others
    return np.column_stack([slope / np.linalg.norm(slope), others @ np.linalg.eigh(means.T @ means)[1]])


def anchor_effect(data: Sequences) -> float:
    """The effect of dose 1 on x's first axis."""
    return float(_trends(data, _posterior_means(data))[1][0])


def _trends(data: Sequences, x: Floats) -> tuple[Floats, Floats]:
    """x's change within people in one step, and from no treatment to dose 1.

    The drug's is measured against each person's own trend, because those who progress faster get higher doses.
    """
    doses = data.by_visit(data.doses) / np.diff(data.cases)
    columns = np.column_stack([data.steps, doses, doses > 0])
    time, treatment = np.split(columns - _person_means(data, columns)[data.person], [1], axis=1)
    own_trend = _person_means(data, time * treatment) / (_person_means(data, time**2) + 1e-300)
    surprise = treatment - time * own_trend[data.person]
    effects = np.linalg.solve(surprise.T @ surprise + np.eye(2), surprise.T @ x)  # 0 if doses never leave their trends
    return np.linalg.lstsq(time, x - treatment @ effects)[0][0], effects.sum(axis=0)


def _posterior_means(data: Sequences) -> Floats:
    evidence = data.evidence
    gains = evidence.precisions(np.eye(evidence.points.shape[1])[None])[0][:, 0]
    return multiply_each(gains, evidence.pattern, evidence.points)


def _person_means(data: Sequences, values: Floats) -> Floats:
    means: Floats = np.add.reduceat(values, data.starts[:-1]) / np.diff(data.starts)[:, None]
    return means
