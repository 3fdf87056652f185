"""Real EnSight, VTKHDF, Fluent and Tecplot files, against the figures that pyvista reads."""

import json
from collections import Counter

import numpy as np
import pytest
from meshes import elements_of, points_of, read_noting, volumes, zone_of, zones
from samples import shared_data
from test_solver_files import assert_matches, field_in

import simshard
from simshard.model.tree import child

TIMES = {
    "ensight_blow/blow2_bin.case": [0, 0.1],
    "ensight_shape/LShape.case": [step / 10 for step in range(11)],
    "vtkhdf/can-vtu.hdf": [0],
    "fluent/room.cas.h5": [0],
    "tecplot/flow.tec": [0],
}


@pytest.mark.parametrize("case", TIMES)
def test_a_real_file_has_its_points_cells_and_fields(case):
    folder = shared_data("more_formats")
    expected = json.loads((folder / "expected.json").read_text())[case]
    sample, notes = read_noting((folder / case).parent)
    assert sample.times == TIMES[case]
    assert bool(notes) == case.startswith("fluent")
    # The figures are those of the last time, where the times are given.
    own = zones(sample, sample.times[-1 if expected["times"] else 0])
    for block, (path, zone) in zip(expected["blocks"], own.items(), strict=True):
        assert len(own) == 1 or path.endswith(f"/{block['name']}")
        points = points_of(zone)
        assert len(points) == block["n_points"]
        assert np.ravel([points.min(axis=0), points.max(axis=0)], "F").tolist() == block["bounds"]
        # Cells that are single points are no elements.
        assert len(elements_of(zone)) == block["n_cells"] * ("NSET" not in path)
        assert (volumes(zone) > 0).all()
        for field in block["fields"]:
            assert_matches(
                field_in(child(zone, f"{field['location']}Fields"), field["name"]), field
            )


def test_fluents_values_are_on_the_cells_where_vtk_puts_them():
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOFLUENTCFF import vtkFLUENTCFFReader

    reader, path = vtkFLUENTCFFReader(), shared_data("more_formats") / "fluent/room.cas.h5"
    reader.SetFileName(str(path))
    reader.Update()
    expected = vtk_to_numpy(reader.GetOutput().GetBlock(0).GetCellData().GetArray("SV_T"))
    sample, notes = read_noting(path)
    assert (sample.run, sample["SV_T"].tolist()) == ("room", expected.tolist())
    assert all(lost in notes for lost in ("SV_WALL_SHEAR", "inlet", "residuals"))


def test_real_faces_that_only_their_parents_give_pass_the_checks(stages, runs, out):
    (runs / "a.cgns").symlink_to(shared_data("more_formats") / "cgns/BC_Q2_parents.cgns")
    assert stages.ingest().added == 1
    zone = zone_of(simshard.open_dataset(out)["train"][0])
    faces = points_of(zone)[[n - 1 for kind, n in elements_of(zone).values() if kind == "QUAD_9"]]
    # They close the body, so their areas, with their directions, add up to nothing.
    areas = np.cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])
    assert abs(areas.sum(axis=0)).max() < 1e-9 * abs(areas).sum()
    # The two faces on each edge agree about the node in its middle.
    rows = [nodes for kind, nodes in elements_of(zone).values() if kind == "QUAD_9"]
    edges = Counter((*sorted(r[[n, (n + 1) % 4]]), r[4 + n]) for r in rows for n in range(4))
    assert set(edges.values()) == {2}
