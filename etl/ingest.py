"""From paths to harmonised sources, and from those to a snapshot."""

from collections.abc import Sequence
from pathlib import Path

from nigra.errors import InputError
from nigra.etl.harmonise import harmonise
from nigra.etl.publish import publish
from nigra.etl.read.extract import Extract, NothingRecognisedError, read_built_in, read_extract, split_by_source
from nigra.etl.read.files import RawFile, find_files
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Harmonised
from nigra.schemas.mapping import Mapping
from nigra.schemas.mapping_file import parse_mapping
from nigra.workspace import Workspace


def load_mapping(path: Path | None) -> Mapping | None:
    return parse_mapping(path.read_bytes(), path.name) if path else None


def read_sources(
    files: Sequence[RawFile], mapping: Mapping | None, name: str | None = None, known: Sequence[Mapping] = ()
) -> list[Extract]:
    """Read `files` by `mapping`, else by the `mapping.toml` above them, else by a built-in layout or one of `known`."""
    extracts, refusals = [], []
    for own, members in [(mapping, files)] if mapping else split_by_source(files):
        if own:
            extracts.append(read_extract(members, own))
            continue
        try:
            extracts += read_built_in(members)
        except NothingRecognisedError as refusal:
            extracts += _by_known_mapping(members, known)
            refusals.append(refusal)
    if not extracts:
        raise refusals[0]
    if name:
        extracts[0].mapping = extracts[0].mapping.renamed(name)
    names = [extract.mapping.source for extract in extracts]
    if len(set(names)) < len(names) or (name and len(names) > 1):
        raise InputError("These paths hold several sources that would share one name; give them one at a time.")
    return extracts


def _by_known_mapping(files: Sequence[RawFile], known: Sequence[Mapping]) -> list[Extract]:
    fitting = []
    for mapping in known:
        try:
            fitting.append(read_extract(files, mapping))
        except NothingRecognisedError:
            continue
    if len(fitting) > 1:
        names = " and ".join(extract.mapping.source for extract in fitting)
        raise InputError(f"These files could be from {names}; say which with --mapping.")
    return fitting


def ingest(
    workspace: Workspace, paths: Sequence[Path], mapping: Mapping | None = None, name: str | None = None
) -> tuple[Snapshot, list[Harmonised]]:
    """Harmonise the sources under `paths` and publish them, keeping the workspace's other sources."""
    extracts = read_sources(find_files(paths), mapping, name)
    sources = [harmonise(extract, workspace.settings.ledd_scheme) for extract in extracts]
    for source in sources:
        if source.visits.is_empty():
            raise InputError(f"The files of {source.mapping.source} hold no visits; give the whole extract.")
    return publish(workspace, sources), sources
