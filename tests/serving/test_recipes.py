"""What the models read by default of a table that is no study like their papers'."""

import pytest

from nigra.schemas.mapping import Mapping
from nigra.serving.recipes import RECIPES
from nigra.serving.recipes.parts import Inventory

PARTS = "mds_updrs_1 mds_updrs_2 mds_updrs_3"


@pytest.mark.parametrize("family", ["ltjmm", "hmm"])
@pytest.mark.parametrize(
    ("mapped", "expected"),
    [
        ("gait mds_updrs_3 moca", "gait mds_updrs_3 moca"),
        ("upsit updrs_3 hoehn_yahr", "upsit updrs_3 hoehn_yahr"),
        (f"{PARTS} mds_updrs_total moca", "mds_updrs_total moca"),
    ],
)
def test_no_scale_is_passed_over_and_none_counts_twice(family, mapped, expected):
    table = {"participant": "id", "time": "day", "measures": {name: name for name in mapped.split()}}
    mapping = Mapping(source="own", concepts={"gait": {"worse": "lower"}}, tables=[table])
    has = Inventory(mapping, 100, frozenset(mapped.split()), frozenset(), frozenset(["patient"]), False, False)
    assert sorted(RECIPES[family](has, {}).selection.concepts) == sorted(expected.split())
