"""The built-in transforms guess nothing, and keep what is stated of the arrays."""

import numpy as np
import pytest

import simshard
from simshard.model.errors import AmbiguousError
from simshard.model.meshes.mesh import Mesh
from simshard.model.meshes.shapes import grid_cells, grid_points
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import child, text_node, text_of, walk
from simshard.transforms import cells_to_points, grid, point_cloud, surface


def block(shape, start=0, name="Zone"):
    x, y, z = (np.linspace(0, 1, size) for size in shape)
    points = grid_points([x + start, y, z])
    return Mesh(points, grid_cells(shape, points), {"f": points @ [1, 10, 100]}, name=name)


def sample_of(*meshes):
    return simshard.Sample({0.0: tree_of(meshes, {}, 0.0)})


@pytest.mark.parametrize(
    ("shape", "cut", "corner"),
    [
        ([3, 3, 2], None, 61),
        ([3, 2, 3], None, 106),
        ([2, 3, 3], None, 110.5),
        ([3, 3, 3], {"y": 0.25}, 103.5),
        ([3, 3, 2], {"x": "middle"}, 110.5),
    ],
)
def test_two_axes_cut_a_single_layer_or_where_the_slice_is(shape, cut, corner):
    made = grid(sample_of(block(shape)), [4, 3], slice=cut)
    assert made["mask"].all()
    assert (made["f"].shape, made["f"][-1, -1]) == ((4, 3), pytest.approx(corner))


def test_a_thick_mesh_stops_the_ingest_until_the_slice_is_named(stages, runs, out):
    runs.mkdir(exist_ok=True)
    mesh = block([3, 3, 3])
    for number in range(3):
        cells, values = mesh.cells.blocks[0].values, mesh.point_fields["f"] + number
        np.savez(runs / f"run_{number}.npz", points=mesh.points, hexahedra=cells, f=values)
    with pytest.raises(AmbiguousError, match="several cells thick") as caught:
        stages.ingest(transforms=["geometry", {"grid": [4, 3]}])
    choice = caught.value.choices[0]
    assert choice.line == "transforms: [geometry, {grid: {shape: [4, 3], slice: {z: middle}}}]"
    stages.ingest(**choice.settings)
    assert simshard.open_dataset(out)["train"][0]["f"][-1, -1] == pytest.approx(61)


def test_a_field_that_only_some_zones_have_gets_a_mask_of_its_own():
    fluid, solid = block([2, 2, 2], name="fluid"), block([2, 2, 2], 1, "solid")
    fluid.point_fields["U"] = np.ones((8, 3))
    made = grid(sample_of(fluid, solid), [4, 2, 2])
    assert made["mask"].all()
    assert made["mask_U"][:, 0, 0].tolist() == [True, True, False, False]
    assert made["U"][:, 0, 0, 0].tolist() == [1, 1, 0, 0]
    assert "mask_f" not in made


def test_a_grid_does_not_join_zones_in_different_units():
    zones = block([2, 2, 2], name="a"), block([2, 2, 2], 1, "b")
    for zone, units in zip(zones, ("Pa", "bar"), strict=True):
        zone.field_remarks["point", "f"] = {"Units": units}
    with pytest.raises(simshard.SampleError, match=r'"f" in different units.*Pa, bar'):
        grid(sample_of(*zones), [4, 2, 2])


@pytest.mark.parametrize(
    "transform",
    [surface, cells_to_points, lambda s: grid(s, [2, 2, 2]), lambda s: point_cloud(s, at="points")],
)
def test_units_and_component_names_survive(transform):
    mesh = block([3, 3, 3])
    mesh.cell_fields["U"] = np.ones((8, 2))
    mesh.field_remarks["cell", "U"] = {"Units": "m/s", "ComponentNames": "r\nz", "Dimensions": "0"}
    sample = sample_of(mesh)
    nodes = dict(walk(sample.data[0]))
    nodes["Base_3_3/Zone/GridCoordinates/CoordinateX"][2].append(text_node("Units", "mm"))
    solution = nodes["Base_3_3/Zone/CellCenterFields"]
    solution[2].append(text_node("DataClass", "Dimensional", "DataClass_t"))

    made = {node[0]: node for _, node in walk(transform(sample).data[0])}
    stated = [text_of(made["U_1"], key) for key in ("Units", "ComponentNames", "Dimensions")]
    assert stated == ["m/s", "z", "0"]
    assert text_of(made["CoordinateX"], "Units") == "mm"
    assert text_of(made["U_1"], "DataClass") == "Dimensional"
    assert not child(made["f"], "DataClass")
    assert not child(nodes["Base_3_3/Zone/CellCenterFields/U_1"], "DataClass")
