"""Reads and writes the files in `.simshard/`, and gives a damaged one the same treatment always.

A damaged file is never used, and its bytes are never lost. Reading it changes nothing, and says
what it held. Whoever next writes or deletes it first moves it to `.simshard/set-aside/`.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, TypeAdapter

from simshard.model.errors import DamageError, log
from simshard.model.wording import repair_command
from simshard.store.local import LocalStore

FileContent = TypeVar("FileContent")


@dataclass(frozen=True)
class StateFile(Generic[FileContent]):
    """One kind of file in a dataset's `.simshard/`."""

    # Its path there. A `*` stands for the key that `named` fills in. Without `.json` it is text.
    name: str
    model: Any  # the type that pydantic checks its content against
    empty: FileContent  # what no file reads as. It is stored as no file
    holds: str  # for "It held ..."
    without_it: str  # for "Without it, ..."

    def named(self, key: object) -> Self:
        """Return the file of this kind that has the key in its name."""
        return replace(self, name=self.name.replace("*", str(key)))

    def path(self, folder: LocalStore) -> Path:
        """Return where the file lies in this dataset."""
        return folder.private / self.name

    def read(self, folder: LocalStore) -> FileContent:
        """Return the content. A damaged file gives a warning, and reads as if it were missing."""
        try:
            return self.require(folder)
        except DamageError as error:
            _warn_once(str(error))
            return self.empty

    def require(self, folder: LocalStore) -> FileContent:
        """Return the content, or raise `DamageError`. It is for steps that a guess would harm."""
        try:
            return self._parse(self.path(folder).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return self.empty
        except (ValueError, IsADirectoryError, PermissionError) as cause:
            state = "is damaged" if isinstance(cause, ValueError) else "cannot be read"
            error = DamageError(
                f"{self.path(folder)} {state}. It held {self.holds}. Without it, {self.without_it}."
            )
            advice = "Restore it from a backup, or let a repair set it aside:"
            error.add_note(f"{advice}\n{repair_command(folder.root)}")
            raise error from None

    def write(self, folder: LocalStore, content: FileContent) -> None:
        """Replace the file in one step, or delete it if the content is empty."""
        if problem := self.problem(folder):
            _warn_once(problem)
            log.warning("The damaged file is kept as %s.", folder.set_aside(self.path(folder)))
        if content == self.empty:
            folder.delete(self.path(folder))
        elif self.name.endswith(".json"):
            folder.write(self.path(folder), _adapter(self.model).dump_json(content, indent=1))
        else:
            folder.write(self.path(folder), str(content).encode())

    def write_if_possible(self, folder: LocalStore, content: FileContent) -> None:
        """Write the file, for work that may also be done on a dataset that we can only read."""
        with suppress(OSError):
            self.write(folder, content)

    def problem(self, folder: LocalStore) -> str | None:
        """Describe the file's damage, or return None if the file is whole or missing."""
        try:
            self.require(folder)
        except DamageError as error:
            return str(error)
        return None

    def is_lost(self, folder: LocalStore) -> bool:
        """Return whether the file is damaged, or was set aside and has not been written since."""
        was_set_aside = (folder.aside / self.name).exists() and not self.path(folder).exists()
        return was_set_aside or self.problem(folder) is not None

    def present(self, folder: LocalStore) -> list[Self]:
        """List the files of this kind that the dataset has."""
        paths = sorted(folder.private.glob(self.name))
        return [replace(self, name=path.relative_to(folder.private).as_posix()) for path in paths]

    def _parse(self, data: bytes) -> FileContent:
        adapter: TypeAdapter[FileContent] = _adapter(self.model)
        if not self.name.endswith(".json"):
            return adapter.validate_python(data.decode())
        content = adapter.validate_json(data)
        # Otherwise any JSON object would pass for a model whose keys all have defaults.
        if isinstance(content, BaseModel) and not content.model_fields_set:
            raise ValueError("it has none of the expected keys")
        return content


_adapter = cache(TypeAdapter)


@cache
def _warn_once(problem: str) -> None:
    """Warn once in a process, since one command reads a file many times."""
    log.warning("warning: %s", problem)
