"""One run of the demo, and then everything that can be done with its workspace."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra.errors import InputError
from nigra.etl.export import export
from nigra.etl.read.files import find_files
from nigra.etl.snapshot import Snapshot
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.registry import Registry
from nigra.serving.scoring import lineup, score, score_harmonised, score_stored
from nigra.workspace import OFFLINE, Workspace

SCORES = ["latent_time", "latent_time_lower", "state", "state_3_probability"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, run):
    """The demo's workspace, after a move, so that every test here also shows that it survives one."""
    folder = tmp_path_factory.mktemp("demo")
    report = Path(run(folder, "nigra", "demo", "--participants", "300").stdout.strip())
    assert report == folder / "nigra-demo/reports/cohort.html"
    assert [path.name for path in folder.iterdir()] == ["nigra-demo"]
    return Path(shutil.move(folder / "nigra-demo", folder / "moved here"))


@pytest.fixture(scope="module")
def registry(demo):
    return Registry(Workspace(demo))


@pytest.fixture(scope="module")
def client(demo, serving):
    with serving(demo) as client:
        yield client


@pytest.fixture(scope="module")
def visits(demo):
    """Some people of each source as `nigra export` gives them, under ids that the warehouse does not know."""
    table = export(Snapshot.current(Workspace(demo)), "off", with_items=True)[0]
    table = table.filter(pl.col("source_id").rank("dense").over("source") <= 12)
    numbers = pl.selectors.numeric().cast(pl.Float64)
    return table.select(pl.col("participant_id").str.replace(":", "-"), "cohort", "sex", "med_state", numbers)


def predictions(client, model, visits):
    reply = client.post(f"/invocations?model={model}", content=visits.write_csv(), headers={"Content-Type": "text/csv"})
    rows = json.loads(reply.raise_for_status().text, parse_constant=pytest.fail)["predictions"]
    return pl.DataFrame(rows, infer_schema_length=None)


def assert_equal_tables(found, expected):
    assert_frame_equal(found.cast(expected.schema), expected, rel_tol=1e-9, abs_tol=1e-9)


def part_of(download, folder, keep):
    """A copy of a PPMI download with the rows that `keep` picks, shuffled."""
    folder.mkdir()
    for path in download.rglob("*.csv"):
        rows = pl.read_csv(path, infer_schema=False, encoding="utf8-lossy")
        event = next((pl.col(name) for name in ("EVENT_ID", "CLINICAL_EVENT") if name in rows.columns), pl.lit("BL"))
        rows.filter(keep(pl.col("PATNO"), event, path.name)).sample(fraction=1, shuffle=True, seed=0).write_csv(
            folder / path.name
        )
    return find_files([folder])


def assert_same_scores(part, whole):
    keys = ["participant_id", "label"]
    assert part["state"].count() > 10
    expected = part.select(keys).join(whole, keys, maintain_order="left")
    assert_frame_equal(part.select(*keys, "years", *SCORES), expected.select(*keys, "years", *SCORES), abs_tol=1e-9)


def test_converged_champions_with_their_runs(demo, registry):
    champions = registry.champions()
    assert list(champions) == [*FAMILIES, PUBLISHED]
    snapshot = (demo / "snapshots/current").read_text().removesuffix(".duckdb")
    for name, source in (("ltjmm", "ppmi"), ("hmm", "ppmi"), ("irt-led", "clinic")):
        run = registry.client.get_run(champions[name].run_id).data
        assert [run.tags[key] for key in ("snapshot", "source", "synthetic")] == [snapshot, source, "true"]
        assert run.metrics["converged"] == 1
        assert "untreated" in run.params["states"]


def test_only_people_who_are_not_held_out_are_trained_on(demo, registry, run):
    query = """SELECT count(*) FROM participants JOIN holdout USING (participant_id)
        WHERE source = 'ppmi' AND enrolled AND NOT held_out AND cohort != 'swedd'"""
    count = int(run(demo, "nigra", "sql", query, "--workspace", demo).stdout.split()[-1])
    assert registry.client.get_run(registry.champion("ltjmm").run_id).data.metrics["selected_people"] == count


