"""Large batches, scored one after another in the background. A result is a file with no name in the workspace."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from time import monotonic
from typing import Literal

from polars.exceptions import PanicException
from pydantic import BaseModel, Field

from nigra.errors import NigraError, internal_fault
from nigra.serving.endpoint.bodies import Batch
from nigra.serving.scoring import Scores

log = logging.getLogger(__name__)

MAX_UNFINISHED, MAX_KEPT = 8, 100
KEPT_SECONDS = 24 * 3600
_SWEEP_SECONDS = 60


class Status(BaseModel):
    id: str
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    progress: float = Field(0, description="From 0 to 1")
    models: list[str] = Field(description="The champions when the job was submitted, which score all of it")
    visits: int | None = None
    batch_flags: list[str] = []
    error: str | None = None


@dataclass
class Job:
    status: Status
    batch: Batch
    scores: Scores | None = None
    expires: float = float("inf")


class _DeletedError(Exception):
    """Stops the scoring of a job that nobody wants any more."""


class Jobs:
    def __init__(self) -> None:
        self._lock = Lock()
        self._jobs: dict[str, Job] = {}
        self._queue: SimpleQueue[str | None] = SimpleQueue()

    def submit(self, batch: Batch) -> Job | None:
        """The new job, or None if there is no room for it."""
        with self._lock:
            num_unfinished = sum(job.status.state in ("waiting", "running") for job in self._jobs.values())
            if num_unfinished >= MAX_UNFINISHED or len(self._jobs) >= MAX_KEPT:
                batch.held.close()
                return None
            job = Job(Status(id=secrets.token_hex(16), models=list(map(str, batch.lineup.bundles))), batch)
            self._jobs[job.status.id] = job
        self._queue.put(job.status.id)
        return job

    def current(self) -> dict[str, Job]:
        """The jobs that have not expired, the oldest first."""
        with self._lock:
            self._jobs = {name: job for name, job in self._jobs.items() if job.expires > monotonic()}
            return dict(self._jobs)

    def delete(self, name: str) -> None:
        """Forget a job. If it is running, it stops after its present shards."""
        with self._lock:
            if (job := self._jobs.pop(name, None)) and job.status.state == "waiting":
                job.batch.held.close()

    @contextmanager
    def working(self) -> Iterator[None]:
        worker = Thread(target=self._work, name="jobs", daemon=True)
        worker.start()
        try:
            yield
        finally:
            for name in self.current():
                self.delete(name)
            self._queue.put(None)
            worker.join()

    def _work(self) -> None:
        while True:
            with suppress(Empty):
                if (name := self._queue.get(timeout=_SWEEP_SECONDS)) is None:
                    return
                self._run(name)
            self.current()

    def _run(self, name: str) -> None:
        with self._lock:
            if not (job := self._jobs.get(name)):
                return
            job.status.state = "running"
        try:
            self._score(job)
            outcome = {"state": "done", "progress": 1.0}
        except _DeletedError:
            return
        except NigraError as error:
            outcome = {"state": "failed", "error": str(error)}
        except (Exception, PanicException) as error:
            log.error("%s", internal_fault(error))
            outcome = {"state": "failed", "error": internal_fault(error)}
        job.status, job.expires = job.status.model_copy(update=outcome), monotonic() + KEPT_SECONDS

    def _score(self, job: Job) -> None:
        def report(share: float) -> None:
            if job.status.id not in self._jobs:
                raise _DeletedError
            job.status.progress = round(min(share, 0.99), 3)  # until it is done

        with job.batch.held:
            scores = job.batch.score(report)
        scores.rows.spill()
        job.scores, job.status.visits, job.status.batch_flags = scores, scores.height, scores.batch_flags
