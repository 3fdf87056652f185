"""Has lasso decode a `d3plot`'s mesh once, and then any one state.

lasso's own `state_filter` reads the mesh and scans the whole family again for each state, and it
drops a state that is cut. So the states are found here, and handed to lasso's private methods.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_not_truncated, reporting_damage
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.structural.dyna_family import (
    D3PLOT_MARK,
    Piece,
    cut_short,
    pieces_of,
)

_LIBRARY_ERRORS = (RuntimeError, ValueError, LookupError, OverflowError)
_FEMZIP = 76_893_465
# The words that begin a list of titles or of keywords, after the mesh's end marker.
_TITLE_TYPES = (90_000, 90_001, 90_002, 90_020, 90_021, 90_100, 900_100)


class State(NamedTuple):
    """A state's time, and where it lies."""

    time: float
    piece: Piece
    start: int


class Database:
    """A family of files, with lasso's `header` and arrays of the `geometry`, and its `states`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Importing lasso gives the root logger a handler, unless it has one.
        logging.root.addHandler(placeholder := logging.NullHandler())
        try:
            self._plot = import_extra("lasso.dyna", "dyna", path).D3plot()
            self._buffer_type = import_extra("lasso.io.binary_buffer", "dyna", path).BinaryBuffer
        finally:
            logging.root.removeHandler(placeholder)
        self.header = self._plot.header
        self._read_header()
        word = np.dtype(self.header.ftype)
        first, *later = pieces_of(path, word)
        first_state = self._read_geometry(first)
        self._state_bytes = int(self._plot._compute_n_bytes_per_state())
        if self._state_bytes <= 0:
            raise SampleError(f"{path.name} is damaged: its header has negative counts")
        self.states = [
            State(float(piece.read(start, word.itemsize).view(word)[0]), piece, start)
            for piece in (first, *later)
            for start in piece.starts(first_state if piece is first else 0, self._state_bytes)
        ]
        if not self.states:
            number = sum(len(piece.sizes) for piece in (first, *later))
            raise SampleError(f"{path.name} has no states: {path.name}{number:02} is missing")

    def arrays(self, state: State | None) -> dict[str, Array]:
        """Return a state's arrays by lasso's names. Those of None are zeros, and cost no read."""
        size = self._state_bytes
        data = state.piece.read(state.start, size) if state else np.zeros(size, np.uint8)
        plot = copy(self._plot)
        plot.arrays = {}
        plot._read_d3plot_file_generator = lambda *_: iter([1, (self._buffer(data), 1)])
        with self._calling_lasso():
            plot._read_states(str(self.path))
        return {name: np.asarray(values[0]) for name, values in plot.arrays.items()}

    def _read_header(self) -> None:
        with self.path.open("rb") as file:
            head = file.read(2048)
        if not re.match(D3PLOT_MARK, head, re.S):
            raise SampleError(f"{self.path.name} is cut short, or is not a d3plot")
        if re.match(rb".{44}\xff{4}|.{88}\xff{8}", head, re.S):  # a file type of -1
            raise self._unread("the output of *DATABASE_EXTENT_BINARY_COMP")
        self._plot._buffer = self._buffer(np.frombuffer(head, np.uint8))
        with self._calling_lasso():
            self._plot._read_header()
            unread = next(_unread_output(self.header), None)
        if unread:
            raise self._unread(unread)

    def _unread(self, what: str) -> SampleError:
        return SampleError(
            f"{self.path.name} is not read, since it has {what}. Have the solver write it without "
            "that, or read it with a `reader` of your own"
        )

    def _read_geometry(self, piece: Piece) -> int:
        """Decode the mesh and the titles, and return where the states after them start."""
        plot, header, size = self._plot, self.header, sum(piece.sizes.values())
        word, head = header.wordsize, plot._buffer
        counts = header.n_nodes, header.n_solids, header.n_thick_shells, header.n_beams
        least = 3 * sum(map(abs, (*counts, header.n_shells, header.n_parts)))
        check_not_truncated(self.path, size, least * word)
        # States may follow the mesh in one file, and a map leaves those on the disk.
        data = piece.read(0, size) if len(piece.sizes) > 1 else np.memmap(self.path, mode="r")
        plot._buffer = self._buffer(data)
        plot._buffer.read_text = partial(_text_in, data)
        plot._read_geometry_data = partial(_read_corners, plot)
        with self._calling_lasso():
            plot._parse_geometry()
        self.geometry = {name: np.array(values) for name, values in plot.arrays.items()}
        self.rigid_shells = plot._material_section_info.n_rigid_shells
        plot.arrays, plot._buffer, start = {}, head, int(plot.geometry_section_size)
        if not 0 < start <= piece.length + word:
            raise cut_short(self.path)
        if start >= piece.length or piece.read(start, word).view(header.itype)[0] in _TITLE_TYPES:
            return piece.length
        return start

    def _buffer(self, data: Array) -> Any:
        buffer = self._buffer_type()
        buffer.memoryview = data.data
        return buffer

    @contextmanager
    def _calling_lasso(self) -> Iterator[None]:
        """Report lasso's errors, and keep what it logs in this thread from the user's handlers."""
        logger, thread = logging.getLogger("lasso.dyna.d3plot"), threading.get_ident()

        def is_from_elsewhere(_: logging.LogRecord) -> bool:
            return threading.get_ident() != thread

        logger.addFilter(is_from_elsewhere)
        try:
            with reporting_damage(self.path.name, *_LIBRARY_ERRORS):
                yield
        finally:
            logger.removeFilter(is_from_elsewhere)


def _text_in(data: Array, start: int, length: int) -> str:
    """Decode text for lasso, which loses its place at any but UTF-8, and reads on past the end."""
    if start + length > len(data):
        raise ValueError("it has less text than it claims")
    return data[start : start + length].tobytes().decode("latin-1")


def _read_corners(plot: Any) -> None:
    """Decode the connectivity. lasso would also skip room there for nodes that come later."""
    header = plot.header
    has_more, header.has_solid_2_extra_nodes = header.has_solid_2_extra_nodes, False
    type(plot)._read_geometry_data(plot)
    header.has_solid_2_extra_nodes = has_more


def _unread_output(header: Any) -> Iterator[str]:
    """Yield the kinds of output in the file that lasso would misplace other data for."""
    words = header.raw_header
    point_words = 6 * header.has_solid_stress + header.has_solid_pstrain + words["neiph"]
    layer_words = header.n_shell_tshell_layers * (
        6 * header.has_shell_tshell_stress + header.has_shell_tshell_pstrain + words["neips"]
    )
    shell_words = [
        words[size] for count, size in (("nel4", "nv2d"), ("nelt", "nv3dt")) if words[count]
    ]
    kinds = {
        "FEMZIP's compression": words["nmmat"] == _FEMZIP,
        "the packed connectivity of DYNA3D": words["ndim"] < 4,
        "an unknown form of the nodes' motion": words["iu"] not in (0, 1, 2),
        "a rigid road surface": words["ndim"] in (6, 7, 9),
        "rigid bodies without their nodes (DCOMP 5 or 6)": words["ndim"] == 8,
        "numbers of 8 bytes in single precision": words["filetype"] > 1000 and header.wordsize < 8,
        "the output of a fluid or electromagnetic solver": words["ncfdv1"],
        "discrete element spheres": words["npefg"] >= 1_000_000,
        "quadratic or cubic solids": any(words.get(key) for key in ("nel27", "quadr", "cubic")),
        "contact penetrations or energies (PENOUT, ENGOUT)": words.get("penout")
        or words.get("engout"),
        "more output for solids than that of their 8 integration points": header.n_solids
        and point_words
        and words["nv3d"] > 8 * point_words,
        "less output for shells than that of their layers": any(
            0 < size < layer_words for size in shell_words
        ),
    }
    return (kind for kind, is_there in kinds.items() if is_there)
