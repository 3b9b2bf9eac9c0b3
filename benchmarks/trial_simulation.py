"""Simulated cohorts and trials, and their analysis by maximum likelihood. It shares no code with the planner."""

import numpy as np
import polars as pl
from scipy.stats import norm

SLOPE, NOISE_SD = 4.0, 6.0
JUNK = [f"junk_{number}" for number in range(6)]
MEASURES = ["outcome", "stage", "marker", *JUNK]


def people(random, count):
    """Each person's true line. The slope depends on the level and on a marker, and is skewed."""
    level, marker = random.normal(size=(2, count))
    slope = SLOPE + 1.5 * level + 2 * marker + (random.gamma(4, size=count) - 4) * 1.5
    return {"level": 30 + 9 * level, "slope": slope, "marker": marker}


def examine(random, truth, years=0.0):
    """An exam. Its stage holds the outcome's noise too, so selection by it regresses to the mean."""
    count = len(truth["level"])
    outcome = truth["level"] + truth["slope"] * years + NOISE_SD * random.normal(size=count)
    exam = {"outcome": outcome, "stage": (outcome - 30) / 10 + 0.3 * truth["marker"], "marker": truth["marker"]}
    return exam | {name: random.normal(size=count) for name in JUNK}


def cohort(seed, count):
    """Four years of an observational study, in which visits come off time and some are missed."""
    random = np.random.default_rng(seed)
    truth, leaves = people(random, count), random.exponential(12, count)
    visits = []
    for due in np.arange(0, 4.1, 0.25):
        years = (due > 0) * (due + random.uniform(-0.06, 0.06, count))
        rows = pl.DataFrame({"participant_id": range(count), "years": years} | examine(random, truth, years))
        visits.append(rows.filter((due == 0) | ((random.random(count) > 0.2) & (years < leaves))))
    return pl.concat(visits)


def score(exam, weights):
    return sum(weight * ((exam[name] - mean) / sd).clip(-4, 4) for name, mean, sd, weight in weights.rows())


def screened(random, count, least_stage, weights):
    """The true level and slope of those who pass screening among `count` people, and their prognostic score."""
    truth = people(random, count)
    exam = examine(random, truth)
    columns = [truth["level"], truth["slope"], *([] if weights is None else [score(exam, weights)])]
    return np.column_stack(columns)[exam["stage"] >= least_stage]


def trials(random, pool, count, per_arm, times, slowing, dropout):
    """Values (trials, people, visits), covariates (trials, people, terms) and each person's number of visits."""
    drawn = pool[random.integers(len(pool), size=(count, 2 * per_arm))]
    arm = np.broadcast_to(np.arange(2 * per_arm) % 2, drawn.shape[:2])
    slope = drawn[..., 1] - arm * slowing * pool[:, 1].mean()
    values = drawn[..., :1] + slope[..., None] * times + NOISE_SD * random.normal(size=(*arm.shape, len(times)))
    visits = (random.random(arm.shape)[..., None] < (1 - dropout) ** times).sum(axis=2)
    return values, np.dstack([np.ones(arm.shape), arm, drawn[..., 2:]]), visits


def analyse(values, covariates, visits, times):
    """Each trial's z for the arms' difference in slope, by iterative generalised least squares, which is ML."""
    line, terms = np.vander(times, 2, increasing=True), covariates.shape[2]
    shapes = [line @ np.array(part) @ line.T for part in ([[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]])]
    shapes = np.array([*shapes, np.eye(len(times))])
    both = np.dstack([covariates, values])
    sums = {seen: (both * (visits == seen)[..., None]).mT @ both for seen in np.unique(visits)}
    variances = np.tile([0.0, 0, 0, 1], (len(values), 1))
    for _ in range(6):
        inverses = {seen: np.linalg.inv(np.tensordot(variances, shapes[:, :seen, :seen], 1)) for seen in sums}
        information, totals = 0, 0
        for seen, products in sums.items():
            weighted = line[:seen].T @ inverses[seen]
            information += np.einsum("tab,tcd->tacbd", weighted @ line[:seen], products[:, :terms, :terms])
            totals += weighted @ products[:, terms : terms + seen, :terms]
        covariance = np.linalg.inv(information.reshape(len(values), 2 * terms, -1))
        effects = (covariance @ totals.reshape(len(values), -1, 1)).reshape(len(values), 2, terms)
        information, totals = 0, 0
        for seen, products in sums.items():
            residual = np.dstack([-line[:seen] @ effects, np.broadcast_to(np.eye(seen), (len(values), seen, seen))])
            squares = residual @ products[:, : terms + seen, : terms + seen] @ residual.mT
            turned = inverses[seen][:, None] @ shapes[:, :seen, :seen]
            information += products[:, :1, :1] * np.einsum("taij,tbji->tab", turned, turned)
            totals += np.einsum("taij,tji->ta", turned, inverses[seen] @ squares)
        variances = np.linalg.solve(information, totals[..., None])[..., 0]
    return effects[:, 1, 1] / np.sqrt(covariance[:, terms + 1, terms + 1])


def significant(random, pool, count, per_arm, design, slowing):
    """The share of `count` trials with a significant two-sided test."""
    times, batch = np.array(design.visits), 250
    statistics = [
        analyse(*trials(random, pool, batch, per_arm, times, slowing, design.dropout), times)
        for _ in range(count // batch)
    ]
    return np.mean(np.abs(statistics) > norm.isf(design.alpha / 2))


def by_statsmodels(values, covariates, visits, times):
    """One trial's z."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    person, visit = np.nonzero(np.arange(len(times)) < visits[:, None])
    fixed = np.hstack([covariates[person], covariates[person] * times[visit, None]])
    model = MixedLM(values[person, visit], fixed, person, np.vander(times[visit], 2, increasing=True))
    return model.fit(reml=False).tvalues[covariates.shape[1] + 1]
