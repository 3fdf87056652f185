"""Reads `simshard.yaml` and other YAML files, with errors that name the line or the key."""

import re
from collections.abc import Container, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from simshard.config.questions import COLLECTIONS, with_answers
from simshard.config.settings import Config, DatasetConfig
from simshard.config.text import decode_text, read_bytes
from simshard.model.errors import UsageError

Model = TypeVar("Model", bound=BaseModel)


_MAX_BYTES, _MAX_VALUES, _MAX_DEPTH = 256_000, 20_000, 16
# For the mistakes that an editor does not show.
_HINTS = {
    r"(?m)^ *\t": " Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": " The file has a no-break space, which YAML does not take for a space.",
}
_NOT_A_KEY = re.compile(r"\[key\]|str|(list|function-\w+)\[.*\]")
_TOO_DEEP = f"it is nested more than {_MAX_DEPTH} deep"


class _TypedYamlLoader(yaml.SafeLoader):
    """A YAML loader for files that people type, with limits on their size and depth.

    It counts values as they are once aliases are expanded.
    """

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = self._count = 0
        self._extents: dict[int, tuple[int, int]] = {}  # by node, its values and its height

    def fetch_more_tokens(self) -> None:
        # The scanner looks far ahead among open brackets, and slowly.
        if self.flow_level > _MAX_DEPTH:
            raise self._beyond(_TOO_DEEP)
        super().fetch_more_tokens()

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        before, is_alias = self._count, self.check_event(yaml.AliasEvent)
        if self._depth == _MAX_DEPTH:
            raise self._beyond(_TOO_DEEP)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            inner = [] if isinstance(node, yaml.ScalarNode) else node.value
            if isinstance(node, yaml.MappingNode):
                inner = [part for pair in inner for part in pair]
            height = max((self._extents[id(part)][1] for part in inner), default=0)
            self._extents[id(node)] = self._count - before + 1, height + 1
        # An alias inside its own anchor has no end.
        size, height = self._extents.get(id(node), (0, _MAX_DEPTH + 1))
        self._count = before + size
        if self._depth + height > _MAX_DEPTH:
            raise self._beyond(_TOO_DEEP)
        if self._count > _MAX_VALUES:
            raise self._beyond(f"it has more than {_MAX_VALUES:,} values")
        return node

    def _beyond(self, problem: str) -> yaml.MarkedYAMLError:
        mark = self.get_mark()
        return yaml.MarkedYAMLError(problem=f"{problem}, which is the limit", problem_mark=mark)

    def construct_document(self, node: yaml.Node) -> Any:
        # An error offers `parameters: {encoding: cp1252}` to a file that has `parameters` already.
        return super().construct_document(_joined(node, (*COLLECTIONS, "answer")))

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                # YAML would keep the last of the two, and say nothing.
                if not self._are_equal(seen.setdefault(key.value, value), value):
                    problem = f'the key "{key.value}" appears twice'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                # A field called NO is nitric oxide, not False.
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def _are_equal(self, one: yaml.Node, other: yaml.Node) -> bool:
        build = partial(self.construct_object, deep=True)
        return one is other or build(one) == build(other)


def _joined(node: yaml.Node, keys: Container[str] | None = None) -> yaml.Node:
    """Return a mapping in which the sections that share one of these keys, or any key, are one."""
    if not isinstance(node, yaml.MappingNode):
        return node
    pairs: list[tuple[yaml.Node, yaml.Node]] = []
    places: dict[str, int] = {}
    for key, value in node.value:
        is_section = isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.MappingNode)
        is_wanted = is_section and (keys is None or key.value in keys)
        if is_wanted and (place := places.setdefault(key.value, len(pairs))) < len(pairs):
            both = yaml.MappingNode(value.tag, [*pairs[place][1].value, *value.value])
            pairs[place] = key, _joined(both)
        else:
            pairs.append((key, value))
    return yaml.MappingNode(node.tag, pairs, node.start_mark)


# Numbers, dates and yes/no stay as typed, and each key's own type decides what they mean. YAML 1.1
# would make 010 eight, the folder 2026-01-05 a date, and `required: [NO]` a boolean.
for _tag in ("bool", "int", "float", "timestamp"):
    _TypedYamlLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


@contextmanager
def _explaining(text: str, path: Path) -> Iterator[None]:
    """Turn a YAML error into a `UsageError` that names the file and the line."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hints = "".join(hint for mark, hint in _HINTS.items() if re.search(mark, text))
        raise UsageError(f"{path}{line}: {error.problem}.{hints}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not YAML: {error}") from None


def compose_yaml(text: str, path: Path) -> yaml.Node | None:
    """Parse YAML into its nodes, within the limits for typed files."""
    with _explaining(text, path):
        return yaml.compose(text, _TypedYamlLoader)


def read_yaml(path: Path, typed: bool = False) -> dict[str, Any]:
    """Read a YAML file of keys and values.

    A file that was `typed` by a person has limits, and its numbers, dates and booleans stay text.
    """
    text = decode_text(read_bytes(path, _MAX_BYTES if typed else None), path)
    with _explaining(text, path):
        document = yaml.load(text, _TypedYamlLoader if typed else yaml.SafeLoader)
    if not isinstance(document, dict | None):
        raise UsageError(f"{path} must hold keys and values, one `key: value` a line.")
    return document or {}


def load_config(path: Path, overrides: dict[str, Any] | None = None) -> Config:
    """Read and validate a configuration file, with any `overrides` on top."""
    settings = with_answers(read_yaml(path, typed=True), path)
    for key, value in (overrides or {}).items():
        both = isinstance(value, dict) and isinstance(settings.get(key), dict)
        settings[key] = settings[key] | value if both else value
    return validated(Config, settings, str(path), path.absolute().parent).from_file(path.resolve())


def output_named_in(path: Path) -> Path | None:
    """Return the dataset's folder that a configuration names, even if the rest is broken."""
    with suppress(UsageError, OSError, yaml.YAMLError):
        try:
            settings = read_yaml(path, typed=True)
        except UsageError:
            text = read_bytes(path, _MAX_BYTES).decode("utf-8-sig", "replace")
            line = re.search(r"(?m)^output *: .*", text)
            settings = yaml.load(line[0], _TypedYamlLoader) if line else {}
        given = {"output": settings.get("output")}
        return validated(DatasetConfig, given, str(path), path.absolute().parent).output
    return None


def validated(model: type[Model], settings: Any, origin: str, folder: Path | None = None) -> Model:
    """Build `model` from `settings`, or raise a `UsageError` with a line for each fault.

    Each line starts with `origin`. Paths are relative to `folder`, or else to the current one.
    """
    try:
        return model.model_validate(settings, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        raise UsageError("\n".join(f"{origin}: {_explain(e)}" for e in error.errors())) from None


def _explain(error: Any) -> str:
    # pydantic also names each member of a union there, as `str` or `list[str]`.
    names = [str(part) for part in error["loc"]]
    where = ".".join(name for name in names if not _NOT_A_KEY.fullmatch(name))
    if error["type"] == "missing":
        return f'the key "{where}" is missing.'
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"]).removesuffix(".")
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"expected keys and values, got {error['input']!r}"
    else:
        problem = f"{error['msg'][0].lower()}{error['msg'][1:]}, got {error['input']!r}"
    return f"{where}: {problem}." if where else f"{problem}."
