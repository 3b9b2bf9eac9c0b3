"""A source's people, back out of a snapshot."""

from collections.abc import Collection

import polars as pl

from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import STATE, Cohort
from nigra.schemas.mapping import Mapping
from nigra.schemas.vocabulary import MED_STATES

# As numbers, which take a quarter of the memory of their names.
_OBSERVATIONS = f"""
    SELECT visit, number, (list_position({list(MED_STATES)}, med_state) - 1)::UTINYINT AS med_state, value
    FROM observations JOIN visit_rows USING (visit_id) JOIN names USING (concept)"""


def mappings(snapshot: Snapshot) -> dict[str, Mapping]:
    """The mapping that each source was read by."""
    stored = snapshot.query("SELECT source, mapping FROM sources ORDER BY source")
    return {source: Mapping.model_validate_json(text) for source, text in stored.iter_rows()}


def enrolled(snapshot: Snapshot, source: str) -> pl.DataFrame:
    """The `participant_id`, `cohort` and `held_out` of the people of `source` whom models are fitted and tested on."""
    query = """
        SELECT participant_id, cohort, held_out FROM participants JOIN holdout USING (participant_id)
        WHERE source = ? AND enrolled IS NOT false"""
    return snapshot.query(query, [source])


def training_ids(snapshot: Snapshot, source: str) -> pl.Series:
    """The people of `source` whom a model may learn from."""
    return enrolled(snapshot, source).filter(held_out=False)["participant_id"]


def load_cohort(snapshot: Snapshot, source: str, ids: pl.Series, concepts: Collection[str] | None = None) -> Cohort:
    """The people of `source` with these `ids`, and their observations of `concepts` or of everything."""
    with snapshot.open() as connection:
        connection.register("asked", pl.DataFrame({"participant_id": ids}, {"participant_id": pl.String}))
        theirs = "SELECT participant_id FROM participants SEMI JOIN asked USING (participant_id) WHERE source = ?"
        connection.execute(f"CREATE TEMP TABLE wanted AS {theirs}", [source])
        tables = {
            name: connection.sql(f"FROM {name} SEMI JOIN wanted USING (participant_id) ORDER BY participant_id").pl()
            for name in ("participants", "visits", "medications")
        }
        stored = connection.execute("SELECT mapping FROM sources WHERE source = ?", [source]).fetchall()[0][0]
        mapping, visit_ids = Mapping.model_validate_json(stored), tables["visits"]["visit_id"]
        names = list(mapping.dictionary if concepts is None else dict.fromkeys(concepts))
        connection.register("visit_rows", visit_ids.to_frame().with_row_index("visit"))
        connection.register("names", pl.DataFrame({"concept": names}, {"concept": pl.String}).with_row_index("number"))
        observations = connection.sql(_OBSERVATIONS).pl().with_columns(pl.col("med_state").cat.to(STATE))
    visit_id = pl.lit(visit_ids).gather(pl.col("visit"))
    parts = observations.partition_by("number", as_dict=True, include_key=False)
    by_concept = {names[number]: part.lazy().with_columns(visit_id=visit_id) for (number,), part in parts.items()}
    return Cohort(mapping, by_concept=by_concept, **tables)
