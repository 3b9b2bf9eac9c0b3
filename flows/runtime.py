"""The Prefect server that a workspace's flows report to. Prefect reads its settings as it is imported."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

import httpx
from filelock import Timeout

from nigra.errors import InputError, UnavailableError
from nigra.workspace import Workspace, creating, replacing, stay_offline

_LONGEST_START = 300  # seconds

type Listen = Callable[[], socket.socket]


@contextmanager
def prefect_server(
    workspace: Workspace, listen: Listen | None = None, *, shared: bool = True, flow: str | None = None
) -> Iterator[str]:
    """Point Prefect at the configured server, else at the workspace's own, and yield its URL.

    The workspace's is started for the block unless a lasting one runs. With `listen`, it is a lasting one: it has
    the UI and keeps schedules, and other commands use it. A schedule is not `shared`, since its host could stop.
    The module of the `flow` to be run is imported while the server starts.
    """
    stay_offline()
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    os.environ |= {"PREFECT_HOME": str(workspace.folder("prefect")), "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "false"}
    with ExitStack() as stack:
        if url := workspace.settings.prefect_url:
            _require_answer(url, 10, "The Prefect server does not answer; start it, or correct prefect_url.")
        else:
            os.environ["PREFECT_API_AUTH_STRING"] = f"nigra:{workspace.token()}"
            if (url := _running(workspace, stack)) and not shared:
                raise InputError("nigra schedule or nigra ui is already running in this workspace; stop it first.")
            url = url or stack.enter_context(_started(workspace, listen() if listen else None, flow))
        os.environ["PREFECT_API_URL"] = url
        yield url


def _running(workspace: Workspace, stack: ExitStack) -> str | None:
    """A lasting server's URL; or else none, once `stack` holds the right to start a server."""
    address = workspace.folder("prefect") / "url"
    while True:
        try:
            stack.enter_context(workspace.lock("prefect").acquire(timeout=0.5))
        except Timeout:
            if address.exists():
                return address.read_text(encoding="utf-8")
        else:
            address.unlink(missing_ok=True)
            return None


@contextmanager
def _started(workspace: Workspace, lasting: socket.socket | None, flow: str | None) -> Iterator[str]:
    folder, listener = workspace.folder("prefect"), lasting or socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    url = f"{origin}/api"
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,  # by default, any web page may call it
        "PREFECT_SERVER_UI_ENABLED": str(bool(lasting)),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_LOGGING_LEVEL": "CRITICAL",
    }
    command = [sys.executable, "-m", "nigra.flows.server", str(listener.fileno()), str(bool(lasting))]
    with ExitStack() as stack:
        with creating(folder / "prefect.db"):
            quiet = None if os.environ.get("NIGRA_DEBUG") else subprocess.DEVNULL
            server = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=quiet,
                cwd=folder,
                env=os.environ | settings,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # so that it outlives a Ctrl-C for long enough to hear of it
            )
            stack.enter_context(server)
            listener.close()
            if flow:
                os.environ["PREFECT_API_URL"] = url
                import_module(f"nigra.flows.{flow}")
            _require_answer(url, _LONGEST_START, f"Prefect could not start; check that the disk of {folder} has room.")
        if lasting:
            with replacing(folder / "url") as draft:
                draft.write_text(url, encoding="utf-8")
        try:
            yield url
        finally:
            _send_last_reports()


def _require_answer(url: str, seconds: float, complaint: str) -> None:
    try:
        httpx.get(f"{url.rstrip('/')}/health", timeout=seconds, trust_env=False).raise_for_status()
    except httpx.HTTPError, httpx.InvalidURL:
        raise UnavailableError(complaint) from None


def _send_last_reports() -> None:
    """Prefect sends events and logs in the background, and would otherwise go on trying after the server has gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)
