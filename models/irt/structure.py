"""Whether the items fall into two groups, with no model assumed: the paper's Figure 1."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.stats import zscore
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA

from nigra.errors import UnsupportedDataError
from nigra.models import settings
from nigra.models.frames import Floats, Frame, columns_of, like, require_any
from nigra.models.irt.checks import refuse_faults
from nigra.models.irt.exams import SCALES, Exams, source_columns
from nigra.models.irt.graded_response import FEWEST_PEOPLE


def principal_components(exams: Frame, items: Sequence[str]) -> tuple[Frame, Frame]:
    """The components of the standardised items, from the exams that rate them all.

    The first frame has each `item`'s `loading` (its correlation) on each `component`, and the share of variance that
    the component has `explained`. The second has each exam's `first` and `second` score, in SDs.
    """
    names, standard = _standardised(exams, items)
    analysis = PCA(svd_solver="full").fit(standard)
    sds = np.sqrt(analysis.explained_variance_)
    signs = np.where(analysis.components_.sum(axis=1) < 0, -1, 1)  # higher is worse
    loadings = {
        "component": np.arange(1, len(sds) + 1).repeat(len(names)),
        "item": names * len(sds),
        "loading": (analysis.components_ * (signs * sds)[:, None]).ravel(),
        "explained": analysis.explained_variance_ratio_.repeat(len(names)),
    }
    scores = analysis.transform(standard)[:, :2] * signs[:2] / sds[:2].clip(1e-6)
    return like(pl.DataFrame(loadings), exams), like(pl.DataFrame(scores, ["first", "second"], orient="row"), exams)


def item_clusters(exams: Frame, items: Sequence[str]) -> Frame:
    """Average linkage on one minus the correlation: each merge of the `left` and `right` items, and its `distance`."""
    names, standard = _standardised(exams, items)
    tree = AgglomerativeClustering(1, metric="correlation", linkage="average", compute_distances=True).fit(standard.T)
    members = [[name] for name in names]
    for left, right in tree.children_:
        members.append(members[left] + members[right])
    lefts, rights = ([members[child] for child in side] for side in tree.children_.T)
    return like(pl.DataFrame({"left": lefts, "right": rights, "distance": tree.distances_}), exams)


def _standardised(exams: Frame, items: Sequence[str]) -> tuple[list[str], Floats]:
    """The items that vary, and their z-scores in the complete exams."""
    settings.check(items=items)
    table = columns_of(exams, [], source_columns(items))
    require_any(exams, table.columns)
    read = Exams.of(table, {name: SCALES.get(name) for name in items})
    refuse_faults(read.faults)
    rated = ~np.isnan(read.ratings)
    complete = read.ratings[rated[:, rated.any(axis=0)].all(axis=1)].astype(float)
    varying = (complete > complete[:1]).any(axis=0) | (complete < complete[:1]).any(axis=0)
    if len(complete) < FEWEST_PEOPLE or varying.sum() < 2:
        raise UnsupportedDataError(
            f"This needs {FEWEST_PEOPLE} complete exams and two items that vary; leave out items that are seldom rated."
        )
    return [name for name, kept in zip(items, varying, strict=True) if kept], zscore(complete[:, varying], ddof=1)
