"""simshard's reader of VTK's XML files agrees with VTK's where that is right, and else says why."""

import base64
import itertools
import re
import subprocess
import sys
import zlib

import numpy as np
import pytest
from meshes import assert_straight_cells_are_in_cgns_order, read_noting, reference, volumes, zone_of
from vtk_files import CUBE, cube, grid, listing, with_fields, with_points, write
from vtkmodules import vtkCommonCore as core
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk

import simshard
from simshard.codec.blocks import Spool
from simshard.config.sources import ReadOptions
from simshard.model.errors import SampleError
from simshard.model.naming import with_cgns_names
from simshard.model.tree import walk
from simshard.sources.formats.vtk.mesh import parts_of_object
from simshard.sources.formats.vtk.parts import tree_of_parts
from simshard.sources.formats.vtk.reader import read_vtk
from simshard.sources.read import chosen

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
FACES = [[0, 3, 2, 1], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]


def contents(tree):
    return {
        path: None if value is None else (value.dtype, value.shape, value.tobytes("A"))
        for path, (_, value, _, _) in walk(tree)
    }


def assert_read_as_vtk_does(path):
    reader = vtkIOXML.vtkXMLGenericDataObjectReader()
    reader.SetFileName(str(path))
    reader.Update()
    expected = tree_of_parts(list(parts_of_object(reader.GetOutputDataObject(0), "", [])), "", 0.0)
    assert contents(simshard.read_run(path).data[0]) == contents(with_cgns_names(expected))


def filled(data):
    """With arrays of every type and of several widths."""
    random, points, cells = (
        np.random.default_rng(0),
        data.GetNumberOfPoints(),
        data.GetNumberOfCells(),
    )
    on_points = {name: (random.random(points) * 100).astype(name) for name in TYPES}
    on_cells = {f"w{width}": random.normal(size=(cells, width)) for width in (2, 3, 9, 10)}
    with_fields(data, on_points, on_cells, {"loads": random.random((4, 2))})
    data.GetCellData().GetArray("w2").SetComponentName(1, "second")
    names, bits = core.vtkStringArray(), core.vtkBitArray()
    for number in range(points):
        names.InsertNextValue("é" * (number % 3))
        bits.InsertNextValue(number % 3 == 0)
    for name, array in {"names": names, "bits": bits}.items():
        array.SetName(name)
        data.GetPointData().AddArray(array)
    data.GetFieldData().AddArray(names)
    return data


def mixed():
    data, stream = grid(CUBE, (10, [0, 1, 3, 4]), (5, [0, 1, 2])), core.vtkIdList()
    for number in [len(FACES), *(n for face in FACES for n in (len(face), *face))]:
        stream.InsertNextId(number)
    data.InsertNextCell(42, stream)
    data.InsertNextCell(12, 8, list(range(8)))
    data.InsertNextCell(42, stream)
    return data


def surface():
    data = with_points(model.vtkPolyData(), CUBE)
    data.AllocateEstimate(8, 8)
    for kind, size in ((2, 2), (4, 3), (5, 3), (7, 5), (6, 4)):
        data.InsertNextCell(kind, size, list(range(size)))
    return data


def image():
    data = model.vtkImageData()
    data.SetExtent(1, 6, -2, 2, 0, 3)
    data.SetOrigin(1, 2, 3)
    data.SetSpacing(0.5, 0.25, 2)
    data.SetDirectionMatrix(0, 1, 0, -1, 0, 0, 0, 0, 1)
    return data


def rectilinear():
    data = model.vtkRectilinearGrid()
    data.SetDimensions(5, 4, 1)
    for axis, size in zip("XYZ", (5, 4, 1), strict=True):
        getattr(data, f"Set{axis}Coordinates")(numpy_to_vtk(np.arange(size) ** 2.0, deep=True))
    return data


def structured():
    data = model.vtkStructuredGrid()
    data.SetDimensions(4, 3, 2)
    return with_points(data, np.array(list(np.ndindex(2, 3, 4)))[:, ::-1] ** 1.5)


