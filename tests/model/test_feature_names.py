"""Samples, batches and conditions find a feature by the same rule."""

import numpy as np
import pytest

import simshard
from simshard.model.feature_names import names_of

PATHS = ["Base/Inlet/p", "Base/Outlet/p", "Base/Inlet/rho", "Copy/Base/Inlet/p"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("rho", "Base/Inlet/rho"),
        ("Outlet/p", "Base/Outlet/p"),
        ("Base/Inlet/p", "Base/Inlet/p"),
        ("ho", None),
        ("Inlet", None),
    ],
)
def test_a_name_is_a_whole_path_or_else_a_tail_of_whole_components(name, path):
    assert names_of(PATHS).arrays(name) == ([path] if path else [])


def test_an_ambiguous_name_lists_its_paths_everywhere(out):
    def build(_):
        zones = [
            [name, None, [["p", np.ones(2), [], "DataArray_t"]], "FlowSolution_t"]
            for name in ("A", "B")
        ]
        return simshard.Sample({0.0: ["CGNSTree", None, zones, "CGNSTree_t"]})

    simshard.save_to_disk(out, build, {"train": [0]})
    train = simshard.open_dataset(out)["train"]
    for features in (train[0], *train.loader()):
        with pytest.raises(KeyError, match='"p" could be any of A/p, B/p; give more of the path'):
            features["p"]
    with pytest.raises(ValueError, match=r"could be any of A/p\.max, B/p\.max; .* in backticks"):
        train.where("p.max > 0")
