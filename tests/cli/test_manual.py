"""The manual's commands and examples, as they are written, in the folder of a user who has the files that they name."""

import os
import re
import shlex
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from nigra import synth
from nigra.cli import app
from nigra.etl.ingest import ingest
from nigra.schemas.mapping_file import parse_mapping
from nigra.settings import TEMPLATE, Settings
from nigra.workspace import Workspace, stay_offline

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "examples/README.md"]
IN_ORDER = sorted(PAGES, key=lambda page: {"README": 0, "ltjmm": 1, "training": 3, "emr": 4}.get(page.stem, 2))
SMALL_MODELS = """
settle_seconds = 0
train.ltjmm = { method = "laplace", draws = 100, effects = "independent" }
train.hmm = { num_states = 3, features = ["mds_updrs_2", "mds_updrs_3", "scopa_aut", "moca"] }
train.forecaster = { outcomes = ["mds_updrs_total", "moca"] }
"""
# These run until they are stopped, or need a database. Here they are only parsed; other tests run them.
ELSEWHERE = re.compile(r"nigra (serve|schedule|ui|demo)|postgresql:")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def lines(page, start):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if re.match(start, line)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    synth.write(home, 220, emr_forms=True)
    synth.write(home / "new-visits", 20, seed=1)
    shutil.copytree(home / "ppmi", home / "Downloads/ppmi")
    shutil.copytree(home / "fhir", home / "export")
    for name, source in (("clinic", "emr"), ("site", "fhir"), ("study", "redcap")):
        shutil.copy(home / source / "mapping.toml", home / f"{name}.toml")
    shutil.copy(home / "emr/SYNTHETIC.txt", home)
    pl.read_csv(shutil.copy(home / "emr/visits.csv", home), infer_schema=False).write_excel(home / "exams.xlsx")
    visit = {"participant_id": ["a"], "years": 0, "cohort": "patient", "baseline_age": 60, "sex": "F", "moca": 27}
    pl.DataFrame(visit).write_parquet(home / "visits.parquet")
    pl.DataFrame(visit).write_csv(home / "harmonised.csv")
    workspace = Workspace.create(home / "nigra-workspace")
    workspace.settings_file.write_text(SMALL_MODELS)
    ingest(workspace, [home / "pdbp", home / "emr"])
    return home


@pytest.fixture(scope="module")
def person(home):
    """A patient who stands in for the one that the manual names."""
    people = pl.read_parquet(home / "truth/participants.parquet")
    return people.filter("enrolled", source="ppmi", cohort="patient")["source_id"][0]


@pytest.fixture(scope="module")
def results(home, person, run):
    """What each `nigra` line of the manual did."""
    results = {}
    with chdir(home):
        for line in (line for page in IN_ORDER for line in lines(page, "nigra ")):
            _, *words = shlex.split(line.replace("~", str(home)).replace("3042", person), comments=True)
            if words[0] == "refresh":  # it sets up Prefect for its whole process
                run(home, "nigra", *words)
            else:
                results[line] = CliRunner().invoke(app, words + ["--help"] * bool(ELSEWHERE.search(line)))
    return results


def test_the_commands(results):
    failures = {line: result.exception for line, result in results.items() if result.exit_code}
    assert len(results) > 25
    assert not {line: error for line, error in failures.items() if "The gates refused" not in str(error)}


def test_the_requests(home, person, results, serving, run, needs):
    page = ROOT / "docs/endpoint.md"
    shutil.which("curl") or needs("curl")
    shutil.copy(home / "emr/visits.csv", home)  # another page exports to that name
    with serving(home / "nigra-workspace") as client:
        for line in lines(page, "curl "):
            request = line.replace("http://127.0.0.1:8000", str(client.base_url)) + " --fail-with-body --noproxy '*'"
            assert "participant_id" in run(home, "sh", "-c", "\n".join([*lines(page, "auth="), request])).stdout
        body = blocks(page, "json")[0].replace("3002", person)
        forecasts = client.post("/forecast", content=body, headers={"Content-Type": "application/json"}).json()
        assert all(row["quantile_0.1"] < row["median"] for row in forecasts["forecasts"])


@pytest.mark.parametrize("name", ["evaluation", "synthetic-data", "training", "trial"])
def test_the_python_that_no_models_own_tests_run(home, results, monkeypatch, name):
    monkeypatch.chdir(home)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # MLflow sets its address there
    stay_offline()
    assert CliRunner().invoke(app, ["export", "--source", "ppmi", "--out", "table.parquet"]).exit_code == 0
    visits = pl.read_parquet("table.parquet").filter(cohort="patient").cast({pl.Int64: pl.Float64})
    names = {"visits": visits.to_pandas()}
    for block in blocks(ROOT / f"docs/{name}.md", "python"):
        exec(block, names)
    assert names.keys() & {"ours", "truth", "scores", "plan"}


def test_the_shown_output_is_the_real_one():
    (session,) = blocks(ROOT / "docs/ledd.md", "console")
    command, _, output = session.partition("\n")
    assert CliRunner().invoke(app, shlex.split(command)[2:]).stdout == output


def test_the_mappings_and_the_commented_settings_are_valid():
    assert [parse_mapping(block.encode(), page.name) for page in PAGES for block in blocks(page, "toml")]
    uncommented = tomllib.loads(re.sub(r"^# (?=\w+ = |\[)", "", TEMPLATE, flags=re.MULTILINE))
    assert Settings(**uncommented).model_fields_set == set(Settings.model_fields)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_benchmarks_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    assert all((ROOT / path).exists() for path in re.findall(r"\b(?:benchmarks|tests)/[\w/]+\.py", text))
    assert page.parent.name != "docs" or f"docs/{page.name}" in PAGES[0].read_text(encoding="utf-8")
