"""How often step 2's 95% intervals hold the truth, in cohorts drawn from a fitted model of three states."""

import numpy as np
import polars as pl

from nigra.models import ProgressiveHMM

COHORTS, PEOPLE, FEATURES = 30, 200, list("abcdef")


def three_states() -> ProgressiveHMM:
    rng, shape = np.random.default_rng(0), (600, 8)
    state = (rng.choice(3, shape[0], p=[0.6, 0.3, 0.1])[:, None] + (rng.random(shape) < 0.15).cumsum(axis=1)).clip(
        max=2
    )
    dose = np.sort(rng.uniform(-300, 900, shape)).clip(0)
    effects = rng.normal(-1, 1, (shape[0], 1, len(FEATURES))) * dose[..., None] / 1000
    values = rng.normal(state[..., None] * rng.uniform(1, 2, len(FEATURES)) + effects)
    person, years = np.indices(shape).reshape(2, -1)
    visits = pl.DataFrame(values.reshape(-1, len(FEATURES)), FEATURES)
    visits = visits.with_columns(participant_id=person, years=years, ledd=dose.ravel())
    return ProgressiveHMM(FEATURES, num_states=3).fit(visits)


def main() -> None:
    model = three_states()
    truth = model.summary().select("parameter", truth="estimate")
    for missing in (0, 0.1, 0.5):
        tables = []
        for seed in range(COHORTS):
            visits, rng = model.simulate(PEOPLE, seed=seed), np.random.default_rng([seed, 1])
            kept = (pl.when(pl.Series(rng.random(len(visits)) >= missing)).then(name) for name in FEATURES)
            tables.append(ProgressiveHMM(FEATURES, num_states=3).fit(visits.with_columns(kept)).summary())
        families = pl.concat(tables).join(truth, "parameter").group_by(pl.col("parameter").str.extract(r"^(\w+)"))
        covered = families.agg(pl.col("truth").is_between("lower", "upper").mean().round(3)).sort("parameter")
        print(f"{missing:.0%} of cells missing: {dict(covered.rows())}")


if __name__ == "__main__":
    main()
