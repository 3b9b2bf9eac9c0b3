"""IRT-LED against R: the item fit against mirt, and the dose fit against nlme, all with standard errors.

Both sides fit the same model to the same rows, warm and on one thread, in CPU seconds. So the items have free
thresholds and no prior, and the dose model takes the severities' posterior means as known. R keeps its defaults.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from subprocess import CalledProcessError
from time import process_time

import numpy as np
import polars as pl
from irt_reference import dose_log_likelihood, item_log_likelihood, mirt_items, our_items, run_r, workload
from reference import parser_with_reference
from threadpoolctl import threadpool_limits

from nigra.models import IRTLED, GradedResponse
from nigra.models.irt.dose_curve import PAPER_MODELS
from nigra.models.irt.dose_fit import fit_doses
from nigra.models.irt.exams import NONTREMOR_ITEMS, TREMOR_ITEMS
from nigra.models.irt.history import History
from nigra.models.irt.training import Cohort


def seconds(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        began = process_time()
        work()
        return process_time() - began

    work()
    return median(once() for _ in range(repeats))


def report(what: str, peer: str, times: tuple[float, float], likelihoods: tuple[float, float]) -> None:
    print(
        f"  {what}: ours {times[0]:.4f} s, {peer} {times[1]:.3f} s: {times[1] / times[0]:.1f} times as fast. "
        f"Exact log-likelihood {likelihoods[0]:.4f}, {likelihoods[0] - likelihoods[1]:+.4f} on {peer}'s.",
        flush=True,
    )


def compare_items(rscript: Path, what: str, exams: pl.DataFrame, repeats: int) -> None:
    model = GradedResponse(exams.columns, tie_pair=False)
    theirs = run_r(rscript, "items", exams, repeats)
    ours = seconds(lambda: model.fit(exams).summary(), 3 * repeats)
    fits = our_items(model), mirt_items(theirs, exams.columns)
    report(what, "mirt", (ours, theirs["seconds"]), tuple(item_log_likelihood(fit, exams) for fit in fits))
    print(f"    {model.convergence_}")


def compare_doses(rscript: Path, visits: pl.DataFrame, repeats: int) -> None:
    history = History.of(visits, dict.fromkeys([*TREMOR_ITEMS, *NONTREMOR_ITEMS]), [])
    courses, _ = Cohort.of(history, []).courses(IRTLED().fit(visits).dimensions_)
    courses = replace(courses, covariates=replace(courses.covariates, severity_sds=np.zeros((len(courses), 2))))
    person = np.arange(len(courses)).repeat(np.diff(courses.starts))
    facts = {name: courses.covariates.values[name][person] for name in ("age", "nontremor", "tremor")}
    doses = pl.DataFrame({"person": person, "months": courses.months, "ledd": courses.doses, **facts})
    ours = seconds(lambda: fit_doses(PAPER_MODELS[3], courses).estimates(), 3 * repeats)
    fit = fit_doses(PAPER_MODELS[3], courses)
    try:
        theirs = run_r(rscript, "doses", doses, repeats)
    except CalledProcessError:
        print(f"  Model 3: ours {ours:.4f} s, and nlme stopped with an error. {fit.verdict()}")
        return
    fits = {row.parameter: row.estimate for row in fit.estimates()}, theirs
    report("Model 3", "nlme", (ours, theirs["seconds"]), tuple(dose_log_likelihood(each, doses) for each in fits))
    print(f"    {fit.verdict()} By its own quadrature the log-likelihood is {-fit.objective / 2:.4f}.")


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("rscript", type=Path, help="an Rscript that has mirt and nlme")
    parser.add_argument("--people", type=int, nargs="+", default=[128, 10_000])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for people in options.people:
        visits, repeats = workload(options.reference, people, options.seed), 5 if people < 1000 else 1
        print(f"{people:,} people")
        with threadpool_limits(1):
            for what, items in (("Non-tremor items", NONTREMOR_ITEMS), ("Tremor items", TREMOR_ITEMS)):
                compare_items(options.rscript, what, visits.filter(ledd=0).select(items), repeats)
            compare_doses(options.rscript, visits, repeats)


if __name__ == "__main__":
    main()