def test_scores_of_newcomers_follow_their_truth(demo):
    scores = pl.read_csv(
        demo / "scores/newcomers.csv", schema_overrides={"source_id": pl.String}, infer_schema_length=None
    )
    truth = pl.read_parquet(demo / "extracts/newcomers/truth/participants.parquet")
    truth = truth.select("cohort", "true_clock", "true_speed", participant_id=pl.format("{}:{}", "source", "source_id"))
    scores = scores.join(truth, "participant_id").with_columns(
        clock=pl.col("true_clock") + pl.col("true_speed") * pl.col("years")
    )
    assert scores["synthetic"].all()
    for name, least in (("latent_time", 0.8), ("state", 0.4), ("nontremor_severity", 0.3)):
        assert scores.drop_nulls(name).select(pl.corr(name, "clock", method="spearman")).item() > least
    for name, reason in (
        ("latent_time", "ltjmm_reason"),
        ("state", "hmm_reason"),
        ("nontremor_severity", "irt_led_reason"),
    ):
        assert (scores[name].is_null() == scores[reason].is_not_null()).all()
    assert scores.filter(cohort="control")["state"].count() == 0


def test_the_report_stands_alone_and_says_it_is_synthetic(demo):
    page = (demo / "reports/cohort.html").read_text()
    assert page.count('<img src="data:image/png') >= 4
    assert "Synthetic data" in page
    assert "http:" not in page
    assert "https:" not in page


def test_a_score_depends_on_neither_the_batch_nor_its_order_nor_later_visits(demo, registry, tmp_path):
    download = demo / "extracts/newcomers/ppmi"
    whole = score(registry, find_files([download])).table
    early = ["SC", "BL", "V01", "V02", "V03", "V04", "ST", "LOG"]
    files = part_of(
        download, tmp_path / "part", lambda person, event, _: person.str.contains("[0-3]$") & event.is_in(early)
    )
    part = score(registry, files).table
    first_left_out = (
        whole.filter(~pl.col("label").is_in(early)).group_by("participant_id").agg(end=pl.col("years").min())
    )
    part = part.join(first_left_out, "participant_id").filter(pl.col("years") < pl.col("end"))
    assert_same_scores(part, whole)


def test_new_visits_of_known_people_are_joined_to_their_history(demo, registry, tmp_path):
    download = demo / "extracts/cohort/ppmi"
    whole = score(registry, find_files([download])).table
    part = score(registry, part_of(download, tmp_path / "part", lambda _, event, __: event == "V08")).table
    assert set(part["label"]) == {"V08"}
    assert_same_scores(part, whole)


def test_a_new_visit_without_its_prescriptions_has_an_unknown_dose(demo, registry, tmp_path):
    (exams,) = demo.glob("extracts/cohort/ppmi/*/MDS-UPDRS_Part_III_*")
    rows = pl.read_csv(exams, infer_schema=False).filter(EVENT_ID="V12", PDSTATE="ON")
    rows.with_columns(EVENT_ID=pl.lit("V21"), INFODT=pl.lit("01/2027")).write_csv(tmp_path / "new.csv")
    scores = score(registry, find_files([tmp_path]), model="hmm").table.drop_nulls("state")
    assert scores.height > 10
    assert scores["hmm_flags"].fill_null("").str.contains("dose").all()


def test_another_person_under_a_known_id_does_not_inherit_its_history(demo, registry, tmp_path):
    clinic = demo / "extracts/cohort/emr"
    people = pl.read_csv(clinic / "patients.csv", infer_schema=False)
    people.with_columns(sex=pl.col("sex").replace({"F": "M", "M": "F"})).write_csv(tmp_path / "patients.csv")
    visits = pl.read_csv(clinic / "visits.csv", infer_schema=False).filter(state="OFF").unique("mrn")
    visits.write_csv(tmp_path / "visits.csv")
    scores = score(registry, find_files([tmp_path]), model="irt-led").table
    assert scores["irt_led_flags"].str.contains("history was not used").all()
    assert scores["years"].to_list() == [0] * visits.height


