"""From a snapshot to a registered model: fit, evaluate, pass the gates and log."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from nigra.errors import UnsupportedDataError
from nigra.etl.snapshot import Snapshot
from nigra.serving.bundle import Bundle
from nigra.serving.evaluation import Examination, headline
from nigra.serving.families import TITLES, Family
from nigra.serving.planning import Plan, with_best_source
from nigra.serving.promotion import judge
from nigra.serving.registry import Registry, Verdict, Version
from nigra.serving.tracking import Record
from nigra.workspace import Workspace

log = logging.getLogger(__name__)

_MOST_NAMED = 20  # measures, in the log


def train(workspace: Workspace, families: Sequence[Family], overrides: dict[str, Any]) -> dict[Version, Verdict]:
    """Fit, judge and register each model. Of several, any that lacks data is skipped."""
    snapshot, registry = Snapshot.current(workspace), Registry(workspace)
    verdicts = {}
    for family in families:
        try:
            record = fit(snapshot, family, workspace.settings.train.get(family, {}) | overrides)
        except UnsupportedDataError as refusal:
            if len(families) == 1:
                raise
            log.info("Skipped %s. %s", family, refusal)
            continue
        version, verdict = submit(registry, snapshot, record)
        verdicts[version] = verdict
    if not verdicts:
        raise UnsupportedDataError("The data supports none of the models, for the reasons above.")
    return verdicts


def retrain(registry: Registry, snapshot: Snapshot, family: Family) -> Version:
    """Train by the workspace's settings, unless the last version with those settings had the very same data."""

    def unless_done(plan: Plan) -> Record | Version:
        digests = plan.digests
        for version, tags in reversed(registry.history()):
            if version.name == family and "verdict" in tags and tags.get("recipe") == digests["recipe"]:
                if tags["data"] != digests["data"]:
                    break
                log.info("%s already has this data.", version)
                return version
        return _fit(plan)

    result = with_best_source(snapshot, family, registry.workspace.settings.train.get(family, {}), unless_done)
    return submit(registry, snapshot, result)[0] if isinstance(result, Record) else result


def fit(snapshot: Snapshot, family: Family, settings: dict[str, Any]) -> Record:
    """Fit one model on the people who are not held out."""
    return with_best_source(snapshot, family, settings, _fit)


def submit(registry: Registry, snapshot: Snapshot, record: Record) -> tuple[Version, Verdict]:
    """Evaluate a fit and register it, as the champion if it passes the gates."""
    examination = Examination(snapshot, record.bundle)
    # One at a time, so that a candidate replaces the very champion that it was compared with.
    with registry.workspace.lock("promotion"):
        if record.bundle.model.converged_:
            evaluation = examination.table()
            record = replace(record, evaluation=evaluation, metrics={**record.metrics, **headline(evaluation)})
        verdict = judge(registry, examination)
        version = registry.register(record, verdict)
    if "forecast_crps" in record.metrics:
        log.info(
            "  On %(forecast_people)d held-out people its CRPS is %(forecast_crps).3f SD, against "
            "%(last_value_crps).3f for the last value and %(mixed_model_crps).3f for a mixed model; "
            "its intervals cover %(percent).0f%%.",
            {**record.metrics, "percent": 100 * record.metrics["forecast_coverage"]},
        )
    log.info("  %s is %s. %s", version, "the champion" if verdict.promoted else "refused", verdict.reason)
    return version, verdict


def _fit(plan: Plan) -> Record:
    card, visits, digests = plan.card, plan.visits, plan.digests
    num_people = visits["participant_id"].n_unique()
    log.info(
        "Fitting %s to %d visits of %d people from %s.", TITLES[card.family], visits.height, num_people, card.source
    )
    names = card.selection.concepts
    log.info("  It reads %s.", ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} measures")
    for note in card.notes:
        log.info("  %s", note)
    began = perf_counter()
    model = plan.recipe.model.fit(visits)
    metrics = {"fit_seconds": perf_counter() - began, "selected_people": num_people, "selected_visits": visits.height}
    if model.converged_:
        log.info("  %s It took %.0f s.", model.convergence_, metrics["fit_seconds"])
    metrics |= plan.recipe.judge(model, visits) if plan.recipe.judge else {}
    return Record(Bundle(card, model), metrics | {"exams_left_out": visits["exam_left_out"].count()}, digests=digests)
