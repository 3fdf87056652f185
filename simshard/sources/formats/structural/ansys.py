"""Reads Ansys's `.rst` and `.rth` results, whole or in the parts of a distributed run."""

import os
import re
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import numpy as np

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.meshes.mesh import COMPONENT_NAMES, Fields, Mesh
from simshard.model.noted_units import note_units
from simshard.sources.formats.lazy_sample import LazySample, QuietNote
from simshard.sources.formats.references import existing_file
from simshard.sources.formats.structural.ansys_fields import ROUTINE, SetReader
from simshard.sources.formats.structural.ansys_file import RESULT_HEADER, ResultFile, naming_damage
from simshard.sources.formats.structural.ansys_mesh import AnsysMesh
from simshard.sources.formats.structural.result_sets import Analysis, ResultSet, sample_of_sets
from simshard.sources.mirror.folders import readable_start

# The last two are solved by mode superposition.
_ANALYSES: dict[int, Analysis] = dict(
    enumerate(("static", "buckling", "modal", "harmonic", "transient", "transient", "harmonic"))
)
# By the number of a system of /UNITS: its length, force, stress and temperature.
_UNIT_SYSTEMS = {
    1: ("m", "N", "Pa", "K"),
    2: ("cm", "dyn", "dyn/cm^2", "degC"),
    3: ("ft", "lbf", "psf", "degF"),
    4: ("in", "lbf", "psi", "degF"),
    5: ("m", "N", "Pa", "degC"),
    6: ("mm", "N", "MPa", "degC"),
    7: ("um", "uN", "MPa", "degC"),
}
_UNITS = {
    **{"displacement": "{0}", "velocity": "{0}/s", "acceleration": "{0}/s^2"},
    **{"rotation": "rad", "angular_velocity": "rad/s", "angular_acceleration": "rad/s^2"},
    **{"reaction_force": "{1}", "reaction_moment": "{1} {0}"},
    **{"stress": "{2}", "pressure": "{2}", "temperature": "{3}"},
    **{f"{kind}_strain": "1" for kind in ("elastic", "plastic", "creep", "thermal")},
}
# The substep under which Ansys writes the state at which it gave up, for debugging only.
_NOT_CONVERGED = 999999
_RANK = "0|[1-9][0-9]*"
_RANKED = re.compile(f"(.*?)({_RANK})")


def read_ansys(path: Path, notes: list[str]) -> LazySample:
    """Read a result, with a step for each set. Any part of a distributed run stands for all."""
    with naming_damage(path):
        return sample_of_sets(_Result(_files_of(path), notes).sets())


def family(path: Path) -> list[Path]:
    """Return the parts of a distributed run that a file stands for.

    The file that Ansys combined them into stands for all, and otherwise the first for the rest.
    """
    if not _is_part(path):
        # Ansys sets the rank off from a job's name that ends in a digit.
        job = path.stem + "_" * path.stem[-1].isdigit()
        has_parts = any(_is_part(path.with_stem(f"{job}{rank}")) for rank in (0, 1))
        return list(_parts(path, job).values()) if has_parts else []
    ranked = _RANKED.fullmatch(path.stem)
    if not ranked or (ranked[2] != "0" and path.with_stem(f"{ranked[1]}0").exists()):
        return []
    parts = list(_parts(path, ranked[1]).values())
    return parts[1:] if parts[:1] == [path] else []


def _is_part(path: Path) -> bool:
    """Return whether a file is there, and has a header that says that it is one part of a run."""
    try:
        header = np.fromfile(readable_start(path), "<i4", 80, offset=4 * (RESULT_HEADER + 2))
        nodes, all_nodes, division = header[[2, 48, 57]]
    except (FileNotFoundError, IndexError):
        return False
    # A run that is divided by frequencies has the whole mesh in each part.
    return bool(nodes < all_nodes or (division < 0 and _RANKED.fullmatch(path.stem)))


def _parts(path: Path, job: str) -> dict[int, Path]:
    """Return by rank the files beside `path` that are named like the parts of a job."""
    pattern = re.compile(f"{re.escape(job)}({_RANK}){re.escape(path.suffix)}")
    found = filter(None, map(pattern.fullmatch, os.listdir(path.parent)))  # noqa: PTH208
    return dict(sorted((int(name[1]), path.with_name(name[0])) for name in found))


