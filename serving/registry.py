"""The one adapter to MLflow: runs, registered versions and the champion of each model."""

import logging
import os
import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time_ns
from typing import TYPE_CHECKING

import polars as pl

import nigra
from nigra.errors import InputError
from nigra.models.base import Model
from nigra.serving.bundle import Bundle, Card
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.packaging import write_pyfunc
from nigra.serving.recipes.irt_led import published
from nigra.workspace import Workspace, stay_offline

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "nigra"
CHAMPION = "champion"
_STORED_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


def tracking_uri(workspace: Workspace) -> str:
    return workspace.settings.mlflow_uri or f"sqlite:///{workspace.folder('mlflow') / 'mlflow.db'}"


class Registry:
    """A workspace's runs and models."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._bundles: dict[Version, Bundle] = {}

    @cached_property
    def client(self) -> "MlflowClient":
        """MLflow's client, on a store that has the experiment and the published model."""
        stay_offline()
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        from mlflow import MlflowClient

        uri, is_embedded = tracking_uri(self.workspace), not self.workspace.settings.mlflow_uri
        location = (self.workspace.folder("mlflow") / "artifacts").as_uri() if is_embedded else None
        with self.workspace.lock("mlflow"), _quiet():
            client = MlflowClient(uri, uri)
            experiment = client.get_experiment_by_name(EXPERIMENT)
            if experiment is None:
                client.create_experiment(EXPERIMENT, location)
            elif location and experiment.artifact_location != location:
                _relocate(self.workspace.folder("mlflow") / "mlflow.db", experiment.artifact_location, location)
            if PUBLISHED not in _champions(client):
                recipe = published()
                card = Card(family="irt-led", selection=recipe.selection, scored_cohorts=recipe.scored_cohorts)
                self._log(client, PUBLISHED, Bundle(card, recipe.model), {})
        return client

    def register(self, bundle: Bundle, metrics: Mapping[str, float]) -> Version:
        """Log a run and register its model, which becomes the champion if it converged."""
        client = self.client
        with self.workspace.lock("mlflow"), _quiet():
            return self._log(client, bundle.card.family, bundle, metrics)

    def champions(self) -> dict[str, Version]:
        return _champions(self.client)

    def champion(self, name: str) -> Version:
        if name not in (*FAMILIES, PUBLISHED):
            raise InputError(f"There is no such model; choose {', '.join(FAMILIES)} or {PUBLISHED}.")
        if name not in (champions := self.champions()):
            other = f", or score with {PUBLISHED}" if name == "irt-led" else ""
            raise InputError(f"No {name} model is champion yet; run nigra train {name}{other}.")
        return champions[name]

    def previous(self, version: Version) -> Version | None:
        """The version that was champion when `version` was registered."""
        number = self.client.get_model_version(version.name, str(version.number)).tags.get("previous_champion")
        return _version(self.client, version.name, number) if number else None

    def versions(self) -> pl.DataFrame:
        """Every registered version, with what it was trained on."""
        champions = set(map(str, self.champions().values()))
        rows = [
            {"model": each.name, "version": int(each.version), "champion": f"{each.name}/{each.version}" in champions}
            | {key: each.tags.get(key) for key in ("converged", "source", "snapshot", "synthetic")}
            for each in self.client.search_model_versions()
            if each.name in (*FAMILIES, PUBLISHED)
        ]
        return pl.DataFrame(rows).sort("model", "version")

    def load(self, version: Version) -> Bundle:
        """A version's model, read by this Nigra and not by the copy of the code that was logged with it."""
        if version not in self._bundles:
            with TemporaryDirectory(dir=self.workspace.folder("scratch")) as folder:
                path = self.client.download_artifacts(version.run_id, "model/artifacts/bundle", folder)
                self._bundles[version] = Bundle.load(Path(path))
        return self._bundles[version]

    def _log(self, client: "MlflowClient", name: str, bundle: Bundle, metrics: Mapping[str, float]) -> Version:
        from mlflow.entities import Metric, Param

        card, model = bundle.card, bundle.model
        facts = {"source": card.source, "snapshot": card.snapshot, "synthetic": card.synthetic}
        facts |= {"published": card.source is None, "converged": model.converged_, "nigra": nigra.__version__}
        tags = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in facts.items()
            if value is not None
        }
        tags["convergence"] = model.convergence_
        if reigning := _champions(client).get(name):
            tags["previous_champion"] = str(reigning.number)
        settings = {key: value for key, value in model.get_params().items() if not isinstance(value, Model)}
        settings |= card.selection.model_dump(mode="json", exclude={"concepts"})
        figures = {**model.metrics(), **metrics, "converged": float(model.converged_)}

        experiment = client.get_experiment_by_name(EXPERIMENT).experiment_id  # type: ignore[union-attr]
        run = client.create_run(experiment, tags=tags | {"model": name}, run_name=name).info
        try:
            client.log_batch(
                run.run_id,
                metrics=[Metric(key, value, time_ns() // 10**6, 0) for key, value in figures.items()],
                params=[Param(key, str(value)) for key, value in settings.items()],
            )
            with TemporaryDirectory(dir=self.workspace.folder("scratch")) as folder:
                client.log_artifacts(run.run_id, str(_write_artifacts(bundle, Path(folder))))
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            number = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags=tags).version
        except BaseException:
            client.set_terminated(run.run_id, "FAILED")
            raise
        client.set_terminated(run.run_id)
        if model.converged_:
            client.set_registered_model_alias(name, CHAMPION, number)
        return Version(name, int(number), run.run_id)


def _champions(client: "MlflowClient") -> dict[str, Version]:
    numbers = {model.name: model.aliases.get(CHAMPION) for model in client.search_registered_models()}
    return {name: _version(client, name, number) for name in (*FAMILIES, PUBLISHED) if (number := numbers.get(name))}


def _version(client: "MlflowClient", name: str, number: str) -> Version:
    return Version(name, int(number), client.get_model_version(name, number).run_id or "")


def _write_artifacts(bundle: Bundle, scratch: Path) -> Path:
    """A folder with the pyfunc model and the table of estimates."""
    write_pyfunc(bundle, scratch / "run" / "model", scratch)
    pl.DataFrame(bundle.model.summary()).write_csv(scratch / "run" / "summary.csv")
    for path in scratch.rglob("*"):  # the copied code keeps its installed permissions
        path.chmod(0o700 if path.is_dir() else 0o600)
    return scratch / "run"


def _relocate(database: Path, old: str, new: str) -> None:
    """MLflow records absolute paths, so a workspace that has moved must have them rewritten."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, columns in _STORED_PATHS.items():
            for column in columns:
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without MLflow's reports of its routine work, and its advice to store example rows."""
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.setLevel(level)
