"""The state-space model: its parameters, and what they say of a person."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nigra.models.forecaster.kalman import in_lanes, look_ahead, sweep
from nigra.models.forecaster.series import Series
from nigra.models.frames import Floats, Ints

_MUTE = 1e7  # the variance of a made-up value, which then tells nothing


class Outlook(NamedTuple):
    """What is known of later visits. Each of the first seven is (queries, outcomes), in normal scores."""

    deviation: Floats  # from the population, at the later visit
    variance: Floats  # of a new value
    deviation_now: Floats
    last_deviation: Floats  # of the last value seen
    surprise: Floats  # the person's past errors, against the variance expected of them
    population: Floats
    population_now: Floats
    wait: Floats
    visits: Floats  # how many were seen
    covariates: Floats

    @property
    def mean(self) -> Floats:
        return self.population + self.deviation


@dataclass(frozen=True)
class Dynamics:
    knots: Floats
    effects: Floats  # (terms, outcomes), for `Series.design`
    covariance: Floats  # of the state
    rate: Floats  # at which each entry of the state decays
    noise: Floats  # each outcome's variance

    def population(self, series: Series) -> Floats:
        return series.design(self.knots) @ self.effects

    def outlook(self, series: Series, after: Ints, later: Series, least_wait: float = 0.0) -> Outlook:
        """Of each row of `later`, from its person's rows up to the one in `after`, which is sorted."""
        expected, wait = self.population(series), np.maximum(later.time - series.time[after], least_wait)
        history = series.gaps, series.reach, series.values - expected
        found = look_ahead(*history, self.noise, in_lanes(self.covariance), self.rate, after, wait, later.reach)
        visits = after + 1.0 - series.starts[np.searchsorted(series.starts, after, "right") - 1]
        return Outlook._make([*found, self.population(later), expected[after], wait, visits, later.covariates])

    def between(self, series: Series, asked: Series) -> tuple[Floats, Floats]:
        """The mean and SD of a new value at each row of `asked`, from all of its person's rows, before and after."""
        parts = series, replace(asked, values=self.population(asked))
        joined = Series(*(np.concatenate([getattr(part, name) for part in parts]) for name in Series.__match_args__))
        order = np.lexsort((joined.time, joined.person))
        joined, noise = joined[order], np.where(order[:, None] < len(series), self.noise, _MUTE)
        expected, everyone = self.population(joined), np.zeros(len(joined.starts) - 1, dtype=np.int64)
        history = joined.starts, joined.gaps, joined.reach, joined.values - expected
        _, pull, precision, _, _ = sweep(*history, noise, in_lanes(self.covariance), self.rate, everyone)
        rows = np.argsort(order)[len(series) :]
        return expected[rows] - pull[rows] / precision[rows], np.sqrt(1 / precision[rows] - _MUTE + self.noise)

    def simulate(self, series: Series, rng: np.random.Generator) -> Floats:
        """Values of new people who are seen as those of `series` are."""
        count, (starts, ends) = len(self.noise), (series.starts[:-1], series.starts[1:])
        state = rng.multivariate_normal(np.zeros(len(self.rate)), self.covariance, len(starts), method="eigh")
        level, slope, swing = np.split(state, 3, axis=1)
        values = rng.normal(self.population(series), np.sqrt(self.noise))
        for visit in range((ends - starts).max(initial=0)):
            people = np.flatnonzero(starts + visit < ends)
            rows = starts[people] + visit
            if visit:
                fade = np.exp(-series.gaps[rows, None] * self.rate[-count:])
                fresh = self.covariance[-count:, -count:] * (1 - fade[:, :, None] * fade[:, None])
                root = np.linalg.cholesky(fresh + 1e-12 * np.eye(count))
                swing[people] = fade * swing[people] + np.matvec(root, rng.normal(size=fade.shape))
            values[rows] += level[people] + slope[people] * series.reach[rows, None] + swing[people]
        return values
