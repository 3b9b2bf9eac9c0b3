"""What the serving benchmarks share: large batches."""

import io
import json

import numpy as np
import polars as pl

from nigra.etl.load import load_cohort, training_ids
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.schemas.selection import Selection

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
