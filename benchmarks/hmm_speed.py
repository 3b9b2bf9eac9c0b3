"""The HMM's speed on one thread, in CPU seconds, after compilation."""

import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from hmm_reference import FEATURES, composed, study, workload
from hmmlearn.hmm import GaussianHMM
from reference import parser_with_reference
from threadpoolctl import threadpool_limits

from nigra.models import ProgressiveHMM
from nigra.models.hmm.em import Shape, climb
from nigra.models.hmm.search import Search, one_state

ITERATIONS, REPEATS = 20, 5


def seconds(work: Callable[[], object]) -> float:
    began = process_time()
    work()
    return process_time() - began


def iteration(reference: Path) -> None:
    """Whole iterations, E-step and M-step, each from its own k-means start. The two take turns."""
    visits = workload(reference)
    model = ProgressiveHMM(FEATURES, num_states=1).fit(visits)
    data, shape = model._reader.read(model._reader.panel(visits)).data, Shape()
    start = Search(data, shape, np.random.default_rng(0)).start(one_state(data, np.array([1]), shape), 8)
    # Ours counts the E-step that judges its last M-step as one more.
    our_run = partial(climb, start.parameters, data, start.posterior.weights, shape, ITERATIONS + 1, 0)
    assert len(our_run().trace) == ITERATIONS + 1
    for implementation in "log", "scaling":
        # Its monitor keeps the n_iter of the constructor, whatever is set later.
        peer = GaussianHMM(8, "full", n_iter=ITERATIONS, tol=-np.inf, random_state=0, implementation=implementation)
        their_run = partial(peer.fit, data.evidence.points, np.diff(data.starts))
        their_run().set_params(init_params="")
        times = [(seconds(our_run), seconds(their_run)) for _ in range(REPEATS)]
        assert peer.monitor_.iter == ITERATIONS
        ours, theirs = 1000 * np.median(times, axis=0) / ITERATIONS
        print(f"Ours {ours:.2f} ms, hmmlearn's {implementation} {theirs:.0f} ms: {theirs / ours:.0f} times as fast.")


def fits(reference: Path) -> None:
    visits, cohort = workload(reference), study(3, people=520)
    composed().set_params(num_states=2).fit(cohort)
    alone, model = ProgressiveHMM(FEATURES), composed()
    print(f"Step 2 with its intervals, {len(visits)} visits: {seconds(lambda: alone.fit(visits)):.1f} s.")
    taken = seconds(lambda: model.contrast.fit(cohort))
    print(f"Step 1, {len(cohort)} visits by {len(model.features)} measures: {taken:.1f} s.")
    print(f"Both steps: {seconds(lambda: model.fit(cohort)):.1f} s.")
    patients = cohort.filter(cohort="patient")
    copies = range(-(-1_000_000 // len(patients)))
    many = pl.concat(patients.with_columns(pl.col("participant_id") + f"-{copy}") for copy in copies).head(1_000_000)
    print(f"Scoring a million visits with both steps: {seconds(lambda: model.predict(many)):.1f} s.")


def scale(reference: Path) -> None:
    for people in 300, 3000, 10_000, 30_000:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(fit_alone, workload(reference, people)).result())


def fit_alone(visits: pl.DataFrame) -> str:
    ProgressiveHMM(FEATURES, num_states=2).fit(visits.head(500))
    model = ProgressiveHMM(FEATURES)
    taken, peak = seconds(lambda: model.fit(visits)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{model.metrics()['people']:.0f} people: {taken:.1f} s, and the process peaks at {peak:.0f} MB."


if __name__ == "__main__":
    measures, parser = {"iteration": iteration, "fits": fits, "scale": scale}, parser_with_reference(__doc__)
    parser.add_argument("measure", choices=measures)
    options = parser.parse_args()
    with threadpool_limits(1):
        measures[options.measure](options.reference)
