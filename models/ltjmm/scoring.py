"""Time shifts, forecasts and simulations for new people, with no sampler."""

import numpy as np
import polars as pl
from scipy.special import ndtri

from nigra.errors import InputError
from nigra.models import results
from nigra.models.bands import Z_95
from nigra.models.flags import COPIED, NOT_COMPUTABLE, unlike, unusual_firsts
from nigra.models.frames import Bools, Floats, Frame, Ints, Masks, columns_of, like
from nigra.models.ltjmm.cohort import Cohort, with_intercept
from nigra.models.ltjmm.kalman import mixture, run_filter
from nigra.models.ltjmm.parameters import Parameters
from nigra.models.ltjmm.population import Population
from nigra.models.panel import KEYS, Panel

PART = 4096  # visits filtered at a time
SKIPPED = "a visit that lacks a covariate was left out"


def predict(population: Population, visits: Frame, hindsight: bool) -> Frame:
    """Each visit's time shift and latent time."""
    columns = population.columns
    panel = columns.panel(visits)
    lacking = np.isnan(panel.matrix(columns.predictors))
    cohort = columns.cohort(panel, complete := ~lacking.any(axis=1))
    filtered, moments = np.empty((2, len(cohort.person))), np.full((2, len(panel)), np.nan)
    for rows, part in cohort.parts(PART):
        filtered[:, rows] = mixture(run_filter(part, population.packed).shift)
    moments[:, complete] = filtered[:, np.cumsum(complete)[panel.horizon(hindsight)[complete]] - 1]
    (mean, sd), (measures, flags) = moments, _evidence(population, panel, cohort, complete, hindsight)
    shift = {"": mean, "_lower": mean - Z_95 * sd, "_upper": mean + Z_95 * sd}
    scores = {f"time_shift{end}": value for end, value in shift.items()}
    scores |= {f"latent_time{end}": value + panel.years for end, value in shift.items()}
    reasons = {f"{name} is missing": mask for name, mask in zip(columns.predictors, lacking.T, strict=True)}
    reasons[NOT_COMPUTABLE] = complete & ~np.isfinite(sd)
    return results.scores(panel, scores, measures=measures, reasons=reasons, flags=flags)


def forecast(population: Population, visits: Frame, at: Frame, levels: dict[str, float]) -> Frame:
    """A row for each row of `at` and each outcome, given the person's `visits` up to that time."""
    columns = population.columns
    panel = columns.panel(visits)
    complete = columns.complete(panel)
    cohort = columns.cohort(panel, complete)
    future = Panel.of(at, optional=columns.covariates)
    last = panel.rows_before(future)
    known = np.append(panel.seen(complete[:, None])[:, 0], False)[last]
    covariates = future.matrix(columns.covariates)
    held = panel.latest(panel.matrix(columns.covariates))[last[known]]
    covariates[known] = np.where(np.isnan(covariates[known]), held, covariates[known])

    after = np.cumsum(complete)[last[known]] - 1
    predicted = moments_after(population, cohort, after, future.years[known], with_intercept(covariates[known]))
    is_absurd = np.zeros_like(known)
    is_absurd[known] = ~np.isfinite(predicted).all(axis=(0, 2))
    predicted[:, is_absurd[known]] = np.nan
    quantiles = np.full((len(levels), len(future), len(columns.scales)), np.nan)
    for k, scale in enumerate(columns.scales.values()):
        mean, sd = predicted[:, :, k]
        quantiles[:, known, k] = scale.to_values(mean + scale.sign * np.outer(ndtri(list(levels.values())), sd))

    measures, flags = (
        {text: np.append(mask, False)[last] for text, mask in masks.items()}
        for masks in _evidence(population, panel, cohort, complete, hindsight=False)
    )
    names = ["years", *columns.covariates]
    for text, mask in unlike(names, population.unusual(names, np.column_stack([future.years, covariates]))).items():
        flags[text] = flags[text] | mask
    reasons = {"the person has no visit with every covariate up to this time": ~known, NOT_COMPUTABLE: is_absurd}
    bands = dict(zip(levels, quantiles, strict=True))
    return results.forecasts(future, columns.outcomes, bands, measures=measures, reasons=reasons, flags=flags)


def moments_after(population: Population, cohort: Cohort, after: Ints, years: Floats, design: Floats) -> Floats:
    """The (2, queries, outcomes) mean and SD of new scores, each given a person's rows up to the one in `after`."""
    joined, queries = cohort.with_queries(after, years, design)
    predicted = np.empty((2, *joined.values.shape))
    for rows, part in joined.parts(PART):
        predicted[:, rows] = mixture(run_filter(part, population.packed, predict=True).predicted)
    return predicted[:, queries]


def simulate(population: Population, parameters: Parameters, at: Frame, seed: int) -> Frame:
    """New people drawn from the model with these `parameters`, seen at the visits of `at`."""
    columns, effects, rng = population.columns, population.effects, np.random.default_rng(seed)
    panel = Panel.of(columns_of(at, [*KEYS, *columns.predictors]), columns.predictors, columns.outcomes)
    if not (complete := columns.complete(panel)).all():
        raise InputError("Simulating needs every covariate at every visit; fill in or drop the rows that lack one.")
    cohort = columns.cohort(panel, complete)
    shift = rng.normal(scale=np.exp(cohort.variance_design @ parameters.tau / 2))[cohort.person]
    free = parameters.covariance(effects)[np.ix_(effects.free, effects.free)]
    drawn = rng.multivariate_normal(np.zeros(len(free)), free, cohort.num_people, method="cholesky") @ effects.basis.T
    scores = (
        rng.normal(cohort.design @ parameters.beta.T, parameters.sigma) + drawn[cohort.person, : len(effects.slope)]
    )
    scores += np.outer(cohort.years + shift, parameters.gamma)
    scores += (drawn[:, effects.slope] * effects.sloped)[cohort.person] * cohort.years[:, None]
    values = {name: scale.to_values(scores[:, k]) for k, (name, scale) in enumerate(columns.scales.items())}
    table = panel.table.hstack([pl.Series("true_time_shift", shift)]).update(pl.DataFrame(values))
    return like(table[np.argsort(panel.order)], at, same_rows=True)


def _evidence(
    population: Population, panel: Panel, cohort: Cohort, complete: Bools, hindsight: bool
) -> tuple[Masks, Masks]:
    """The measures and the flags of each row, from the visits within its horizon."""
    outcomes, others = population.columns.outcomes, ["years", *population.columns.predictors]
    values = np.where(complete[:, None], panel.matrix(outcomes), np.nan)
    unusual = unusual_firsts(population.first_ranges, panel, outcomes, values)
    unusual[complete] |= population.unusual(outcomes, cohort.values)
    unusual = np.column_stack([unusual, population.unusual(others, panel.matrix(others)) & complete[:, None]])
    flags = unlike(outcomes + others, panel.seen(unusual, hindsight))
    flags[SKIPPED], flags[COPIED] = panel.seen(np.column_stack([~complete, panel.copies(values)]), hindsight).T
    return dict(zip(outcomes, panel.seen(~np.isnan(values), hindsight).T, strict=True)), flags
