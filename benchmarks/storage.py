"""Writing, reading and size, beside the peers."""

import math
import random
from functools import partial
from pathlib import Path

from benchmarks.measuring import apart, bytes_in, clear, median, seconds, show
from benchmarks.peers import PEERS, Peer
from benchmarks.workloads import WORKLOADS, Workload, arrays_of, total
from simshard.store.files import checksum

LIMIT_SECONDS = 30


def _write(peer: Peer, workload: Workload, folder: Path) -> float | None:
    clear(folder)
    return apart(lambda: seconds(partial(peer.write, workload, folder)), LIMIT_SECONDS)


def _read(peer: Peer, workload: Workload, folder: Path, expected: float) -> float | None:
    order = random.Random(0).sample(range(workload.count), workload.count)

    def read() -> None:
        # Loose enough for float32.
        if not math.isclose(found := peer.read(folder, order), expected, rel_tol=1e-4):
            raise ValueError(f"the fields add up to {found}, and not to {expected}")

    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb", buffering=0) as opened:
            while opened.read(1 << 20):
                pass  # into the page cache
    return apart(partial(seconds, read), LIMIT_SECONDS)


def _facts(workload: Workload) -> tuple[float, int]:
    """The sum of its fields, and the bytes of its distinct arrays."""
    fields, distinct = 0.0, {}
    for sample in map(workload.build, range(workload.count)):
        fields += total(arrays_of(sample))
        distinct |= {checksum(value): value.nbytes for _, value in arrays_of(sample)}
    return fields, sum(distinct.values())


def _cell(time: float | None, floor: float | None) -> str:
    return f"{time:.2f} ({time / floor:.2f})" if time and floor else f"over {LIMIT_SECONDS}"


def run(scratch: Path, names: list[str]) -> None:
    writes, reads, sizes = ({name: [name] for name in names} for _ in range(3))
    folder = scratch / "dataset"
    for workload in WORKLOADS.values():
        facts = apart(partial(_facts, workload))
        assert facts
        times = {}
        for before, name in zip(["", *names], names, strict=False):
            peer = PEERS[name]
            if before and peer.write is PEERS[before].write:
                written = times[before][0]
            else:
                written = median(partial(_write, peer, workload, folder))
            read = written and median(partial(_read, peer, workload, folder, facts[0]))
            times[name] = written, read
            writes[name].append(_cell(written, times["floor"][0]))
            reads[name].append(_cell(read, times["floor"][1]) if written else "not written")
            sizes[name].append(f"{bytes_in(folder) / facts[1]:.3f}" if written else "not written")
    clear(folder)
    columns = ["", *WORKLOADS]
    show("Writing: seconds (times the floor)", columns, writes.values())
    show("Reading: seconds (times the floor)", columns, reads.values())
    show("Size, over the bytes of the distinct arrays", columns, sizes.values())
