"""The progressive HMM in the report: the analysis of Severson and colleagues."""

from collections.abc import Iterator

from nigra.serving.report.hmm import course, meaning, validation
from nigra.serving.report.hmm.staged import Staged
from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.scored import Scored

LEAD = (
    "Finds disease states that can be skipped but never left backward, allowing for what medication does to the "
    "scores. As in the paper, a visit's state here is that of the person's most probable path through all their visits."
)


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    staged = Staged(scored)
    yield from validation.predecessor(staged)
    yield from meaning.profiles(staged)
    yield from course.moves(staged)
    yield from course.paths(staged)
    yield from course.terminal(staged)
    yield from meaning.outcomes(staged)
    yield from validation.elsewhere(staged)
    yield from validation.state_count(staged)
