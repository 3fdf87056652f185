"""XDMF, as meshio writes it and as the format's description and other solvers do."""

import h5py
import meshio
import numpy as np
import pytest
from meshes import (
    assert_straight_cells_are_in_cgns_order,
    elements_of,
    points_of,
    read_noting,
    reference,
    volumes,
    zone_of,
    zones,
)

import simshard
from simshard.model.tree import as_text

CUBE = reference("HEXA_8")


def item(values, kind="Float"):
    shape = " ".join(map(str, np.shape(values)))
    text = " ".join(map(str, np.ravel(values)))
    return f'<DataItem Dimensions="{shape}" NumberType="{kind}" Format="XML">{text}</DataItem>'


GEOMETRY = f'<Geometry GeometryType="XYZ">{item(CUBE)}</Geometry>'
MESH = f'{GEOMETRY}<Topology TopologyType="Hexahedron">{item([range(8)], "Int")}</Topology>'


def field(name, data, centre="Node"):
    return f'<Attribute Name="{name}" Center="{centre}">{data}</Attribute>'


def write(folder, domain, start=""):
    (folder / "a.xmf").write_text(f"{start}<Xdmf><Domain>{domain}</Domain></Xdmf>")
    return folder / "a.xmf"


@pytest.mark.parametrize("form", ["HDF", "XML", "Binary"])
def test_a_series_on_a_mixed_mesh_that_meshio_wrote(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    points = np.concatenate([CUBE, [(0.5, 0.5, 2)]])
    cells = [("pyramid", [[4, 5, 6, 7, 8]]), ("tetra", [[0, 3, 1, 4]]), ("hexahedron", [range(8)])]
    with meshio.xdmf.TimeSeriesWriter("a.xdmf", data_format=form) as writer:
        writer.write_points_cells(points, [(kind, np.array(nodes)) for kind, nodes in cells])
        for time in (0.1, 0.2):
            ids = [np.array([n], "i4") for n in range(3)]
            writer.write_data(time, {"U": points * time}, {"id": ids})
    sample = simshard.read_run(tmp_path)
    assert sample.times == [0.1, 0.2]
    assert volumes(zone_of(sample)) == pytest.approx([1 / 3, 1 / 6, 1])
    assert np.array_equal(sample["U_2", 0.2], points[:, 2] * 0.2)
    assert (sample["id", 0.2].tolist(), sample["id"].dtype) == ([0, 1, 2], "i4")


def test_a_quadratic_hexahedron_a_polyhedron_and_a_polygon_in_one_topology(tmp_path):
    in_vtks_order = [*range(12), *range(16, 20), *range(12, 16)]
    faces = [[3, 0, 3, 1], [3, 0, 1, 4], [3, 1, 3, 4], [3, 3, 0, 4]]
    stream = [3, 5, 0, 8, 1, 2, 3, 48, *in_vtks_order, 16, 4, *np.ravel(faces)]
    mesh = f"<Geometry>{item(reference('HEXA_20'))}</Geometry>"
    mesh += f'<Topology Type="Mixed">{item(stream, "Int")}</Topology>'
    sample = simshard.read_run(
        write(tmp_path, f"<Grid>{mesh}{field('id', item([0, 1, 2]), 'Cell')}</Grid>")
    )
    assert_straight_cells_are_in_cgns_order(zone_of(sample))
    assert volumes(zone_of(sample)) == pytest.approx([1, 1 / 6])
    assert elements_of(zone_of(sample))[3][1].tolist() == [1, 9, 2, 3, 4]
    assert (sample["CellCenterFields/id"].tolist(), sample["FaceCenterFields/id"]) == ([1, 2], [0])


def test_hyperslabs_entities_references_and_joined_components(tmp_path):
    with h5py.File(tmp_path / "heavy.h5", "w") as file:
        file["p"] = np.arange(48, dtype=">f4").reshape(3, 16)

    def slab(step):
        source = '<DataItem Reference="XML">/Xdmf/Domain/DataItem[@Name="p"]</DataItem>'
        part = item([[step, 1], [1, 2], [1, 8]], "Int")
        return f'<DataItem ItemType="HyperSlab">{part}{source}</DataItem>'

    vector = f'<DataItem ItemType="Function" Function="JOIN($0 , $1)">{slab(0)}{slab(2)}</DataItem>'
    steps = "".join(
        f"<Grid>{MESH}{field('p', slab(n))}{field('U', vector)}</Grid>" for n in range(3)
    )
    clock = f'<Time TimeType="HyperSlab">{item([1, 0.5, 3])}</Time>'
    path = write(
        tmp_path,
        '<DataItem Name="p" Format="HDF" Dimensions="3 16">&heavy;:/p</DataItem>'
        f'<Grid GridType="Collection" CollectionType="Temporal">{clock}{steps}</Grid>',
        '<!DOCTYPE Xdmf SYSTEM "Xdmf.dtd" [<!ENTITY heavy "/gone/heavy.h5">]>',
    )
    sample = simshard.read_run(path)
    assert sample.times == [1, 1.5, 2]
    assert (sample["p", 1.5].tolist(), sample["p"].dtype) == (list(range(17, 32, 2)), "f4")
    assert np.array_equal(sample["U_1"], sample["p", 2])


@pytest.mark.parametrize(
    ("topology", "geometry"),
    [
        ("3DCoRectMesh", f'"ORIGIN_DXDYDZ">{item([0, 0, 1])}{item([3, 2, 0.5])}'),
        ("3DRectMesh", f'"VXVYVZ">{item([1, 1.5, 2, 2.5])}{item([0, 2, 4])}{item([0, 3])}'),
    ],
)
def test_a_structured_grid_goes_from_its_slowest_axis_to_its_fastest(tmp_path, topology, geometry):
    x = np.broadcast_to([1, 1.5, 2, 2.5], (2, 3, 4))
    mesh = f'<Topology Type="{topology}" Dimensions="2 3 4"/><Geometry Type={geometry}</Geometry>'
    sample = simshard.read_run(write(tmp_path, f"<Grid>{mesh}{field('x', item(x))}</Grid>"))
    assert np.array_equal(sample["x"], points_of(zone_of(sample))[:, 0])
    assert volumes(zone_of(sample)) == pytest.approx([3] * 6)


def test_a_collection_for_each_field_over_one_mesh_is_one_zone(tmp_path):
    mesh = "<xi:include xpointer=\"xpointer(/Xdmf/Domain/Grid[@GridType='Uniform'][1]/*)\"/>"
    series = "".join(
        '<Grid GridType="Collection" CollectionType="Temporal">'
        + "".join(
            f'<Grid>{mesh}<Time Value="{t}"/>{field(name, item([t] * 8))}</Grid>' for t in (1, 2)
        )
        + "</Grid>"
        for name in "uv"
    )
    sample = simshard.read_run(write(tmp_path, f'{series}<Grid GridType="Uniform">{MESH}</Grid>'))
    assert list(zones(sample)) == ["Base_3_3/Zone"]
    assert (sample["u", 1][0], sample["v", 2][0]) == (1, 2)


def test_blocks_sets_and_what_is_not_carried(tmp_path):
    computed = f'<DataItem ItemType="Function" Function="2*$0">{item([1] * 8)}</DataItem>'
    extras = field("twice", computed) + field("flux", item([1] * 6), "Face")
    tag = f'<Set Name="top" SetType="Node">{item([4, 5], "Int")}{field("load", item([1, 2]))}</Set>'
    blocks = "".join(
        f'<Grid Name="{n}">{MESH}{field("p", item([0.1] * 8))}{extras}{tag}</Grid>' for n in "ab"
    )
    sample, warned = read_noting(write(tmp_path, f'<Grid GridType="Tree">{blocks}</Grid>'))
    assert (sample["b/VertexFields/p"][0], sample["a/top/load"].tolist()) == (0.1, [1, 2])
    assert '"twice" is not carried: it is computed' in warned
    assert '"flux" is not carried' in warned


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("start", "inside", "message"),
    [
        (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]>', "&e12;", "would expand too far"),
        (f'<!DOCTYPE a [<!ENTITY e "{"a" * 3000}">]>', "&e;" * 9000, "would expand too far"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "http://127.0.0.1:9/">]>', "&e;", "external entity"),
        ("", '<xi:include href="http://127.0.0.1:9/a.xmf"/>', "only local files"),
        (
            "",
            field("p", '<DataItem Format="HDF">http://127.0.0.1:9/a.h5:/p</DataItem>'),
            "only local",
        ),
        (
            "",
            field("p", '<DataItem Format="HDF">gone.h5:/p</DataItem>'),
            "gone.h5, which is not there",
        ),
        ("", '<xi:include xpointer="element(/1/1/1)"/>', "include each other"),
        ("", '<xi:include xpointer="element(/1/1/1/3)"/>', "go in a circle"),
        ("", field("p", item([1, 2, 3])), '"p" has 3 values for 8 points'),
        ("", "<Attribute", "is not well-formed XML"),
        ("", "<a>" * 200, "nested more than 100 deep"),
    ],
    ids=range(11),
)
def test_a_file_that_reaches_out_or_makes_no_sense_is_refused(tmp_path, start, inside, message):
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(write(tmp_path, f"<Grid>{MESH}{inside}</Grid>", start))


