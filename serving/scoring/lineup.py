"""The model versions that score one batch, and the table that they fill."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import batched
from typing import Self

import numpy as np
import polars as pl
from joblib import effective_n_jobs

from nigra.errors import InputError
from nigra.models.jobs import run_jobs
from nigra.models.panel import KEYS
from nigra.serving.bundle import Bundle, with_flags, with_refusals
from nigra.serving.families import FAMILIES, PUBLISHED
from nigra.serving.registry import Registry, Version
from nigra.serving.scoring.result import ROW, Scores, Spool, shown_versions
from nigra.serving.typical import Counts
from nigra.serving.vetting import CONTEXT
from nigra.workspace import Workspace

SHARD_VISITS = 25_000
ASKED, CAUTION, REFUSAL = "#asked", "#caution", "#refusal"  # no concept can have such a name
_NOTES = ("measures", "flags", "reason", "model", "snapshot")

type Progress = Callable[[float], object]  # is told the share that is done, and may raise to stop the rest


@dataclass(frozen=True)
class Shard:
    """Some whole people: the `keys` of the visits to score, and for each model the table that it reads.

    A table also holds the people's other visits. Its column ASKED has the row of `keys`, and is null for those.
    It may have a CAUTION to add to a row's flags, and a REFUSAL to take the place of its scores.
    Unless `keys` gives each row its place in the result, as the column ROW, the shards follow one another.
    """

    keys: pl.DataFrame
    tables: list[pl.DataFrame]
    synthetic: bool
    share: float = 0  # of the whole batch, for its progress


@dataclass(frozen=True)
class Lineup:
    """Versions that stay the same for a whole batch, whatever is promoted meanwhile."""

    bundles: dict[Version, Bundle]
    workspace: Workspace

    @classmethod
    def of(cls, registry: Registry, model: str | None = None) -> Self:
        """The champion of `model`, or of every family. The published IRT-LED stands in for a trained one."""
        if model is not None:
            versions = [registry.champion(model)]
        else:
            champions = registry.champions()
            champions = {"irt-led": champions[PUBLISHED]} | champions
            versions = [champions[family] for family in FAMILIES if family in champions]
        return cls({version: registry.load(version) for version in versions}, registry.workspace)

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

    def scheme(self) -> str:
        """Doses must be worked out as they were for training, whatever the workspace's setting is now."""
        schemes = {bundle.card.ledd_scheme for bundle in self.bundles.values() if bundle.card.ledd_scheme}
        if len(schemes) > 1:
            raise InputError(
                "The champions were trained under different LEDD schemes; retrain them, or name one model."
            )
        return schemes.pop() if schemes else self.workspace.settings.ledd_scheme

    def score(self, shards: Iterable[Shard], progress: Progress | None = None) -> Scores:
        """The scores of one or more shards, end to end. Only as many are in memory as there are workers."""
        rows, done, is_synthetic = Spool(self.workspace), 0.0, self.is_synthetic
        num_scored, counts = dict.fromkeys(self.bundles, 0), dict.fromkeys(self.bundles, Counts())
        columns: dict[Version, list[str]] = {}
        for shard, results in self._scored(shards):
            keys = [name for name in shard.keys.columns if name != ROW]
            table = shard.keys if ROW in shard.keys.columns else shard.keys.with_row_index(ROW, rows.height)
            for (version, bundle), (scores, counted) in zip(self.bundles.items(), results, strict=True):
                num_scored[version] += scores["reason"].null_count()
                counts[version] += counted
                labelled = _labelled(scores, version, bundle, table.columns)
                table, columns[version] = table.hstack(labelled), labelled.columns
            rows.add(table)
            done, is_synthetic = done + shard.share, is_synthetic or shard.synthetic
            if progress:
                progress(done)
        shown = shown_versions(num_scored)
        flags = [
            f"The batch is unlike what {version} learned from: {way}."
            for version in shown
            if (typical := self.bundles[version].card.typical)
            for way in typical.differences(counts[version])
        ]
        names = [*keys, "synthetic", *(name for version in shown for name in columns[version])]
        return Scores(rows, names, is_synthetic, num_scored, flags)

    def _scored(self, shards: Iterable[Shard]) -> Iterator[tuple[Shard, list[tuple[pl.DataFrame, Counts]]]]:
        bundles = list(self.bundles.values())
        for wave in batched(shards, effective_n_jobs(-1), strict=False):
            results = run_jobs(_score_shard, [(bundles, shard.tables) for shard in wave])
            wave = tuple(replace(shard, tables=[]) for shard in wave)
            yield from zip(wave, results, strict=True)


def shard_numbers(sizes: pl.Series) -> pl.Series:
    """The shard of each person, from how many visits each has."""
    return ((sizes.cum_sum() - sizes) // SHARD_VISITS).alias("shard")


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


def _labelled(scores: pl.DataFrame, version: Version, bundle: Bundle, taken: list[str]) -> pl.DataFrame:
    """The version and its snapshot join the scores, and a column that other models have too gets this one's name."""
    scores = scores.with_columns(model=pl.lit(str(version)), snapshot=pl.lit(bundle.card.snapshot, pl.String))
    return scores.rename({name: bundle.column(name) for name in scores.columns if name in _NOTES or name in taken})
