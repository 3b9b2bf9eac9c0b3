"""Beliefs about people at stated times, each from their visits up to that time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from nigra.errors import InputError
from nigra.models.frames import Bools, Floats, Ints
from nigra.models.hmm.chain import powers
from nigra.models.hmm.filtering import run_filter
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import Reader, Reading, dose_values, subset
from nigra.models.hmm.scoring import dose_doubts, doubts
from nigra.models.hmm.sequences import to_steps
from nigra.models.panel import Panel

BLOCK_ROWS = 256


@dataclass(frozen=True)
class Outlook:
    probabilities: Floats  # (rows, states)
    means: Floats  # (rows, states, effects, size): of the personal effects, given the state
    covariances: Floats  # (rows, states, effects, effects, size, size)
    counts: Ints  # (rows,): of candidate doses
    doses: Floats  # those candidates, row after row


def look_ahead(
    parameters: Parameters, reader: Reader, history: Panel, at: Panel, answer: Callable[[Outlook], Floats], width: int
) -> tuple[Floats, pl.DataFrame]:
    """The `width` numbers that `answer` gives for each row of `at`, and its keys, measures, flags and reason.

    Both are in the order in which `at` was given, and the numbers are NaN where there is a reason.
    """
    stated = dose_values(at, reader.dose)
    if (stated < 0).any():
        raise InputError(f"Column {reader.dose!r} of `at` holds a negative dose; correct it or leave it missing.")
    latest = history.rows_before(at)
    values, measures = np.full((len(at), width), np.nan), np.zeros((len(reader.features), len(at)), dtype=bool)
    reasons: dict[str, Bools] = {}
    flags: dict[str, Bools] = {}
    known = np.flatnonzero(latest >= 0)
    for rows in np.split(known, range(BLOCK_ROWS, len(known), BLOCK_ROWS)) if len(known) else []:
        visits = np.flatnonzero(np.isin(history.person, history.person[latest[rows]]))
        reading, last = reader.read(subset(history, visits)), np.searchsorted(visits, latest[rows])
        kept, slot = np.unique(last, return_inverse=True)
        filtered = run_filter(parameters, reading.data, kept)
        doses, at_least = _doses(reading, last, stated[:, rows])
        counts, candidates = reader.doses.candidates(doses, at_least)
        elapsed = np.maximum(at.years[rows] - reading.origin[reading.panel.person[last]], 0)
        moves = powers(parameters.transition, to_steps(elapsed, reader.step_years) - reading.data.steps[last])
        beliefs = _advance(
            parameters, filtered.probabilities[last], filtered.means[slot], filtered.covariances[slot], moves
        )
        values[rows] = answer(Outlook(*beliefs, counts, candidates)).reshape(len(rows), width)
        measures[:, rows] = reading.panel.seen(reading.observed)[last].T
        past, future = doubts(reading, filtered, reader.doses), dose_doubts(doses, at_least, reader.doses)
        for masks, before, after in zip((reasons, flags), past, future, strict=True):
            for text, mask in before.items():
                masks.setdefault(text, np.zeros(len(at), dtype=bool))[rows] = mask[last] | after.get(text, False)
    notes = at.scores(
        {"row": at.order}, measures=dict(zip(reader.features, measures, strict=True)), reasons=reasons, flags=flags
    )
    assert isinstance(notes, pl.DataFrame)
    values = values[np.argsort(at.order)]
    values[notes["reason"].is_not_null().to_numpy()] = np.nan
    return values, notes.drop("row")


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
