"""The endpoint, on a small clinic's warehouse and the published IRT-LED."""

import io
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import polars as pl
import pytest
from fastapi.testclient import TestClient
from polars.testing import assert_frame_equal

from nigra.etl.ingest import ingest
from nigra.etl.read import extract, sheets
from nigra.schemas.instruments import updrs
from nigra.schemas.mapping_file import parse_mapping
from nigra.serving.bundle import Bundle
from nigra.serving.endpoint import create_app, jobs, watching
from nigra.serving.families import PUBLISHED
from nigra.serving.registry import Registry, Verdict
from nigra.serving.scoring import lineup
from nigra.serving.scoring import result as result_module
from nigra.serving.tracking import Record
from nigra.serving.typical import describe
from nigra.serving.visit_files import columns, csv_form, parquet_form
from nigra.workspace import Workspace

MODEL = {"model": PUBLISHED}
CSV, PARQUET = {"Content-Type": "text/csv"}, {"Content-Type": "application/vnd.apache.parquet"}
MAPPING = f"""source = "clinic"
time_unit = "years"
[[tables]]
participant = "participant_id"
time = "years"
age = "age"
ledd = "ledd"
med_state = "med_state"
treatment_start = "treatment_start_years"
measures = {{ {", ".join(f'{name} = "{name}"' for name in updrs.ITEMS)} }}
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return Registry(Workspace.create(tmp_path_factory.mktemp("endpoint") / "workspace"))


@pytest.fixture(scope="module")
def bundle(registry):
    return registry.load(registry.champion(PUBLISHED))


@pytest.fixture(scope="module")
def visits(bundle):
    """Sixty patients with an untreated exam and three doses. Their ids differ only by leading zeros, in pairs."""
    drawn = bundle.model.simulate(60, months=[6, 12, 24], seed=1)
    person = pl.col("participant_id").rank("dense")
    return drawn.select(
        (pl.when(person % 2 == 0).then(pl.lit("00")).otherwise(pl.lit("0")) + (person // 2).cast(pl.String)),
        pl.col("years", "age", "ledd", "treatment_start_years", *updrs.ITEMS).cast(pl.Float64).round(3),
        med_state=pl.when(pl.col("updrs_18").is_not_null()).then(pl.lit("untreated")),
    ).rename({"literal": "participant_id"})


@pytest.fixture(scope="module")
def client(registry, visits, tmp_path_factory):
    path = tmp_path_factory.mktemp("clinic") / "visits.csv"
    visits.filter(pl.col("years") < 1.5).write_csv(path)
    ingest(registry.workspace, [path], parse_mapping(MAPPING.encode(), "clinic.toml"))
    headers = {"Authorization": f"Bearer {registry.workspace.token()}"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(watching, "POLL_SECONDS", 0.05)
        patch.setattr(watching, "_IDLE_RATIO", 10)
        with TestClient(create_app(registry.workspace), "http://127.0.0.1", headers=headers) as client:
            yield client


def rows(reply, key="scores"):
    assert reply.status_code == 200, reply.text
    return pl.DataFrame(json.loads(reply.text, parse_constant=pytest.fail)[key], infer_schema_length=None)


def assert_same(found, expected):
    assert found["tremor_severity"].count() > 0
    assert_frame_equal(found.cast(expected.schema), expected, rel_tol=1e-12, abs_tol=1e-12)


def as_parquet(table):
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def until(condition):
    for _ in range(1500):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it never happened")


def finished(client, submitted):
    assert submitted.status_code == 202, submitted.text
    address = submitted.headers["Location"]
    until(lambda: client.get(address).json()["state"] in ("done", "failed"))
    return address


def test_every_form_of_mlflows_protocol_gives_the_bundles_own_table(client, bundle, visits):
    records, with_nan = visits.to_dicts(), visits.to_pandas().to_dict("split")
    requests = [
        {"json": {"dataframe_records": records}},
        {"json": {"instances": records, "params": {}}},
        {"json": {"inputs": records}},
        {"json": {"inputs": visits.to_dict(as_series=False)}},
        {"content": json.dumps({"dataframe_split": with_nan}), "headers": {"Content-Type": "application/json"}},
        {"content": visits.write_csv(), "headers": {"Content-Type": "text/csv; charset=utf-8"}},
        {"content": as_parquet(visits), "headers": PARQUET},
    ]
    for request in requests:
        reply = client.post("/invocations", params=MODEL, **request)
        assert_same(rows(reply, "predictions"), bundle.predict(visits))
    assert reply.headers["Nigra-Models"] == "irt-led-published/1"
    assert client.post(f"/models/{PUBLISHED}/invocations", **request).content == reply.content
    assert client.post("/invocations", params=MODEL, json={"instances": []}).json() == {"predictions": []}
    assert client.post("/invocations", json={"rows": records}).json()["error_code"] == "BAD_REQUEST"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.replace(",", "\t").replace("untreated", " Untreated.").encode("utf-16"),
        lambda text: ("Clinique de Besançon\n\n" + text).replace("\n", "\r\n").encode("cp1252"),
        lambda text: text.replace("years", " YEARS ", 1).replace(",,", ",NA,").encode("utf-8-sig") + b"\n,,\n",
    ],
)
def test_csv_as_spreadsheets_save_it(client, bundle, visits, change, monkeypatch):
    monkeypatch.setattr(csv_form, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(columns, "_ROOMY_ROWS", 50)
    reply = client.post("/invocations", params=MODEL, content=change(visits.write_csv()), headers=CSV)
    assert_same(rows(reply, "predictions"), bundle.predict(visits))


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("participant_id", None, "participant_id is missing"),
        ("participant_id", " ", "participant_id is missing"),
        ("years", None, "years is missing"),
        ("years", 2021, "years is outside its scale"),
        ("years", "soon", "years is not a finite number"),
        ("updrs_22", "severe", "updrs_22 is not a finite number"),
        ("updrs_22", float("inf"), "updrs_22 is not a finite number"),
        ("updrs_22", 21, "updrs_22 is outside its scale"),
        ("updrs_22", 1.5, "updrs_22 is outside its scale"),
        ("ledd", -1, "ledd is outside its scale"),
        pytest.param("ledd", 10**400, "ledd is not a finite number", id="overflow"),
        ("med_state", "resting", "med_state is not one of untreated, off, on, unknown"),
        ("age", [60], "age is not a finite number"),
    ],
)
def test_a_bad_cell_costs_its_row_and_no_other(client, bundle, visits, column, value, reason):
    records = visits.head(8).to_dicts()
    records[1][column] = value
    expected = bundle.predict(visits[[0, *range(2, 8)]]).drop("flags")
    text = pl.DataFrame([{key: None if cell is None else str(cell) for key, cell in row.items()} for row in records])
    for request in (
        {"content": json.dumps(records), "headers": {"Content-Type": "application/json"}},
        {"content": text.write_csv(), "headers": CSV},
        {"content": as_parquet(text), "headers": PARQUET},
    ):
        found = rows(client.post("/invocations", params=MODEL, **request), "predictions")
        assert {name for name, cell in found.row(1, named=True).items() if cell is not None} <= {
            "participant_id",
            "years",
            "reason",
        }
        assert found["reason"][1] == reason
        assert_same(found[[0, *range(2, 8)]].drop("flags"), expected)
        is_flagged = found["flags"].fill_null("").str.contains("was left out").to_list()
        has_owner = column != "participant_id"
        assert is_flagged == [column == "years", False, has_owner, has_owner] + [False] * 4


def test_an_exam_in_another_state_or_after_dbs_is_not_used(client, visits):
    exam = visits.head(1)
    for change, flag in (({"med_state": pl.lit("ON")}, "state on"), ({"dbs_years": -1}, "after DBS")):
        found = rows(client.post("/score/visits", json=exam.with_columns(**change).to_dicts())).row(0, named=True)
        assert found["tremor_severity"] is None
        assert flag in found["irt_led_flags"]


def test_known_people_are_joined_to_their_history_except_in_mlflows_protocol(client, bundle, visits):
    known = visits.with_columns(participant_id="clinic:" + pl.col("participant_id"))
    is_new = known["years"] > 1.5
    expected = bundle.predict(known).select("participant_id", "years", "tremor_severity", "expected_ledd")
    new = known.filter(is_new).select("participant_id", "years", "ledd")
    for sent, wanted in (
        (new, expected.filter(is_new)),
        (known, expected),  # visits that are stored already do not count twice
        (known.filter(~is_new).select("participant_id", "years"), expected.filter(~is_new)),
    ):
        found = rows(client.post("/score/visits", json=sent.to_dicts())).select(expected.columns)
        assert_frame_equal(found, wanted, rel_tol=1e-3)  # the warehouse works ages out afresh
    assert rows(client.post("/invocations", params=MODEL, json=new.to_dicts()), "predictions")["reason"].count() == 60
    namesakes = rows(client.post("/score/visits", json=new.with_columns(age=20).to_dicts()))
    assert namesakes["tremor_severity"].count() == 0
    assert namesakes["irt_led_flags"].str.contains("history was not used").all()


def test_forecasts_rest_on_what_is_sent_and_what_is_stored(client, bundle, visits):
    past = visits.filter(pl.col("years") < 1.5).head(6)
    at = past.select("participant_id").unique(maintain_order=True).with_columns(years=3.0)
    expected = bundle.model.forecast(past, at, quantiles=[0.9]).select("median", "lower", "upper", "quantile_0.9")
    question = {"visits": past.to_dicts(), "at": [*at.to_dicts(), {"years": "x"}], "quantiles": [0.9]}
    found = rows(client.post("/forecast", params=MODEL, json=question), "forecasts")
    assert_frame_equal(found.head(2).select(expected.columns), expected)
    assert found.select("median", "reason").row(2) == (None, "participant_id is missing; years is not a finite number")
    question = {"at": at.with_columns(participant_id="clinic:" + pl.col("participant_id")).to_dicts()}
    found = rows(client.post("/forecast", params=MODEL, json=question), "forecasts")
    assert found["median"].to_list() == pytest.approx(expected["median"].to_list(), rel=1e-3)
    assert client.post("/forecast", params=MODEL, json=question | {"quantiles": [1.5]}).status_code == 422


def test_a_job_gives_the_same_table_in_every_format_however_it_is_sharded(client, visits, monkeypatch):
    shuffled = visits.sample(fraction=1, shuffle=True, seed=0)
    lines = shuffled.write_csv().split("\n")
    upload = {
        "files": ("visits.csv", "\n".join([*lines[:200], "a,ragged,row", *lines[200:]])),
        "mapping": ("clinic.toml", MAPPING),
    }
    for direct, job, request in (
        ("/score/visits", "/jobs/visits", {"content": as_parquet(shuffled), "headers": PARQUET}),
        ("/score", "/jobs", {"files": upload}),
    ):
        expected = pl.read_parquet(client.post(direct, params={"output": "parquet"}, **request).content)
        account = {key: part for key, part in client.post(direct, **request).json().items() if key != "scores"}
        with monkeypatch.context() as patch:
            patch.setattr(lineup, "SHARD_VISITS", 90 if job == "/jobs/visits" else 400)
            patch.setattr(sheets, "_BLOCK_BYTES", 2000)
            patch.setattr(parquet_form, "_BLOCK_ROWS", 50)
            patch.setattr(extract, "_LONG", 100)
            patch.setattr(result_module, "ROWS_AT_ONCE", 70)
            patch.setattr(result_module, "MOST_IN_MEMORY", 100)
            address = finished(client, client.post(job, **request))
        assert client.get(address).json().items() >= {"state": "done", "progress": 1, "visits": 240}.items()
        result = {form: client.get(f"{address}/result?output={form}") for form in ("json", "csv", "parquet")}
        assert_same(rows(result["json"]), expected)
        assert {key: part for key, part in result["json"].json().items() if key != "scores"} == account
        assert_same(pl.read_csv(result["csv"].content, schema=expected.schema), expected)
        assert_same(pl.read_parquet(result["parquet"].content), expected)
        assert client.delete(address).status_code == 204
        assert client.get(f"{address}/result").status_code == 404


def test_jobs_queue_up_to_a_limit_fail_with_a_cause_and_expire(client, registry, visits, monkeypatch):
    released, predict = Event(), Bundle.predict_and_count
    monkeypatch.setattr(Bundle, "predict_and_count", lambda *given: released.wait(60) and predict(*given))
    monkeypatch.setattr(jobs, "MAX_UNFINISHED", 3)
    named = visits.with_columns(name=pl.lit("Marker Name " + "x" * 20_000)).write_csv()  # too large to stay in memory
    first, second, bad, fourth = (
        client.post("/jobs/visits", content=content, headers=CSV) for content in (named, named, "a,b\n1,2\n", named)
    )
    assert fourth.status_code == 429
    assert client.get(f"{second.headers['Location']}/result").status_code == 409
    stored = [path for path in registry.workspace.root.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"Marker Name" in path.read_bytes()]  # so a kill now would leave nothing
    client.delete(second.headers["Location"])
    released.set()
    assert "participant_id and years" in client.get(finished(client, bad)).json()["error"]
    assert [job["id"] for job in client.get("/jobs").json()][-2:] == [first.json()["id"], bad.json()["id"]]
    monkeypatch.setattr(jobs, "monotonic", lambda: time.monotonic() + jobs.KEPT_SECONDS + 1)
    assert client.get("/jobs").json() == []


def test_a_promotion_fails_no_request_and_changes_no_job(client, registry, bundle, visits, monkeypatch, caplog):
    released, score = Event(), jobs.Jobs._score
    monkeypatch.setattr(jobs.Jobs, "_score", lambda *given: released.wait(60) and score(*given))
    job = client.post("/jobs/visits", json=visits.to_dicts())

    def served():
        (version,) = rows(client.post("/score/visits", json=visits.head(4).to_dicts()))["irt_led_model"].unique()
        return version

    card = bundle.card.model_copy(update={"typical": describe(visits, bundle.card.selection)})
    with ThreadPoolExecutor() as pool:
        switched = pool.submit(until, lambda: served() == "irt-led/1")
        registry.register(Record(replace(bundle, card=card)), Verdict(True, "It is the first."))
        assert switched.result()
    released.set()
    assert set(rows(client.get(f"{finished(client, job)}/result"))["irt_led_model"]) == {"irt-led-published/1"}
    assert {"model": "irt-led", "version": 1, "champion": True}.items() <= client.get("/models").json()[0].items()

    reply = client.post("/score/visits", json=visits.with_columns(pl.col("age") - 30).to_dicts())
    flag = "The batch is unlike what irt-led/1 learned from: age is lower than in training."
    assert reply.json()["batch_flags"] == [reply.headers["Nigra-Batch-Flags"]] == [flag]
    assert client.post("/score/visits", json=visits.to_dicts()).json()["batch_flags"] == []

    monkeypatch.setattr(logging.getLogger("nigra"), "propagate", True)
    monkeypatch.setattr(Registry, "champions", lambda _: 1 / 0)
    until(lambda: "cannot be followed" in caplog.text)
    assert served() == "irt-led/1"
    assert client.get("/models").status_code == 200


def test_only_health_is_open_and_every_refusal_is_json(client):
    anonymous = {"Authorization": "Bearer wrong"}
    paths = client.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method in methods:
            reply = client.request(method, path, headers=anonymous)
            assert reply.status_code == (200 if path in ("/ping", "/health") else 401)
    for status, reply in (
        (400, client.get("/ping", headers={"Host": "elsewhere.example"})),
        (404, client.get("/nothing")),
        (405, client.put("/models")),
        (411, client.post("/score/visits", content=iter([b"a"]))),
        (413, client.post("/score/visits", content=b"a", headers={"Content-Length": str(2**31)})),
        (415, client.post("/score/visits", content=b"a")),
        (422, client.post("/score/visits?model=ltjmm", json=[])),
    ):
        assert (reply.status_code, list(reply.json())) == (status, ["error"])


def test_the_cookie_opens_pages_and_only_for_our_own_site(client, registry):
    browser = TestClient(client.app, "http://127.0.0.1", follow_redirects=False)
    form = {"token": registry.workspace.token()}
    assert browser.post("/sign-in", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert "Sign in" in browser.get("/person/x", headers={"Accept": "text/html"}).text
    for came_from, goes_to in (("http://127.0.0.1/docs", "/docs"), ("http://127.0.0.1//elsewhere.example", "/")):
        headers = {"Referer": came_from, "Sec-Fetch-Site": "same-origin"}
        assert browser.post("/sign-in", data=form, headers=headers).headers["Location"] == goes_to
    for path in ("/", "/person", "/person/x", "/docs", "/docs/swagger-ui.css", "/openapi.json"):
        assert browser.get(path, headers={"Sec-Fetch-Site": "none"}).status_code not in (401, 403)
        for foreign in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:9"}):
            assert browser.get(path, headers=foreign).status_code == 403
    for path in ("/models", "/jobs", "/personal"):
        assert browser.get(path).status_code == 401


def test_no_value_is_echoed_or_logged(client, visits, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("nigra"), "propagate", True)
    as_json = {"Content-Type": "application/json"}
    replies = [
        client.post("/invocations", content=content, headers=headers)
        for content, headers in (
            ('{"instances": [{"participant_id": "MARKER"', as_json),
            ('{"MARKER": 1}', as_json),
            ('{"dataframe_split": {"columns": ["participant_id", "years"], "data": [["MARKER"]]}}', as_json),
            ("participant_id,years\nMARKER,1,2\n", CSV),
            ("MARKER,1\n", CSV),
            ("PAR1MARKER", PARQUET),
        )
    ]
    assert [reply.status_code for reply in replies] == [400] * len(replies)
    monkeypatch.setattr(Bundle, "predict_and_count", lambda *_: int("MARKER"))
    replies.append(client.post("/score/visits", json=visits.to_dicts()))
    replies.append(client.get(finished(client, client.post("/jobs/visits", json=visits.to_dicts()))))
    assert all("ValueError" in text for text in (replies[-1].text, replies[-2].text, caplog.text))
    assert "MARKER" not in caplog.text + "".join(reply.text for reply in replies)
