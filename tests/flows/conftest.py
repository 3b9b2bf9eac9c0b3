import os
import signal
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from nigra.workspace import Workspace

MARKERS = SimpleNamespace(id="ZQ7741903", name="Markername Plantedhere", value="43.918273")
MAPPING = """
source = "clinic"
time_unit = "years"
concepts = { stiffness = { worse = "higher", minimum = 0, maximum = 500 }, grip = { worse = "lower" } }
[[tables]]
participant = "id"
time = "year"
sex = "sex"
baseline_age = "age"
cohort = { constant = "patient" }
measures = { stiffness = "stiffness", grip = "grip" }
"""
SETTINGS = """
settle_seconds = 0
retry_seconds = []
[train.ltjmm]
method = "laplace"
draws = 100
[train.hmm]
num_states = 3
step_years = 1.0
"""


@pytest.fixture(scope="session")
def markers():
    return MARKERS


@pytest.fixture(scope="session")
def download():
    """Write a clinic's export into a folder. A larger one holds a smaller. Its good and bad rows carry the markers."""

    def download(folder, people=100, visits=4):
        rows = ["id,name,sex,age,year,stiffness,grip"]
        for person in range(people):
            rng = np.random.default_rng(person)
            start, speed = rng.normal(0, 3), rng.normal(1, 0.15)
            facts = f"{MARKERS.id}{person:03},{MARKERS.name},{'FM'[person % 2]},{50 + person % 30}"
            for year in range(visits):
                stiffness, grip = rng.normal(np.array([40, 60]) + np.array([3, -2]) * (start + speed * year), 1.5)
                rows.append(
                    f"{facts},{year},{MARKERS.value if (person, year) == (1, 1) else f'{stiffness:.2f}'},{grip:.2f}"
                )
        bad = f"{MARKERS.id}001,{MARKERS.name},M,51"
        rows[1:1] = [f"{bad},{MARKERS.name},{MARKERS.value},1", f"{bad},2.5,-{MARKERS.value},{MARKERS.name}"]
        folder.mkdir(exist_ok=True)
        (folder / "mapping.toml").write_text(MAPPING)
        (folder / "visits.csv").write_text("\n".join([*rows, ""]))
        return folder

    return download


@pytest.fixture(scope="session")
def quick_workspace():
    """A workspace that trains small models and never waits."""

    def quick_workspace(folder, settings=SETTINGS):
        Workspace.create(folder).settings_file.write_text(settings)
        return Workspace(folder)

    return quick_workspace


@pytest.fixture(scope="session")
def eventually():
    """Wait for a condition, which is a guard against hanging and no test of speed."""

    def eventually(condition, seconds=400):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.25)
        return result

    return eventually


@pytest.fixture(scope="module")
def launch(environment, tmp_path_factory):
    """Start a server, which is stopped with the module. Its output is in the file `log`."""
    folder, processes = tmp_path_factory.mktemp("servers"), []

    def launch(*command, settings=None):
        with (log := folder / f"{len(processes)}.log").open("w") as output:
            options = {"stdout": output, "stderr": output, "cwd": folder, "start_new_session": True}
            processes.append(subprocess.Popen(command, env=environment | (settings or {}), **options))
        processes[-1].log = log
        return processes[-1]

    yield launch
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
