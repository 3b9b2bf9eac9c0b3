"""The built-in layouts, one module a source."""

from nigra.schemas.sources.amp_pd import AMP_PD
from nigra.schemas.sources.pdbp import PDBP
from nigra.schemas.sources.ppmi import PPMI

BUILT_IN = (PPMI, PDBP, AMP_PD)
