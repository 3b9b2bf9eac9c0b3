"""Independent jobs, such as chains, folds and shards."""

from collections.abc import Callable, Iterable
from typing import Any

from joblib import Parallel, delayed


def spread[Result](function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]) -> list[Result]:
    """`function` of each job's arguments, in order.

    The jobs run on this machine's cores, or on a cluster's under `joblib.parallel_config(backend="dask")`. So each
    must bring its own seed, and change nothing that it is given.
    """
    jobs = list(jobs)
    if len(jobs) < 2:
        return [function(*job) for job in jobs]
    results: list[Result] = Parallel(n_jobs=-1, prefer="threads", batch_size=1)(delayed(function)(*job) for job in jobs)
    return results
