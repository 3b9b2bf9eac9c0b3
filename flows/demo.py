"""The whole job on a synthetic cohort."""

import logging
from pathlib import Path

from prefect import flow

from nigra import synth
from nigra.errors import NigraError
from nigra.etl.ingest import ingest
from nigra.etl.output import write_table
from nigra.etl.read.files import find_files
from nigra.flows.cluster import on_cluster
from nigra.flows.steps import step
from nigra.serving import report, scoring, training
from nigra.serving.families import FAMILIES, Family
from nigra.serving.registry import Registry
from nigra.workspace import Workspace

log = logging.getLogger(__name__)

NEW_PARTICIPANTS = 100


@flow(name="nigra-demo", persist_result=False)
def demo(root: Path, participants: int, seed: int) -> Path:
    """Synthesise, ingest, train, score people whom the workspace has never seen, and return the report's path."""
    ingest_extracts(root, synthesise(root / "extracts" / "cohort", participants, seed))
    for family in FAMILIES:
        train_model(root, family)
    newcomers = synthesise(root / "extracts" / "newcomers", NEW_PARTICIPANTS, seed + 1)
    score_extracts(root, newcomers, root / "scores" / "newcomers.csv")
    return write_report(root)


@step
def synthesise(folder: Path, participants: int, seed: int) -> Path:
    synth.write(folder, participants, seed)
    log.info("Wrote a synthetic study of %d people, a smaller one and a clinic to %s.", participants, folder)
    return folder


@step
def ingest_extracts(root: Path, extracts: Path) -> None:
    for source in ingest(Workspace(root), [extracts])[1]:
        counts = source.participants.height, source.visits.height
        log.info("Ingested %s: %d people, %d visits.", source.mapping.source, *counts)


@step
def train_model(root: Path, family: Family) -> None:
    workspace = Workspace(root)
    with on_cluster(workspace):
        training.train(workspace, [family], {})
    if family not in Registry(workspace).champions():
        raise NigraError(f"No {family} model passed the gates; try more --participants, or another --seed.")


@step
def score_extracts(root: Path, extracts: Path, out: Path) -> None:
    workspace = Workspace(root)
    with on_cluster(workspace):
        scores = scoring.score(Registry(workspace), find_files([extracts]))
    write_table(scores.slices(), out)
    log.info("%s\nThe scores are in %s.", "\n".join(scores.tally()), out)


@step
def write_report(root: Path) -> Path:
    log.info("Writing the report.")
    return report.write_report(Workspace(root))
