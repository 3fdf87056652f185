"""From a description and its members' bytes back to a sample."""

from collections.abc import Collection, Container, Sequence

from simshard.model.errors import DamageError
from simshard.model.sample import Sample
from simshard.model.tree import Array, Node
from simshard.store.arrays import ArrayLoader, Fetch
from simshard.store.description import Description, FeatureInfo, parse_time
from simshard.store.extras import StoredExtras
from simshard.store.files import checksum

# By feature number, its value at each step that is read.
_Values = dict[int | None, Sequence[Array | None]]


def decode(
    description: Description,
    loader: ArrayLoader,
    steps: Sequence[int] | None = None,
    paths: Collection[str] | None = None,
) -> Sample:
    """Rebuild the given time steps, with only the data at `paths`. None is all of either.

    Small structural nodes are always there, so that the result is a valid CGNS tree.
    """
    wanted = []
    # The nodes that are not read, but lead to some that are.
    leading = set()
    for number, feature in enumerate(description["features"]):
        if paths is not None and feature["path"] not in paths and not _is_inline(feature):
            if _holds_any(feature["path"], paths):
                leading.add(number)
        elif steps is None:
            arrays = loader.want(feature, range(len(feature["arrays"])))
            wanted.append((number, feature, feature["at"], arrays))
        else:
            places = [feature["at"][step] for step in steps]
            arrays = loader.want(feature, sorted({p for p in places if p is not None}))
            wanted.append((number, feature, places, arrays))
    loader.load()

    steps = range(len(description["times"])) if steps is None else steps
    values: _Values = {None: [None] * len(steps)}
    for number, feature, places, arrays in wanted:
        values[number] = _in_time(feature, places, arrays)
    skeletons = description["trees"]
    if paths is not None:
        skeletons = [_pruned(s, values, leading) or [s[0], None, [], s[3]] for s in skeletons]
    data = {}
    for place, step in enumerate(steps):
        (tree,) = _built([skeletons[description["tree_at"][step]]], values, place)
        data[parse_time(description["times"][step])] = tree
    return Sample(data, description["run"])


def _built(skeletons: list[Node], values: _Values, place: int) -> list[Node]:
    return [
        [name, values[number][place], _built(below, values, place) if below else [], label]
        for name, number, below, label in skeletons
    ]


def _pruned(node: Node, read: Container[int | None], leading: set[int]) -> Node | None:
    name, number, below, label = node
    kept = [each for other in below if (each := _pruned(other, read, leading))]
    if number in read:
        return [name, number, kept, label]
    return [name, None, kept, label] if kept and number in leading else None


def _in_time(
    feature: FeatureInfo, places: list[int | None], arrays: dict[int, Array]
) -> list[Array | None]:
    """An edit at one time must not change another. Meshes are too large to copy per step."""
    values: list[Array | None] = list(map(arrays.get, places))  # type: ignore[arg-type]
    if len(places) == 1 or len(places) - places.count(None) == len(arrays):
        return values
    used = set()
    for step, (place, array) in enumerate(zip(places, values, strict=True)):
        if place not in used:
            used.add(place)
        elif array is not None and array.flags.writeable:
            if feature["kind"] == "mesh":
                array.flags.writeable = False
            else:
                values[step] = array.copy("K")
    return values


def decode_extras(description: Description, fetch: Fetch, verify: bool) -> StoredExtras:
    encoded = {}
    for number, member in enumerate(description["members"]):
        if "dtype" not in member:
            ((offset, size, xxh3),) = member["blocks"]
            encoded[member["name"]] = fetch(number, offset, size).tobytes()
            if verify and checksum(encoded[member["name"]]) != xxh3:
                raise DamageError(f'"{member["name"]}" does not match its checksum')
    return StoredExtras(encoded)


def _is_inline(feature: FeatureInfo) -> bool:
    return feature["kind"] == "structure" and all("hex" in info for info in feature["arrays"])


def _holds_any(path: str, paths: Collection[str]) -> bool:
    return not path or any(other.startswith(path + "/") for other in paths)
