"""A mistake on the command line is found before any server starts."""

import pytest
from commands import run
from in_process import invoke
from samples import contents, write_runs


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("ingest", 2, "simshard.yaml does not exist"),
        ("ingest runs", 2, "runs is a folder"),
        ("ingest absent out", 2, "absent does not exist"),
        ("ingest empty out", 1, "No run was found"),
        ("ingest runs mine", 2, "not a simshard dataset, and holds thesis.tex"),
        ("ingest runs out --hub cfd", 2, "OWNER/NAME"),
        ("ingest runs out --public", 2, "--public needs a repository"),
        ("ingest runs out --shard-size big", 2, "shard_size"),
        ("ingest runs out --parameters absent.csv", 2, "absent.csv: No such file"),
        ("ingest typo.yaml", 2, 'Did you mean "output"'),
        ("info mine", 2, "not a simshard dataset"),
        ("publish absent me/cfd", 2, "no such folder"),
        ("publish absent", 2, "no such folder"),
        ("verify absent", 2, "no such folder"),
        ("verify absent --repair", 2, "no such folder"),
        ("compact absent", 2, "no such folder"),
        ("compact absent.yaml", 2, "absent.yaml: No such file"),
        ("demo mine", 2, "holds other files"),
    ],
)
def test_a_mistake_is_one_message_and_touches_nothing(runs, tmp_path, arguments, status, message):
    write_runs(runs, [0])
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis.tex").write_text("precious")
    (tmp_path / "typo.yaml").write_text("runs: runs\nouput: out\n")
    before = contents(tmp_path)
    done = invoke(*arguments.split(), cwd=tmp_path, status=status)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert message in done.stderr
    assert contents(tmp_path) == before
    assert list(tmp_path.glob("absent*")) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "Set PREFECT_SERVER_API_AUTH_STRING"),
        (["simshard.yaml", "twin.yaml"], "have the same output"),
        (["cron.yaml"], "schedule.audit: '61 * * * *' is not a valid cron line"),
    ],
)
def test_serve_refuses_a_mistake_before_anything_starts(runs, tmp_path, arguments, message):
    for name in ("simshard.yaml", "twin.yaml"):
        (tmp_path / name).write_text("runs: runs\noutput: out\n")
    (tmp_path / "cron.yaml").write_text("runs: runs\noutput: b\nschedule: {audit: '61 * * * *'}\n")
    refused = run("serve", *arguments, cwd=tmp_path, status=2, PREFECT_API_URL=None)
    assert (message in refused.stderr, "Starting" in refused.stderr) == (True, False)
