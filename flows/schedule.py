"""Refreshing on a cron schedule, for as long as this process runs."""

import os
import signal
from datetime import datetime
from hashlib import sha256
from multiprocessing import resource_tracker
from pathlib import Path
from threading import Thread
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from nigra.errors import InputError, suggestion


def next_time(cron: str, timezone: str | None) -> datetime:
    """When `cron` next fires in `timezone`, or in this machine's."""
    zone = timezone or get_localzone_name() or "UTC"
    if zone not in (zones := available_timezones()):
        raise InputError(f"There is no time zone {zone}{suggestion(zone, zones)}; name one such as Europe/London.")
    try:
        if len(cron.split()) == 5:
            return next(CronSim(cron, datetime.now(ZoneInfo(zone))))
    except CronSimError, StopIteration:
        pass
    raise InputError('The schedule must be five cron fields that name a real time, such as "0 2 * * *" for 02:00.')


def serve(root: Path, paths: list[str], mapping: Path | None, name: str | None, cron: str, timezone: str) -> None:
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from nigra.flows.refresh import refresh

    _keep_ctrl_c_from_runs()
    refresh.serve(
        name=f"{root.name}-{sha256(bytes(root)).hexdigest()[:8]}",  # workspaces may share a server
        schedule=Cron(cron, timezone=timezone),
        parameters={"root": root, "paths": paths, "mapping": mapping, "name": name},
        limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
        print_starting_message=False,
    )


def _keep_ctrl_c_from_runs() -> None:
    """Ctrl-C becomes SIGTERM, on which Prefect cancels a run in order. Its process inherits the mask, so hears none."""

    def stop(*_: object) -> None:
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, stop)  # for the threads that run already
    resource_tracker.ensure_running()  # its start would lift the mask
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    Thread(target=lambda: stop(signal.sigwait([signal.SIGINT])), daemon=True).start()
