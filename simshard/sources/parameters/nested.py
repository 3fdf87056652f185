"""Flattens JSON and YAML into named cells."""

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

from simshard.config.loader import compose_yaml
from simshard.model.errors import UsageError
from simshard.model.wording import printable
from simshard.sources.parameters.cells import ExactNumber, TextCell, tidy
from simshard.sources.parameters.matching import match
from simshard.sources.parameters.sheet import ID_NAMES, Sheet, check_size, normalize_name

_MAX_DEPTH = 16
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(_[0-9]{3})+(\.[0-9]*)?")


class Pairs(list[tuple[str, Any]]):
    """An object's keys and values. A dict would hide a key that is there twice."""


def parse_json(text: str, path: Path) -> Any:
    """Parse JSON, keeping numbers as written. Several values, as in JSON Lines, give a list."""
    decoder = json.JSONDecoder(
        object_pairs_hook=Pairs,
        parse_int=ExactNumber,
        parse_float=ExactNumber,
        parse_constant=ExactNumber,
    )
    values: list[Any] = []
    position, blank = 0, re.compile(r"\S")
    try:
        while (found := blank.search(text, position)) or not values:
            value, position = decoder.raw_decode(text, found.start() if found else position)
            values.append(value)
    except json.JSONDecodeError as error:
        is_loose = re.compile(r"[/#']|,?\s*[\]}]").match(text, error.pos)
        hint = " JSON allows no comments, single quotes or trailing commas." if is_loose else ""
        raise UsageError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}.{hint}"
        ) from None
    except RecursionError:
        raise _too_deep(path) from None
    return values if values[1:] else values[0]


def parse_yaml(text: str, path: Path) -> Any:
    """Parse YAML into `Pairs`, lists and text, leaving the types to the columns."""

    def value_of(node: yaml.Node | None) -> Any:
        if isinstance(node, yaml.MappingNode):
            own = Pairs((str(key.value), value_of(value)) for key, value in node.value)
            return _merged(own)
        if isinstance(node, yaml.SequenceNode):
            return [value_of(item) for item in node.value]
        if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
            return None
        # Unquoted, it is read as a table's cell is: 1e5 is a number, and `no` and 0012 are text.
        if node.style:
            return node.value
        text = node.value.replace("_", "") if _THOUSANDS.fullmatch(node.value) else node.value
        return _Unquoted(re.sub(r"(?i)^([+-]?)\.(inf|nan)$", r"\1\2", text))

    return value_of(compose_yaml(text, path))


def _merged(pairs: Pairs) -> Pairs:
    """Apply `<<: *defaults`, which gives the keys that the mapping lacks."""
    own = Pairs(pair for pair in pairs if pair[0] != "<<")
    for defaults in (value for key, value in pairs if key == "<<" and isinstance(value, list)):
        for item in [defaults] if isinstance(defaults, Pairs) else defaults:
            known = dict(own)
            own += (
                [pair for pair in item if pair[0] not in known] if isinstance(item, Pairs) else []
            )
    return own


class _Unquoted(str):
    """A YAML value without quotes, which may be a number."""


def flatten_cells(value: Any, path: Path, name: str = "", depth: int = 0) -> list[tuple[str, str]]:
    """Return (name, cell) pairs: `{inlet: {U: [1, 0]}}` gives `inlet_U_0` and `inlet_U_1`."""
    if depth > _MAX_DEPTH:
        raise _too_deep(path)
    if isinstance(value, list):
        items = value if isinstance(value, Pairs) else enumerate(value)
        prefix = f"{name}_" if name else ""
        named = ((prefix + printable(tidy(str(key))), item) for key, item in items)
        return [cell for own, item in named for cell in flatten_cells(item, path, own, depth + 1)]
    if isinstance(value, ExactNumber | _Unquoted):
        return [(name, value)]
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else value
    return [(name, TextCell(printable(tidy(text))))]


def sheet_of(
    document: Any, path: Path, id_columns: Sequence[str], runs: Collection[str] = ()
) -> Sheet:
    """Build a sheet from records in a list or by id, or from columns by name."""
    ids = list(map(normalize_name, id_columns)) or list(ID_NAMES)
    own_key = "run" if id_columns[1:] else ids[0]
    if isinstance(document, Pairs):
        values = [value for _, value in document]
        lists = [v for v in values if type(v) is list and v and isinstance(v[0], Pairs)]
        if len(lists) == 1:
            document = lists[0]
        elif all(type(v) is list for v in values) or any(
            normalize_name(key) in ids for key, _ in document
        ):
            document = _records(document, path)
        elif all(isinstance(value, Pairs) for value in values) and _is_by_column(document, runs):
            index = Pairs((row, row) for row, _ in values[0])
            document = _records(Pairs([("", index), *document]), path)
        elif all(isinstance(value, Pairs) for value in values):
            has_ids = all(any(normalize_name(key) in ids for key, _ in value) for value in values)
            document = values if has_ids else [Pairs([(own_key, k), *v]) for k, v in document]
    if (
        type(document) is not list
        or not document
        or not all(isinstance(r, Pairs) for r in document)
    ):
        raise UsageError(f"{path} is not a table: it needs a list of objects, one for each run.")
    check_size(path, len(document), 1)
    records = [
        unique(flatten_cells(item, path), f"{path}, record {n}")
        for n, item in enumerate(document, 1)
    ]
    header = list(dict.fromkeys(name for record in records for name in record))
    check_size(path, len(records), len(header))
    rows = [[record.get(name, "") for name in header] for record in records]
    return Sheet(list(enumerate([header, *rows])), "record")


def _is_by_column(document: Pairs, runs: Collection[str]) -> bool:
    """Return whether the inner keys are the runs, as pandas writes a frame that they index."""
    outer, inner = (dict(item) for item in (document, document[0][1]))
    return bool(match(inner, runs).rows) and not match(outer, runs).rows


def unique(cells: list[tuple[str, str]], where: str) -> dict[str, str]:
    """Return the cells as a dict, or raise `UsageError` if a name is there twice."""
    found: dict[str, str] = {}
    for name, cell in cells:
        if name in found:
            raise UsageError(f'{where}: "{name}" is there twice.')
        found[name] = cell
    return found


def _records(columns: Pairs, path: Path) -> list[Pairs]:
    """Turn columns into records. A column is a list or, as pandas writes it, an object by row."""
    if not all(isinstance(column, list) for _, column in columns):
        return [columns]
    if len({len(column) for _, column in columns}) > 1:
        raise UsageError(f"{path}: its columns are not all of one length.")
    rows: dict[object, Pairs] = {}
    for name, column in columns:
        for row, value in column if isinstance(column, Pairs) else enumerate(column):
            rows.setdefault(row, Pairs()).append((name, value))
    return list(rows.values())


def _too_deep(path: Path) -> UsageError:
    return UsageError(f"{path} is nested more than {_MAX_DEPTH} deep, which is the limit.")
