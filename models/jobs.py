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
    sealed = (delayed(_Sealed(function, job))() for job in jobs)
    results: list[Result] = Parallel(n_jobs=-1, prefer="threads", batch_size=1)(sealed)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


class _Sealed:
    """A job that shows no arguments and returns its error, since a cluster would log both, and both may hold data."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments
        self.__name__ = function.__name__ if hasattr(function, "__name__") else "job"

    def __call__(self) -> Any:
        try:
            return self._function(*self._arguments)
        except Exception as error:
            return error
