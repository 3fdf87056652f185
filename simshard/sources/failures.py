"""Words the reason why a run could not be read."""

from simshard.config.user_functions import UserFunction
from simshard.model.errors import (
    AmbiguousError,
    DamageError,
    MissingFileError,
    Reject,
    SampleError,
    describe,
    is_transient,
    lack_of_memory,
    last_own_line,
)
from simshard.model.wording import printable
from simshard.sources.code_files import module_file


def why_unreadable(error: BaseException, reader: UserFunction | None) -> tuple[str, bool]:
    """Return the reason for an error, and whether the same files would fail again."""
    if isinstance(error, MemoryError):
        return printable(lack_of_memory("read", error)), False
    if isinstance(error, Reject):
        return printable(str(error)) or "the reader rejects it.", True
    if isinstance(error, AmbiguousError):
        lines = ", or ".join(f"`{choice.line}` ({choice.meaning})" for choice in error.choices)
        return printable(f"{error.question} Add to the configuration {lines}."), True
    reason = describe(error).rstrip(".")
    if not isinstance(error, SampleError):
        source = reader and module_file(reader)
        where = last_own_line(error, lambda file: file == source)
        reason = f"it cannot be read: {reason}{where}"
    # The system's refusals can end with no change to the files, and a parent can be repaired.
    may_pass = is_transient(error) or isinstance(error, PermissionError | DamageError)
    return printable(reason) + ".", not may_pass


def is_missing_file(error: BaseException) -> bool:
    """Return whether a run failed for a file that is not there, and not for what a file holds."""
    if isinstance(error, MissingFileError | FileNotFoundError):
        return True
    cause = None if isinstance(error, Reject) else error.__cause__
    return cause is not None and is_missing_file(cause)
