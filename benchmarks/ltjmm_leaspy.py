"""The LTJMM against Leaspy's logistic model on pbcseq: CPU seconds to fit, and to score people who were held out.

Leaspy gets 2 sources and 5,000 iterations, half of its default. Neither side's import or compilation is counted.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from time import process_time

import polars as pl
from forecast_cohorts import Study, pbcseq
from reference import parser_with_reference

from nigra.models import LTJMM

REPEATS = 100  # of our scoring, which is too quick to time once


def run_leaspy(
    python: Path, study: Study, training: pl.DataFrame, new: pl.DataFrame, at: pl.DataFrame
) -> tuple[dict[str, float], pl.DataFrame]:
    """Its CPU seconds, and `at` with its forecasts. Its outcomes must rise from 0 to 1, against age."""
    scaled, restored = [], []
    for name in study.outcomes:
        best, worst = sorted([training[name].min(), training[name].max()], reverse=name in study.falling)
        scaled.append(((pl.col(name) - best) / (worst - best)).clip(0.01, 0.99))
        restored.append(pl.col(name) * (worst - best) + best)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.csv") for name in ("training", "new", "at")]
        for visits, path in zip((training, new, at), paths, strict=True):
            visits.select(*scaled, ID="participant_id", TIME=pl.col("age") + pl.col("years")).write_csv(path)
        command = [python.absolute(), Path(__file__).resolve().with_name("ltjmm_leaspy_peer.py"), *paths]
        output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, forecasts = json.loads(output.splitlines()[-1])
    return seconds, at.with_columns(pl.DataFrame(forecasts, study.outcomes, orient="row").select(restored))


def time_ours(study: Study, training: pl.DataFrame, new: pl.DataFrame) -> tuple[float, float]:
    model = LTJMM(study.outcomes, lower_is_worse=study.falling, covariates=["age"], variance_covariates=["age"])
    began = process_time()
    model.fit(training).predict(new)
    print(f"Our first fit and score, with imports: {process_time() - began:.1f} s.")
    began = process_time()
    model.fit(training)
    fitted = process_time()
    for _ in range(REPEATS):
        model.predict(new)
    print(model.convergence_)
    return fitted - began, (process_time() - fitted) / REPEATS


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("python", type=Path, help="an interpreter that has Leaspy")
    options = parser.parse_args()
    study = pbcseq(options.reference)
    visits, held_out = study.visits, pl.col("participant_id") % 5 == 0
    training, new = visits.filter(~held_out), visits.filter(held_out)
    fit, score = time_ours(study, training, new)
    theirs, _ = run_leaspy(options.python, study, training, new, new)
    their_fit, people = theirs.pop("fit"), new["participant_id"].n_unique()
    print(f"Fit: ours {fit:.2f} s, Leaspy {their_fit:.1f} s: {their_fit / fit:.1f} times as fast.")
    for method, seconds in theirs.items():
        print(
            f"Scoring {people} people: ours {1000 * score:.2f} ms, Leaspy's {method} {seconds:.2f} s: "
            f"{seconds / score:,.0f} times as fast."
        )


if __name__ == "__main__":
    main()
