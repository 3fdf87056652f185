"""Checks that the counts and offsets of a VTKHDF file divide its arrays among its steps.

VTK reads the rows that they point at, and does not ask what the other rows are.
"""

import math
from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from simshard.model.meshes.sizes import SizeError
from simshard.model.tree import Array
from simshard.sources.formats.hdf5 import values_of
from simshard.sources.formats.lazy_sample import NameNote

_POLY_DATA = ("Vertices", "Lines", "Polygons", "Strips")
# An array of the polyhedra, with the arrays of its counts and of its offsets.
_POLYHEDRA = {
    "FaceConnectivity": ("NumberOfFaceConnectivityIds", "FaceConnectivityOffsets"),
    "PolyhedronToFaces": ("NumberOfPolyhedronToFaceIds", "PolyhedronToFaceIdOffsets"),
}


def checked_times(root: h5py.Group, notes: list[str]) -> list[float]:
    """Return the times of a file's steps, or raise `SizeError` if its arrays do not fit them."""
    blocks = [root, *(item for item in root.values() if isinstance(item, h5py.Group))]
    layouts = [_Layout(block) for block in blocks if block is root or "Type" in block.attrs]
    for layout in layouts:
        layout.check(notes)
    times = [layout.times for layout in layouts if layout.times]
    if any(own != times[0] for own in times):
        raise SizeError("its blocks have different times")
    return times[0] if times else []


