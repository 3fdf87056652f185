"""Evaluates the part of XPointer and XPath that XDMF writers use.

ElementTree's own XPath counts positions differently.
"""

import re
from functools import cache
from xml.etree.ElementTree import Element

from simshard.model.errors import SampleError

_STEP = re.compile(r"(//?)([\w*]+)((?:\[(?:[^\]\"']|\"[^\"]*\"|'[^']*')*\])*)")
_PREDICATE = re.compile(r"\[((?:[^\]\"']|\"[^\"]*\"|'[^']*')*)\]")


class XPointerFinder:
    """Finds the elements of one XML tree that a pointer names, and caches the answers."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self._top = Element("document")
        self._top.append(root)
        self.find = cache(self._find)

    def _find(self, pointer: str) -> list[Element]:
        scheme, path = "", pointer
        if wrapped := re.fullmatch(r"(element|xpointer)\((.*)\)", pointer, re.S):
            scheme, path = wrapped[1], wrapped[2].strip()
        if scheme == "element":
            path = re.sub(r"/(\d+)", r"/*[\1]", path)
        steps = list(_STEP.finditer(path))
        if "".join(step[0] for step in steps) != path:
            raise SampleError(f"the pointer {pointer} is of a form that is not read")
        found = [self._top]
        for axis, tag, predicates in (step.groups() for step in steps):
            parents = dict.fromkeys(p for e in found for p in e.iter()) if axis == "//" else found
            found = []
            for parent in parents:
                matching = [item for item in parent if tag in ("*", item.tag)]
                for predicate in _PREDICATE.findall(predicates) if matching else ():
                    matching = _filtered(matching, predicate.strip())
                found += matching
        return found


def _filtered(elements: list[Element], predicate: str) -> list[Element]:
    if predicate.isdecimal():
        return elements[int(predicate) - 1 : int(predicate)]
    if equal := re.fullmatch(r"@(\w+)\s*=\s*([\"'])(.*)\2", predicate):
        return [item for item in elements if item.get(equal[1]) == equal[3]]
    if re.fullmatch(r"self::\w+(\s+or\s+self::\w+)*", predicate):
        tags = re.findall(r"self::(\w+)", predicate)
        return [item for item in elements if item.tag in tags]
    raise SampleError(f"the pointer's test [{predicate}] is of a form that is not read")
