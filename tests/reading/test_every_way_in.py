"""Every way of reading a stored sample gives the same values."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from samples import assert_same, square

import simshard
from simshard.model.meshes.zone_view import zones_in
from simshard.model.tree import SHUFFLED, data_array, new_base, new_tree, text_node, walk

pytestmark = [
    pytest.mark.filterwarnings("ignore:Some steps have no value"),
    pytest.mark.filterwarnings("ignore:points= reads the whole"),
]
ZONE = "Base/Zone"
X = f"{ZONE}/GridCoordinates/CoordinateX"
# Of these many points, even an array of float32 is stored in chunks.
MANY = 17_000


class Run(NamedTuple):
    """What a sample stores: by path, an array or None for each step."""

    times: list
    size: int
    stored: dict

    def holding(self, path):
        """The array that holds at each step. The manual's rule, written without simshard."""
        steps = self.stored[path]
        given = [array for array in steps if array is not None]
        if steps[0] is not None and all(array.tobytes() == steps[0].tobytes() for array in given):
            return [steps[0]] * len(steps)
        if path == X:
            return [
                given[sum(a is not None for a in steps[: n + 1]) - 1] for n in range(len(steps))
            ]
        return steps

    @property
    def moves(self):
        return len({array.tobytes() for array in self.stored[X] if array is not None}) > 1

    def sample(self, paths=None):
        """A step has only the bases, zones and holders of what it stores."""
        data = {}
        for step, time in enumerate(self.times):
            data[time] = tree = new_tree()
            if self.moves and (paths is None or X in paths):
                self._holder(tree, X, time)  # or the zone would be gone
            for path, steps in self.stored.items():
                if steps[step] is not None and (paths is None or path in paths):
                    self._holder(tree, path, time)[2].append(
                        data_array(path.rpartition("/")[2], steps[step])
                    )
        return simshard.Sample(data, "run")

    def _holder(self, tree, path, time):
        zone = [text_node("ZoneType", "Unstructured", "ZoneType_t")]
        zone.append(text_node(SHUFFLED, f"{self.size} of {self.size}"))
        location = text_node("GridLocation", "Vertex", "GridLocation_t")
        new = {
            "Base": new_base("Base", 1, 1, time),
            "Global": new_base("Global", 1, 1, time),
            "Zone": ["Zone", np.array([[self.size, 0, 0]]), zone, "Zone_t"],
            "GridCoordinates": ["GridCoordinates", None, [], "GridCoordinates_t"],
            "Fields": ["Fields", None, [location], "FlowSolution_t"],
        }
        node = tree
        for name in path.split("/")[:-1]:
            if name not in [below[0] for below in node[2]]:
                node[2].append(new[name])
            node = next(below for below in node[2] if below[0] == name)
        return node


@st.composite
def runs(draw):
    count, size = draw(st.integers(1, 5)), draw(st.sampled_from([3, 40, MANY]))
    random = np.random.default_rng(draw(st.integers(0, 99)))

    def series(shape, may_start_late):
        dtype = draw(st.sampled_from(["<f8", "<f4", ">f8", "<i8"]))
        order = draw(st.sampled_from("CF"))
        arrays = [np.array(1e6 * random.random(shape), dtype, order=order) for _ in range(count)]
        steps = draw(
            st.sampled_from([[0] + [None] * (count - 1), [0] * count, list(range(count))])
            | st.lists(st.none() | st.integers(0, count - 1), min_size=count, max_size=count)
        )
        if not may_start_late or set(steps) == {None}:
            steps = [0, *steps[1:]]
        return [None if step is None else arrays[step] for step in steps]

    stored = {X: series(size, False)}
    stored |= {f"{ZONE}/Fields/{name}": series(size, True) for name in ("p", "wall")}
    stored[f"{ZONE}/Fields/stress"] = series((size, 2), True)
    stored["Global/force"] = series(1, False)
    return Run([step / 4 for step in range(count)], size, stored)


def assert_equal(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours is None) == (theirs is None)
        if theirs is not None:
            np.testing.assert_array_equal(ours, theirs)


def in_trees(sample, path):
    nodes = (dict(walk(tree)).get(path) for tree in sample.data.values())
    return [None if node is None else node[1] for node in nodes]


def in_batch(batch, path, collate, steps, shape):
    """The one item's array at each step, or None where the batch says that it has none."""
    values = batch[path][0] if collate == "pad" else batch[path]
    if values.ndim == len(shape):
        values = [values] * steps
    if collate == "concat":
        return [None if not step.size or np.isnan(step).all() else step for step in values]
    masks = np.broadcast_to(batch.masks[path][0], np.shape(values))
    return [step if mask.any() else None for step, mask in zip(values, masks, strict=True)]


