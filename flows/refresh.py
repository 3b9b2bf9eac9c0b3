"""The unattended job: ingest what is new, retrain what that changes, score and report."""

import logging
from pathlib import Path

from prefect import flow

from nigra.errors import NigraError, UnsupportedDataError
from nigra.etl.diff import changed_visits
from nigra.etl.output import write_table
from nigra.etl.snapshot import Snapshot
from nigra.flows.cluster import on_cluster
from nigra.flows.steps import log_plainly, patient, step
from nigra.serving.families import FAMILIES, Family
from nigra.serving.refreshing import UNCHANGED, Refresh
from nigra.serving.registry import Registry
from nigra.serving.report.changes import write_changes
from nigra.serving.scoring import score_stored
from nigra.serving.training import retrain
from nigra.workspace import Workspace

log = logging.getLogger(__name__)


@flow(name="nigra-refresh", persist_result=False)
def refresh(root: Path, paths: list[str], mapping: Path | None = None, name: str | None = None) -> Path | None:
    """Bring a workspace up to date with its inbox, and return the report's path; none if there was nothing to do."""
    log_plainly()
    workspace = Workspace(root)
    job = Refresh(workspace, paths, mapping, name)
    with workspace.lock("refresh"), job.noting_failure():
        patient(ingest_news, workspace)(root, paths, mapping, name)
        if job.is_finished:
            log.info(UNCHANGED)
            return None
        snapshot, outcomes, failures = Snapshot.current(workspace), {}, []
        for family in FAMILIES:
            try:
                outcomes[family] = patient(retrain_model, workspace)(root, snapshot.path, family)
            except NigraError as error:  # the other models, and the champions' scores, need not wait for this one
                outcomes[family] = f"failed. {error}"
                failures.append(f"{family} {outcomes[family]}")
        scored = patient(score_news, workspace)(root, snapshot.path)
        report = patient(report_changes, workspace)(root, snapshot.path, outcomes, scored)
        if failures:
            raise NigraError(f"{' '.join(failures)} The rest is done: see {report}, and refresh again.")
        patient(finish, workspace)(root, snapshot.path)
    log.info("The refresh is done.")
    return report


@step
def ingest_news(root: Path, paths: list[str], mapping: Path | None, name: str | None) -> None:
    Refresh(Workspace(root), paths, mapping, name).ingest()


@step
def retrain_model(root: Path, snapshot: Path, family: Family) -> str:
    """The version that has the snapshot's data, or why there is none."""
    workspace = Workspace(root)
    try:
        with on_cluster(workspace):
            return str(retrain(Registry(workspace), Snapshot(snapshot), family))
    except UnsupportedDataError as refusal:
        log.info("Skipped %s. %s", family, refusal)
        return f"was skipped. {refusal}"


@step
def score_news(root: Path, snapshot: Path) -> list[str]:
    """Score the visits that have come or changed since the last refresh, and say how that went."""
    workspace, current = Workspace(root), Snapshot(snapshot)
    visit_ids = changed_visits(Refresh(workspace).earlier(), current)
    if visit_ids.is_empty():
        return ["No visit is new or changed."]
    with on_cluster(workspace):
        scores = score_stored(Registry(workspace), current, visit_ids)
    for abandoned in workspace.folder("scores").glob(".refresh-*.draft"):
        abandoned.unlink()
    write_table(scores.slices(), out := workspace.folder("scores") / f"refresh-{current.id}.csv")
    lines = [*scores.tally(), f"The scores are in {out.relative_to(root)}, in the workspace."]
    log.info("\n".join(lines))
    return lines


@step
def report_changes(root: Path, snapshot: Path, outcomes: dict[Family, str], scored: list[str]) -> Path:
    workspace = Workspace(root)
    return write_changes(Registry(workspace), Refresh(workspace).earlier(), Snapshot(snapshot), outcomes, scored)


@step
def finish(root: Path, snapshot: Path) -> None:
    Refresh(Workspace(root)).finish(Snapshot(snapshot))
