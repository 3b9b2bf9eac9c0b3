"""Raw extracts as shards: each is harmonised in memory, together with what the warehouse knows of its people."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from nigra.errors import InputError
from nigra.etl.findings import Findings
from nigra.etl.harmonise import account, harmonise
from nigra.etl.harmonise.history import WAREHOUSE
from nigra.etl.harmonise.people import SIMILAR_ID, first_rows
from nigra.etl.harmonise.precedence import gather
from nigra.etl.harmonise.visits import participant_id
from nigra.etl.ingest import read_sources
from nigra.etl.load import load_cohort
from nigra.etl.read.extract import Extract, packed
from nigra.etl.read.files import RawFile
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Harmonised
from nigra.schemas.mapping import Mapping
from nigra.serving.families import PUBLISHED
from nigra.serving.scoring.lineup import CAUTION, Lineup, Progress, Shard, shard_numbers
from nigra.serving.scoring.result import Scores
from nigra.serving.scoring.stored import NOT_JOINED, STORED_VISITS, misfit, shard_of, sources_of


def score_extracts(
    lineup: Lineup,
    files: Sequence[RawFile],
    mapping: Mapping | None,
    name: str | None,
    progress: Progress | None = None,
) -> Scores:
    snapshot, scheme = Snapshot.latest(lineup.workspace), lineup.scheme()
    known = sources_of(snapshot).mappings if snapshot else {}
    extracts = read_sources(files, mapping, name, list(known.values()))
    sources: list[Harmonised] = []

    def shards() -> Iterator[Shard]:
        total = len(extracts)
        while extracts:
            extract, found = extracts.pop(0), []
            for bundle in lineup.bundles.values():
                if fault := misfit(bundle.card, extract.mapping, scheme):
                    raise InputError(f"The files cannot be scored, as {fault}; convert it.")
            store = snapshot if snapshot and _has_history(extract, snapshot, known) else None
            first_rows(extract.frames, extract.findings)  # ids that look alike may go to different shards
            for part, share in _parts(extract, has_history=bool(store)):
                source = _with_history(part, scheme, store) if store else harmonise(part, scheme)
                found.append(source.findings)
                yield replace(_shard(lineup, source), share=share / total)
            sources.append(_account(extract, source, found))

    scores = lineup.score(shards(), progress)
    if not scores.height:
        lost = pl.concat(source.findings for source in sources).filter(pl.col("rows") > 0).head(1).to_dicts()
        cause = "".join(f" ({finding['file']}: {finding['message']})" for finding in lost)
        raise InputError(f"The files hold no visit that can be placed and has a measure{cause}; check them.")
    if not any(scores.num_scored.values()):
        first = next(scores.slices()).row(0, named=True)
        reasons = ". ".join(
            f"{version.name}: " + "; ".join(filter(None, (first[bundle.column(note)] for note in ("reason", "flags"))))
            for version, bundle in lineup.bundles.items()
        )
        other = "" if PUBLISHED in (version.name for version in lineup.bundles) else f", such as {PUBLISHED}"
        raise InputError(f"No visit could be scored ({reasons}); check the mapping, or choose another model{other}.")
    return replace(scores, sources=sources)


def _has_history(extract: Extract, snapshot: Snapshot, known: dict[str, Mapping]) -> bool:
    mapping = extract.mapping
    if mapping.source not in known or (extract.synthetic and not sources_of(snapshot).synthetic):
        return False
    if any(getattr(mapping, key) != getattr(known[mapping.source], key) for key in ("time_unit", "month_only")):
        raise InputError(f"This mapping keeps time unlike the stored source {mapping.source}; give it another --name.")
    return True


def _parts(extract: Extract, has_history: bool) -> Iterator[tuple[Extract, float]]:
    """`extract` a shard of people at a time, each with its share of the whole. It gives up its frames."""
    rows = [frame.lazy().group_by("source_id").len().collect() for frame in extract.frames]
    people = pl.concat([pl.DataFrame(schema={"source_id": pl.String, "len": pl.UInt32}), *rows])
    people = people.group_by("source_id").agg(pl.col("len").max() + STORED_VISITS * has_history).sort("source_id")
    firsts = people["source_id"].filter(shard_numbers(people["len"]).is_first_distinct()).slice(1)
    frames, extract.frames = list(extract.frames), []
    if firsts.is_empty():
        yield replace(extract, frames=frames, findings=Findings()), 1
        return
    pieces = []
    while frames:
        frame = frames.pop(0).lazy().collect()
        place = firsts.search_sorted(frame["source_id"], "right")
        pieces.append([packed(frame.filter(place == number)) for number in range(len(firsts) + 1)])
    for theirs in zip(*pieces, strict=True):
        yield replace(extract, frames=list(theirs), findings=Findings()), 1 / (len(firsts) + 1)


def _with_history(extract: Extract, scheme: str, snapshot: Snapshot) -> Harmonised:
    mapping = extract.mapping
    sent = gather((frame.lazy().select("source_id").collect() for frame in extract.frames), "source_id")
    ids = sent.select(participant_id(mapping).unique()).to_series()

    def joined(ids: pl.Series) -> Harmonised:
        history = replace(load_cohort(snapshot, mapping.source, ids), mapping=mapping)
        return harmonise(replace(extract, findings=Findings()), scheme, history)

    source = joined(ids)
    if source.mismatched:
        return replace(joined(ids.filter(~ids.is_in(source.mismatched))), mismatched=source.mismatched)
    return source


def _shard(lineup: Lineup, source: Harmonised) -> Shard:
    shard = shard_of(lineup, source, source.visits.filter(pl.col("file") != WAREHOUSE), source.synthetic)
    caution = pl.when(pl.col("participant_id").is_in(source.mismatched)).then(pl.lit(NOT_JOINED)).alias(CAUTION)
    return replace(shard, tables=[table.with_columns(caution) for table in shard.tables])


def _account(extract: Extract, last: Harmonised, found: list[pl.DataFrame]) -> Harmonised:
    """A source with none of its people, and with the findings of its reading and of all its shards."""
    extract.findings.extend(part.filter(pl.col("code") != SIMILAR_ID.code) for part in found)
    findings = extract.findings.frame().select(pl.lit(extract.mapping.source).alias("source"), pl.all())
    people = {name: getattr(last, name).clear() for name in ("participants", "visits", "medications")}
    return replace(last, **people, by_concept={}, mismatched=[], findings=findings, files=account(extract, findings))