def check_partial_reads(split, run, start, stop):
    steps, count = slice(start, stop), stop - start
    for path in run.stored:
        assert_equal(in_trees(split.read(0, [path]), path), run.holding(path))
        assert_equal(in_trees(split.read(0, [path], steps), path), run.holding(path)[steps])
    (whole,) = split.loader(1, times=steps, collate=None)
    for sample in (split.read(0, times=steps), whole.samples[0]):
        assert sample.times == run.times[steps]
        for path in run.stored:
            assert_equal(in_trees(sample, path), run.holding(path)[steps])
        for time, tree in sample.data.items():
            nodes = dict(walk(tree))
            for base in {"Base", "Global"} & nodes.keys():
                assert nodes[f"{base}/Time/TimeValues"][1] == time
            assert [zone.num_points for zone in zones_in(tree)] == [run.size]
    for collate in ("pad", "concat"):
        (batch,) = split.loader(1, times=steps, collate=collate)
        for path, stored in run.stored.items():
            shape = next(array.shape for array in stored if array is not None)
            assert_equal(in_batch(batch, path, collate, count, shape), run.holding(path)[steps])


def check_points(split, run, start, stop):
    (batch,) = split.loader(1, times=slice(start, stop), points=2)
    for path, stored in run.stored.items():
        if path.startswith(ZONE):
            shape = next(array.shape for array in stored if array is not None)
            expected = [a if a is None else a[batch.indices[0]] for a in run.holding(path)]
            assert_equal(in_batch(batch, path, "pad", stop - start, shape), expected[start:stop])


def check_chunks(split, run):
    stored = split.view.subsets[0].split.read(0, lambda sample: sample)
    for path in run.stored:
        found = []
        for step in range(len(run.times)):
            _, lazy, _, _ = dict(walk(stored.step(step))).get(path, [None] * 4)
            if lazy is not None:
                flat = np.concatenate(list(lazy.chunks()))
                lazy = flat.reshape(lazy.shape, order="F" if lazy.fortran else "C")
            found.append(lazy)
        assert_equal(found, run.holding(path))


