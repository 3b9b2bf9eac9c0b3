"""Over many cohorts of 128 drawn from Model 3: how often 95% intervals hold the truth, and what the search finds."""

from collections import Counter

import numpy as np
import polars as pl
from irt_reference import workload
from reference import parser_with_reference

from nigra.models import IRTLED
from nigra.models.irt.dose_curve import PAPER_MODELS


def covered(model: IRTLED, visits: pl.DataFrame) -> pl.DataFrame:
    """Whether each parameter's interval holds the truth (no interval is a miss), and the share of severities."""
    truth = IRTLED.published().summary().select("parameter", truth="estimate")
    holds = pl.col("truth").is_between("lower", pl.col("upper").fill_null(np.inf)).fill_null(False)
    kind = pl.when(pl.col("parameter").str.contains("updrs")).then(pl.lit("items")).otherwise(pl.lit("dose"))
    rows = truth.join(model.summary(), "parameter", "left").select("parameter", kind=kind, covered=holds.cast(float))
    exams = visits.filter(ledd=0)
    scores = model.predict(exams)
    shares = [
        exams[f"true_{name}"].is_between(scores[f"{name}_severity_lower"], scores[f"{name}_severity_upper"]).mean()
        for name in model.dimensions_
    ]
    return pl.concat([rows, pl.DataFrame({"parameter": [*model.dimensions_], "kind": "severity", "covered": shares})])


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    wanted = {(effect.target, effect.covariate) for effect in PAPER_MODELS[3]}
    tables, found, converged = [], [], 0
    for seed in range(options.seeds):
        visits = workload(options.reference, seed=seed)
        model = IRTLED().fit(visits)
        converged += model.converged_
        tables.append(covered(model, visits))
        effects = IRTLED(dose_model="search").fit(visits).dose_.curve.effects
        found.append({(effect.target, effect.covariate) for effect in effects})
    table, percent = pl.concat(tables), (pl.col("covered").mean() * 100).round(1)
    parameters = table.filter(pl.col("kind") != "severity")
    print(f"{converged} of {options.seeds} fits converged. All parameters: {parameters.select(percent).item()}%.")
    print(dict(parameters.group_by("kind").agg(percent).rows()))
    print(dict(table.group_by("parameter").agg(percent).sort("covered").rows()))
    exact, among = sum(each == wanted for each in found), sum(each >= wanted for each in found)
    print(f"The search finds Model 3's four covariates, in either form, in {among}, and no other in {exact} of those.")
    print(dict(Counter(f"{target}[{name}]" for each in found for target, name in each).most_common()))


if __name__ == "__main__":
    main()
