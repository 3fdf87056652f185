"""Export: write a stored sample as files that ParaView opens."""

import html
import re
import shutil
from collections.abc import Iterable
from math import prod
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from simshard.execution import progress
from simshard.model.components import with_component_names
from simshard.model.errors import SimshardError, UsageError
from simshard.model.lazy_array import with_arrays_loaded
from simshard.model.meshes.axis_choices import declaring_choice
from simshard.model.meshes.zone_view import zones_in
from simshard.model.naming import CLOCK, HISTORY, INSTANT
from simshard.model.paths import local_path
from simshard.model.reports import Report
from simshard.model.schema import COMPONENT, TIME
from simshard.model.steps import PLURALS, StepKind
from simshard.model.tree import GLOBAL, Node, child, text_of
from simshard.model.vtk.blocks import multi_block
from simshard.model.vtk.grids import vtk_class
from simshard.model.wording import did_you_mean, display_path, escape_control_chars, listed
from simshard.reading import catalog
from simshard.reading.dataset import Dataset
from simshard.reading.split import Split
from simshard.store.schema.mapping import Schema
from simshard.store.stored_sample import StoredSample

_STEP = "step_{:06d}"


class Export(Report):
    """The result of `simshard export`."""

    path: Path  # the file to open
    run: str
    split: str
    times: list[float]
    steps: StepKind = TIME  # what the `times` are

    def lines(self) -> list[str]:
        steps = "one time step" if self.steps == TIME else f"one {self.steps.replace('_', ' ')}"
        if self.times[1:]:
            steps = f"a series of {len(self.times):,} {PLURALS[self.steps]}"
            steps += "" if self.steps == TIME else ", which ParaView calls times"
        return [
            f"Wrote {self.run} as {steps}. Open {display_path(self.path)} in ParaView, and "
            f"keep the folder {self.path.stem} beside it."
        ]


def export(dataset: Dataset, run: str, split_name: str | None, output: Path | None) -> Export:
    """Write a run's sample, a step at a time. One of several steps gets a `.pvd` for the `.vtm`."""
    path = local_path(output or "./" + re.sub(r"[^\w.-]|^\.", "_", run) + ".vtm")
    if path.suffix not in (".vtm", ".pvd"):
        raise UsageError(f"{path} is to hold VTK's blocks. Give a name in .vtm or .pvd.")
    split, position, count = _find(dataset, run, split_name)
    vtk_class("vtkIOXML", "vtkXMLMultiBlockDataWriter")  # before anything is read
    progress.expect("write", count, "steps")
    is_series = count > 1 or path.suffix == ".pvd"

    component_names = _component_names(split.schema)

    def write_steps(sample: StoredSample) -> dict[float, Path]:
        # All steps at once, so that a result of the last one, such as a drag, stays there.
        trees, files = sample.load(range(count), fill=True, lazy=True).data, {}
        if not any(map(zones_in, trees.values())):
            raise _no_mesh(run, sample, split.schema)
        _clear_earlier_export(path)
        last_values = _table_columns(trees.values())
        for number, time in enumerate(list(trees)):
            file = path.with_suffix("") / f"{_STEP.format(number)}.vtm" if is_series else path
            tree = with_component_names(trees.pop(time), component_names)
            _write(with_arrays_loaded(_without_globals(tree, last_values) if trees else tree), file)
            files[time] = file
            progress.advance("write")
        return files

    files = split.view.subsets[0].split.read(position, write_steps)
    if is_series:
        path = path.with_suffix(".pvd")
        _write_series(files, path)
    return Export(path=path, run=run, split=split.name, times=list(files), steps=split.schema.steps)


def _component_names(schema: Schema) -> dict[str, list[str]]:
    """Return the names of each array's components by its path. A vector's arrays have one each."""
    return {path: own["components"] for path, own in schema.facts.items() if "components" in own}


def _no_mesh(run: str, sample: StoredSample, schema: Schema) -> UsageError:
    """Return the error for a sample without a zone, with a `schema` line for its largest array."""
    outline = sample.outline
    problem = f"{run} has no mesh and no grid, so ParaView would show nothing."
    fields = (f for f in outline.features if f.kind == "field" and f.specs)
    arrays = [f for f in fields if f.specs[0].dtype[1] in "biufc" and prod(f.specs[0].shape) > 1]
    if sample.description.key is not None or not arrays:
        return UsageError(f"{problem} Read its values with simshard.open_dataset.")
    largest = max(arrays, key=lambda feature: prod(feature.specs[0].shape))
    name, shape = largest.names[-1], largest.specs[0].shape
    if len(shape) > 4 or outline.find(f"{largest.path}/AxisNames"):
        return UsageError(
            f'{problem} "{name}" is on no grid, which has one to three axes besides time and '
            "component, and none that is point or cell."
        )
    known = schema.facts.get(largest.path, {}).get("axes", [])[-len(shape) :] or [None] * len(shape)
    unused = (axis for axis in (*"xyz", COMPONENT) if axis not in (*known, name))
    axes = [axis or next(unused, COMPONENT) for axis in known]
    if len(largest.specs) > 1:
        axes, shape = [TIME, *axes], (len(largest.at) - largest.at.count(None), *shape)
    line = declaring_choice("", {name: axes}).line
    return UsageError(
        f'{problem} If "{name}", of shape {shape}, lies on a regular grid, name its axes in the '
        f"configuration, in their order in the file, and ingest with --reread. For example:\n"
        f"  {line}\nIn Python, give the array as a pair: ({tuple(axes)}, array)."
    )


