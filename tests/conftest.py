import gc
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent


def pytest_configure():
    gc.set_threshold(100_000)  # as the command does
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # an idle thread spins, on the core of the other worker


@pytest.fixture(scope="session")
def reference():
    """The folder of public data and reference workloads, which is not part of this repository."""
    folder = Path(os.environ.get("NIGRA_REFERENCE", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        refuse = pytest.fail if os.environ.get("CI") and "NIGRA_REFERENCE" in os.environ else pytest.skip
        refuse("needs the reference data: set NIGRA_REFERENCE to its folder")
    return folder


@pytest.fixture(scope="session")
def workloads(reference):
    """Cohort generators with a known truth that share no code with Nigra, by name."""
    return runpy.run_path(str(reference / "workloads.py"))


@pytest.fixture(scope="session")
def environment():
    """The environment of a user who has this Nigra on their PATH and has set nothing."""
    plain = {key: value for key, value in os.environ.items() if not key.startswith(("NIGRA_", "MLFLOW_", "PREFECT_"))}
    return plain | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(scope="session")
def run(environment):
    """Run a command in a folder, and check its exit code."""

    def run(folder, *words, code=0):
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def serving(environment):
    """A real `nigra serve` on a free port of loopback, as a client that sends the token."""

    @contextmanager
    def serving(workspace):
        command = ["nigra", "serve", "--port", "0", "--workspace", workspace]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
                headers = {"Authorization": f"Bearer {(workspace / 'token').read_text()}"}
                with httpx.Client(base_url=url, headers=headers, timeout=300, trust_env=False) as client:
                    yield client
            finally:
                server.terminate()

    return serving


@pytest.fixture(scope="session")
def needs():
    """Skip a test for want of something, except in CI, which must have everything."""
    return lambda what: (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def free_port():
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return free_port


@pytest.fixture(scope="module")
def postgres(needs, free_port):
    """The port of a new server on loopback, whose user nigra has the password s3cret."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), *filter(None, [shutil.which("pg_ctl")])]
    if not found:
        needs("PostgreSQL's server programs")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as home:
        Path(home, "password").write_text("s3cret")
        for path in (home, f"{home}/password") if user else ():
            shutil.chown(path, user)

        def control(*words):
            command = [found[-1], "-s", "-D", f"{home}/data", *words]
            subprocess.run(command, user=user, cwd=home, check=True, timeout=120)

        control("init", "-o", "--no-sync -U nigra -A scram-sha-256 --pwfile=password -E UTF8 --locale=C")
        control("start", "-l", f"{home}/log", "-o", f"-F -k {home} -h 127.0.0.1 -p {port}")
        try:
            yield port
        finally:
            control("stop", "-m", "immediate")
