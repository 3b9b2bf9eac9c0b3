"""Every feature through every interface, at the papers' size and at ten times that. It prints a Markdown table.

A command or flow is cold with no compiled code, a Python call as the first in its process, and a request as the first
to its server. At ten times the size compiled code is kept, and what took over 10 s is not repeated.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from processes import BIN, endpoint, first_and_again, measure

from nigra.serving.families import FAMILIES
from nigra.workspace import Workspace

CHILD = [sys.executable, Path(__file__).resolve().with_name("interfaces_python.py")]
SHAPES = ("3 outcomes", "17 outcomes", "mostly one visit", "60 visits", "mostly missing")
LONG = 10  # seconds


class Bench:
    """The features at one size. Each yields its name and a function that returns cold and warm seconds and peak GB."""

    def __init__(self, folder, people, seed, is_large):
        self.folder, self.people, self.seed, self.is_large = folder, people, seed, is_large
        self.longest = LONG if is_large else float("inf")
        self.workspace = Workspace.create(folder / "workspace")

    @property
    def environment(self):
        return os.environ | {"NIGRA_WORKSPACE": str(self.workspace.root), "NIGRA_SETTLE_SECONDS": "0"}

    def nigra(self, *words, **settings):
        return measure(BIN / "nigra", *map(str, words), cwd=self.folder, env=self.environment | settings)

    def twice(self, *words, afresh=False):
        """Both runs start from the same state: that of the workspace or, `afresh`, of an empty one."""
        settings = {} if self.is_large else {"NUMBA_CACHE_DIR": mkdtemp(dir=self.folder)}
        with TemporaryDirectory(dir=self.folder) as first, TemporaryDirectory(dir=self.folder) as second:
            if not afresh:
                first = str(self.workspace.root)
                shutil.copytree(first, second, dirs_exist_ok=True)
            cold, peak = self.nigra(*words, NIGRA_WORKSPACE=first, **settings)
            if cold > self.longest:
                return cold, None, peak
            return cold, *self.nigra(*words, NIGRA_WORKSPACE=second, **settings)

    def commands(self):
        size = ["--participants", self.people, "--seed"]
        self.nigra("synth", "raw", *size, self.seed)
        self.nigra("synth", "forms", *size, self.seed, "--emr-forms")
        self.nigra("synth", "new", *size, self.seed + 1)
        self.nigra("ingest", "raw")
        yield "--help", partial(self.twice, "--help")
        yield "ledd", partial(self.twice, "ledd", "Sinemet 25/100 tid", "entacapone 200 mg tid")
        yield "synth", partial(self.twice, "synth", "again", *size, self.seed)
        yield "ingest", partial(self.twice, "ingest", "raw", afresh=True)
        for form in ("omop", "fhir", "redcap"):
            yield f"ingest, {form}", partial(self.twice, "ingest", f"forms/{form}", afresh=True)
        self.child("scatter", "many")
        yield "ingest, a file a person", partial(self.twice, "ingest", "many", afresh=True)
        yield "sql", partial(self.twice, "sql", "SELECT concept, avg(value) FROM observations GROUP BY ALL")
        yield "export", partial(self.twice, "export")
        yield "diff", self.difference
        for family in FAMILIES:
            yield f"train {family}", partial(self.twice, "train", family)
        self.require_models()
        yield "models", partial(self.twice, "models")
        yield "models compare", partial(self.twice, "models", "compare", "forecaster", "ltjmm")
        yield "score", partial(self.twice, "score", "new", "--out", "scores.csv")
        self.child("batch", "batch.csv")
        yield "score --harmonised", partial(self.twice, "score", "batch.csv", "--harmonised", "--out", "scores.csv")
        yield "report", partial(self.twice, "report")
        yield "report --person", partial(self.twice, "report", "--person", self.person())
        yield "trial", partial(self.twice, "trial")
        yield "trial, another design", partial(self.twice, "trial", "--years", 3)

    def python(self):
        for family in FAMILIES:
            for verb in ("fit", "predict", "forecast", "simulate"):
                yield f"{family} {verb}", partial(self.child, verb, family)
        yield "plan_trial", partial(self.child, "plan_trial", "forecaster")
        for shape in SHAPES:
            for family in ("ltjmm", "hmm", "forecaster"):
                yield f"{family} fit and predict, {shape}", partial(self.child, "shape", family, shape)

    def requests(self):
        shutil.make_archive(self.folder / "new", "zip", self.folder / "new")
        batch = {"content": (self.folder / "batch.csv").read_bytes(), "headers": {"Content-Type": "text/csv"}}
        raw = {"files": {"files": ("new.zip", (self.folder / "new.zip").read_bytes())}}
        at = [{"participant_id": self.person(), "years": 20}]
        yield "/score", partial(self.request, "/score?output=csv", raw)
        yield "/jobs", partial(self.request, "/jobs", raw)
        yield "/score/visits", partial(self.request, "/score/visits", batch)
        yield "/invocations, ltjmm", partial(self.request, "/invocations?model=ltjmm", batch)
        yield "/forecast, one person", partial(self.request, "/forecast", {"json": {"at": at}})
        yield "/person", partial(self.request, "/person", {"data": {"id": self.person()}})
        exam = {f"updrs_{item}": 1 for item in range(18, 32)} | {"age": 64}
        yield "/, one typed exam", partial(self.request, "/", {"data": exam})

    def flows(self):
        yield "demo", partial(self.twice, "demo", "--participants", self.people, "--seed", self.seed, afresh=True)
        self.workspace = Workspace.create(self.folder / "refreshed")
        yield "refresh, the first", partial(self.twice, "refresh", "raw")
        yield "refresh, unchanged", partial(self.twice, "refresh", "raw")
        yield "refresh, a new download", self.new_download

    def new_download(self):
        """It has lost a few of the clinic's visits, so that one model is trained again."""
        lines = (visits := self.folder / "raw/emr/visits.csv").read_bytes().splitlines(keepends=True)
        visits.write_bytes(b"".join(lines[: -len(lines) // 100]))
        return self.twice("refresh", "raw")

    def difference(self):
        """Between two studies, in which nearly every value differs."""
        with TemporaryDirectory(dir=self.folder) as root:
            shutil.copytree(self.workspace.root, root, dirs_exist_ok=True)
            self.nigra("ingest", "new", "--workspace", root)
            return self.twice("diff", "--workspace", root)

    def request(self, path, body):
        def ask(client):
            reply = client.post(path, **body).raise_for_status()
            if job := reply.headers.get("Location"):
                while client.get(job).json()["state"] in ("waiting", "running"):
                    time.sleep(0.05)
                client.get(f"{job}/result?output=csv").raise_for_status()

        with endpoint(self.workspace) as (client, server):
            times = first_and_again(partial(ask, client), self.longest)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
        return *times, int(peak) / 1024**2

    def child(self, *words):
        with (self.folder / "times").open("w+") as times:
            options = {"cwd": self.folder, "env": self.environment, "stdout": times}
            _, peak = measure(*CHILD, *map(str, (self.people, self.seed, self.longest, *words)), **options)
            times.seek(0)
            return *json.loads(times.read() or "[]"), peak

    def output(self, *words):
        return subprocess.check_output([BIN / "nigra", *words], env=self.environment, text=True)

    def person(self):
        return self.output(
            "sql",
            "SELECT min(participant_id) FROM participants WHERE cohort = 'patient' AND enrolled AND source = 'ppmi'",
        ).split()[-1]

    def require_models(self):
        listed = self.output("models")
        for family in FAMILIES:
            if f"\n{family}," not in listed:
                self.nigra("train", family)


def line(*cells):
    print(
        "|",
        " | ".join("" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else cell for cell in cells),
        "|",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=900)
    parser.add_argument("--seed", type=int, default=7105)
    parser.add_argument("--only", default="", help="a pattern for the interface and feature, such as 'HTTP|train'")
    options = parser.parse_args()
    heading = ["Interface", "Feature", "Cold s", "Warm s", "GB", "10x: first s", "Again s", "GB", "Time x", "Memory x"]
    line(*heading)
    line(*["---"] * len(heading))
    with TemporaryDirectory() as name:
        benches = [Bench(Path(mkdtemp(dir=name)), options.people * times, options.seed, times > 1) for times in (1, 10)]
        groups = {"Command": Bench.commands, "Python": Bench.python, "HTTP": Bench.requests, "Flow": Bench.flows}
        for interface, features in groups.items():
            for (feature, small), (_, large) in zip(*map(features, benches), strict=True):
                if re.search(options.only, f"{interface} {feature}"):
                    (_, warm, peak), (first, again, large_peak) = figures = small(), large()
                    line(interface, feature, *figures[0], *figures[1], (again or first) / warm, large_peak / peak)


if __name__ == "__main__":
    main()
