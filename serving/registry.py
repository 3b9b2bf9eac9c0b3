"""Registered versions, and the champion of each model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import polars as pl

from nigra.errors import ConvergenceError, InputError
from nigra.serving import tracking
from nigra.serving.bundle import Bundle, Card
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.model_card import EVALUATION_SCHEMA
from nigra.serving.tracking import Record
from nigra.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"
NAMES = (*FAMILIES, PUBLISHED)
_LISTED_METRICS = ("forecast_crps", "forecast_error", "forecast_coverage")


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


@dataclass(frozen=True)
class Verdict:
    """What the gates made of a candidate."""

    promoted: bool
    reason: str

    @property
    def word(self) -> str:
        return "promoted" if self.promoted else "refused"


class Registry:
    """A workspace's runs and models."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._bundles: dict[Version, Bundle] = {}

    @cached_property
    def client(self) -> MlflowClient:
        """MLflow's client, on a store that has the published model."""
        with self._writing():
            client = tracking.connect(self.workspace)
            if PUBLISHED not in _champions(client):
                from nigra.serving.recipes.irt_led import published

                recipe = published()
                card = Card(family="irt-led", selection=recipe.selection, scored_cohorts=recipe.scored_cohorts)
                verdict = Verdict(True, "It holds the paper's own estimates.")
                self._register(client, PUBLISHED, Record(Bundle(card, recipe.model)), verdict)
        return client

    def champions(self) -> dict[str, Version]:
        found = {row[0]: Version(*row) for row in tracking.aliased(self.workspace, CHAMPION)}
        return {name: found[name] for name in NAMES if name in found} if PUBLISHED in found else _champions(self.client)

    def champion(self, name: str) -> Version:
        if name not in NAMES:
            raise InputError(f"There is no such model; choose {', '.join(FAMILIES)} or {PUBLISHED}.")
        if name not in (champions := self.champions()):
            other = f", or score with {PUBLISHED}" if name == "irt-led" else ""
            raise InputError(f"No {name} model is champion yet; run nigra train {name}{other}.")
        return champions[name]

    def find(self, text: str) -> Version:
        """The version called `ltjmm/2`, or the champion of `ltjmm`."""
        if "/" not in text:
            return self.champion(text)
        for version, _ in self.history():
            if str(version) == text:
                return version
        raise InputError(f"There is no version {text}; nigra models lists them.")

    def history(self) -> list[tuple[Version, dict[str, str]]]:
        """Every version with its tags, oldest first within each model."""
        page = self.client.search_model_versions()
        found = list(page)
        while page.token:
            found += (page := self.client.search_model_versions(page_token=page.token))
        ours = [(_version(each), each.tags) for each in found if each.name in NAMES]
        return sorted(ours, key=lambda each: (each[0].name, each[0].number))

    def versions(self) -> pl.DataFrame:
        """Every registered version, with what it was trained on, how it forecast, and the gates' verdict."""
        champions, rows = set(self.champions().values()), []
        for version, tags in self.history():
            figures = {name: float(tags[name]) if name in tags else None for name in _LISTED_METRICS}
            rows.append(
                {"model": version.name, "version": version.number, "champion": version in champions}
                | {key: tags.get(key) for key in ("converged", "source", "snapshot", "synthetic")}
                | figures
                | {key: tags.get(key) for key in ("verdict", "reason")}
            )
        types = dict.fromkeys(_LISTED_METRICS, pl.Float64) | dict.fromkeys(["source", "snapshot"], pl.String)
        return pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None)

    def previous(self, version: Version) -> Version | None:
        """The champion that `version` took over from, or was refused against."""
        number = self._tags(version).get("previous_champion")
        return _version(self.client.get_model_version(version.name, number)) if number else None

    def load(self, version: Version) -> Bundle:
        """A version's model, read by this Nigra and not by the copy of the code that was logged with it."""
        if version not in self._bundles:
            with self._artifact(version, "model/artifacts/bundle") as path:
                self._bundles[version] = Bundle.load(path)
        return self._bundles[version]

    def evaluation(self, version: Version) -> pl.DataFrame:
        """How `version` forecast people whom it had not seen, when it was trained."""
        if tracking.EVALUATION not in (each.path for each in self.client.list_artifacts(version.run_id)):
            return pl.DataFrame(schema=EVALUATION_SCHEMA)
        with self._artifact(version, tracking.EVALUATION) as path:
            return pl.read_csv(path, schema=EVALUATION_SCHEMA)

    def register(self, record: Record, verdict: Verdict) -> Version:
        """Log a run and register its model, as the champion if the verdict says so."""
        client = self.client
        with self._writing():
            version = self._register(client, record.bundle.card.family, record, verdict)
        self._bundles[version] = record.bundle
        return version

    def promote(self, version: Version) -> None:
        """Make `version` the champion, even if its forecasts were found worse."""
        if self._tags(version).get("converged") != "true":
            raise ConvergenceError(f"{version} did not converge, so it cannot be the champion; train it again.")
        with self.workspace.lock("promotion"):
            if (reigning := self.champions().get(version.name)) and reigning != version:
                self.client.set_model_version_tag(
                    version.name, str(version.number), "previous_champion", reigning.number
                )
            self._crown(self.client, version)

    def roll_back(self, name: str) -> Version:
        """Give the title back to the version that the champion took it from."""
        with self.workspace.lock("promotion"):
            if not (earlier := self.previous(reigning := self.champion(name))):
                raise InputError(f"{reigning} replaced no champion, so there is none to go back to.")
            self._crown(self.client, earlier)
        return earlier

    def _register(self, client: MlflowClient, name: str, record: Record, verdict: Verdict) -> Version:
        tags = record.tags | {key: f"{record.metrics[key]:.4f}" for key in _LISTED_METRICS if key in record.metrics}
        if reigning := _champions(client).get(name):
            tags["previous_champion"] = str(reigning.number)
        with tracking.logged(client, self.workspace, name, record) as run:
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            source = f"{run.artifact_uri}/model"
            version = _version(client.create_model_version(name, source, run.run_id, tags, description=verdict.reason))
            client.update_run(run.run_id, name=str(version))
            if verdict.promoted:
                self._crown(client, version)
            # Last, so that a version with a verdict is one whose training ran to its end.
            for key, value in (("reason", verdict.reason), ("verdict", verdict.word)):
                client.set_tag(run.run_id, key, value)
                client.set_model_version_tag(name, str(version.number), key, value)
        return version

    @staticmethod
    def _crown(client: MlflowClient, version: Version) -> None:
        client.set_registered_model_alias(version.name, CHAMPION, str(version.number))

    def _tags(self, version: Version) -> dict[str, str]:
        return dict(self.client.get_model_version(version.name, str(version.number)).tags)

    @contextmanager
    def _artifact(self, version: Version, path: str) -> Iterator[Path]:
        """Read in place where the store is a folder, so that a full disk does not stop scoring."""
        if not self.workspace.settings.mlflow_uri:
            yield self.workspace.root / "mlflow" / "artifacts" / version.run_id / "artifacts" / path
            return
        with TemporaryDirectory() as folder:
            yield Path(self.client.download_artifacts(version.run_id, path, folder))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.workspace.lock("mlflow"), tracking.quiet():
            yield


def _champions(client: MlflowClient) -> dict[str, Version]:
    numbers = {model.name: model.aliases.get(CHAMPION) for model in client.search_registered_models()}
    return {name: _version(client.get_model_version(name, number)) for name in NAMES if (number := numbers.get(name))}


def _version(found: ModelVersion) -> Version:
    return Version(found.name, int(found.version), found.run_id or "")
