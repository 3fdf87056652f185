"""Pictures of a structure show all its living elements, and its main results first."""

import numpy as np
import pytest
from structures import run_of, structure

from simshard.drawing.fields import rank

STRESS = "Base_3_3/Zone/FaceCenterFields/stress_0"


def values_in(seen):
    return set(seen.values[np.isfinite(seen.values)].round(6))


def test_shells_and_beams_are_drawn_beside_solids_with_their_own_values(studio):
    drawn = studio.store(run_of(structure())).draw(brief=True)
    assert list(drawn)[1:4] == ["|DISP|", "stress xx", "thickness"]
    assert drawn["|DISP|"].values.max() == pytest.approx(6 * 3**0.5, rel=0.01)  # the beam's tip
    assert (values_in(drawn["stress xx"]), values_in(drawn["thickness"])) == ({2, 3, 4, 5}, {1, 3})
    assert (drawn["|DISP|"].has_gaps, drawn["thickness"].has_gaps) == (False, True)
    assert not any("num_map" in note or "lower" in note for note in studio.notes)


def test_deleted_elements_are_not_drawn(studio):
    run = run_of(structure(), structure(deleted=[0, 1, 4]), structure(deleted=[0, 2, 4]))
    drawn = studio.store(run).draw(path=STRESS)
    assert values_in(drawn["stress xx: t = 10"]) == {2, 3, 4, 5}
    for time, left in ((20, {3, 4}), (30, {2, 4})):
        seen = drawn[f"stress xx: t = {time}"]
        assert (values_in(seen), np.isnan(seen.values).any()) == (left, False)


def test_a_picture_of_a_mode_has_its_frequency_and_a_scale_that_shows_it(studio):
    drawn = studio.store(run_of(structure(1), structure(1000), analysis="modal")).draw(brief=True)
    assert drawn["|DISP|: mode 1, frequency 10, own scale"].scale.high == pytest.approx(6 * 3**0.5)
    assert "|DISP|: mode 2, frequency 20" in drawn


def test_further_integration_points_come_after_other_fields():
    names = ["stress_ip2_0", "stress_outer_0", "stress_ip12_0", "acceleration", "stress_ip1_0"]
    assert sorted(names, key=rank)[:2] == ["stress_ip1_0", "acceleration"]


def test_one_beams_value_is_a_line_along_it(studio):
    beam = {"points": np.array([[0.0, 0, 0], [2, 0, 0]]), "lines": [[0, 1]], "force": [7.0]}
    (curve,) = studio.store(beam).draw()["force"].values.values()
    assert curve.tolist() == [[[0, 7], [2, 7]]]
