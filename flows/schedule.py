"""Refreshing on a cron schedule, for as long as this process runs."""

from datetime import datetime
from hashlib import sha256
from pathlib import Path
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
    except (CronSimError, StopIteration):
        pass
    raise InputError('The schedule must be five cron fields that name a real time, such as "0 2 * * *" for 02:00.')


def serve(root: Path, paths: list[str], mapping: Path | None, name: str | None, cron: str, timezone: str) -> None:
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from nigra.flows.refresh import refresh

    refresh.serve(
        name=f"{root.name}-{sha256(bytes(root)).hexdigest()[:8]}",  # workspaces may share a server
        schedule=Cron(cron, timezone=timezone),
        parameters={"root": root, "paths": paths, "mapping": mapping, "name": name},
        limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
        print_starting_message=False,
    )
