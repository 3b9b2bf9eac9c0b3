"""A workspace's settings: `nigra.toml`, overridden by `NIGRA_*` environment variables."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from nigra.errors import InputError, explain

TEMPLATE = """\
# Settings of this Nigra workspace. The commented numbers and scheme are the defaults.
# An environment variable overrides each one outside [train]: NIGRA_LEDD_SCHEME, and so on.
format = 1

# The factors behind LEDD: "jost2023", "schade2020" or "tomlinson2010". Ingest again after a change.
# ledd_scheme = "jost2023"

# Servers to use in place of the state in this folder.
# mlflow_uri = "http://127.0.0.1:5000"
# prefect_url = "http://127.0.0.1:4200/api"
# dask_scheduler = "tcp://127.0.0.1:8786"

# Where `nigra refresh` and `nigra schedule` look for downloads: folders, files or an OMOP database's URL.
# inbox = ["/data/downloads"]
# How long the files must have been still, and how long to wait before each retry of a passing fault.
# settle_seconds = 15
# retry_seconds = [5, 30, 120]
# A download that lacks more than this share of anything that the warehouse has counts as incomplete.
# tolerated_loss = 0.05

# The endpoint's token. Without one, `nigra serve` keeps a random token in the file `token`.
# token = "..."

# Each model takes `source`, `cohorts`, `states`, `after_dbs` and any setting of its class.
# [train.ltjmm]
# outcomes = ["mds_updrs_total", "tremor", "pigd"]
# [train.hmm]
# num_states = 8
"""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NIGRA_", env_ignore_empty=True, frozen=True)

    format: Literal[1] = 1
    ledd_scheme: Literal["jost2023", "schade2020", "tomlinson2010"] = "jost2023"
    mlflow_uri: str | None = None
    prefect_url: str | None = None
    dask_scheduler: str | None = None
    inbox: str | list[str] = []
    settle_seconds: float = Field(15, ge=0, le=3600)
    retry_seconds: list[NonNegativeFloat] = Field([5, 30, 120], max_length=50)
    tolerated_loss: float = Field(0.05, ge=0, le=1)
    token: SecretStr | None = None
    train: dict[Literal["ltjmm", "hmm", "irt-led", "forecaster"], dict[str, Any]] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(**tomllib.loads(path.read_text(encoding="utf-8-sig") if path.exists() else ""))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, ValidationError) as error:
            raise InputError(f"The settings in {path} cannot be used: {explain(error)}.") from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings
