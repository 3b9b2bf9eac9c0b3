"""The model versions that score one batch, and the table that they fill."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import batched
from typing import Self

import numpy as np
import polars as pl
from joblib import effective_n_jobs

from nigra.errors import InputError
from nigra.etl.tables import Harmonised
from nigra.models.jobs import spread
from nigra.models.panel import KEYS
from nigra.serving.bundle import Bundle, with_flags, with_refusals
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.registry import Registry, Version
from nigra.serving.typical import Counts
from nigra.serving.vetting import CONTEXT

SHARD_VISITS = 25_000
ASKED, CAUTION, REFUSAL = "#asked", "#caution", "#refusal"  # no concept can have such a name
_NOTES = ("measures", "flags", "reason", "model", "snapshot")

type Progress = Callable[[float], object]  # is told the share that is done, and may raise to stop the rest


@dataclass(frozen=True)
class Shard:
    """Some whole people: the `keys` of the visits to score, and for each model the table that it reads.

    A table also holds the people's other visits. Its column ASKED has the row of `keys`, and is null for those.
    It may have a CAUTION to add to a row's flags, and a REFUSAL to take the place of its scores.
    """

    keys: pl.DataFrame
    tables: list[pl.DataFrame]
    share: float = 0  # of the whole batch, for its progress


@dataclass(frozen=True)
class Scores:
    """One row for each visit, and what holds of the batch as a whole."""

    table: pl.DataFrame
    num_scored: dict[Version, int]
    batch_flags: list[str]
    sources: list[Harmonised] = field(default_factory=list)  # the account of raw files' rows, without their people

    def tally(self) -> list[str]:
        label = " (synthetic)" if self.table["synthetic"].any() else ""
        counts = [
            f"{version} scored {count:,} of {self.table.height:,} visits{label}."
            for version, count in self.num_scored.items()
        ]
        return counts + self.batch_flags


@dataclass(frozen=True)
class Lineup:
    """Versions that stay the same for a whole batch, whatever is promoted meanwhile."""

    bundles: dict[Version, Bundle]

    @classmethod
    def of(cls, registry: Registry, model: str | None = None) -> Self:
        """The champion of `model`, or of every family. The published IRT-LED stands in for a trained one."""
        if model is not None:
            versions = [registry.champion(model)]
        else:
            champions = registry.champions()
            champions = {"irt-led": champions[PUBLISHED]} | champions
            versions = [champions[family] for family in FAMILIES if family in champions]
        return cls({version: registry.load(version) for version in versions})

    @property
    def concepts(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.bundles.values() for name in each.card.selection.concepts))

    @property
    def inputs(self) -> list[str]:
        return [*CONTEXT, *self.concepts]

    @property
    def is_synthetic(self) -> bool:
        return any(bundle.card.synthetic for bundle in self.bundles.values())

    def plain(self, table: pl.DataFrame) -> pl.DataFrame:
        """The scores of a lineup of one, with just the columns of its bundle's own `predict`."""
        (bundle,) = self.bundles.values()
        return table.rename({bundle.column(name): name for name in _NOTES}).drop("synthetic", "model", "snapshot")

    def scheme(self, default: str) -> str:
        """Doses must be worked out as they were for training, whatever the workspace's setting is now."""
        schemes = {bundle.card.ledd_scheme for bundle in self.bundles.values() if bundle.card.ledd_scheme}
        if len(schemes) > 1:
            raise InputError(
                "The champions were trained under different LEDD schemes; retrain them, or name one model."
            )
        return schemes.pop() if schemes else default

    def score(self, shards: Iterable[Shard], progress: Progress | None = None) -> Scores:
        """The scores of one or more shards, end to end. Only as many are in memory as there are workers."""
        bundles, keys, done = list(self.bundles.values()), [], 0.0
        parts: list[list[pl.DataFrame]] = [[] for _ in bundles]
        counts = [Counts() for _ in bundles]
        for wave in batched(shards, effective_n_jobs(-1)):
            for results in spread(_score_shard, [(bundles, shard.tables) for shard in wave]):
                for position, (scores, counted) in enumerate(results):
                    parts[position].append(scores)
                    counts[position] += counted
            keys += [shard.keys for shard in wave]
            done += sum(shard.share for shard in wave)
            del wave
            if progress:
                progress(done)
        table = pl.concat(keys, how="vertical_relaxed")
        table = table.with_columns(synthetic=pl.col("synthetic").any() | self.is_synthetic)
        scores_of = dict(zip(self.bundles, map(pl.concat, parts), strict=True))
        num_scored = {version: scores["reason"].null_count() for version, scores in scores_of.items()}
        taken, batch_flags = set(table.columns), []
        for (version, bundle), counted in zip(self.bundles.items(), counts, strict=True):
            labelled = _labelled(scores_of[version], version, bundle, taken)
            taken |= set(labelled.columns)
            if num_scored[version] or not any(num_scored.values()):
                table = table.hstack(labelled)
                batch_flags += batch_flags_of(version, bundle, counted)
        return Scores(table, num_scored, batch_flags)


def shard_numbers(sizes: pl.Series) -> pl.Series:
    """The shard of each person, from how many visits each has."""
    return ((sizes.cum_sum() - sizes) // SHARD_VISITS).alias("shard")


def batch_flags_of(version: Version, bundle: Bundle, counts: Counts) -> list[str]:
    ways = bundle.card.typical.differences(counts) if bundle.card.typical else []
    return [f"The batch is unlike what {version} learned from: {way}." for way in ways]


def _score_shard(bundles: list[Bundle], tables: list[pl.DataFrame]) -> list[tuple[pl.DataFrame, Counts]]:
    return [_score_table(bundle, table) for bundle, table in zip(bundles, tables, strict=True)]


def _score_table(bundle: Bundle, table: pl.DataFrame) -> tuple[pl.DataFrame, Counts]:
    is_asked = table[ASKED].is_not_null()
    scores, counts = bundle.predict_and_count(table, is_asked)
    if CAUTION in table.columns and table[CAUTION].count():
        scores = with_flags(scores, pl.lit(table[CAUTION]))
    if REFUSAL in table.columns and table[REFUSAL].count():
        scores = with_refusals(scores, pl.lit(table[REFUSAL]))
    return scores.drop(KEYS)[np.flatnonzero(is_asked)[table[ASKED].drop_nulls().arg_sort()]], counts


def _labelled(scores: pl.DataFrame, version: Version, bundle: Bundle, taken: set[str]) -> pl.DataFrame:
    """The version and its snapshot join the scores, and a column that other models have too gets this one's name."""
    scores = scores.with_columns(model=pl.lit(str(version)), snapshot=pl.lit(bundle.card.snapshot, pl.String))
    return scores.rename({name: bundle.column(name) for name in scores.columns if name in {*_NOTES, *taken}})
