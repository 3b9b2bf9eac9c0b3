"""Peak memory and CPU time of a million visits through every champion, by `nigra score` and as a job over HTTP.

Usage: python benchmarks/serving_memory.py WORKSPACE [FORM ...], with the workspace of `nigra demo`.
The forms are csv and parquet (harmonised, with every model's columns), and clinic and ppmi (raw extracts).
"""

import shutil
import subprocess
import sys
import time
from math import ceil
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from processes import BIN, cost, endpoint
from serving_parts import MEDIA_TYPES, copies, stored_visits

from nigra.etl.snapshot import Snapshot
from nigra.serving.registry import Registry
from nigra.serving.scoring.lineup import Lineup
from nigra.workspace import Workspace

VISITS = 1_000_000
RAW = {"clinic": ("emr", "mrn"), "ppmi": ("ppmi", "PATNO")}


def write(workspace, form, path):
    if form not in RAW:
        visits = stored_visits(workspace, "ppmi", Lineup.of(Registry(workspace)).concepts, ("untreated", "off"))
        clinic = stored_visits(workspace, "clinic", Lineup.of(Registry(workspace)).concepts, ("untreated", "off"))
        table = pl.concat(copies(pl.concat([visits, clinic]), VISITS))
        return table.write_csv(path) if form == "csv" else table.write_parquet(path)
    query = "SELECT count(*) FROM visits JOIN participants USING (participant_id) WHERE source = ?"
    num_copies, (name, key) = ceil(VISITS / Snapshot.current(workspace).query(query, [form]).item()), RAW[form]
    folder = shutil.copytree(workspace.root / "extracts/cohort" / name, path.with_suffix(""))
    for table in folder.rglob("*.csv"):
        if key in (rows := pl.read_csv(table, infer_schema=False, encoding="utf8-lossy")).columns:
            with table.open("wb") as file:
                for number in range(num_copies):
                    rows.with_columns(pl.col(key) + f"{number:04d}").write_csv(file, include_header=not number)
    return shutil.make_archive(folder, "zip", folder)


def by_command(workspace, form, path):
    command = [BIN / "nigra", "score", path, "--out", path.with_name("scores.csv"), "--workspace", workspace.root]
    process = subprocess.Popen(command + ["--harmonised"] * (form not in RAW), stdout=subprocess.DEVNULL)
    figures = cost(process)
    assert process.returncode == 0
    return figures


def as_job(workspace, form, path):
    with endpoint(workspace) as (client, process), path.open("rb") as file:
        if form in RAW:
            reply = client.post("/jobs", files={"files": (path.name, file)})
        else:
            reply = client.post("/jobs/visits", content=file, headers={"Content-Type": MEDIA_TYPES[form]})
        address = reply.raise_for_status().headers["Location"]
        while (status := client.get(address).json())["state"] in ("waiting", "running"):
            time.sleep(0.25)
        with client.stream("GET", f"{address}/result?output=csv") as result:
            num_lines = sum(chunk.count(b"\n") for chunk in result.raise_for_status().iter_bytes())
        assert num_lines - 1 == status["visits"] >= VISITS
        process.terminate()
        return cost(process)


if __name__ == "__main__":
    workspace = Workspace(Path(sys.argv[1]).resolve())
    print("form,file_mb,command_cpu_seconds,command_gb,job_cpu_seconds,job_gb")
    for form in sys.argv[2:] or ["csv", "parquet", *RAW]:
        with TemporaryDirectory() as folder:
            path = Path(folder) / f"visits.{'zip' if form in RAW else form}"
            with get_context("spawn").Pool(1) as pool:  # a child's peak starts from its parent's size
                pool.apply(write, (workspace, form, path))
            figures = (*by_command(workspace, form, path), *as_job(workspace, form, path))
            print(form, round(path.stat().st_size / 1e6), *(f"{each:.2f}" for each in figures), sep=",", flush=True)
