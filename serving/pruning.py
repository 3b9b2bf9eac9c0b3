"""Deleting old snapshots, which happens only on request."""

from nigra.etl.snapshot import Snapshot
from nigra.serving.refreshing import Progress
from nigra.serving.registry import Registry
from nigra.workspace import Workspace


def prune(workspace: Workspace, keep: int, *, dry_run: bool = False) -> list[Snapshot]:
    """Delete and return the snapshots before the newest `keep`, but none that anything still rests on."""
    with workspace.lock("refresh"), workspace.lock("promotion"), workspace.lock("snapshots"):
        current = Snapshot.current(workspace)
        needed = {tags.get("snapshot") for _, tags in Registry(workspace).history()}
        needed |= {current.id, Progress.of(workspace).snapshot}
        newest_first = sorted(current.path.parent.glob("[0-9]*.duckdb"), reverse=True)
        unwanted = [Snapshot(path) for path in newest_first[keep:] if path.stem not in needed]
        for snapshot in [] if dry_run else unwanted:
            snapshot.path.unlink()
    return unwanted