def _table_columns(trees: Iterable[Node]) -> set[str]:
    """Return the names of the values that the tables' columns have at the sample's last step."""
    bases = filter(None, (child(tree, GLOBAL) for tree in trees))
    names = {_original_name(node) for base in bases for node in base[2]}
    has_clock = any(name.endswith(CLOCK) for name in names)
    return {n for n in names if INSTANT + n in names or (has_clock and n + HISTORY in names)}


def _without_globals(tree: Node, names: set[str]) -> Node:
    bases = [
        [name, value, [n for n in nodes if name != GLOBAL or _original_name(n) not in names], label]
        for name, value, nodes, label in tree[2]
    ]
    return [*tree[:2], bases, tree[3]]


def _original_name(node: Node) -> str:
    return text_of(node, "OriginalName", node[0])


def _find(dataset: Dataset, run: str, name: str | None) -> tuple[Split, int, int]:
    """Return the split and the position of a run, and its number of steps."""
    if name is not None and name not in dataset:
        raise UsageError(f'There is no split "{name}". The splits are: {listed(dataset, 30)}.')
    rows = [
        (split, row)
        for split in dataset.values()
        if name in (None, split.name)
        for row in catalog.rows(split.view.subsets[0], ["run", "position", "steps"])
    ]
    if not (found := [(split, row) for split, row in rows if row["run"] == run]):
        runs = [row["run"] for _, row in rows]
        raise UsageError(
            f'There is no run "{run}".{did_you_mean(run, runs)} The runs are: {listed(runs)}.'
        )
    if len(splits := dict.fromkeys(split.name for split, _ in found)) > 1:
        raise UsageError(f'The run "{run}" is in {listed(splits)}. Choose with --split.')
    split, row = found[0]
    if not row["steps"]:
        raise SimshardError(f"{run} has no time steps, so there is nothing to export.")
    return split, row["position"], row["steps"]


def _clear_earlier_export(path: Path) -> None:
    """Make room for the folder that goes with the file, or raise if that is someone else's."""
    folder = path.with_suffix("")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.")
    if not folder.exists():
        return
    own = re.compile(
        rf"{re.escape(folder.name)}_\d+\.vt[us]|step_\d+(\.vtm|/step_\d+_\d+\.vt[us])?"
    )
    names = (file.relative_to(folder).as_posix() for file in folder.rglob("*"))
    if not folder.is_dir() or folder.is_symlink() or not all(map(own.fullmatch, names)):
        raise UsageError(
            f"The blocks of {path.name} would go into {folder}, which is something else. "
            "Choose another name with --output."
        )
    shutil.rmtree(folder)


def _write(tree: Node, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    writer = vtk_class("vtkIOXML", "vtkXMLMultiBlockDataWriter")()
    writer.SetFileName(str(path))
    writer.SetInputData(_with_names_escaped(multi_block(tree)))
    writer.SetHeaderTypeToUInt64()
    if not writer.Write() or writer.GetErrorCode():
        raise SimshardError(
            f"VTK could not write {path}. Is the disk full, or the folder read-only?"
        )


def _with_names_escaped(blocks: Any) -> Any:
    """Escape the names of arrays and components, which VTK writes into its XML as they are."""
    for block in map(blocks.GetBlock, range(blocks.GetNumberOfBlocks())):
        for data in (block.GetPointData(), block.GetCellData(), block.GetFieldData()):
            for array in map(data.GetAbstractArray, range(data.GetNumberOfArrays())):
                array.SetName(_escaped(array.GetName()))
                for number in range(array.GetNumberOfComponents() * array.HasAComponentName()):
                    array.SetComponentName(number, _escaped(array.GetComponentName(number)))
    return blocks


def _escaped(name: str) -> str:
    return html.escape(escape_control_chars(name))


def _write_series(files: dict[float, Path], path: Path) -> None:
    root = Element("VTKFile", type="Collection", version="1.0")
    collection = SubElement(root, "Collection")
    for time, file in files.items():
        name = file.relative_to(path.parent).as_posix()
        SubElement(collection, "DataSet", timestep=repr(time), file=name)
    indent(root)
    ElementTree(root).write(path, "utf-8", xml_declaration=True)
