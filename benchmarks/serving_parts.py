"""What the serving benchmarks share: large batches, and servers on loopback."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from nigra.etl.load import load_cohort, training_ids
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.schemas.selection import Selection
from nigra.workspace import OFFLINE

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers stop too
BIN = Path(sys.executable).parent
MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


def stored_visits(workspace, source, concepts, states):
    snapshot = Snapshot.current(workspace)
    cohort = load_cohort(snapshot, source, training_ids(snapshot, source), concepts)
    visits = visit_table(cohort, Selection(concepts=concepts, states=states))
    return visits.drop("visit_id", "label", "exam_left_out")


def copies(visits, count):
    """`count` visits in parts: these over and over, as new people of slightly other ages and doses."""
    rng = np.random.default_rng(0)
    for number, start in enumerate(range(0, count, len(visits))):
        yield visits.head(count - start).with_columns(
            pl.col("participant_id").str.replace(".*:", f"{number:03d}-"),
            (pl.col("age", "baseline_age") + rng.uniform(-1, 1)).round(2),
            (pl.col("ledd", "ledd_known") * rng.uniform(0.9, 1.1)).round(1),
        )


def request(visits, form):
    """The keywords that post `visits` in one of MLflow's forms."""
    if form == "csv":
        content = visits.write_csv().encode()
    elif form == "parquet":
        visits.write_parquet(buffer := io.BytesIO())
        content = buffer.getvalue()
    elif form == "records":
        content = f'{{"dataframe_records":{visits.write_json()}}}'.encode()
    else:
        content = json.dumps({"dataframe_split": {"columns": visits.columns, "data": visits.rows()}}).encode()
    return {"content": content, "headers": {"Content-Type": MEDIA_TYPES.get(form, "application/json")}}


def cost(process):
    """Wait for `process`, and tell its CPU seconds and the most GB that it held."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024**2


@contextmanager
def server(command, token="", **environment):
    """A client of the server that `command` starts, and its process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | OFFLINE | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | environment
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=environment, start_new_session=True, **quiet)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=600, trust_env=False) as client:
            while not _is_up(client):
                if process.poll() is not None:
                    sys.exit(f"{command[:3]} did not start")
                time.sleep(0.2)
            yield client, process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def endpoint(workspace):
    return server([BIN / "nigra", "serve", "--workspace", workspace.root], workspace.token())


def _is_up(client):
    try:
        return client.get("/ping").is_success
    except httpx.TransportError:
        return False
