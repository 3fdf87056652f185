"""Builds the samples of `save_to_disk` into parts."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from simshard.codec.extras import encode_extras
from simshard.codec.flatten import flatten, trees_of
from simshard.config.settings import Sharding
from simshard.model.errors import DamageError, SampleError, describe
from simshard.model.wording import printable
from simshard.store.names import sample_key
from simshard.writing.parts import PreparedSample, StagedSample, prepare, writing_part
from simshard.writing.plan import ShardSplitter

_END = object()
_TICK_SECONDS = 0.1


class BuiltPart(NamedTuple):
    """A finished part: its samples, and the checksum of its tar."""

    samples: list[StagedSample]
    xxh3: str


@dataclass(frozen=True)
class PartBuilder:
    """Builds one split's samples into parts.

    With a `stride`, parts are cut as the shards will be, so that they can be renamed into shards.
    """

    folder: Path
    split: str
    limits: Sharding
    stride: int | None
    tick: Callable[[int], None]  # is given how many more samples are built

    def by_id(
        self, constructor: Callable[[Any], Any], ids: Sequence[Any], first: int
    ) -> list[BuiltPart]:
        """Build `constructor(id)` for each id. `first` is the first one's position."""

        def build(position: int, key: Any) -> PreparedSample:
            with _blaming(f"{self.split}, id {key!s:.200}"):
                run = key if isinstance(key, str | Integral) else None
                return self._prepare(constructor(key), run, position)

        return self._write((build(position, key) for position, key in enumerate(ids, first)), first)

    def in_turn(self, source: Iterator[Any], first: int, limit: int) -> list[BuiltPart]:
        """Take up to `limit` samples from an iterator. `first` is the first one's position."""

        def take(position: int) -> PreparedSample | None:
            with _blaming(f"{self.split}, sample {position}"):
                sample = next(source, _END)
                return None if sample is _END else self._prepare(sample, None, position)

        return self._write(map(take, range(first, first + limit)), first)

    def _prepare(self, sample: Any, default_run: object, position: int) -> PreparedSample:
        run = getattr(sample, "run", None) or default_run
        run = printable(f"{self.split}/{position}" if run is None else str(run))
        prepared = prepare(flatten(trees_of(sample)), run, self.limits, encode_extras(sample))
        prepared.row["split"], prepared.row["key"] = self.split, sample_key(position)
        return prepared

    def _write(self, samples: Iterable[PreparedSample | None], position: int) -> list[BuiltPart]:
        splitter = ShardSplitter(self.limits, self.stride)
        built: list[BuiltPart] = []
        staged: list[StagedSample] = []
        part = None
        reported, reported_at = position, time.monotonic()
        with ExitStack() as stack:
            for sample in samples:
                if sample is None:
                    break
                if splitter.starts_shard(position, sample.size, sample.shared) or not part:
                    if part:
                        built.append(BuiltPart(staged, part.finish()))
                    stack.close()
                    path = self.folder / f"{self.split}-{position}-{uuid4().hex}.part"
                    part, staged = stack.enter_context(writing_part(path, bool(self.stride))), []
                staged.append(part.add(sample))
                del sample  # before the next one is built
                position += 1
                if time.monotonic() - reported_at > _TICK_SECONDS:
                    self.tick(position - reported)
                    reported, reported_at = position, time.monotonic()
            self.tick(position - reported)
            return [*built, BuiltPart(staged, part.finish())] if part else []


@contextmanager
def _blaming(which: str) -> Iterator[None]:
    """Turn an error of the user's code into a `SampleError` that names the sample."""
    try:
        yield
    except DamageError:
        raise
    except Exception as error:
        raise SampleError(f"{which}: {describe(error)}") from error
