"""Defines the settings that say when and where a dataset's work is done."""

import re
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator

from simshard.config.section import Duration, Section, Size, seconds_in

NEVER = "never"


class Finished(Section):
    """The rules by which a run is finished, besides when `simshard notify` has marked it."""

    marker: str | None = Field(
        default=None,
        description="A file whose presence in a run's folder shows that it is finished.",
    )
    quiet: Duration | None = Field(
        default=None,
        description="A run is finished once none of its files has been modified for this long.",
    )

    @field_validator("marker")
    @classmethod
    def _inside_the_run(cls, marker: str | None) -> str | None:
        if marker is not None and {"", ".", ".."} & set(marker.split("/")):
            raise ValueError(f"{marker!r} is not the name of a file inside a run's folder")
        return marker


def notify_or_rules(given: Any) -> Any:
    """Expand `finished: notify` to no further rules, and refuse any other bare word."""
    if isinstance(given, str) and given != "notify":
        raise ValueError(
            f"expected notify, or keys as in {{quiet: 10m}} or {{marker: DONE}}, got {given!r}"
        )
    return {} if given == "notify" else given


def is_cron(when: str) -> bool:
    """Return whether a schedule has the five fields of a cron line."""
    return len(when.split()) == 5


def _check_when(when: str) -> str:
    try:
        if when == NEVER or is_cron(when) or 1 <= seconds_in(when) < 1e9:
            return when
    except ValueError:
        pass
    raise ValueError(f'{when!r} is not an interval such as 10m, a cron line, or "{NEVER}"')


When = Annotated[str, AfterValidator(_check_when)]


class Schedule(Section):
    """The times at which `simshard serve` starts each flow."""

    ingest: When = Field(
        default="10m", description="When to ingest: an interval, a cron line or `never`."
    )
    audit: When = Field(
        default="0 3 * * 0",
        description="When to check every byte: an interval, a cron line or `never`.",
    )
    compact: When = Field(
        default="0 2 * * *", description="When to compact: an interval, a cron line or `never`."
    )
    publish: When = Field(
        default=NEVER, description="When to publish to `hub`: an interval, a cron line or `never`."
    )
    timezone: str = Field(default="UTC", description="The time zone of the cron lines.")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris") from None


class Retention(Section):
    """The rules for which old versions `compact` keeps. A version stays if either keeps it."""

    versions: PositiveInt = Field(
        default=1, description="How many of the latest versions are kept."
    )
    days: float = Field(
        default=0,
        ge=0,
        lt=1e5,
        description="For how many days a version is kept after the next one replaced it.",
    )


DEFAULT_RETENTION = Retention(versions=10, days=30)


def _check_word(word: str) -> str:
    if not re.fullmatch(r"[\w.,:-]+", word, re.ASCII):
        raise ValueError(f"{word!r} goes into a job script, so it must be one plain word")
    return word


Word = Annotated[str, AfterValidator(_check_word)]


class Slurm(Section):
    """The SLURM jobs that are submitted to run Dask workers."""

    jobs: PositiveInt = Field(description="How many jobs to submit.")
    cores: PositiveInt = Field(description="The cores of each job.")
    memory: Size = Field(description="The memory of each job, as in 64GB.")
    walltime: Word = Field(
        default="01:00:00",
        description="The time limit of each job. A job that reaches it is replaced.",
    )
    queue: Word | None = Field(default=None, description="SLURM's partition.")
    account: Word | None = Field(default=None, description="SLURM's account.")
    interface: Word | None = Field(
        default=None, description="The network between the nodes, such as ib0."
    )


class Cluster(Section):
    """A Dask cluster, given as a running scheduler or as SLURM jobs."""

    shorthand = "address"

    address: str | None = Field(
        default=None, description="A running Dask scheduler, such as tcp://head:8786."
    )
    slurm: Slurm | None = Field(
        default=None, description="The SLURM jobs to submit as Dask workers."
    )

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.address is None) == (self.slurm is None):
            raise ValueError("give either a scheduler's address or slurm")
        if self.address is not None and not re.fullmatch(r"(tcp://|tls://)?\S+:\d+", self.address):
            raise ValueError(f"{self.address!r} is not an address such as tcp://head:8786")
        return self
