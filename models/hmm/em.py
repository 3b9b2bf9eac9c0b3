"""Variational EM. The objective, the bound plus the log priors, never falls."""

from dataclasses import dataclass, replace

import numpy as np

from nigra.models.frames import Bools, Floats
from nigra.models.hmm.linalg import inverses
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.sequences import Sequences
from nigra.models.hmm.variational import Posterior, infer

FEWEST_PEOPLE = 3  # below which a state counts as empty
PLAIN_STEPS = 2  # before momentum begins
NO_VARIANCE = 1e-8
PRIOR_MOVES = 0.02  # imagined moves along each allowed transition, so that none is impossible
PRIOR_STARTS = 0.5  # imagined people who start in each state
PRIOR_EFFECTS = 4.0  # imagined drug effects of size 1, which keep their learned variance off zero
PRIOR_MEANS = 1e-6  # the precision of the state means, which only an empty state feels
POOLING = 2.0  # imagined visits per dimension that draw each state's covariance toward the states' common one
RIDGE = 1e-4  # the variance that those visits add, which keeps collinear features apart


@dataclass(frozen=True)
class Shape:
    """Which parameters are free."""

    diagonal: bool = False
    progressive: bool = True
    anchor: float | None = None  # if given, every state's drug effect on x's first axis, which has no personal effects

    @property
    def anchored(self) -> bool:
        return self.anchor is not None

    def personal(self, variances: Floats) -> Floats:
        return np.where(self.anchored & (np.arange(variances.shape[1]) == 0), NO_VARIANCE, variances)

    def allowed(self, states: int) -> Floats:
        return np.triu(np.ones((states, states))) if self.progressive else np.ones((states, states))


@dataclass(frozen=True)
class Fit:
    """Parameters, the posterior under them, and the objective at each iteration that led there."""

    parameters: Parameters
    posterior: Posterior
    trace: list[float]
    settled: bool
    people: Floats  # (states,): how many people are seen in each

    @property
    def objective(self) -> float:
        return self.trace[-1]

    @property
    def empty(self) -> Bools:
        return self.people < FEWEST_PEOPLE - 0.5

    def merit(self, margin: float = 0.0) -> tuple[int, float]:
        """What makes one fit better than another: fewer empty states, and then a higher objective."""
        return -int(self.empty.sum()), self.objective + margin

    @property
    def occupancy(self) -> Floats:
        """The expected number of visits in each state."""
        return self.posterior.moments[:, -2, -2]


def climb(
    parameters: Parameters, data: Sequences, weights: Floats, shape: Shape, iterations: int, tolerance: float
) -> Fit:
    """Iterate until the objective twice gains less than `tolerance` a visit, or `iterations` times.

    Borders between states creep along long ridges, so steps gather momentum. One that loses ground is taken back.
    """
    posterior, objective = _judge(parameters, data, weights, shape)
    trace, target, run = [objective], parameters, 0
    while len(trace) < iterations and not _settled(trace, tolerance * len(data.steps)):
        weights, previous = posterior.weights, target
        first_states = data.by_visit(weights)[data.starts[:-1]].sum(axis=0)
        target = with_chain(with_emissions(parameters, posterior, shape), first_states, posterior.moves, shape)
        run += 1
        if run > PLAIN_STEPS:
            parameters = target.beyond(previous, 1 - 3 / (run - PLAIN_STEPS + 3))
            with np.errstate(all="ignore"):  # a step too far can leave no valid covariance, and then no objective
                posterior, objective = _judge(parameters, data, weights, shape)
            run *= objective >= trace[-1]
        if run <= PLAIN_STEPS:
            parameters, (posterior, objective) = target, _judge(target, data, weights, shape)
        trace.append(objective)
    people = np.maximum.reduceat(data.by_visit(posterior.weights), data.starts[:-1]).sum(axis=0)
    return Fit(parameters, posterior, trace, _settled(trace, tolerance * len(data.steps)), people)


def _judge(parameters: Parameters, data: Sequences, weights: Floats, shape: Shape) -> tuple[Posterior, float]:
    posterior = infer(parameters, data, weights)
    return posterior, float(posterior.bounds.sum()) + log_prior(parameters, shape)


