"""Sample sizes for a two-arm trial of a treatment that slows progression, from a cohort's follow-up."""

from nigra.models.trial.design import Design
from nigra.models.trial.plan import Plan, plan_trial
from nigra.models.trial.stages import cross_fitted_stage

__all__ = ["Design", "Plan", "cross_fitted_stage", "plan_trial"]
