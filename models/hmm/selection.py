"""The number of states, by cross-validation over people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.em import Shape
from nigra.models.hmm.filtering import run_filter
from nigra.models.hmm.search import Search
from nigra.models.hmm.sequences import Sequences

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
    for held_out in fold == np.arange(FOLDS)[:, None]:
        search, test = Search(data.take(np.flatnonzero(~held_out)), shape, rng), data.take(np.flatnonzero(held_out))
        for score, fit in zip(scores, search.run(candidates, dose_powers, starts), strict=True):
            filtered = run_filter(fit.parameters, test)
            score[held_out] = np.bincount(test.person, filtered.log_likelihood)
    totals = scores.sum(axis=1)
    error = (scores - scores[totals.argmax()]).std(axis=1) * np.sqrt(data.num_people)
    return CrossValidation(list(candidates), totals / len(data.steps), error / len(data.steps))
