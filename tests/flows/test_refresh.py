"""`nigra refresh` as a user runs it, on the workspace's own Prefect server, and what it leaves after a failure."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import psutil
import pytest

from nigra.etl.read.files import find_files
from nigra.etl.snapshot import Snapshot
from nigra.serving.registry import Registry
from nigra.serving.scoring import score
from nigra.workspace import Workspace

TRAINED = ["ltjmm", "hmm", "forecaster"]
KILLS = int(os.environ.get("NIGRA_KILLS", 2))


@pytest.fixture(scope="module")
def first(tmp_path_factory, download, quick_workspace, run):
    """A workspace after its first refresh, and a larger download for its second."""
    folder = tmp_path_factory.mktemp("refresh")
    workspace, old = quick_workspace(folder / "workspace"), download(folder / "old")
    done = run(folder, "nigra", "refresh", old, "--workspace", workspace.root)
    return SimpleNamespace(root=workspace.root, old=old, new=download(folder / "new", 120, 5), done=done)


@pytest.fixture
def root(first, tmp_path):
    """A copy of that workspace in another place, so every test here also shows that one can be moved."""
    return shutil.copytree(first.root, tmp_path / "workspace")


@pytest.fixture(scope="module")
def start(first, environment):
    def start(root):
        command = ["nigra", "refresh", first.new, "--workspace", root]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, text=True, **pipes)

    return start


@pytest.fixture(scope="module")
def second(first, start, tmp_path_factory):
    """The second refresh, run twice at once."""
    root = shutil.copytree(first.root, tmp_path_factory.mktemp("second") / "workspace")
    rivals, seconds = [start(root), start(root)], 0
    while all(rival.poll() is None for rival in rivals):
        seconds = max(seconds, *map(cpu_seconds, rivals))
        time.sleep(0.1)
    outputs = [rival.communicate(timeout=600) for rival in rivals]
    assert [rival.returncode for rival in rivals] == [0, 0], outputs
    (scores,) = (root / "scores").glob(f"*{Snapshot.current(Workspace(root)).id}.csv")
    return SimpleNamespace(root=root, outputs=outputs, seconds=seconds, scores=pl.read_csv(scores))


def cpu_seconds(process):
    """Of a command and its Prefect server. Unlike the clock, this tells how far it has got on a busy machine too."""
    try:
        family = [parent := psutil.Process(process.pid), *parent.children()]
        return sum(sum(member.cpu_times()[:2]) for member in family)
    except psutil.NoSuchProcess:
        return 0


def assert_serves(root, inbox, sizes):
    """The snapshot is a whole one, and every champion scores."""
    workspace = Workspace(root)
    query = "SELECT count(DISTINCT participant_id), count(*) FROM observations"
    assert Snapshot.current(workspace).query(query).row(0) in sizes
    table = score(Registry(workspace), find_files([inbox])).table
    assert all(table[f"{name}_reason"].null_count() >= 400 for name in TRAINED)


def assert_completes(root, first, second, run):
    run(root, "nigra", "refresh", first.new, "--workspace", root)
    current = Snapshot.current(Workspace(root)).id
    champions = Registry(Workspace(root)).versions().filter("champion", pl.col("model").is_in(TRAINED))
    assert champions["snapshot"].to_list() == [current] * len(TRAINED)
    assert (root / f"reports/refresh-{current}.html").exists()
    scores = second.scores.join(pl.read_csv(root / f"scores/refresh-{current}.csv"), ["participant_id", "years"])
    assert scores.height == second.scores.height
    return scores


def test_the_first_refresh_trains_scores_and_reports(first):
    report = Path(first.done.stdout.strip()).read_text()
    assert all(f"{name}/1 was promoted" in report for name in TRAINED)
    assert "irt-led was skipped" in report
    assert pl.read_csv(next((first.root / "scores").glob("*.csv")))["latent_time"].count() >= 400


def test_unchanged_input_does_no_work(first, run):
    before = {path: path.stat().st_mtime_ns for path in first.root.rglob("*")}
    done = run(first.root, "nigra", "refresh", first.old, "--workspace", first.root)
    assert (done.stdout, done.stderr) == ("", "Nothing has changed since the last refresh.\n")
    assert {path: path.stat().st_mtime_ns for path in first.root.rglob("*")} == before


def test_two_runs_at_once_do_the_work_once(second):
    assert sorted("Nothing has changed" in messages for _, messages in second.outputs) == [False, True]
    versions = Registry(Workspace(second.root)).versions().filter(pl.col("model").is_in(TRAINED))
    assert versions.select("version", "champion").rows() == [(1, False), (2, True)] * len(TRAINED)
    assert len(list((second.root / "snapshots").glob("*.duckdb"))) == 2
    assert second.scores.height == 120 * 5 - 100 * 4


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_loses_nothing(first, second, root, start, run, quick_workspace, seed):
    is_new = seed % 5 == 4  # the stores themselves are then being made
    share = (seed + np.random.default_rng(seed).random()) / KILLS
    while True:
        shutil.rmtree(root)
        quick_workspace(root) if is_new else shutil.copytree(first.root, root)
        with start(root) as refresh:
            spent = 0
            while refresh.poll() is None and (spent := max(spent, cpu_seconds(refresh))) < share * second.seconds:
                time.sleep(0.02)
            refresh.kill()
            print(f"It ended with {refresh.wait()}, after saying:", *refresh.stderr.read().splitlines()[-1:])
        if refresh.returncode:
            break
        second.seconds = 0.97 * spent  # it outran the kill, so a run takes less than was thought
    assert refresh.returncode == -signal.SIGKILL
    if not is_new:
        assert_serves(root, first.old, [(100, 800), (120, 1200)])
    scores = assert_completes(root, first, second, run)
    if not is_new:  # a new workspace holds other people out
        np.testing.assert_allclose(scores["latent_time"], scores["latent_time_right"], rtol=1e-9)


@pytest.fixture
def small_disk(tmp_path, needs):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk], capture_output=True).returncode:
        needs("the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing(first, second, small_disk, start, run):
    """Each run has more room than the last, so the disk fills at a later step, until one has enough."""
    root, filler = shutil.copytree(first.root, small_disk / "workspace"), small_disk / "filler"
    messages = []
    for megabytes in count(0, max(10 / KILLS, 0.5)):
        filler.unlink(missing_ok=True)
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_disk).free - int(megabytes * 2**20))
        message = (refresh := start(root)).communicate(timeout=600)[1]
        assert_serves(root, first.old, [(100, 800), (120, 1200)])
        if not refresh.returncode:
            break
        print(megabytes, message)
        messages.append(message)
    assert len(messages) > 1
    assert all(re.search("has room|free some|No space left", text) for text in messages)
    assert not any("Traceback" in text or "please report" in text for text in messages)
    filler.unlink()
    assert_completes(root, first, second, run)


def test_a_passing_fault_is_retried_and_a_failed_model_holds_back_no_other(first, root, environment, run, tmp_path):
    settings = (good := (root / "nigra.toml").read_text()).replace("retry_seconds = []", "retry_seconds = [2, 2, 2]")
    (root / "nigra.toml").write_text(settings.replace("num_states = 3", "num_states = -3"))
    inbox = shutil.copytree(first.new, tmp_path / "inbox")
    (inbox / "more.part").touch()
    command = ["nigra", "refresh", inbox, "--workspace", root]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as refresh:
        assert "Attempt 1 failed" in refresh.stderr.readline()
        (inbox / "more.part").unlink()
        messages = refresh.stderr.read()
    assert refresh.returncode == 1
    assert "hmm failed. num_states" in messages.splitlines()[-1]
    assert messages.count("Fitting Progressive HMM") == 1
    assert "hmm failed" in (root / "reports/REFRESH-FAILED.txt").read_text()
    (root / "nigra.toml").write_text(good)
    resumed = run(root, *command).stderr
    assert resumed.count("Fitting") == 1
    assert "ltjmm/2 already has this data" in resumed
    assert not (root / "reports/REFRESH-FAILED.txt").exists()


def test_markers_reach_no_log_or_store_and_a_name_is_kept_nowhere(first, second, markers, run, tmp_path):
    root = shutil.copytree(second.root, tmp_path / "workspace")
    broken = shutil.copytree(first.new, tmp_path / "broken")
    with (broken / "visits.csv").open("a") as file:
        file.write(f'{markers.id}002,"{markers.name},F,52,9,{markers.value}')
    failure = run(root, "nigra", "refresh", broken, "--workspace", root, code=1).stderr
    logs = "".join([first.done.stderr, failure, *(text for output in second.outputs for text in output)]).encode()
    stores = [
        path.read_bytes() for name in ("mlflow", "prefect") for path in (root / name).rglob("*") if path.is_file()
    ]
    with closing(sqlite3.connect(root / "prefect/prefect.db")) as database:
        assert database.execute("SELECT 1 FROM flow_run_state WHERE message LIKE '%visits.csv%'").fetchall()
    for marker in vars(markers).values():
        assert not any(marker.encode() in content for content in (logs, *stores))
    arrays = [array for path in (root / "mlflow").rglob("*.npz") for array in np.load(path).values()]
    assert not any((array == float(markers.value)).any() for array in arrays if array.dtype.kind == "f")
    assert not any(markers.name.encode() in path.read_bytes() for path in root.rglob("*") if path.is_file())
    snapshot = Snapshot.current(Workspace(root))  # DuckDB may compress text
    tables = snapshot.query('SELECT format(\'"{}"."{}"\', schema, name) FROM (SHOW ALL TABLES)').to_series()
    content = "".join(snapshot.query(f"FROM {table}").write_csv() for table in tables)
    assert [marker in content for marker in vars(markers).values()] == [True, False, True]


def test_pruning_keeps_what_models_rest_on(first, second, download, run, tmp_path):
    root = shutil.copytree(second.root, tmp_path / "workspace")
    made = [
        Path(run(root, "nigra", "ingest", download(tmp_path / "inbox", people), "--workspace", root).stdout.strip())
        for people in (121, 122)
    ]
    assert run(root, "nigra", "prune", "--keep", "1", "--dry-run", "--workspace", root).stdout.split() == [made[0].stem]
    assert made[0].exists()
    run(root, "nigra", "prune", "--keep", "1", "--workspace", root)
    trained_on = set(Registry(Workspace(root)).versions()["snapshot"].drop_nulls())
    assert {path.stem for path in (root / "snapshots").glob("*.duckdb")} == {*trained_on, made[1].stem}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["refresh"], "Name the folder"),
        (["refresh", "postgresql://me:s3cret@127.0.0.1/x"], "setting inbox"),
        (["refresh", "."], "inside the inbox"),
        (["schedule", "absent"], "does not exist"),
        (["schedule", "in", "--cron", "0 2 30 2 *"], "five cron fields"),
        (["schedule", "in", "--timezone", "Europe/Londn"], "Europe/London'"),
    ],
)
def test_a_mistake_is_refused_before_the_night(run, tmp_path, words, complaint):
    message = run(tmp_path, "nigra", *words, code=1).stderr
    assert complaint in message
    assert "s3cret" not in message