DATASETS = {"vtu": mixed, "vtp": surface, "vti": image, "vtr": rectilinear, "vts": structured}
ENCODINGS = [{"DataMode": 0}] + [
    {
        "DataMode": mode,
        "EncodeAppendedData": encoded,
        "CompressorType": compressor,
        "HeaderType": header,
        "ByteOrder": order,
        "BlockSize": 64,
    }
    for (mode, encoded), compressor, header, order in itertools.product(
        [(1, True), (2, True), (2, False)], range(4), (32, 64), (0, 1)
    )
]


@pytest.mark.parametrize("suffix", DATASETS)
def test_every_encoding_of_every_dataset_is_read_as_vtk_reads_it(tmp_path, suffix):
    for settings in ENCODINGS:
        assert_read_as_vtk_does(
            write(filled(DATASETS[suffix]()), tmp_path / f"a.{suffix}", **settings)
        )


@pytest.mark.parametrize("settings", [ENCODINGS[n] for n in (0, 1, 6, 18, 35)])
def test_arrays_of_many_chunks_are_read_as_vtk_reads_them(tmp_path, settings):
    data = model.vtkImageData()
    data.SetDimensions(40, 40, 20)
    values = np.random.default_rng(0).normal(size=(32_000, 7))
    with_fields(data, {"wide": values, "p": values[:, 0].astype("f4")})
    settings = settings | {"BlockSize": 1000}
    assert_read_as_vtk_does(write(data, tmp_path / "a.vti", **settings))


def in_two_pieces(path):
    texts = []
    for shift in (0, 10):
        data = with_points(DATASETS[path.suffix[1:]](), CUBE + shift)
        with_fields(data, {"x": CUBE + shift}, {"p": np.arange(5.0) + shift})
        texts.append(write(data, path, DataMode=0).read_text())
    second = texts[1][texts[1].index("<Piece") : texts[1].index("</Piece>")]
    path.write_text(texts[0].replace("</Piece>", f"</Piece>{second}</Piece>"))
    return path


def test_each_polyhedron_of_a_vtu_in_pieces_has_the_points_of_its_own_piece(tmp_path):
    """VTK 9.7 gives those of the second piece the points of the first."""
    sample = simshard.read_run(in_two_pieces(tmp_path / "a.vtu"))
    corners = sample["CoordinateX"][sample["PolyhedronFaces/ElementConnectivity"] - 1]
    assert corners.reshape(4, -1).mean(axis=1).tolist() == [0.5, 0.5, 10.5, 10.5]
    assert sample["CellCenterFields/p"].tolist() == [0, 10, 2, 4, 12, 14, 3, 13]
    assert volumes(zone_of(sample)) == pytest.approx([1 / 6] * 2 + [1] * 6)


def test_each_cell_of_a_vtp_in_pieces_keeps_its_value(tmp_path):
    """VTK 9.7 gives some of these cells the values of others."""
    sample = simshard.read_run(in_two_pieces(tmp_path / "a.vtp"))
    # Triangles, with the two of each strip, and then pentagons.
    assert sample["CellCenterFields/p"].tolist() == [2, 12, 4, 4, 14, 14, 3, 13]
    assert sample["EdgeCenterFields/p"].tolist() == [1, 1, 11, 11]


def array(name, text, kind="Float64", form="ascii", **more):
    attributes = " ".join(f'{key}="{value}"' for key, value in more.items())
    return f'<DataArray type="{kind}" Name="{name}" format="{form}" {attributes}>{text}</DataArray>'


def piece(data, points=CUBE[:3], kind=5, cells=None):
    count = len(points)
    nodes = " ".join(map(str, range(count)))
    cells = cells or array("connectivity", nodes, "Int64")
    return (
        f'<Piece NumberOfPoints="{count}" NumberOfCells="1"><PointData>{data}</PointData><Points>'
        f"{array('Points', ' '.join(map(str, np.ravel(points))), NumberOfComponents=3)}</Points>"
        f"<Cells>{cells}{array('offsets', count, 'Int64')}{array('types', kind, 'UInt8')}</Cells>"
        "</Piece>"
    )


