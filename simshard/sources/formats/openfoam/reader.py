"""Reads an OpenFOAM case, with each region as a zone and each patch as a boundary."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import InternalFaces, Mesh, Region
from simshard.model.meshes.sizes import check_indices
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample, Step
from simshard.sources.formats.openfoam.case import MESH_FLUX, CaseFolders, is_result
from simshard.sources.formats.openfoam.fields import (
    FIELD_CLASS,
    FoamField,
    UnknownValueError,
    read_field,
)
from simshard.sources.formats.openfoam.history import CaseHistory
from simshard.sources.formats.openfoam.mesh import PolyMesh, cells_of, read_pieces
from simshard.sources.formats.openfoam.pieces import Addresses, addresses_of, gathered, whole_mesh
from simshard.sources.formats.openfoam.uniform import uniform_text

_BOUNDARIES = {
    "wall": "BCWall",
    "mappedWall": "BCWall",
    "symmetry": "BCSymmetryPlane",
    "symmetryPlane": "BCSymmetryPlane",
    "wedge": "BCWedge",
}
_LOCATIONS = {"point": "point", "vol": "cell", "surface": "face"}


class _Topology(NamedTuple):
    """The parts of a region's mesh that stay the same when its points move."""

    pieces: list[PolyMesh]
    addresses: list[Addresses]
    whole: PolyMesh
    cells: Cells
    zones: list[Region]


def read_case(case: Path, notes: list[str]) -> LazySample:
    """Return a step for each of a case's times. A case with stale results is refused.

    Processors' folders are read unless all their times and fields have been reconstructed.
    """
    history = CaseHistory(case)
    history.refuse_stale_results()
    if not (copies := [copy for copy in history.copies if copy.regions]):
        raise MissingFileError(
            "it is an OpenFOAM case without a mesh: constant/polyMesh has no faces. To read other "
            "files in it, name them with files in simshard.yaml"
        )
    steps: dict[float, Step] = {}
    fields: dict[float, set[str]] = {}
    for copy in copies:
        own = {time: copy.results(time) for time in copy.times}
        if copy is not copies[0] and all(t in fields and own[t] <= fields[t] for t in own):
            continue
        if lost := {name for time in own for name in fields.get(time, set()) - own[time]}:
            notes.append(
                "It is not wholly reconstructed, so its processors are read. "
                f"They lack {listed(sorted(lost))}."
            )
        reader = _CaseReader(copy, notes)
        steps |= {time: partial(reader.tree, time) for time in own}
        fields |= own
    if not steps:
        return LazySample({0.0: partial(reader.tree, 0.0)}, timed=False)
    return LazySample(dict(sorted(steps.items())), is_whole=history.is_whole(fields))


