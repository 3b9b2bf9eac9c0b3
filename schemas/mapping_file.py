"""A user's mapping file."""

import tomllib

from pydantic import ValidationError

from nigra.errors import InputError, explain
from nigra.schemas.mapping import Mapping


def parse_mapping(content: bytes, name: str) -> Mapping:
    """Read the mapping file called `name`."""
    try:
        return Mapping.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise InputError(f"The mapping {name} cannot be used: {explain(error)}.") from None
