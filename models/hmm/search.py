"""The search for the best optimum: states are grown by splitting, then split and merged for as long as that helps.

None of that draws a random number, so the same data always give the same states. Random starts may compete.
EM cannot reorder states that may only be left forward. So each candidate first runs with free transitions, is then
numbered along its flows, and only then is constrained.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import combinations, permutations

import numpy as np
from scipy.cluster.vq import vq
from sklearn.cluster import kmeans_plusplus

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.em import Fit, Shape, climb, with_chain, with_emissions
from nigra.models.hmm.filtering import look_back, run_filter
from nigra.models.hmm.linalg import multiply_each
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.sequences import Sequences
from nigra.models.hmm.variational import converge, infer
from nigra.models.jobs import run_jobs

SEARCH_PATTERNS = 12
SEARCH_PEOPLE = 1000
TOLERANCE = 3e-6  # gain per visit at which the final fit has converged
FINE = 2e-5  # at which a finalist has
ROUGH = 2e-4  # and at which a candidate has
WORTHWHILE = 3e-4  # gain per visit for which a move is taken, or polishing goes on
LEADERS = 2  # fits that are grown side by side
FINALISTS = 3
SPLITS = 5
ROUNDS = 8
ITERATIONS = 100


def one_state(data: Sequences, dose_powers: Ints, shape: Shape) -> Fit:
    size = data.evidence.points.shape[1]
    means, variances = np.zeros((1, size)), shape.personal(np.full((len(dose_powers), size), 0.3))
    effects = np.eye(1, size) * (shape.anchor or 0.0)
    blank = Parameters(np.ones(1), np.ones((1, 1)), means, effects, np.eye(size)[None], variances, dose_powers)
    return climb(blank, data, data.by_case(np.ones((len(data.steps), 1))), shape, 8, ROUGH)


def sketch(data: Sequences) -> Sequences:
    """A likeness of `data` with few enough people and patterns to be fitted hundreds of times."""
    if data.num_people > SEARCH_PEOPLE:
        data = data.take(np.arange(SEARCH_PEOPLE) * data.num_people // SEARCH_PEOPLE)
    if len(data.evidence.views) <= SEARCH_PATTERNS:
        return data
    covariance = one_state(data, np.arange(0), Shape()).parameters.covariances[0]
    return replace(data, evidence=data.evidence.coarsened(covariance, SEARCH_PATTERNS))


def finish(parameters: Parameters, data: Sequences, shape: Shape, iterations: int) -> Fit:
    """Converge on all of `data`, from the states that scoring would find."""
    guess = data.by_case(look_back(parameters, data, run_filter(parameters, data))[0])
    return climb(parameters, data, unstuck(parameters, data, guess), shape, iterations, TOLERANCE)


def unstuck(parameters: Parameters, data: Sequences, weights: Floats) -> Floats:
    """For each person, the best of `weights` and some fresh starts, since a personal effect can mimic a wrong state."""
    states = parameters.num_states
    guesses = np.vstack([np.full(states, 1 / states), np.eye(states)[[0, states // 2, -1]]])
    starts = [weights, *(data.by_case(np.tile(guess, (len(data.steps), 1))) for guess in guesses)]
    found, bounds = converge(parameters, data, starts[: None if len(parameters.dose_powers) else 1])
    return found[bounds.argmax(axis=0)[data.person_of_case], np.arange(len(weights))]


@dataclass(frozen=True)
class Search:
    data: Sequences
    shape: Shape
    rng: np.random.Generator

    def run(self, counts: Sequence[int], dose_powers: Ints, starts: int) -> Iterator[Fit]:
        """The best fit with each of the rising `counts` of states."""
        single = one_state(self.data, dose_powers, self.shape)
        leaders = [single]
        for states in range(1, counts[-1] + 1):
            if states > 1:
                grown = (self.ordered(fit) for fit in self.larger(leaders, 2 * LEADERS))
                leaders = nlargest(LEADERS, grown, key=Fit.merit)
            if states in counts:
                # Each start needs a copy of the data for its own scratch arrays.
                copies = (Search(replace(self.data), self.shape, rng) for rng in self.rng.spawn(starts * (states > 1)))
                drawn = run_jobs(Search.start, [(search, single, states) for search in copies])
                yield self.refine(self.best_of([*leaders, *drawn])) if states > 1 else single

    def refine(self, best: Fit) -> Fit:
        for _ in range(ROUNDS):
            rival = self.best_of(self.moves(best))
            if rival.merit() <= best.merit(WORTHWHILE * len(self.data.steps)):
                break
            best = rival
        return self.ordered(best)

    def best_of(self, candidates: Iterable[Fit]) -> Fit:
        """Optima are often closer than what a candidate has yet to gain, so the leaders are polished before judging."""
        return max(map(self.polish, nlargest(FINALISTS, candidates, key=Fit.merit)), key=Fit.merit)

    def start(self, single: Fit, states: int) -> Fit:
        """A fit from random k-means clusters of the visits."""
        points = self.residuals(single)[:, 0]
        centres, _ = kmeans_plusplus(points, states, random_state=self.rng.integers(2**31))
        for _ in range(10):
            member = np.eye(states)[vq(points, centres)[0]]
            centres = member.T @ points / np.maximum(member.sum(axis=0), 1)[:, None]
        parameters = single.parameters.select(np.zeros(states, dtype=np.int64))
        return self.ordered(self.free(parameters, self.data.by_case(member), 12))

    def larger(self, fits: list[Fit], count: int) -> list[Fit]:
        """The `count` most promising fits with one more state, and free transitions."""
        splits = nlargest(count, (split for fit in fits for split in self.splits(fit)), key=lambda fit: fit.objective)
        return [self.loosen(split, 8) for split in splits]

    def moves(self, fit: Fit) -> Iterator[Fit]:
        """Fits with one state split and two others merged."""
        for larger in self.larger([fit], SPLITS):
            merges = [self.merge(larger, *pair) for pair in self.alike(larger)[:4]]
            for merged in sorted(merges, key=lambda merged: -merged.objective)[:2]:
                yield self.ordered(self.loosen(merged, 6))

    def splits(self, fit: Fit) -> Iterator[Fit]:
        """Divide each state along the direction in which its people differ most, and into calm and erratic visits."""
        whitened = self.residuals(fit) @ np.linalg.cholesky(fit.parameters.pooling.precision)
        linked = np.diff(self.data.person) == 0
        for state, weight in enumerate(self.data.by_visit(fit.posterior.weights).T):
            squares, residuals = np.log1p((whitened[:, state] ** 2).sum(axis=1)), weight[:, None] * whitened[:, state]
            # Products of successive visits keep what lasts and lose the noise.
            lasting = residuals[1:][linked].T @ residuals[:-1][linked]
            along = residuals @ np.linalg.eigh(lasting + lasting.T)[1][:, -1]
            states = np.append(np.arange(len(fit.occupancy)), state)
            for score in along, weight * (squares - weight @ squares / (weight.sum() + 1e-9)):
                neighbours = np.r_[0, score[:-1] * linked] + np.r_[score[1:] * linked, 0]
                side = (score + neighbours / 2 > 0)[self.data.visit]
                weights = fit.posterior.weights.take(states, axis=1)
                weights[:, state] *= side
                weights[:, -1] *= ~side
                yield self.free(fit.parameters.select(states), weights, 5)

    def merge(self, fit: Fit, kept: int, dropped: int) -> Fit:
        weights = fit.posterior.weights.copy()
        weights[:, kept] += weights[:, dropped]
        states = np.delete(np.arange(len(fit.occupancy)), dropped)
        return self.free(fit.parameters.select(states), weights.take(states, axis=1), 2)

    def alike(self, fit: Fit) -> list[tuple[int, int]]:
        """Pairs of states, the larger first, in order of what merging them would cost by Ward's criterion."""
        parameters, counts = fit.parameters, fit.occupancy + 1e-9
        precision = parameters.pooling.precision
        centres = parameters.means + parameters.drug_effects * self.data.doses.mean() / 2

        def cost(pair: tuple[int, int]) -> float:
            apart = centres[pair[0]] - centres[pair[1]]
            return float(apart @ precision @ apart / (1 / counts[list(pair)]).sum())

        return sorted(combinations(np.argsort(-counts).tolist(), 2), key=cost)

    @property
    def free_shape(self) -> Shape:
        return replace(self.shape, progressive=False)

    def free(self, parameters: Parameters, weights: Floats, iterations: int) -> Fit:
        """Run with free transitions from an assignment of the visits to states."""
        parameters = with_emissions(parameters, infer(parameters, self.data, weights, keep_states=True), self.shape)
        by_visit = self.data.by_visit(weights)
        linked = np.diff(self.data.person) == 0
        pairs = by_visit[:-1][linked].T @ by_visit[1:][linked]
        unseen = np.diag(np.maximum(np.diff(self.data.steps)[linked] - 1, 0) @ by_visit[1:][linked] + 1)
        parameters = with_chain(
            parameters, by_visit[self.data.starts[:-1]].sum(axis=0), pairs + unseen, self.free_shape
        )
        return climb(parameters, self.data, weights, self.free_shape, iterations, ROUGH)

    def loosen(self, fit: Fit, iterations: int) -> Fit:
        return climb(fit.parameters, self.data, fit.posterior.weights, self.free_shape, iterations, ROUGH)

    def ordered(self, fit: Fit) -> Fit:
        """Number the states by severity and then, unless anchored, along their flows; run with no way back."""
        moves, points = fit.posterior.moves, self.shrunk(fit, self.data.evidence.points)
        position = (points @ self.direction(points)) @ self.data.by_visit(fit.posterior.weights)
        order = np.argsort(position / (fit.occupancy + 1e-9))
        if not self.shape.anchored:
            order = flow_order(moves, order)
        weights = fit.posterior.weights.take(order, axis=1)
        first_states = self.data.by_visit(weights)[self.data.starts[:-1]].sum(axis=0)
        parameters = with_chain(fit.parameters.select(order), first_states, moves[np.ix_(order, order)], self.shape)
        return climb(parameters, self.data, weights, self.shape, ITERATIONS, ROUGH)

    def polish(self, fit: Fit) -> Fit:
        """Free the people who are stuck in a wrong state and run on, for as long as that helps."""
        for _ in range(ROUNDS):
            weights, before = unstuck(fit.parameters, self.data, fit.posterior.weights), fit.objective
            fit = climb(fit.parameters, self.data, weights, self.shape, ITERATIONS, FINE)
            if fit.objective < before + WORTHWHILE * len(self.data.steps):
                break
        return fit

    def residuals(self, fit: Fit) -> Floats:
        """(visits, states, size): x's expected distance from each state's mean for that person and dose."""
        data, parameters = self.data, fit.parameters
        doses = data.by_visit(data.doses * fit.posterior.weights.sum(axis=1))
        personal = np.einsum("ve,ves->vs", parameters.design(doses), fit.posterior.personal_means[data.person])
        expected = parameters.means[:, None] + parameters.drug_effects[:, None] * doses[:, None] + personal
        return np.stack([self.shrunk(fit, data.evidence.points - mean) for mean in expected], axis=1)

    def shrunk(self, fit: Fit, points: Floats) -> Floats:
        """The points with what a visit measures poorly drawn toward zero."""
        evidence, covariance = self.data.evidence, fit.parameters.covariances.mean(axis=0, keepdims=True)
        return multiply_each(covariance @ evidence.precisions(covariance)[0][:, 0], evidence.pattern, points)

    def direction(self, points: Floats) -> Floats:
        """The way in which people's points move with time, on average."""
        if self.shape.anchored:
            return np.eye(1, points.shape[1]).ravel()
        data = self.data
        mean_step = np.bincount(data.person, data.steps) / np.diff(data.starts)
        direction: Floats = (data.steps - mean_step[data.person]) @ points
        return direction


def flow_order(moves: Floats, order: Ints) -> Ints:
    """Improve `order` by moving one state at a time, while that turns at least one backward move into a forward one."""
    while len(order) > 1:
        others = [np.insert(np.delete(order, old), new, order[old]) for old, new in permutations(range(len(order)), 2)]
        backward = [np.tril(moves[np.ix_(other, other)], -1).sum() for other in [order, *others]]
        if min(backward) > backward[0] - 1:
            break
        order = others[int(np.argmin(backward)) - 1]
    return order
