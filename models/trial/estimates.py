"""What one population would give a trial, and the same without each group of its people in turn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Bools, Floats, Ints
from nigra.models.mixed import Mixed
from nigra.models.trial.design import Design
from nigra.models.trial.entry import Entrants, FollowUp

GROUPS = 60
CERTAINTY = 0.99  # that the slope is not zero. At 0.95, a sample size's upper limit could still be of any size.


@dataclass(frozen=True)
class Jackknife:
    """The cohort's people in random groups. A statistic's replicates are its value on everyone, then without each."""

    order: Ints

    @property
    def samples(self) -> Bools:
        return np.not_equal(self.order % GROUPS, np.arange(-1, min(GROUPS, len(self.order)))[:, None])

    def interval(self, replicates: Floats, people: Bools, level: float = 0.95) -> tuple[float, float]:
        """Of a statistic that rests on `people`."""
        error = np.sqrt((len(replicates) - 2) * np.var(replicates[1:]))
        reach = student.ppf((1 + level) / 2, len(np.unique(self.order[people] % GROUPS)) - 1) * error
        return replicates[0] - reach, replicates[0] + reach


class Progression(NamedTuple):
    fit: Mixed
    people: Bools  # those with values at two times or more
    slopes: Floats  # replicates, as are the next
    effect_sizes: Floats  # positive in the direction of the slope


@dataclass(frozen=True)
class Estimator:
    entrants: Entrants
    design: Design
    jackknife: Jackknife

    def progression(self, rows: FollowUp, admitted: Bools, outcome: str, worse: str | None) -> Progression:
        """The course of the `admitted`, whose `rows` these are, if it is one that a treatment could slow."""
        samples = self.jackknife.samples & admitted
        fits = [rows.among(sample).fit() for sample in samples]
        slopes = np.array([fit.effects[1] for fit in fits])
        people = np.zeros(len(admitted), dtype=bool)
        people[rows.person[1:][(np.diff(rows.person) == 0) & (np.diff(rows.years) > 0)]] = True
        lower, upper = self.jackknife.interval(slopes, people, CERTAINTY)
        if lower <= 0 <= upper:
            raise UnsupportedDataError(
                f"The change in {outcome} cannot be told from zero ({slopes[0]:.3g} a year, {CERTAINTY:.0%} interval "
                f"{lower:.3g} to {upper:.3g}); choose another outcome, a longer trial or a larger cohort."
            )
        if worse and (slopes[0] > 0) != (worse == "higher"):
            raise UnsupportedDataError(
                f"People improve in {outcome} over this stretch ({slopes[0]:+.3g} a year), so there is no progression "
                "to slow; choose another outcome or a later entry."
            )
        variances = [self._variance(fit, self._staying(sample)) for fit, sample in zip(fits, samples, strict=True)]
        sizes = list(map(self.design.effect_size, np.sign(slopes[0]) * slopes, variances, strict=True))
        return Progression(fits[0], people, slopes, np.array(sizes))

    def variance_left(self, later: FollowUp, admitted: Bools, score: Floats) -> Floats:
        """Replicates of the share of the slope's variance that adjusting for `score` leaves.

        A score that predicts backward out of sample gains nothing, whatever variance it happens to explain.
        """

        def left(sample: Bools) -> float:
            rows, staying = later.among(sample), self._staying(sample)
            adjusted = rows.fit(score)
            if adjusted.effects[3] <= 0:
                return 1.0
            return min(self._variance(adjusted, staying) / self._variance(rows.fit(), staying), 1.0)

        return np.array([left(sample) for sample in self.jackknife.samples & admitted])

    def _staying(self, people: Bools) -> Floats:
        return self.entrants.staying(people, self.design.visits)

    def _variance(self, fit: Mixed, staying: Floats) -> float:
        return self.design.slope_variance(fit.covariance, fit.noise_variance, staying)
