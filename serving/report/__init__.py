"""The cohort report: one HTML file with no outside assets. It shows individuals, so it stays in the workspace."""

from importlib import import_module
from pathlib import Path

import polars as pl

from nigra.etl.snapshot import Snapshot
from nigra.serving.families import FAMILIES, TITLES
from nigra.serving.registry import Registry, Version
from nigra.serving.report import data
from nigra.serving.report.layout import write_page
from nigra.serving.report.parts import Chapter, Table
from nigra.serving.report.scored import Scored
from nigra.workspace import Workspace

__all__ = ["write_page", "write_report"]


def write_report(workspace: Workspace, version: Version | None = None) -> Path:
    """Describe the current snapshot with one `version`, or else with each champion, and return the report's path."""
    snapshot, registry = Snapshot.current(workspace), Registry(workspace)
    versions = [version] if version else [each for name, each in registry.champions().items() if name in FAMILIES]
    chapters = [data.chapter(snapshot), *(_chapter(snapshot, registry, each) for each in versions)]
    name = f"{version.name}-{version.number}" if version else "cohort"
    return write_page(workspace, name, "Cohort report", chapters)


def _chapter(snapshot: Snapshot, registry: Registry, version: Version) -> Chapter:
    bundle, previous = registry.load(version), registry.previous(version)
    card, model = bundle.card, bundle.model
    parts = import_module(f"{__name__}.{card.family.replace('-', '_')}")
    scored = Scored(snapshot, bundle, registry.load(previous) if previous else None)
    provenance = f"{version}, trained on {card.source} in snapshot {card.snapshot}, without its held-out fifth."
    estimates = Table("Every estimate, with its 95% interval", pl.DataFrame(model.summary()), folded=True)
    exhibits = [*parts.exhibits(scored)] if scored.visits.height else []
    return Chapter(
        TITLES[card.family], parts.LEAD, [provenance, model.convergence_, *card.notes], [*exhibits, estimates]
    )
