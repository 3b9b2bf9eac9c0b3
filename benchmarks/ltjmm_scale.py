"""The time and memory of the LTJMM-H's Laplace fit, on up to 100,000 people."""

import tracemalloc
from pathlib import Path
from time import process_time

from ltjmm_reference import workload
from reference import parser_with_reference

PEOPLE = (10_000, 30_000, 100_000)


def laplace(reference: Path, people: int) -> None:
    model, visits = workload(reference, people, method="laplace")
    tracemalloc.start()
    began = process_time()
    model.fit(visits)
    spent, (_, peak) = process_time() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(
        f"{people:,} people, {len(visits):,} visits: {spent:.1f} CPU s, a peak of {peak / 1e6:.0f} MB in arrays "
        f"({peak / people / 1e3:.1f} kB a person). {model.convergence_}"
    )


def main() -> None:
    options = parser_with_reference(__doc__).parse_args()
    for people in PEOPLE:
        laplace(options.reference, people)


if __name__ == "__main__":
    main()
