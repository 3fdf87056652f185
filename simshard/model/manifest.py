"""The models of `manifest.json`, which describes one version of a dataset."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from simshard.model.schema import StoredSchema

FORMAT: Final = "simshard"
# The newest. A dataset has the oldest version that can describe it.
FORMAT_VERSION = 3
_EXTENSIONS_IN_VERSION_1 = (".txt", ".json", ".npy", ".npz", ".png", ".jpg", ".jpeg")
_PATH = re.compile(r"(?:data|index)(?:/[A-Za-z0-9][A-Za-z0-9_.-]*)+")

# Where a WebDataset dict has its key.
KEY: Final = "__key__"

Kind = Literal["field", "mesh", "structure"]
Layout = Literal["sharded", "single"]


def check_split_name(name: str) -> str:
    """Return `name`, or raise `ValueError` if it cannot be a split's name."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(
            f"{name!r} cannot name a split: use up to 64 ASCII letters, digits, '_', '.' or '-', "
            "starting with a letter or digit"
        )
    return name


def split_order(name: str) -> tuple[bool, str]:
    """Return a sort key that puts the training splits first."""
    return not name.startswith("train"), name


def _check_definition_name(name: str) -> str:
    if not re.fullmatch(r"\w[^/\\:\x00-\x1f]*", name) or len(name.encode()) > 200:
        raise ValueError(f"{name!r} cannot name a problem definition, which becomes a file")
    return name


def _check_path(path: str) -> str:
    if not _PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a path inside the dataset's data/ or index/")
    return path


def _as_json(value: Any) -> Any:
    """Return `value` as it will be read back, so that unchanged metadata compares equal."""

    def plain(other: Any) -> Any:
        if isinstance(other, range):
            return list(other)
        if hasattr(other, "tolist"):
            return other.tolist()
        raise ValueError(f"{type(other).__name__} cannot be stored as JSON")

    stored = to_jsonable_python(value, fallback=plain)
    try:
        json.dumps(stored, allow_nan=False)
    except ValueError:
        raise ValueError("NaN and infinity cannot be stored as JSON; give them as text") from None
    return stored


SplitName = Annotated[str, AfterValidator(check_split_name)]
DefinitionName = Annotated[str, AfterValidator(_check_definition_name)]


class Record(BaseModel):
    """The base of simshard's immutable pydantic models."""

    model_config = ConfigDict(frozen=True)


class StoredFile(Record):
    """A file of the dataset: its relative path, its size in bytes and its checksum."""

    path: Annotated[str, AfterValidator(_check_path)]
    size: NonNegativeInt
    xxh3: str


class Shard(Record):
    """A tar of samples, with its index and its catalog file."""

    num_samples: NonNegativeInt
    tar: StoredFile
    index: StoredFile
    catalog: StoredFile

    def __hash__(self) -> int:
        """Hash only the index's path.

        Each read looks its shard up, and pydantic's own hash would go through every field.
        """
        return hash(self.index.path)

    def __eq__(self, other: object) -> bool:
        """Compare every field, several times as fast as pydantic would."""
        return (
            isinstance(other, Shard)
            and self.num_samples == other.num_samples
            and vars(self.tar) == vars(other.tar)
            and vars(self.index) == vars(other.index)
            and vars(self.catalog) == vars(other.catalog)
        )

    @property
    def files(self) -> tuple[StoredFile, ...]:
        return self.tar, self.index, self.catalog

    @property
    def split(self) -> str:
        """The split's name. It comes from the index, since a single tar is in no split folder."""
        return self.index.path.split("/")[1]

    @property
    def number(self) -> int:
        """The number in the shard's file names. Numbers increase along a split, with gaps."""
        return int(self.index.path.split("-")[-2])


class FeatureStats(Record):
    """The statistics of one feature over a split, of its finite values at all times."""

    kind: Kind
    dtypes: list[str]
    num_samples: int
    count: int
    min: float | None
    max: float | None
    mean: float | None
    variance: float | None


class NodeType(NamedTuple):
    """A node's CGNS type, and the dtype and number of dimensions of its value."""

    type: str
    dtype: str | None
    ndim: int


class Contents(Record):
    """The nodes and tar members that occur in a split.

    Nodes go by path. Members go by name, with each (dtype, ndim) that they have. Keyed samples add
    `__key__` to them.
    """

    nodes: dict[str, NodeType] = {}
    members: dict[str, list[tuple[str, int]]] = {}

    @property
    def has_keyed_samples(self) -> bool:
        return KEY in self.members

    @property
    def format_version(self) -> int:
        """The oldest format version that has such members."""
        is_old = (
            f".{name}".lower().endswith(_EXTENSIONS_IN_VERSION_1) or forms
            for name, forms in self.members.items()
        )
        return 1 if all(is_old) else 2


