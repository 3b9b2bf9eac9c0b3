"""Running what is measured: commands, and servers on loopback.

A child's peak memory starts from its parent's size, so this imports nothing large.
"""

import gc
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import httpx

from nigra.workspace import OFFLINE

BIN = Path(sys.executable).parent


def measure(*command, **options):
    """The seconds and peak GB of a command that must succeed."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # forget our own peak, which large replies raise and a child inherits
    with TemporaryFile("w+") as messages:
        began = time.perf_counter()
        process = subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, "stderr": messages} | options)
        _, peak = cost(process)
        if process.returncode:
            messages.seek(0)
            raise RuntimeError(f"{command} failed: {messages.read()[-2000:]}")
    return time.perf_counter() - began, peak


def cost(process):
    """Wait for `process`, and tell its CPU seconds and the most GB that it held."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024**2


def first_and_again(call, longest=float("inf")):
    """The seconds of a first `call`, and the least of further ones: up to five, for as long as they take under 3 s."""

    def seconds():
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    first, again = seconds(), []
    while first < longest and len(again) < 5 and sum(again) < 3:
        again.append(seconds())
    return first, min(again, default=None)


@contextmanager
def server(command, token="", **environment):
    """A client of the server that `command` starts, and its process."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the server stops too
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | OFFLINE | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | environment
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=environment, start_new_session=True, **quiet)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=600, trust_env=False) as client:
            while not _is_up(client):
                if process.poll() is not None:
                    sys.exit(f"{command[:3]} did not start")
                time.sleep(0.2)
            yield client, process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def endpoint(workspace):
    return server([BIN / "nigra", "serve", "--workspace", workspace.root], workspace.token())


def _is_up(client):
    try:
        return client.get("/ping").is_success
    except httpx.TransportError:
        return False