def by_hand(folder, *pieces, root="", before="", after=""):
    body = f"<UnstructuredGrid>{''.join(pieces)}</UnstructuredGrid>"
    path = folder / "a.vtu"
    path.write_text(f'{before}<VTKFile type="UnstructuredGrid" {root}>{body}</VTKFile>{after}')
    return path


def encoded(*parts):
    return "".join(base64.b64encode(part).decode() for part in parts)


VALUES, SIZE = np.array([1, 2.5e-101, 3]).tobytes(), (24).to_bytes(4, "little")


@pytest.mark.parametrize(
    "data",
    [
        array("p", "+1.0D0 0.25-100 0.3d+01"),
        array(
            "p", "\r\n\t1\r\n<!-- 7 -->2.5E-101 <InformationKey><Value>9</Value></InformationKey>3"
        ),
        array("p", "<![CDATA[1 2.5e-101 3]]>"),
        array("p", encoded(SIZE, VALUES), form="binary"),
        array("p", encoded((28).to_bytes(4, "little"), VALUES), form="binary"),
        array("p", "1 2.5e-101 3").replace('format="ascii"', ""),
        array("p", "\n ".join(encoded(SIZE + VALUES).rstrip("=")), form="binary"),
    ],
)
def test_values_as_other_writers_spell_them_are_the_same(tmp_path, data):
    path = by_hand(tmp_path, piece(data), before='\n <?xml version="1.0"?>', after="\0" * 1000)
    assert simshard.read_run(path)["p"].tolist() == [1, 2.5e-101, 3]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (piece(array("p", "1 2")), '"p" in a.vtu has 2 values, and should have 3'),
        (piece(array("p", "1 2 3 4", NumberOfComponents=3)), "has 4 values, and should have 9"),
        (piece(array("p", "1 ****** 3")), r"has a word that is no float64.*\*\*\*"),
        (piece(array("p", "1 1e300 3", "Float32")), "no float32: a number is too large"),
        (piece(array("p", "1 2.5 3", "Int32")), "no int32.*2.5"),
        (piece(array("p", "1 2 3", "Real")), 'has the type "Real"'),
        (
            piece(array("p", encoded(SIZE + VALUES), "Float32", "binary")),
            "has 6 values, and should",
        ),
        (piece(array("p", encoded(SIZE + VALUES[:8]), form="binary")), "ends 16 bytes before"),
        (piece(array("p", "1.0 2.0 3.0", form="binary")), "is not base64"),
        (piece(array("p", "", form="appended", offset=0)), "no place in appended data"),
        (piece("", cells=array("connectivity", "0 1 3", "Int64")), "name points 0 to 3"),
        (piece("", cells=array("connectivity", f"0 1 {2**32}", "Int64")), "4,294,967,296, which"),
        (piece("", cells=" "), 'lack the array "connectivity"'),
        (piece("").replace('Points="3"', f'Points="{10**15}"'), "bytes cannot hold"),
        (piece("").replace("</Points>", ""), "not well-formed XML: mismatched tag"),
        (
            piece(array("p", "1 2 3")) + piece(array("p", "1 2 3 4 5 6", NumberOfComponents=2)),
            'give "p" different numbers of components',
        ),
    ],
)
def test_a_wrong_file_is_refused_with_its_true_cause(tmp_path, body, message):
    with pytest.raises(SampleError, match=message) as caught:
        simshard.read_run(by_hand(tmp_path, body))
    assert "cut short" not in str(caught.value)


def test_a_compressed_block_that_is_damaged_or_too_long_is_refused(tmp_path):
    whole = zlib.compress(VALUES)
    for block in (whole[:-1] + b"?", zlib.compress(VALUES * 2)):
        header = np.array([1, 24, 0, len(block)], "<u4").tobytes()
        data = piece(array("p", encoded(header, block), form="binary"))
        with pytest.raises(SampleError, match=r'"p" in a\.vtu .*compressed'):
            simshard.read_run(by_hand(tmp_path, data, root='compressor="vtkZLibDataCompressor"'))


