"""`nigra schedule` with nothing configured, and so with a Prefect server of its own."""

import os
import signal

import httpx
import psutil

from nigra.serving.refreshing import Progress


def test_a_schedule_fires_on_its_own_server(tmp_path, download, quick_workspace, launch, free_port, eventually, run):
    workspace, inbox, port = quick_workspace(tmp_path / "workspace"), download(tmp_path / "inbox"), free_port()
    words = ["nigra", "schedule", inbox, "--cron", "* * * * *", "--timezone", "Asia/Kolkata", "--port", str(port)]
    scheduler = launch(*words, "--workspace", workspace.root, settings={"PREFECT_RUNNER_POLL_FREQUENCY": "1"})
    eventually(lambda: Progress.of(workspace).snapshot or scheduler.poll() is not None)
    assert "ltjmm/1 is the champion" in scheduler.log.read_text()

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as prefect:
        assert prefect.get("/", follow_redirects=True).status_code == 200
        assert prefect.post("/api/deployments/filter").status_code == 401
        prefect.auth = "nigra", workspace.token()
        (deployment,) = prefect.post("/api/deployments/filter").json()
        assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Kolkata"
        assert "already running" in run(tmp_path, *words, "--workspace", workspace.root, code=1).stderr

        family = psutil.Process(scheduler.pid).children
        before = set(family())
        prefect.post(f"/api/deployments/{deployment['id']}/create_flow_run", json={}).raise_for_status()
        eventually(lambda: any(sum(child.cpu_times()[:2]) > 0.2 for child in set(family()) - before))
        os.killpg(scheduler.pid, signal.SIGINT)  # Ctrl-C, just as a run starts
        assert scheduler.wait(timeout=120) == 0
    assert "Traceback" not in scheduler.log.read_text()
    with workspace.lock("prefect").acquire(timeout=0):
        pass
