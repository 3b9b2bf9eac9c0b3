"""The latent time joint mixed-effects model, with a time shift whose variance may depend on the person."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import settings
from nigra.models.bands import BANDS, bands
from nigra.models.base import Model
from nigra.models.flags import first_ranges
from nigra.models.frames import Frame, as_kind, kind_of
from nigra.models.jobs import one_thread
from nigra.models.ltjmm import laplace, scoring, training
from nigra.models.ltjmm.cohort import FEWEST_REPEATED
from nigra.models.ltjmm.diagnostics import Diagnostics, flat_outcomes
from nigra.models.ltjmm.parameters import Effects, Parameters
from nigra.models.ltjmm.population import DIMENSIONS, Columns, Population, representatives
from nigra.models.ltjmm.posterior import Posterior
from nigra.models.panel import Panel
from nigra.models.scales import Scale


class LTJMM(Model):
    """Places people on one long disease timeline from short follow-up (Iddi and colleagues, section 2.2).

    For person i and outcome k, t years from baseline:

        y = x'beta_k + gamma_k (t + delta_i) + a0_ik + a1_ik t + noise(sigma_k),    delta_i ~ N(0, exp(z_i'tau))

    `delta_i` is the time shift: how many years further along the person is than the average of people with the same
    covariates. `gamma_k` is the outcome's change per year. The intercepts `a0_i` sum to zero over outcomes. Unlike the
    paper's, the priors apply to standardised data, and an outcome that is not repeated has no random slope.

    Args:
        outcomes: The columns to model.
        lower_is_worse: The outcomes that fall as the disease advances.
        covariates: `x`, which may change by visit.
        variance_covariates: `z`, read at a person's first visit. With none, this is the plain LTJMM.
        group: A column of diagnoses. It weights the transform so that each counts equally, and is never a predictor.
        transform: "normal_scores", or None to keep the outcomes' own units.
        effects: "correlated" or "independent" random effects.
        method: "nuts", or "laplace" for a quick normal approximation.
        chains: The number of chains.
        draws: Draws per chain before convergence is first judged.
        max_draws: Draws per chain after which the fit gives up.
        seed: Fixes the fit.

    Example:
        model = LTJMM(["mds_updrs_total", "upsit"], lower_is_worse=["upsit"], covariates=["baseline_age"]).fit(visits)
        model.predict(new_visits)["latent_time"]
    """

    population_: Population
    draws_: Parameters  # each with the leading axes (chains, draws)
    diagnostics_: Diagnostics | None  # None for a Laplace fit
    counts_: dict[str, int]

    def __init__(
        self,
        outcomes: Sequence[str],
        *,
        lower_is_worse: Sequence[str] = (),
        covariates: Sequence[str] = (),
        variance_covariates: Sequence[str] = (),
        group: str | None = None,
        transform: Literal["normal_scores"] | None = "normal_scores",
        effects: Literal["correlated", "independent"] = "correlated",
        method: Literal["nuts", "laplace"] = "nuts",
        chains: int = 2,
        draws: int = 1000,
        max_draws: int = 10_000,
        seed: int = 0,
    ) -> None:
        self.outcomes = outcomes
        self.lower_is_worse = lower_is_worse
        self.covariates = covariates
        self.variance_covariates = variance_covariates
        self.group = group
        self.transform = transform
        self.effects = effects
        self.method = method
        self.chains = chains
        self.draws = draws
        self.max_draws = max_draws
        self.seed = seed

    def fit(self, visits: Frame) -> Self:
        """Learn the scales and the population parameters. Visits that lack a covariate are left out and counted."""
        settings.check(**self.get_params())
        scales = {name: Scale.identity(-1.0 if name in self.lower_is_worse else 1.0) for name in self.outcomes}
        columns = Columns(scales, list(self.covariates), list(self.variance_covariates))
        panel = Panel.of(visits, [*columns.outcomes, *columns.predictors, *([self.group] if self.group else [])])
        training.require_sound(panel, columns)
        rows = training.training_rows(panel, columns)
        if self.transform:
            columns = training.with_normal_scores(columns, panel, rows, self.group)
        cohort = columns.cohort(panel, rows)
        effects = Effects(cohort.sloped(), self.effects == "correlated")
        if not effects.sloped.any():
            raise UnsupportedDataError(
                f"No outcome is repeated in {FEWEST_REPEATED} people or more, so time has no scale; "
                "add follow-up visits."
            )

        posterior, rng = Posterior(cohort, effects), np.random.default_rng(self.seed)
        training.require_noise(posterior.sums, cohort, columns.outcomes)
        with one_thread():
            shape, at_mode = laplace.approximate(posterior)
            if self.method == "nuts":
                from nigra.models.ltjmm.nuts import sample

                points, self.diagnostics_ = sample(
                    posterior, shape, chains=self.chains, draws=self.draws, max_draws=self.max_draws, rng=rng
                )
            else:
                points, self.diagnostics_ = shape.sample(self.chains, self.draws, rng), None

        self.draws_ = posterior.parameters(points)
        few = posterior.parameters(representatives(points, self.draws_, rng))
        usual, first = training.usual_ranges(columns, panel, rows), panel.take(np.flatnonzero(rows))
        self.population_ = Population(columns, effects, few, usual, first_ranges(first, columns.outcomes))
        flat = flat_outcomes(self.draws_.gamma, columns.outcomes)
        self.counts_ = {
            "people": cohort.num_people,
            "visits": int(rows.sum()),
            "visits_left_out": int((~rows).sum()),
            "observations": int(cohort.observed.sum()),
            "flat_outcomes": len(flat),
            "parameters": posterior.size,
            "draws": points.shape[0] * points.shape[1],
        }
        self.frame_kind_ = kind_of(visits)
        if self.diagnostics_:
            self.converged_ = self.diagnostics_.passed
            self.convergence_ = self.diagnostics_.verdict(self.population_.names)
        else:
            self.converged_, self.convergence_ = at_mode, laplace.VERDICTS[at_mode]
        if flat:
            self.convergence_ += f" But the fit finds no worsening in {', '.join(flat)}; check lower_is_worse."
        if self.population_.unusual(["years"], np.zeros((1, 1))).any():
            self.convergence_ += " But time shifts are defined at year 0, far from all visits; count from baseline."
        return self

    def predict(self, visits: Frame, hindsight: bool = False) -> Frame:
        """`time_shift` and `latent_time` (years plus the shift) with 95% intervals, a row per visit.

        Each row uses that visit and the person's earlier ones; with `hindsight`, all of them.
        """
        self.require_fitted()
        return scoring.predict(self.population_, visits, hindsight)

    def forecast(self, visits: Frame, at: Frame, quantiles: Sequence[float] = ()) -> Frame:
        """`median`, `lower` and `upper` (95%) of a new observation, for each row of `at` and each `outcome`.

        Each rests on the person's visits up to that time. Where `at` gives no covariate, the last known one holds.
        `quantiles` adds a column for each further level, such as `quantile_0.9`.
        """
        self.require_fitted()
        return scoring.forecast(self.population_, visits, at, bands(quantiles))

    def simulate(self, at: Frame, seed: int = 0) -> Frame:
        """Outcomes and `true_time_shift` of new people with the visits and covariates of `at`, at the estimates."""
        self.require_fitted()
        settings.check(seed=seed)
        return scoring.simulate(self.population_, self.draws_.map(lambda draws: draws.mean(axis=(0, 1))), at, seed)

    def summary(self) -> Frame:
        """Each population parameter's posterior mean and 95% interval, on the scale where higher is worse."""
        self.require_fitted()
        draws = self.draws_.flat()
        lower, upper = np.quantile(draws, [BANDS["lower"], BANDS["upper"]], axis=(0, 1))
        table = {
            "parameter": self.population_.names,
            "estimate": draws.mean(axis=(0, 1)),
            "lower": lower,
            "upper": upper,
        }
        if self.diagnostics_:
            table |= {"ess_bulk": self.diagnostics_.ess_bulk, "r_hat": self.diagnostics_.r_hat}
        return as_kind(pl.DataFrame(table), self.frame_kind_)

    def metrics(self) -> dict[str, float]:
        """The size of the fit and its diagnostics."""
        self.require_fitted()
        figures: dict[str, float] = {"converged": self.converged_, **self.counts_}
        figures |= self.diagnostics_.metrics() if self.diagnostics_ else {}
        return {name: float(value) for name, value in figures.items()}

    def posterior(self) -> Any:
        """The draws of the population parameters, as a DataTree for ArviZ."""
        import arviz

        self.require_fitted()
        return arviz.from_dict(
            {"posterior": self.draws_.arrays()}, coords=self.population_.coordinates, dims=DIMENSIONS
        )

    def criteria(self, visits: Frame) -> dict[str, float]:
        """`waic`, `looic` (one value left out) and `person_looic` (one person left out) of the training `visits`.

        Lower is better, among models of the same outcomes, transform and visits. Each comes with `_se`, `_parameters`
        and `_doubtful`, the share of values or people for which the approximation is unreliable.
        """
        from nigra.models.ltjmm.criteria import criteria

        self.require_fitted()
        columns = self.population_.columns
        panel = columns.panel(visits)
        cohort = columns.cohort(panel, training.training_rows(panel, columns))
        if (cohort.num_people, int(cohort.observed.sum())) != (self.counts_["people"], self.counts_["observations"]):
            raise InputError("The criteria hold only for the visits that the model was fitted on; give those.")
        return criteria(cohort, self.draws_, self.population_.effects)
