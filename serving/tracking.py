"""MLflow's store: opening it, and writing a run into it."""

import logging
import os
import shutil
import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from time import time_ns
from typing import TYPE_CHECKING

import polars as pl

import nigra
from nigra.errors import UnavailableError
from nigra.models.base import Model
from nigra.serving.bundle import Bundle
from nigra.serving.model_card import model_card
from nigra.serving.packaging import write_pyfunc
from nigra.workspace import Workspace, creating, stay_offline

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import RunInfo

EXPERIMENT = "nigra"
EVALUATION = "evaluation.csv"
_STORED_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


@dataclass(frozen=True)
class Record:
    """What a run keeps of one fit."""

    bundle: Bundle
    metrics: Mapping[str, float] = field(default_factory=dict)
    evaluation: pl.DataFrame = field(default_factory=pl.DataFrame)
    digests: Mapping[str, str] = field(default_factory=dict)  # of its `recipe` and its training `data`

    @property
    def tags(self) -> dict[str, str]:
        card, model = self.bundle.card, self.bundle.model
        flags = {"synthetic": card.synthetic, "published": card.source is None, "converged": model.converged_}
        facts = {"source": card.source, "snapshot": card.snapshot, "convergence": model.convergence_, **self.digests}
        facts |= {key: str(bool(value)).lower() for key, value in flags.items()} | {"nigra": nigra.__version__}
        return {key: value for key, value in facts.items() if value is not None}


def tracking_uri(workspace: Workspace) -> str:
    return workspace.settings.mlflow_uri or f"sqlite:///{workspace.folder('mlflow') / 'mlflow.db'}"


def aliased(workspace: Workspace, alias: str) -> list[tuple[str, int, str]]:
    """Each name, number and run with `alias` in the workspace's own store, if that is made.

    Importing MLflow to ask would take longer than scoring most batches.
    """
    database = workspace.root / "mlflow" / "mlflow.db"
    if workspace.settings.mlflow_uri or not database.exists():
        return []
    query = "SELECT name, version, run_id FROM registered_model_aliases JOIN model_versions USING (name, version)"
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        is_made = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'registered_model_aliases'").fetchall()
        return connection.execute(f"{query} WHERE alias = ?", [alias]).fetchall() if is_made else []


def connect(workspace: Workspace) -> MlflowClient:
    """A client of a store that has the experiment. The caller is `quiet`, and holds the lock on MLflow."""
    from mlflow import MlflowClient, MlflowException

    uri, database = tracking_uri(workspace), workspace.folder("mlflow") / "mlflow.db"
    if workspace.settings.mlflow_uri:
        client, location = MlflowClient(uri, uri), None
    else:
        with creating(database):
            client, location = MlflowClient(uri, uri), database.with_name("artifacts").as_uri()
    try:
        experiment = client.get_experiment_by_name(EXPERIMENT)
    except MlflowException:
        if location:
            raise
        raise UnavailableError("The MLflow server does not answer; start it, or correct mlflow_uri.") from None
    if experiment is None:
        client.create_experiment(EXPERIMENT, location)
    elif location and experiment.artifact_location != location:
        _relocate(database, experiment.artifact_location, location)
    return client


@contextmanager
def logged(client: MlflowClient, workspace: Workspace, name: str, record: Record) -> Iterator[RunInfo]:
    """A run with all of `record` in it, which ends with the block. The caller holds the lock."""
    from mlflow.entities import Metric, Param

    card, model = record.bundle.card, record.bundle.model
    settings = {key: value for key, value in model.get_params().items() if not isinstance(value, Model)}
    settings |= card.selection.model_dump(mode="json", exclude={"concepts"})
    figures = {**model.metrics(), **record.metrics, "converged": float(model.converged_)}
    experiment = client.get_experiment_by_name(EXPERIMENT).experiment_id  # type: ignore[union-attr]
    run = client.create_run(experiment, tags=record.tags | {"model": name}, run_name=name).info
    try:
        client.log_batch(
            run.run_id,
            metrics=[Metric(key, value, time_ns() // 10**6, 0) for key, value in figures.items()],
            params=[Param(key, str(value)) for key, value in settings.items()],
        )
        _log_artifacts(client, run.run_id, record, workspace)
        yield run
    except BaseException:
        client.set_terminated(run.run_id, "FAILED")
        raise
    client.set_terminated(run.run_id)


def _log_artifacts(client: MlflowClient, run_id: str, record: Record, workspace: Workspace) -> None:
    scratch = workspace.folder("mlflow") / "outgoing"
    shutil.rmtree(scratch, ignore_errors=True)  # a run that was killed leaves it behind
    try:
        write_pyfunc(record.bundle, scratch / "run" / "model", scratch)
        pl.DataFrame(record.bundle.model.summary()).write_csv(scratch / "run" / "summary.csv")
        (scratch / "run" / "model-card.md").write_text(model_card(record.bundle, record.evaluation), encoding="utf-8")
        if record.evaluation.height:
            record.evaluation.write_csv(scratch / "run" / EVALUATION)
        for path in scratch.rglob("*"):  # the copied code keeps its installed permissions
            path.chmod(0o700 if path.is_dir() else 0o600)
        client.log_artifacts(run_id, str(scratch / "run"))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _relocate(database: os.PathLike[str], old: str, new: str) -> None:
    """MLflow records absolute paths, so a workspace that has moved must have them rewritten."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, columns in _STORED_PATHS.items():
            for column in columns:
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


@contextmanager
def quiet() -> Iterator[None]:
    """MLflow, offline and without its reports of routine work or its advice to store example rows."""
    stay_offline()
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # MLflow's own default waits four minutes
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    import_module("mlflow")  # which sets its own level
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.setLevel(level)
