"""Requests about jobs."""

from fastapi import APIRouter, HTTPException, Request, Response

from nigra.serving.endpoint import docs
from nigra.serving.endpoint.bodies import (
    Batch,
    FilesField,
    MappingField,
    ModelQuery,
    NameQuery,
    extract_batch,
    visits_batch,
)
from nigra.serving.endpoint.jobs import Job, Jobs, Status
from nigra.serving.endpoint.replies import TABLE, Output, table_reply
from nigra.serving.registry import Registry
from nigra.serving.scoring.lineup import Lineup


def job_routes(registry: Registry, jobs: Jobs) -> APIRouter:
    routes = APIRouter(prefix="/jobs", tags=["Jobs"])

    def submitted(batch: Batch, response: Response) -> Status:
        if not (job := jobs.submit(batch)):
            message = "There are too many jobs; wait for some to finish, and delete those that you have downloaded."
            raise HTTPException(429, message, {"Retry-After": "10"})
        response.headers["Location"] = f"/jobs/{job.status.id}"
        return job.status

    def found(name: str) -> Job:
        if not (job := jobs.current().get(name)):
            raise HTTPException(404, "There is no such job. It was deleted, or expired, or the endpoint restarted.")
        return job

    @routes.post("", status_code=202)
    def submit_raw_extracts(
        response: Response,
        files: FilesField,
        mapping: MappingField = None,
        model: ModelQuery = None,
        name: NameQuery = None,
    ) -> Status:
        """`/score` as a job."""
        return submitted(extract_batch(Lineup.of(registry, model), files, mapping, name), response)

    @routes.post("/visits", status_code=202, openapi_extra=docs.VISITS_BODY)
    async def submit_harmonised_visits(request: Request, response: Response, model: ModelQuery = None) -> Status:
        """`/score/visits` as a job."""
        return submitted(await visits_batch(Lineup.of(registry, model), request), response)

    @routes.get("")
    async def list_jobs() -> list[Status]:
        return [job.status for job in jobs.current().values()]

    @routes.get("/{job_id}")
    async def job_status(job_id: str) -> Status:
        return found(job_id).status

    @routes.get("/{job_id}/result", responses=TABLE)
    def job_result(job_id: str, output: Output = "json") -> Response:
        """The scores of a job that is done. They are kept for a day, and can be fetched in any format."""
        job = found(job_id)
        if job.status.state != "done" or not job.scores:
            raise HTTPException(409, job.status.error or "The job is not done yet; follow its progress.")
        return table_reply(job.scores, output)

    @routes.delete("/{job_id}", status_code=204)
    async def delete_job(job_id: str) -> None:
        """Stop a job, and discard its files and its result."""
        jobs.delete(found(job_id).status.id)

    return routes
