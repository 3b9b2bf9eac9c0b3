"""The Forecaster."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from nigra.models import settings
from nigra.models.bands import bands
from nigra.models.base import Model
from nigra.models.flags import first_ranges
from nigra.models.forecaster.dynamics import Dynamics
from nigra.models.forecaster.estimates import estimates
from nigra.models.forecaster.links import Limits
from nigra.models.forecaster.reading import Reader
from nigra.models.forecaster.scoring import Scorer
from nigra.models.forecaster.training import train, with_best_links
from nigra.models.frames import Frame, as_kind, kind_of
from nigra.models.jobs import one_thread
from nigra.models.panel import Panel

_FOLLOW_UP_LEVEL = 0.99
_FOLLOW_UP_SLACK = 0.25  # a forecast is flagged this many spans after that quantile of the visits


class Forecaster(Model):
    """Forecasts what a person's later visits will measure.

    For person i and outcome k in normal scores, t after their entry:

        z = population_k(t, covariates) + level_ik + slope_ik g(t) + swing_ik(t) + noise_k

    `g` is a slowing clock, and a swing is a departure that fades. Levels, slopes and swings are correlated between
    outcomes. A regression on that model's out-of-fold errors then moves each median and sets each interval, so a
    forecast is of a visit that takes place: it allows for the sickest people dropping out.

    Args:
        outcomes: The columns to forecast.
        lower_is_worse: The outcomes that fall as the disease advances. It sets the signs in `summary`.
        covariates: Columns of numbers or of categories as text. They may change by visit.
        limits: Outcomes' least and greatest possible values, which no forecast passes. Where one is not given, a
            value at which five people's scores stop is a limit, and so is 0 if no score is negative.
        years_ahead: How far from each visit `predict` looks.
        seed: Fixes the folds.

    Example:
        model = Forecaster(["mds_updrs_3", "moca"], lower_is_worse=["moca"], covariates=["baseline_age"]).fit(visits)
        model.forecast(new_visits, at)
    """

    scorer_: Scorer
    folds_: list[Dynamics]  # each fitted without a fifth of the people
    counts_: dict[str, int]

    def __init__(
        self,
        outcomes: Sequence[str],
        *,
        lower_is_worse: Sequence[str] = (),
        covariates: Sequence[str] = (),
        limits: Mapping[str, Limits] | None = None,
        years_ahead: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.outcomes = outcomes
        self.lower_is_worse = lower_is_worse
        self.covariates = covariates
        self.limits = limits
        self.years_ahead = years_ahead
        self.seed = seed

    def fit(self, visits: Frame) -> Self:
        """Learn the scales, the state-space model and its corrections."""
        settings.check(**self.get_params())
        outcomes, covariates = list(self.outcomes), list(self.covariates)
        panel = Panel.of(visits, outcomes + covariates)
        signs = {name: -1.0 if name in self.lower_is_worse else 1.0 for name in outcomes}
        reader = Reader.learn(panel, signs, self.limits or {}, covariates)
        with one_thread():
            reader = with_best_links(reader, panel)
            series = reader.read(panel).series
            series = series[series.measured]
            fit = train(series, np.random.default_rng(self.seed))

        times = np.where(np.isnan(series.values), np.nan, series.time[:, None])
        follow_up = np.nanquantile(times, _FOLLOW_UP_LEVEL, axis=0) + _FOLLOW_UP_SLACK
        least_wait = float(np.quantile(series.gaps[series.follow_ups], 1 - _FOLLOW_UP_LEVEL))
        limits = follow_up, least_wait, reader.unfollowed(series), first_ranges(panel, outcomes)
        self.scorer_ = Scorer(reader, fit.dynamics, fit.corrections, *limits)
        self.folds_ = fit.folds
        self.counts_ = {
            "people": len(series.starts) - 1,
            "visits": len(series),
            "observations": int(np.isfinite(series.values).sum()),
            "evaluations": fit.evaluations,
        }
        self.frame_kind_, self.converged_ = kind_of(visits), fit.converged
        self.convergence_ = (
            "The search reached the posterior's mode, on everyone and without each fold."
            if fit.converged
            else "The search did not reach the posterior's mode; leave out outcomes that repeat or determine others."
        )
        if unchecked := list(np.array(outcomes)[~self.scorer_.followed]):
            self.convergence_ += f" Too few later visits measure {', '.join(unchecked)} to check those forecasts."
        return self

    def predict(self, visits: Frame, hindsight: bool = False) -> Frame:
        """Each outcome's `_forecast` for `years_ahead` after each visit, with a 95% interval.

        Each row uses that visit and the person's earlier ones; with `hindsight`, all of them.
        """
        self.require_fitted()
        settings.check(years_ahead=self.years_ahead)
        return self.scorer_.predict(visits, self.years_ahead, hindsight)

    def forecast(self, visits: Frame, at: Frame, quantiles: Sequence[float] = ()) -> Frame:
        """`median`, `lower`, `upper` (95%) and `quantiles` of a new observation, for each row of `at` and `outcome`.

        Each rests on the person's visits up to that time. Where `at` gives no covariate, the last known one holds.
        """
        self.require_fitted()
        return self.scorer_.forecast(visits, at, bands(quantiles))

    def simulate(self, at: Frame, seed: int = 0) -> Frame:
        """Outcomes of new people with the visits and covariates of `at`, none of whom drops out."""
        self.require_fitted()
        settings.check(seed=seed)
        return self.scorer_.simulate(at, seed)

    def summary(self) -> Frame:
        """The state-space model's parameters with 95% intervals, in years and normal scores where higher is worse."""
        self.require_fitted()
        return as_kind(estimates(self.scorer_, self.folds_), self.frame_kind_)

    def metrics(self) -> dict[str, float]:
        """The size of the fit, and how often its search evaluated the posterior."""
        self.require_fitted()
        return {name: float(value) for name, value in {"converged": self.converged_, **self.counts_}.items()}
