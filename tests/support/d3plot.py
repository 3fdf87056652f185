"""Writes `d3plot` families word by word, from LS-DYNA's database manual and without lasso."""

import numpy as np

ADDRESSES = {
    **{"type": 11, "ndim": 15, "numnp": 16, "icode": 17, "nglbv": 18, "it": 19, "iu": 20, "iv": 21},
    **{"nel8": 23, "nv3d": 27, "nel2": 28, "nv1d": 30, "nel4": 31, "nv2d": 33, "maxint": 36},
    **{"nmsph": 37, "narbs": 39, "nelt": 40, "nv3dt": 42, "ioshl1": 43, "ioshl2": 44, "ioshl4": 46},
    **{"ncfdv1": 48, "nmmat": 51, "npefg": 54, "nel48": 55, "extra": 57, "quadr": 74, "penout": 78},
}
CUBE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
END = -999999.0


class Family:
    """A model whose elements are rows of nodes and then the part, all counted from 1."""

    def __init__(self, points=CUBE, solids=(), tshells=(), beams=(), shells=(), word=4, **control):
        self.points, self.word = np.array(points, float), word
        self.elements = solids, tshells, beams, shells
        self.parts = {1: b"steel"}  # titles by the user's number, in the order of the input
        self.before_mesh, self.after_numbers = [], []
        self.control = {
            **{"type": 1, "ndim": 4, "numnp": len(points), "icode": 6, "iu": 1, "maxint": 3},
            **{"nel8": len(solids), "nelt": len(tshells), "nel2": len(beams), "nel4": len(shells)},
            **control,
        }

    def ints(self, *values):
        return b"".join(np.array(own, f"<i{self.word}").tobytes() for own in values)

    def floats(self, *values):
        return b"".join(np.array(own, f"<f{self.word}").tobytes() for own in values)

    def closed(self, data):
        data += self.floats(END)
        return data + bytes(-len(data) % (512 * self.word))

    def mesh(self):
        """Node numbers count in tens, and those of solids, beams, shells, thick shells in 100s."""
        solids, tshells, beams, shells = map(len, self.elements)
        counts, parts = [len(self.points), solids, beams, shells, tshells], list(self.parts)
        numbers = self.ints(
            [-1, 0, 0, 0, 0, *counts, 0, 0, 0, len(parts), 0, len(parts)],
            10 * np.arange(1, counts[0] + 1),
            *(100 * kind + np.arange(count) for kind, count in enumerate(counts[1:], 1)),
            *(sorted(parts), parts, np.argsort(parts) + 1),
        )
        control = np.zeros(64 + self.control.get("extra", 0), int)
        sizes = {"narbs": len(numbers) // self.word, "nmmat": len(parts)}
        for name, value in (sizes | self.control).items():
            control[ADDRESSES[name]] = value
        head = b"model".ljust(10 * self.word) + self.ints(control[10:14]) + self.floats(960)
        head += self.ints(control[15:], self.before_mesh)
        geometry = self.floats(self.points) + self.ints(*self.elements)
        return head + geometry + numbers + self.ints(self.after_numbers)

    def titles(self):
        named = (self.ints(number) + title.ljust(72) for number, title in self.parts.items())
        head = self.floats(END) + self.ints(90000) + b"Tr\xe4ger".ljust(72)
        return head + self.ints(90001, len(self.parts)) + b"".join(named)

    def write(self, folder, *files, name="d3plot"):
        """Each of `files` is a list of states, and each state a list of its numbers and arrays."""
        (folder / name).write_bytes(self.closed(self.mesh() + self.titles()))
        for number, states in enumerate(files, 1):
            data = b"".join(self.floats(*state) for state in states)
            (folder / f"{name}{number:02}").write_bytes(self.closed(data))
        return folder / name
