"""`simshard doctor`, without a server."""

import json

from commands import run


def test_doctor_makes_a_round_trip_and_reports_without_asking_the_hub(hub, tmp_path):
    printed = run("doctor", "--json", cwd=tmp_path, PREFECT_API_URL=None).stdout
    checkup = json.loads(printed)
    assert (checkup["ok"], checkup["hub_token"], hub.log) == (True, True, [])
    assert ("plaid" in checkup["extras"], "test" in checkup["extras"]) == (True, False)
    assert "read back exactly" in printed
    assert hub.token not in printed
    assert not any(tmp_path.iterdir())
