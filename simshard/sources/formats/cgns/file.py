"""Loads a CGNS file's tree as it is stored, in HDF5 or ADF, and follows its links."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.tree import Array, Node, children
from simshard.sources.formats.cgns.adf import AdfFile, AdfNode
from simshard.sources.formats.hdf5 import open_hdf5, values_of
from simshard.sources.formats.references import referred_file

ADF_MARK = b"ADF Database Version"
_MAX_DEPTH = 64
_MAX_LINKS = 200_000


class _Hdf5Node:
    """One node of an HDF5 file, with the interface of `AdfNode`."""

    def __init__(self, group: h5py.Group, path: Path) -> None:
        self._group, self._path = group, path
        self.name, self.label, self._type = map(self._attribute, ("name", "label", "type"))

    def _attribute(self, name: str) -> str:
        value = self._group.attrs.get(name, "")
        text = value if isinstance(value, str) else bytes(value).decode(errors="surrogateescape")
        return text.partition("\0")[0]

    def link(self) -> tuple[str, str] | None:
        if self._type != "LK":
            return None
        file, path = (
            values_of(self._group[key]).tobytes().partition(b"\0")[0] if key in self._group else b""
            for key in (" file", " path")
        )
        return file.decode(errors="surrogateescape"), path.decode(errors="surrogateescape")

    def value(self) -> Array | None:
        if " data" not in self._group:
            return None
        # HDF5 sees CGNS's column-major arrays with their axes reversed.
        value = np.asarray(values_of(self._group[" data"])).T
        return value.view("S1") if self._type == "C1" else value

    def children(self) -> list["_Hdf5Node"]:
        # Names that start with a space are the format's own.
        groups = {key: self._group.get(key) for key in self._group if not key.startswith(" ")}
        for key, group in groups.items():
            if not isinstance(group, h5py.Group) or "label" not in group.attrs:
                raise SampleError(f"{self._path.name} is HDF5 but not CGNS: {key} has no label")
        return [_Hdf5Node(group, self._path) for group in groups.values()]


RawNode = AdfNode | _Hdf5Node


class _LinkedFiles(ExitStack):
    """The open files of one tree, with the means to follow links among them."""

    def __init__(self) -> None:
        super().__init__()
        self._roots: dict[Path, RawNode] = {}
        self._children: dict[int, dict[str, RawNode]] = {}
        self._links = 0

    def root(self, path: Path) -> RawNode:
        """Return a file's root node, opening the file the first time."""
        if path not in self._roots:
            file = self.enter_context(path.open("rb"))
            if ADF_MARK in file.read(32):
                self._roots[path] = AdfFile(file, path).root
            else:
                self._roots[path] = _Hdf5Node(self.enter_context(open_hdf5(path)), path)
        return self._roots[path]

    def followed(self, node: RawNode, path: Path, depth: int) -> tuple[RawNode, Path]:
        """Return the node that `node` stands for after any links, and the file that holds it."""
        if (link := node.link()) is None:
            return node, path
        self._links += 1
        if depth > _MAX_DEPTH or self._links > _MAX_LINKS:
            raise SampleError(f"{path.name} has links that go in a circle")
        missing = (
            f'{path.name}: "{node.name}" is a link to something that is not there '
            f"({':'.join(filter(None, link))})"
        )
        path = referred_file(link[0], path) if link[0] else path
        if not path.is_file():
            raise MissingFileError(missing)
        node = self.root(path)
        for name in filter(None, link[1].split("/")):
            if id(node) not in self._children:
                self._children[id(node)] = {own.name: own for own in node.children()}
            if name not in self._children[id(node)]:
                raise SampleError(missing)
            node, path = self.followed(self._children[id(node)][name], path, depth + 1)
        return node, path

    def nodes(
        self, parent: RawNode, path: Path, wanted: Callable[[str], bool], depth: int = 0
    ) -> Iterator[Node]:
        """Yield the `wanted` children of `parent`, each loaded with all that is below it."""
        if depth > _MAX_DEPTH:
            raise SampleError(f"{path.name} has links that go in a circle")
        for own in parent.children():
            node, home = self.followed(own, path, 0)
            if wanted(node.label):
                below = list(self.nodes(node, home, wanted, depth + 1))
                yield [own.name, node.value(), below, node.label]


def load_tree(path: Path, wanted: Callable[[str], bool] = lambda _: True) -> Node:
    """Load a file's tree, with only the nodes whose label is `wanted`."""
    with _LinkedFiles() as files:
        tree = ["CGNSTree", None, list(files.nodes(files.root(path), path, wanted)), "CGNSTree_t"]
    if not children(tree, "CGNSBase_t"):
        raise SampleError(f"{path.name} holds no CGNS base")
    return tree


def linked_files(path: Path) -> list[Path]:
    """Return the other files that the top four levels of a CGNS file link to."""
    found = []
    with _LinkedFiles() as files:
        level = [files.root(path)]
        # Down to the arrays of a zone's solutions.
        for _ in range(4):
            level = [node for parent in level for node in parent.children()]
            found += [referred_file(link[0], path) for n in level if (link := n.link()) and link[0]]
    return found
