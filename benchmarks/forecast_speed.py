"""CPU seconds and peak memory of the Forecaster, on the LTJMM's eight-outcome workload. Compilation is not counted."""

import resource
import runpy
from time import process_time

import polars as pl
from forecast_cohorts import ltjmm_truth
from reference import parser_with_reference


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("verb", choices=["fit", "predict"])
    parser.add_argument("people", type=int)
    options = parser.parse_args()
    study = ltjmm_truth(options.reference)
    model = study.forecaster().fit(study.visits.head(1000))
    visits = pl.from_pandas(runpy.run_path(str(options.reference / "workloads.py"))["ltjmm"](options.people))
    began = process_time()
    getattr(model, options.verb)(visits)
    seconds, peak = process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{options.verb} of {visits.height:,} visits: {seconds:.1f} s, {peak:.0f} MB in all. {model.convergence_}")


if __name__ == "__main__":
    main()
