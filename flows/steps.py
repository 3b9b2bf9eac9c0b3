"""How a plain function becomes a Prefect task. Only paths and names may pass through one."""

import logging
import os
from collections.abc import Callable
from functools import wraps
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from nigra.errors import NigraError, UnavailableError, safe_message
from nigra.workspace import Workspace

log = logging.getLogger(__name__)

_SERVICES = ("distributed", "mlflow", "sqlalchemy", "sqlite3")  # their errors are of a server, a lock or a disk


def step[**P, R](function: Callable[P, R]) -> Task[P, R]:
    """A task whose result is not stored and whose errors quote no data, since Prefect keeps both in the clear."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if os.environ.get("NIGRA_DEBUG"):
                raise
            safe = _kind(error)(safe_message(error))
        raise safe

    return Task(guarded, cache_policy=NO_CACHE, persist_result=False)


def _kind(error: Exception) -> type[NigraError]:
    if isinstance(error, NigraError):
        return type(error)
    may_pass = isinstance(error, OSError | MemoryError) or type(error).__module__.partition(".")[0] in _SERVICES
    return UnavailableError if may_pass else NigraError


def patient[**P, R](task: Task[P, R], workspace: Workspace) -> Task[P, R]:
    """`task`, tried again after each of the workspace's `retry_seconds` if its fault may pass."""
    delays = list(workspace.settings.retry_seconds)
    return task.with_options(retries=len(delays), retry_delay_seconds=delays or 0, retry_condition_fn=_may_pass)


def _may_pass(_: Any, run: Any, state: State[Any]) -> bool:
    error = state.data
    if not isinstance(error, UnavailableError):
        return False
    log.info("Attempt %d failed: %s", run.run_count, error)
    return True


def log_plainly() -> None:
    """Log Nigra's progress, and a failure as its sentence alone. A scheduled run is a process with no other set-up."""
    logging.getLogger("nigra").setLevel(logging.INFO)
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    record.exc_info = None
    return True
