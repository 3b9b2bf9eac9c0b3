"""The built-in layouts, one module a source."""

from nigra.schemas.sources.ppmi import PPMI

BUILT_IN = (PPMI,)
