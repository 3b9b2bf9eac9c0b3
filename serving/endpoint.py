"""The scoring endpoint. No cell of a request is echoed or logged."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import FastAPI, File, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware

import nigra
from nigra.errors import InputError, explain
from nigra.etl.output import as_csv
from nigra.etl.read.files import find_files
from nigra.schemas.mapping_file import parse_mapping
from nigra.serving.guard import Guard, refusal
from nigra.serving.page import page_routes
from nigra.serving.registry import Registry
from nigra.serving.scoring import score
from nigra.workspace import Workspace

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def create_app(workspace: Workspace, allowed_hosts: Sequence[str] = ()) -> FastAPI:
    registry = Registry(workspace)
    for version in registry.champions().values():
        registry.load(version)
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="Nigra", version=nigra.__version__, docs_url=None, redoc_url=None)

    app.middleware("http")(Guard(workspace.token()))
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*LOOPBACK, *allowed_hosts])

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, f"The request cannot be used ({explain(error)}); upload each file as the form field files.")

    @app.get("/ping")
    async def ping() -> dict[str, str]:
        """Whether the service is up."""
        return {"status": "ok"}

    @app.get("/models")
    def models() -> list[dict[str, Any]]:
        """Every registered version."""
        return registry.versions().to_dicts()

    @app.post("/score")
    def score_extract(
        files: Annotated[list[UploadFile], File(description="Raw extracts, or a zip of them")],
        mapping: Annotated[UploadFile | None, File(description="A mapping file")] = None,
        model: Annotated[str | None, Query(description="One model, in place of all")] = None,
        name: Annotated[str | None, Query(description="The source's name, in place of the mapping's")] = None,
        output: Literal["json", "csv"] = "json",
    ) -> Response:
        """Score raw visits exactly as `nigra score` does."""
        parsed = parse_mapping(mapping.file.read(), "that was sent") if mapping else None
        with TemporaryDirectory(dir=workspace.folder("scratch")) as folder:
            for upload in files:
                _keep(upload, Path(folder))
            scores = score(registry, find_files([Path(folder)]), parsed, name, model)
        if output == "csv":
            return Response(as_csv(scores.table), media_type="text/csv")
        parts = {
            "scores": scores.table,
            "files": pl.concat(source.files for source in scores.sources),
            "findings": pl.concat(source.findings for source in scores.sources),
        }
        body = ",".join(f'"{key}":{table.write_json()}' for key, table in parts.items())
        return Response(f"{{{body}}}", media_type="application/json")

    app.include_router(page_routes(registry))
    return app


def _keep(upload: UploadFile, folder: Path) -> None:
    name = (upload.filename or "").replace("\\", "/").rpartition("/")[2]
    if (
        not name
        or name.startswith(".")
        or not name.isprintable()
        or len(name.encode()) > 255
        or (folder / name).exists()
    ):
        raise InputError("Each uploaded file needs a plain name of its own, such as visits.csv.")
    with (folder / name).open("wb") as copy:
        shutil.copyfileobj(upload.file, copy)
