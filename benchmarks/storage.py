"""Writing, reading and size, beside the peers."""

import math
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measuring import apart, bytes_in, clear, medians, seconds, show
from benchmarks.peers import PEERS, Peer
from benchmarks.workloads import WORKLOADS, Workload, arrays_of, total
from simshard.codec.checksums import checksum

LIMIT_SECONDS = 40


def _write(peer: Peer, workload: Workload, folder: Path) -> float | None:
    clear(folder)
    return apart(lambda: seconds(partial(peer.write, workload, folder)), LIMIT_SECONDS)


def _read(peer: Peer, workload: Workload, folder: Path, expected: float) -> float | None:
    order = random.Random(0).sample(range(workload.count), workload.count)

    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb", buffering=0) as opened:
            while opened.read(1 << 20):
                pass  # into the page cache
    return timed_read(partial(peer.read, folder, order), expected)


def timed_read(read: Callable[[], float], expected: float) -> float | None:
    def checked() -> None:
        # Loose enough for float32.
        if not math.isclose(found := read(), expected, rel_tol=1e-4):
            raise ValueError(f"the fields add up to {found}, and not to {expected}")

    return apart(partial(seconds, checked), LIMIT_SECONDS)


def facts_of(workload: Workload) -> tuple[float, int]:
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
    # Those that write alike share one dataset.
    writer = {n: next(w for w in names if PEERS[w].write is PEERS[n].write) for n in names}
    folders = {name: scratch / str(names.index(writer[name])) for name in names}
    for workload in WORKLOADS.values():
        facts = apart(partial(facts_of, workload))
        assert facts
        fields, distinct = facts
        written = medians(
            {
                name: partial(_write, PEERS[name], workload, folders[name])
                for name in writer.values()
            }
        )
        readable = [name for name in names if written[writer[name]]]
        read = medians(
            {n: partial(_read, PEERS[n], workload, folders[n], fields) for n in readable}
        )
        for name in names:
            writes[name].append(_cell(written[writer[name]], written["floor"]))
            if name in readable:
                reads[name].append(_cell(read[name], read["floor"]))
                sizes[name].append(f"{bytes_in(folders[name]) / distinct:.3f}")
            else:
                reads[name].append("not written")
                sizes[name].append("not written")
        for folder in folders.values():
            clear(folder)
    columns = ["", *WORKLOADS]
    show("Writing: seconds (times the floor)", columns, (writes[name] for name in written))
    show("Reading: seconds (times the floor)", columns, reads.values())
    show("Size, over the bytes of the distinct arrays", columns, (sizes[name] for name in written))
