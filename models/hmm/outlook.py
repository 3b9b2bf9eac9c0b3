"""Beliefs about people at stated times, each from their visits up to that time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nigra.errors import InputError
from nigra.models import results
from nigra.models.flags import TOO_LATE
from nigra.models.frames import Bools, Floats, Frame, Ints, Masks
from nigra.models.hmm.chain import powers
from nigra.models.hmm.filtering import run_filter
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import Reader, Reading, dose_columns, dose_values
from nigra.models.hmm.scoring import dose_doubts, doubts
from nigra.models.hmm.sequences import members, to_steps
from nigra.models.panel import Panel

BLOCK_ROWS = 256


@dataclass(frozen=True)
class Outlook:
    probabilities: Floats  # (rows, states)
    means: Floats  # (rows, states, effects, size): of the personal effects, given the state
    covariances: Floats  # (rows, states, effects, effects, size, size)
    counts: Ints  # (rows,): of candidate doses
    doses: Floats  # those candidates, row after row


@dataclass(frozen=True)
class Answers:
    """Everything is in the sorted order of `at`."""

    at: Panel
    values: Floats
    notes: dict[str, Masks]  # the measures, reasons and flags


def by_outcome(
    parameters: Parameters,
    reader: Reader,
    visits: Frame,
    at: Frame,
    levels: dict[str, float],
    quantiles: Callable[[Floats, Outlook], Floats],
) -> Frame:
    """The (rows, features, levels) `quantiles` at these `levels`, as a row for each row of `at` and each feature."""
    answer = partial(quantiles, np.array(list(levels.values())))
    found = look_ahead(parameters, reader, visits, at, answer, (len(reader.features), len(levels)))
    bands = dict(zip(levels, np.moveaxis(found.values, -1, 0), strict=True))
    return results.forecasts(found.at, reader.features, bands, **found.notes)


def look_ahead(
    parameters: Parameters,
    reader: Reader,
    visits: Frame,
    times: Frame,
    answer: Callable[[Outlook], Floats],
    shape: tuple[int, ...],
) -> Answers:
    """The array of this `shape` that `answer` gives for each row of `times`."""
    history, at = reader.panel(visits), Panel.of(times, optional=dose_columns(reader.dose))
    stated = dose_values(at, reader.dose)
    if (stated < 0).any():
        raise InputError(f"Column {reader.dose!r} of `at` holds a negative dose; correct it or leave it missing.")
    latest = history.rows_before(at)
    values, measures = np.zeros((len(at), *shape)), np.zeros((len(reader.features), len(at)), dtype=bool)
    reasons: dict[str, Bools] = {}
    flags: dict[str, Bools] = {}
    known = np.flatnonzero(latest >= 0)
    for rows in np.split(known, range(BLOCK_ROWS, len(known), BLOCK_ROWS)) if len(known) else []:
        theirs = members(history.starts, np.unique(history.person[latest[rows]]))
        reading, last = reader.read(history.take(theirs)), np.searchsorted(theirs, latest[rows])
        kept, slot = np.unique(last, return_inverse=True)
        filtered = run_filter(parameters, reading.data, kept)
        doses, at_least = _doses(reading, last, stated[:, rows])
        counts, candidates = reader.doses.candidates(doses, at_least)
        elapsed = np.maximum(at.years[rows] - reading.origin[reading.panel.person[last]], 0)
        moves = powers(parameters.transition, to_steps(elapsed, reader.step_years) - reading.data.steps[last])
        beliefs = _advance(
            parameters, filtered.probabilities[last], filtered.means[slot], filtered.covariances[slot], moves
        )
        values[rows] = answer(Outlook(*beliefs, counts, candidates))
        measures[:, rows] = reading.panel.seen(reading.observed)[last].T
        past, future = doubts(reading, filtered, reader), dose_doubts(doses, at_least, reader.doses)
        future[1][TOO_LATE] = elapsed > reader.follow_up
        for masks, before, after in zip((reasons, flags), past, future, strict=True):
            for text, mask in before.items():
                masks.setdefault(text, np.zeros(len(at), dtype=bool))[rows] = mask[last] | after.get(text, False)
    used = dict(zip(reader.features, measures, strict=True))
    return Answers(at, values, {"measures": used, "reasons": reasons, "flags": flags})


def _doses(reading: Reading, last: Ints, stated: Floats) -> Floats:
    """The stated doses and their known parts; where nothing is stated, those of the last visit."""
    return np.where(np.isnan(stated).all(axis=0), np.stack([reading.doses, reading.at_least])[:, last], stated)


def _advance(
    parameters: Parameters, probabilities: Floats, means: Floats, covariances: Floats, moves: Floats
) -> tuple[Floats, Floats, Floats]:
    """Beliefs after `moves`, merging those about the personal effects where paths meet, as the filter does."""
    rows, states, length = means.shape
    effects, size = parameters.personal_variances.shape
    joint = probabilities[:, None, :] * moves.mT + 1e-300 * np.eye(states)
    ahead = joint.sum(axis=2)
    sources = joint / ahead[..., None]
    squares = (covariances + means[..., None] * means[..., None, :]).reshape(rows, states, length**2)
    means = sources @ means
    covariances = (sources @ squares).reshape(covariances.shape) - means[..., None] * means[..., None, :]
    covariances = covariances.reshape(rows, states, effects, size, effects, size).swapaxes(3, 4)
    return ahead, means.reshape(rows, states, effects, size), covariances
