"""One private folder that holds everything Nigra keeps. Nothing in it depends on where it is."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import FileLock

from nigra.errors import InputError
from nigra.settings import TEMPLATE, Settings

# These libraries report to their makers, or unpickle, unless told not to before they are imported.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
}


def stay_offline() -> None:
    """Call this before importing MLflow or Prefect."""
    os.environ.update(OFFLINE)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path` that takes its place once it is whole and on disk, and never otherwise."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.chmod(0o600)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def creating(database: Path) -> Iterator[None]:
    """Around a library's opening of its SQLite `database`. If its first setting up was cut short, that begins anew."""
    mark = database.with_name(f".{database.name}.unfinished")
    if mark.exists():
        for part in database.parent.glob(f"{database.name}*"):
            part.unlink()
    elif not database.exists():
        mark.touch(mode=0o600)
    yield
    mark.unlink(missing_ok=True)


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def create(cls, root: Path) -> Self:
        """The workspace at `root`, made if it is missing."""
        workspace = cls(root.resolve())
        if not workspace.settings_file.exists():
            if root.is_file():
                raise InputError(f"{root} is a file; name a folder as the workspace.")
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(workspace.settings_file) as draft:
                draft.write_text(TEMPLATE, encoding="utf-8")
        return workspace

    @property
    def settings_file(self) -> Path:
        return self.root / "nigra.toml"

    @cached_property
    def settings(self) -> Settings:
        return Settings.read(self.settings_file)

    def folder(self, name: str) -> Path:
        """A private folder of this workspace, made if it is missing."""
        path = self.root / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def lock(self, name: str) -> FileLock:
        """A lock between processes, which the system releases if its holder dies."""
        return FileLock(self.folder("locks") / name, mode=0o600)

    def token(self) -> str:
        """The endpoint's token: the configured one, else a random one that is kept here."""
        if self.settings.token and self.settings.token.get_secret_value():
            return self.settings.token.get_secret_value()
        path = self.root / "token"
        if not (path.exists() and path.read_text(encoding="utf-8").strip()):
            with replacing(path) as draft:
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_urlsafe(32), encoding="utf-8")
        return path.read_text(encoding="utf-8").strip()
