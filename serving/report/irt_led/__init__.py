"""IRT-LED in the report: the exhibits of its paper, and tests of the items."""

from collections.abc import Iterator
from contextlib import suppress

from nigra.errors import ConvergenceError, UnsupportedDataError
from nigra.serving.report.irt_led import course, doses, items, structure
from nigra.serving.report.irt_led.examined import Examined
from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.scored import Scored

LEAD = (
    "Turns one untreated motor exam into a tremor and a non-tremor severity, and from those and age forecasts the dose "
    "that such a person tends to be given. It describes prescribing and recommends nothing. Exhibits of the items use "
    "each person's last untreated exam. All include the people who were held out, unless they say otherwise."
)
_SECTIONS = (
    structure.components,
    structure.clusters,
    items.curves,
    items.mirrors,
    structure.residuals,
    items.fit,
    items.between_cohorts,
    items.between_sources,
    doses.estimates,
    doses.forecasts,
    doses.comparison,
    course.exhibits,
)


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    examined = Examined(scored)
    for section in _SECTIONS:
        with suppress(UnsupportedDataError, ConvergenceError):  # too little data for this one
            yield from section(examined)