class _Layout:
    """The counts and offsets of one dataset, which is the whole file or one of its blocks."""

    def __init__(self, group: h5py.Group) -> None:
        self._group, self._steps = group, group.get("Steps")
        self.times: list[float] = []
        if self._steps is not None and "Values" in self._steps:
            self.times = np.ravel(values_of(self._steps["Values"])).tolist()
        stated = int(np.ravel(self._steps.attrs.get("NSteps", 0))[0]) if self._steps else 0
        if stated != len(self.times) and max(stated, len(self.times)) > 1:
            raise SizeError(
                f"{_name(self._steps)} has NSteps = {stated:,}, and {len(self.times):,} Values"
            )
        self._num_steps = max(len(self.times), 1)

    def check(self, notes: list[str]) -> None:
        if "NumberOfPoints" in self._group:
            self._check_unstructured()
        elif "WholeExtent" in self._group.attrs:
            self._check_grid(np.diff(np.reshape(self._group.attrs["WholeExtent"], (3, 2))) + 1)
        elif "Dimensions" in self._group.attrs and "NumberOfTrees" not in self._group:
            self._check_grid(self._group.attrs["Dimensions"])
        for name, array in self._arrays("FieldData"):
            self._check_field_data(name, array, notes)

    def _check_field_data(self, name: str, array: h5py.Dataset, notes: list[str]) -> None:
        """Check only that each step's rows are there, since partitions may each have their own."""
        starts = self._by_step(offsets := f"FieldDataOffsets/{name}")
        if starts is None:
            if self._num_steps > 1 and array.dtype.kind in "iuf":
                raise SizeError(f"{_name(array)} has no Steps/{offsets} to give each step's rows")
            return
        sizes = self._by_step(f"FieldDataSizes/{name}", column=1)
        ends = starts + (1 if sizes is None else sizes)
        if ends.max() > len(array):
            raise SizeError(
                f"{_name(array)} has {len(array):,} rows, and its steps need {ends.max():,}"
            )
        values, edges = values_of(array), np.unique([*starts, len(array)])
        for start, end in zip(starts, ends, strict=True):
            # Up to the next step are the other partitions' rows, which often repeat the first's.
            others = values[end : edges[edges >= end][0]]
            if others.tolist() != np.resize(values[start:end], others.shape).tolist():
                notes.append(NameNote(f'Of "{name}", only the first partition is carried.'))
                break

    def _check_unstructured(self) -> None:
        group, zeros = self._group, np.zeros(self._num_steps, np.int64)

        def check(name: str, counts: str, offsets: str, column: int = 0) -> tuple[Array, Array]:
            starts = self._by_step(offsets, column)
            rows = zeros if starts is None else starts, self._counts(counts)
            if name in group:
                self._check_rows(group[name], *rows)
            return rows

        points, cells = check("Points", "NumberOfPoints", "PointOffsets"), np.array([zeros, zeros])
        is_poly_data = any(kind in group for kind in _POLY_DATA)
        for column, at in enumerate([f"{kind}/" for kind in _POLY_DATA] if is_poly_data else [""]):
            if f"{at}NumberOfCells" in group:
                ids = f"{at}NumberOfConnectivityIds"
                check(f"{at}Connectivity", ids, "ConnectivityIdOffsets", column)
                cells += check(f"{at}Types", f"{at}NumberOfCells", "CellOffsets", column)
        for name, (numbers, offsets) in _POLYHEDRA.items():
            if numbers in group:
                check(name, numbers, offsets)
        for holder, (starts, counts) in (("PointData", points), ("CellData", cells)):
            for name, array in self._arrays(holder):
                own = self._by_step(offsets := f"{holder}Offsets/{name}")
                lacking = offsets if own is None else ""
                self._check_rows(array, starts if own is None else own, counts, lacking)

    def _check_grid(self, sizes: Array) -> None:
        points = [int(size) for size in np.ravel(sizes)[::-1]]
        for holder, shape in (("PointData", points), ("CellData", [n - 1 for n in points])):
            axes = [size for size in shape if size > 1]
            for name, array in self._arrays(holder):
                own = array.shape[self._num_steps > 1 :]
                given = [size for size in own if size != 1]
                if axes not in (given, given[:-1]):
                    raise SizeError(
                        f"{_name(array)} has the shape {list(array.shape)}, and its grid has "
                        f"{math.prod(axes):,} {holder.removesuffix('Data').lower()}s, as {axes}"
                    )
                if self._num_steps > 1:
                    starts = self._by_step(f"{holder}Offsets/{name}")
                    starts = np.arange(self._num_steps) if starts is None else starts
                    self._check_rows(array, starts, np.ones_like(starts))

    def _arrays(self, holder: str) -> list[tuple[str, h5py.Dataset]]:
        items = self._group.get(holder, {}).items()
        return [(name, item) for name, item in items if isinstance(item, h5py.Dataset)]

    def _by_step(self, name: str, column: int = 0) -> Array | None:
        """Return a number for each step from an array in `Steps`, or None if that is not there."""
        if not self.times or name not in self._steps:
            return None
        values = np.atleast_1d(values_of(array := self._steps[name])).astype(np.int64)
        if len(values) < self._num_steps:
            raise SizeError(
                f"{_name(array)} has {len(values):,} rows for {self._num_steps:,} steps"
            )
        return values.reshape(len(values), -1)[: self._num_steps, column]

    def _counts(self, name: str) -> Array:
        """Return, for each step, the sum over its partitions of an array like `NumberOfPoints`."""
        counts = np.ravel(values_of(array := self._group[name])).astype(np.int64)
        parts, firsts = self._by_step("NumberOfParts"), self._by_step("PartOffsets")
        if parts is None:
            total = self._group["NumberOfPoints"].size
            parts = np.full(self._num_steps, max(total // self._num_steps, 1))
        firsts = np.zeros_like(parts) if firsts is None else firsts
        if min(counts.min(initial=0), firsts.min(), parts.min()) < 0:
            raise SizeError(f"{_name(array)}, or the partitions in Steps, have a negative number")
        if (needed := (firsts + parts).max()) > len(counts):
            raise SizeError(f"{_name(array)} has {len(counts):,} rows for {needed:,} partitions")
        sums = np.concatenate([[0], np.cumsum(counts)])
        return np.asarray(sums[firsts + parts] - sums[firsts])

    def _check_rows(
        self, array: h5py.Dataset, starts: Array, counts: Array, lacking: str = ""
    ) -> None:
        """Raise `SizeError` unless the steps' rows fill an array, and are the same or apart.

        `lacking` names the offsets that it could have, and has not.
        """
        rows = array.shape[0] if array.shape else 1
        spans = sorted(
            {(a, a + n) for a, n in zip(starts.tolist(), counts.tolist(), strict=True) if n}
        )
        edges = [(0, 0), *spans, (rows, rows)]
        if all(before[1] == after[0] for before, after in pairwise(edges)):
            return
        if self._num_steps == 1:
            raise SizeError(f"{_name(array)} has {rows:,} rows, and should have {counts[0]:,}")
        taken = ", ".join(f"{start:,} to {end - 1:,}" for start, end in spans[:4]) or "none"
        remedy = f". Write Steps/{lacking}, with the first row of each step" if lacking else ""
        raise SizeError(
            f"{_name(array)} has {rows:,} rows, and by their offsets its {self._num_steps:,} steps "
            f"take the rows {taken}{' and so on' if spans[4:] else ''}{remedy}"
        )


def _name(item: Any) -> str:
    return f'"{item.name.removeprefix("/VTKHDF/")}"'
