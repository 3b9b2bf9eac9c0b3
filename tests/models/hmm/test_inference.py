"""The algorithms against enumeration of every path, and against hmmlearn."""

from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from nigra.models.hmm import sequences
from nigra.models.hmm.batches import offsets
from nigra.models.hmm.em import Shape, climb
from nigra.models.hmm.evidence import Evidence
from nigra.models.hmm.filtering import look_back, run_filter
from nigra.models.hmm.linalg import inverses
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.search import flow_order
from nigra.models.hmm.sequences import Sequences
from nigra.models.hmm.variational import converge, infer

STATES, SIZE = 3, 2


def random_parameters(rng, dose_powers=()):
    transition, roots = np.triu(rng.random((STATES, STATES)) + 0.1), rng.normal(size=(STATES, SIZE, SIZE))
    return Parameters(
        rng.dirichlet(np.ones(STATES)),
        transition / transition.sum(axis=1, keepdims=True),
        *rng.normal(size=(2, STATES, SIZE)),
        roots @ roots.mT + np.eye(SIZE) / 2,
        rng.uniform(0.2, 0.6, (len(dose_powers), SIZE)),
        np.array(dose_powers, dtype=np.int64),
    )


def random_people(rng, people, steps, candidates):
    values = rng.normal(size=(people * len(steps), SIZE)) * 1.5
    values[rng.random(values.shape) < 0.2] = np.nan
    cases = offsets(np.tile(candidates, people))
    starts = np.arange(people + 1) * len(steps)
    return values, Sequences(Evidence.of_cells(values), starts, np.tile(steps, people), cases, rng.random(cases[-1]))


def flat(data):
    return data.by_case(np.full((len(data.steps), STATES), 1 / STATES))


def enumerate_paths(parameters, values, data):
    """The joint density of one person's visits and each path through every step, seen or not."""
    joint, seen = {}, ~np.isnan(values.ravel())
    for path in product(range(STATES), repeat=data.steps[-1] + 1):
        prior = parameters.initial[path[0]] * parameters.transition[path[:-1], path[1:]].prod()
        if not prior:
            continue
        states, densities = np.array(path)[data.steps], []
        for doses in map(np.array, product(*np.split(data.doses, data.cases[1:-1]))):
            mean = (parameters.means[states] + parameters.drug_effects[states] * doses[:, None]).ravel()
            covariance = block_diag(*parameters.covariances[states])
            for power, variances in zip(parameters.dose_powers, parameters.personal_variances, strict=True):
                covariance += np.kron(np.outer(doses**power, doses**power), np.diag(variances))
            normal = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]) if seen.any() else None
            densities.append(normal.pdf(values.ravel()[seen]) if normal else 1.0)
        joint[path] = prior * np.mean(densities)
    return np.array(list(joint)), np.array(list(joint.values()))


def marginals(paths, joint, steps):
    return np.einsum("p,pvk->vk", joint / joint.sum(), np.eye(STATES)[paths[:, steps]])


@pytest.mark.parametrize("seed", range(5))
def test_matches_enumeration_with_gaps_shared_steps_missing_cells_and_unknown_doses(seed):
    rng = np.random.default_rng(seed)
    parameters, (values, data) = random_parameters(rng), random_people(rng, 1, [0, 1, 1, 4, 5], [1, 2, 1, 3, 1])
    paths, joint = enumerate_paths(parameters, values, data)
    posterior, filtered = infer(parameters, data, flat(data)), run_filter(parameters, data)
    moves = np.einsum("p,psi,psj->ij", joint / joint.sum(), np.eye(STATES)[paths[:, :-1]], np.eye(STATES)[paths[:, 1:]])
    seen_paths, which = np.unique(paths[:, data.steps], axis=0, return_inverse=True)
    smoothed, path = look_back(parameters, data, filtered)

    assert posterior.bounds[0] == pytest.approx(np.log(joint.sum()))
    assert filtered.log_likelihood.sum() == pytest.approx(np.log(joint.sum()))
    assert data.by_visit(posterior.weights) == pytest.approx(marginals(paths, joint, data.steps))
    assert smoothed == pytest.approx(marginals(paths, joint, data.steps))
    assert posterior.moves == pytest.approx(moves)
    assert path.tolist() == seen_paths[np.bincount(which, joint).argmax()].tolist()


