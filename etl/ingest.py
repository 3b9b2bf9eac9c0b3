"""From paths to harmonised sources, and from those to a snapshot."""

import re
from collections.abc import Sequence
from pathlib import Path

from nigra.errors import InputError
from nigra.etl.emr import layouts
from nigra.etl.emr.draft import drafting
from nigra.etl.harmonise import harmonise
from nigra.etl.publish import Accept, publish
from nigra.etl.read.extract import Extract, NothingRecognisedError, read_built_in, split_by_source
from nigra.etl.read.files import RawFile, find_files
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Harmonised
from nigra.schemas.mapping import Mapping
from nigra.schemas.mapping_file import parse_mapping
from nigra.schemas.sources.emr import STANDARD
from nigra.workspace import Workspace

_URL = re.compile(r"[^/]{2,}:/")  # also a mistyped one, whose password "no such path" would repeat


def is_url(place: Path | str) -> bool:
    return isinstance(place, str) and bool(_URL.match(place))


def load_mapping(path: Path | None) -> Mapping | None:
    return parse_mapping(path.read_bytes(), path.name) if path else None


def read_sources(
    files: Sequence[RawFile], mapping: Mapping | None, name: str | None = None, known: Sequence[Mapping] = ()
) -> list[Extract]:
    """Read `files` by `mapping`, else by the `mapping.toml` above them, else by a built-in layout or one of `known`."""
    return _named(_read_files(files, mapping, known), name)


def _read_files(files: Sequence[RawFile], mapping: Mapping | None, known: Sequence[Mapping] = ()) -> list[Extract]:
    extracts, refusals = [], []
    for own, members in [(mapping, files)] if mapping or not files else split_by_source(files):
        try:
            extracts += [layouts.read(members, own)] if own else _recognised(members, known)
        except NothingRecognisedError as refusal:
            if own:
                raise
            refusals.append(refusal)
    if not extracts:
        raise refusals[0]
    return extracts


def _named(extracts: list[Extract], name: str | None) -> list[Extract]:
    if name:
        extracts[0].mapping = extracts[0].mapping.renamed(name)
    names = [extract.mapping.source for extract in extracts]
    if len(set(names)) < len(names) or (name and len(names) > 1):
        raise InputError("These paths hold several sources that would share one name; give them one at a time.")
    return extracts


def _recognised(files: Sequence[RawFile], known: Sequence[Mapping]) -> list[Extract]:
    """Content decides what the files are. Their names only decide what is tried first, which saves reading twice."""

    def by_layout(layout: str) -> list[Extract]:
        return _by_one_of(files, [mapping for mapping in known if mapping.layout == layout] or [STANDARD[layout]])

    extracts = [extract for layout in layouts.suggested(files) for extract in by_layout(layout)]
    try:
        return extracts + read_built_in(layouts.left_over(files, extracts))
    except NothingRecognisedError:
        others = [mapping for mapping in known if mapping.layout not in STANDARD]
        if extracts := extracts or _by_one_of(files, others) or by_layout("omop"):
            return extracts
        raise


def _by_one_of(files: Sequence[RawFile], mappings: Sequence[Mapping]) -> list[Extract]:
    """`files` as read by the mapping of whose columns they lack fewest, if any fits."""
    fitting = []
    for mapping in mappings:
        try:
            fitting.append(layouts.read(files, mapping))
        except NothingRecognisedError:
            continue
    gaps = [extract.findings.frame().filter(code="absent_column").height for extract in fitting]
    fitting = [extract for extract, num_gaps in zip(fitting, gaps, strict=True) if num_gaps == min(gaps)]
    if len(fitting) > 1:
        names = " and ".join(extract.mapping.source for extract in fitting)
        raise InputError(f"These files could be from {names}; say which with --mapping.")
    return fitting


def ingest(
    workspace: Workspace,
    paths: Sequence[Path | str],
    mapping: Mapping | None = None,
    name: str | None = None,
    accept: Accept | None = None,
) -> tuple[Snapshot, list[Harmonised]]:
    """Harmonise the sources at `paths`, or at URLs of databases, and publish them beside the workspace's others."""
    urls = [str(path) for path in paths if is_url(path)]
    files = find_files(Path(path) for path in paths if path not in urls)
    extracts = [layouts.read_url(url, mapping or STANDARD["omop"]) for url in urls]
    with drafting(workspace, files, mapping):
        extracts += _read_files(files, mapping) if files else []
    sources = [harmonise(extract, workspace.settings.ledd_scheme) for extract in _named(extracts, name)]
    for source in sources:
        # A hospital's export may have people but neither encounters nor scores. A study's never does.
        if (source.participants if source.mapping.layout in STANDARD else source.visits).is_empty():
            raise InputError(f"The files of {source.mapping.source} hold no visits; give the whole extract.")
    return publish(workspace, sources, accept), sources