def test_numbers_in_fixed_columns_need_no_space_before_a_minus(tmp_path):
    path = by_hand(tmp_path, piece(array("p", "1.0E+00-0.25-100-2.0")), root='version=""')
    assert simshard.read_run(path)["p"].tolist() == [1, -2.5e-101, -2]


def test_the_ghost_levels_of_an_old_file_are_ghosts(tmp_path):
    data = grid(CUBE, (5, [0, 1, 2]), (5, [0, 2, 3]))
    with_fields(data, cells={"vtkGhostLevels": np.array([0, 2], "u1"), "p": [5.0, 6.0]})
    path = write(data, tmp_path / "a.vtu", DataMode=0)
    path.write_text(re.sub('(<VTKFile[^>]*version=)"[^"]*"', r'\1"0.1"', path.read_text()))
    assert simshard.read_run(path)["p"].tolist() == [5]
    assert_read_as_vtk_does(path)


def test_two_arrays_of_one_name_are_both_kept(tmp_path):
    sample, notes = read_noting(by_hand(tmp_path, piece(array("u", "1 2 3") + array("u", "4 5 6"))))
    assert (sample["u"].tolist(), sample["u~2"].tolist()) == ([1, 2, 3], [4, 5, 6])
    assert 'several arrays called "u"' in notes


def test_polyhedra_in_the_layout_before_version_2_3_are_read(tmp_path):
    stream = " ".join(map(str, [6, *(n for face in FACES for n in (4, *face))]))
    cells = array("connectivity", "0 1 2 3 4 5 6 7", "Int64") + array("faces", stream, "Int64")
    path = by_hand(tmp_path, piece("", CUBE, 42, cells + array("faceoffsets", 31, "Int64")))
    assert volumes(zone_of(simshard.read_run(path))) == pytest.approx([1])
    assert_read_as_vtk_does(path)
    path.write_text(path.read_text().replace(">6 4 0", ">5 4 0"))
    with pytest.raises(SampleError, match="do not fit together"):
        simshard.read_run(path)


@pytest.mark.parametrize("version", ["0.1", "2.0", "2.1", "2.2"])
def test_a_lagrange_hexahedron_is_numbered_by_the_version_of_its_file(tmp_path, version):
    order = [*range(12), *range(16, 20), *range(12, 16), 24, 22, 21, 23, 20, 25, 26]
    if version < "2.1":
        order[18], order[19] = order[19], order[18]
    body = piece("", reference("HEXA_27")[order], 72)
    path = by_hand(tmp_path, body, root=f'version="{version}"')
    assert_straight_cells_are_in_cgns_order(zone_of(simshard.read_run(path)))
    assert_read_as_vtk_does(path)


def test_pieces_of_a_grid_that_leave_a_gap_are_refused(tmp_path):
    items = ""
    for number, (first, last) in enumerate([(0, 1), (3, 4)]):
        data = model.vtkImageData()
        data.SetExtent(first, last, 0, 1, 0, 0)
        write(with_fields(data, {"p": np.arange(4.0)}), tmp_path / f"part{number}.vti")
        items += f'<Piece Source="part{number}.vti"/>'
    path = listing(tmp_path / "a.pvti", "PImageData", items)
    path.write_text(
        path.read_text().replace("<PImageData", '<PImageData WholeExtent="0 4 0 1 0 0"')
    )
    with pytest.raises(SampleError, match="leave a gap"):
        simshard.read_run(path)


def test_an_array_that_is_left_out_is_not_read(tmp_path):
    data = array("p", "1 2 3") + array("U", "unreadable", NumberOfComponents=3)
    options = ReadOptions(fields={"include": ["p"]}, float32=True)
    sample = chosen(read_vtk(by_hand(tmp_path, piece(data)), []), options, []).load(Spool())
    assert sample["p"].dtype == np.float32


def test_xml_files_are_read_without_the_vtk_library(tmp_path):
    path = write(cube(7.0), tmp_path / "a.vtu")
    script = "import sys, simshard; sys.modules['vtkmodules'] = None; "
    script += "print(simshard.read_run(sys.argv[1])['p'])"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "[7.]\n"
