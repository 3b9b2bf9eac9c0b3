"""The gates between a fit and the title of champion."""

import polars as pl

from nigra.errors import InputError
from nigra.etl.load import mappings
from nigra.etl.snapshot import Snapshot
from nigra.models.evaluation import compare
from nigra.models.evaluation.summary import ALL
from nigra.serving.bundle import Bundle
from nigra.serving.evaluation import Examination
from nigra.serving.registry import Registry, Verdict, Version

# Two runs of one sampler differ by a trifle, but so steadily that a paired test can call it significant.
NEGLIGIBLE = 0.005


def judge(registry: Registry, examination: Examination) -> Verdict:
    """Promote a candidate that converged, unless it forecasts the held-out people worse than the champion does."""
    candidate = examination.bundle
    if not candidate.model.converged_:
        return Verdict(False, f"It did not converge. {candidate.model.convergence_}")
    if not (champion := registry.champions().get(candidate.card.family)):
        return Verdict(True, "It converged, and there was no champion.")
    try:
        reigning = registry.load(champion)
    except InputError:
        return Verdict(True, f"It converged, and the files of {champion} are damaged.")
    lost = [name for name in reigning.card.selection.concepts if name not in candidate.card.selection.concepts]
    loss = f" It lacks {', '.join(lost)}, which {champion} has." if lost else ""
    table = _against(examination, reigning)
    if table.is_empty():
        return Verdict(True, f"It converged. It and {champion} share too few held-out forecasts to compare.{loss}")
    row = table.row(by_predicate=pl.col("outcome") == ALL, named=True)
    is_worse = row["difference_lower"] > 0 and row["difference"] > NEGLIGIBLE * row["other_crps"]
    return Verdict(
        not is_worse,
        f"It converged, {'but is' if is_worse else 'and is not'} significantly worse than {champion}: its CRPS on "
        f"{row['people']:,} held-out people is {row['crps']:.3f} against {row['other_crps']:.3f} (difference "
        f"{row['difference']:+.3f}, 95% interval {row['difference_lower']:+.3f} to {row['difference_upper']:+.3f})."
        + loss,
    )


def compare_versions(registry: Registry, version: Version, other: Version) -> pl.DataFrame:
    """The gate's comparison of any two versions by outcome, on the current snapshot's held-out people."""
    snapshot, bundle = Snapshot.current(registry.workspace), registry.load(version)
    if bundle.card.source not in mappings(snapshot):
        raise InputError(f"{version} has no held-out people in this warehouse; name the other version first.")
    table = _against(Examination(snapshot, bundle), registry.load(other))
    if table.is_empty():
        raise InputError(f"{version} and {other} forecast nothing alike for 5 held-out people; compare others.")
    return table


def _against(examination: Examination, other: Bundle) -> pl.DataFrame:
    theirs = examination.forecasts(other, examination.source, held_out_only=True)
    return pl.DataFrame(compare(examination.held_out, theirs))