class _CaseReader:
    """Reads the steps of one copy of a case, and keeps the latest mesh of each region."""

    def __init__(self, folders: CaseFolders, notes: list[str]) -> None:
        self.folders, self._notes = folders, notes
        # By region, the latest that was read, with the folder that it came from.
        self._topologies: dict[str, tuple[str, _Topology]] = {}
        self._points: dict[str, tuple[str, Array]] = {}

    def tree(self, own_time: float, time: float) -> Node:
        """Read the step at `own_time`, and label it with `time`."""
        meshes = [self._mesh(region, own_time) for region in self.folders.regions]
        if len(meshes) > 1:
            for mesh, region in zip(meshes, self.folders.regions, strict=True):
                mesh.name = region or "region0"
            # The mesh that was split into regions stays behind, without fields.
            meshes = [m for m in meshes if m.name != "region0" or m.cell_fields]
        return tree_of(meshes, {}, time)

    def _latest(self, region: str, name: str, time: float) -> str:
        path = PurePosixPath(region, "polyMesh", name)
        return f"{self.folders.latest(str(path), time)}/{path}"

    def _topology(self, region: str, time: float) -> _Topology:
        folder = self._latest(region, "faces", time).removesuffix("/faces")
        if self._topologies.get(region, [None])[0] != folder:
            pieces = read_pieces(self.folders, folder, self._latest(region, "boundary", time))
            addresses = addresses_of(self.folders, folder, pieces)
            whole = whole_mesh(pieces, addresses)
            zones = self._zones(folder, addresses)
            self._topologies[region] = (
                folder,
                _Topology(pieces, addresses, whole, cells_of(whole), zones),
            )
        return self._topologies[region][1]

    def _zones(self, folder: str, addresses: list[Addresses]) -> list[Region]:
        regions = []
        for kind in ("cell", "point", "face"):
            if not self.folders.has(name := f"{folder}/{kind}Zones"):
                continue
            lists = [file.named_list() for file in self.folders.files(name)]
            if kind == "face" and lists[0]:
                self._notes.append(f"Its face zones are not carried: {listed(lists[0])}.")
            for zone in lists[0] if kind != "face" else ():
                parts = []
                for zones, own in zip(lists, addresses, strict=True):
                    labels, whole = _labels(zones[zone][f"{kind}Labels"]), getattr(own, f"{kind}s")
                    check_indices(labels, len(whole), f'the members of "{zone}"', f"{kind}s")
                    parts.append(whole[labels])
                boundary = "BCGeneral" if kind == "point" else None
                if (members := np.unique(np.concatenate(parts))).size:
                    regions.append(Region(zone, members, kind == "point", boundary))
        return regions

    def _mesh(self, region: str, time: float) -> Mesh:
        topology, source = self._topology(region, time), self._latest(region, "points", time)
        if self._points.get(region, [None])[0] != source:
            parts = [file.text.numbers("vector") for file in self.folders.files(source)]
            for part, piece in zip(parts, topology.pieces, strict=True):
                if len(part) < piece.num_points:
                    raise SampleError(
                        f"{source} has {len(part):,} points, and its faces {piece.num_points:,}"
                    )
            points = gathered(parts, [own.points for own in topology.addresses])
            self._points[region] = source, np.asfortranarray(points)
        whole = topology.whole
        mesh = Mesh(self._points[region][1], topology.cells, fields_on_all_cells=False)
        patches = {}
        for patch in (patch for patch in whole.patches if patch.faces.stop > patch.faces.start):
            faces = np.arange(patch.faces.start, patch.faces.stop) - len(whole.neighbour)
            boundary = _BOUNDARIES.get(patch.kind, "BCGeneral")
            patches[patch.name] = Region(patch.name, whole.num_cells + faces, boundary=boundary)
            patches[patch.name].remarks = {"PatchType": patch.kind, "Conditions": ""}
        mesh.regions = [*patches.values(), *topology.zones]
        folder = str(PurePosixPath(self.folders.times.get(time, "0"), region))
        parents = dict.fromkeys([folder.partition("/")[0], folder])
        uniform = [self.folders.shared(f"{parent}/uniform") for parent in parents]
        mesh.remarks["Uniform"] = uniform_text(uniform, self._notes)
        for path in self.folders.entries(folder):
            name = path.name.removesuffix(".gz")
            if not is_result(name):
                continue
            if path.is_dir():
                if name not in self.folders.regions:
                    self._notes.append(f'The folder "{name}" of its times is not carried.')
                continue
            try:
                self._add_field(f"{folder}/{name}", name, topology, mesh, patches)
            except UnknownValueError:
                self._notes.append(
                    f"{folder}/{name} is not carried: only OpenFOAM can work it out."
                )
        flux = mesh.internal_faces.fields.get(MESH_FLUX) if mesh.internal_faces else None
        if time and flux is not None and flux.any() and not source.startswith(f"{folder}/"):
            raise MissingFileError(
                f"its mesh moves, as {folder}/{MESH_FLUX} shows, but {folder}/polyMesh/points is "
                "missing. Restore that file, or choose other steps with times"
            )
        return mesh

    def _add_field(
        self, path: str, name: str, topology: _Topology, mesh: Mesh, patches: dict[str, Region]
    ) -> None:
        files = self.folders.files(path)
        if not (found := FIELD_CLASS.fullmatch(files[0].kind)):
            if not (files[0].kind or files[0].text.peek()):
                raise SampleError(f"{path} is cut short: it has no values")
            self._notes.append(f'"{name}" is not carried: it is not a field of the mesh.')
            return
        if len(files) != len(topology.pieces):
            raise SampleError(f"{path} is cut short: it has {len(files)} of its processors")
        location, addresses = found[1], topology.addresses
        fields = [
            read_field(f, piece, location, found[2])
            for f, piece in zip(files, topology.pieces, strict=True)
        ]
        if skipped := dict.fromkeys(text for field in fields for text in field.skipped):
            self._notes.append(
                f"{path} is not carried: it needs {listed(skipped)}, which is not read."
            )
            return
        self._notes += _left_out(path, fields)
        mesh.field_remarks[_LOCATIONS[location], name] = {"Dimensions": fields[0].dimensions}
        for own, region in patches.items():
            if condition := fields[0].conditions.get(own):
                region.remarks["Conditions"] += f"{name} {condition}\n"
        inside = [field.inside for field in fields]
        if location == "point":
            mesh.point_fields[name] = gathered(inside, [own.points for own in addresses])
            return
        values, known = _on_faces(fields, topology, location == "surface")
        whole, inner = topology.whole, len(topology.whole.neighbour)
        if location == "vol":
            mesh.cell_fields[name] = gathered(inside, [own.cells for own in addresses])
        else:
            faces = mesh.internal_faces or InternalFaces(whole.owner[:inner], whole.neighbour, {})
            faces.fields[name], mesh.internal_faces = values[:inner], faces
        for patch in whole.patches:
            if patch.name in patches and known[patch.faces].all():
                patches[patch.name].fields[name] = values[patch.faces].copy()


def _left_out(path: str, fields: list[FoamField]) -> Iterator[str]:
    """Yield a note for each kind of thing that a field's files have and the sample does not."""
    if unknown := dict.fromkeys(patch for field in fields for patch in field.unknown):
        yield f"{path} on {listed(unknown)} is not carried: only OpenFOAM can work it out."
    if coupled := dict.fromkeys(patch for field in fields for patch in field.coupled):
        yield (
            f"Values on {listed(coupled)} are not carried: a non-conformal coupling has faces "
            "only while the solver runs."
        )


def _on_faces(fields: list[FoamField], topology: _Topology, is_flux: bool) -> tuple[Array, Array]:
    """Return a field's value on each face of the whole mesh, and whether it has one there."""
    first, count = fields[0].inside, len(topology.whole.owner)
    values, known = np.zeros((count, *first.shape[1:]), first.dtype), np.zeros(count, bool)
    for field, own in zip(fields, topology.addresses, strict=True):
        parts = [(patch.faces, value) for patch, value in field.patches]
        if is_flux:
            parts.append((slice(len(field.inside)), field.inside))
        for span, value in parts:
            faces, flipped = own.faces[span], own.flipped[span]
            # Between processors, the side that has the face the right way round gives its value.
            wanted = ~(flipped & known[faces])
            if is_flux and value.ndim == 1:
                value = np.where(flipped, -value, value)
            values[faces[wanted]], known[faces] = value[wanted], True
    return values, known


def _labels(items: list[object]) -> Array:
    """Return a zone's labels. An empty list may be written as its length alone."""
    return np.array([] if isinstance(items[-1], str) else items[-1], np.int64)
