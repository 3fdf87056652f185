"""Any tree that can be written comes back bit for bit."""

import io
import math
import tarfile
import tempfile
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from samples import assert_same, exactly, tree_of

import simshard
from simshard import Sample

names = st.one_of(
    st.sampled_from(["p", "P", "a", "b", "a__b", "a/b", "", ".", "..", "json", "_x_", "x" * 120]),
    st.text(st.characters(), max_size=12),
)
labels = st.sampled_from(
    ["DataArray_t"] * 3 + ["GridCoordinates_t", "Zone_t", "IndexArray_t", "BaseIterativeData_t"]
)
dtypes = st.one_of(
    hnp.scalar_dtypes(), hnp.byte_string_dtypes(max_len=3), hnp.unicode_string_dtypes(max_len=2)
)


@st.composite
def values(draw, dtype):
    """Random bits, so that NaN payloads and denormals turn up, in any memory layout."""
    shape = draw(
        hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4) | st.just((2100,))
    )
    bits = np.random.default_rng(draw(st.integers(0, 2))).bytes(math.prod(shape) * dtype.itemsize)
    array = np.frombuffer(bits, dtype).reshape(shape)
    if dtype.kind in "bU":
        array = np.frombuffer(bits[: math.prod(shape)], np.uint8).reshape(shape) % 2
        array = np.asarray(array).astype(dtype)
    layouts = [array, array.T, array[::-1], array[..., ::2]] if shape else [array]
    return draw(st.sampled_from(layouts))


@st.composite
def histories(draw, steps):
    """A node at each step: there or not, with values that repeat, change or vanish."""
    dtype = draw(dtypes)
    pool = draw(
        st.lists(st.none() | values(dtype) | dtypes.flatmap(values), min_size=1, max_size=3)
    )
    absent = object()
    return (
        draw(names),
        draw(labels),
        [draw(st.sampled_from([*pool, absent])) for _ in steps],
        absent,
    )


@st.composite
def samples(draw):
    times = draw(st.lists(st.floats(allow_nan=False) | st.integers(-9, 9), max_size=4, unique=True))
    nodes = draw(st.lists(histories(times), max_size=7))
    parents = [draw(st.integers(0, place)) for place in range(len(nodes))]
    data = {}
    for step, time in enumerate(times):
        built = [["CGNSTree", None, [], "CGNSTree_t"]]
        for (name, label, history, absent), parent in zip(nodes, parents, strict=True):
            built.append([name, history[step], [], label])
            if history[step] is not absent:
                built[parent][2].append(built[-1])
        data[time] = built[0]
    return Sample(data)


def assert_has(filled, stored):
    """A filled node is the stored one, with values in its gaps and more children at its end."""
    own = [filled[0], None if stored[1] is None else filled[1], [], filled[3]]
    assert exactly(own) == exactly([*stored[:2], [], stored[3]])
    assert len(filled[2]) >= len(stored[2])
    for pair in zip(filled[2], stored[2], strict=False):
        assert_has(*pair)


@settings(max_examples=200)
@given(st.lists(samples(), min_size=1, max_size=2), st.booleans())
def test_random_samples_come_back_exact_from_plain_members(written, share):
    written = written * 2  # so that meshes repeat
    with tempfile.TemporaryDirectory() as folder:
        ids = {"train": range(len(written))}
        simshard.save_to_disk(folder, written.__getitem__, ids, share_meshes=share)
        split = simshard.open_dataset(folder)["train"]
        for position, original in enumerate(written):
            assert_same(original, split[position])
            steps = slice(1, None, 2)
            load = methodcaller("load", range(len(original.times))[steps])
            window = split.view.subsets[0].split.read(position, load)
            assert_same(Sample({t: original.data[t] for t in original.times[steps]}), window)
            filled = split.read(position, times=steps)
            assert filled.times == window.times
            for time, tree in window.data.items():
                assert_has(filled.data[time], tree)

        (shard,) = Path(folder).glob("data/train/*.tar")
        with tarfile.open(shard) as tar:
            members = tar.getmembers()
            assert len({member.name.lower() for member in members}) == len(members)
            for member in members:
                assert len(member.name.encode()) <= 100
                assert "/" not in member.name
                if member.name.endswith(".npy"):
                    array = np.load(io.BytesIO(tar.extractfile(member).read()), allow_pickle=False)
                    assert array.dtype.str[0] != ">"


def round_trip(out, data):
    simshard.save_to_disk(out, lambda _: Sample(data), {"train": [0]})
    return simshard.open_dataset(out)["train"][0]


def test_memory_order_and_extended_precision_survive(out):
    block = np.asfortranarray(np.arange(24.0).reshape(2, 3, 4))
    fine = np.longdouble(1) + np.finfo(np.longdouble).eps * np.arange(3)
    read = round_trip(
        out, {t: tree_of(still=block, moving=block + t, fine=fine) for t in (0.0, 1.0)}
    )
    for time in (0.0, 1.0):
        assert read["still", time].flags.f_contiguous
        assert read["moving", time].flags.f_contiguous
        assert np.array_equal(read["moving", time], block + time)
        assert read["fine", time].dtype == np.longdouble
        assert np.array_equal(read["fine", time], fine)


def test_names_that_are_not_valid_unicode_survive(out):
    tree = tree_of(**{"caf\udce9": np.arange(3.0)})
    assert exactly(round_trip(out, {0.0: tree}).data[0.0]) == exactly(tree)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({0.0: tree_of(q=np.array([{}, None]))}, '"q" has dtype object'),
        ({0.0: tree_of(q=np.zeros(2, "f4,i4"))}, '"q" has dtype'),
        ({0.0: tree_of(q=np.ma.masked_less([1, 2], 2))}, '"q" is a masked array'),
        ({0.0: tree_of(q=[[1], [2, 3]])}, '"q" is not an array'),
        ({math.nan: tree_of()}, "a time must be a number"),
        ({"0": tree_of()}, "a time must be a number"),
        ({0.0: ["T", None, [["Base", None, ["q"], "B"]], "T"]}, 'a child of "Base" is not a CGNS'),
        (None, "expected a sample"),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused_by_name(out, data, cause):
    with pytest.raises(simshard.SimshardError, match=f"train, id 0: {cause}"):
        round_trip(out, data)
    assert not (out / "manifest.json").exists()


def test_neighbours_that_python_calls_equal_keep_their_own_times_and_dtypes(out):
    """What follows from a sample's outline is remembered for the next."""
    written = [
        Sample({time: ["T", np.ones(1, dtype), tree_of(q=np.ones(1, dtype))[2], "T"]})
        for time in (0, 0.0, -0.0)
        for dtype in ("<i8", ">i8", "<u8", "<m8[s]", "<m8[ms]", "<m8[1000us]")
    ]
    simshard.save_to_disk(out, written.__getitem__, {"train": range(len(written))})
    for original, read in zip(written, simshard.open_dataset(out)["train"], strict=True):
        assert_same(original, read)
        assert repr(read.times) == repr(original.times)
