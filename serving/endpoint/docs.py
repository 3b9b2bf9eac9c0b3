"""The API's description, and Swagger UI from files of our own."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse, HTMLResponse

from nigra.serving.endpoint.replies import MEDIA_TYPES
from nigra.serving.visit_files.json_form import MAX_QUANTILES

DESCRIPTION = """Scores and forecasts of Parkinson's progression, for research: they never recommend a dose.

To try a request, give **Authorize** the workspace's token."""

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>API - Nigra</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<div id="api"></div>
<script src="/docs/swagger-ui-bundle.js"></script>
<script src="/docs/start.js"></script>
</html>"""
_START = 'SwaggerUIBundle({url: "/openapi.json", dom_id: "#api", validatorUrl: null, defaultModelsExpandDepth: -1});'
_POLICY = "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"

_NUMBER = {"type": ["number", "null"]}
_VISIT = {
    "type": "object",
    "required": ["participant_id", "years"],
    "properties": {
        "participant_id": {"type": "string", "description": "For a known person, source:id as stored"},
        "years": {"type": "number", "description": "Since the person's baseline"},
        "cohort": {"type": ["string", "null"], "description": "patient, prodromal, control, swedd or other"},
        "med_state": {"type": ["string", "null"], "description": "Of the row's exam: untreated, off or on"},
        **dict.fromkeys(["female", "baseline_age", "age", "ledd", "treatment_start_years"], _NUMBER),
    },
    "additionalProperties": {"description": "The model's concepts, such as mds_updrs_total or updrs_18"},
}
_RECORDS = {"type": "array", "items": _VISIT}
_SPLIT = {
    "type": "object",
    "required": ["columns", "data"],
    "properties": {
        "columns": {"type": "array", "items": {"type": "string"}},
        "data": {"type": "array", "items": {"type": "array", "items": {}}},
    },
}
_BY_COLUMN = {"type": "object", "required": ["participant_id", "years"]}
_FORMS = {
    "dataframe_records": _RECORDS,
    "dataframe_split": _SPLIT,
    "instances": _RECORDS,
    "inputs": {"anyOf": [_BY_COLUMN, _RECORDS]},
}
_EXAMPLE = {"participant_id": "007", "years": 0, "cohort": "patient", "med_state": "untreated", "female": 1, "ledd": 0}
_EXAMPLE |= {"baseline_age": 61, "age": 61, "mds_updrs_total": 32, "moca": 27, "updrs_20": 3, "updrs_22": 4}

VISITS_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            MEDIA_TYPES["json"]: {
                "schema": {
                    "anyOf": [
                        *(
                            {"type": "object", "required": [key], "properties": {key: form}}
                            for key, form in _FORMS.items()
                        ),
                        _RECORDS,
                    ]
                },
                "example": {"dataframe_records": [_EXAMPLE]},
            },
            MEDIA_TYPES["csv"]: {
                "schema": {"type": "string"},
                "example": f"{','.join(_EXAMPLE)}\n{','.join(map(str, _EXAMPLE.values()))}\n",
            },
            MEDIA_TYPES["parquet"]: {"schema": {"type": "string", "format": "binary"}},
        },
    }
}
_QUANTILE = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
FORECAST_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            MEDIA_TYPES["json"]: {
                "schema": {
                    "type": "object",
                    "required": ["at"],
                    "additionalProperties": False,
                    "properties": {
                        "visits": _RECORDS,
                        "at": _RECORDS,
                        "quantiles": {"type": "array", "items": _QUANTILE, "maxItems": MAX_QUANTILES},
                    },
                },
                "example": {"visits": [_EXAMPLE], "at": [{"participant_id": "007", "years": 2}], "quantiles": [0.9]},
            }
        },
    }
}


def _rows_under(key: str, *others: str) -> dict[int | str, dict[str, Any]]:
    schema = {"type": "object", "required": [key], "properties": {key: {"type": "array", "items": {"type": "object"}}}}
    return {200: {"content": {MEDIA_TYPES["json"]: {"schema": schema}} | {media: {} for media in others}}}


PREDICTIONS = _rows_under("predictions")
FORECASTS = _rows_under("forecasts", MEDIA_TYPES["csv"], MEDIA_TYPES["parquet"])


def add_docs(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(_PAGE, headers={"Content-Security-Policy": _POLICY})

    @app.get("/docs/start.js", include_in_schema=False)
    async def start() -> Response:
        return Response(_START, media_type="text/javascript")

    @app.get("/docs/swagger-ui-bundle.js", include_in_schema=False)
    async def script() -> Response:
        return FileResponse(str(files("fastapi_offline") / "static/swagger-ui-bundle.js"))

    @app.get("/docs/swagger-ui.css", include_in_schema=False)
    async def style() -> Response:
        return FileResponse(str(files("fastapi_offline") / "static/swagger-ui.css"))