def test_http_gives_the_command_lines_numbers(demo, client, run, tmp_path):
    download = demo / "extracts/newcomers"
    run(tmp_path, "nigra", "score", download, "--out", "scores.parquet", "--workspace", demo)
    archive = Path(shutil.make_archive(tmp_path / "batch", "zip", download))
    reply = client.post("/score", files={"files": ("batch.zip", archive.read_bytes())})
    expected = pl.read_parquet(tmp_path / "scores.parquet")
    scores = json.loads(reply.text, parse_constant=pytest.fail)["scores"]
    assert_frame_equal(pl.DataFrame(scores, schema=expected.schema), expected, check_exact=True)


def test_scoring_again_compiles_nothing_and_imports_no_sampler_or_server(demo, run, tmp_path):
    script = """
import sys
from numba.core.event import install_recorder
from nigra.cli import app
with install_recorder("numba:compile") as compiled:
    app(standalone_mode=False)
print(len(compiled.buffer), *sys.modules.keys() & {"pymc", "pytensor", "nutpie", "arviz", "mlflow", "prefect"})
"""
    words = ["score", demo / "extracts/newcomers", "--out", "scores.csv", "--workspace", demo]
    assert run(tmp_path, sys.executable, "-c", script, *words).stdout == "scores.csv\n0\n"


def test_stored_visits_score_as_their_files_do_however_they_are_sharded(demo, registry, monkeypatch):
    snapshot, keys = Snapshot.current(registry.workspace), ["participant_id", "years", "label"]
    whole = score(registry, find_files([demo / "extracts/cohort"]))
    assert whole.batch_flags == []
    asked = snapshot.query("FROM visits ORDER BY visit_id").gather_every(3)
    monkeypatch.setattr(lineup, "SHARD_VISITS", 700)
    found = score_stored(registry, snapshot, asked["visit_id"]).table
    assert_equal_tables(found.sort(keys), whole.table.join(asked, keys, how="semi").sort(keys))
    assert score_stored(registry, snapshot, asked["visit_id"].clear()).table.columns == found.columns
    with pytest.raises(InputError, match="not in the snapshot"):
        score_stored(registry, snapshot, pl.Series(["nobody:BL"]))


def test_an_export_scores_as_its_stored_visits_do_and_is_flagged_in_other_units(demo, registry, run, tmp_path):
    snapshot = Snapshot.current(registry.workspace)
    table = export(snapshot, "off", "ppmi", with_items=True)[0]
    stored = score_stored(registry, snapshot, table["visit_id"]).table
    table.write_csv(tmp_path / "known.csv")  # with only OFF exams, so the HMM must take the ON ones from the warehouse
    found = score_harmonised(registry, tmp_path / "known.csv")
    assert found.batch_flags == []
    columns = [name for name, kind in stored.schema.items() if kind.is_numeric()]
    is_alone = ~stored.select("participant_id", "years").is_duplicated()
    is_plain = stored.select(pl.lit(is_alone).all().over("participant_id")).to_series()
    assert is_plain.mean() > 0.3
    assert_equal_tables(found.table.filter(is_plain).select(columns), stored.filter(is_plain).select(columns))

    table.with_columns(pl.col("csf_alpha_synuclein") / 1000).write_parquet(tmp_path / "units.parquet")
    words = "nigra score units.parquet --harmonised --model ltjmm --out scores.csv --workspace".split()
    assert "ltjmm/1 learned from: csf_alpha_synuclein is lower" in run(tmp_path, *words, demo).stderr


