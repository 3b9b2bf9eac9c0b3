"""Intervals for the HMM, from refitting it to resamples of the people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import t as student

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.anchoring import anchor_effect
from nigra.models.hmm.em import Fit, Shape, climb, effect_variance
from nigra.models.hmm.estimates import Estimates
from nigra.models.hmm.evidence import Readout
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.search import finish
from nigra.models.hmm.sequences import Sequences, members
from nigra.models.jobs import run_jobs

RESAMPLES = 24
ITERATIONS = 25
TOLERANCE = 5e-5
PERSONAL = ("personal_offset_sd", "personal_drug_effect_sd")  # by the power of the dose
METHOD = f"standard errors from {RESAMPLES} bootstrap resamples of people"


def resample(fit: Fit, data: Sequences, shape: Shape, rng: np.random.Generator) -> list[Parameters]:
    """Refits that start from `fit`, so that their states keep their meaning."""
    start = finish(fit.parameters, data, shape, ITERATIONS)
    samples = [rng.integers(data.num_people, size=data.num_people) for _ in range(RESAMPLES)]
    whole = start.parameters, start.posterior.weights, replace(data), shape
    return run_jobs(_refit, [(*whole, people) for people in samples])


def _refit(start: Parameters, weights: Floats, data: Sequences, shape: Shape, people: Ints) -> Parameters:
    sample = data.take(people)
    own_shape = replace(shape, anchor=anchor_effect(sample)) if shape.anchored else shape
    own_weights = weights[members(data.cases[data.starts], people)]
    return climb(start, sample, own_weights, own_shape, ITERATIONS, TOLERANCE).parameters


def estimates(
    fit: Fit, refits: list[Parameters], share: float, readout: Readout, dose_unit: float | None, names: Sequence[str]
) -> list[Estimates]:
    """The parameters in the measures' and the dose's own units. The refits saw `share` of the data."""
    reach, states = student.ppf(0.975, RESAMPLES - 1), range(1, fit.parameters.num_states + 1)
    others = [_quantities(parameters, readout, dose_unit) for parameters in refits]
    extras = [
        _from_readout(fit.parameters, readout, dose_unit),
        _unlearned(fit, readout, dose_unit) if dose_unit else {},
    ]
    trials: dict[str, Floats | int] = {
        "initial": fit.posterior.bounds.size,
        "transition": fit.posterior.moves.sum(axis=1)[:, None] + 1e-9,
    }
    families = []
    for family, value in _quantities(fit.parameters, readout, dose_unit).items():
        variance = share * np.var([other[family] for other in others], axis=0, ddof=1)
        variance += sum(extra.get(family, 0) for extra in extras)
        labels: list[Sequence[object]] = [states, names][-value.ndim :]
        if family in trials:
            # Wilson's interval at the effective number of trials, which stays wide where a move was never seen.
            count = np.minimum(trials[family], (value * (1 - value) + 1e-12) / (variance + 1e-300))
            pull = reach**2 / count
            half = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
            lower, upper = (np.clip((value + pull / 2 + side * half) / (1 + pull), 0, 1) for side in (-1, 1))
            lower = np.where(value < pull * (1 - value), 0, lower)  # too few to tell from none, as for a skipped state
            labels = [states] * value.ndim
            free = np.triu(np.ones_like(value)) > 0 if value.ndim == 2 else np.full(len(value), len(value) > 1)
            free[-1] &= value.ndim == 1
            value = np.where(free, value, np.nan)
        elif family.endswith("sd"):
            factor = np.exp(reach * np.sqrt(variance) / value)
            lower, upper = value / factor, value * factor
        else:
            lower, upper = value - reach * np.sqrt(variance), value + reach * np.sqrt(variance)
        families.append(Estimates.of(family, labels, value, lower, upper))
    return families


def _quantities(parameters: Parameters, readout: Readout, dose_unit: float | None) -> dict[str, Floats]:
    quantities = {
        "initial": parameters.initial,
        "transition": parameters.transition,
        "mean": readout.centre + parameters.means @ readout.loadings.T,
        "sd": np.sqrt(readout.variances(parameters.covariances) + readout.other_variance),
    }
    if dose_unit:
        quantities["drug_effect"] = parameters.drug_effects @ readout.loadings.T / dose_unit
    for power, variances in zip(parameters.dose_powers, parameters.personal_variances, strict=True):
        quantities[PERSONAL[power]] = np.sqrt(readout.loadings**2 @ variances) / (dose_unit or 1) ** power
    return quantities


def _from_readout(parameters: Parameters, readout: Readout, dose_unit: float | None) -> dict[str, Floats]:
    """The variance that the contrastive model's own errors add, by the delta method, since it is not refitted."""
    centre, loading, other = readout.errors**2
    values, covariances = _quantities(parameters, readout, dose_unit), parameters.covariances
    variances = {
        "mean": centre + np.outer((parameters.means**2).sum(axis=1), loading),
        "drug_effect": np.outer((parameters.drug_effects**2).sum(axis=1), loading) / (dose_unit or 1) ** 2,
        "sd": (readout.variances(covariances @ covariances) * loading + other / 4) / values["sd"] ** 2,
    }
    for power, personal in zip(parameters.dose_powers, parameters.personal_variances, strict=True):
        squares = readout.loadings**2
        variances[PERSONAL[power]] = (
            loading * (squares @ personal**2) / (squares @ personal) / (dose_unit or 1) ** (2 * power)
        )
    return variances


def _unlearned(fit: Fit, readout: Readout, dose_unit: float) -> dict[str, Floats]:
    """The prior variance that remains where a state's doses hardly differ, which no resample would reveal."""
    prior, gram = effect_variance(fit.parameters), fit.posterior.moments[:, -2:, -2:]
    mean_dose = gram[:, 0, 1] / (gram[:, 0, 0] + 1e-9)
    spreads, axes = np.linalg.eigh(fit.parameters.covariances)
    shrinkage = spreads / (spreads + prior * (gram[:, 1, 1] - mean_dose * gram[:, 0, 1])[:, None])
    variances = readout.variances(prior * (axes * shrinkage[:, None] ** 2) @ axes.mT)
    return {"drug_effect": variances / dose_unit**2, "mean": variances * mean_dose[:, None] ** 2}
