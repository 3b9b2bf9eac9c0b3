"""The posterior moments of the item scores, which are most of the work in Louis's identity.

At a node, a pattern's score is a sum over its items. So the mean square needs only the weight of each pair of
categories at each node, and no matrix for any one person.
"""

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints

NEGLIGIBLE = 1e-7  # a posterior weight


def score_moments(
    patterns: Ints, sizes: Ints, counts: Ints, posterior: Floats, derivatives: Floats
) -> tuple[Floats, Floats]:
    """Each pattern's mean score, and the score's mean square summed over people.

    `patterns` is (items, patterns), and `derivatives` is (categories, 3, nodes): by the category's entry, its exit and
    its slope. The results have a place per category: an item's lowest stands for its slope, and others for their entry.
    """
    firsts, size = np.cumsum(sizes) - sizes, sizes.sum()
    places = np.column_stack([np.arange(size), (np.arange(size) + 1) % size, firsts.repeat(sizes)])
    means, half = np.zeros((len(counts), size)), np.zeros((size, size))
    _means(patterns, firsts, posterior, derivatives, places, means)
    matters = posterior > NEGLIGIBLE
    windows = np.column_stack([matters.argmax(axis=1), matters.shape[1] - matters[:, ::-1].argmax(axis=1)])
    table = np.zeros((sizes.max(), sizes.max(), posterior.shape[1]))
    weights, used = posterior * counts[:, None], np.zeros(table.shape[:2], dtype=np.int64)
    _half_square(patterns, firsts, weights, windows.astype(np.uint64), derivatives, places, table, used, half)
    return means, half + half.T


@fast_kernel
def _means(patterns: Ints, firsts: Ints, posterior: Floats, derivatives: Floats, places: Ints, means: Floats) -> None:
    for pattern in range(len(posterior)):
        for item in range(len(firsts)):
            if patterns[item, pattern] >= 0:
                category = firsts[item] + patterns[item, pattern]
                for part in range(3):
                    total = 0.0
                    for node in range(posterior.shape[1]):
                        total += posterior[pattern, node] * derivatives[category, part, node]
                    means[pattern, places[category, part]] += total


@fast_kernel
def _half_square(
    patterns: Ints,
    firsts: Ints,
    weights: Floats,
    windows: Ints,
    derivatives: Floats,
    places: Ints,
    table: Floats,
    used: Ints,
    half: Floats,
) -> None:
    for item in range(len(firsts)):
        for other in range(item + 1):
            for pattern in range(len(weights)):
                row, column = patterns[item, pattern], patterns[other, pattern]
                if row >= 0 and column >= 0:
                    used[row, column] = 1
                    for node in range(windows[pattern, 0], windows[pattern, 1]):
                        table[row, column, node] += weights[pattern, node]
            for row in range(len(used)):
                for column in range(len(used)):
                    if not used[row, column]:
                        continue
                    left, right, cell = firsts[item] + row, firsts[other] + column, table[row, column]
                    for part in range(3):
                        for its in range(3):
                            total = 0.0
                            for node in range(len(cell)):
                                total += cell[node] * derivatives[left, part, node] * derivatives[right, its, node]
                            half[places[left, part], places[right, its]] += total / 2 if item == other else total
                    used[row, column] = 0
                    for node in range(len(cell)):
                        cell[node] = 0.0