def _settled(trace: list[float], gain: float) -> bool:
    return len(trace) > 2 and abs(trace[-1] - trace[-3]) < 2 * gain


def with_chain(parameters: Parameters, first_states: Floats, moves: Floats, shape: Shape) -> Parameters:
    """The M-step of the initial and transition probabilities."""
    initial, transition = first_states + PRIOR_STARTS, (moves + PRIOR_MOVES) * shape.allowed(len(moves))
    return replace(parameters, initial=initial / initial.sum(), transition=transition / transition.sum(axis=1)[:, None])


def with_emissions(parameters: Parameters, posterior: Posterior, shape: Shape) -> Parameters:
    """The M-step of everything else: a penalised regression on the dose in each state, then the variances."""
    states, size = parameters.means.shape
    moments, effect_precision = posterior.moments, 1 / effect_variance(parameters)
    cross, gram = moments[:, :size, size:], moments[:, size:, size:]
    old = np.stack([parameters.means, parameters.drug_effects], axis=2)

    # Along the axes of a state's (1, dose), scaled by their priors, its regression falls apart into one for each axis.
    scale = np.array([PRIOR_MEANS, effect_precision]) ** -0.5
    counts, axes = np.linalg.eigh(gram * scale * scale[:, None])
    axes *= scale[:, None]
    inverse = inverses(parameters.covariances[:, None] + counts[..., None, None] * np.eye(size))[0]

    def solve(sums: Floats) -> Floats:
        solution: Floats = (inverse @ (sums @ axes).mT[..., None])[..., 0].mT @ axes.mT
        return solution

    new = solve(cross + old @ gram)
    if shape.anchor is not None:  # the nearest solution that has the anchor's drug effect
        give = solve(parameters.covariances[:, :, :1] * [0, 1])
        new -= give * ((new[:, 0, 1] - shape.anchor) / give[:, 0, 1])[:, None, None]
    step = new - old
    scatter = moments[:, :size, :size] - step @ cross.mT - cross @ step.mT + step @ gram @ step.mT
    common = parameters.pooling.common + RIDGE * np.eye(size)
    covariances = (scatter + POOLING * size * common) / (gram[:, :1, :1] + POOLING * size)
    covariances = covariances * np.eye(size) if shape.diagonal else (covariances + covariances.mT) / 2

    # What all people's effects have in common belongs to the states. EM alone moves it there very slowly.
    variances = np.empty_like(parameters.personal_variances)
    for effect, power in enumerate(parameters.dose_powers):
        personal, precision = posterior.personal_means[:, effect], 1 / parameters.personal_variances[effect]
        hold = effect_precision if power else PRIOR_MEANS
        shift = precision * personal.sum(axis=0) - hold * new[..., power].sum(axis=0)
        shift /= precision * len(personal) + hold * states
        shift[0] *= not (shape.anchored and power)
        new[..., power] += shift
        variances[effect] = ((personal - shift) ** 2 + posterior.personal_variances[:, effect]).mean(axis=0)
    means, drug_effects = new[..., 0].copy(), new[..., 1].copy()
    return replace(
        parameters,
        means=means,
        drug_effects=drug_effects,
        covariances=covariances,
        personal_variances=shape.personal(variances),
    )


def log_prior(parameters: Parameters, shape: Shape) -> float:
    """The log prior up to a constant, at the best drug-effect variance and common covariance."""
    states, size = parameters.means.shape
    return float(
        PRIOR_STARTS * np.log(parameters.initial).sum()
        + PRIOR_MOVES * np.log(parameters.transition[shape.allowed(states) > 0]).sum()
        - PRIOR_MEANS * (parameters.means**2).sum() / 2
        - (states * size + PRIOR_EFFECTS) * np.log(effect_variance(parameters)) / 2
        - POOLING * size * (parameters.pooling.unlikeness + RIDGE * states * parameters.pooling.precision.trace()) / 2
    )


def effect_variance(parameters: Parameters) -> float:
    """The learned prior variance of the states' drug effects."""
    effects = parameters.drug_effects
    return float(((effects**2).sum() + PRIOR_EFFECTS) / (effects.size + PRIOR_EFFECTS))
