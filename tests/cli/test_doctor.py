"""`simshard doctor`, which also proves that the webdataset package reads what simshard writes."""

import json

import pytest
from commands import run
from webdataset import tariterators

from simshard.cli import doctor


def test_doctor_makes_a_round_trip_in_secure_mode_without_asking_the_hub(hub, tmp_path):
    printed = run("doctor", "--json", cwd=tmp_path, PREFECT_API_URL=None, WDS_SECURE=1).stdout
    checkup = json.loads(printed)
    assert (checkup["ok"], checkup["hub_token"], hub.log) == (True, True, [])
    assert ("plaid" in checkup["extras"], "test" in checkup["extras"]) == (True, False)
    assert "read back exactly" in printed
    assert "also by webdataset" in checkup["findings"][0]["detail"]
    assert hub.token not in printed
    assert not any(tmp_path.iterdir())


def flip_last_bit(data):
    return data[:-1] + bytes([data[-1] ^ 1])


MISREADINGS = {
    "keys": lambda name, data: (name.replace("sample_", "other_"), data),
    "members": lambda name, data: (name.replace("field", "other"), data),
    "values": lambda name, data: (name, flip_last_bit(data) if "field" in name else data),
}


@pytest.mark.parametrize("what", MISREADINGS)
def test_the_round_trip_fails_if_webdataset_disagrees(monkeypatch, what):
    real = tariterators.tar_file_iterator

    def misread(*args, **kwargs):
        for member in real(*args, **kwargs):
            name, data = MISREADINGS[what](member["fname"], member["data"])
            yield {"fname": name, "data": data}

    monkeypatch.setattr(tariterators, "tar_file_iterator", misread)
    monkeypatch.delenv("PREFECT_API_URL")
    checkup = doctor.examine()
    assert [finding.ok for finding in checkup.findings] == [False, True, True]
    assert not checkup.ok
    assert f"webdataset reads other {what}" in checkup.findings[0].detail


def test_the_advice_for_an_extra_names_only_packages_that_an_index_has():
    extras = doctor._extras()
    assert extras["pyvista"].packages == ["pyvista", *extras["vtk"].packages]
    assert extras["vtk"].packages[0] == "vtk"
    assert not any("simshard" in extra.packages for extra in extras.values())


def test_an_extra_needs_no_package_that_is_for_another_platform(monkeypatch):
    required = ['vtk; extra == "vtk"', 'absent; python_version < "3" and extra == "vtk"']
    monkeypatch.setattr("importlib.metadata.requires", lambda _: required)
    assert doctor._extras()["vtk"].packages == ["vtk"]