@pytest.mark.parametrize("family", FAMILIES)
def test_a_row_is_the_same_alone_in_any_order_and_without_later_visits_even_among_bad_cells(
    client, registry, visits, family
):
    rng, bundle = np.random.default_rng(0), registry.load(registry.champion(family))
    read = [name for name in ("years", *bundle.inputs) if name in visits.columns]
    odd = pl.Series([None, 0, 1, -1, 0.5, 119, 99_999, 1e14, 1e300, np.inf], dtype=pl.Float64)
    spoilt = visits.with_columns(
        pl.when(pl.Series(rng.random(len(visits)) < 0.2 / len(read)))
        .then(odd[rng.integers(len(odd), size=len(visits))])
        .otherwise(name)
        .alias(name)
        for name in read[1:]
    )
    whole = predictions(client, family, spoilt)
    has_score = whole.select(pl.any_horizontal(pl.selectors.numeric().exclude("years").is_not_null())).to_series()
    assert (has_score == whole["reason"].is_null()).all()
    assert has_score.sum() > 30
    for rows in (
        rng.permutation(len(visits)),
        np.flatnonzero(visits["years"] <= 1),
        *(np.flatnonzero(visits["participant_id"] == person) for person in visits["participant_id"].unique()[:6]),
    ):
        assert_equal_tables(predictions(client, family, spoilt[rows]), whole[rows])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_forecast_is_the_models_own_for_those_whom_it_scores(client, registry, visits, family):
    bundle = registry.load(registry.champion(family))
    visits = visits.filter(pl.col("dbs_years").is_null(), pl.col("med_state").is_in(bundle.card.selection.states))
    visits = visits.with_columns(female=(pl.col("sex") == "female").cast(pl.Float64))
    at = visits.group_by("participant_id", maintain_order=True).agg(pl.max("years") + 1, pl.first("cohort"))
    question = {"visits": visits.to_dicts(), "at": at.drop("cohort").to_dicts(), "quantiles": [0.1]}
    found = pl.DataFrame(
        client.post(f"/forecast?model={family}", json=question).json()["forecasts"], infer_schema_length=None
    )
    expected = bundle.model.forecast(visits, at.drop("cohort"), quantiles=[0.1])
    is_scored = at.select(pl.col("cohort").is_in(bundle.card.scored_cohorts or at["cohort"].to_list()).fill_null(True))
    is_scored = expected["participant_id"].is_in(at.filter(is_scored.to_series())["participant_id"].to_list())
    columns = ["participant_id", "years", "outcome", "median", "lower", "upper", "quantile_0.1"]
    assert_equal_tables(found.filter(is_scored).select(columns), expected.filter(is_scored).select(columns))
    assert found["median"].count() > 3
    assert found.filter(~is_scored)["reason"].str.contains("scores only these groups").all(ignore_nulls=False)


def test_schemathesis_finds_no_server_error(client, run, tmp_path):
    options = "--checks not_a_server_error --phases examples,fuzzing --max-examples 8 --seed 0".split()
    token = f"Authorization: {client.headers['Authorization']}"
    assert "Tested: 15" in run(tmp_path, "st", "run", f"{client.base_url}/openapi.json", "-H", token, *options).stdout


def test_the_endpoint_guards(client):
    assert client.get("/ping", headers={"Authorization": ""}).status_code == 200
    for path in ("/models", "/openapi.json", "/score"):
        assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/models", headers={"Host": "elsewhere.example"}).status_code == 400
    assert {model["model"] for model in client.get("/models").json()} >= {"ltjmm", "hmm", "irt-led"}
    for files in (
        {"files": ("a.csv", b"secret,b\n1,2\n")},
        {"other": ("a.csv", b"secret")},
        {"files": ("..", b"secret")},
    ):
        reply = client.post("/score", files=files)
        assert reply.status_code == 422
        assert "secret" not in reply.json()["error"]


