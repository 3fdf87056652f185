"""The catalog holds samples of any width."""

import numpy as np
from samples import assert_same

import simshard
from simshard.model.tree import data_array, new_base, new_tree

MANY_ZONES = """
import test_catalog
def read(path): return test_catalog.with_zones(int(path.stem), zones=2000, fields=8)
"""


def with_zones(seed, zones, fields):
    tree, base = new_tree(), new_base("Base", 1, 1, 0.0)
    for zone in range(zones):
        arrays = [data_array(f"f{k}", np.arange(3.0) + seed + zone + k) for k in range(fields)]
        below = [
            ["Grid", None, [data_array("CoordinateX", np.arange(3.0))], "GridCoordinates_t"],
            ["Fields", None, arrays, "FlowSolution_t"],
        ]
        base[2].append([f"zone_{zone}", np.array([[3, 2, 0]], "i4"), below, "Zone_t"])
    tree[2].append(base)
    return simshard.Sample({0.0: tree})


def test_a_run_of_2000_zones_with_8_fields_is_ingested(stages, reader, runs, out):
    (runs / "5.case").touch()
    assert stages.ingest(reader=reader(MANY_ZONES)).added == 1
    train = simshard.open_dataset(out)["train"]
    assert_same(with_zones(5, zones=2000, fields=8), train[0])
    assert train.stats["Base/zone_1999/Fields/f7"]["max"] == 2 + 5 + 1999 + 7


def test_a_sample_of_3000_fields_is_saved_with_a_statistic_for_each(out):
    simshard.save_to_disk(out, lambda seed: with_zones(seed, zones=1, fields=3000), {"train": [10]})
    train = simshard.open_dataset(out)["train"]
    assert len(train.stats) == 3001
    assert train.catalog["Base/zone_0/Fields/f2999.min"].tolist() == [10 + 2999]
