"""The report of a refresh: what changed in the data, the models and the scores."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from nigra.etl.diff import diff
from nigra.etl.snapshot import Snapshot
from nigra.schemas.instruments import CONCEPTS
from nigra.serving.families import Family
from nigra.serving.registry import Registry
from nigra.serving.report import write_page
from nigra.serving.report.parts import Chapter, Plot, Table

_MAIN = pl.col("what").is_in(["participants", "visits", "medications"])


def write_changes(
    registry: Registry,
    earlier: Snapshot | None,
    snapshot: Snapshot,
    outcomes: Mapping[Family, str],
    scored: Sequence[str],
) -> Path:
    """`outcomes` has each model's latest version, or why it has none; `scored` tells of the scores."""
    chapters = [
        _models(registry, snapshot, outcomes),
        _data(earlier, snapshot),
        Chapter("Scores", "Visits that are new or changed are scored by the champions.", list(scored), []),
    ]
    again = f"-again-{datetime.now(UTC):%Y%m%dT%H%M%S}" if earlier == snapshot else ""  # only settings changed
    return write_page(registry.workspace, f"refresh-{snapshot.id}{again}", "What changed", chapters)


def _models(registry: Registry, snapshot: Snapshot, outcomes: Mapping[Family, str]) -> Chapter:
    tags, notes = {str(version): its for version, its in registry.history()}, []
    for family, outcome in outcomes.items():
        if outcome not in tags:
            notes.append(f"{family} {outcome}")
        elif tags[outcome]["snapshot"] == snapshot.id:
            notes.append(f"{outcome} was {tags[outcome]['verdict']}. {tags[outcome]['reason']}")
        else:
            notes.append(f"{family} was not trained again: its data and settings are those of {outcome}.")
    champions = registry.versions().filter("champion", pl.col("source").is_not_null())
    columns = (
        pl.col("model", "version", "source", "snapshot"),
        *(pl.col(f"forecast_{name.lower()}").alias(name) for name in ("CRPS", "error", "coverage")),
    )
    caption = "The champions now. CRPS and error are in training SDs, on the people held out when each was trained"
    lead = "A model is trained again when its own data or settings have changed."
    return Chapter("Models", lead, notes, [Table(caption, champions.select(*columns))] if champions.height else [])


def _data(earlier: Snapshot | None, snapshot: Snapshot) -> Chapter:
    exhibits: list[Plot | Table] = []
    if earlier is None:
        lead = "This is the first refresh, so everything is new."
    elif (changes := diff(earlier, snapshot)).is_empty():
        lead = f"No person, visit, prescription or value differs from snapshot {earlier.id}."
    else:
        lead = f"Against snapshot {earlier.id}. For the rows themselves, run nigra diff {earlier.id} --rows."
        is_item = pl.col("what").is_in([name for name, concept in CONCEPTS.items() if concept.sitting])
        parts = {"People, visits and prescriptions": _MAIN, "Values": ~_MAIN & ~is_item, "Single items": is_item}
        tables = {caption: changes.filter(belongs) for caption, belongs in parts.items()}
        exhibits += [Table(caption, rows, folded=rows.height > 40) for caption, rows in tables.items() if rows.height]
    counts = ", ".join(f"sum(rows_{kind})::BIGINT AS {kind}" for kind in ("read", "used", "rejected", "ignored"))
    account = snapshot.query(f"SELECT source, count(*) AS files, {counts} FROM files GROUP BY ALL ORDER BY ALL")
    exhibits.append(Table("What became of every row", account))
    if (findings := _findings(earlier, snapshot)).height:
        exhibits.append(Table("Kinds of finding that are new or more frequent; the table findings has each", findings))
    return Chapter("Data", lead, [], exhibits)


def _findings(earlier: Snapshot | None, snapshot: Snapshot) -> pl.DataFrame:
    query = """
        SELECT source, severity, code, min(message) AS example, count(*) AS now FROM findings
        WHERE severity != 'ignored' GROUP BY ALL ORDER BY now DESC, source, code"""
    keys, now = ["source", "severity", "code"], snapshot.query(query)
    before = (earlier.query(query) if earlier else now.clear()).select(*keys, before="now")
    both = now.join(before, keys, how="left", maintain_order="left").fill_null(0)
    return both.filter(pl.col("now") > pl.col("before"))