@pytest.mark.parametrize("dose_powers", [(1,), (0,), (1, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_with_personal_effects_the_bound_is_one_and_the_filter_is_near_exact(seed, dose_powers):
    rng = np.random.default_rng(seed)
    parameters, (values, data) = random_parameters(rng, dose_powers), random_people(rng, 1, [0, 1, 2, 4], [1] * 4)
    paths, joint = enumerate_paths(parameters, values, data)
    filtered, exact = run_filter(parameters, data), marginals(paths, joint, data.steps)
    smoothed = look_back(parameters, data, filtered)[0]

    assert np.log(joint.sum()) - 1 < converge(parameters, data, [flat(data)])[1][0, 0] <= np.log(joint.sum())
    assert filtered.probabilities[-1] == pytest.approx(exact[-1], abs=0.01)
    assert smoothed[-1] == pytest.approx(filtered.probabilities[-1])


def test_the_filter_is_exact_at_a_first_visit_with_an_unknown_dose():
    rng = np.random.default_rng(0)
    parameters, (values, data) = random_parameters(rng, (1, 0)), random_people(rng, 1, [0], [4])
    expected = marginals(*enumerate_paths(parameters, values, data), data.steps)
    assert run_filter(parameters, data).probabilities == pytest.approx(expected)


def test_with_the_extras_off_it_is_hmmlearns_model():
    rng = np.random.default_rng(0)
    parameters, peer = random_parameters(rng), GaussianHMM(STATES, "full")
    peer.startprob_, peer.transmat_ = parameters.initial, parameters.transition
    peer.means_, peer.covars_ = parameters.means, parameters.covariances
    lengths = rng.integers(1, 12, 30)
    values, steps = rng.normal(size=(lengths.sum(), SIZE)), np.concatenate([np.arange(count) for count in lengths])
    data = Sequences(Evidence.of_cells(values), offsets(lengths), steps, np.arange(len(steps) + 1), steps * 0.0)
    posterior, path = infer(parameters, data, flat(data)), look_back(parameters, data, run_filter(parameters, data))[1]

    assert posterior.bounds.sum() == pytest.approx(peer.score(values, lengths), rel=1e-10)
    assert posterior.weights == pytest.approx(peer.predict_proba(values, lengths))
    assert path.tolist() == peer.predict(values, lengths).tolist()


@pytest.mark.parametrize("dose_powers", [(), (1,), (0,), (1, 0)])
@pytest.mark.parametrize("shape", [Shape(), Shape(diagonal=True), Shape(anchor=-0.3)])
def test_the_objective_never_falls(shape, dose_powers):
    rng = np.random.default_rng(1)
    parameters, (_, data) = (
        random_parameters(rng, dose_powers),
        random_people(rng, 30, [0, 1, 1, 4, 6], [1, 1, 3, 1, 1]),
    )
    fit = climb(parameters, data, flat(data), shape, 60, 0)
    rises = np.diff(fit.trace[1:])  # the random start does not yet have the shape
    assert rises.min() > -1e-7
    assert rises.sum() > 1


def test_taking_people_in_blocks_changes_nothing(monkeypatch):
    rng = np.random.default_rng(2)
    parameters, (_, data) = random_parameters(rng, (1,)), random_people(rng, 20, [0, 2, 3], [1, 2, 1])
    whole, filtered = infer(parameters, data, flat(data)), run_filter(parameters, data)
    monkeypatch.setattr(sequences, "BLOCK_CELLS", 12)
    split = data.take(np.arange(20))
    assert len(split.parts) > 3
    assert infer(parameters, split, flat(data)).moments == pytest.approx(whole.moments)
    assert run_filter(parameters, split).probabilities == pytest.approx(filtered.probabilities)


@pytest.mark.parametrize(("states", "size"), [(1, 1), (5, 14), (9, 15), (17, 33)])
def test_any_size_and_any_mix_of_people_matches_plain_algebra(states, size):
    """Sizes on both sides of the width of a SIMD number, and more people than it has lanes."""
    rng, lengths = np.random.default_rng(size), np.arange(37) % 6 + 1
    roots = rng.normal(size=(states, size, 2 * size)) / size**0.5
    chain, lines = np.triu(np.ones((states, states))), rng.normal(size=(2, states, size)) / size**0.5
    chain /= chain.sum(axis=1, keepdims=True)
    parameters = Parameters(chain[0], chain, *lines, roots @ roots.mT, rng.random((2, size)) + 0.1, np.array([1, 0]))
    values, doses = rng.normal(size=(lengths.sum(), size)), rng.random(lengths.sum())
    steps, weights = np.concatenate([np.arange(n) for n in lengths]), rng.dirichlet(np.ones(states), lengths.sum())
    data = Sequences(Evidence.of_cells(values), offsets(lengths), steps, np.arange(len(steps) + 1), doses)
    posterior, precisions = infer(parameters, data, weights), np.linalg.inv(parameters.covariances)

    moments = np.zeros((states, size, size))
    for person, rows in enumerate(np.split(np.arange(len(steps)), data.starts[1:-1])):
        design = np.stack([np.kron([dose, 1], np.eye(size)) for dose in doses[rows]])
        residuals = values[rows, None] - lines[0] - lines[1] * doses[rows, None, None]
        information = (design.mT @ np.tensordot(weights[rows], precisions, 1) @ design).sum(axis=0)
        covariance = np.linalg.inv(information + np.diag(1 / parameters.personal_variances.ravel()))
        mean = covariance @ np.einsum("vk,via,kij,vkj->a", weights[rows], design, precisions, residuals, optimize=True)
        residuals -= (design @ mean)[:, None]
        squares = residuals[..., None] * residuals[..., None, :] + (design @ covariance @ design.mT)[:, None]
        densities = np.linalg.slogdet(precisions)[1] - (squares * precisions).sum(axis=(2, 3))
        likelihoods = np.exp(densities / 2)
        ahead, behind = likelihoods * chain[0], np.ones_like(likelihoods)
        for visit in range(1, len(rows)):
            ahead[visit] = ahead[visit - 1] @ chain * likelihoods[visit]
            behind[-visit - 1] = chain @ (behind[-visit] * likelihoods[-visit])
        expected = ahead * behind / ahead[-1].sum()
        moments += np.einsum("vk,vkij->kij", expected, squares)
        assert posterior.personal_means[person].ravel() == pytest.approx(mean)
        assert posterior.weights[rows] == pytest.approx(expected)
    assert posterior.moments[:, :size, :size] == pytest.approx(moments, abs=1e-6)


def test_a_likelihood_message_gives_back_its_posterior_and_says_nothing_where_nothing_was_seen():
    covariances = np.array([[[0.2, 0.1], [0.1, 0.5]], [[0.3, 0], [0, 1]]])
    means = np.array([[1.0, -2.0], [0.7, 0.0]])
    evidence = Evidence.of_posteriors(means, np.arange(2), covariances)
    information = evidence.views.mT @ evidence.views
    assert np.linalg.inv(np.eye(2) + information) == pytest.approx(covariances)
    assert (covariances @ information @ evidence.points[..., None])[..., 0] == pytest.approx(means)
    assert evidence.ranks.tolist() == [2, 1]


@pytest.mark.parametrize("size", [0, 1, 2, 7, 28])
def test_inverses_match_lapack(size):
    roots = np.random.default_rng(size).normal(size=(4, size, 2 * size))
    inverse, log_determinant = inverses(roots @ roots.mT)
    assert inverse == pytest.approx(np.linalg.inv(roots @ roots.mT))
    assert log_determinant == pytest.approx(np.linalg.slogdet(roots @ roots.mT)[1])


def test_states_are_numbered_along_their_flows():
    moves = np.zeros((4, 4))
    moves[[2, 0, 3], [0, 3, 1]] = 10
    assert flow_order(moves, np.arange(4)).tolist() == [2, 0, 3, 1]
