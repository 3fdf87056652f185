"""Tecplot ASCII files, in the spellings that the format allows."""

import numpy as np
import pytest
from meshes import points_of, read_noting, volumes, zone_of, zones
from samples import assert_same

import simshard
from simshard.model.errors import AmbiguousError, SampleError

HEADER = 'TITLE = "flow"\nVARIABLES = "X", "Y", "p"\n'
TRIANGLE = "N=3, E=1, DATAPACKING=BLOCK, ZONETYPE=FETRIANGLE"
POINTS = "0 1 0\n0 0 1\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.dat").write_text(text, "utf-8")
        return simshard.read_run(tmp_path / "a.dat")

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "ZONE N=3, E=1, F=FEPOINT, ET=TRIANGLE\n0 0 7\n1 0 7\n0 1 25\n1 2 3\n",
        HEADER + "ZONE N=3 E=1 ZONETYPE=FETriangle\n0 0 7\n1 0 7\n0 1 25\n1 2 3\n",
        HEADER + f"ZONE {TRIANGLE}\n0, 1, 3*0, 1, # y\n# a remark\n\n2*7 0.25D+2\n1 2 3\n",
        '\ufeff# by hand\r\nvariables = "x [m]"\r\n"CoordinateY"\r\n"p"\r\nzone t="a, b=c"\r\n'
        f" Nodes=3, Elements=1, ZoneType=FETRIANGLE\r\n DataPacking=Block\r\n"
        f"{POINTS}7 7 25\r\n1 2 3\r\n",
        'TITLE="a" VARIABLES=X Y p ZONE N=\n3, E=1 F=FEBLOCK ET=TRIANGLE DT=(3*SINGLE)\n'
        f"{POINTS}7 7 25\n1 2 3\n",
        f"VARIABLES=X Y q p\nZONE {TRIANGLE} PASSIVEVARLIST=[3]\n{POINTS}7 7 25\n1 2 3\n",
    ],
)
def test_every_spelling_gives_the_same_sample(read, text):
    plain = read(HEADER + f"ZONE {TRIANGLE}\n{POINTS}7 7 25\n1 2 3\n")
    assert (plain["p"].tolist(), plain["p"].dtype) == ([7, 7, 25], np.float32)
    assert points_of(zone_of(plain)).tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert_same(plain, read(text))


def test_solution_times_are_steps_that_may_share_a_mesh(read):
    text = HEADER + 'DATASETAUXDATA Mach="0.3"\n'
    text += (
        f'ZONE T="t=1" STRANDID=1 SOLUTIONTIME=1 {TRIANGLE}\nAUXDATA Cd="5"\n{POINTS}1 2 3\n1 2 3\n'
    )
    text += f'ZONE T="probe" I=2 F=POINT DT=(SINGLE SINGLE DOUBLE)\n0 0 {1 / 3}\n1 1 0\n'
    for time, shares in (
        (2, "VARSHARELIST=([1-2]=1) CONNECTIVITYSHAREZONE=1"),
        (3, "D=(1,2,FECONNECT)"),
    ):
        text += f'ZONE T="t={time}" STRANDID=1 SOLUTIONTIME={time} {TRIANGLE} {shares}\n3*{time}\n'
    sample = read(text)
    assert sample.times == [1, 2, 3]
    assert set(zones(sample)) == set(zones(sample, 1)) == {"Base_1_3/probe", "Base_2_3/t=1"}
    assert sample["t=1/VertexFields/p", 3].tolist() == [3, 3, 3]
    assert sample["t=1/GridCoordinates/CoordinateY", 3].tolist() == [0, 0, 1]
    assert sample["probe/VertexFields/p", 3][0] == 1 / 3
    assert (sample["Mach"].item(), sample["t=1_Cd"].item()) == (0.3, 5)


@pytest.mark.parametrize(
    "where",
    [
        "[3-4]=CELLCENTERED",
        "[1,2]=NODAL,3=CELLCENTERED, 4=CellCentered",
        "NODAL NODAL CELLCENTERED CELLCENTERED",
    ],
)
def test_an_ordered_zone_has_its_cell_centred_values(read, where):
    header = f"VARIABLES=X Y p q\nZONE I=3 J=2 DATAPACKING=BLOCK VARLOCATION=({where})\n"
    sample = read(header + "0 1 2 0 1 2\n0 0 0 1 1 1\n7 8\n9 10\n")
    assert (sample["CellCenterFields/p"].tolist(), sample["q"].tolist()) == ([7, 8], [9, 10])
    assert sample["GridShape"].tolist() == [3, 2, 1]