def _files_of(path: Path) -> list[ResultFile]:
    """Open a whole result, or all the parts of the run that `path` is one of."""
    own = ResultFile(path)
    if not _is_part(path):
        return [own]
    if not (ranked := _RANKED.fullmatch(path.stem)) or own.header["decompMth"] < 0:
        raise SampleError(
            f"{path.name} is one part of a distributed run, and cannot be joined to the others. "
            "Use the file that Ansys combined them into"
        )
    found = _parts(path, ranked[1])
    absent = path.with_stem(f"{ranked[1]}{next(rank for rank in count() if rank not in found)}")
    missing = MissingFileError(
        f"{path.name} is one part of a distributed run, whose part {absent.name} is not there"
    )
    if max(found) >= len(found):
        raise missing
    files = [ResultFile(existing_file(part.name, path)) for part in found.values()]
    first = files[0]
    for file in files:
        if (file.times, file.header["Glbnnod"]) != (first.times, first.header["Glbnnod"]):
            raise SampleError(
                f"{file.path.name} has other sets or nodes than {first.path.name}, so one of them "
                "is unfinished or is from another run"
            )
    nodes = np.unique(np.concatenate([file.solved_nodes for file in files]))
    if len(nodes) < own.header["Glbnnod"]:
        raise missing
    return files


class _Result:
    """The sets of one run. Its mesh is read once, with the first set that is asked for."""

    def __init__(self, files: list[ResultFile], notes: list[str]) -> None:
        self._files, self._notes, self._first = files, notes, files[0]
        self._left_out: set[str] = set()
        self._units = _UNIT_SYSTEMS.get(self._first.header["units"])

    @cached_property
    def _model(self) -> AnsysMesh:
        return AnsysMesh(self._files, self._notes)

    def sets(self) -> list[ResultSet]:
        """List the sets. The real and imaginary parts of a complex one are together."""
        file, name = self._first, self._first.path.name
        if not (analysis := _ANALYSES.get(file.header["kan"])):
            raise SampleError(f"{name} is from an analysis that is not read, such as a spectrum")
        headers = [file.set_header(index) for index in range(len(file.starts))]
        if not headers:
            raise SampleError(f"{name} has no results")
        if steps := [header["itime"] for header in headers if header["iter"] == _NOT_CONVERGED]:
            raise SampleError(f"{name} is of a run that did not converge in load step {steps[0]}")
        if any(header["ptrGEO"] not in (0, file.header["ptrGEO"]) for header in headers):
            raise SampleError(f"{name} is from a run that was remeshed, and is not read")
        parts = 2 if file.header["cpxrst"] else 1
        if [header["kcmplx"] for header in headers] != [0, 1][:parts] * (len(headers) // parts):
            raise SampleError(f"{name} has complex results that are not real and imaginary in turn")
        if any(header["sizeDEAD"] for header in headers):
            self._notes.append("Which elements are killed is left out.")
        if self._units and analysis in ("modal", "harmonic"):
            note_units("frequency", "Hz")
        sets, labels = [], self._cyclic_labels(analysis)
        for index in range(0, len(headers), parts):
            values = {label: own[index : index + 1] for label, own in labels.items()}
            if parts == 2 and analysis == "modal":
                values["eigenvalue_real_part"] = np.array([file.times[index]])
            read = partial(self._read, range(index, index + parts), values)
            value = file.times[index + parts - 1]
            sets.append(ResultSet(analysis, value, headers[index]["itime"], read))
        return sets

    def _cyclic_labels(self, analysis: Analysis) -> Fields:
        """Return each set's harmonic index, if the sets of a cyclic model hold for one sector."""
        file, header = self._first, self._first.header
        if header["nSector"] <= 1:
            return {}
        indices = file.record(header["ptrCYC"])[: len(file.starts)]
        if indices.any() and analysis != "modal":
            raise SampleError(
                f"{file.path.name} has a cyclic model's response as harmonics that must be added "
                "up, which is not read. Expand it in Ansys, and write that with RESWRITE"
            )
        self._notes.append(
            f"The model is cyclic. All but one of {header['nSector']} sectors are left out."
        )
        return {"harmonic_index": indices.astype(np.int64)}

    def _read(self, indices: range, values: Fields) -> tuple[list[Mesh], Fields]:
        mesh, left_out = self._model.mesh, set[str]()
        fields, remarks = dict(mesh.point_fields), {}
        for index, suffix in zip(indices, ("", "_imaginary"), strict=False):
            reader = SetReader(self._files, self._model, index)
            for name, field in reader.fields().items():
                units = _UNITS.get(name.removesuffix("_top").removesuffix("_bottom"), "")
                units = units.format(*self._units) if self._units else ""
                fields[name + suffix] = field.values
                said = {COMPONENT_NAMES: "\n".join(field.components), "Units": units}
                remarks["point", name + suffix] = said
            left_out |= reader.left_out
        new, self._left_out = left_out - self._left_out, self._left_out | left_out
        for kind, names in ((str, new - ROUTINE), (QuietNote, new & ROUTINE)):
            if text := ", ".join(sorted(names)):
                self._notes.append(kind(f"These results are left out: {text}."))
        return [replace(mesh, point_fields=fields, field_remarks=remarks)], values
