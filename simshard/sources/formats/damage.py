"""Reports a file that is cut short or damaged, in the same words for all readers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simshard.model.errors import SampleError


@contextmanager
def reporting_damage(
    name: str, *errors: type[Exception], problem: str = "is cut short or damaged"
) -> Iterator[None]:
    """Turn a library's `errors` about the file `name` into `SampleError`, but not the system's."""
    try:
        yield
    except errors as error:
        # The netCDF library's own error numbers are negative.
        if (getattr(error, "errno", None) or 0) > 0:
            raise
        raise SampleError(f"{name} {problem}: {error}") from error


def check_not_truncated(path: Path, size: int, end: int) -> None:
    """Raise `SampleError` if a file of `size` bytes has a header that points beyond its end."""
    if end > size:
        raise SampleError(
            f"{path.name} is cut short: it ends at byte {size:,}, and should reach {end:,}"
        )
