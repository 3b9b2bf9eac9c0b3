"""Tables and refusals as replies. A large table is sent in slices, and JSON never holds a bare NaN."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import polars as pl
from fastapi import Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from nigra.etl.output import ROWS_AT_ONCE, csv_chunks, in_slices, parquet_chunks
from nigra.serving.scoring import Scores

Output = Literal["json", "csv", "parquet"]
MEDIA_TYPES: dict[Output, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}


class ScoresBody(BaseModel):
    scores: list[dict[str, Any]]
    models: list[str]
    batch_flags: list[str]
    files: list[dict[str, Any]] = []  # of raw extracts only, like the next
    findings: list[dict[str, Any]] = []


_REFUSAL = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The cause and the remedy", "content": {MEDIA_TYPES["json"]: {"schema": _REFUSAL}}}
}
TABLE: dict[int | str, dict[str, Any]] = {
    200: {
        "model": ScoresBody,
        "description": "The scores. The headers Nigra-Models and Nigra-Batch-Flags tell of the batch in every format.",
        "content": {MEDIA_TYPES["csv"]: {}, MEDIA_TYPES["parquet"]: {}},
    }
}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else headers)


def table_reply(scores: Scores, output: Output, key: str = "scores") -> Response:
    """In JSON the rows are under `key`, and what holds of the whole batch follows them."""
    if output == "json":
        return _reply(scores, output, _object(key, scores.slices(), _remarks(scores)))
    return _reply(scores, output, (csv_chunks if output == "csv" else parquet_chunks)(scores.slices()))


def predictions_reply(scores: Scores, slices: Iterable[pl.DataFrame]) -> Response:
    """MLflow's reply, which has no room for anything but the rows."""
    return _reply(scores, "json", _object("predictions", slices))


def _reply(scores: Scores, output: Output, chunks: Iterable[bytes]) -> Response:
    headers = {"Nigra-Models": ", ".join(scores.models), "Nigra-Synthetic": json.dumps(scores.synthetic)}
    headers |= {"Nigra-Batch-Flags": " ".join(scores.batch_flags)} if scores.batch_flags else {}
    if scores.height <= ROWS_AT_ONCE:
        return Response(b"".join(chunks), 200, headers, MEDIA_TYPES[output])
    return StreamingResponse(chunks, 200, headers, MEDIA_TYPES[output])


def _object(key: str, slices: Iterable[pl.DataFrame], others: Iterable[bytes] = ()) -> Iterator[bytes]:
    yield f'{{"{key}":'.encode()
    yield from _array(slices)
    yield from others
    yield b"}"


def _remarks(scores: Scores) -> Iterator[bytes]:
    models, flags = json.dumps(scores.models), json.dumps(scores.batch_flags)
    yield f',"models":{models},"batch_flags":{flags}'.encode()
    for name in ("files", "findings") if scores.sources else ():
        yield f',"{name}":'.encode()
        yield from _array(part for source in scores.sources for part in in_slices(getattr(source, name)))


def _array(slices: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    yield b"["
    for number, part in enumerate(part for part in slices if part.height):
        part.write_json(buffer := io.BytesIO())
        yield b"," * bool(number) + buffer.getbuffer()[1:-1]
    yield b"]"
