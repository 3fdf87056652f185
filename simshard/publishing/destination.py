"""The interface of a place that a version is published to."""

from abc import ABC, abstractmethod

from simshard.model.manifest import Manifest
from simshard.model.reports import Publication
from simshard.publishing.transfers import Transfers
from simshard.remote.store import RemoteStore
from simshard.store.local import LocalStore


class Destination(ABC):
    """A place on its way to the version that is current in a dataset's folder.

    `publish_to` calls the methods in the order in which they stand here, and starts again at
    `refresh` after a failure. A version gets its tag last, so a tag also says that it was checked.
    """

    # What the user would choose another of, for messages.
    kind: str

    def __init__(self, name: str, folder: LocalStore, threads: int) -> None:
        self.name, self.folder = name, folder
        self.manifest = folder.manifest()
        self.transfers = Transfers(threads)

    @abstractmethod
    def refresh(self) -> bool:
        """Find out what the destination holds now, and return whether that includes a manifest."""

    @abstractmethod
    def published(self) -> Manifest:
        """Return the manifest that `refresh` found."""

    @abstractmethod
    def tag_name(self, version: int) -> str:
        """Return the name of the tag by which a version can be opened after the next one."""

    @abstractmethod
    def has_tag(self, version: int) -> bool:
        """Return whether `refresh` found a version's tag."""

    @abstractmethod
    def plan(self, theirs: Manifest | None, is_ours: bool) -> list[str]:
        """Return the paths to send, or raise `ConflictError`. It changes nothing that readers see.

        `theirs` is the published manifest, and `is_ours` says whether that is of this same version.
        """

    @abstractmethod
    def tag_earlier(self, earlier: Manifest) -> None:
        """Tag the published version, whose publication ended before its tag."""

    @abstractmethod
    def switch(self) -> bool:
        """Carry out the plan, and return whether it had anything to do.

        Readers go from the old version to the new in one step, which fails with a `TransientError`
        if another writer has come in between.
        """

    @abstractmethod
    def differences(self) -> list[str]:
        """Return the paths that are wrong after the switch, by a fresh look."""

    @abstractmethod
    def reader(self) -> RemoteStore:
        """Return a store that reads what was published, without a cache."""

    @abstractmethod
    def tag(self) -> None:
        """Tag our version."""

    @abstractmethod
    def finish(self) -> Publication:
        """Tidy up, and return the result."""
