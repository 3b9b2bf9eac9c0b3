"""The steps of a refresh. Each does only what is not done yet, so a run that failed is resumed by running it again."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

import nigra
from nigra.errors import InputError, UnavailableError, safe_message
from nigra.etl.inbox import Inbox
from nigra.etl.ingest import ingest, is_url, load_mapping
from nigra.etl.snapshot import Snapshot
from nigra.etl.wholeness import require_whole
from nigra.schemas.concept import Strict
from nigra.workspace import Workspace, replacing

log = logging.getLogger(__name__)

UNCHANGED = "Nothing has changed since the last refresh."


class Progress(Strict):
    """How far the last refresh got."""

    format: Literal[1] = 1
    read: str | None = None  # a digest of the inbox that was last ingested
    snapshot: str | None = None  # the last one that was trained on, scored and reported
    settings: str | None = None  # a digest of those that it was trained by

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        path = workspace.root / "refresh.json"
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            raise InputError(f"{path} is damaged or from a newer Nigra; delete it to refresh everything.") from None

    def save(self, workspace: Workspace, **changes: str) -> None:
        with replacing(workspace.root / "refresh.json") as draft:
            draft.write_text(self.model_copy(update=changes).model_dump_json(indent=1), encoding="utf-8")


@dataclass(frozen=True)
class Refresh:
    """A workspace, and where its downloads land: at `paths`, or else at those of its setting `inbox`."""

    workspace: Workspace
    paths: Sequence[str] = ()
    mapping: Path | None = None
    name: str | None = None

    @cached_property
    def inbox(self) -> Inbox:
        named, root = self.workspace.settings.inbox, self.workspace.root
        places = [named] if isinstance(named, str) else named
        return Inbox(self.paths or [each if is_url(each) else str(root / Path(each).expanduser()) for each in places])

    @property
    def is_due(self) -> bool:
        return self._has_news() or not self.is_finished or self._failure_note.exists()

    @property
    def is_finished(self) -> bool:
        """Whether the current snapshot has been trained on, scored and reported."""
        progress, snapshot = Progress.of(self.workspace), Snapshot.current(self.workspace)
        return (progress.snapshot, progress.settings) == (snapshot.id, self._settings_digest())

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Leave word of a failure among the reports, where it is looked for, until a run succeeds."""
        note = self._failure_note
        try:
            yield
        except Exception as error:
            with suppress(OSError), replacing(note) as draft:  # the disk may be what failed
                draft.write_text(f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {safe_message(error)}\n", encoding="utf-8")
            raise
        note.unlink(missing_ok=True)

    def ingest(self) -> None:
        """Publish the inbox if it has changed, once it is at rest and unless it looks incomplete."""
        if not self._has_news():
            return
        settings = self.workspace.settings
        self.inbox.wait_until_still(settings.settle_seconds)
        digest = self._inbox_digest()

        def require_still() -> None:
            if self._inbox_digest() != digest:
                raise UnavailableError("The files changed while they were being read; refresh again.") from None

        def accept(previous: Snapshot | None, draft: Snapshot) -> None:
            require_still()
            require_whole(previous, draft, settings.tolerated_loss)

        try:
            _, sources = ingest(self.workspace, self.inbox.filled(), load_mapping(self.mapping), self.name, accept)
        except InputError:
            require_still()
            raise
        for source in sources:
            counts = source.participants.height, source.visits.height, source.files["rows_rejected"].sum()
            log.info("Read %s: %d people and %d visits; %d rows were rejected.", source.mapping.source, *counts)
        Progress.of(self.workspace).save(self.workspace, read=digest)

    def earlier(self) -> Snapshot | None:
        """The snapshot that the last whole refresh ended on, if it is still there."""
        current, name = Snapshot.current(self.workspace), Progress.of(self.workspace).snapshot
        return current.sibling(name) if name and current.path.with_stem(name).exists() else None

    def finish(self, snapshot: Snapshot) -> None:
        Progress.of(self.workspace).save(self.workspace, snapshot=snapshot.id, settings=self._settings_digest())

    @property
    def _failure_note(self) -> Path:
        return self.workspace.folder("reports") / "REFRESH-FAILED.txt"

    def _has_news(self) -> bool:
        if not self.inbox.filled():
            return False
        is_first = Snapshot.latest(self.workspace) is None
        return is_first or self.inbox.has_database or Progress.of(self.workspace).read != self._inbox_digest()

    def _inbox_digest(self) -> str:
        mapping = self.mapping.read_bytes() if self.mapping else None
        return _digest(self.inbox.digest(), mapping, self.name, self.workspace.settings.ledd_scheme)

    def _settings_digest(self) -> str:
        return _digest(self.workspace.settings.train, self.workspace.settings.mlflow_uri)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr([nigra.__version__, *parts]).encode()).hexdigest()[:16]
