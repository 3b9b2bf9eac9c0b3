"""The Forecaster beside the last value, a linear mixed model and LTJMM-H, in five folds of each cohort.

Each line is of a number of visits shown: our error and coverage, then by how much each rival's error is higher.
"""

import numpy as np
import polars as pl
from forecast_cohorts import STUDIES, Study, errors
from reference import parser_with_reference

from nigra.models import LTJMM
from nigra.models.evaluation import backtest

SHOWN = (1, 2, 4)
RIVALS = ("last value", "mixed model", "LTJMM-H")


def forecasts(study: Study) -> pl.DataFrame:
    settings = {
        "lower_is_worse": study.falling,
        "covariates": study.covariates,
        "variance_covariates": study.covariates,
    }
    tables = []
    for training, test in study.folds():
        ours, rival = (
            study.forecaster().fit(training),
            LTJMM(study.outcomes, **settings, method="laplace").fit(training),
        )
        for model in (ours, rival):
            if not model.converged_:
                print(type(model).__name__, model.convergence_)
        for shown in SHOWN:
            theirs = (
                backtest(rival, training, test, [shown]).filter(method="model").with_columns(method=pl.lit(RIVALS[-1]))
            )
            tables.append(pl.concat([backtest(ours, training, test, [shown]), theirs]).with_columns(shown=shown))
    return pl.concat(tables)


def line(table: pl.DataFrame) -> str:
    covered = (
        table.filter(method="model").group_by("outcome").agg(pl.col("observed").is_between("lower", "upper").mean())
    )
    cells = []
    for rival in RIVALS:
        error, their_error, (ours, theirs) = errors(table, "model", rival)
        low, high = 100 * np.quantile(theirs / ours - 1, [0.025, 0.975])
        cells.append(f"{100 * (their_error / error - 1):+.1f} ({low:+.1f} to {high:+.1f})")
    return " | ".join([f"{error:.3f}", f"{covered['observed'].mean():.1%}", *cells])


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("cohorts", nargs="*", choices=list(STUDIES), help="all of them, if none is named")
    options = parser.parse_args()
    print("| Cohort | Shown | Error | Coverage |", " | ".join(RIVALS), "|")
    for name in options.cohorts or STUDIES:
        table = forecasts(STUDIES[name](options.reference))
        for shown in SHOWN:
            print(f"| {name} | {shown} | {line(table.filter(shown=shown))} |", flush=True)


if __name__ == "__main__":
    main()
