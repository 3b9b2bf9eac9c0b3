"""Time 100,000 visits through the endpoint and through `mlflow models serve`, and check that the numbers agree.

Usage: python benchmarks/serving_speed.py WORKSPACE [MODEL ...], with the workspace of `nigra demo`.
The variable FORMS chooses among csv, parquet, split and records.
"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl
from polars.testing import assert_frame_equal
from processes import BIN, endpoint, server
from serving_parts import copies, request, stored_visits

from nigra.serving.families import FAMILIES
from nigra.serving.registry import Registry
from nigra.serving.scoring.harmonised import score_visits
from nigra.serving.scoring.lineup import Lineup
from nigra.workspace import Workspace

VISITS, CHECKED = 100_000, 2000
FORMS = os.environ.get("FORMS", "csv parquet split records").split()


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def poster(client, path):
    return lambda keywords: client.post(path, **keywords).raise_for_status()


def predictions(reply):
    rows = json.loads(reply.content, parse_constant=lambda _: None)["predictions"]  # MLflow writes NaN
    return pl.DataFrame(rows, infer_schema_length=None)


def compare(registry, name, ours, theirs, plain):
    lineup = Lineup.of(registry, name)
    (bundle,) = lineup.bundles.values()
    selection = bundle.card.selection
    stored = stored_visits(registry.workspace, bundle.card.source, selection.concepts, selection.states)
    visits = pl.concat(copies(stored, VISITS)).rechunk()
    few, frame = visits.head(CHECKED), visits.to_pandas()
    expected = bundle.predict(few)
    for found in (
        pl.from_pandas(plain.predict(few.to_pandas())),
        *(predictions(post(request(few, form))) for post in (ours, theirs) for form in FORMS),
    ):
        assert_frame_equal(found.cast(expected.schema), expected, rel_tol=1e-9, abs_tol=1e-9)

    # Each server's overhead is over the very call that it makes.
    inside = [seconds(partial(score_visits, lineup, visits, None)), seconds(partial(plain.predict, frame))]
    for form in FORMS:
        keywords = request(visits, form)
        over_http = [seconds(partial(post, keywords)) for post in (ours, theirs)]
        overhead = [whole - part for whole, part in zip(over_http, inside, strict=True)]
        figures = (f"{figure:.2f}" for figure in (*over_http, *inside, overhead[0] / overhead[1]))
        print(name, visits.width, form, round(VISITS / over_http[0]), *figures, sep=",", flush=True)
    person = request(visits.filter(participant_id=visits["participant_id"][0]), "records")
    latencies = (1000 * median(seconds(partial(post, person)) for _ in range(50)) for post in (ours, theirs))
    print(name, visits.width, "one person in ms", "", *(f"{each:.1f}" for each in latencies), sep=",", flush=True)


registry = Registry(Workspace(Path(sys.argv[1]).resolve()))
print("model,columns,form,visits_a_second,nigra_http,mlflow_http,nigra_in_process,mlflow_in_process,overhead_ratio")
with endpoint(registry.workspace) as (client, _):
    for name in sys.argv[2:] or FAMILIES:
        import mlflow.pyfunc

        folder = registry.client.download_artifacts(registry.champion(name).run_id, "model")
        command = [BIN / "mlflow", "models", "serve", "--env-manager", "local", "--timeout", "600", "-m", folder]
        with server(command) as (peer, _):
            ours, theirs = poster(client, f"/invocations?model={name}"), poster(peer, "/invocations")
            compare(registry, name, ours, theirs, mlflow.pyfunc.load_model(folder))
