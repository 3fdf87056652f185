"""Gives an XDMF file's elements and their data, with includes and references followed."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_claimed_size, check_not_truncated
from simshard.sources.formats.hdf5 import HDF5_MARK, open_hdf5, values_of
from simshard.sources.formats.references import existing_file, referred_file
from simshard.sources.formats.text_numbers import from_fortran
from simshard.sources.formats.xdmf.xpointer import XPointerFinder
from simshard.sources.formats.xml import read_xml

# An included file may be a whole document, or one element of it.
_MARK = rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<(Xdmf|Grid|Topology|Geometry|DataItem)\b"
_MAX_DEPTH = 32
_MAX_INCLUDED = 1_000_000
_KINDS = {"float": "f", "int": "i", "uint": "u", "char": "i", "uchar": "u"}


class NotCarriedError(SampleError):
    """Some data is whole, but in a form that simshard does not read."""


def setting(element: Element, *names: str, default: str = "") -> str:
    """Return the first of these attributes in lower case. Writers differ in the case of both."""
    given = {name.lower(): value.strip().lower() for name, value in element.attrib.items()}
    return next((given[name.lower()] for name in names if given.get(name.lower())), default)


def sizes_of(element: Element) -> list[int]:
    """Return the dimensions that an element states, from the slowest to the fastest."""
    return [int(size) for size in setting(element, "Dimensions", "NumberOfElements").split()]


class XdmfDocument:
    """An XDMF file, with the other XML files that it includes."""

    def __init__(self, path: Path) -> None:
        self._finders: dict[Path, XPointerFinder] = {}
        self._homes: dict[Element, Path] = {}
        self._included = 0
        self.root = self._finder(path).root

    def _finder(self, path: Path) -> XPointerFinder:
        if path not in self._finders:
            self._finders[path] = XPointerFinder(read_xml(path))
            self._homes |= dict.fromkeys(self._finders[path].root.iter(), path)
        return self._finders[path]

    def below(self, element: Element, tag: str) -> list[Element]:
        """Return the children with this tag, after following includes and references."""
        return [own for item in element for own in self._followed(item, 0) if own.tag == tag]

    def _followed(self, element: Element, depth: int) -> Iterator[Element]:
        home, pointer = self._homes[element], element.get("Reference")
        if element.tag == "include":
            name = element.get("href")
            home = existing_file(name, home, _MARK) if name else home
            pointer = element.get("xpointer", "/*")
        elif pointer is None:
            yield element
            return
        elif pointer.upper() == "XML":
            pointer = element.text or ""
        if not (targets := self._finder(home).find(pointer.strip())):
            raise SampleError(f"{home.name} has nothing at {pointer.strip()}")
        self._included += len(targets)
        if depth > _MAX_DEPTH or self._included > _MAX_INCLUDED:
            raise SampleError(f"{home.name} has includes that go in a circle, or without end")
        for target in targets:
            yield from self._followed(target, depth + 1)

    def arrays(self, element: Element, depth: int = 0) -> list[Array]:
        """Read each `DataItem` of an element."""
        if depth > _MAX_DEPTH:
            raise SampleError(f"{self._homes[element].name} has data that refers to itself")
        return [self._array(item, depth + 1) for item in self.below(element, "DataItem")]

    def array(self, element: Element) -> Array:
        """Return the first `DataItem` of an element, which must have one."""
        if not (arrays := self.arrays(element)):
            raise SampleError(f"a {element.tag} in {self._homes[element].name} has no DataItem")
        return arrays[0]

    def _array(self, item: Element, depth: int) -> Array:
        kind, inner = setting(item, "ItemType", "Type"), self.below(item, "DataItem")
        if kind == "hyperslab":
            slab = self._array(inner[0], depth + 1) if depth < _MAX_DEPTH else np.empty(0)
            values = self._stored(inner[1], slab.astype(np.int64).reshape(3, -1))
        elif kind in ("coordinate", "coordinates"):
            indices, values = self.arrays(item, depth)
            values = values[tuple(indices.astype(np.int64).reshape(-1, values.ndim).T)]
        elif kind == "function":
            values = _joined(item.get("Function", ""), self.arrays(item, depth))
        else:
            return self._stored(item, None)
        return _shaped(values, sizes_of(item))

    def _stored(self, item: Element, slab: Array | None) -> Array:
        home, text, sizes = self._homes[item], (item.text or "").strip(), sizes_of(item)
        form, kind = _format_of(item), setting(item, "NumberType", "DataType")
        if form == "hdf":
            file, name, own = _hdf5_address(text)
            with open_hdf5(existing_file(file, home, HDF5_MARK)) as opened:
                if not isinstance(dataset := opened.get(name), h5py.Dataset):
                    raise SampleError(f'{file} has no dataset "{name}", which {home.name} names')
                direct = slab is not None and own is None and slab.shape[1] == dataset.ndim
                where = _slices(slab if direct else own, dataset.shape)
                values = np.asarray(values_of(dataset, where))
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
            # Fortran programs state the dimensions in their own order, and HDF5 has the true one.
            if direct or (slab is None and list(values.shape) == sizes[::-1]):
                return values
        elif form not in ("xml", "binary") or (kind := kind or "float") not in _KINDS:
            raise NotCarriedError(f"it has {kind} data in the format {form}")
        elif form == "binary":
            if setting(item, "Compression", default="raw") != "raw":
                raise NotCarriedError("it has compressed binary data")
            size = setting(item, "Precision", default="1" if "char" in kind else "4")
            order = {"big": ">", "little": "<"}.get(setting(item, "Endian"), "=")
            dtype, start = np.dtype(order + _KINDS[kind] + size), int(item.get("Seek", 0))
            path = existing_file(text, home)
            check_not_truncated(path, path.stat().st_size, start)
            room = path.stat().st_size - start
            check_claimed_size(path, math.prod(sizes), "values", dtype.itemsize, size=room)
            values = np.fromfile(path, dtype, math.prod(sizes), offset=start)
            values = values.astype(dtype.newbyteorder("="), copy=False)
        else:
            # Text is cut to single precision only where the file asks for that.
            words = from_fortran(text.encode()).decode().split()
            values = np.array(words, _KINDS[kind] + setting(item, "Precision", default="8"))
            if values.size < math.prod(sizes):
                raise SampleError(f"{home.name} has {values.size:,} values for the shape {sizes}")
        values = _shaped(values, sizes)
        return values[_slices(slab, values.shape)] if slab is not None else values


def _format_of(item: Element) -> str:
    form = setting(item, "Format", default="xml")
    return "hdf" if form in ("hdf5", "h5") else form


def heavy_files(path: Path) -> list[Path]:
    """Return the HDF5, binary and included files that an XDMF file names."""
    names = set()
    for item in read_xml(path).iter():
        form, text = _format_of(item), (item.text or "").strip()
        if item.tag == "include":
            names.add(item.get("href", ""))
        elif form in ("hdf", "binary") and not item.get("Reference"):
            names.add(_hdf5_address(text)[0] if form == "hdf" else text)
    return [referred_file(name, path) for name in sorted(names) if name]


def heavy_arrays(path: Path) -> list[tuple[Path, str]]:
    """Return the file and the name of each HDF5 array that an XDMF file names itself."""
    items = (item for item in read_xml(path).iter() if _format_of(item) == "hdf")
    found = {_hdf5_address(item.text or "")[:2] for item in items if not item.get("Reference")}
    return [(referred_file(file, path), name) for file, name in sorted(found) if file]


def _hdf5_address(text: str) -> tuple[str, str, Array | None]:
    """Parse `file.h5:/path`, and any `start:stride:count:whole` after a bar."""
    address, _, part = text.partition("|")
    file, _, name = address.rpartition(":")
    slab = np.array([row.split() for row in part.split(":")[:3]], np.int64) if part else None
    return file.strip(), name.strip(), slab


def _slices(slab: Array | None, shape: tuple[int, ...]) -> tuple[slice, ...]:
    if slab is None:
        return ()
    start, stride, count = slab
    last = start + stride * (count - 1)
    if len(start) != len(shape) or (start < 0).any() or (last >= shape).any():
        raise SampleError(f"a hyperslab reaches {last.tolist()} in an array of shape {shape}")
    return tuple(map(slice, start.tolist(), (last + 1).tolist(), stride.tolist()))


def _shaped(values: Array, sizes: list[int]) -> Array:
    return values.reshape(sizes) if sizes and math.prod(sizes) == values.size else values


def _joined(function: str, arrays: list[Array]) -> Array:
    """Evaluate a function like `JOIN($0, $1)`. Data is never code, so no other is evaluated."""
    inner = re.fullmatch(
        r"(?:JOIN\()?(\$\d+(?:([,;])\$\d+)*)\)?", "".join(function.upper().split())
    )
    if not inner:
        raise NotCarriedError(f'it is computed as "{function}"')
    parts = [arrays[int(index)].ravel() for index in re.findall(r"\d+", inner[1])]
    return np.concatenate(parts) if inner[2] == ";" else np.stack(parts, axis=-1)
