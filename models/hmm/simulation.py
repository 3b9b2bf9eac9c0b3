"""Cohorts drawn from a fitted HMM."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from nigra.errors import InputError
from nigra.models.frames import Floats, Ints
from nigra.models.hmm.chain import powers
from nigra.models.hmm.doses import LEVELS, Doses
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import Reader
from nigra.models.hmm.sequences import to_steps


def simulate(
    parameters: Parameters, reader: Reader, participants: int, years: ArrayLike, rng: np.random.Generator
) -> pl.DataFrame:
    times = np.ravel(years)
    if not len(times) or times.dtype.kind not in "iuf" or not np.isfinite(times).all():
        raise InputError("years must list the times of one or more visits.")
    times = np.sort(times).astype(float)
    doses = _draw_doses(reader.doses, participants, len(times), rng)
    states, x = _draw_paths(parameters, to_steps(times - times[0], reader.step_years), doses / reader.doses.unit, rng)
    values = reader.readout.draw(x.reshape(states.size, -1), rng)
    columns = {"participant_id": np.arange(participants).repeat(len(times)), "years": np.tile(times, participants)}
    columns |= {reader.dose: doses.ravel()} if reader.dose else {}
    return pl.DataFrame(
        columns | dict(zip(reader.features, values.T, strict=True)) | {"true_state": states.ravel() + 1}
    )


def _draw_doses(doses: Doses, people: int, visits: int, rng: np.random.Generator) -> Floats:
    """Schedules on which treatment starts in the first half of follow-up and climbs through the training doses."""
    climbing = np.sort(np.interp(rng.random((people, visits)), LEVELS, doses.quantiles), axis=1)
    return np.where(np.arange(visits) > rng.integers(visits // 2 + 1, size=(people, 1)), climbing, 0)


def _draw_paths(parameters: Parameters, steps: Ints, doses: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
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
