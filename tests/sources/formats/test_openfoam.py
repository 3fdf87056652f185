"""OpenFOAM cases that OpenFOAM wrote. `data/make_openfoam.sh` has the case."""

import shutil
from collections import Counter

import numpy as np
import pytest
from meshes import (
    elements_of,
    members_of,
    points_of,
    read_noting,
    unpacked,
    volumes,
    zone_of,
    zones,
)

import simshard
from simshard.model.tree import as_text, child, value_of


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return unpacked("openfoam", tmp_path_factory.mktemp("openfoam"))


@pytest.fixture
def cases(originals, tmp_path):
    return shutil.copytree(originals, tmp_path, symlinks=True, dirs_exist_ok=True)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def imbalance(sample, time):
    """The net flux out of each cell through the faces between cells and the patches."""
    zone = zone_of(sample, time)
    faces, count = child(zone, "InternalFaceFields"), zone[1][0, 1]
    flux = value_of(faces, "phi")
    sums = [
        np.bincount(value_of(zone, f"Face{side}") - 1, flux, count)
        for side in ("Owner", "Neighbour")
    ]
    net, elements = sums[0] - sums[1], elements_of(zone)
    corners = {
        number: set(
            np.concatenate([elements[abs(f)][1] for f in nodes]) if kind == "NFACE_n" else nodes
        )
        for number, (kind, nodes) in list(elements.items())[:count]
    }
    for patch in ("front", "back"):
        numbers = members_of(child(child(zone, "ZoneBC"), patch))
        for number, value in zip(numbers, sample[f"{patch}/phi", time], strict=True):
            (cell,) = [cell for cell, own in corners.items() if own >= set(elements[number][1])]
            net[cell - 1] += value
    return net


def test_cells_have_the_volumes_and_fluxes_that_openfoam_computed(cases):
    sample = simshard.read_run(cases / "ascii")
    zone = zone_of(sample)
    kinds = Counter(kind for kind, _ in list(elements_of(zone).values())[: zone[1][0, 1]])
    assert (sample.times, kinds) == ([0, 0.01, 0.02], {"HEXA_8": 22, "PENTA_6": 6, "NFACE_n": 8})
    assert volumes(zone) == pytest.approx(sample["CellCenterFields/V"], rel=1e-12)
    assert abs(imbalance(sample, 0.02)).max() < 1e-6 * abs(sample["InternalFaceFields/phi"]).max()


def test_patches_have_their_faces_types_and_values(cases):
    sample = simshard.read_run(cases / "ascii")
    zone = zone_of(sample)
    lid = child(child(zone, "ZoneBC"), "lid")
    centres = [points_of(zone)[elements_of(zone)[n][1] - 1].mean(axis=0) for n in members_of(lid)]
    assert np.allclose(centres, np.column_stack([sample[f"lid/C_{n}"] for n in range(3)]))
    assert as_text(lid[1]) == "BCWall"
    for time in (0, 0.02):  # as typed, with an include, a macro, a group and patterns; as written
        assert set(sample["lid/U_2", time]) == {0.25}
        assert set(sample["walls/U_0", time]) == {0}
        assert set(sample["lid/p", time]) <= set(sample["CellCenterFields/p", time])


@pytest.mark.parametrize("form", ["binary", "compressed", "decomposed", "collated"])
def test_every_form_gives_the_same_arrays(cases, form):
    whole, other = (simshard.read_run(cases / name) for name in ("ascii", form))
    assert other.times == whole.times
    for time in whole.times:
        for path in whole.features:
            if path in simshard.Sample({time: whole.data[time]}):
                assert np.array_equal(whole[path, time], other[path, time]), path


def test_a_mesh_made_in_parallel_is_joined_without_addressing(cases):
    whole = simshard.read_run(cases / "ascii")
    for file in cases.glob("decomposed/*/constant/polyMesh/*ProcAddressing"):
        file.unlink()
    joined = simshard.read_run(cases / "decomposed")
    assert zone_of(joined)[1].tolist() == zone_of(whole)[1].tolist()
    assert volumes(zone_of(joined)) == pytest.approx(joined["CellCenterFields/V"], rel=1e-12)
    assert abs(imbalance(joined, 0.02)).max() < 1e-8
    for name in ("CellCenterFields/p", "walls/p", "front/phi"):
        assert sorted(joined[name, 0.02]) == sorted(whole[name, 0.02])


def test_times_that_were_not_reconstructed_come_from_the_processors(cases):
    shutil.copytree(cases / "ascii", cases / "decomposed", dirs_exist_ok=True)
    shutil.rmtree(cases / "decomposed/0.02")
    (cases / "decomposed/case.foam").touch()
    read, whole = (
        simshard.read_run(cases / "decomposed/case.foam"),
        simshard.read_run(cases / "ascii"),
    )
    assert np.array_equal(read["CellCenterFields/p", 0.02], whole["CellCenterFields/p", 0.02])


