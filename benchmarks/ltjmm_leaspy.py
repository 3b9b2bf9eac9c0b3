"""The LTJMM against Leaspy's logistic model on pbcseq: CPU seconds to fit, and to score people who were held out.

Leaspy gets 2 sources and 5,000 iterations, half of its default. Neither side's import or compilation is counted.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from time import process_time

import polars as pl
from reference import parser_with_reference

from nigra.models import LTJMM

OUTCOMES, FALLING = ["bili", "albumin", "protime", "platelet"], ["albumin", "platelet"]
REPEATS = 100  # of our scoring, which is too quick to time once


def read(reference: Path) -> pl.DataFrame:
    visits = pl.read_csv(reference / "data/public/pbcseq.csv", infer_schema_length=None)
    visits = visits.with_columns(pl.col("bili", "protime").log(), years=pl.col("day") / 365.25)
    return visits.select("years", "age", *OUTCOMES, participant_id="id")


def time_leaspy(python: Path, training: pl.DataFrame, new: pl.DataFrame) -> dict[str, float]:
    """Its outcomes must rise from 0 to 1, against age."""
    scaled = []
    for name in OUTCOMES:
        share = ((pl.col(name) - training[name].min()) / (training[name].max() - training[name].min())).clip(0.01, 0.99)
        scaled.append((1 - share if name in FALLING else share).alias(name))
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "training.csv"), Path(folder, "new.csv")
        for visits, path in zip((training, new), paths, strict=True):
            visits.select(*scaled, ID="participant_id", TIME=pl.col("age") + pl.col("years")).write_csv(path)
        command = [python, Path(__file__).resolve().with_name("ltjmm_leaspy_peer.py"), *paths]
        output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def time_ours(training: pl.DataFrame, new: pl.DataFrame) -> tuple[float, float]:
    model = LTJMM(OUTCOMES, lower_is_worse=FALLING, covariates=["age"], variance_covariates=["age"])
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
    visits, held_out = read(options.reference), pl.col("participant_id") % 5 == 0
    training, new = visits.filter(~held_out), visits.filter(held_out)
    fit, score = time_ours(training, new)
    theirs = time_leaspy(options.python.absolute(), training, new)
    their_fit, people = theirs.pop("fit"), new["participant_id"].n_unique()
    print(f"Fit: ours {fit:.2f} s, Leaspy {their_fit:.1f} s: {their_fit / fit:.1f} times as fast.")
    for method, seconds in theirs.items():
        print(
            f"Scoring {people} people: ours {1000 * score:.2f} ms, Leaspy's {method} {seconds:.2f} s: "
            f"{seconds / score:,.0f} times as fast."
        )


if __name__ == "__main__":
    main()
