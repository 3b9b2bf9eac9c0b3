"""A user's mapping file."""

import tomllib

from nigra.errors import InputError, explain
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.emr import STANDARD, expand


def parse_mapping(content: bytes, name: str) -> Mapping:
    """Read the mapping file called `name`."""
    try:
        settings = tomllib.loads(content.decode("utf-8-sig"))
        return expand(settings) if str(settings.get("layout")) in STANDARD else Mapping.model_validate(settings)
    except ValueError as error:
        raise InputError(f"The mapping {name} cannot be used: {explain(error)}.") from None
