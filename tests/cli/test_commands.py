import json
import sys

import pytest

from nigra import synth


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("commands")
    synth.write(folder / "raw", 30)
    run(folder, "nigra", "ingest", "raw/ppmi")
    return folder


def truncated(text):
    return text[: text.index("\n", len(text) // 2) + 40]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(truncated, "cut short"), (lambda text: text.replace("PATNO", "SUBJECT"), "no column PATNO"), (None, "no files")],
)
def test_bad_input_gets_one_sentence_and_keeps_the_last_snapshot(folder, run, tmp_path, damage, cause):
    if damage:
        (good,) = folder.glob("raw/ppmi/*/MDS-UPDRS_Part_III_*")
        (tmp_path / good.name).write_text(damage(good.read_text()))
    before = {path: path.read_bytes() for path in folder.glob("nigra-workspace/snapshots/*")}
    done = run(folder, "nigra", "ingest", tmp_path, code=1)
    assert cause in done.stderr
    assert (done.stdout, done.stderr.count("\n"), done.stderr.count(". ")) == ("", 1, 0)
    assert {path: path.read_bytes() for path in folder.glob("nigra-workspace/snapshots/*")} == before


def test_sql_gives_csv_in_a_pipe(folder, run, tmp_path):
    query = "SELECT count(*) AS people FROM participants"
    assert run(folder, "nigra", "sql", query).stdout == "people\n30\n"
    assert run(tmp_path, "nigra", "--workspace", folder / "nigra-workspace", "sql", query).stdout == "people\n30\n"
    assert "run nigra ingest first" in run(tmp_path, "nigra", "sql", query, code=1).stderr


def test_ledd_shows_its_working(folder, run):
    result = json.loads(run(folder, "nigra", "ledd", "Sinemet 25/100 qid", "Comtan 200 mg qid", "--json").stdout)
    assert (result["ledd"], result["complete"], result["terms"]["comt"]) == (532, True, 132)
    assert "LEDD unknown: the known part is 100" in run(folder, "nigra", "ledd", "Sinemet", "Azilect 1 mg daily").stdout


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["train", "forest"], 2, "forest"),
        (["train", "ltjmm", "--set", "speed=1"], 1, "speed"),
        (["train", "ltjmm", "--set", "outcomes=['mocca']"], 1, "did you mean 'moca'"),
        (["train", "ltjmm", "--set", "states=['on', 'off']"], 1, "never mixed"),
        (["train", "hmm", "--source", "pdbp"], 1, "choose ppmi"),
        (["score", "raw/ppmi", "--out", "scores.xls"], 1, ".csv or .parquet"),
        (["score", "raw/ppmi", "--out", "scores.csv", "--model", "hmm"], 1, "run nigra train hmm"),
        (["ingest", "raw/emr", "--mapping", "absent.toml"], 1, "absent.toml"),
    ],
)
def test_refusals(folder, run, words, code, message):
    done = run(folder, "nigra", *words, code=code)
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("words", [["--help"], ["ledd", "Azilect 1 mg daily"], ["sql", "SELECT 1"]])
def test_quick_commands_import_nothing_heavy(folder, run, words):
    done = run(folder, sys.executable, "-X", "importtime", "-c", "from nigra.cli import main; main()", *words)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"prefect", "mlflow", "pymc", "sklearn", "numba"})
