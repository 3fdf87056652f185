"""Writes EnSight Gold files in each of their forms, from lists of lines and of numbers."""

import numpy as np

FORMS = ("ascii", "C", "C big", "Fortran", "Fortran big")


def content(form, *items):
    """Return a file's bytes. An item is a line, a number, a list, or a list of lines of numbers."""
    return b"".join(_text(item) if form == "ascii" else _record(form, item) for item in items)


def _rows(item):
    items = item if isinstance(item, list) else [item]
    return [row if isinstance(row, list) else [row] for row in items]


def _text(item):
    if isinstance(item, str):
        return f"{item}\n".encode()
    words = ([f"{n:10}" if isinstance(n, int) else f"{n:12.5e}" for n in r] for r in _rows(item))
    return "".join(f"{''.join(row)}\n" for row in words).encode()


def _record(form, item):
    order = ">" if "big" in form else "<"
    if isinstance(item, str):
        data = item.encode().ljust(80, b" " if "Fortran" in form else b"\0")
    else:
        numbers = np.array([number for row in _rows(item) for number in row])
        data = numbers.astype(f"{order}{numbers.dtype.kind}4").tobytes()
    length = np.array(len(data), f"{order}i4").tobytes() if "Fortran" in form else b""
    return length + data + length


def geometry(form, *items, ids="off"):
    first = [] if form == "ascii" else [f"{form.split()[0]} Binary"]
    return content(form, *first, "a", "b", f"node id {ids}", f"element id {ids}", *items)


def coordinates(points):
    return ["coordinates", len(points), *np.array(points, float).T.tolist()]


def write_case(folder, form, parts, variables, ids="off"):
    """Write a steady case. `variables` maps lines like "scalar per node: p" to their items."""
    (folder / "a.geo").write_bytes(geometry(form, *parts, ids=ids))
    lines = ["FORMAT", "type: ensight gold", "GEOMETRY", "model: a.geo", "VARIABLE"]
    for line, items in variables.items():
        name = f"a.{line.split()[-1]}"
        (folder / name).write_bytes(content(form, "values", *items))
        lines.append(f"{line} {name}")
    (folder / "a.case").write_text("\n".join(lines) + "\n")
    return folder / "a.case"