@pytest.mark.parametrize("first_edge", ["1 2", "2 1"])
def test_polygons_are_the_rings_of_their_edges(read, first_edge):
    header = "VARIABLES=X Y\nZONE ZONETYPE=FEPOLYGON NODES=6 ELEMENTS=2 FACES=7\n"
    text = f"{header}0 2 2 1 0 3\n0 0 1 2 1 0\n3 4\n2 6\n5 1\n3 2\n{first_edge}\n4 5\n6 3\n"
    sample = read(text + "1 2 1 2 1 1 2\n0 0 0 1 0 0 0\n")
    assert sample["Elements_NGON_n/ElementConnectivity"].tolist() == [3, 4, 5, 1, 2]
    assert sample["Elements_TRI_3/ElementConnectivity"].tolist() == [2, 6, 3]
    with pytest.raises(SampleError, match="faces that do not fit"):
        read(text + "1 2 1 2 2 1 1\n0 0 0 1 0 0 0\n")


def test_polyhedra_have_their_faces_turned_outwards(read):
    header = "VARIABLES=X Y Z\nZONE ZONETYPE=FEPOLYHEDRON "
    header += "NODES=5 ELEMENTS=2 FACES=7 TOTALNUMFACENODES=21\n"
    points = "0 1 0 0 0\n0 0 1 0 0\n0 0 0 1 -2\n"
    faces = "7*3\n1 3 2\n1 2 4\n2 3 4\n3 1 4\n2 1 5\n3 2 5\n1 3 5\n4*1 3*2\n2 6*0\n"
    assert volumes(zone_of(read(header + points + faces))) == pytest.approx([1 / 6, 1 / 3])


@pytest.mark.parametrize("value", [4500000.125, 1e300, 1e-60])
def test_without_a_stated_type_no_digit_is_lost(read, value):
    assert read(HEADER + f"ZONE I=2 F=POINT\n0 0 {value}\n1 0 1\n")["p"].tolist() == [value, 1]


def test_what_is_left_out_is_said(tmp_path):
    (tmp_path / "a.tec").write_text(HEADER + 'TEXT X=1 T="label"\nZONE I=2 F=POINT\n0 0 1\n1 0 1')
    assert "Not carried from Tecplot: its TEXT" in read_noting(tmp_path)[1]


def test_a_last_number_that_may_be_cut_is_refused(read):
    text = HEADER + "ZONE I=2 F=POINT\n0.00 0.00 1.25\n1.00 0.00 1.75"
    assert read(text)["p"].tolist() == [1.25, 1.75]
    with pytest.raises(simshard.SampleError, match="may be cut short"):
        read(text[:-1])
    assert read(HEADER + f"ZONE {TRIANGLE}\n{POINTS}7.0 7.0 2.0\n1 2 3")["p"].tolist() == [7, 7, 2]


def test_a_variable_that_may_be_a_coordinate_must_be_declared(stages, runs):
    (runs / "a.tec").write_text('VARIABLES="x" "T" "Y(OH)"\nZONE I=2 F=POINT\n0 0 3\n1 0 4\n')
    with pytest.raises(AmbiguousError) as refusal:
        stages.ingest()
    for choice, y, has_field in zip(refusal.value.choices, (0, 4), (True, False), strict=True):
        stages.ingest(reread=True, replace=["a"] if y else [], **choice.settings)
        (sample,) = simshard.open_dataset(stages.out)["train"]
        assert (sample["CoordinateY"].max(), "Y(OH)" in sample) == (y, has_field)


def test_a_static_zone_is_at_every_time_and_a_strand_may_have_several_zones(read):
    zones_ = [("'the wall'", 0, 0), ("a1", 1, 1), ("b1", 1, 1), ("a2", 1, 2), ("b2", 1, 2)]
    line = "ZONE T={} STRANDID={} SOLUTIONTIME={} I=2 F=POINT\n0 0 1\n1 0 1\n"
    sample = read(HEADER + "".join(line.format(*each) for each in zones_))
    assert sample.times == [1, 2]
    assert [zone[0] for zone in zones(sample, 2).values()] == ["the wall", "a1", "b1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"ZONE {TRIANGLE}\n{POINTS}1 2 3\n1 2", "has 11 numbers, and should have 12"),
        (f"ZONE {TRIANGLE}\n{POINTS}1 ***** 3\n1 2 3", "a word that is no number"),
        (f"ZONE {TRIANGLE}\n{POINTS}1 2 3\n1 2 4", "name points 0 to 3"),
        (f"ZONE {TRIANGLE}\n{10**12}*0", "repeated more often"),
        ("ZONE ZONETYPE=FEMIXED\n", "FEMIXED, which is not read"),
        ("ZONE I=1 F=POINT DT=(FLOAT)\n0 0 0\n", "DT FLOAT, which is no type"),
        (f"ZONE {TRIANGLE} VARSHARELIST=([1]=1)\n", "does not come before it"),
        ("ZONE I=1 F=POINT DT=(SINGLE SINGLE BYTE)\n0 0 300", "300, which its DT cannot hold"),
        ("", "has no ZONE or numbers"),
    ],
)
def test_a_zone_that_makes_no_sense_is_refused(read, text, message):
    with pytest.raises(SampleError, match=message):
        read(HEADER + text)
