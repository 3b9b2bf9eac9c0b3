import shutil

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra import synth
from nigra.errors import InputError
from nigra.etl import publish
from nigra.etl.ingest import ingest
from nigra.etl.load import load_cohort
from nigra.etl.output import as_csv
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping_file import parse_mapping
from nigra.schemas.selection import Selection
from nigra.workspace import Workspace

MAPPING = parse_mapping(b'source = "own"\n[[tables]]\nparticipant = "id"\nsex = "sex"\nmeasures.gds = "gds"', "")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    truth = synth.write(folder / "raw", 250, seed=5)
    workspace = Workspace.create(folder / "workspace")
    return folder / "raw", truth, workspace, ingest(workspace, [folder / "raw/ppmi", folder / "raw/emr"])[0]


@pytest.fixture
def own(tmp_path):
    """Ingest people, by id, as a source of one workspace."""
    workspace = Workspace.create(tmp_path / "it's a workspace")

    def ingest_people(ids, name=None):
        (tmp_path / "a.csv").write_text("id,sex,gds\n" + "".join(f"{n},{'FM'[n % 2]},{n % 15}\n" for n in ids))
        return ingest(workspace, [tmp_path / "a.csv"], MAPPING, name)[0]

    ingest_people.workspace = workspace
    return ingest_people


def assert_same(ours, truth, tolerance=1e-9):
    truth = truth.select(ours.columns).cast(ours.schema)
    assert_frame_equal(ours, truth, check_row_order=False, abs_tol=tolerance, rel_tol=0)


def test_every_value_equals_the_generators_truth(study):
    _, truth, _, snapshot = study
    expected = truth.observations.drop_nulls("value")
    ours = snapshot.query(
        """SELECT source, source_id, label, concept, med_state, value
        FROM observations JOIN visits USING (visit_id, participant_id) JOIN participants USING (participant_id)
        WHERE list_contains(?, concept)""",
        [expected["concept"].unique().cast(pl.String).to_list()],
    )
    assert ours.height > 200_000
    assert_same(ours, expected)
    visits = "SELECT source, source_id, label, {} FROM visits JOIN participants USING (participant_id)"
    assert_same(snapshot.query(visits.format("years, ledd")), truth.visits, 1e-6)
    assert_same(snapshot.query(visits.format("age")), truth.visits, 0.06)
    people = snapshot.query("SELECT source, source_id, cohort, sex, dbs_years, treatment_start_years FROM participants")
    # A clinic's records cannot tell when someone who came already treated began.
    start = pl.col("treatment_start_years")
    assert_same(people, truth.participants.with_columns(pl.when(start >= 0).then(start)))


def test_every_row_is_accounted_for(study):
    raw, _, _, snapshot = study
    files = snapshot.query(
        """SELECT *, (SELECT count(DISTINCT line) FROM observations o WHERE o.file = files.file) AS with_values
        FROM files"""
    )
    for file in files.iter_rows(named=True):
        assert file["rows_read"] == len((raw / file["file"]).read_bytes().splitlines()) - 1
        if "UPDRS" in file["file"]:
            assert file["rows_used"] == file["with_values"]


def test_ingesting_again_changes_nothing(study):
    raw, _, workspace, snapshot = study
    assert ingest(workspace, [raw / "ppmi", raw / "emr"])[0] == snapshot


def test_a_selection_takes_one_exam_a_visit_and_none_after_dbs(study):
    _, truth, _, snapshot = study
    ids = snapshot.query("SELECT participant_id FROM participants").to_series()
    table = visit_table(
        load_cohort(snapshot, "ppmi", ids), Selection(concepts=("mds_updrs_3", "moca"), states=("untreated", "off"))
    )
    expected = (
        truth.observations.filter(pl.col("concept") == "mds_updrs_3", pl.col("med_state") != "on")
        .join(truth.visits, ["source", "source_id", "label"])
        .join(truth.participants, ["source", "source_id"])
        .filter((pl.col("years") < pl.col("dbs_years")).fill_null(True))
        .select("label", participant_id="ppmi:" + pl.col("source_id"), mds_updrs_3="value")
    )
    assert_same(table.select(expected.columns).drop_nulls(), expected)
    assert {"state on", "after DBS"} <= set(table["exam_left_out"])
    assert table.filter(exam_left_out="after DBS")["ledd"].count() == 0


def test_synthetic_and_real_data_never_meet(study, own):
    own(range(3))
    with pytest.raises(InputError, match="never share a workspace"):
        ingest(own.workspace, [study[0] / "emr"])


def test_a_source_replaces_itself_and_keeps_the_others(own):
    first = own(range(5))
    own(range(3), name="own_2")
    snapshot = own(range(4))
    query = "SELECT split_part(participant_id, ':', 1), count(*) FROM observations GROUP BY ALL ORDER BY ALL"
    assert snapshot.query(query).rows() == [("own", 4), ("own_2", 3)]
    assert first.query(query).rows() == [("own", 5)]


def test_nobody_changes_sides(own):
    def held_out(snapshot):
        return dict(snapshot.query("FROM holdout").rows())

    first = held_out(own(range(100)))
    assert [sum(first[f"own:{n}"] for n in range(start, 100, 2)) for start in (0, 1)] == [10, 10]
    for newcomer in range(100, 105):
        own([newcomer])
    later = held_out(own(range(200)))
    assert later.items() >= first.items()
    assert sum(later.values()) == 40


def test_a_failed_write_leaves_the_last_snapshot(own, monkeypatch):
    snapshot = own(range(5))

    def fail(*_):
        raise OSError("no space")

    monkeypatch.setattr(publish, "extended", fail)
    with pytest.raises(OSError, match="no space"):
        own(range(6))
    assert Snapshot.current(own.workspace) == snapshot
    assert {path.name for path in snapshot.path.parent.iterdir()} <= {snapshot.path.name, "current", ".lock"}


def test_a_snapshot_is_private_and_opens_in_any_client_after_a_move(own, tmp_path):
    snapshot = own(range(5))
    assert snapshot.path.stat().st_mode & 0o077 == own.workspace.root.stat().st_mode & 0o077 == 0
    moved = Snapshot.current(Workspace(shutil.move(own.workspace.root, tmp_path / "moved")))
    with duckdb.connect(moved.path, read_only=True) as client:
        assert client.sql("SELECT count(*) FROM visits").fetchall() == [(5,)]


@pytest.mark.parametrize(
    "query", ["DELETE FROM visits", "SELECT 1; DROP TABLE visits", "COPY visits TO 'x.csv'", "SELEC", ""]
)
def test_a_query_can_only_read(own, query):
    with pytest.raises(InputError):
        own(range(2)).ask(query)


def test_any_result_can_be_written_as_csv(own):
    result = own(range(2)).ask("""SELECT [1] AS "a""b", INTERVAL 1 DAY AS b, sum(1) AS c, '=1+1' AS d, '-3' AS e""")
    assert as_csv(result).splitlines()[1] == "[1],1 day,1,'=1+1,-3"
