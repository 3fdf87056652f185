"""What the tests of the release share."""

import json
import tarfile

from data.make_release import ARCHIVE, BUILD_FOLDER


def unpack(folder):
    """Unpack the released campaign into `folder`, and return what the release made of it.

    Two state files name the folder that the archive was built in, and get the new one instead.
    An ingest would be idle without that, but a repair that is given only the dataset finds the
    runs by these paths. Nothing else is changed, and the runs keep their modification times.
    """
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(folder, filter="data")
    for name in ("settings.json", "quarantine.json"):
        file = folder / "out" / ".simshard" / name
        file.write_bytes(file.read_bytes().replace(bytes(BUILD_FOLDER), bytes(folder)))
    return json.loads((folder / "expected.json").read_bytes())


def missing_keys(document, paths):
    """Return those of the space-separated dotted `paths` that a JSON document lacks.

    `*` stands for every item of a list or every value of an object, which must not be empty.
    """

    def has(value, keys):
        if not keys:
            return True
        key, *rest = keys
        if key == "*":
            items = list(value.values()) if isinstance(value, dict) else value
            return bool(items) and all(has(item, rest) for item in items)
        return isinstance(value, dict) and key in value and has(value[key], rest)

    return [path for path in paths.split() if not has(document, path.split("."))]
