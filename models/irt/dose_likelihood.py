"""Each person's marginal likelihood of their doses, with its derivatives by their prior (Louis's identity)."""

from dataclasses import dataclass

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.irt import quadrature as q
from nigra.models.irt.dose_curve import Covariates

SPACING, DEPTH = 0.95, 14.0


@dataclass(frozen=True)
class Courses:
    """The doses of some people. Person `i` has the entries `starts[i]:starts[i + 1]`."""

    months: Floats
    doses: Floats
    starts: Ints
    covariates: Covariates

    def __len__(self) -> int:
        return len(self.starts) - 1


def person_likelihoods(courses: Courses, priors: Floats) -> tuple[Floats, Floats, Floats]:
    """The log-likelihoods (people), their gradients (people, 7) and their Hessians (people, 7, 7)."""
    people, size = priors.shape
    values, gradients, hessians = np.empty(people), np.zeros((people, size)), np.zeros((people, size, size))
    _integrate(
        courses.months, courses.doses, courses.starts, priors, np.empty(q.NODES_SHAPE), values, gradients, hessians
    )
    return values, gradients, hessians


@fast_kernel
def _integrate(
    months: Floats,
    doses: Floats,
    starts: Ints,
    priors: Floats,
    nodes: Floats,
    values: Floats,
    gradients: Floats,
    hessians: Floats,
) -> None:
    weights, scores = np.empty(len(nodes)), np.empty((7, len(nodes) + 8))  # padded, or its rows share cache sets
    for person in range(len(priors)):
        rows, prior = slice(starts[person], starts[person + 1]), priors[person]
        count, values[person] = q.place_nodes(months[rows], doses[rows], prior, -1.0, SPACING, DEPTH, nodes)
        own, shared, other = prior[q.PRECISION_START], prior[q.PRECISION_CROSS], prior[q.PRECISION_RATE]
        determinant, precision = own * other - shared * shared, np.exp(-2 * prior[q.LOG_NOISE])
        start_variance, covariance, rate_variance = other / determinant, -shared / determinant, own / determinant
        size = starts[person + 1] - starts[person]
        gradient, hessian = gradients[person], hessians[person]
        mean_start = mean_rate = climbed = 0.0
        for node in range(count):
            start, rate, weight = nodes[node, q.OFF_START], nodes[node, q.OFF_RATE], nodes[node, q.WEIGHT]
            score = (
                own * start + shared * rate,
                shared * start + other * rate,
                (start_variance - start * start) / 2,
                covariance - start * rate,
                (rate_variance - rate * rate) / 2,
                precision * nodes[node, q.PULL],
                precision * nodes[node, q.SQUARES] - size,
            )
            mean_start, mean_rate = mean_start + weight * start, mean_rate + weight * rate
            climbed += weight * nodes[node, q.CLIMBED]
            for row in range(7):
                scores[row, node] = score[row]
            weights[node] = weight
        for row in range(7):
            total = 0.0
            for node in range(count):
                total += weights[node] * scores[row, node]
            gradient[row] = total
            for column in range(row, 7):
                total = 0.0
                for node in range(count):
                    total += weights[node] * scores[row, node] * scores[column, node]
                hessian[row, column] = total

        # So far the mean square of the score. Add the mean of its derivative, and take away its squared mean.
        for row, column, value in (
            (q.MEAN_START, q.MEAN_START, -own),
            (q.MEAN_START, q.MEAN_RATE, -shared),
            (q.MEAN_RATE, q.MEAN_RATE, -other),
            (q.MEAN_START, q.PRECISION_START, mean_start),
            (q.MEAN_START, q.PRECISION_CROSS, mean_rate),
            (q.MEAN_RATE, q.PRECISION_CROSS, mean_start),
            (q.MEAN_RATE, q.PRECISION_RATE, mean_rate),
            (q.PRECISION_START, q.PRECISION_START, -start_variance * start_variance / 2),
            (q.PRECISION_START, q.PRECISION_CROSS, -start_variance * covariance),
            (q.PRECISION_START, q.PRECISION_RATE, -covariance * covariance / 2),
            (q.PRECISION_CROSS, q.PRECISION_CROSS, -start_variance * rate_variance - covariance * covariance),
            (q.PRECISION_CROSS, q.PRECISION_RATE, -rate_variance * covariance),
            (q.PRECISION_RATE, q.PRECISION_RATE, -rate_variance * rate_variance / 2),
            (q.CEILING, q.CEILING, -precision * climbed),
            (q.CEILING, q.LOG_NOISE, -2 * gradient[q.CEILING]),
            (q.LOG_NOISE, q.LOG_NOISE, -2 * (gradient[q.LOG_NOISE] + size)),
        ):
            hessian[row, column] += value
        for row in range(7):
            for column in range(row, 7):
                hessian[row, column] -= gradient[row] * gradient[column]
                hessian[column, row] = hessian[row, column]
