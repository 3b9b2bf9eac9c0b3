"""Which of a record's several names for a drug to read."""

import re
from functools import lru_cache

from nigra.etl.ledd.doses import Prescription, read_dose
from nigra.schemas.drugs import RXNORM, SCHEMES


@lru_cache(maxsize=65536)
def best_name(*names: str) -> str | None:
    """The most telling name of a Parkinson's drug. It is empty if all are bare codes, and None for another drug."""
    worded = [RXNORM.get(name, name) for name in names if name in RXNORM or _is_worded(name)]
    doses = {name: read_dose(Prescription(name, only_parkinsons_drugs=False), SCHEMES[0]) for name in worded}
    related = [name for name, dose in doses.items() if dose.status != "unrelated"]
    if not related:
        return None if worded else ""
    # A code may be mapped to no more than an ingredient, or to the plain tablet of a slow-release drug.
    return max(related, key=lambda name: (doses[name].strength_mg is not None, doses[name].form != "immediate_release"))


def _is_worded(name: str) -> bool:
    is_code = re.fullmatch(r"(?i)[a-z]{0,4}[\d.-]+[a-z]{0,2}\d*|unknown|no matching concept|\W*", name)
    return not is_code
