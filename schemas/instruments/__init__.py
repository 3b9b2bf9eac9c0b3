"""The concept dictionary. A total comes after its inputs."""

from nigra.schemas.concept import Concept
from nigra.schemas.instruments import cognition, markers, mds_updrs, non_motor, updrs

CONCEPTS: dict[str, Concept] = (
    mds_updrs.CONCEPTS | updrs.CONCEPTS | cognition.CONCEPTS | non_motor.CONCEPTS | markers.CONCEPTS
)
