"""Reports a file that is cut short or damaged, in the same words for all readers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from simshard.model.errors import SampleError
from simshard.model.meshes.sizes import SizeError

# A digit and a space.
TEXT_BYTES = 2
# The most bytes that one byte of zlib, gzip or zip can become.
DEFLATE_RATIO = 1032


@contextmanager
def reporting_damage(
    name: str,
    *errors: type[Exception],
    problem: str = "is cut short or damaged",
    unless: tuple[type[Exception], ...] = (),
) -> Iterator[None]:
    """Turn a library's `errors` about the file `name` into `SampleError`, but not the system's.

    Those of the types in `unless` pass as they are.
    """
    try:
        yield
    except unless:
        raise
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


def check_claimed_size(
    path: Path | str,
    count: int,
    what: str,
    bytes_each: float = 1,
    *,
    size: int | None = None,
    may_be_cut: bool = True,
) -> None:
    """Raise `SampleError` if a file is too small for the `count` values that it claims.

    Call it before any room is made for them. `what` names them, such as "points". `bytes_each` is
    the least that one can take in the file: its size in binary, `TEXT_BYTES` as text, and its size
    divided by the codec's best ratio, such as `DEFLATE_RATIO`, if it is compressed. For content
    that is in memory, give its name and its `size`.
    """
    size = Path(path).stat().st_size if size is None else size
    if count < 0 or int(count) > size / bytes_each:
        name = path if isinstance(path, str) else path.name
        raise SampleError(
            f"{name} is {'cut short or ' if may_be_cut else ''}damaged: it claims {count:,} "
            f"{what}, which its {size:,} bytes cannot hold"
        )


def reporting_misfits(name: str) -> AbstractContextManager[None]:
    """Put the name of a file, or of some files, into a `SizeError`."""
    return reporting_damage(name, SizeError, problem="contradicts itself")
