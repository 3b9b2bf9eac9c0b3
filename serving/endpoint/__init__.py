"""The scoring endpoint. No cell of a request is echoed in an error, or logged."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version as installed_version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

import nigra
from nigra.errors import explain
from nigra.serving.endpoint.docs import DESCRIPTION, add_docs
from nigra.serving.endpoint.guard import Guard
from nigra.serving.endpoint.job_routes import job_routes
from nigra.serving.endpoint.jobs import Jobs
from nigra.serving.endpoint.replies import REFUSALS, refusal
from nigra.serving.endpoint.score_routes import score_routes
from nigra.serving.endpoint.watching import WatchedRegistry
from nigra.serving.page import page_routes
from nigra.workspace import Workspace


def create_app(workspace: Workspace, allowed_hosts: Sequence[str] = ()) -> FastAPI:
    """The endpoint, with its champions loaded. While it runs, it follows their promotions."""
    registry, jobs = WatchedRegistry(workspace), Jobs()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with registry.watching(), jobs.working():
            yield

    app = FastAPI(
        title="Nigra",
        version=nigra.__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(Guard, token=workspace.token(), allowed_hosts=allowed_hosts)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, f"The request cannot be used ({explain(error)}); /docs describes what it takes.")

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail, error.headers)

    @app.get("/ping", tags=["Service"])
    @app.get("/health", tags=["Service"])
    async def health() -> dict[str, str]:
        """Whether the service is up. It needs no token."""
        return {"status": "ok"}

    # The guard checks the token. This only tells the documentation about it.
    guarded = APIRouter(dependencies=[Security(HTTPBearer(auto_error=False))], responses=REFUSALS)

    @guarded.get("/version", tags=["Service"], response_class=PlainTextResponse)
    async def version() -> str:
        """The version of MLflow whose protocol `/invocations` speaks."""
        return installed_version("mlflow")

    @guarded.get("/models", tags=["Service"])
    async def models() -> list[dict[str, Any]]:
        """Every registered version."""
        return registry.versions().to_dicts()

    guarded.include_router(score_routes(registry))
    guarded.include_router(job_routes(registry, jobs))
    app.include_router(guarded)
    app.include_router(page_routes(registry))
    add_docs(app)
    return app
