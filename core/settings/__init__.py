"""Every setting, as one validated tree.

A value comes from the first of these that has it: a `CLICKWAKE_SECTION__NAME` variable, a file of
that name in `CLICKWAKE_SECRETS_DIR`, `clickwake.toml`, and the addresses of a running `clickwake up`.
"""

import os
import re
import tomllib
from collections import abc
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    NestedSecretsSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from core.codec import Codec
from core.consent import Rules
from core.errors import ClickwakeError
from core.mapping import Mapping
from core.recipe import Recipe
from core.settings.api import Api
from core.settings.archive import Archive
from core.settings.catalogue import Catalogue
from core.settings.chain import Chain
from core.settings.content import ContentRecipe
from core.settings.ledger import Ledger, MySql
from core.settings.rating import RatingRecipe
from core.settings.sections import Kafka, Monitor, Privacy, Redis, Tls, Topics, Triton, Worker
from core.settings.trainer import Trainer
from core.settings.tuning import Tuning

__all__ = [
    "LOCAL_ADDRESSES",
    "Chain",
    "Kafka",
    "Ledger",
    "Monitor",
    "MySql",
    "Privacy",
    "Redis",
    "Settings",
    "Tls",
    "Topics",
    "Triton",
    "Tuning",
    "Worker",
    "variables",
]

LOCAL_ADDRESSES = Path(".clickwake/addresses.toml")

_PREFIX = "CLICKWAKE_"
_OTHER_VARIABLES = ("CACHE_DIR", "CONFIG", "DATA", "SECRETS_DIR")
# Kubernetes gives every pod such variables for each Service whose name starts with "clickwake".
_SERVICE_LINK = re.compile(r"\w*_(SERVICE_HOST=|SERVICE_PORT\w*=|PORT_\d+_\w+=|PORT=\w+://)")
_UNKNOWN = "no such setting"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    registry: str = Field(default="registry", repr=False)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    kafka: Kafka = Kafka()
    topics: Topics = Topics()
    redis: Redis = Redis()
    triton: Triton = Triton()
    worker: Worker = Worker()
    monitor: Monitor = Monitor()
    privacy: Privacy = Privacy()
    mysql: MySql = MySql()
    chain: Chain = Chain()
    ledger: Ledger = Ledger()
    archive: Archive = Archive()
    catalogue: Catalogue = Catalogue()
    api: Api = Api()
    mapping: Mapping = Mapping()
    training: Recipe = Recipe()
    content: ContentRecipe = ContentRecipe()
    rating: RatingRecipe = RatingRecipe()
    tuning: Tuning = Tuning()
    trainer: Trainer = Trainer()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        folder = os.environ.get("CLICKWAKE_SECRETS_DIR")
        secrets = NestedSecretsSettingsSource(file_secret_settings, folder, secrets_dir_missing="error")
        return env_settings, secrets, init_settings

    @classmethod
    def load(cls, *, local_addresses: bool = True) -> Self:
        named = os.environ.get("CLICKWAKE_CONFIG")
        values = _read(Path(named or "clickwake.toml"), required=bool(named))
        if local_addresses:
            values = _merged(_read(LOCAL_ADDRESSES, required=False), values)
        if unknown := [*(name for name in values if name not in cls.model_fields), *cls._unknown_variables()]:
            raise _bad(dict.fromkeys(unknown, _UNKNOWN))
        try:
            return cls(**values)
        except SettingsError as error:
            raise ClickwakeError(f"Bad settings: {error}") from None
        except ValidationError as error:
            # Only places and reasons: the values may be secrets.
            faults = {
                ".".join(map(str, fault["loc"])): _UNKNOWN
                if fault["type"] == "extra_forbidden"
                else fault["msg"]
                for fault in error.errors()
            }
            raise _bad(faults) from None

    @classmethod
    def _unknown_variables(cls) -> abc.Iterator[str]:
        """Variables and secret files that start no setting's name. Each section checks the rest of a name."""
        folder = os.environ.get("CLICKWAKE_SECRETS_DIR")
        files = [path.name for path in Path(folder).glob("*")] if folder else []
        given = [name for name, value in os.environ.items() if not _SERVICE_LINK.match(f"{name}={value}")]
        for name in sorted(name for name in (*given, *files) if name.upper().startswith(_PREFIX)):
            first, nested, _ = name[len(_PREFIX) :].partition("__")
            field = cls.model_fields.get(first.lower())
            if nested:
                known = field is not None and isinstance(field.default, BaseModel)
            else:
                known = field is not None or first in _OTHER_VARIABLES
            if not known:
                yield name

    def replace(self, overrides: abc.Mapping[str, str]) -> Self:
        """A copy with these values, each under its dotted name, such as `topics.events`."""
        changes: dict[str, Any] = {}
        for name, value in overrides.items():
            change: Any = value
            for part in reversed(name.split(".")):
                change = {part: change}
            changes = _merged(changes, change)
        for name, change in changes.items():
            if isinstance(old := getattr(self, name), BaseModel):
                changes[name] = old.model_validate(_merged(old.model_dump(exclude_unset=True), change))
        return self.model_copy(update=changes)

    def rules(self) -> Rules:
        return Rules(self.privacy.opt_in, self.privacy.tcf_vendor_id)

    def codec(self) -> Codec:
        return Codec(self.mapping, self.training.attribution_ms)


def variables(overrides: abc.Mapping[str, str]) -> dict[str, str]:
    """The environment that gives a process these values, each under its dotted name."""
    return {f"{_PREFIX}{name.upper().replace('.', '__')}": value for name, value in overrides.items()}


def _bad(faults: abc.Mapping[str, str]) -> ClickwakeError:
    listed = "; ".join(f"{name}: {reason}" for name, reason in faults.items())
    spelling = (
        f". The variable for redis.url, say, is {_PREFIX}REDIS__URL." if _UNKNOWN in faults.values() else ""
    )
    return ClickwakeError(f"Bad settings: {listed}{spelling}")


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {name: _merged(under.get(name), value) for name, value in over.items()}
    return over


def _read(path: Path, *, required: bool) -> dict[str, Any]:
    if not required and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ClickwakeError(f"Cannot read the settings in {path}: {error}") from None
