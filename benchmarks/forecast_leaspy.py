"""The Forecaster against Leaspy on pbcseq: every later visit from a person's first two, in five folds."""

from pathlib import Path

import numpy as np
import polars as pl
from forecast_cohorts import errors, pbcseq
from ltjmm_leaspy import run_leaspy
from reference import parser_with_reference

from nigra.models.evaluation import backtest

KEYS = ["participant_id", "years", "outcome"]


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("python", type=Path, help="an interpreter that has Leaspy")
    options = parser.parse_args()
    study, is_shown, tables = pbcseq(options.reference), pl.int_range(pl.len()).over("participant_id") < 2, []
    for fold, (training, test) in enumerate(study.folds()):
        ours = backtest(study.forecaster().fit(training), training, test, shown=[2]).filter(method="model")
        later = test.filter(~is_shown)
        shown = test.filter(is_shown).join(later, "participant_id", "semi")
        _, theirs = run_leaspy(options.python, study, training, shown, later)
        theirs = theirs.unpivot(study.outcomes, index=KEYS[:2], variable_name="outcome", value_name="median")
        theirs = ours.drop("median").join(theirs, KEYS).with_columns(method=pl.lit("Leaspy"))
        tables.append(pl.concat([ours, theirs], how="diagonal"))
        print("Fold {}: ours {:.4f}, Leaspy {:.4f}".format(fold, *errors(tables[-1], "model", "Leaspy")), flush=True)

    forecasts = pl.concat(tables)
    error, their_error, (resampled, their_resampled) = errors(forecasts, "model", "Leaspy")
    low, high = np.quantile(resampled - their_resampled, [0.025, 0.975])
    least, most = np.quantile(1 - resampled / their_resampled, [0.025, 0.975])
    ours = forecasts.filter(method="model")
    covered = ours.group_by("outcome").agg(pl.col("observed").is_between("lower", "upper").mean()).sort("outcome")
    print(
        f"{ours['participant_id'].n_unique()} people, {ours.height} values: ours {error:.4f}, Leaspy {their_error:.4f}."
    )
    print(f"Difference {error - their_error:.4f} (95% interval {low:.4f} to {high:.4f}).")
    print(f"Ours is {1 - error / their_error:.1%} lower ({least:.1%} to {most:.1%}).")
    print(
        f"Coverage {covered['observed'].mean():.1%}:",
        ", ".join(f"{name} {share:.1%}" for name, share in covered.rows()),
    )


if __name__ == "__main__":
    main()
