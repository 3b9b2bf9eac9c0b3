"""One synthetic clinic in every form, against the generator's truth."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import sqlalchemy
from polars.testing import assert_frame_equal

from nigra.errors import InputError
from nigra.etl.emr import database
from nigra.etl.harmonise import harmonise
from nigra.etl.ingest import ingest, load_mapping, read_sources
from nigra.etl.read.files import find_files
from nigra.schemas.mapping import Mapping
from nigra.synth.clinic import draw_clinic
from nigra.synth.fhir_files import write_fhir
from nigra.synth.omop_files import write_omop
from nigra.synth.redcap_files import write_redcap
from nigra.synth.study import draw_study
from nigra.synth.truth import truth_of
from nigra.workspace import Workspace

WRITERS = {"omop": write_omop, "fhir": write_fhir, "redcap": write_redcap}


@pytest.fixture(scope="module")
def clinic():
    return draw_clinic(np.random.default_rng(3), 30, 3000)


@pytest.fixture(scope="module")
def folder(clinic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    for layout, write in WRITERS.items():
        (folder / layout).mkdir()
        write(np.random.default_rng(0), clinic, folder / layout)
    return folder


@pytest.fixture(scope="module")
def check(clinic):
    truth = truth_of(draw_study(np.random.default_rng(0), 20, 3000), clinic)

    def check(source):
        number = pl.col("source_id").cast(pl.Int64)
        ids = source.participants.select("participant_id", "source_id")
        visits = source.visits.join(ids, "participant_id")
        observed = source.observed().join(visits, "visit_id")
        observed = observed.filter(
            pl.col("concept").is_in(truth.observations.filter(source="clinic")["concept"].implode())
        )
        for ours, true, columns in [
            (source.participants, truth.participants, ["cohort", "sex", "baseline_age"]),
            (visits, truth.visits, ["label", "years", "age", "ledd"]),
            (observed, truth.observations, ["label", "concept", "med_state", "value"]),
        ]:
            pair = (table.select(number, *columns).sort(pl.all()) for table in (ours, true.filter(source="clinic")))
            assert_frame_equal(*pair, check_dtypes=False)
        assert source.files["rows_rejected"].sum() == 0

    return check


def omop_tables(folder):
    for path in (folder / "omop").glob("*.csv"):
        separator = "\t" if path.stem == "concept" else ","
        yield path.stem, pl.read_csv(path, separator=separator, try_parse_dates=True, infer_schema_length=None)


def load(folder, url, schema=None):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        if schema:
            connection.execute(sqlalchemy.schema.CreateSchema(schema))
        for name, table in omop_tables(folder):
            table.to_pandas().to_sql(name, connection, schema=schema, index=False)


@pytest.mark.parametrize("layout", WRITERS)
def test_each_form_gives_the_truth(folder, harmonised, check, layout):
    check(harmonised(folder / layout))


def test_parquet_under_any_name_and_in_any_order(folder, harmonised, check, tmp_path):
    for number, (_, table) in enumerate(omop_tables(folder)):
        shuffled = table.sample(fraction=1, shuffle=True, seed=0).select(table.columns[::-1]).rename(str.upper)
        for part, rows in enumerate(shuffled.iter_slices(table.height // 2 + 1)):
            rows.write_parquet(tmp_path / f"part-{number}-{part}.parquet")
    check(harmonised(tmp_path, load_mapping(folder / "omop/mapping.toml")))
    assert read_sources(find_files([tmp_path]), None)[0].mapping.layout == "omop"


@pytest.mark.parametrize("layout", WRITERS)
def test_new_files_are_read_by_the_stored_mapping(folder, check, layout):
    stored = Mapping.model_validate_json(load_mapping(folder / layout / "mapping.toml").to_json())
    files = [file for file in find_files([folder / layout]) if file.name != "mapping.toml"]
    (extract,) = read_sources(files, None, known=[stored])
    check(harmonise(extract, "jost2023"))


def test_sqlite_in_chunks_and_twice(folder, check, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "CHUNK_ROWS", 100)
    url, mapping = f"sqlite:///{tmp_path}/cdm.db", load_mapping(folder / "omop/mapping.toml")
    load(folder, url)
    workspace = Workspace.create(tmp_path / "workspace")
    snapshot, (source,) = ingest(workspace, [url], mapping)
    check(source)
    assert ingest(workspace, [url], mapping)[0].id == snapshot.id
    with closing(sqlite3.connect(tmp_path / "cdm.db")) as connection, connection:
        connection.execute("UPDATE drug_exposure SET quantity = 2 * quantity")
    assert ingest(workspace, [url], mapping)[0].id != snapshot.id


@pytest.fixture
def url(postgres):
    return f"postgresql://nigra:s3cret@127.0.0.1:{postgres}/postgres"


def test_postgresql(folder, check, url, run, tmp_path):
    load(folder, url, "cdm")
    mapping = folder / "omop/mapping.toml"
    check(harmonise(database.read_database(f"{url}?schema=cdm", load_mapping(mapping)), "jost2023"))
    done = run(tmp_path, "nigra", "ingest", f"{url}?schema=cdm", "--mapping", mapping)
    assert "30 people" in done.stderr
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("", ""), "no OMOP table person"),
        (("/postgres", "/absent"), "not be opened"),
        (("postgresql", "postgre"), "URL"),
        (("://", ":/"), "URL"),
    ],
)
def test_a_refusal_does_not_repeat_the_password(url, tmp_path, change, message):
    with pytest.raises(InputError, match=message) as refusal:
        ingest(Workspace.create(tmp_path), [url.replace(*change)])
    assert "s3cret" not in str(refusal.value)


def test_a_missing_or_false_sqlite_file(tmp_path):
    workspace, url = Workspace.create(tmp_path / "workspace"), f"sqlite:///{tmp_path}/cdm.db"
    with pytest.raises(InputError, match="does not exist"):
        ingest(workspace, [url])
    assert not (tmp_path / "cdm.db").exists()
    (tmp_path / "cdm.db").write_text("person_id\n" * 99)
    with pytest.raises(InputError, match="could not be"):
        ingest(workspace, [url])