def test_information_is_kept_unless_it_has_a_timestamp_or_arrays(tmp_path):
    units = field("p", f'<Information Name="Units" Value="Pa"/>{item(range(8))}')
    own = '<Information Name="Mesh">fine<Information Name="Level" Value="3"/></Information>'
    own += f'<Information Name="Table">{item([1, 2])}</Information>'
    outer = '<Information Name="Solver" Value="6.4"/>'
    outer += '<Information Name="Written" Value="2024-05-01T10:00:00"/>'
    sample, warned = read_noting(write(tmp_path, f"{outer}<Grid>{own}{MESH}{units}</Grid>"))
    lines = ["Solver: 6.4", "Mesh: fine", "Mesh/Level: 3", "p/Units: Pa"]
    assert as_text(sample["Information"]).splitlines() == lines
    assert '"Written" is not carried' in warned
    assert '"Table" are not carried' in warned


@pytest.mark.parametrize(
    ("settings", "nodes"),
    [
        ('Type="Mixed" BaseOffset="1"', [5, 1, 2, 3, 4]),
        ('Type="Quadrilateral" Order="0 1 3 2"', [0, 1, 3, 2]),
    ],
)
def test_a_topology_may_count_from_one_or_have_its_own_order(tmp_path, settings, nodes):
    mesh = f"{GEOMETRY}<Topology {settings}>{item(nodes, 'Int')}</Topology>"
    zone = zone_of(simshard.read_run(write(tmp_path, f"<Grid>{mesh}</Grid>")))
    assert elements_of(zone)[1][1].tolist() == [1, 2, 3, 4]


