"""Time shifts, forecasts and simulations for new people, with no sampler."""

import numpy as np
import polars as pl
from polars.selectors import starts_with
from scipy.special import ndtri

from nigra.errors import InputError
from nigra.models.bands import Z_95
from nigra.models.frames import Bools, Floats, Frame, Ints, columns_of, like
from nigra.models.ltjmm.cohort import Cohort, with_intercept
from nigra.models.ltjmm.kalman import mixture, run_filter
from nigra.models.ltjmm.parameters import Parameters
from nigra.models.ltjmm.population import Population
from nigra.models.panel import KEYS, Panel

type Masks = dict[str, Bools]

PART = 4096  # visits filtered at a time
SKIPPED = "a visit that lacks a covariate was left out"


def predict(population: Population, visits: Frame, hindsight: bool) -> Frame:
    """Each visit's time shift and latent time."""
    panel, predictors = population.columns.panel(visits), population.columns.predictors
    (mean, sd), measures, flags = _time_shifts(population, panel, hindsight)
    shift = {"": mean, "_lower": mean - Z_95 * sd, "_upper": mean + Z_95 * sd}
    scores = {f"time_shift{end}": value for end, value in shift.items()}
    scores |= {f"latent_time{end}": value + panel.years for end, value in shift.items()}
    reasons = dict(
        zip([f"{name} is missing" for name in predictors], np.isnan(panel.matrix(predictors)).T, strict=True)
    )
    return panel.scores(scores, measures=measures, reasons=reasons, flags=flags)


def forecast(population: Population, visits: Frame, at: Frame, levels: dict[str, float]) -> Frame:
    """A row for each row of `at` and each outcome, given the person's `visits` up to that time."""
    columns = population.columns
    panel = columns.panel(visits)
    complete = columns.complete(panel)
    cohort = columns.cohort(panel, complete)
    future = Panel.of(columns_of(at, KEYS, columns.covariates), columns.covariates)
    last = panel.rows_before(future)
    known = np.append(panel.seen(complete[:, None])[:, 0], False)[last]
    covariates = future.matrix(columns.covariates)
    held = _last_known(panel, columns.covariates)[last[known]]
    covariates[known] = np.where(np.isnan(covariates[known]), held, covariates[known])

    after = np.cumsum(complete)[last[known]] - 1
    predicted = moments_after(population, cohort, after, future.years[known], with_intercept(covariates[known]))
    quantiles = np.full((len(levels), len(columns.scales), len(future)), np.nan)
    for k, scale in enumerate(columns.scales.values()):
        mean, sd = predicted[:, :, k]
        quantiles[:, k, known] = scale.to_values(mean + scale.sign * np.outer(ndtri(list(levels.values())), sd))

    measures, flags = (
        {text: np.append(mask, False)[last] for text, mask in masks.items()}
        for masks in _evidence(population, panel, cohort, complete, hindsight=False)
    )
    names = ["years", *columns.covariates]
    for text, mask in _unlike(names, population.unusual(names, np.column_stack([future.years, covariates]))).items():
        flags[text] = flags[text] | mask
    reasons = {"the person has no visit with every covariate up to this time": ~known}
    wide = {f"{band} {k}": row for band, rows in zip(levels, quantiles, strict=True) for k, row in enumerate(rows)}
    table = pl.DataFrame(future.scores(wide, measures=measures, reasons=reasons, flags=flags))
    long = table.select(*KEYS, "measures", "flags", "reason")[np.repeat(np.arange(len(future)), len(columns.scales))]
    bands = [pl.Series(band, table.select(starts_with(f"{band} ")).to_numpy().ravel()) for band in levels]
    outcome = pl.Series("outcome", columns.outcomes * len(future), dtype=pl.String)
    return like(long.select(KEYS).hstack([outcome, *bands]).hstack(long.drop(KEYS)), at)


def moments_after(population: Population, cohort: Cohort, after: Ints, years: Floats, design: Floats) -> Floats:
    """The (2, queries, outcomes) mean and SD of new scores, each given a person's rows up to the one in `after`."""
    joined, queries = cohort.with_queries(after, years, design)
    predicted = np.empty((2, *joined.values.shape))
    for rows, part in joined.parts(PART):
        predicted[:, rows] = mixture(run_filter(part, population.draws, population.effects, predict=True).predicted)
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


def _time_shifts(population: Population, panel: Panel, hindsight: bool) -> tuple[Floats, Masks, Masks]:
    """The (2, rows) mean and SD of the time shift, then each row's measures and flags."""
    complete = population.columns.complete(panel)
    cohort = population.columns.cohort(panel, complete)
    filtered, moments = np.empty((2, len(cohort.person))), np.full((2, len(panel)), np.nan)
    for rows, part in cohort.parts(PART):
        filtered[:, rows] = mixture(run_filter(part, population.draws, population.effects).shift)
    moments[:, complete] = filtered[:, np.cumsum(complete)[panel.horizon(hindsight)[complete]] - 1]
    return moments, *_evidence(population, panel, cohort, complete, hindsight)


def _evidence(
    population: Population, panel: Panel, cohort: Cohort, complete: Bools, hindsight: bool
) -> tuple[Masks, Masks]:
    """The measures and the flags of each row, from the visits within its horizon."""
    outcomes, others = population.columns.outcomes, ["years", *population.columns.predictors]
    observed, unusual = np.zeros((2, len(panel), len(outcomes)), dtype=bool)
    observed[complete], unusual[complete] = cohort.observed, population.unusual(outcomes, cohort.values)
    unusual = np.column_stack([unusual, population.unusual(others, panel.matrix(others)) & complete[:, None]])
    flags = _unlike(outcomes + others, panel.seen(unusual, hindsight))
    flags[SKIPPED] = panel.seen(~complete[:, None], hindsight)[:, 0]
    return dict(zip(outcomes, panel.seen(observed, hindsight).T, strict=True)), flags


def _unlike(names: list[str], unusual: Bools) -> Masks:
    return {f"{name} is unlike the training data": mask for name, mask in zip(names, unusual.T, strict=True)}


def _last_known(panel: Panel, names: list[str]) -> Floats:
    """At each row, the person's latest value of each column; the mean, where visits at one time differ."""
    result, time = np.empty((len(panel), len(names))), panel.horizon()
    for position, column in enumerate(panel.matrix(names).T):
        means = pl.DataFrame({"value": column, "time": time, "person": panel.person}, nan_to_null=True)
        means = means.with_columns(pl.col("value").mean().over("time"))
        result[:, position] = means.select(pl.col("value").forward_fill().over("person")).to_series()
    return result
