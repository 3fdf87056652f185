"""Builds the samples of `save_to_disk` into parts."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from simshard.checks.summary import first_nans
from simshard.codec.blocks import Spool
from simshard.codec.encode import Encoded
from simshard.codec.flatten import flatten
from simshard.config.schema import Declaration
from simshard.config.settings import Sharding
from simshard.model.arguments import as_arguments
from simshard.model.declared_axes import declaring
from simshard.model.errors import AmbiguousError, DamageError, SampleError, describe
from simshard.model.manifest import KEY
from simshard.model.noted_units import noting_units
from simshard.model.paths import has_local_path
from simshard.model.sample import Sample
from simshard.model.schema import FactsByPath
from simshard.model.wording import printable
from simshard.sources.formats.objects import sample_of
from simshard.sources.notes import with_notes
from simshard.store.catalog.rows import Row
from simshard.store.names import sample_key
from simshard.store.schema.stated import stated_by
from simshard.writing.parts import StagedSample, prepare, sizes_in_tar, writing_part
from simshard.writing.plan import ShardSplitter
from simshard.writing.random_copies import EarlySample, Place, if_early

_END = object()
_TICK_SECONDS = 0.1
_MEMBER_SUFFIXES = (".npy", ".npz", ".json", ".txt", ".cls", ".png", ".jpg", ".jpeg")


@dataclass
class Observations:
    """What a worker has learnt from building samples, besides their rows."""

    notes: dict[str, Row] = field(default_factory=dict)  # each with the first sample that has it
    stated: dict[str, None] = field(default_factory=dict)  # each distinct result of `stated_by`
    early: list[EarlySample] = field(default_factory=list)
    # For each sample in order, the paths whose NaN values do not just mean "undefined".
    with_nan: list[list[str]] = field(default_factory=list)


class BuiltPart(NamedTuple):
    """A finished part: its samples, the checksum of its tar, and what was seen in them."""

    samples: list[StagedSample]
    xxh3: str
    observations: Observations


class _Prepared(NamedTuple):
    encoded: Encoded
    row: Row
    notes: list[str]
    stated: str
    early: list[EarlySample]
    with_nan: list[str]


class GeneratorCall(NamedTuple):
    """One of the calls of a generator that together give a split."""

    number: int
    argument: Any
    first: int  # how many ids the earlier calls have
    num_ids: int


@dataclass(frozen=True)
class PartBuilder:
    """Builds one split's samples into parts.

    With a `stride`, parts are cut as the shards will be, so that they can be renamed into shards.
    """

    folder: Path
    split: str
    limits: Sharding
    schema: Mapping[str, Declaration]
    stride: int | None
    tick: Callable[[int], None]  # is given how many more samples are built
    in_workers: bool

    def by_id(
        self, constructor: Callable[[Any], Any], ids: Sequence[Any], first: int
    ) -> list[BuiltPart]:
        """Build `constructor(id)` for each id. `first` is the first one's position."""

        def build(position: int, key: Any) -> _Prepared:
            with self._building(f"{self.split}, id {key!s:.200}") as noted:
                # A run's id is published.
                is_name = isinstance(key, str | Integral) and not has_local_path(str(key))
                run = key if is_name else None
                return self._prepare(constructor(key), noted, run, position, (position, None))

        return self._write((build(position, key) for position, key in enumerate(ids, first)), first)

    def in_turn(self, source: Iterator[Any], first: int, limit: int) -> list[BuiltPart]:
        """Take up to `limit` samples from an iterator. `first` is the first one's position."""

        def take(position: int) -> _Prepared | None:
            with self._building(f"{self.split}, sample {position}") as noted:
                sample = next(source, _END)
                return None if sample is _END else self._prepare(sample, noted, None, position)

        return self._write(map(take, range(first, first + limit)), first)

    def by_call(self, generator: Callable[[Any], Any], call: GeneratorCall) -> list[BuiltPart]:
        """Take all the samples of one call of a generator.

        Their positions are not known yet, so a sample without a run id is named as if each call
        yielded one for each id.
        """
        which = f"{self.split}, list {call.number} of shards_ids"
        with self._building(which):
            source = iter(generator(call.argument))

        def take(number: int) -> _Prepared | None:
            with self._building(f"{which}, sample {number}") as noted:
                sample = next(source, _END)
                run = None if number < call.num_ids else f"{self.split}/{call.number}-{number}"
                if sample is _END:
                    return None
                return self._prepare(sample, noted, run, call.first + number, (call.number, number))

        return self._write(map(take, count()), call.first)

    def again(self, function: Callable[[Any], Any], argument: Any, number: int | None) -> Row:
        """Build a sample again, for its row. A generator yields it as the one of this `number`."""
        with self._building(self.split) as noted:
            made = function(argument)
            given = made if number is None else next(islice(made, number, None))
            return self._prepare(given, noted, None, 0).row

    @contextmanager
    def _building(self, which: str) -> Iterator[FactsByPath]:
        """Put the declared axes in force, and yield what readers note meanwhile, such as units.

        Any error becomes a `SampleError` that names `which`.
        """
        try:
            with declaring(self.schema), noting_units() as noted:
                yield noted
        except DamageError:
            raise
        except Exception as error:
            problem = describe(error)
            if isinstance(error, AmbiguousError):
                # Any other setting is one of `read_run`, which the constructor has called.
                is_own = all(choice.settings.keys() == {"schema"} for choice in error.choices)
                problem = as_arguments(error, "save_to_disk" if is_own else "read_run")
            raise SampleError(f"{which}: {problem}") from error

    def _prepare(
        self,
        given: Any,
        noted: FactsByPath,
        default_run: object,
        position: int,
        place: Place | None = None,
    ) -> _Prepared:
        notes: list[str] = []
        if not isinstance(given, Sample):
            noted.clear()  # It may have been worked out from a file that is in other units.
        sample = with_notes(sample_of(given, notes), notes)
        if isinstance(given, Mapping) and not sample.keyed:
            _check_is_named_arrays(given)
        run = sample.run or default_run
        sample.run = printable(f"{self.split}/{position}" if run is None else str(run))
        flat = flatten(sample.data)
        encoded, row = prepare(sample, flat, self.limits, Spool())
        row["split"], row["key"] = self.split, sample_key(position)
        early = if_early(row, place) if place and self.in_workers else []
        stated = stated_by(sample, flat.outline, noted)
        with_nan = list(first_nans(sample.data, flat, row["features"]))
        return _Prepared(encoded, row, notes, stated, early, with_nan)

    def _write(self, samples: Iterable[_Prepared | None], position: int) -> list[BuiltPart]:
        splitter = ShardSplitter(self.limits, self.stride)
        built: list[BuiltPart] = []
        staged: list[StagedSample] = []
        part, seen = None, Observations()
        reported, reported_at = position, time.monotonic()
        with ExitStack() as stack:
            for sample in samples:
                if sample is None:
                    break
                if splitter.starts_shard(position, *sizes_in_tar(sample.encoded)) or not part:
                    if part:
                        built.append(BuiltPart(staged, part.finish(), seen))
                    stack.close()
                    path = self.folder / f"{self.split}-{position}-{uuid4().hex}.part"
                    part, staged = stack.enter_context(writing_part(path, bool(self.stride))), []
                    seen = Observations()
                staged.append(part.add(sample.encoded, sample.row))
                seen.notes = dict.fromkeys(sample.notes, sample.row) | seen.notes
                seen.stated[sample.stated] = None
                seen.early += sample.early
                seen.with_nan.append(sample.with_nan)
                del sample  # before the next one is built
                position += 1
                if time.monotonic() - reported_at > _TICK_SECONDS:
                    self.tick(position - reported)
                    reported, reported_at = position, time.monotonic()
            self.tick(position - reported)
            return [*built, BuiltPart(staged, part.finish(), seen)] if part else []


def _check_is_named_arrays(given: Mapping[Any, Any]) -> None:
    """Refuse a WebDataset dict that has lost its key, whose members would become parameters."""
    for name, value in given.items():
        if isinstance(value, bytes) or str(name).lower().endswith(_MEMBER_SUFFIXES):
            raise SampleError(f'"{name}" looks like a member, but the dict has no "{KEY}". Add one')
