"""Raw visits to scores: harmonise them in memory, join what is known of their people, and ask each model."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import polars as pl

from nigra.errors import InputError
from nigra.etl.harmonise import harmonise
from nigra.etl.harmonise.history import WAREHOUSE
from nigra.etl.harmonise.precedence import gather
from nigra.etl.harmonise.visits import participant_id
from nigra.etl.ingest import read_sources
from nigra.etl.load import load_cohort, mappings
from nigra.etl.read.extract import Extract
from nigra.etl.read.files import RawFile
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Cohort, Harmonised
from nigra.schemas.mapping import Mapping
from nigra.serving.bundle import Bundle
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.registry import Registry, Version

_NOT_JOINED = "the warehouse has this id with another sex or age, so its history was not used"


@dataclass(frozen=True)
class Scores:
    """One row for each visit in the files, and the account of the files' rows."""

    table: pl.DataFrame
    sources: list[Harmonised]
    num_scored: dict[Version, int]

    def tally(self) -> list[str]:
        label = " (synthetic)" if self.table["synthetic"].any() else ""
        return [
            f"{version} scored {count:,} of {self.table.height:,} visits{label}."
            for version, count in self.num_scored.items()
        ]


def score(
    registry: Registry,
    files: Sequence[RawFile],
    mapping: Mapping | None = None,
    name: str | None = None,
    model: str | None = None,
) -> Scores:
    """Score `files` with the champion of `model` or, without one, of every model that can score any of them."""
    champions = registry.champions()
    if model:
        versions = [registry.champion(model)]
    else:
        champions.setdefault("irt-led", champions[PUBLISHED])
        versions = [champions[family] for family in FAMILIES if family in champions]
    bundles = {version: registry.load(version) for version in versions}
    snapshot = Snapshot.latest(registry.workspace)
    known = mappings(snapshot) if snapshot else {}
    extracts = read_sources(files, mapping, name, list(known.values()))
    scheme = _scheme(bundles.values(), registry.workspace.settings.ledd_scheme)
    sources = [_with_history(extract, scheme, snapshot, known) for extract in extracts]

    is_synthetic = any([source.synthetic for source in sources] + [each.card.synthetic for each in bundles.values()])
    table = pl.concat(_new_visits(source) for source in sources).with_columns(synthetic=is_synthetic)
    if table.is_empty():
        lost = pl.concat(source.findings for source in sources).filter(pl.col("rows") > 0).head(1).to_dicts()
        cause = "".join(f" ({finding['file']}: {finding['message']})" for finding in lost)
        raise InputError(f"The files hold no visit that can be placed and has a measure{cause}; check them.")
    unmatched = pl.col("participant_id").is_in([person for source in sources for person in source.mismatched])
    num_scored, reasons = {}, []
    for version, bundle in bundles.items():
        scores = pl.concat(_predict(bundle, source) for source in sources)
        scores = table.select("visit_id", "participant_id").join(scores, "visit_id", maintain_order="left")
        num_scored[version] = scores["reason"].null_count()
        if num_scored[version]:
            flags = pl.concat_str(
                "flags", pl.when(unmatched).then(pl.lit(_NOT_JOINED)), separator="; ", ignore_nulls=True
            )
            scores = scores.with_columns(flags=flags.replace("", None)).drop("visit_id", "participant_id")
            table = table.hstack(_labelled(scores, version, bundle))
        else:
            first = scores.row(0, named=True)
            reasons.append(f"{version.name}: {'; '.join(filter(None, [first['reason'], first['flags']]))}")
    if not any(num_scored.values()):
        raise InputError(
            f"No visit could be scored ({'. '.join(reasons)}); check the mapping, or choose another model."
        )
    return Scores(table.drop("visit_id"), sources, num_scored)


def _scheme(bundles: Iterable[Bundle], default: str) -> str:
    """Doses must be worked out as they were for training, whatever the workspace's setting is now."""
    schemes = {bundle.card.ledd_scheme for bundle in bundles if bundle.card.ledd_scheme}
    if len(schemes) > 1:
        raise InputError("The champions were trained under different LEDD schemes; retrain them, or name one model.")
    return schemes.pop() if schemes else default


def _with_history(extract: Extract, scheme: str, snapshot: Snapshot | None, known: dict[str, Mapping]) -> Harmonised:
    mapping = extract.mapping
    if snapshot is None or mapping.source not in known or (extract.synthetic and not snapshot.synthetic):
        return harmonise(extract, scheme)
    if any(getattr(mapping, key) != getattr(known[mapping.source], key) for key in ("time_unit", "month_only")):
        raise InputError(f"This mapping keeps time unlike the stored source {mapping.source}; give it another --name.")
    ids = gather(extract.frames, "source_id").select(participant_id(mapping).unique()).to_series()

    def joined(ids: pl.Series) -> Harmonised:
        history = replace(load_cohort(snapshot, mapping.source, ids), mapping=mapping)
        return harmonise(replace(extract, findings=deepcopy(extract.findings)), scheme, history)

    source = joined(ids)
    if source.mismatched:
        return replace(joined(ids.filter(~ids.is_in(source.mismatched))), mismatched=source.mismatched)
    return source


def _new_visits(source: Harmonised) -> pl.DataFrame:
    people = source.participants.select("participant_id", "source_id")
    visits = source.visits.filter(pl.col("file") != WAREHOUSE).join(people, "participant_id", maintain_order="left")
    return visits.select("visit_id", "participant_id", "source_id", "label", "years")


def _predict(bundle: Bundle, cohort: Cohort) -> pl.DataFrame:
    for name, unit in bundle.card.units.items():
        if name in cohort.mapping.concepts and cohort.mapping.concepts[name].unit != unit:
            raise InputError(f"The model learned {name} in another unit than this mapping gives; convert it.")
    visits = visit_table(cohort, bundle.card.selection)
    scores = pl.DataFrame(bundle.predict(visits)).drop("participant_id", "years")
    return scores.with_columns(visits["visit_id"])


def _labelled(scores: pl.DataFrame, version: Version, bundle: Bundle) -> pl.DataFrame:
    """The columns that every model has get its name in front, and its version and snapshot join them."""
    scores = scores.with_columns(model=pl.lit(str(version)), snapshot=pl.lit(bundle.card.snapshot, pl.String))
    prefix = bundle.card.family.replace("-", "_")
    return scores.rename({name: f"{prefix}_{name}" for name in ("measures", "flags", "reason", "model", "snapshot")})
