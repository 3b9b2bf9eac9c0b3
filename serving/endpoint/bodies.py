"""What a request sends. It is kept in files that have no name, so that nothing stays on disk however we end."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Literal

from fastapi import File, HTTPException, Query, Request, UploadFile

from nigra.errors import InputError
from nigra.etl.read.files import open_files
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping_file import parse_mapping
from nigra.serving.endpoint.replies import MEDIA_TYPES, Output
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.scoring import Scores
from nigra.serving.scoring.extracts import score_extracts
from nigra.serving.scoring.harmonised import score_visits
from nigra.serving.scoring.lineup import Lineup, Progress
from nigra.serving.visit_files import read_visits
from nigra.workspace import Workspace

_IN_MEMORY = 4 * 1024**2
ModelName = Literal[(*FAMILIES, PUBLISHED)]  # type: ignore[valid-type]
ModelQuery = Annotated[ModelName | None, Query(description="One model, in place of every champion")]
NameQuery = Annotated[str | None, Query(description="The source's name, in place of the mapping's")]
FilesField = Annotated[list[UploadFile], File(description="Raw extracts, or a zip of them")]
MappingField = Annotated[UploadFile | None, File(description="A mapping file")]


@dataclass(frozen=True)
class Batch:
    """Visits that have arrived, with the model versions that will score them. Closing `held` discards the visits."""

    lineup: Lineup
    score: Callable[[Progress | None], Scores]
    held: ExitStack


def extract_batch(lineup: Lineup, files: list[UploadFile], mapping: UploadFile | None, name: str | None) -> Batch:
    parsed = parse_mapping(mapping.file.read(), "that was sent") if mapping else None
    with ExitStack() as held:
        handles: dict[str, IO[bytes]] = {}
        for upload in files:
            own = (upload.filename or "").replace("\\", "/").rpartition("/")[2]
            if not own or own.startswith(".") or not own.isprintable() or len(own.encode()) > 255 or own in handles:
                raise InputError("Each uploaded file needs a plain name of its own, such as visits.csv.")
            handles[own] = held.enter_context(_nameless(lineup.workspace))
            shutil.copyfileobj(upload.file, handles[own])

        def score(progress: Progress | None) -> Scores:
            return score_extracts(lineup, open_files(handles), parsed, name, progress)

        return Batch(lineup, score, held.pop_all())


async def visits_batch(lineup: Lineup, request: Request, *, with_history: bool = True) -> Batch:
    form = form_of(request, list(MEDIA_TYPES))
    with ExitStack() as held:
        file = held.enter_context(await body_of(request, lineup.workspace))

        def score(progress: Progress | None) -> Scores:
            visits = read_visits(file, form, lineup.inputs)
            return score_visits(lineup, visits, Snapshot.latest(lineup.workspace) if with_history else None, progress)

        return Batch(lineup, score, held.pop_all())


def form_of(request: Request, forms: Sequence[Output]) -> Output:
    given = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    for form in forms:
        if given == MEDIA_TYPES[form]:
            return form
    raise HTTPException(415, f"Give the request the Content-Type {' or '.join(MEDIA_TYPES[form] for form in forms)}.")


async def body_of(request: Request, workspace: Workspace) -> IO[bytes]:
    with ExitStack() as held:
        file = held.enter_context(_nameless(workspace))
        async for chunk in request.stream():
            file.write(chunk)
        file.seek(0)
        held.pop_all()
        return file


def _nameless(workspace: Workspace) -> IO[bytes]:
    return SpooledTemporaryFile(_IN_MEMORY, dir=str(workspace.folder("scratch")))
