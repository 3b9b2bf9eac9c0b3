"""Each visit's latent time and state for the planner, from the champions or from refits that never saw the person."""

import logging
from collections.abc import Collection, Sequence

import polars as pl

from nigra.errors import UnsupportedDataError
from nigra.etl.load import enrolled, load_cohort, training_ids
from nigra.etl.select import of_cohorts, visit_table
from nigra.etl.snapshot import Snapshot
from nigra.models.trial import cross_fitted_stage
from nigra.serving.registry import Registry, Version
from nigra.serving.scoring.stored import misfit, sources_of
from nigra.workspace import replacing

log = logging.getLogger(__name__)

STAGES = {"latent_time": "ltjmm", "state": "hmm"}


def with_stages(
    registry: Registry,
    snapshot: Snapshot,
    source: str,
    visits: pl.DataFrame,
    wanted: Sequence[str],
    required: Collection[str],
) -> tuple[pl.DataFrame, list[str]]:
    """`visits` with each `wanted` stage that a champion can give, and a sentence on where each came from or why not."""
    notes = []
    for stage in wanted:
        family = STAGES[stage]
        try:
            if not (version := registry.champions().get(family)):
                raise UnsupportedDataError(f"No {family} model is champion yet; run nigra train {family}.")
            sources = sources_of(snapshot)
            if reason := misfit(registry.load(version).card, sources.mappings[source], sources.schemes[source]):
                raise UnsupportedDataError(f"{version} cannot be used, as {reason}; train it on {source}.")
            stages = _kept(registry, snapshot, source, version, stage)
            joined = visits.join(stages, "visit_id", how="left", maintain_order="left")
            if not joined[stage].count():
                raise UnsupportedDataError(f"{version} scores none of these people; train it on {source}.")
        except UnsupportedDataError as refusal:
            if stage in required:
                raise
            notes.append(f"There is no {stage}. {refusal}")
            continue
        visits, is_own = joined, registry.load(version).card.source == source
        notes.append(f"{stage} is that of {version}{', refitted without the people it scores' * is_own}.")
    return visits, notes


def _kept(registry: Registry, snapshot: Snapshot, source: str, version: Version, stage: str) -> pl.DataFrame:
    """The `stage` of every `visit_id`. Refits take a while and designs are tried in turn, so the last is kept."""
    path = registry.workspace.folder("scratch") / f"trial-{stage}.parquet"
    origin = f"{snapshot.id} {source} {version.run_id}"
    if path.exists() and pl.read_parquet_metadata(path).get("origin") == origin:
        return pl.read_parquet(path)
    bundle = registry.load(version)
    selection, scored = bundle.card.selection, bundle.card.scored_cohorts
    everyone = enrolled(snapshot, source)["participant_id"]
    visits = visit_table(load_cohort(snapshot, source, everyone, selection.concepts), selection)
    seen = visits.filter(pl.col("participant_id").is_in(training_ids(snapshot, bundle.card.source or "").implode()))
    seen = of_cohorts(seen, selection.cohorts)
    visits = visits.filter(pl.col("cohort").is_in(scored).fill_null(True)) if scored else visits
    if seen.height:
        log.info("Refitting %s to each half of its people, so that it scores nobody whose future it knows.", version)
    stages = visits.select("visit_id", pl.DataFrame(cross_fitted_stage(bundle.model, seen, visits))[stage])
    if seen.height:
        with replacing(path) as draft:
            stages.write_parquet(draft, metadata={"origin": origin})
    return stages
