"""OpenFOAM's directives are obeyed, or what they might change is reported."""

import shutil
from pathlib import Path

import pytest
from meshes import read_noting

import simshard
from simshard.model.errors import SampleError
from simshard.sources.formats.openfoam.setup import entry_values

PATCHES = "inlet {type fixedValue; value uniform 7;} outlet {type zeroGradient;}"


@pytest.fixture
def case(tmp_path):
    original = Path(__file__).parents[2] / "data/reader_faults/foam_ifeq/case"
    return shutil.copytree(original, tmp_path / "case")


def with_p(case, before="q 1;", patches=PATCHES):
    header = "FoamFile {format ascii; class volScalarField;}"
    (case / "0/p").write_text(
        f"{header}\n{before}\ninternalField uniform $q;\nboundaryField\n{{\n{patches}\n}}\n"
    )
    return case


# Each gives q the value 5.
OBEYED = [
    "#if true\nq 5;\n#else\nq 6;\n#endif",
    "on 0;\n#if $on\nq 6;\n#else\nq 5;\n#endif",
    "q 5;\n#if off // a remark\nq 6;\n#endif",
    "#if no\nq 6;\n#elif no\nq 7;\n#elif yes\nq 5;\n#elif yes\nq 8;\n#else\nq 9;\n#endif",
    'm "a";\n#ifeq $m a\n#ifeq 1 1\nq 5;\n#else\nq 6;\n#endif\n#else\nq 7;\n#endif',
    "#ifeq a b\n#if true\nq 6;\n#else\nq 7;\n#endif\n#else\nq 5;\n#endif",
    '#if #calc "1 < 2"\nother 1;\n#else\nother 2;\n#endif\nq 5;',
    "a x;\n#ifeq $a x// a remark\nq 5// another\n;\n#else// more\nq 6;\n#endif",
    "#if 0.3\nq 6;\n#else\nq 5;\n#endif",
    "q 6;\n#remove\n(\nq\n)\n#default q 5;",
    "d {q 6;}\nq 5;\n#inputMode protect\n$d;",
    'q 6;\n#includeIfPresent "$FOAM_CASE/system/five"',
    "q 5;\n#default q 6;",
    "#default q 5;",
    "#inputMode protect\nq 5;\nq 6;\n#inputMode merge",
    "q 6;\n#remove q\n#default q 5;",
    'q 6;\n#remove (other "q.*")\n#default q 5;',
    "a {x 6;}\n#overwrite a {y 1;}\na {#default x 5;}\nq $a.x;",
    "x 5;\na {x 6; y $..x;}\nq $a.y;",
    "a {b {x 5;}}\nc {b {y 6;}}\nd {$a; $c;}\nq $d.b.x;",
    'name five;\n#include "../system/$name"\n#includeIfPresent "absent"',
]


@pytest.mark.parametrize("text", OBEYED)
def test_a_directive_is_obeyed(case, text, monkeypatch):
    monkeypatch.chdir(case.parent)
    case = Path(case.name)
    (case / "system/five").write_text("q 5;")
    assert simshard.read_run(with_p(case, text))["CellCenterFields/p"].tolist() == [5, 5]


@pytest.mark.parametrize(
    "test", ['#if #calc "1 < 2"', "#ifeq $FROM_THE_SHELL a", "#if ${{1<2}}", "#ifeq 1 1.0"]
)
def test_a_value_under_a_condition_that_cannot_be_worked_out_is_left_out(case, test):
    sample, notes = read_noting(with_p(case, f"q 4;\n{test}\nq 5;\n#else\nother 6;\n#endif"))
    assert "p" not in sample
    assert "0/p is not carried: only OpenFOAM can work it out" in notes

    patches = f"{PATCHES}\n{test}\ninlet {{type zeroGradient;}}\n#endif"
    sample, notes = read_noting(with_p(case, patches=patches))
    assert ("inlet/p" in sample, "outlet/p" in sample) == (False, True)
    assert "0/p on inlet is not carried" in notes


@pytest.mark.parametrize(
    "text",
    [
        '#include "absent"',
        '#includeEtc "site/x"',
        '#sinclude "$SITE/x"',
        "#other",
        "#codeStream\n{\ncode #{ os << 1; #};\n}",
    ],
)
def test_a_directive_that_cannot_be_obeyed_leaves_its_field_out(case, text):
    sample, notes = read_noting(with_p(case, f"q 1;\n{text}"))
    assert "CellCenterFields/p" not in sample
    assert f"0/p is not carried: it needs {text.splitlines()[0]}" in notes


def test_the_constraint_types_of_openfoam_come_before_a_pattern(case):
    boundary = case / "constant/polyMesh/boundary"
    boundary.write_text(boundary.read_text().replace("type wall", "type symmetry"))
    patches = '#includeEtc "caseDicts/setConstraintTypes"\n".*" {type fixedValue; value uniform 7;}'
    assert set(simshard.read_run(with_p(case, patches=patches))["walls/p"]) == {1}


def test_the_patches_of_a_non_conformal_coupling_are_left_out_with_a_warning(case):
    boundary = case / "constant/polyMesh/boundary"
    text, _, _ = boundary.read_text().rpartition(")")
    boundary.write_text(text + "ncc {type nonConformalCyclic; nFaces 0; startFace 11;})")
    patches = PATCHES + "ncc {type nonConformalCyclic; value nonuniform List<scalar> 3(1 2 3);}"
    sample, notes = read_noting(with_p(case, patches=patches))
    assert sample["inlet/p"].tolist() == [7]
    assert "Values on ncc are not carried: a non-conformal coupling" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#endif", "0/p cannot be parsed at byte .*: #endif has no #if"),
        ("q 1; }", 'no internalField, unless in what follows a "}" that closes nothing'),
        ("q List<scalar> 2(1 x);", "0/p cannot be parsed .* not a number"),
    ],
)
def test_a_whole_file_that_makes_no_sense_is_not_called_cut_short(case, text, message):
    with pytest.raises(SampleError, match=message):
        simshard.read_run(with_p(case, text))


def test_a_parameter_follows_its_conditional_or_is_refused(case):
    (case / "system/d").write_text(
        'early 1;\n#include "absent"\n#if yes\nnu 2;\n#else\nnu 3;\n#endif\n'
        "functions { #includeFunc mag(\nU\n) }\n#if $SHELL\nrho 4;\n#endif\n"
    )
    assert entry_values(case, "system/d", ["nu"]) == [["2"]]
    for key, cause in {
        "early": 'may be replaced by #include "absent"',
        "rho": "depends on an #if",
        "other": 'has no entry other, unless in #include "absent"',
    }.items():
        with pytest.raises(SampleError, match=cause):
            entry_values(case, "system/d", [key])
