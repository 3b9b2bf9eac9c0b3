"""Requests that are answered at once."""

from collections.abc import Callable
from functools import partial
from typing import IO, Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from nigra.errors import InputError
from nigra.etl.snapshot import Snapshot
from nigra.serving.endpoint import docs
from nigra.serving.endpoint.bodies import (
    Batch,
    FilesField,
    MappingField,
    ModelName,
    ModelQuery,
    NameQuery,
    body_of,
    extract_batch,
    form_of,
    visits_batch,
)
from nigra.serving.endpoint.replies import TABLE, Output, predictions_reply, table_reply
from nigra.serving.registry import Registry
from nigra.serving.scoring.harmonised import forecast_visits
from nigra.serving.scoring.lineup import Lineup
from nigra.serving.visit_files.json_form import read_question

_AT_ONCE = 4  # requests being scored; the rest wait their turn, which bounds the memory


def score_routes(registry: Registry) -> APIRouter:
    routes, workspace, turns = APIRouter(tags=["Scoring"]), registry.workspace, CapacityLimiter(_AT_ONCE)

    async def in_turn(answer: Callable[[], Response]) -> Response:
        return await to_thread.run_sync(answer, limiter=turns)

    @routes.post("/score", responses=TABLE)
    async def score_raw_extracts(
        files: FilesField,
        mapping: MappingField = None,
        model: ModelQuery = None,
        name: NameQuery = None,
        output: Output = "json",
    ) -> Response:
        """Score raw visits exactly as `nigra score` does."""
        lineup = Lineup.of(registry, model)
        return await in_turn(lambda: _answer(extract_batch(lineup, files, mapping, name), output))

    @routes.post("/score/visits", responses=TABLE, openapi_extra=docs.VISITS_BODY)
    async def score_harmonised_visits(request: Request, model: ModelQuery = None, output: Output = "json") -> Response:
        """Score harmonised visits, a row for each. Those of known people are joined to their history."""
        batch = await visits_batch(Lineup.of(registry, model), request)
        return await in_turn(partial(_answer, batch, output))

    @routes.post("/invocations", responses=docs.PREDICTIONS, openapi_extra=docs.VISITS_BODY)
    async def invocations(request: Request, model: ModelQuery = None) -> Response:
        """MLflow's protocol. With a `model` it gives just what `mlflow models serve` does, so it joins no history."""
        try:
            batch = await visits_batch(Lineup.of(registry, model), request, with_history=False)
            return await in_turn(partial(_predictions, batch, is_plain=model is not None))
        except InputError as error:
            return JSONResponse({"error": str(error), "error_code": "BAD_REQUEST", "message": str(error)}, 400)

    @routes.post("/models/{model}/invocations", responses=docs.PREDICTIONS, openapi_extra=docs.VISITS_BODY)
    async def invocations_of_a_model(request: Request, model: ModelName) -> Response:
        """The same, for clients that take only a base address."""
        return await invocations(request, model)

    @routes.post("/forecast", responses=docs.FORECASTS, openapi_extra=docs.FORECAST_BODY)
    async def forecast(
        request: Request, model: Annotated[ModelName, Query()] = "forecaster", output: Output = "json"
    ) -> Response:
        """Forecast each outcome for each row of `at`, from the person's `visits` and stored history up to then."""
        lineup = Lineup.of(registry, model)
        form_of(request, ["json"])

        def answer(file: IO[bytes]) -> Response:
            question = read_question(file, lineup.inputs)
            return table_reply(forecast_visits(lineup, *question, Snapshot.latest(workspace)), output, "forecasts")

        with await body_of(request, workspace) as file:
            return await in_turn(partial(answer, file))

    return routes


def _answer(batch: Batch, output: Output) -> Response:
    with batch.held:
        return table_reply(batch.score(None), output)


def _predictions(batch: Batch, is_plain: bool) -> Response:
    with batch.held:
        scores = batch.score(None)
    return predictions_reply(scores, map(batch.lineup.plain, scores.slices()) if is_plain else scores.slices())
