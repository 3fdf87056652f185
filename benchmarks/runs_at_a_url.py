"""An ingest from the tests' stand-in for the Hub, against a download followed by an ingest."""

import base64
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.measuring import bytes_in, clear, hub_variables, show
from benchmarks.stages import ingest_without_prefect

RUNS, VOLUME_POINTS, WORKERS, LATENCY_SECONDS = 80, 200_000, 2, 0.05
SETTINGS = {"files": ["volume_*.vtu", "boundary_*.vtp"], "workers": WORKERS}
WAYS = {"from the URL": "_from_url()", "download, then ingest": "_download_first()"}


def _vtk_file(kind: str, points: int, seed: int) -> bytes:
    random = np.random.default_rng(seed)

    def array(name: str, components: int) -> str:
        data = random.random(points * components, np.float32).tobytes()
        text = base64.b64encode(np.uint32(len(data)).tobytes() + data).decode()
        about = f'Name="{name}" NumberOfComponents="{components}" type="Float32" format="binary"'
        return f"<DataArray {about}>{text}</DataArray>"

    return (
        f'<VTKFile type="{kind}" byte_order="LittleEndian"><{kind}>'
        f'<Piece NumberOfPoints="{points}" NumberOfCells="0"><Points>{array("Points", 3)}</Points>'
        f"<PointData>{array('U', 3)}{array('p', 1)}</PointData></Piece></{kind}></VTKFile>"
    ).encode()


def _write_campaign(folder: Path) -> None:
    """In DrivAerML's layout: a volume in two parts, a boundary, and pictures that are not read."""
    for number in range(1, RUNS + 1):
        (run := folder / f"run_{number}" / "images").mkdir(parents=True)
        volume = _vtk_file("UnstructuredGrid", VOLUME_POINTS, number)
        files = {
            f"volume_{number}.vtu.00.part": volume[: len(volume) // 2],
            f"volume_{number}.vtu.01.part": volume[len(volume) // 2 :],
            f"boundary_{number}.vtp": _vtk_file("PolyData", VOLUME_POINTS // 20, number),
            **{f"images/slice_{picture}.png": b"\x89PNG" for picture in range(20)},
        }
        for name, content in files.items():
            (run.parent / name).write_bytes(content)


def _from_url() -> None:
    ingest_without_prefect("hf://datasets/lab/cars", "dataset", **SETTINGS)


def _download_first() -> None:
    from huggingface_hub import snapshot_download

    wanted = ["*.part", "*.vtp"]
    snapshot_download("lab/cars", repo_type="dataset", local_dir="runs", allow_patterns=wanted)
    ingest_without_prefect("runs", "dataset", **SETTINGS)


def _scratch_bytes(home: Path) -> int:
    """The size of the runs' files and of their temporary copies. The dataset is not counted."""
    total = 0
    for top in (home / "runs", home / "tmp", *home.glob("dataset/.simshard/staging/*/runs")):
        for folder, _, names in os.walk(top):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
    return total


def run(scratch: Path) -> None:
    root, campaign, home = Path(__file__).parents[1], scratch / "campaign", scratch / "home"
    sys.path.append(str(root / "tests" / "support"))
    from hub_standin import Hub

    _write_campaign(campaign)
    rows, size = [], bytes_in(campaign)
    with Hub() as hub:
        hub.upload("lab/cars", campaign)
        hub.latency = LATENCY_SECONDS
        variables = hub_variables(hub, home) | {
            "SIMSHARD_CACHE": str(home / "cache"),
            "TMPDIR": str(home / "tmp"),
        }
        for way, statement in WAYS.items():
            clear(home)
            (home / "tmp").mkdir(parents=True)
            hub.log.clear()
            # In a new process, since the Hub client reads its endpoint when it is imported.
            command = [sys.executable, "-c", f"import {__name__} as this; this.{statement}"]
            began, peak = time.perf_counter(), 0
            with subprocess.Popen(command, cwd=home, env=os.environ | variables) as process:
                while process.poll() is None:
                    with suppress(FileNotFoundError):
                        peak = max(peak, _scratch_bytes(home))
                    time.sleep(0.02)
            elapsed = time.perf_counter() - began
            assert not process.returncode
            resolves = sum("/resolve/" in request.path for request in hub.log)
            rows.append(
                [way, f"{peak / 1e6:,.0f}", f"{size / peak:.1f}", resolves, f"{elapsed:.1f}"]
            )
    columns = ["", "peak of scratch, MB", "campaign / peak", "resolves", "seconds"]
    show(f"{RUNS} runs of {size / 1e6:,.0f} MB in all, with {WORKERS} workers", columns, rows)
