"""Cohorts drawn from a fitted HMM."""

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.chain import powers
from nigra.models.hmm.doses import LEVELS, Doses
from nigra.models.hmm.parameters import Parameters


def draw_doses(doses: Doses, people: int, visits: int, rng: np.random.Generator) -> Floats:
    """Schedules on which treatment starts in the first half of follow-up and climbs through the training doses."""
    climbing = np.sort(np.interp(rng.random((people, visits)), LEVELS, doses.quantiles), axis=1)
    return np.where(np.arange(visits) > rng.integers(visits // 2 + 1, size=(people, 1)), climbing, 0)


def draw_paths(parameters: Parameters, steps: Ints, doses: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The state and x of each person at each of `steps`, under (people, visits) `doses` in the model's unit."""
    people, size = len(doses), parameters.means.shape[1]
    personal = rng.normal(size=(people, *parameters.personal_variances.shape)) * np.sqrt(parameters.personal_variances)
    roots = np.linalg.cholesky(parameters.covariances)
    states, x = np.empty(doses.shape, dtype=np.int64), np.empty((*doses.shape, size))
    chances = np.tile(parameters.initial, (people, 1))
    for visit, move in enumerate(powers(parameters.transition, np.diff(steps, append=steps[-1]))):
        state = states[:, visit] = rng.multinomial(1, chances / chances.sum(axis=1, keepdims=True)).argmax(axis=1)
        dose, chances = doses[:, visit], move[state]
        x[:, visit] = parameters.means[state] + parameters.drug_effects[state] * dose[:, None]
        x[:, visit] += np.einsum("pe,pes->ps", parameters.design(dose), personal)
        x[:, visit] += np.einsum("pij,pj->pi", roots[state], rng.normal(size=(people, size)))
    return states, x