def test_a_scalar_with_more_values_than_it_declares_is_no_vector(tmp_path):
    data = item(range(16)).replace('Dimensions="16"', 'Dimensions="8"')
    with pytest.raises(simshard.SimshardError, match=r'"p" has 16 values for the shape \[8\]'):
        simshard.read_run(write(tmp_path, f"<Grid>{MESH}{field('p', data)}</Grid>"))


def test_two_attributes_of_one_name_are_both_kept(tmp_path):
    fields = field("p", item([1] * 8)) + field("p", item([2] * 8))
    sample, warned = read_noting(write(tmp_path, f"<Grid>{MESH}{fields}</Grid>"))
    assert (sample["p"][0], sample["p~2"][0], '"p" again' in warned) == (1, 2, True)


def test_the_format_may_be_spelt_hdf5_and_text_may_have_the_exponents_of_fortran(tmp_path):
    with h5py.File(tmp_path / "heavy.h5", "w") as file:
        file["p"] = np.arange(8.0)
    heavy = field("p", '<DataItem Dimensions="8" Format="HDF5">heavy.h5:/p</DataItem>')
    write(tmp_path, f"<Grid>{MESH}{heavy}{field('q', item(['0.25-100', '1D0'] * 4))}</Grid>")
    sample = simshard.read_run(tmp_path)
    assert (sample["p"].tolist(), sample["q"].tolist()) == (list(range(8)), [2.5e-101, 1] * 4)