def test_plain_mlflow_loads_a_model_from_its_own_files(demo, registry, run, tmp_path):
    visits = pl.DataFrame(
        {
            "participant_id": ["01", "1"],
            "years": 0.0,
            "baseline_age": 60.0,
            "female": 1.0,
            "mds_updrs_total": [10.0, 60.0],
        }
    )
    visits.write_parquet(tmp_path / "visits.parquet")
    script = f"""
import os, sys
os.environ.update({OFFLINE!r}, NUMBA_CACHE_DIR="compiled")
import mlflow, pandas
mlflow.set_tracking_uri({f"sqlite:///{demo}/mlflow/mlflow.db"!r})
model = mlflow.pyfunc.load_model("models:/ltjmm@champion")
assert "artifacts" in sys.modules["nigra"].__file__
print(model.predict(pandas.read_parquet("visits.parquet")).to_csv())
assert "pymc" not in sys.modules
"""
    loaded = pl.read_csv(io.StringIO(run(tmp_path, sys.executable, "-c", script).stdout.strip()))
    ours = registry.load(registry.champion("ltjmm")).predict(visits)
    np.testing.assert_allclose(loaded["time_shift"], ours["time_shift"], rtol=1e-12)
    assert ours["time_shift"][1] > ours["time_shift"][0]


def test_mlflows_own_server_gives_the_endpoints_numbers_for_every_family(demo, client, run, visits, tmp_path):
    """By the app that `mlflow models serve` runs. It imports the installed code, which is compiled already."""
    visits = visits.with_columns(pl.when(pl.int_range(pl.len()) != 3).then("ledd").otherwise(-1))
    visits.write_csv(tmp_path / "visits.csv")
    script = f"""
import os, pathlib
os.environ.update({OFFLINE!r})
import mlflow, nigra
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server
mlflow.set_tracking_uri({f"sqlite:///{demo}/mlflow/mlflow.db"!r})
for family in {FAMILIES!r}:
    server = TestClient(scoring_server.init(mlflow.pyfunc.load_model(f"models:/{{family}}@champion")))
    reply = server.post("/invocations", content=open("visits.csv").read(), headers={{"Content-Type": "text/csv"}})
    pathlib.Path(family).write_text(reply.raise_for_status().text)
"""
    run(tmp_path, sys.executable, "-c", script)
    for family in FAMILIES:
        theirs = json.loads((tmp_path / family).read_text(), parse_constant=lambda _: None)["predictions"]
        assert_equal_tables(pl.DataFrame(theirs, infer_schema_length=None), predictions(client, family, visits))


def test_the_stores_hold_no_pickle_no_requirement_of_nigra_and_no_id(demo):
    stored = [path for name in ("mlflow", "prefect") for path in (demo / name).rglob("*") if path.is_file()]
    assert not [path for path in stored if path.suffix in (".pkl", ".pickle")]
    assert not [path for path in stored if path.stat().st_mode & 0o077]
    requirements = [path for path in stored if path.name in ("requirements.txt", "conda.yaml")]
    assert len(requirements) >= 8
    assert not any("nigra" in path.read_text() for path in requirements)
    ids = pl.read_csv(demo / "extracts/cohort/emr/patients.csv", infer_schema=False)["mrn"]
    content = b"".join(path.read_bytes() for path in stored)
    assert not any(marker.encode() in content for marker in ("ppmi:3", "clinic:0", *(f'"{mrn}"' for mrn in ids)))


def test_a_fit_that_did_not_converge_is_registered_but_not_promoted(demo, run, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "copy")
    done = run(tmp_path, "nigra", "train", "hmm", "--set", "max_iterations=1", "--workspace", copy, code=1)
    assert "did not converge" in done.stderr
    listed = pl.read_csv(io.StringIO(run(tmp_path, "nigra", "models", "--workspace", copy).stdout)).filter(model="hmm")
    assert listed.select("version", "champion", "converged").rows() == [(1, True, True), (2, False, False)]
