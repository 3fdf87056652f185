"""Reads the elements of an `Elements_t` node, in any of the forms that CGNS allows."""

from collections.abc import Iterator

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock
from simshard.model.meshes.ragged import Ragged, counted_rows, record_starts
from simshard.model.tree import (
    ELEMENT_TYPES,
    Array,
    Node,
    child,
    data_array,
    nodes_per_element,
    value_of,
)

_WIDTHS = {code: n for code, name in enumerate(ELEMENT_TYPES) if (n := nodes_per_element(name))}


def element_type_of(node: Node) -> str:
    """Return a section's element type, such as `HEXA_8` or `MIXED`."""
    code = int(np.ravel(node[1])[0])
    if not 2 <= code < len(ELEMENT_TYPES):
        raise SampleError(f'section "{node[0]}" has the unknown element type {code}')
    return ELEMENT_TYPES[code]


def blocks_of(node: Node) -> Iterator[CellBlock]:
    """Yield a section's elements by type. Their ids count from 0, and their points from 1."""
    element, span = element_type_of(node), value_of(node, "ElementRange")
    if span is None:
        raise SampleError(f'section "{node[0]}" has no ElementRange')
    first, last = (int(end) for end in span.ravel()[:2])
    if last < first:
        return
    stream = np.ravel((child(node, "ElementConnectivity") or data_array("", span[:0]))[1])
    offsets = value_of(node, "ElementStartOffset")
    if width := nodes_per_element(element):
        count = stream.size / width
    elif element == "MIXED":
        starts = offsets[:-1] if offsets is not None else _mixed_starts(stream)
        count = len(starts)
    else:
        # Before CGNS 4, each polygon had its size before it.
        rows = counted_rows(stream) if offsets is None else Ragged(stream, offsets)
        count = len(rows.sizes)
    if count != last - first + 1 or (offsets is not None and offsets[-1] != stream.size):
        raise SampleError(
            f'section "{node[0]}" should have {last - first + 1:,} {element} elements, '
            f"which its {stream.size:,} numbers are not"
        )
    ids = np.arange(first - 1, last)
    if element != "MIXED":
        yield CellBlock(element, ids, stream.reshape(-1, width) if width else rows)
        return
    codes = stream[starts]
    for code in np.unique(codes):
        if code not in _WIDTHS:
            raise SampleError(f'section "{node[0]}" has the unknown element type {code}')
        own = codes == code
        nodes = stream[starts[own][:, None] + np.arange(1, _WIDTHS[code] + 1)]
        yield CellBlock(ELEMENT_TYPES[code], ids[own], nodes)


def _mixed_starts(stream: Array) -> Array:
    return record_starts(stream, lambda values, position: _WIDTHS[values[position]] + 1)
