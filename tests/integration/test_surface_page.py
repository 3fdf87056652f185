"""docs/surface-dataset.md, command by command."""

import shlex

import pyvista
from in_process import invoke
from manual import blocks
from meshes import unpacked

PAGE = "docs/surface-dataset.md"


def test_the_page_leads_from_a_sweep_to_a_surface_with_cp(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked("ramp", tmp_path))
    archive, derive, export, change = blocks(PAGE, "sh")
    (module, reading), (config,) = blocks(PAGE, "python"), blocks(PAGE, "yaml")

    def run(commands):
        lines = (shlex.split(line)[1:] for line in commands.splitlines())
        return [invoke(*words, cwd=tmp_path).stdout for words in lines]

    assert "3 added, 1 quarantined" in run(archive)[1]
    (tmp_path / "aero.py").write_text(module)
    (tmp_path / "surface.yaml").write_text(config)
    (derived,) = run(derive)
    assert (derived.splitlines()[0], "warning" in derived) == ("Runs: 2 added.", False)
    exec(reading, {})

    run(export)
    wall = pyvista.read("wall.vtm")["Zone"]
    assert (wall.n_points, wall["Cp"].shape, wall["normal"].shape) == (34, (16,), (16, 3))

    (tmp_path / "aero.py").write_text(module.replace('    del sample["p"]\n', ""))
    told, reread, differences = run(change)
    assert "Outdated: 2 samples, made with other settings for code of aero:add_cp" in told
    assert ("2 replaced" in reread, "Outdated" in reread) == (True, False)
    assert "1 field added: Base_2_3/Zone/CellCenterFields/p\n" in differences
