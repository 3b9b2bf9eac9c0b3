"""The steps of a flow: thin shells over plain functions. Only paths and names pass through Prefect."""

import logging
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path

from prefect import Task
from prefect.cache_policies import NO_CACHE

from nigra import synth
from nigra.errors import NigraError, internal_fault
from nigra.etl import ingest
from nigra.etl.output import write_table
from nigra.etl.read.files import find_files
from nigra.serving import report, scoring, training
from nigra.serving.families import Family
from nigra.serving.registry import Registry
from nigra.workspace import Workspace

log = logging.getLogger(__name__)


def step[**P, R](function: Callable[P, R]) -> Task[P, R]:
    """A task whose result is not stored and whose errors quote no data, since Prefect keeps both in the clear."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if os.environ.get("NIGRA_DEBUG"):
                raise
            safe = type(error)(str(error)) if isinstance(error, NigraError) else NigraError(internal_fault(error))
        raise safe

    return Task(guarded, cache_policy=NO_CACHE, persist_result=False)


@step
def synthesise(folder: Path, participants: int, seed: int) -> Path:
    synth.write(folder, participants, seed)
    log.info("Wrote a synthetic study of %d people, a smaller one and a clinic to %s.", participants, folder)
    return folder


@step
def ingest_extracts(root: Path, extracts: Path) -> str:
    snapshot, sources = ingest.ingest(Workspace(root), [extracts])
    for source in sources:
        log.info(
            "Ingested %s: %d people, %d visits.",
            source.mapping.source,
            source.participants.height,
            source.visits.height,
        )
    return snapshot.id


@step
def train_model(root: Path, family: Family) -> str:
    ((version, verdict),) = training.train(Workspace(root), [family], {}).items()
    if not verdict.promoted:
        raise NigraError(f"{version} was refused. {verdict.reason}")
    return str(version)


@step
def score_extracts(root: Path, extracts: Path, out: Path) -> Path:
    scores = scoring.score(Registry(Workspace(root)), find_files([extracts]))
    write_table(scores.table, out)
    log.info("%s\nThe scores are in %s.", "\n".join(scores.tally()), out)
    return out


@step
def write_report(root: Path) -> Path:
    log.info("Writing the report.")
    return report.write_report(Workspace(root))