# An example writes three datasets, so shrinking one would take minutes.
@settings(max_examples=25, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(runs(), st.sampled_from(["none", "gzip"]), st.data())
def test_every_way_of_reading_gives_the_same_values(hub, run, compression, data):
    start = data.draw(st.integers(0, len(run.times) - 1))
    stop = data.draw(st.integers(start + 1, len(run.times)))
    joined = data.draw(st.sets(st.sampled_from(list(run.stored)), min_size=1, max_size=4))
    with tempfile.TemporaryDirectory() as folder:

        def saved(name, paths=None):
            path = Path(folder, name)
            simshard.save_to_disk(path, run.sample, {"train": [paths]}, compression=compression)
            return simshard.open_dataset(path)["train"]

        local = saved("all")
        remote = simshard.open_dataset(hub.serve(Path(folder, "all")), cache=False)["train"]
        both = saved("left", run.stored.keys() - joined).join(saved("right", joined))
        for split in (local, remote):
            pipelines = split.webdataset(), split.webdataset().decode()
            decoded = [next(iter(raw.compose(simshard.decode_samples))) for raw in pipelines]
            for sample in (split[0], next(iter(split)), *decoded):
                assert_same(run.sample(), sample)
            check_chunks(split, run)
            check_points(split, run, start, stop)
        for split in (local, remote, both):
            check_partial_reads(split, run, start, stop)
        for path in run.stored:
            expected = run.holding(path) if path in joined else run.stored[path]
            assert_equal(in_trees(both[0], path), expected)


def steps_of(*trees):
    return simshard.Sample({float(time): tree for time, tree in enumerate(trees)})


def step(**arrays):
    return simshard.Sample.from_arrays(arrays).data[0.0]


def without_mesh(tree, kept=("FlowSolution_t",)):
    (zone,) = zones_in(tree)
    zone.node[2][:] = [node for node in zone.node[2] if node[3] in kept]
    return tree


def test_a_moving_zone_that_has_gone_does_not_come_back(out):
    drops = [step(points=square(2)[0] + n, size=np.full(4, n), mach=0.5) for n in range(2)]
    simshard.save_to_disk(out, lambda _: steps_of(*drops, step(mach=0.5)), {"train": [0]})
    train = simshard.open_dataset(out)["train"]
    assert [len(zones_in(train.read(0, times=n).data[n])) for n in range(3)] == [1, 1, 0]
    (batch,) = train.loader(1)
    assert batch.masks["CoordinateX"][0].all(axis=1).tolist() == [True, True, False]
    assert batch.points.shape == (1, 3, 4, 2)


def test_cells_do_not_hold_for_another_number_of_points(out):
    first, later = (step(points=p, triangles=cells) for p, cells in (square(3), square(2)))
    later = without_mesh(later, kept=("ZoneType_t", "GridCoordinates_t"))
    simshard.save_to_disk(out, lambda _: steps_of(first, later), {"a": [0]})
    (tree,) = simshard.open_dataset(out)["a"].read(0, times=1).data.values()
    assert "Elements_t" not in [node[3] for _, node in walk(tree)]


def test_cells_hold_only_until_a_step_has_others(out):
    points, triangles = square(2)
    first = step(points=points, triangles=triangles, p=np.zeros(4))
    quads = step(points=points, quads=np.array([[0, 1, 3, 2]]), p=np.ones(4))
    bare = without_mesh(step(points=points, quads=np.array([[0, 1, 3, 2]]), p=np.full(4, 2.0)))
    simshard.save_to_disk(out, lambda _: steps_of(first, quads, bare), {"train": [0]})
    train = simshard.open_dataset(out)["train"]
    for number, element in enumerate(["TRI_3", "QUAD_4", "QUAD_4"]):
        (zone,) = zones_in(train.read(0, times=number).data[number])
        assert [block.element for block in zone.cells] == [element]
    batches = train.loader(1, window=1, shuffle=False, features="p", collate="concat")
    assert [batch.edge_index.shape[1] for batch in batches] == [10, 8, 8]


def test_a_result_of_the_last_step_is_read_with_other_steps_as_in_a_batch(out):
    points, _ = square(2)
    early = [step(points=points, p=np.full(4, float(n))) for n in range(2)]
    last = step(points=points, p=np.full(4, 2.0), drag=0.5)
    simshard.save_to_disk(out, lambda _: steps_of(*early, last), {"train": [0]})
    train = simshard.open_dataset(out)["train"]
    (batch,) = train.loader(1, times=slice(0, 2))
    assert train.read(0, times=slice(0, 2))["drag"] == batch["drag"] == 0.5
    # Where its own step is read, it is not put at the earlier ones.
    assert in_trees(train.read(0, "drag"), "Global/drag") == [None, None, 0.5]


def test_a_held_section_is_numbered_as_at_the_latest_step_that_has_it(out):
    points, triangles = square(3)
    quads = np.array([[4, 5, 8, 7]])
    coarse, fine, later = (
        step(points=points, triangles=triangles[:count], quads=quads, p=np.full(9, float(n)))
        for n, count in enumerate([2, 4, 4])
    )
    simshard.save_to_disk(out, lambda _: steps_of(coarse, fine, without_mesh(later)), {"a": [0]})
    held = simshard.open_dataset(out)["a"].read(0, times=2)
    for path, node in walk(fine):
        if path.endswith(("ElementRange", "ElementConnectivity")):
            assert_equal(in_trees(held, path), [node[1]])


def test_the_boundaries_of_a_structured_zone_end_where_its_size_changes(out):
    def grid(size, has_boundary=False):
        x = data_array("CoordinateX", np.linspace(0, 1, size))
        below = [text_node("ZoneType", "Structured", "ZoneType_t")]
        below.append(["GridCoordinates", None, [x], "GridCoordinates_t"])
        if has_boundary:
            outlet = text_node("outlet", "BCOutflow", "BC_t")
            outlet[2].append(["PointRange", np.array([[size, size]]), [], "IndexRange_t"])
            below.append(["ZoneBC", None, [outlet], "ZoneBC_t"])
        tree, base = new_tree(), new_base("Base", 1, 1, 0.0)
        base[2].append(["Zone", np.array([[size, size - 1, 0]]), below, "Zone_t"])
        tree[2].append(base)
        return tree

    simshard.save_to_disk(out, lambda _: steps_of(grid(3, True), grid(3), grid(5)), {"a": [0]})
    read = simshard.open_dataset(out)["a"].read(0, times=slice(None))
    assert_equal(in_trees(read, f"{ZONE}/ZoneBC/outlet/PointRange"), [[[3, 3]], [[3, 3]], None])


@pytest.mark.parametrize(("dtype", "order"), [(">f8", "C"), ("<f8", "F")])
def test_some_points_are_read_without_the_others_in_any_byte_or_axis_order(
    out, monkeypatch, dtype, order
):
    random, size = np.random.default_rng(0), 10 * MANY
    stress = [np.array(random.random((size, 2)), dtype, order=order) for _ in range(2)]
    run = Run([0, 1], size, {X: [random.random(size), None], f"{ZONE}/Fields/stress": stress})
    simshard.save_to_disk(out, run.sample, {"train": [None]})
    sizes, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *given: sizes.append(preadv(*given)) or sizes[-1])
    (batch,) = simshard.open_dataset(out)["train"].loader(1, points=10)
    assert_equal(batch["stress"][0], [array[batch.indices[0]] for array in stress])
    assert 0 < sum(sizes) < stress[0].nbytes / 10
