"""A Dask scheduler and two workers, each a process of its own, give the local results."""

import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

from nigra.errors import InputError, UnavailableError
from nigra.etl.ingest import ingest
from nigra.flows import cluster
from nigra.flows.cluster import on_cluster
from nigra.models import LTJMM, Forecaster, ProgressiveHMM
from nigra.models.evaluation import cross_validate
from nigra.models.jobs import run_jobs
from nigra.serving.registry import Registry
from nigra.serving.scoring import lineup, score_stored
from nigra.serving.training import train

QUIET = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
OUTCOMES = ["stiffness", "grip"]


@pytest.fixture(scope="module")
def servers(launch, free_port):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    processes = [launch("dask", "scheduler", f"--port={port}", *QUIET)]
    processes += [launch("dask", "worker", address, "--nthreads=1", *QUIET) for _ in range(2)]
    with Client(address, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield client, processes


@pytest.fixture(scope="module")
def workspace(servers, tmp_path_factory, quick_workspace):
    return quick_workspace(tmp_path_factory.mktemp("cluster"), f'dask_scheduler = "{servers[0].scheduler.address}"')


@pytest.fixture(scope="module")
def visits(tmp_path_factory, download):
    rows = pl.read_csv(download(tmp_path_factory.mktemp("inbox"), 60) / "visits.csv", skip_rows_after_header=2)
    return rows.select(*OUTCOMES, participant_id="id", years="year")


@pytest.fixture
def both_ways(servers, workspace):
    def jobs_done():
        return servers[0].run(lambda dask_worker: dask_worker.state.executed_count)

    def both_ways(work):
        local, before = work(), jobs_done()
        with on_cluster(workspace):
            remote = work()
        assert all(count > before[worker] for worker, count in jobs_done().items())
        assert_frame_equal(remote, local, rel_tol=1e-9, abs_tol=1e-12)

    return both_ways


def test_chains(both_ways, visits):
    both_ways(lambda: LTJMM(OUTCOMES, lower_is_worse=["grip"], draws=100, max_draws=100).fit(visits).summary())


def test_starts_and_the_folds_that_choose_a_number_of_states(both_ways, visits):
    both_ways(lambda: ProgressiveHMM(OUTCOMES, None, [2, 3], step_years=1, num_starts=2).fit(visits).summary())


def test_folds(both_ways, visits):
    both_ways(lambda: cross_validate(LTJMM(OUTCOMES, lower_is_worse=["grip"], method="laplace", draws=100), visits))


def test_the_forecasters_links_and_folds(both_ways, visits):
    both_ways(lambda: Forecaster(OUTCOMES, lower_is_worse=["grip"]).fit(visits).predict(visits))


def test_scoring_shards(both_ways, workspace, download, tmp_path, monkeypatch):
    snapshot, _ = ingest(workspace, [download(tmp_path / "inbox")])
    train(workspace, ["ltjmm"], {"method": "laplace", "draws": 100})
    monkeypatch.setattr(lineup, "SHARD_VISITS", 50)
    visit_ids = snapshot.query("SELECT visit_id FROM visits").to_series()
    both_ways(lambda: score_stored(Registry(workspace), snapshot, visit_ids).table)


def test_a_failed_job_raises_here_and_leaves_no_data_in_the_clusters_logs(servers, workspace, markers):
    with on_cluster(workspace), pytest.raises(ValueError, match=markers.name):
        run_jobs(float, [(markers.name,), (markers.value,)])
    with on_cluster(workspace), pytest.raises(InputError, match="participant_id"):
        run_jobs(LTJMM(OUTCOMES).fit, [(pl.DataFrame({"id": [markers.id]}),)] * 2)
    assert not any(marker in process.log.read_text() for process in servers[1] for marker in vars(markers).values())


def test_a_cluster_that_is_down_is_a_passing_fault(tmp_path, quick_workspace, free_port, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE", 0.5)
    workspace = quick_workspace(tmp_path, f'dask_scheduler = "tcp://127.0.0.1:{free_port()}"')
    with pytest.raises(UnavailableError, match="No Dask worker"), on_cluster(workspace):
        pass
