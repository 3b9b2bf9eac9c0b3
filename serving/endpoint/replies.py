"""Tables and refusals as replies. A large table is sent in slices, and JSON never holds a bare NaN."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import polars as pl
from fastapi import Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from nigra.etl.output import ROWS_AT_ONCE, csv_chunks, in_slices, write_parquet
from nigra.serving.scoring import Scores

Output = Literal["json", "csv", "parquet"]
MEDIA_TYPES: dict[Output, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}


class Refusal(BaseModel):
    """The cause and the remedy. It quotes no cell."""

    error: str


class ScoresBody(BaseModel):
    scores: list[dict[str, Any]]
    models: list[str]
    batch_flags: list[str]
    files: list[dict[str, Any]] = []  # of raw extracts only, like the next
    findings: list[dict[str, Any]] = []


REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Refusal, "description": "Refused"}}
TABLE: dict[int | str, dict[str, Any]] = {
    200: {
        "model": ScoresBody,
        "description": "The scores. The headers Nigra-Models and Nigra-Batch-Flags tell of the batch in every format.",
        "content": {MEDIA_TYPES["csv"]: {}, MEDIA_TYPES["parquet"]: {}},
    }
}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else headers)


@dataclass(frozen=True)
class Remarks:
    """What a reply says of the batch as a whole."""

    models: list[str]
    batch_flags: list[str]
    tables: dict[str, pl.DataFrame]

    @classmethod
    def of(cls, scores: Scores) -> Self:
        names = ("files", "findings") if scores.sources else ()
        tables = {name: pl.concat(getattr(source, name) for source in scores.sources) for name in names}
        return cls(list(map(str, scores.num_scored)), scores.batch_flags, tables)

    @property
    def headers(self) -> dict[str, str]:
        flags = {"Nigra-Batch-Flags": " ".join(self.batch_flags)} if self.batch_flags else {}
        return {"Nigra-Models": ", ".join(self.models)} | flags

    def members(self) -> Iterator[bytes]:
        """The members of a JSON object that follow the scores."""
        yield f',"models":{json.dumps(self.models)},"batch_flags":{json.dumps(self.batch_flags)}'.encode()
        for name, table in self.tables.items():
            yield f',"{name}":'.encode()
            yield from _array(in_slices(table))


def table_reply(scores: Scores, output: Output, key: str = "scores") -> Response:
    remarks = Remarks.of(scores)
    if output == "parquet":
        write_parquet(scores.table, buffer := io.BytesIO())
        return Response(buffer.getbuffer(), 200, remarks.headers, MEDIA_TYPES[output])
    chunks = text_chunks(in_slices(scores.table), output, remarks, key)
    return reply(chunks, output, remarks.headers, is_small=scores.table.height <= ROWS_AT_ONCE)


def reply(chunks: Iterable[bytes], output: Output, headers: Mapping[str, str], *, is_small: bool = False) -> Response:
    if is_small:
        return Response(b"".join(chunks), 200, headers, MEDIA_TYPES[output])
    return StreamingResponse(chunks, 200, headers, MEDIA_TYPES[output])


def text_chunks(
    slices: Iterable[pl.DataFrame], output: Output, remarks: Remarks | None, key: str = "scores"
) -> Iterator[bytes]:
    """CSV, or a JSON object with the rows under `key`."""
    if output == "csv":
        yield from csv_chunks(slices)
        return
    yield f'{{"{key}":'.encode()
    yield from _array(slices)
    yield from remarks.members() if remarks else ()
    yield b"}"


def _array(slices: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    yield b"["
    for number, part in enumerate(part for part in slices if part.height):
        part.write_json(buffer := io.BytesIO())
        yield b"," * bool(number) + buffer.getbuffer()[1:-1]
    yield b"]"
