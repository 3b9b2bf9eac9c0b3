"""Sending jobs to a Dask cluster. Workers get arrays and return arrays, so they need no workspace."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

import nigra
from nigra.errors import InputError, UnavailableError
from nigra.workspace import Workspace, stay_offline

_PATIENCE = 20  # seconds


@contextmanager
def on_cluster(workspace: Workspace) -> Iterator[None]:
    """Within the block, chains, starts, folds and shards run on the workers of `dask_scheduler`, if it is set."""
    if not (address := workspace.settings.dask_scheduler):
        yield
        return
    stay_offline()
    from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address, client_kwargs={"timeout": _PATIENCE}) as runner:
        try:
            runner.client.wait_for_workers(1, timeout=_PATIENCE)
        except OSError, TimeoutError:
            raise UnavailableError(
                f"No Dask worker answers at {address}; start one, or unset dask_scheduler."
            ) from None
        versions = runner.client.run(_version, on_error="return").values()
        if any(version != nigra.__version__ for version in versions):
            raise InputError(f"A Dask worker lacks Nigra {nigra.__version__}; install it on each.")
        with parallel_config(backend="dask", client=runner.client):
            yield


def _version() -> str:
    return nigra.__version__
