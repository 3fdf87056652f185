"""Defines `Source`, which is all that the pipeline knows of where runs come from."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cache
from typing import Self

from simshard.config.settings import Config
from simshard.model.manifest import Parent
from simshard.sources.entries import Entry, Run, own_checksum, paths_of, stamp_of
from simshard.sources.formats.lazy_sample import LazySample


class Source(ABC):
    """Lists runs, reads one, and tells whether they have changed."""

    # Whether jobs write the runs' files, so that a run may be unfinished, or be purged later.
    has_jobs = True
    # Whether reading a run costs as much as reading all those before it in its file.
    is_sequential = False

    def __init__(self, config: Config) -> None:
        self.config = config
        # The patterns of the files that the runs so far had and that should perhaps be read.
        self.unread: set[str] = set()
        self.warnings: list[str] = []  # what `entries` has to tell the user
        self.left_out: list[str] = []  # the ids of runs that `entries` has filtered out

    @abstractmethod
    def entries(self) -> list[Entry]:
        """Return an entry for each sample, in order."""

    @abstractmethod
    def read(self, run: Run, notes: list[str]) -> LazySample:
        """Open one run. What is left out is added to `notes`, also as steps are read.

        Open it and read its steps inside `within_runs`, and before the next run is opened.
        """

    def changed(self, runs: list[Run]) -> set[str]:
        """Return the ids of the runs whose own files have changed since they were listed."""
        stamp = cache(stamp_of)
        return {
            r["id"] for r in runs if stamp(*paths_of(r)).checksum != own_checksum(r["fingerprint"])
        }

    @property
    def parent(self) -> Parent | None:
        """The dataset and version that the entries are of, if the source is a simshard dataset."""
        return None

    @property
    def parent_version(self) -> tuple[int, str] | None:
        """A parent's version with a checksum of it, by which it is known again after a move."""
        return None

    def has_version(self, version: tuple[int, str]) -> bool:
        """Return whether the source is a dataset that has this version in its history."""
        return False

    def withdrawn(self, runs: Collection[str]) -> list[str]:
        """Return which of these stored runs are to leave the dataset. Purged files remove none."""
        return []

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Close any file that is kept open between runs."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
