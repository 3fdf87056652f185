"""Defines the base class and the value types that all sections of the configuration share."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, NoReturn, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from simshard.model.paths import is_url, local_path
from simshard.model.urls import as_typed, path_for
from simshard.model.wording import did_you_mean

Paths = TypeVar("Paths")


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path against the configuration's folder, since a flow may run from anywhere."""
    return local_path(path, (info.context or {}).get("folder")).resolve()


def _url_as_path(given: Any) -> Any:
    if isinstance(given, list):
        return list(map(_url_as_path, given))
    return path_for(given) if is_url(given) else given


def _as_json(given: Path | list[Path] | None) -> Any:
    if isinstance(given, list):
        return list(map(_as_json, given))
    return given and (as_typed(given))


def _check_size(size: ByteSize) -> ByteSize:
    if size < 1:
        raise ValueError("a size must be positive, as in 512MB")
    return size


def seconds_in(duration: Any) -> Any:
    """Convert a duration such as `10m` to seconds. Anything but text is returned as it is."""
    if not isinstance(duration, str):
        return duration
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|min|h|d)", duration.strip().lower())):
        raise ValueError(f"{duration!r} is not a duration such as 90s, 10m, 2h or 7d")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[found[2][0]]


def as_list(given: Any) -> Any:
    """Take a text for a list of one, as in `files: "*.vtu"`."""
    return [given] if isinstance(given, str) else given


def _check_block_name(name: str) -> str:
    # Not quoted: it may be the secret itself.
    if not re.fullmatch(r"[a-z0-9-]+", name):
        raise ValueError(
            "give the name of a Prefect Secret block, which has lower-case letters, digits and "
            "dashes. The secret itself does not belong in the configuration"
        )
    return name


BlockName = Annotated[str, AfterValidator(_check_block_name)]
Names = Annotated[list[str], BeforeValidator(as_list)]
Duration = Annotated[float, Field(gt=0, lt=1e9), BeforeValidator(seconds_in)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
# In place of any of these paths, the key takes a URL. It then holds the path that stands for it.
OrUrl = Annotated[Paths, BeforeValidator(_url_as_path), PlainSerializer(_as_json, when_used="json")]
Size = Annotated[ByteSize, AfterValidator(_check_size)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class _Hidden:
    """Hides an attribute of a base class."""

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError


class _WithoutSchemaMethod:
    """Frees the name `schema` for a key. pydantic has a deprecated method of that name."""

    schema = _Hidden()


class Section(_WithoutSchemaMethod, BaseModel):
    """A frozen group of settings, which refuses unknown keys and suggests the right ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    # The key that a bare value stands for: `hub: me/cfd` is `hub: {repo: me/cfd}`.
    shorthand: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if cls.shorthand and isinstance(given, str | Path):
            return {cls.shorthand: given}
        if not isinstance(given, dict):
            return given
        valid = list(cls.model_fields)
        if unknown := [str(key) for key in given if key not in valid]:
            hints = " ".join(f'unknown key "{key}".{did_you_mean(key, valid)}' for key in unknown)
            raise ValueError(f"{hints} The keys here are: {', '.join(valid)}")
        # A key whose contents were all commented out means the default. If that is None, the key
        # stays, and so counts as stated.
        fields = cls.model_fields
        return {k: v for k, v in given.items() if v is not None or fields[k].default is None}
