"""Latent time or state as a trial would have it: from a model that never saw the person's follow-up."""

import numpy as np
import polars as pl
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.base import Model
from nigra.models.frames import Floats, Frame, like
from nigra.models.jobs import run_jobs

FOLDS = 2  # each fit sees only half of the people, which errs toward a smaller gain


def cross_fitted_stage(model: Model, training: Frame, visits: Frame) -> Frame:
    """`participant_id`, `years`, and `latent_time` or `state`, as of each row of `visits`.

    A model has learned how its own training people fared, so its scores would flatter an enrichment by them. Each of
    those people is scored instead by a refit to the other half, translated into `model`'s own years or states.

    Args:
        model: A fitted LTJMM or ProgressiveHMM.
        training: The visits that it was fitted on.
        visits: Those to score, of any people.
    """
    seen, asked = pl.DataFrame(training), pl.DataFrame(visits)
    stages = _stages(model, asked)
    people = seen["participant_id"].unique().sort()
    folds = [people.gather_every(FOLDS, fold).implode() for fold in range(FOLDS)]
    masks = [asked["participant_id"].is_in(fold).to_numpy() for fold in folds]
    jobs = [
        (model, seen.filter(~pl.col("participant_id").is_in(fold)), asked.filter(mask))
        for fold, mask in zip(folds, masks, strict=True)
        if mask.any()
    ]
    for mask, theirs in zip(filter(np.any, masks), run_jobs(_by_a_refit, jobs), strict=True):
        stages[mask] = theirs
    if "num_states" in model.get_params():
        stage = pl.Series("state", stages.argmax(axis=1) + 1).set(pl.Series(np.isnan(stages[:, 0])), None)
    else:
        stage = pl.Series("latent_time", stages[:, 0])
    return like(asked.select("participant_id", "years", stage), visits, same_rows=True)


def _stages(model: Model, visits: pl.DataFrame) -> Floats:
    """A column of latent times, or one for each state's probability."""
    stages = pl.DataFrame(model.predict(visits)).select(r"^(latent_time|state_\d+_probability)$")
    if not stages.width:
        raise InputError(f"A {type(model).__name__} gives no latent time or state; give an LTJMM or a ProgressiveHMM.")
    return stages.to_numpy(writable=True)


def _by_a_refit(model: Model, others: pl.DataFrame, asked: pl.DataFrame) -> Floats:
    refit = clone(model)
    if "method" in refit.get_params():
        refit.set_params(method="laplace")  # as good for scores, and far quicker
    if not refit.fit(others).converged_:
        raise UnsupportedDataError("The model does not converge on half of its people; add people or simplify it.")

    def with_intercept(visits: pl.DataFrame) -> Floats:
        return np.column_stack([np.ones(visits.height), _stages(refit, visits)])

    theirs, ours = with_intercept(others), _stages(model, others)
    both = ~np.isnan(theirs + ours[:, :1]).any(axis=1)
    return np.asarray(with_intercept(asked) @ np.linalg.lstsq(theirs[both], ours[both], rcond=1e-6)[0])
