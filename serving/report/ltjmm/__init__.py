"""LTJMM-H in the report: the tables and figures of its paper, in the paper's order."""

from collections.abc import Iterator

from nigra.serving.report.ltjmm import estimates, observed, severity
from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.scored import Scored

LEAD = (
    "Places each person on one long timeline of the disease. The time shift is how many years further along they are "
    "than the average person of their age and sex; latent time adds the years since baseline. Diagnosis is no input. "
    "Severity is an outcome's percentile, from 0 to 1, turned so that higher is worse, with each diagnostic group "
    "weighted equally. The exhibits include the people who were held out."
)


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    yield from observed.exhibits(scored)
    yield from estimates.exhibits(scored.model, scored.visits)
    if scored.model.transform:
        yield from severity.exhibits(scored.model, scored.visits)
