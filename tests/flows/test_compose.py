"""The Compose file's services, each run by its own command as a local process, against a real PostgreSQL."""

import io
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import httpx
import polars as pl
import psycopg
import pytest

from nigra.serving.refreshing import Progress
from nigra.workspace import OFFLINE

ROOT = Path(__file__).parents[2]
TOKEN = "a-token-for-this-test"
SECRETS = {"NIGRA_TOKEN": TOKEN, "POSTGRES_PASSWORD": "s3cret", "NIGRA_EXTRACTS": "/landing"}
CHOICES = {"NIGRA_CRON": "* * * * *", "NIGRA_DASK_SCHEDULER": "tcp://dask-scheduler:8786"}


@pytest.fixture(scope="module")
def configure(needs, environment):
    command = [
        shutil.which("docker-compose") or needs("docker-compose"),
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    ]
    plain = {"PATH": environment["PATH"]}
    return lambda settings: subprocess.run(command, cwd=ROOT, env=plain | settings, capture_output=True, text=True)


@pytest.fixture(scope="module")
def compose(configure):
    return json.loads(configure(SECRETS | CHOICES).stdout)


@pytest.mark.parametrize("name", SECRETS)
def test_there_is_no_default_secret(configure, name):
    done = configure({key: value for key, value in SECRETS.items() if key != name})
    assert done.returncode
    assert name in done.stderr


def test_every_service_is_private_and_watched(compose):
    for name, service in compose["services"].items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(each["type"] == "volume" or each["read_only"] for each in service.get("volumes", []))
        assert "healthcheck" in service or name == "nigra"
        if service.get("entrypoint"):
            assert OFFLINE.items() <= service["environment"].items()
    assert re.findall(r"^USER (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["1000"]


@pytest.fixture(scope="module")
def stack(compose, postgres, launch, free_port, eventually, environment, tmp_path_factory, download, quick_workspace):
    folder = tmp_path_factory.mktemp("compose")
    workspace, inbox = quick_workspace(folder / "workspace"), download(folder / "extracts")
    ports = {port: free_port() for port in ("5000", "4200", "8000", "8080", "8786", "8787")} | {"5432": postgres}
    database = f"postgresql://nigra:s3cret@127.0.0.1:{postgres}"
    with psycopg.connect(f"{database}/postgres", autocommit=True) as connection:  # as the postgres image does
        connection.execute(f"CREATE DATABASE {compose['services']['postgres']['environment']['POSTGRES_DB']}")
        connection.execute(compose["configs"]["databases"]["content"])

    def local(text):
        """With the containers' hosts, ports and folders moved to this machine."""
        text = re.sub(rf"0\.0\.0\.0|\b({'|'.join(compose['services'])})(?=:\d)", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
        return re.sub(r"^(\S+=)?/(extracts|artifacts|home)", rf"\1{folder}/\2", text)

    def prepare(name):
        service = compose["services"][name]
        settings = {key: local(value) for key, value in service["environment"].items()}
        settings |= {"NIGRA_WORKSPACE": str(workspace.root), "PREFECT_RUNNER_POLL_FREQUENCY": "3"}
        return [*map(local, (service.get("entrypoint") or ["nigra"]) + (service.get("command") or []))], settings

    processes = []

    def up(*names):
        started = []
        for name in names:
            ports["8788"] = free_port()  # each worker's own
            command, settings = prepare(name)
            process = launch(*command, *["--host=127.0.0.1"] * (name == "dask-worker"), settings=settings)
            started.append((process, [*map(local, compose["services"][name]["healthcheck"]["test"][1:])]))
        for process, check in started:

            def is_healthy(process=process, check=check):
                assert process.poll() is None, process.log.read_text()
                return not subprocess.run(check, env=environment, capture_output=True).returncode

            eventually(is_healthy)
            processes.append(process)

    def nigra(*words):
        command, settings = prepare("nigra")
        return subprocess.check_output([*command, *words], env=environment | settings, text=True)

    up("mlflow", "prefect", "dask-scheduler", "dask-worker", "dask-worker")
    up("scheduler", "endpoint")
    endpoint = {"base_url": f"http://127.0.0.1:{ports['8000']}", "headers": {"Authorization": f"Bearer {TOKEN}"}}
    prefect = {"base_url": f"http://127.0.0.1:{ports['4200']}/api", "auth": ("nigra", TOKEN)}
    with (
        httpx.Client(**endpoint, timeout=120, trust_env=False) as endpoint,
        httpx.Client(**prefect, timeout=120, trust_env=False) as prefect,
    ):
        yield SimpleNamespace(
            workspace=workspace,
            inbox=inbox,
            endpoint=endpoint,
            prefect=prefect,
            nigra=nigra,
            processes=processes,
            database=database,
            folder=folder,
        )


def test_a_night_of_the_service(stack, download, eventually, markers):
    visit = [{"participant_id": "new", "years": 0, "stiffness": 50, "baseline_age": 60, "female": 1}]

    def serving():
        reply = stack.endpoint.post("/score/visits", params={"model": "ltjmm"}, json=visit)
        return reply.json()["scores"][0]["ltjmm_model"] if reply.is_success else reply.text

    def refreshed():
        """Ask for the next run now, rather than at the next minute, and wait for it."""
        before, (deployment,) = Progress.of(stack.workspace), stack.prefect.post("/deployments/filter").json()
        stack.prefect.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).raise_for_status()
        finished = lambda progress: (progress.snapshot, progress.settings)  # noqa: E731
        eventually(lambda: finished(Progress.of(stack.workspace)) != finished(before))
        return pl.read_csv(io.StringIO(stack.nigra("models"))).filter(model="ltjmm")

    first = eventually(lambda: Progress.of(stack.workspace).snapshot)  # the schedule alone brings this about
    eventually(lambda: serving() == "ltjmm/1")

    done, answers = Event(), []

    def keep_asking():
        while not done.wait(0.1):
            answers.append(serving())

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            download(stack.folder / "next", 120, 5).joinpath("visits.csv").replace(stack.inbox / "visits.csv")
            versions = refreshed()
            assert versions.select("verdict", "champion").rows() == [("promoted", False), ("promoted", True)]
            assert versions["snapshot"].to_list() == [first, Progress.of(stack.workspace).snapshot]
            eventually(lambda: answers[-1] == "ltjmm/2")

            settings = stack.workspace.settings_file
            backwards = '[train.ltjmm]\nlower_is_worse = ["stiffness"]'
            settings.write_text(settings.read_text().replace("[train.ltjmm]", backwards))
            refused = refreshed().row(-1, named=True)
            assert (refused["version"], refused["verdict"], refused["champion"]) == (3, "refused", False)
            assert "but is significantly worse than ltjmm/2" in refused["reason"]
            assert serving() == "ltjmm/2"

            assert stack.nigra("models", "rollback", "ltjmm") == "ltjmm/1\n"
            eventually(lambda: answers[-1] == "ltjmm/1")
        finally:
            done.set()
    asking.result()
    assert [version for version, _ in groupby(answers)] == ["ltjmm/1", "ltjmm/2", "ltjmm/1"]

    kept = [process.log.read_bytes() for process in stack.processes]
    kept += [path.read_bytes() for path in (stack.folder / "artifacts").rglob("*") if path.is_file()]
    for name in ("mlflow", "prefect"):
        with psycopg.connect(f"{stack.database}/{name}") as connection:
            tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            kept.append(repr([connection.execute(f'TABLE "{table}"').fetchall() for (table,) in tables]).encode())
        assert b"ltjmm/3" in kept[-1]
    assert not any(marker.encode() in content for marker in vars(markers).values() for content in kept)
