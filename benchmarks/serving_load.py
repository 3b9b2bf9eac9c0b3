"""Sixteen clients for a minute, with /ping watched meanwhile; and first, the latency of one client alone.

Usage: python benchmarks/serving_load.py WORKSPACE, with the workspace of `nigra demo`
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import httpx
import polars as pl
from processes import endpoint
from serving_parts import copies, request, stored_visits

from nigra.serving.families import FAMILIES
from nigra.serving.registry import Registry
from nigra.serving.scoring.lineup import Lineup
from nigra.workspace import Workspace

CLIENTS, SECONDS = 16, 60

workspace = Workspace(Path(sys.argv[1]).resolve())
stored = stored_visits(workspace, "ppmi", Lineup.of(Registry(workspace)).concepts, ("untreated", "off"))
stored = stored.filter(cohort="patient")
known = stored.filter(participant_id=stored["participant_id"][0])
new, at = next(copies(known, len(known))), known.tail(1).select("participant_id", pl.col("years") + 1)
clinic = [("files", (path.name, path.read_bytes())) for path in (workspace.root / "extracts/newcomers/emr").iterdir()]
KINDS = {
    **{f"one person by {name}": (f"/invocations?model={name}", request(new, "records")) for name in FAMILIES},
    "one person by every model": ("/score/visits", request(new, "records")),
    "a known person by every model": ("/score/visits", request(known.tail(1), "records")),
    "a known person's forecast": ("/forecast", {"json": {"at": at.to_dicts()}}),
    "1,000 visits by every model": ("/score/visits", request(pl.concat(copies(stored, 1000)), "csv")),
    "a small clinic's raw files": ("/score", {"files": clinic}),
}


def ask(client, kind):
    """The kind of request, whether it was answered well, and its milliseconds."""
    began = time.perf_counter()
    try:
        is_sound = (client.post(KINDS[kind][0], **KINDS[kind][1]) if kind in KINDS else client.get(kind)).is_success
    except httpx.TransportError:
        is_sound = False
    return kind, is_sound, 1000 * (time.perf_counter() - began)


def keep_asking(model, kinds, end, pause=0.0):
    with httpx.Client(base_url=model.base_url, headers=model.headers, timeout=60, trust_env=False) as client:
        answers = []
        for kind in cycle(kinds):
            if time.perf_counter() > end:
                return answers
            answers.append(ask(client, kind))
            time.sleep(pause)
    return answers


def show(title, answers):
    table, ms = pl.DataFrame(answers, ["kind", "is_sound", "ms"], orient="row"), pl.col("ms")
    figures = table.group_by("kind", maintain_order=True).agg(
        requests=pl.len(), errors=(~pl.col("is_sound")).sum(), median_ms=ms.median(), longest_ms=ms.max()
    )
    print(title, figures.write_csv(float_precision=1), sep="\n")


with endpoint(workspace) as (client, _), ThreadPoolExecutor(CLIENTS + 1) as pool:
    show("Alone", [ask(client, kind) for kind in KINDS for _ in range(15)])
    end, kinds = time.perf_counter() + SECONDS, list(KINDS) * CLIENTS
    clients = [pool.submit(keep_asking, client, kinds[first : first + len(KINDS)], end) for first in range(CLIENTS)]
    clients.append(pool.submit(keep_asking, client, ["/ping"], end, 0.1))
    show(f"{CLIENTS} clients for {SECONDS} s", [answer for each in clients for answer in each.result()])
