"""Puts the parts of a model, as the VTK formats give them, together as one tree."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.pieces import drop_ghost_marks, joined
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Node
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import NameNote

TIME_NAMES = ("TimeValue", "TIME")
# Between the names of a block and of those that hold it.
INSIDE = "\0"


class NamedMesh(NamedTuple):
    """One part of a model: its name, its mesh, and the values that lie on no mesh."""

    name: str
    mesh: Mesh
    values: Fields


def time_among(values: Fields) -> float | None:
    """Return the time that a file's field data states, if it states one."""
    for name in TIME_NAMES:
        if name in values and values[name].size == 1 and values[name].dtype.kind in "fiu":
            return float(values[name].item())
    return None


def numbered_components(name: str, component_names: str) -> str:
    """Return the note for field data whose components have names, which are not stored."""
    return NameNote(
        f'The components of "{name}" are numbered. They were {component_names.splitlines()}.'
    )


def tree_of_parts(parts: list[NamedMesh], source: str, time: float) -> Node:
    """Return a tree with a zone for each part. `source` names their files in an error."""
    meshes = [part.mesh for part in parts if len(part.mesh.points)]
    if not meshes:
        raise SampleError(f"{source} holds no points")
    values: Fields = {}
    leaves = Counter(part.name.rpartition(INSIDE)[2] for part in parts)
    for number, (name, mesh, own) in enumerate(parts):
        drop_ghost_marks(mesh)
        if len(parts) > 1:
            leaf = name.rpartition(INSIDE)[2]
            name = leaf if leaves[leaf] == 1 else name.replace(INSIDE, "_")
            mesh.name = name or f"block_{number}"
        for key, value in own.items():
            same = key not in values or values[key].tobytes() == value.tobytes()
            values[key if same else f"{mesh.name}_{key}"] = value
    return tree_of(meshes, values, time)


def joined_pieces(name: str, pieces: list[NamedMesh], notes: list[str]) -> NamedMesh:
    """Join the pieces of one part, with their field data."""
    values, differing = {}, []
    for key in dict.fromkeys(key for piece in pieces for key in piece.values):
        own = [piece.values[key] for piece in pieces if key in piece.values]
        values[key] = own[0]
        if any(value.tobytes() != own[0].tobytes() for value in own):
            values[key] = np.concatenate(own)
            differing.append(key)
    if differing:
        notes.append(
            f"Its pieces have their own {listed(differing)}, on neither points nor cells. "
            "They are put end to end, with any values of ghost cells."
        )
    return NamedMesh(name, joined([piece.mesh for piece in pieces], notes), values)