class SplitManifest(Record):
    """One split in a manifest: its shards, statistics and contents."""

    num_samples: NonNegativeInt = 0
    next_key: NonNegativeInt = 0  # a removed sample's key is never given to another
    shards: list[Shard] = []
    stats: dict[str, FeatureStats] = {}
    contents: Contents = Contents()
    recipes: dict[str, int] = {}  # by a recipe's id, how many of the samples it made

    @property
    def nbytes(self) -> int:
        """The total size of the split's tars."""
        return sum(shard.tar.size for shard in self.shards)

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        total = sum(shard.num_samples for shard in self.shards)
        if total != self.num_samples:
            raise ValueError(f"num_samples is {self.num_samples}, but the shards hold {total}")
        return self


class Metadata(Record):
    """A dataset's infos and problem definitions, as PLAID has them."""

    infos: dict[str, Any] = {}
    problem_definitions: dict[DefinitionName, dict[str, Any]] = {}

    @field_validator("infos")
    @classmethod
    def _given_infos(cls, infos: dict[str, Any]) -> Any:
        # Before 1.0, PLAID kept the owner and the licence under "legal".
        if isinstance(legal := infos.get("legal"), dict):
            infos = legal | {key: value for key, value in infos.items() if key != "legal"}
        derived = ("num_samples", "storage_backend", "plaid")
        return _as_json({key: value for key, value in infos.items() if key not in derived})

    @field_validator("problem_definitions")
    @classmethod
    def _plain_definitions(cls, definitions: dict[str, Any]) -> Any:
        return _as_json(definitions)

    def renumbered(self, moves: Mapping[tuple[Any, Any], int]) -> "Metadata":
        """Return a copy whose problem definitions follow samples that have moved.

        `moves` maps (split, old index) to the new index. An index that it lacks is dropped.
        """

        def moved(split: str, indices: Any) -> Any:
            if not isinstance(indices, list):
                return indices
            return [moves[split, index] for index in indices if (split, index) in moves]

        definitions = {
            name: definition
            | {
                role: {split: moved(split, own) for split, own in definition[role].items()}
                for role in ("train_split", "test_split")
                if isinstance(definition.get(role), dict)
            }
            for name, definition in self.problem_definitions.items()
        }
        return self.model_copy(update={"problem_definitions": definitions})


class Change(Record):
    """How a version came from the one before."""

    action: str = "save"
    added: int = 0
    replaced: int = 0
    removed: int = 0
    drift: list[str] = []
    restored_from: int | None = None  # the version that a restore took its samples from

    @property
    def summary(self) -> str:
        """The change in one line, such as "ingest: 3 added, 1 replaced"."""
        counts = {"added": self.added, "replaced": self.replaced, "removed": self.removed}
        done = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        source = f" from version {self.restored_from}" if self.restored_from else ""
        return f"{self.action}{source}: {done}" if done else self.action


class Recipe(Record):
    """All that decides a sample's content, as data. Nothing that it names is run on its word."""

    settings: dict[str, Any]  # the reader, selections and transforms that are not the default
    code: dict[str, str] = {}  # by each function of the user's, a checksum of its code

    @property
    def user_transforms(self) -> set[str]:
        """The names of the user's functions among the transforms."""
        return self.code.keys() - {self.settings.get("reader")}


class Parent(Record):
    """The dataset that another is derived from, at the version that the samples came from."""

    name: str  # of its folder. The path is not published
    version: int
    created: str

    @property
    def summary(self) -> str:
        """The parent in a few words."""
        return f"version {self.version} of {self.name}, committed {self.created}"


class Manifest(Record):
    """One version of a dataset: its splits, their files, and its metadata."""

    format: Literal["simshard"] = FORMAT
    format_version: int = 1
    version: int
    oldest_version: int
    created: str
    change: Change = Change()
    layout: Layout
    metadata: Metadata
    removed: list[str] = []  # run ids that no ingest takes again
    splits: dict[SplitName, SplitManifest]
    recipes: dict[str, Recipe] = {}  # by id
    parent: Parent | None = None
    # By run, the version that its sample was restored from. An ingest holds these runs.
    restored: dict[str, int] = {}
    # None if an earlier release wrote it. pydantic has a method that is called `schema`.
    stored_schema: StoredSchema | None = Field(
        default=None,
        validation_alias=AliasChoices("schema", "stored_schema"),
        serialization_alias="schema",
    )

    @property
    def num_samples(self) -> dict[str, int]:
        return {name: split.num_samples for name, split in self.splits.items()}

    @property
    def needed_format_version(self) -> int:
        """The oldest format version that can describe it.

        A release that does not know `restored` would drop that key, and undo the restore.
        """
        if self.restored:
            return 3
        return max((split.contents.format_version for split in self.splits.values()), default=1)

    @property
    def first_filled_split(self) -> str | None:
        """The name of the first split that has samples."""
        return next((name for name, split in self.splits.items() if split.num_samples), None)

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def files(self) -> list[StoredFile]:
        return [file for shard in self.shards for file in shard.files]
