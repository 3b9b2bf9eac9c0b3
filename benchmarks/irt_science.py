"""The graded response model against mirt on the Science data, at mirt's default tolerance and at tighter ones."""

from pathlib import Path

import numpy as np
import polars as pl
from irt_reference import item_log_likelihood, mirt_items, our_items, run_r
from reference import parser_with_reference

from nigra.models import GradedResponse

TOLERANCES = (1e-4, 1e-6, 1e-9)  # mirt's default is 1e-4


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("rscript", type=Path, help="an Rscript that has mirt")
    options = parser.parse_args()
    exams = pl.read_csv(options.reference / "data/public/science.csv").drop("id")
    fits = {"Ours": our_items(GradedResponse(exams.columns).fit(exams))}
    for tolerance in TOLERANCES:
        fits[f"mirt at {tolerance:g}"] = mirt_items(run_r(options.rscript, "items", exams, 1, tolerance), exams.columns)
    for name, items in fits.items():
        gap = np.abs(np.subtract([*items.values()], [*fits["Ours"].values()])).max()
        print(
            f"{name}: exact log-likelihood {item_log_likelihood(items, exams):.6f}, "
            f"Future {np.round(items['Future'], 5)}, at most {gap:.6f} from ours."
        )


if __name__ == "__main__":
    main()
