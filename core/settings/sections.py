"""The settings of the live path, a section each."""

import re
from collections.abc import Callable
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    StringConstraints,
    model_validator,
)
from pydantic_settings import NoDecode


def _matching(pattern: str, example: str) -> Callable[[str], str]:
    def check(address: str) -> str:
        if not re.fullmatch(pattern, address):
            raise ValueError(f"must look like {example}, with no scheme, user or password")
        return address

    return check


def _plain_token(token: SecretStr) -> SecretStr:
    """It goes in a gRPC header, and in a flag that Triton splits at punctuation."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{24,}", token.get_secret_value()):
        raise ValueError("must be 24 or more letters, digits, - or _")
    return token


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
# Addresses appear in logs, so none may hold a password.
Broker = Annotated[str, AfterValidator(_matching(r"([\w.-]+|\[[\w:.]+\])(:\d{1,5})?", "host:9092"))]
Target = Annotated[str, AfterValidator(_matching(r"(?!\w+://[^/])[^@\s]*", "host:8001"))]
commas = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)


class Section(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    pass


class Tls(Section, frozen=True):
    """On if `enabled`, or if any file is named. Without `ca`, the system's authorities are trusted."""

    enabled: bool = False
    ca: FilePath | None = None
    cert: FilePath | None = None
    key: FilePath | None = None

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("cert and key go together")
        return self

    def __bool__(self) -> bool:
        return bool(self.enabled or self.ca or self.cert)


class Sasl(Section, frozen=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str
    password: SecretStr


class Kafka(Section, frozen=True):
    brokers: Annotated[tuple[Broker, ...], NoDecode, commas] = ()
    tls: Tls = Tls()
    sasl: Sasl | None = None
    group: Name = "clickwake.worker"


class Topics(Section, frozen=True):
    events: Annotated[tuple[Name, ...], NoDecode, commas, Field(min_length=1)] = ("clickwake.events",)
    clicks: Name = "clickwake.predictions.click"
    interests: Name = "clickwake.predictions.interest"
    dead_letters: Name = "clickwake.dead-letters"
    consent: Name = "clickwake.consent"
    privacy: Name = "clickwake.privacy"
    aliases: Name = "clickwake.aliases"
    partitions: int = Field(default=6, ge=1)
    retention_days: int = Field(default=7, ge=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        own = (self.clicks, self.interests, self.dead_letters, self.consent, self.privacy, self.aliases)
        names = [*self.events, *own]
        if len(set(names)) < len(names):
            raise ValueError("each topic needs a name of its own")
        return self


class Redis(Section, frozen=True):
    url: SecretStr | None = None
    cluster: bool = False
    password: SecretStr | None = None
    tls: Tls = Tls()
    prefix: Name = "cw"
    expiry_days: int = Field(default=30, ge=1)
    max_steps: int = Field(default=1024, ge=320)


class Triton(Section, frozen=True):
    url: Target | None = None
    token: Annotated[SecretStr, AfterValidator(_plain_token)] | None = None
    gpu: bool = False
    tls: Tls = Tls()


class Worker(Section, frozen=True):
    max_batch: int = Field(default=8192, ge=1, le=16_384)
    top_campaigns: int = Field(default=5, ge=1, le=1000)
    max_ahead_hours: int = Field(default=24, ge=1)
    session_timeout_s: int = Field(default=10, ge=6, le=30)


class Monitor(Section, frozen=True):
    host: str = "127.0.0.1"
    port: int = Field(default=0, ge=0, le=65_535)
    token: SecretStr | None = None

    @model_validator(mode="after")
    def _closed(self) -> Self:
        if not ip_address(self.host).is_loopback and not self.token:
            raise ValueError("a host other than loopback needs a token")
        return self


class Privacy(Section, frozen=True):
    secret: SecretStr | None = Field(default=None, min_length=32)
    opt_in: bool = False
    tcf_vendor_id: int | None = Field(default=None, ge=1, le=65_535)
