"""Tecplot's older and looser forms are read as they are meant, or refused."""

import numpy as np
import pytest
from meshes import points_of, read_noting, zone_of, zones
from samples import assert_same

import simshard
from simshard.model.errors import AmbiguousError, SampleError

HEADER = 'VARIABLES = "X", "Y", "p"\n'
SQUARE = "0 0 1\n1 0 2\n1 1 3\n0 1 4\n"
GRID = "FILETYPE=GRID\nVARIABLES=X Y\nZONE N=3 E=1 F=FEPOINT ET=TRIANGLE\n0 0\n{} 0\n0 1\n1 2 3\n"
SOLUTION = "FILETYPE = SOLUTION\nVARIABLES=p\nZONE N=3 E=1 F=FEPOINT SOLUTIONTIME={0}\n3*{0}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.dat").write_text(text)
        return simshard.read_run(tmp_path / "a.dat", **options)

    return read


def lines(*headers, shift=0):
    """Return a file with a zone of two points for each header, whose `p` is its number."""
    zone = "ZONE {} I=2 F=POINT\n{x} 0 {n}\n9 0 {n}\n"
    return HEADER + "".join(zone.format(h, n=n, x=n * shift) for n, h in enumerate(headers))


def titled(*titles, **options):
    return lines(*(f'T="{title}"' for title in titles), **options)


def series(sample):
    return {time: sample["p", time][0] for time in sample.times}


def names(sample, time=None):
    return [zone[0] for zone in zones(sample, time).values()]


@pytest.mark.parametrize(
    "start",
    [
        HEADER + "ZONE, I=4, J=1, F=FEPOINT\n",
        HEADER + "ZONE N=4, E=1, F=FEPOINT\n",
        HEADER + "ZONE N=4 F=FEPOINT ET=QUAD\n",
        HEADER + "ZONE N=   4E=   1F=FEPOINT\n",
        HEADER + "ZONE N=4.000000 E=1 F=FEQUADRILATERAL\n",
        "VARIABLES = \\\nX,Y,p\nZONE N=4 E=1 F=FEPOINT\n",
        'VARIABLES=X, Y, p, DATASETAUXDATA a="" DATASETAUXDATA b="" ZONE N=4, E=1, F=FEPOINT\n',
        "# a long comment\n" * 5000 + HEADER + "ZONE N=4 E=1 F=FEPOINT\n",
        'TITLE="a"\n' + "# x = 1\n" * 900 + "VARIABLES=X Y p # in Pa\nZONE N=4 E=1 F=FEPOINT\n",
    ],
    ids=range(9),
)
def test_older_headers_give_the_same_cells(read, start):
    plain = read(
        HEADER + f"ZONE N=4 E=1 DATAPACKING=POINT ZONETYPE=FEQUADRILATERAL\n{SQUARE}1 2 3 4"
    )
    assert_same(plain, read(f"{start}{SQUARE}1 2 3 4\n"))


def test_without_et_a_line_of_three_points_is_a_triangle(read):
    sample = read(HEADER + f"ZONE I=4 J=2 F=FEPOINT\n{SQUARE}1 2 3\n1 3 4\n")
    assert sample["Elements_TRI_3/ElementConnectivity"].tolist() == [1, 2, 3, 1, 3, 4]


def test_numbers_before_the_first_zone_line_are_a_zone(read):
    sample = read(HEADER + SQUARE + 'ZONE T="b"\n0 0 7\n')
    assert sample["Zone_1/VertexFields/p"].tolist() == [1, 2, 3, 4]
    assert sample["b/VertexFields/p"].tolist() == [7]


@pytest.mark.parametrize("shape", [(3, 1), (2, 2), (3, 2), (6, 5), (40, 1)])
def test_blocks_in_lines_as_long_as_a_point_are_never_read_as_points(read, shape):
    x, y = (own.ravel() for own in np.meshgrid(*map(np.arange, shape)))
    columns, header = np.array([x, y + x, 100 + x * y]), HEADER + "ZONE I={} J={}\n".format(*shape)

    def text(rows):
        return header + "".join(f"{a} {b} {c}\n" for a, b, c in rows)

    assert read(text(columns.T))["p"].tolist() == columns[2].tolist()
    with pytest.raises(AmbiguousError, match="has no DATAPACKING") as refusal:
        read(blocks := text(columns.reshape(-1, 3)))
    assert read(blocks, **refusal.value.choices[1].settings)["p"].tolist() == columns[2].tolist()


def test_blocks_of_a_cloud_are_never_read_as_points(read):
    columns = np.random.default_rng(0).random((3, 60)) + np.array([[0], [0], [300]])
    text = "".join(f"{a} {b} {c}\n" for a, b, c in columns.reshape(-1, 3))
    with pytest.raises(AmbiguousError, match="has no DATAPACKING"):
        read(f"{HEADER}ZONE I=60\n{text}")


