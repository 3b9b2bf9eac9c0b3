"""Whether planned trials reach their power and keep their level, and whether the planner's intervals hold.

python benchmarks/trial.py {power,intervals}
"""

import argparse

import numpy as np
import polars as pl
import trial_simulation as simulation

from nigra.errors import UnsupportedDataError
from nigra.models.trial import Design, plan_trial

CHOICES = {"enrich": ["stage=0.."], "adjust_for": simulation.MEASURES}
TRIALS, COHORTS = 20_000, 200


def pool_for(random, row, weights, count):
    least = -np.inf if row["population"] == "everyone" else 0
    return simulation.screened(random, count, least, weights if row["adjusted"] else None)


def power():
    """Plans from a cohort so large that their inputs are all but known."""
    random, visits = np.random.default_rng(1), simulation.cohort(0, 60_000)
    for dropout in (0, 0.2):
        design = Design(dropout=dropout)
        plan, times = plan_trial(visits, "outcome", design, **CHOICES), np.array(design.visits)
        for row in plan.table.iter_rows(named=True):
            pool, size = pool_for(random, row, plan.weights, 1_000_000), row["per_arm"]
            few = simulation.trials(random, pool, 3, size, times, design.slowing, dropout)
            theirs = [simulation.by_statsmodels(*trial, times) for trial in zip(*few, strict=True)]
            yield {
                "dropout": dropout,
                **{name: row[name] for name in ("population", "adjusted", "per_arm")},
                "power": simulation.significant(random, pool, TRIALS, size, design, design.slowing),
                "false_positives": simulation.significant(random, pool, TRIALS, size, design, 0),
                "z_from_statsmodels": np.abs(simulation.analyse(*few, times) - theirs).max(),
            }


def true_size(pool, design):
    """From the moments of people's true lines, given the score if there is one."""
    spread = np.cov(pool.T)
    if pool.shape[1] > 2:
        spread = spread[:2, :2] - np.outer(spread[2, :2], spread[2, :2]) / spread[2, 2]
    return design.per_arm(design.effect_size(pool[:, 1].mean(), design.slope_variance(spread, simulation.NOISE_SD**2)))


def intervals():
    """Plans from cohorts of a real study's size."""
    random, design, rows = np.random.default_rng(1), Design(), []
    for seed in range(COHORTS):
        visits = simulation.cohort(seed, 400)
        plan = plan_trial(visits, "outcome", design, **CHOICES)
        for row in plan.table.iter_rows(named=True):
            truth = true_size(pool_for(random, row, plan.weights, 200_000), design)
            rows.append(row | {"truth": truth})
        junk = plan_trial(visits, "outcome", design, adjust_for=simulation.JUNK).table.row(1, named=True)
        rows.append(junk | {"population": "everyone, by junk", "truth": rows[-4]["truth"]})
    yield from (
        pl.DataFrame(rows)
        .group_by("population", "adjusted", maintain_order=True)
        .agg(
            covered=pl.col("truth").is_between("per_arm_lower", "per_arm_upper").mean(),
            median_ratio=(pl.col("per_arm") / pl.col("truth")).median(),
            variance_left=pl.mean("variance_left"),
        )
        .iter_rows(named=True)
    )
    sized = 0
    for seed in range(COHORTS):
        flat = simulation.cohort(seed, 400).with_columns(pl.col("outcome") - simulation.SLOPE * pl.col("years"))
        try:
            sized += plan_trial(flat, "outcome", design).table.height
        except UnsupportedDataError:
            continue
    yield {"cohorts_with_no_progression": COHORTS, "given_a_size": sized}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["power", "intervals"])
    for result in {"power": power, "intervals": intervals}[parser.parse_args().check]():
        print(
            *(f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in result.items()),
            flush=True,
        )
