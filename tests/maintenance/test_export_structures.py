"""A structure is exported as one grid of all its elements, with a block for each part."""

import numpy as np
import pytest
from structures import TENSOR, run_of, structure

import simshard
from simshard.maintenance.export import export

pyvista = pytest.importorskip("pyvista")


def test_modes_of_solids_shells_and_beams_open_whole(out, tmp_path):
    run = run_of(structure(1), structure(2), analysis="modal")
    simshard.save_to_disk(out, [run].__getitem__, {"train": [0]})
    written = export(simshard.open_dataset(out), "0", None, tmp_path / "modes.vtm")
    assert "a series of 2 modes" in written.lines()[0]
    blocks = pyvista.read(tmp_path / "modes" / "step_000001.vtm")
    assert blocks.keys() == ["Zone", "sheet", "block"]
    zone, stress = blocks["Zone"], blocks["Zone"].GetCellData().GetArray("stress")
    assert zone["elem_num_map"].tolist() == [3, 5, 2, 4, 1]
    assert zone.cell_centers().points[:, 0].tolist() == [0.5, 1.5, 2.5, 3.5, 5]
    np.testing.assert_array_equal(zone["stress"][:, 0], [6, 10, 4, 8, np.nan])
    np.testing.assert_array_equal(zone["thickness"], [np.nan, np.nan, 1, 3, np.nan])
    assert list(map(stress.GetComponentName, range(6))) == TENSOR
    assert blocks["sheet"]["thickness"].tolist() == [1, 3]
    assert zone.field_data["frequency"].tolist() == [20]
