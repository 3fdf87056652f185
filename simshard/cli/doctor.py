"""The checks of `simshard doctor`, which reach no host but a configured Prefect server."""

import os
import platform
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from packaging.requirements import Requirement

from simshard.model.errors import SimshardError, describe
from simshard.model.manifest import Record
from simshard.model.release import VERSION
from simshard.model.sample import Sample
from simshard.model.tree import data_array, new_base, new_tree

_FOR_DEVELOPERS = ("test", "lint", "bench")
# In lower case, as webdataset gives it.
_FIELD_MEMBER = "base__field.npy"


class Diagnosis(Record):
    """The outcome of one check."""

    name: str
    ok: bool
    detail: str


class Extra(Record):
    """The packages of an optional extra, and whether all are installed."""

    installed: bool
    packages: list[str]


class Checkup(Record):
    """The result of `simshard doctor`."""

    ok: bool
    version: str
    python: str
    findings: list[Diagnosis]
    extras: dict[str, Extra]
    hub_token: bool


def examine() -> Checkup:
    """Run every check, also after one has failed, and return the findings."""
    checks = {"round trip": _round_trip, "Prefect server": _prefect, "Hub token": _token}
    findings = [_finding(name, check) for name, check in checks.items()]
    return Checkup(
        ok=all(finding.ok for finding in findings),
        version=VERSION,
        python=platform.python_version(),
        findings=findings,
        extras=_extras(),
        hub_token=findings[-1].detail.startswith("set"),
    )


def _finding(name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(name=name, ok=True, detail=check())
    except Exception as error:
        return Diagnosis(name=name, ok=False, detail=describe(error))


def _sample(number: int) -> Sample:
    tree, base = new_tree(), new_base("Base", 1, 1, 0.0)
    base[2].append(data_array("field", np.random.default_rng(number).normal(size=100)))
    tree[2].append(base)
    return Sample({0.0: tree})


def _round_trip() -> str:
    """Write a tiny dataset, and read it back with simshard's loader and with webdataset."""
    from simshard.reading.dataset import open_dataset
    from simshard.writing.save_to_disk import save_to_disk

    with tempfile.TemporaryDirectory(prefix="simshard-doctor-") as scratch:
        folder = Path(scratch) / "dataset"
        save_to_disk(folder, _sample, {"train": range(3)}, num_proc=2)
        (batch,) = open_dataset(folder)["train"].loader(3, shuffle=False, world_size=1)
        _check_with_webdataset(sorted(folder.glob("data/train/*.tar")))
    if batch["field"].tobytes() != np.array([_sample(n)["field"] for n in range(3)]).tobytes():
        raise SimshardError("What was read is not what was written.")
    return (
        "3 samples were written by worker processes, verified and read back exactly, "
        "also by webdataset"
    )


def _check_with_webdataset(shards: list[Path]) -> None:
    """Raise unless webdataset's own reader finds the keys, members and values that were written."""
    from webdataset.autodecode import Decoder
    from webdataset.tariterators import group_by_keys, tar_file_expander

    samples: list[dict[str, Any]] = []
    for shard in shards:
        # An open file, since WDS_SECURE forbids webdataset to open a path.
        with shard.open("rb") as stream:
            members = tar_file_expander([{"url": shard.name, "stream": stream}])
            samples += map(Decoder([]), group_by_keys(members))
    keys = [sample["__key__"] for sample in samples]
    if keys != [f"sample_{number:09d}" for number in range(3)]:
        raise SimshardError(f"webdataset reads other keys than were written: {keys}.")
    for number, (key, sample) in enumerate(zip(keys, samples, strict=True)):
        names = sorted(name for name in sample if not name.startswith("__"))
        if names != [_FIELD_MEMBER, "json"]:
            raise SimshardError(f"webdataset reads other members of {key}: {names}.")
        read, written = sample[_FIELD_MEMBER], np.asarray(_sample(number)["field"])
        if read.dtype != written.dtype or not np.array_equal(read, written):
            raise SimshardError(f"webdataset reads other values of {key} than were written.")


def _prefect() -> str:
    from simshard.server.address import find_server
    from simshard.server.connection import prefect_server

    if not (address := find_server()):
        return "none is configured, so each command starts its own"
    with prefect_server() as server:
        server.wait_until_ready()
    if address.password_file:
        return f"commands use that of `simshard serve`, {address.shown}"
    return f"{address.shown} answers"


def _token() -> str:
    # The client's own look-up may go online, to renew a login.
    from huggingface_hub.constants import HF_TOKEN_PATH

    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        if os.environ.get(name, "").strip():
            return f"set by {name}, and not tried"
    if Path(HF_TOKEN_PATH).is_file() and Path(HF_TOKEN_PATH).read_bytes().strip():
        return "set by `hf auth login`, and not tried"
    return "not set; to publish, run `hf auth login` or set HF_TOKEN"


def _extras() -> dict[str, Extra]:
    extras = metadata.metadata("simshard").get_all("Provides-Extra") or ()
    packages = {extra: _packages_of(extra) for extra in extras if extra not in _FOR_DEVELOPERS}
    return {
        extra: Extra(installed=all(map(_is_installed, names)), packages=names)
        for extra, names in packages.items()
    }


def _packages_of(extra: str) -> list[str]:
    """Return what an extra installs on this platform, also through the extras that it includes."""
    names: list[str] = []
    for needed in map(Requirement, metadata.requires("simshard") or ()):
        if needed.marker and needed.marker.evaluate({"extra": extra}):
            included = (name for other in sorted(needed.extras) for name in _packages_of(other))
            names += included if needed.name == "simshard" else [needed.name]
    return names


def _is_installed(package: str) -> bool:
    return any(metadata.distributions(name=package))


def checkup_lines(checkup: Checkup) -> list[str]:
    """Return the findings as a table of text."""
    rows = {
        "simshard": f"{checkup.version}, on Python {checkup.python}",
        **{f.name: f.detail if f.ok else f"FAILED: {f.detail}" for f in checkup.findings},
        **{
            f"extra {name}": "installed"
            if extra.installed
            else f"absent; to get it, pip install {' '.join(extra.packages)}"
            for name, extra in checkup.extras.items()
        },
    }
    width = max(map(len, rows))
    return [f"{name:<{width}}  {detail}" for name, detail in rows.items()]
