"""Independent jobs, such as chains, folds and shards."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import cache
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController


def run_jobs[Result](function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]) -> list[Result]:
    """`function` of each job's arguments, in order.

    The jobs run on this machine's cores, or on a cluster's under `joblib.parallel_config(backend="dask")`. So each
    must bring its own seed, and change nothing that it is given.
    """
    jobs = list(jobs)
    if len(jobs) < 2:
        return [function(*job) for job in jobs]
    parallel = Parallel(n_jobs=-1, prefer="threads", batch_size=1)
    results = [parcel.content for parcel in parallel(delayed(_run)(_Parcel((function, job))) for job in jobs)]
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def one_thread() -> AbstractContextManager[object]:
    """Leaves the cores to the jobs, and keeps a fit's sums in one order whatever their number."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1)
    return limit


@cache  # finding the pools takes longer than a small fit
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class _Parcel:
    """What may travel to or from a worker. It shows nothing of itself, since a cluster logs what it handles."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays arrive as views of a network buffer, unaligned or read-only, which compiled code refuses.
        self.content = deepcopy(state["content"])


def _run(job: _Parcel) -> _Parcel:
    function, arguments = job.content
    try:
        return _Parcel(function(*arguments))
    except Exception as error:  # a worker would log it, and it may quote data
        return _Parcel(error)
