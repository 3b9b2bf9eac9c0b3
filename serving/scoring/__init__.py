"""Visits to scores: join what is known of their people, and ask each model, a shard of whole people at a time."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from nigra.etl.read.files import RawFile
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping import Mapping
from nigra.serving.registry import Registry
from nigra.serving.scoring.extracts import score_extracts
from nigra.serving.scoring.harmonised import score_visits
from nigra.serving.scoring.lineup import Lineup
from nigra.serving.scoring.result import Scores
from nigra.serving.scoring.stored import stored_shards
from nigra.serving.visit_files import read_visits

__all__ = ["Scores", "score", "score_harmonised", "score_stored"]


def score(
    registry: Registry,
    files: Sequence[RawFile],
    mapping: Mapping | None = None,
    name: str | None = None,
    model: str | None = None,
) -> Scores:
    """Score raw `files` with the champion of `model` or, without one, of every model that can score any of them."""
    return score_extracts(Lineup.of(registry, model), files, mapping, name)


def score_harmonised(registry: Registry, path: Path, model: str | None = None) -> Scores:
    """Score a CSV, Parquet or JSON file of harmonised visits, a row for each and in their order."""
    lineup, form = Lineup.of(registry, model), {".parquet": "parquet", ".json": "json"}.get(path.suffix.lower(), "csv")
    with path.open("rb") as file:
        visits = read_visits(file, form, lineup.inputs)
    return score_visits(lineup, visits, Snapshot.latest(registry.workspace))


def score_stored(registry: Registry, snapshot: Snapshot, visit_ids: pl.Series) -> Scores:
    """Score visits of `snapshot`, each with its person's stored history, in the order of source, person and time.

    If no model can score any of them, that is no error: every row has its reasons.
    """
    lineup = Lineup.of(registry)
    return lineup.score(stored_shards(lineup, snapshot, visit_ids))
