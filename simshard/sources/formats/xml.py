"""Parses XML so that it can neither fetch anything nor grow without bound."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from simshard.model.errors import SampleError

_MAX_FROM_ENTITIES = 16_000_000
_MAX_DEPTH = 100
_BUILT_IN_ENTITIES = {"lt": 1, "gt": 1, "amp": 1, "quot": 1, "apos": 1}


def ends_early(error: expat.ExpatError) -> bool:
    """Return whether the parser's complaint is that the file ends too soon."""
    return expat.ErrorString(error.code) in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
    )


def read_xml(path: Path) -> Element:
    """Return a file's root element, with no namespace prefixes on the tags."""
    data = path.read_bytes()
    builder, parser = TreeBuilder(), expat.ParserCreate()
    lengths, uses, depth = dict(_BUILT_IN_ENTITIES), data.count(b"&"), 0

    def declare(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        """Accept an entity only if it is internal and small.

        XDMF files often name their heavy data with an entity.
        """
        if value is None or is_parameter:
            raise SampleError(
                f'{path.name} declares the external entity "{name}", which is refused'
            )
        inner = re.findall(r"&([^#;]+);", value)
        lengths.setdefault(
            name, len(value) + sum(lengths.get(n, _MAX_FROM_ENTITIES) for n in inner)
        )
        if lengths[name] * max(uses, 1) > _MAX_FROM_ENTITIES:
            raise SampleError(f'the XML entity "{name}" in {path.name} would expand too far')

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MAX_DEPTH:
            raise SampleError(f"{path.name} is nested more than {_MAX_DEPTH} deep")
        builder.start(tag.rpartition(":")[2], attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2])

    parser.buffer_text = True
    parser.EntityDeclHandler = declare
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data.lstrip(b" \t\r\n"), True)
    except expat.ExpatError as error:
        problem = "is cut short" if ends_early(error) else "is not well-formed XML"
        raise SampleError(f"{path.name} {problem}: {error}") from error
    return builder.close()
