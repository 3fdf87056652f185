"""One rule for comparing times, wherever they are compared, and whatever their size."""

import numpy as np
import pytest

import simshard
from simshard.drawing.arrays import history_picture
from simshard.drawing.panels import Title
from simshard.model.times import ends_before, format_time, matching_steps, steps_between

EPOCH = 1.7e9
# The first time, and the step.
CLOCKS = {
    "seconds": (0, 0.1),
    "since 1970": (EPOCH, 60),
    "milliseconds since 1970": (EPOCH, 1e-3),
    "nanoseconds": (0, 1e-9),
    "nanoseconds since 1970": (1e9 * EPOCH, 1e6),
    "negative": (-EPOCH, 60),
}
for_all_clocks = pytest.mark.parametrize(("first", "step"), CLOCKS.values(), ids=CLOCKS)


def write(path, times, name="e"):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, time=times, **{name: np.arange(len(times), dtype=float)})


def saved(folder, times, name):
    values = np.arange(len(times), dtype=float)
    sample = simshard.Sample.from_arrays({"time": times, name: values}, run="a")
    simshard.save_to_disk(folder, generators={"train": lambda: [sample]})
    return simshard.open_dataset(folder)["train"]


@for_all_clocks
def test_a_run_that_lacks_its_last_step_is_cut_short(stages, runs, first, step):
    times = first + step * np.arange(11)
    write(runs / "whole.npz", times)
    write(runs / "rounded.npz", [*times[:-1], np.nextafter(times[-1], -np.inf)])
    write(runs / "short.npz", times[:-1])
    (failed,) = stages.ingest(checks={"end_time": times[-1]}).quarantined
    assert failed.run == "short"
    last, end = (float(text.split()[0].rstrip(",.")) for text in failed.reason.split("t=")[1:])
    assert (end - last) / step == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize(
    ("times", "end", "is_short"),
    [
        ([EPOCH + 3599], EPOCH + 3600, True),
        ([1e-9], 2e-9, True),
        ([float(np.float32(0.7))], 0.7, False),
        ([sum([0.1] * 10)], 1, False),
        # Only the last step counts, where they are uneven.
        ([EPOCH, EPOCH + 3598, EPOCH + 3599], EPOCH + 3600, True),
        ([0, 1e-12, float(np.float32(0.7))], 0.7, False),
        # Late in a long run, float32 is off by much of a step.
        (np.float32([1000.002, 1000.003]), 1000.003, False),
        (np.float32([1000.002, 1000.003]), 1000.004, True),
        ([-0.1, -0.1 - 0.2 + 0.3], 0, False),
        ([-2e-9, -1e-9], 0, True),
        # A long step excuses nothing that rounding cannot explain.
        ([0, 999], 1000, True),
    ],
)
def test_the_end_of_one_step_and_of_uneven_steps(times, end, is_short):
    assert ends_before(times, end) == is_short


@for_all_clocks
def test_a_range_has_its_ends_and_no_more(first, step):
    times = first + step * np.array([0, 1, 2, 10, 11, 500])
    start, end = np.nextafter(times[1], np.inf), np.nextafter(times[3], -np.inf)
    assert steps_between(times, start, end) == range(1, 4)
    assert steps_between(times, start + step / 10, end - step / 10) == range(2, 3)


@pytest.mark.parametrize(
    ("exact", "stored"),
    [
        (1000 + 1e-3 * np.arange(9), np.float32(1000 + 1e-3 * np.arange(9))),
        (np.arange(-3, 4) / 10, np.cumsum([-0.3, *[0.1] * 6])),
    ],
    ids=["late in float32", "through zero"],
)
def test_each_step_is_found_by_the_time_that_it_was_meant_to_have(exact, stored):
    sample = simshard.Sample.from_arrays({"time": stored, "e": np.arange(len(stored))})
    for step, time in enumerate(exact.tolist()):
        assert (sample["e", time], steps_between(stored, time, time)) == (
            step,
            range(step, step + 1),
        )


def test_a_start_just_after_zero_leaves_out_the_first_step():
    assert steps_between([0, 500, 1000], 1e-12, None) == range(1, 3)


