"""What a user's reader may return, and a reader that cannot run."""

import pytest
from ingests import reasons
from samples import assert_same, sample, write_runs

import simshard


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_solver", "cannot import my_reader.*absent_solver"),
        ("def read(path):\n    import absent_solver", "package that is missing.*absent_solver"),
        ("def reads(path): ...", 'no function "read". Did you mean "reads"'),
    ],
)
def test_a_broken_set_up_stops_the_ingest_and_blames_no_run(
    stages, reader, runs, out, source, message
):
    write_runs(runs, [0])
    with pytest.raises(ValueError, match=message):
        stages.ingest(reader=reader(source))
    assert not (out / ".simshard" / "quarantine.json").exists()


def test_a_reader_may_return_a_sample_and_nothing_else_passes(stages, reader, runs, out):
    write_runs(runs, range(2))
    source = (
        "import samples\ndef read(path): return samples.sample(4) if '0' in path.stem else None"
    )
    report = stages.ingest(reader=reader(source))
    assert "expected a sample" in reasons(report)["run_1"]
    assert_same(sample(4), simshard.open_dataset(out)["train"][0])
