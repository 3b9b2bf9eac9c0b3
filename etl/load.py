"""A source's people, back out of a snapshot."""

from collections.abc import Collection

import polars as pl

from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Cohort
from nigra.schemas.mapping import Mapping


def mappings(snapshot: Snapshot) -> dict[str, Mapping]:
    """The mapping that each source was read by."""
    stored = snapshot.query("SELECT source, mapping FROM sources ORDER BY source")
    return {source: Mapping.model_validate_json(text) for source, text in stored.iter_rows()}


def training_ids(snapshot: Snapshot, source: str) -> pl.Series:
    """The people of `source` whom a model may learn from."""
    query = """
        SELECT participant_id FROM participants JOIN holdout USING (participant_id)
        WHERE source = ? AND NOT held_out AND enrolled IS NOT false"""
    return snapshot.query(query, [source]).to_series()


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
        observations = connection.sql(
            """SELECT visit_id, concept, med_state, value FROM observations SEMI JOIN wanted USING (participant_id)
            WHERE $everything OR concept IN (SELECT unnest($concepts::VARCHAR[]))""",
            params={"everything": concepts is None, "concepts": list(concepts or ())},
        ).pl()
        mapping = connection.execute("SELECT mapping FROM sources WHERE source = ?", [source]).fetchall()[0][0]
    by_concept = {name: part.lazy() for (name,), part in observations.partition_by("concept", as_dict=True).items()}
    return Cohort(Mapping.model_validate_json(mapping), by_concept=by_concept, **tables)