def test_a_lone_step_is_outside_a_range_that_ends_a_minute_earlier():
    assert not steps_between([EPOCH + 60], None, EPOCH)


@for_all_clocks
def test_a_sample_finds_a_time_that_was_rounded_and_no_other(first, step):
    times = first + step * np.arange(4)
    sample = simshard.Sample.from_arrays({"time": times, "e": [5.0, 6.0, 7.0, 8.0]})
    sample["e", np.nextafter(times[2], np.inf)] = 0.5
    assert (sample["e", np.nextafter(times[2], -np.inf)], sample.times) == (0.5, times.tolist())
    with pytest.raises(KeyError, match="no time"):
        sample["e", times[2] + step / 10]


@for_all_clocks
def test_a_join_matches_rounded_times_and_no_others(tmp_path, first, step):
    times = first + step * np.array([1, 2, 3, 4, 1000])
    labels = saved(tmp_path / "labels", np.nextafter(times[[1, 4]], np.inf), "label")
    joined = saved(tmp_path / "data", times, "e").join(labels)
    assert (joined[0]["label", times[1]], joined[0]["label", times[4]]) == (0, 1)
    assert ["label" in joined.read(0, times=n) for n in range(5)] == [0, 1, 0, 0, 1]
    with pytest.warns(UserWarning, match="Some steps have no value for label"):
        (batch,) = joined.loader(window=1, batch_size=5, shuffle=False)
    assert batch.masks["label"].ravel().tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        ([0.1, 0.2, 0.1 + 0.2], [0.1, 0.2, 0.3], 3),
        (np.float32([0.1, 0.2, 0.3]), [0.1, 0.2, 0.3], 3),
        (np.float32(1000 + 1e-3 * np.arange(4)), 1000 + 1e-3 * np.arange(4), 4),
        # In float32 all of these are 1.7e9.
        ([EPOCH - 20, EPOCH], [EPOCH + 20, EPOCH + 40], 4),
        ([1e-9, 2e-9], [2e-9, 3e-9], 3),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no time in common")
def test_results_share_a_step_only_if_rounding_parts_them(tmp_path, one, other, count):
    write(tmp_path / "run/flow.npz", one, "p")
    write(tmp_path / "run/wall.npz", other, "q")
    sample = simshard.read_run(tmp_path / "run")
    assert len(sample.times) == count
    assert [sample["q", time] for time in other] == list(range(len(other)))
    assert sample.times[-1] == pytest.approx(other[-1], rel=1e-15)


def test_no_time_matches_in_a_sample_without_steps():
    assert matching_steps([], [0.0]) == [None]


@pytest.mark.parametrize(
    ("time", "among", "text"),
    [
        (0.1 + 0.2, [], "0.3"),
        (float(np.float32(0.1)), [0, 0.2], "0.1"),
        (EPOCH + 60, [], "1700000060"),
        (EPOCH + 1e-3, [EPOCH], "1700000000.001"),
        (3e-9, [2e-9], "3e-09"),
        (1.0000001, [1], "1.0000001"),
    ],
)
def test_a_time_is_printed_with_the_digits_that_tell_it_from_others(time, among, text):
    assert format_time(time, among) == text


@pytest.mark.parametrize(("first", "dtype"), [(0, "float32"), (EPOCH, "float64")])
def test_a_batch_keeps_times_that_float32_cannot_hold(tmp_path, first, dtype):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    times = first + 0.1 * np.arange(3)
    batch = next(iter(saved(tmp_path / "data", times, "e").loader())).to(torch.float32)
    assert (batch["e"].dtype, batch.times.dtype) == (torch.float32, getattr(torch, dtype))
    assert np.diff(batch.times[0].numpy()) == pytest.approx(0.1, rel=1e-4)


def test_a_plot_counts_seconds_since_1970_from_its_first_step():
    title, values = Title("e", ""), np.arange(4.0)
    from_zero, since_1970 = (
        np.asarray(history_picture(title, first + 60 * values, values).image, float)
        for first in (0, EPOCH)
    )
    # They differ only in the axis's name, at the bottom.
    rows = (from_zero != since_1970).any(axis=(1, 2)).nonzero()[0]
    assert rows.min() > 0.9 * len(from_zero)
