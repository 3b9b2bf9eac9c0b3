"""The number of states, by cross-validation over people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.em import Shape
from nigra.models.hmm.filtering import run_filter
from nigra.models.hmm.search import Search
from nigra.models.hmm.sequences import Sequences
from nigra.models.jobs import run_jobs

FOLDS = 5


@dataclass(frozen=True)
class CrossValidation:
    num_states: list[int]
    log_likelihood: Floats  # per held-out visit
    error: Floats  # the standard error of its shortfall from the best

    @property
    def choice(self) -> int:
        """The fewest states that come within one standard error of the best."""
        return self.num_states[int(np.argmax(self.log_likelihood + self.error >= self.log_likelihood.max()))]


def cross_validate(
    data: Sequences, candidates: Sequence[int], dose_powers: Ints, shape: Shape, starts: int, rng: np.random.Generator
) -> CrossValidation:
    fold = rng.permutation(data.num_people) % FOLDS
    scores = np.empty((len(candidates), data.num_people))
    masks = fold == np.arange(FOLDS)[:, None]
    jobs = [
        (
            Search(data.take(np.flatnonzero(~mask)), shape, own),
            data.take(np.flatnonzero(mask)),
            candidates,
            dose_powers,
            starts,
        )
        for mask, own in zip(masks, rng.spawn(FOLDS), strict=True)
    ]
    for mask, held_out in zip(masks, run_jobs(_held_out, jobs), strict=True):
        scores[:, mask] = held_out
    totals = scores.sum(axis=1)
    error = (scores - scores[totals.argmax()]).std(axis=1) * np.sqrt(data.num_people)
    return CrossValidation(list(candidates), totals / len(data.steps), error / len(data.steps))


def _held_out(search: Search, test: Sequences, candidates: Sequence[int], dose_powers: Ints, starts: int) -> Floats:
    """(candidates, people): the log likelihood of each person in `test`."""
    fits = search.run(candidates, dose_powers, starts)
    return np.array([np.bincount(test.person, run_filter(fit.parameters, test).log_likelihood) for fit in fits])
