"""The cohort report: one HTML file with no outside assets. It shows individuals, so it stays in the workspace."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

import nigra
from nigra.etl.load import load_cohort
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.serving.bundle import Bundle
from nigra.serving.families import FAMILIES, TITLES
from nigra.serving.registry import Registry, Version
from nigra.serving.report import data, hmm, irt_led, ltjmm
from nigra.serving.report.parts import Chapter, Scored, Table
from nigra.workspace import Workspace, replacing

_PARTS = {"ltjmm": ltjmm, "hmm": hmm, "irt-led": irt_led}


def write_report(workspace: Workspace) -> Path:
    """Describe the current snapshot and each champion, and return the report's path."""
    snapshot, registry = Snapshot.current(workspace), Registry(workspace)
    champions = [version for name, version in registry.champions().items() if name in FAMILIES]
    chapters = [data.chapter(snapshot), *(_chapter(snapshot, each, registry.load(each)) for each in champions)]
    pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("page.html").render(
        chapters=chapters, snapshot=snapshot, nigra=nigra.__version__, written=datetime.now(UTC)
    )
    path = workspace.folder("reports") / "cohort.html"
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _chapter(snapshot: Snapshot, version: Version, bundle: Bundle) -> Chapter:
    card, model = bundle.card, bundle.model
    people = snapshot.query(
        """SELECT participant_id, held_out FROM participants JOIN holdout USING (participant_id)
        WHERE source = ? AND enrolled IS NOT false""",
        [card.source],
    )
    cohort = load_cohort(snapshot, card.source or "", people["participant_id"], card.selection.concepts)
    visits = visit_table(cohort, card.selection).join(people, "participant_id", maintain_order="left")
    if cohorts := card.scored_cohorts or card.selection.cohorts:
        visits = visits.filter(pl.col("cohort").is_in(cohorts))
    scores = pl.DataFrame(bundle.predict(visits)).drop("participant_id", "years")
    scored = Scored(model, visits.hstack(scores).filter(pl.col("reason").is_null()))
    parts = _PARTS[card.family]
    provenance = f"{version}, trained on {card.source} in snapshot {card.snapshot}, without its held-out fifth."
    estimates = Table("Every estimate, with its 95% interval", pl.DataFrame(model.summary()), folded=True)
    exhibits = [*parts.exhibits(scored)] if scored.visits.height else []
    return Chapter(
        TITLES[card.family], parts.LEAD, [provenance, model.convergence_, *card.notes], [*exhibits, estimates]
    )
