"""Visits of a cohort, such as those that a snapshot holds, as shards."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from nigra.errors import InputError
from nigra.etl.load import load_cohort, mappings
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Cohort
from nigra.schemas.mapping import Mapping
from nigra.serving.bundle import Card
from nigra.serving.scoring.lineup import ASKED, REFUSAL, Lineup, Shard, shard_numbers

NOT_JOINED = "the warehouse has this id with another sex or age, so its history was not used"
STORED_VISITS = 10  # what a known person's history is expected to add to a shard
_OWNERS = """
    SELECT source, participant_id, count(*) AS visits, count(asked.visit_id) AS num_asked
    FROM visits JOIN participants USING (participant_id) LEFT JOIN asked USING (visit_id)
    GROUP BY ALL HAVING num_asked > 0 ORDER BY source, participant_id"""


@dataclass(frozen=True)
class Sources:
    """What a snapshot says of its sources, by name."""

    mappings: dict[str, Mapping]
    schemes: dict[str, str]  # of LEDD
    synthetic: bool


@lru_cache(maxsize=2)  # a snapshot never changes
def sources_of(snapshot: Snapshot) -> Sources:
    schemes = dict(snapshot.query("SELECT source, scheme FROM sources").iter_rows())
    return Sources(mappings(snapshot), schemes, snapshot.synthetic)


def stored_shards(lineup: Lineup, snapshot: Snapshot, visit_ids: pl.Series) -> Iterator[Shard]:
    asked = pl.DataFrame({"visit_id": visit_ids.unique()}, {"visit_id": pl.String})
    with snapshot.open() as connection:
        connection.register("asked", asked)
        people = pl.DataFrame(connection.sql(_OWNERS))
    if people["num_asked"].sum() < asked.height:
        raise InputError(f"Some of the visits are not in the snapshot {snapshot.id}; take their ids from it.")
    sources = sources_of(snapshot)
    groups = people.with_columns(shard_numbers(people["visits"])).partition_by("source", "shard", as_dict=True)
    for (source, _), group in (groups or {(next(iter(sources.mappings)), 0): people}).items():
        cohort = load_cohort(snapshot, source, group["participant_id"], lineup.concepts)
        visits = cohort.visits.join(asked, "visit_id", how="semi").sort("participant_id", "years", "visit_id")
        shard = shard_of(lineup, cohort, visits, sources.synthetic)
        refusals = (misfit(bundle.card, cohort.mapping, sources.schemes[source]) for bundle in lineup.bundles.values())
        tables = [
            table.with_columns(pl.lit(refusal, pl.String).alias(REFUSAL))
            for table, refusal in zip(shard.tables, refusals, strict=True)
        ]
        yield replace(shard, tables=tables)


def shard_of(lineup: Lineup, cohort: Cohort, visits: pl.DataFrame, is_synthetic: bool) -> Shard:
    """The shard that scores some `visits` of `cohort`."""
    people = cohort.participants.select("participant_id", "source_id")
    keys = visits.join(people, "participant_id", maintain_order="left")
    rows = keys.select("visit_id").with_row_index(ASKED)
    tables = [
        visit_table(cohort, bundle.card.selection).join(rows, "visit_id", how="left", maintain_order="left")
        for bundle in lineup.bundles.values()
    ]
    return Shard(keys.select("participant_id", "source_id", "label", "years"), tables, is_synthetic)


def misfit(card: Card, mapping: Mapping, scheme: str) -> str | None:
    """Why a source's numbers do not mean what the model's training data did, if they do not."""
    for name, unit in card.units.items():
        if name in mapping.concepts and mapping.concepts[name].unit != unit:
            return f"the model learned {name} in another unit than {mapping.source} gives"
    if card.ledd_scheme not in (None, scheme):
        return f"the model learned its doses under another LEDD scheme than {mapping.source} is stored in"
    return None
