"""Writing a snapshot: built aside from the last one and the new sources, then published in one step."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import polars as pl

import nigra
from nigra.errors import InputError, NigraError
from nigra.etl.holdout import extended
from nigra.etl.snapshot import FORMAT, POINTER, Snapshot, attach, connect
from nigra.etl.tables import Harmonised
from nigra.schemas.concept import OwnConcept
from nigra.schemas.tables import TABLES
from nigra.workspace import Workspace, replacing

# DuckDB 2 otherwise writes files that 1.x clients cannot open.
_PORTABLE = "STORAGE_VERSION 'v1.4.0'"


def publish(workspace: Workspace, sources: Sequence[Harmonised]) -> Snapshot:
    """Make a snapshot in which `sources` replace their namesakes. If nothing would change, keep the current one."""
    folder = workspace.folder("snapshots")
    with workspace.lock("snapshots"):
        previous = Snapshot.latest(workspace)
        marks = {source.synthetic for source in sources} | ({previous.synthetic} if previous else set())
        if len(marks) > 1:
            raise InputError("Synthetic and real data never share a workspace; name another with --workspace.")
        fingerprints = {_fingerprint(source) for source in sources}
        if previous and fingerprints <= set(previous.query("SELECT fingerprint FROM sources")["fingerprint"]):
            return previous
        for abandoned in folder.glob(".*.draft*"):
            abandoned.unlink()
        now = datetime.now(UTC).replace(tzinfo=None)
        digest = hashlib.sha256(" ".join([*sorted(fingerprints), previous.id if previous else ""]).encode())
        snapshot = Snapshot(folder / f"{now:%Y%m%dT%H%M%S}-{digest.hexdigest()[:8]}.duckdb")
        about = {"format": FORMAT, "id": snapshot.id, "created_utc": now, "synthetic": marks.pop()}
        try:
            with replacing(snapshot.path) as draft:
                _build(draft, sources, previous, pl.DataFrame([about | {"nigra": nigra.__version__}]))
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException, duckdb.OutOfMemoryException):
            raise NigraError(f"The snapshot could not be written in {folder}; free some disk or memory.") from None
        with replacing(folder / POINTER) as draft:
            draft.write_text(snapshot.path.name, encoding="utf-8")
    return snapshot


def _fingerprint(source: Harmonised) -> str:
    inputs = [nigra.__version__, source.scheme, source.mapping.to_json(), source.files.write_csv()]
    unread = source.findings.filter(code="unknown_file")["file"]
    return hashlib.sha256("\n".join([*inputs, *unread]).encode()).hexdigest()


def _tables(source: Harmonised) -> dict[str, pl.DataFrame]:
    name, measured = source.mapping.source, set(source.observations["concept"].unique())
    concepts = [
        (
            name,
            concept,
            *(getattr(entry, field) for field in OwnConcept.model_fields),
            concept in source.mapping.concepts,
        )
        for concept, entry in source.mapping.dictionary.items()
        if concept in measured
    ]
    types = dict.fromkeys(["minimum", "maximum", "step"], pl.Float64) | dict.fromkeys(["in_state", "own"], pl.Boolean)
    columns = {
        column: types.get(column, pl.String) for column in ("source", "concept", *OwnConcept.model_fields, "own")
    }
    about = {"source": name, "scheme": source.scheme, "fingerprint": _fingerprint(source)}
    return {table: getattr(source, table) for table in TABLES} | {
        "concepts": pl.DataFrame(concepts, schema=columns, orient="row"),
        "sources": pl.DataFrame([about | {"mapping": source.mapping.to_json()}]),
    }


def _build(path: Path, sources: Sequence[Harmonised], previous: Snapshot | None, about: pl.DataFrame) -> None:
    with connect(path.parent) as connection:
        attach(connection, path, "draft", _PORTABLE)
        connection.execute("USE draft")

        def write(name: str, table: pl.DataFrame) -> None:
            connection.register("incoming", table.head(0).cast({pl.Categorical: pl.String}))
            connection.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM incoming")
            for part in table.iter_slices(2_000_000):
                connection.register("incoming", part.cast({pl.Categorical: pl.String}))
                connection.execute(f"INSERT INTO {name} FROM incoming")

        for source in sources:
            for name, table in (tables := _tables(source)).items():
                write(name, table)
        holdout = None
        if previous:
            attach(connection, previous.path, "previous")
            replaced = [source.mapping.source for source in sources]
            for name, table in tables.items():
                owner = "source" if "source" in table.columns else "split_part(participant_id, ':', 1)"
                connection.execute(
                    f"INSERT INTO {name} BY NAME FROM previous.{name} WHERE NOT list_contains(?, {owner})", [replaced]
                )
            holdout = connection.sql("FROM previous.holdout").pl()
        for source in sources:
            holdout = extended(holdout, source)
        write("holdout", holdout)  # type: ignore[arg-type]
        write("snapshot", about)
        for name, schema in TABLES.items():
            for column, entry in schema.columns.items():
                description = (entry.description or "").replace("'", "''")
                connection.execute(f"""COMMENT ON COLUMN {name}."{column}" IS '{description}'""")
        connection.execute("CHECKPOINT draft")
