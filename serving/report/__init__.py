"""Reports: each is one HTML file with no outside assets. They show individuals, so they stay in the workspace."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

import polars as pl

from nigra.errors import InputError
from nigra.etl.snapshot import Snapshot
from nigra.serving.families import FAMILIES, TITLES
from nigra.serving.registry import Registry, Version
from nigra.serving.report import cohort, data, evaluation, provenance
from nigra.serving.report.layout import render_page, save_page, write_page
from nigra.serving.report.parts import Chapter, Table
from nigra.serving.report.person import write_person
from nigra.serving.report.scored import Scored
from nigra.workspace import Workspace

__all__ = ["write_page", "write_person", "write_report"]


def write_report(workspace: Workspace, version: Version | None = None) -> Path:
    """Describe the current snapshot with one `version`, or else with each champion, and return the report's path."""
    snapshot, registry = Snapshot.current(workspace), Registry(workspace)
    versions = [version] if version else [each for name, each in registry.champions().items() if name in FAMILIES]
    (people, who), (quality, account) = cohort.chapter(snapshot), data.chapter(snapshot)
    summary, evaluations = [who, account], {}
    for each in versions:
        bundle = registry.load(each)
        title = TITLES[bundle.card.family]
        evaluations[title] = registry.evaluation(each)
        summary += [] if bundle.model.converged_ else [f"{title} did not converge, so do not rely on its figures."]
        summary.append(evaluation.sentence(title, evaluations[title]))
    summary += [] if versions else ["No model is champion yet; nigra train all fits them."]
    models = [_chapter(snapshot, registry, each) for each in versions]
    tests = [evaluation.chapter(evaluations)] if versions else []
    chapters = [people, *tests, *models, quality, provenance.chapter(snapshot, registry, versions)]
    name, title = (
        (f"{version.name}-{version.number}", f"Report of {version}") if version else ("cohort", "Cohort report")
    )
    return save_page(workspace, name, render_page(snapshot, title, chapters, summary))


def _chapter(snapshot: Snapshot, registry: Registry, version: Version) -> Chapter:
    bundle, previous = registry.load(version), registry.previous(version)
    earlier = None
    with suppress(InputError):  # it may have been replaced for being damaged
        earlier = registry.load(previous) if previous else None
    card, model = bundle.card, bundle.model
    parts = import_module(f"{__name__}.{card.family.replace('-', '_')}")
    scored = Scored(snapshot, bundle, earlier)
    origin = f"{version}, trained on {card.source} in snapshot {card.snapshot}, without its held-out fifth."
    estimates = Table("Every estimate, with its 95% interval", pl.DataFrame(model.summary()), folded=True)
    exhibits = [*parts.exhibits(scored)] if scored.visits.height else []
    return Chapter(TITLES[card.family], parts.LEAD, [origin, model.convergence_, *card.notes], [*exhibits, estimates])
