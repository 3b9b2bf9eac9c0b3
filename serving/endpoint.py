"""The scoring endpoint. Everything but /ping needs the token, and no cell of a request is echoed or logged."""

import logging
import secrets
import shutil
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import FastAPI, File, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

import nigra
from nigra.errors import InputError, NigraError, explain, internal_fault
from nigra.etl.output import as_csv
from nigra.etl.read.files import find_files
from nigra.schemas.mapping_file import parse_mapping
from nigra.serving.registry import Registry
from nigra.serving.scoring import score
from nigra.workspace import Workspace

log = logging.getLogger(__name__)

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
MAX_REQUEST_BYTES = 1024**3


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else None)


def create_app(workspace: Workspace, allowed_hosts: Sequence[str] = ()) -> FastAPI:
    registry = Registry(workspace)
    for version in registry.champions().values():
        registry.load(version)
    expected = f"Bearer {workspace.token()}".encode()
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="Nigra", version=nigra.__version__, docs_url=None, redoc_url=None)

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        """Refuse a request before its body is read, and answer every failure in JSON."""
        given = request.headers.get("authorization", "").encode("latin-1")
        if request.scope["path"] != "/ping" and not secrets.compare_digest(given, expected):
            return _refusal(401, "Send the workspace's token in the header Authorization: Bearer TOKEN.")
        if "transfer-encoding" in request.headers:
            return _refusal(411, "Send the request with a Content-Length.")
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return _refusal(413, "A request is limited to 1 GB; zip the files, or split the batch by person.")
        try:
            return await handle(request)
        except NigraError as error:
            return _refusal(422, str(error))
        except Exception as error:
            log.error("%s", internal_fault(error))
            return _refusal(500, internal_fault(error))

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*LOOPBACK, *allowed_hosts])

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        return _refusal(
            422, f"The request cannot be used ({explain(error)}); upload each file as the form field files."
        )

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
