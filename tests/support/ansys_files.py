"""Writes small Ansys result files, by the layout in Ansys's description of the format."""

import numpy as np

UNDEFINED = 2.0**100
# By its number, an element type's name, its nodes and its corners.
TYPES = {
    **{21: ("MASS21", 1, 1), 154: ("SURF154", 4, 4)},
    **{174: ("CONTA174", 8, 4), 181: ("SHELL181", 4, 4)},
    **{182: ("PLANE182", 4, 4), 183: ("PLANE183", 6, 3), 184: ("MPC184", 2, 2)},
    **{185: ("SOLID185", 8, 8), 186: ("SOLID186", 20, 8), 187: ("SOLID187", 10, 4)},
    **{188: ("BEAM188", 3, 2), 189: ("BEAM189", 4, 2), 281: ("SHELL281", 8, 4)},
}
_ELEMENT_RECORDS = {"ENS": 2, "ENG": 3, "EEL": 5, "EPL": 6, "EUL": 9, "ENL": 14}
_TYPE_FLAGS = {"float64": 0, "float32": 0x40, "int32": 0x80, "int64": 0x80, "int16": 0xC0}


def _text(text, words):
    return np.frombuffer(text.ljust(4 * words).encode(), ">i4").tolist()


def _as_words(values):
    return np.frombuffer(values.tobytes() + bytes(-values.nbytes % 4), "<i4").tolist()


class _Records(list):
    def add(self, values, dtype="int32", packing=None):
        """Append a record, and return where it starts."""
        values, flags = np.ravel(values).astype(dtype), _TYPE_FLAGS[dtype]
        words = _as_words(values)
        if packing and len(values) <= 32:
            bits = np.array([sum(1 << int(at) for at in np.flatnonzero(values))], "u4")
            words, flags = (
                [len(values), *_as_words(bits), *_as_words(values[values != 0])],
                flags | 8,
            )
        elif packing:
            words, flags = [len(values), np.count_nonzero(values)], flags | 0x10
            for at in np.flatnonzero(values):
                words += [*([at] if at else [0, 1]), *_as_words(values[at : at + 1])]
        flags = {"zlib": flags & 0xC0 | 0x20}.get(packing, flags)
        words += [0, 0] * (packing == "unknown")
        start = len(self)
        self += [len(words), (flags << 24 ^ 2**31) - 2**31, *words, len(words)]
        return start

    def put(self, record, values):
        """Set a record's items, which count from 1."""
        for item, value in values.items():
            self[record + 1 + item] = value


def write_rst(path, nodes, elements, sets, header=None, components=(), packing=None):
    """Write a result.

    `nodes` has a position, and perhaps three angles, by number. `elements` has a type, a material
    and nodes by number. A set has `dofs`, and any of `time`, `step`, `header`, a row by node in
    `NSL` and `VSL`, a force by node and column in `RF`, and values by element in `ENS` and such.
    """
    file, solved = _Records(), list(nodes)[::-1]
    file.add([12, *[0] * 8, *_text("21.2", 1), *[0] * 15, 256, *[0] * 74])
    top = file.add([0] * 80)
    file.put(top, {3: len(nodes), 4: 40, 7: len(elements), 9: len(sets), 20: -1, 49: len(nodes)})
    starts = file.add([0] * 80)
    times = file.add([own.get("time", 1.0) for own in sets] + [0], "float64")
    harmonics = file.add([own.get("harmonic", 0) for own in sets] + [0])
    file.put(top, {11: starts, 12: times, 15: file.add(solved), 17: harmonics, 16: len(file)})
    _add_geometry(file, nodes, elements, components, packing and "sparse")
    for number, own in enumerate(sets, 1):
        file.put(starts, {number: len(file)})
        _add_set(file, own, solved, elements, packing)
    file.put(top, header or {})
    file.put(0, {97: len(file)})
    path.parent.mkdir(parents=True, exist_ok=True)
    np.array([*file, *[0] * (-len(file) % 256)], "<i4").tofile(path)
    return path


def _add_geometry(file, nodes, elements, components, packing):
    geometry, kinds = file.add([0] * 80), sorted({own[0] for own in elements.values()})
    types = file.add([0] * len(kinds))
    for number, kind in enumerate(kinds, 1):
        name, size, corners = TYPES[kind]
        file.put(types, {number: (record := file.add([0] * 200)) - types})
        file.put(
            record, {1: number, 2: kind, 21: 2 if "PLANE" in name else 3, 61: size, 94: corners}
        )
        file.put(record, dict(zip((134, 135), _text(name, 2), strict=True)))
    file.put(geometry, {4: len(nodes), 5: len(elements), 21: types, 27: len(file)})
    for number, row in sorted(nodes.items()):
        file.add([number, *row, 0, 0, 0][:7], "float64", packing)
    index = file.add([0] * len(elements), "int64")
    for place, (number, (kind, material, own)) in enumerate(elements.items()):
        record = [material, kinds.index(kind) + 1, *[0] * 6, number, 0, *own]
        file.put(index, {2 * place + 1: file.add(record, "int32", packing) - index})
    file.put(geometry, {29: index, 49: len(components), 51: len(file)})
    for name, kind, items in components:
        file.add([kind, *_text(name, 8), *items])


def _add_set(file, own, solved, elements, packing):
    start, dofs = file.add([0] * 200), own["dofs"]
    file.put(start, {5: own.get("step", 1), 20: len(dofs), **dict(enumerate(dofs, 21))})
    file.put(start, {103: (extension := file.add([0] * 200)) - start, **own.get("header", {})})
    for name, item in (("NSL", 105), ("VSL", 131)):
        if rows := [own[name][node] for node in solved if node in own.get(name, ())]:
            file.put(start, {item: file.add(rows, "float64", packing) - start})
            file.add([place for place, node in enumerate(solved, 1) if node in own[name]])
            file.put(extension, {127: len(rows[0])})
    if forces := own.get("RF"):
        places = [solved.index(node) * len(dofs) + column + 1 for node, column in forces]
        file.put(start, {8: len(forces), 107: file.add(places, "int64") - start})
        file.add(list(forces.values()), "float64")
    if own.keys() & _ELEMENT_RECORDS:
        file.put(start, {119: (index := file.add([0] * len(elements), "int64")) - start})
        for place, number in enumerate(elements):
            file.put(index, {2 * place + 1: (table := file.add([0] * 25)) - index})
            for name, item in _ELEMENT_RECORDS.items():
                if np.any(values := own.get(name, {}).get(number, [])):
                    file.put(table, {item + 1: file.add(values, "float32", packing) - table})
                else:
                    file.put(table, {item + 1: -np.size(values)})
