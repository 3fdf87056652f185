"""Has lasso decode a `d3plot`, from temporary files of the mesh and one state.

Given the family itself, lasso scans all its files for each state, loads the first file whole, and
drops a state that is cut. So the states are found here.
"""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import Fields
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.structural.dyna_family import (
    D3PLOT_MARK,
    END_MARKER,
    State,
    pieces_of,
    states_of,
)
from simshard.sources.mirror.folders import scratch_beside

_FEMZIP = 76_893_465
_NEL8 = 23  # the word that counts the solids, and is negative if any has 10 nodes
# The words that begin each kind of text after the mesh. No state follows the other kinds.
_RUN_TITLE, _PART_TITLES, _CONTACT_TITLES = 90_000, 90_001, 90_002
_OTHER_TEXT = (90_020, 90_021, 90_100, 900_100)

# The words that a state has for each node, by lasso's flags.
_NODE_WORDS = {
    **dict.fromkeys(("displacement", "velocity", "acceleration", "heat_flux"), 3),
    **{"temperatures": 1, "temperature_layers": 2, "temperature_gradient": 1, "mass_scaling": 1},
    **{"residual_forces": 3, "residual_moments": 3, "deletion_data": 1},
}


class Database:
    """A family of files, with lasso's `header` and arrays of the `geometry`, and its `states`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # Importing lasso gives the root logger a handler, unless it has one.
        logging.root.addHandler(placeholder := logging.NullHandler())
        try:
            self._lasso = import_extra("lasso.dyna", "dyna", path)
        finally:
            logging.root.removeHandler(placeholder)
        self.header = header = self._read_header()
        self._word = np.dtype(header.ftype)
        pieces = list(pieces_of(path, self._word))
        self._root, self._position = pieces[0], 0
        self._mesh, state_words, self.rigid_shells = self._take_mesh()
        self._state_bytes = state_words * header.wordsize
        self.geometry: Fields = self._decoded(self._lasso.D3plot, self._mesh).arrays
        if header.has_solid_2_extra_nodes:
            self.geometry["solid_last_nodes"] = self._take(2 * header.n_solids) - 1
        self._take(5 * header.n_shells_8_nodes + 13 * int(header.n_solids_20_node_hexas))
        self._take_titles()
        self.states = states_of(pieces, self._position, self._state_bytes, self._word)

    def arrays(self, state: State) -> Fields:
        """Return a state's arrays by lasso's names."""
        data = state.piece.read(state.start, self._state_bytes)
        arrays = self._decoded(self._lasso.D3plot, self._mesh, data).arrays
        return {name: own[-1] for name, own in arrays.items() if name not in self.geometry}

    def _decoded(self, decode: Callable[[str], Any], *files: Array) -> Any:
        """Call lasso on a family of these files, and keep what it logs from the user's handlers."""
        logger, thread = logging.getLogger("lasso.dyna.d3plot"), threading.get_ident()
        logger.addFilter(is_from_elsewhere := lambda _: threading.get_ident() != thread)
        try:
            with TemporaryDirectory(prefix="simshard-", dir=scratch_beside(self._path)) as folder:
                for name, data in zip(("d3plot", "d3plot01"), files, strict=False):
                    with Path(folder, name).open("wb") as file:
                        file.write(data.data)
                        file.write(b"\xff")  # lasso finds the end by the last byte that is not 0
                with reporting_damage(self._path.name, RuntimeError, ValueError, LookupError):
                    return decode(str(Path(folder, "d3plot")))
        finally:
            logger.removeFilter(is_from_elsewhere)

    def _read_header(self) -> Any:
        with self._path.open("rb") as file:
            head = file.read(2048)
        if not re.match(D3PLOT_MARK, head, re.S):
            raise SampleError(f"{self._path.name} is cut short, or is not a d3plot")
        if re.match(rb".{44}\xff{4}|.{88}\xff{8}", head, re.S):  # a file type of -1
            unread: str | None = "the output of *DATABASE_EXTENT_BINARY_COMP"
        else:
            header = self._decoded(self._lasso.D3plotHeader, np.frombuffer(head, np.uint8))
            unread = next(_unread_output(header), None)
        if unread:
            raise SampleError(
                f"{self._path.name} is not read, since it has {unread}. Have the solver write it "
                "without that, or read it with a `reader` of your own"
            )
        return header

    def _take(self, words: int) -> Array:
        """Return the next words of the first file, as integers."""
        start, self._position = self._position, self._position + words * self._word.itemsize
        if not start <= self._position <= self._root.length:
            raise SampleError(f"{self._path.name} is cut short, or its counts are damaged")
        return self._root.read(start, self._position - start).view(f"i{self._word.itemsize}")

    def _take_mesh(self) -> tuple[Array, int, int]:
        """Return the words of the mesh, how many a state has, and the count of rigid shells."""
        header, n = self.header, self.header.raw_header  # by the manual's names
        solids, bag_words = header.n_solids, 0
        self._take(64 + n["extra"])
        rigid = int(self._take(2 + n["nmmat"])[0]) if header.has_material_type_section else 0
        self._take(n["ialemat"])
        at_node = sum(
            size for flag, size in _NODE_WORDS.items() if getattr(header, f"has_node_{flag}")
        )
        state = 1 + n["nglbv"] + n["numnp"] * at_node + solids * (n["nv3d"] + int(n.get("nt3d", 0)))
        state += n["nelt"] * n["nv3dt"] + n["nel2"] * n["nv1d"] + (n["nel4"] - rigid) * n["nv2d"]
        state += header.has_element_deletion_data * (solids + n["nelt"] + n["nel2"] + n["nel4"])
        if n["nmsph"]:
            sizes = self._take(int(self._take(1)[0]) - 1)[:10]
            state += n["nmsph"] * (1 + int(np.abs(sizes).sum()))
        if n["npefg"] > 0:
            fixed, of_particle, particles, of_bag = self._take(4).tolist()
            self._take(header.has_airbag_n_chambers + 9 * (fixed + of_particle + of_bag))
            bag_words = header.n_airbags * fixed
            state += particles * of_particle + header.n_airbags * of_bag
        self._take(3 * n["numnp"] + 9 * (solids + n["nelt"]) + 6 * n["nel2"] + 5 * n["nel4"])
        self._take(n["narbs"] + 2 * n["nmsph"] + bag_words)
        if state <= 0:
            raise SampleError(f"{self._path.name} is damaged: its header has negative counts")
        mesh = self._root.read(0, self._position).view(header.itype)
        mesh[_NEL8] = solids  # or lasso would skip the further nodes of tetrahedra twice
        return mesh, state, rigid

    def _take_titles(self) -> None:
        """Read the parts' titles, and stop where a state starts. lasso needs all text in UTF-8."""
        word = self._word.itemsize
        entry = np.dtype([("id", self.header.itype), ("title", "S72")])
        while self._position < self._root.length:
            if (kind := self._take(1)) == _RUN_TITLE:
                self._take(72 // word)
            elif kind in (_PART_TITLES, _CONTACT_TITLES):
                titles = self._take(int(self._take(1)[0]) * entry.itemsize // word).view(entry)
                if kind == _PART_TITLES:
                    self.geometry["part_titles"] = titles
            elif kind in _OTHER_TEXT:
                self._position = self._root.length
            elif kind.view(self._word) != END_MARKER:
                self._position -= word
                return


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
