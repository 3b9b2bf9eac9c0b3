"""CPU seconds and peak memory of the Forecaster, on the LTJMM's eight-outcome workload. Compilation is not counted."""

import resource
import runpy
from time import process_time

import polars as pl
from forecast_cohorts import ltjmm_truth
from reference import parser_with_reference


def megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("verb", choices=["fit", "predict"])
    parser.add_argument("people", type=int)
    options = parser.parse_args()
    study = ltjmm_truth(options.reference)
    model = study.forecaster().fit(study.visits.head(1000))
    visits = pl.from_pandas(runpy.run_path(str(options.reference / "workloads.py"))["ltjmm"](options.people))
    began, before = process_time(), megabytes()
    getattr(model, options.verb)(visits)
    seconds = process_time() - began
    print(f"{options.verb} of {visits.height:,} visits: {seconds:.1f} s, peak {before:.0f} to {megabytes():.0f} MB.")


if __name__ == "__main__":
    main()
