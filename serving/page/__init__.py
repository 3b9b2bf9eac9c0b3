"""The pages of `nigra serve`: the IRT-LED paper's web application, and the report of a person in the warehouse."""

from functools import cache, partial

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from nigra.errors import InputError
from nigra.etl.read.files import RawFile
from nigra.etl.snapshot import Snapshot
from nigra.schemas.instruments import updrs
from nigra.serving.families import PUBLISHED
from nigra.serving.page import typed, uploaded
from nigra.serving.page.pages import render, whole_page
from nigra.serving.page.result import result
from nigra.serving.registry import Registry, Version
from nigra.serving.report.person import person_page
from nigra.serving.report.person.person import Person

MAX_UPLOAD_BYTES = 5 * 1024**2


def page_routes(registry: Registry) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    def versions() -> dict[str, Version]:
        """The published model, and the workspace's own if that reads the same scale."""
        champions = {name: version for name, version in registry.champions().items() if name.startswith("irt-led")}
        usable = [
            name
            for name, each in champions.items()
            if set(registry.load(each).card.selection.concepts) <= set(updrs.ITEMS)
        ]
        return {name: champions[name] for name in sorted(usable, key=lambda name: name != PUBLISHED)}

    def answer(form: FormData, by_part: bool) -> Response:
        entries = {name: value for name, value in form.items() if isinstance(value, str)}
        choices = versions()
        show = partial(
            render, "calculator.html", rows=typed.rows(by_part), by_part=by_part, entries=entries, models=choices
        )
        if not form:
            return show(errors={}, result=None)
        version = choices.get(entries.get("model", ""), choices[PUBLISHED])
        upload = form.get("file")
        errors: dict[str, str] = {}
        try:
            if "upload" in form:
                if not isinstance(upload, UploadFile) or not upload.filename or (upload.size or 0) > MAX_UPLOAD_BYTES:
                    raise InputError("Choose a CSV or xlsx file of at most 5 MB.")
                visits = uploaded.visits(RawFile(upload.filename, upload.size or 0, cache(upload.file.read)))
            else:
                visits, errors = typed.visits(entries, by_part)
            if not errors:
                return show(errors={}, result=result(visits, registry.load(version), version))
        except InputError as error:
            errors = {"file" if "upload" in form else "exam": str(error)}
        return show(status=422, errors=errors, result=None)

    @routes.api_route("/", methods=["GET", "POST"])
    async def calculator(request: Request, by_part: bool = False) -> Response:
        async with request.form(max_files=1, max_fields=100) as form:
            return await run_in_threadpool(answer, form, by_part)

    def report(given_id: str) -> Response:
        try:
            person = Person.find(registry, Snapshot.current(registry.workspace), given_id)
        except InputError as error:
            return render("person.html", 422, given_id=given_id, error=str(error))
        return whole_page(person_page(person, back="/person"))

    @routes.api_route("/person", methods=["GET", "POST"])
    async def person(request: Request) -> Response:
        """The id comes in the body, so that it reaches no address bar, history or log."""
        if request.method == "GET":
            return render("person.html", given_id="", error=None)
        async with request.form(max_files=0, max_fields=10) as form:
            return await run_in_threadpool(report, str(form.get("id", "")))

    return routes