@pytest.mark.parametrize(
    ("by_point", "width"), [(True, 2), (False, 1), (False, 4), (False, 5), (False, 20)]
)
def test_a_packing_that_the_lines_and_values_show_needs_no_setting(read, by_point, width):
    x, y = (own.ravel() for own in np.meshgrid(np.arange(5), np.arange(4)))
    columns = np.array([x, y, 100 + x * y])
    parts = (np.split(row, range(width, len(row), width)) for row in (columns, columns.T)[by_point])
    text = "".join(" ".join(map(str, line)) + "\n" for part in parts for line in part)
    assert read(f"{HEADER}ZONE I=5 J=4\n{text}")["p"].tolist() == columns[2].tolist()


def test_empty_zones_and_face_neighbours_are_passed_over(read):
    zone = f'ZONE T="a" N=4 E=1 F=FEPOINT ET=QUAD FACENEIGHBORCONNECTIONS=1\n{SQUARE}1 2 3 4\n'
    with pytest.warns(UserWarning, match="which faces are neighbours"):
        sample = read(HEADER + zone + "1 1 1\nZONE N=0 E=0 F=FEPOINT ET=QUAD\n")
    assert (names(sample), sample["p"].tolist()) == (["a"], [1, 2, 3, 4])


def test_without_variables_the_columns_are_numbered(read):
    with pytest.raises(AmbiguousError, match="V1, V2, V3") as refusal:
        read(text := f"ZONE I=2, J=2, F=POINT\n{SQUARE}")
    assert read(text, **refusal.value.choices[0].settings)["V3"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("header", ["", 'T="T={}"', 'T="Frame {}"'])
def test_a_mesh_that_is_written_again_is_steps_or_parts_as_declared(read, header):
    text = HEADER + "".join(f"ZONE {header.format(n)} I=2 J=2 F=POINT\n{SQUARE}" for n in (0, 1))
    with pytest.raises(AmbiguousError, match="have the same points") as refusal:
        read(text)
    steps, parts = (read(text, **choice.settings) for choice in refusal.value.choices)
    assert (steps.times, len(zones(parts))) == ([0, 1], 2)


@pytest.mark.parametrize(
    ("variables", "axes"),
    [
        ("x r T", [0, 1]),
        ('"r [mm]" "z [mm]" T', [0, 2]),
        ("xc yc T", [0, 1]),
        ("x1 x2 T", [0, 1]),
        ('"X(-)" "Y(-)" T', [0, 1]),
        ('x "y (m)" "Y(OH)"', [0, 1]),
    ],
)
def test_coordinates_may_have_other_names(read, variables, axes):
    sample = read(f"VARIABLES={variables}\nZONE N=4 E=1 F=FEPOINT\n{SQUARE}1 2 3 4\n")
    assert points_of(zone_of(sample))[:, axes].tolist() == [[0, 0], [1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("second", "size"), [("Y(OH)", "I=4"), ("Y", "I=4"), ("depth", "I=2 J=2"), ("t", "I=2 J=2")]
)
def test_a_variable_that_may_be_a_field_or_a_coordinate_is_asked_about(read, second, size):
    text = f'VARIABLES="x" "{second}" "p"\nZONE {size} F=POINT\n{SQUARE}'
    with pytest.raises(AmbiguousError) as refusal:
        read(text)
    field, coordinate = (read(text, **choice.settings) for choice in refusal.value.choices)
    assert field[second].tolist() == coordinate["CoordinateY"].tolist() == [0, 0, 1, 1]


def test_a_file_without_a_named_coordinate_is_read_once_they_are_declared(read):
    text = f"VARIABLES=lon lat p\nZONE I=2 J=2 F=POINT\n{SQUARE}"
    with pytest.raises(AmbiguousError) as refusal:
        read(text)
    (choice,) = refusal.value.choices
    assert read(text, **choice.settings)["CoordinateY"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "title", ["{}s", " t = {} ", "Time={}[sec]", "time-{}", "TIME: {}D+00", "Time Step {}"]
)
def test_times_in_titles_are_steps(read, title):
    assert series(read(titled(title.format(2), title.format(25)))) == {2: 0, 25: 1}


def test_what_else_a_title_says_names_the_zone_at_every_time(read):
    sample = read(titled("wall", "a, t=1", "a, t=2", "b, t=1", "b, t=2", shift=1))
    assert names(sample, 1) == names(sample, 2) == ["wall", "a", "b"]
    assert sample["b/VertexFields/p", 2][0] == 4


def test_the_title_of_a_file_may_be_its_time(read):
    assert read('TITLE=" 2.5E+00 [y]"\n' + lines("")).times == [2.5]


@pytest.mark.parametrize("title", ["T={}", "block {}", "dt={}", "time {}:30:00", "{}"])
def test_other_numbers_in_titles_leave_the_zones_in_one_step(read, title):
    sample = read(titled(title.format(1), title.format(2), shift=1))
    assert (sample.times, len(zones(sample))) == ([0], 2)


def test_bare_numbers_on_one_mesh_are_times_only_if_declared(read):
    with pytest.raises(AmbiguousError, match="numbers for titles") as refusal:
        read(text := titled("0.5", "1.5"))
    steps, parts = (read(text, **choice.settings) for choice in refusal.value.choices)
    assert (series(steps), names(parts)) == ({0.5: 0, 1.5: 1}, ["0.5", "1.5"])
    assert series(read(lines("", ""), series="numbered")) == {0: 0, 1: 1}


@pytest.mark.parametrize("strand", ["", "STRANDID=1"])
def test_steps_that_share_a_time_are_never_merged(read, tmp_path, strand):
    def text(*times):
        return lines(*(f"{strand} SOLUTIONTIME={time}" for time in times))

    with pytest.raises(AmbiguousError, match="in a row at t=1"):
        read(text(0, 1, 1))
    assert series(read(text(0, 1, 1), series="numbered")) == {0: 0, 1: 1, 2: 2}
    (tmp_path / "a.dat").write_text(text(1, 2, 3, 2, 3, 4))
    sample, notes = read_noting(tmp_path / "a.dat")
    assert series(sample) == {1: 0, 2: 3, 3: 4, 4: 5}
    assert "Only the last of each is kept" in notes


def test_like_blocks_at_one_time_are_not_repeats(read):
    sample = read(lines(*(f"STRANDID=1 SOLUTIONTIME={t}" for t in (1, 1, 2, 2, 2)), shift=1))
    assert [len(zones(sample, time)) for time in sample.times] == [2, 3]


def test_solution_files_are_steps_on_their_grid_file(tmp_path):
    (tmp_path / "mesh.dat").write_text(GRID.format(2))
    for time in (1, 2):
        (tmp_path / f"sol_{time}.dat").write_text(SOLUTION.format(time))
    sample, notes = read_noting(tmp_path)
    assert (series(sample), notes) == ({1: 1, 2: 2}, "")
    assert sample["CoordinateX", 2].tolist() == [0, 2, 0]
    assert sample["Elements_TRI_3/ElementConnectivity", 2].tolist() == [1, 2, 3]


def test_a_solution_takes_only_the_grid_that_is_its_own(tmp_path):
    (path := tmp_path / "sol_02.dat").write_text(SOLUTION.format(1))
    with pytest.raises(SampleError, match=r"sol_02\.dat .* no file with FILETYPE=GRID"):
        simshard.read_run(path)
    for number in (1, 2):
        (tmp_path / f"grid_{number}.dat").write_text(GRID.format(number))
    assert simshard.read_run(path)["CoordinateX"].max() == 2
    path.write_text(SOLUTION.format(1).replace("3", "4"))
    with pytest.raises(SampleError, match=r"another size than zone 1 of grid_2\.dat"):
        simshard.read_run(path)
    with pytest.raises(SampleError, match="does not show which of the grid files"):
        simshard.read_run(path.rename(tmp_path / "sol_3.dat"))


def test_a_grid_file_is_no_run_and_changes_the_runs_that_share_it(stages, runs):
    (runs / "grid.dat").write_text(GRID.format(1))
    (runs / "a.dat").write_text(SOLUTION.format(1))
    stages.ingest()
    (runs / "grid.dat").write_text(GRID.format(25))
    stages.ingest()
    (sample,) = simshard.open_dataset(stages.out)["train"]
    assert (sample.run, sample["CoordinateX"].max()) == ("a", 25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"ZONE I={10**12} F=BLOCK\n{3 * 10**12}*0\n", r"a\.dat .* claims 3,000,000,000,000"),
        (f"ZONE F=POINT\n{3 * 10**12}*0\n", "claims 3,000,000,000,000"),
        (f"ZONE\n{SQUARE}ZONE I={10**12} D=(1,2,3)\n", "a zone of another size"),
        ("ZONE I=*** F=POINT\n0 0 0\n", "no count"),
        ("0 0 1 5\n1 0 2 6\n1 1 3 7\n", "one number for each of its 3 variables"),
        (f"ZONE N=4 E=1 F=FEPOINT\n{SQUARE}1 2 3 3.5\n", "has fractions"),
        (f"ZONE N=4 E=2 F=FEPOINT\n{SQUARE}1 2 3 4\n1 2\n", "has 18 numbers, and should have 20"),
        (titled("t=500 ms", "t=1 s")[len(HEADER) :], "different units"),
    ],
    ids=range(8),
)
def test_what_cannot_be_so_is_refused(read, text, message):
    with pytest.raises(SampleError, match=message):
        read(HEADER + text)