def test_points_that_move_hold_from_their_time_on(cases):
    (cases / "ascii/0.01/polyMesh").mkdir()
    shutil.copy(cases / "ascii/constant/polyMesh/points", cases / "ascii/0.01/polyMesh")
    edit(cases / "ascii/0.01/polyMesh/points", "(1.5 0.5 0)", "(2 0.5 0)")
    sample = simshard.read_run(cases / "ascii")
    assert [sample["CoordinateX", time].max() for time in sample.times] == [1.5, 2, 2]


def test_each_region_is_a_zone(cases):
    case = cases / "ascii"
    for region in ("air", "solid"):
        shutil.copytree(case / "constant/polyMesh", case / "constant" / region / "polyMesh")
        for time in ("0.01", "0.02"):
            (case / time / region).mkdir()
            shutil.copy(case / time / "p", case / time / region / region)
    shutil.rmtree(case / "0")
    for file in [path for path in case.glob("0.0?/*") if path.is_file()]:
        file.unlink()
    sample = simshard.read_run(case)
    assert list(zones(sample)) == ["Base_3_3/air", "Base_3_3/solid"]
    assert sample["solid/CellCenterFields/solid", 0.02].shape == (36,)


def test_what_is_not_carried_is_said_and_code_is_not_run(cases):
    edit(cases / "ascii/0/p", "uniform 0;", 'uniform #calc "system(1)";')
    edit(cases / "ascii/0/U", "$speed", "$elsewhere")
    (cases / "ascii/0.02/lagrangian").mkdir()
    sample, warned = read_noting(cases / "ascii")
    for words in ("0/p is not carried", "0/U on lid is not carried", '"lagrangian" of its times'):
        assert words in warned
        assert words in as_text(sample["ReaderNotes"])


@pytest.mark.parametrize(
    "file",
    [
        *(f"ascii/constant/polyMesh/{name}" for name in ("points", "faces", "owner", "boundary")),
        "ascii/0.02/U",
        "binary/0.02/p",
        "binary/constant/polyMesh/faces",
        "compressed/0.01/U.gz",
        "collated/processors4/0.02/p",
    ],
)
def test_a_file_that_is_cut_anywhere_is_refused(cases, file):
    data = (cases / file).read_bytes()
    for share in (0, 0.02, 0.3, 0.5, 0.7, 0.85):
        (cases / file).write_bytes(data[: int(share * len(data))])
        with pytest.raises(simshard.SimshardError, match=file.rpartition("/")[2]):
            simshard.read_run(cases / file.partition("/")[0])


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("processor1", "processor1 is missing"),
        ("processor3", "do not make a whole"),
        ("processor2/0.02/p", "processor2/0.02/p is missing"),
    ],
)
def test_a_missing_processor_is_refused(cases, missing, message):
    (cases / "decomposed" / missing).rename(cases / "elsewhere")
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(cases / "decomposed")


@pytest.mark.parametrize("form", ["ascii", "binary", "decomposed", "collated"])
def test_dimensions_and_the_types_of_conditions_are_kept(cases, form):
    sample = simshard.read_run(cases / form)
    assert as_text(sample["CellCenterFields/U_1/Dimensions", 0.02]) == "[0 1 -1 0 0 0 0]"
    assert as_text(sample["InternalFaceFields/phi/Dimensions", 0.02]) == "[0 3 -1 0 0 0 0]"
    assert as_text(sample["ZoneBC/lid/PatchType"]) == "wall"
    for time in (0, 0.02):
        conditions = as_text(sample["ZoneBC/walls/Conditions", time]).splitlines()
        assert {"U noSlip", "p zeroGradient"} <= set(conditions)


def test_the_uniform_folder_is_kept_or_else_said(cases):
    (cases / "ascii/0.02/uniform/profiling").write_text("totalTime 0.31;")
    (cases / "ascii/0.02/uniform/table").write_bytes(b"values 1(\0\0\xf0\x3f);")
    sample, warned = read_noting(cases / "ascii")
    text = as_text(sample["Uniform", 0.02])
    assert "index 2; deltaT 0.01;" in text
    assert "value -1.2714244867298792e-21;" in text
    assert text == as_text(simshard.read_run(cases / "compressed")["Uniform", 0.02])
    assert '"uniform/profiling"' in warned
    assert '"uniform/table"' in warned


def test_fields_that_were_not_reconstructed_come_from_the_processors(cases):
    shutil.copytree(cases / "ascii", cases / "decomposed", dirs_exist_ok=True)
    (cases / "decomposed/0.02/U").rename(cases / "decomposed/0.02/UMean")
    sample, warned = read_noting(cases / "decomposed")
    name = "CellCenterFields/U_0", 0.02
    assert np.array_equal(sample[name], simshard.read_run(cases / "ascii")[name])
    assert "They lack UMean" in warned
