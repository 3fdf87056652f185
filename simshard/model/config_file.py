"""Reading `simshard.yaml`, with errors that name the key."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from simshard.model.config import Config
from simshard.model.errors import UsageError
from simshard.model.text import read_text

Model = TypeVar("Model", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                # YAML would keep the last of the two, and say nothing.
                if key.value in seen:
                    problem = f'the key "{key.value}" appears twice'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                # A field called NO is nitric oxide, not False.
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


# Numbers, dates and yes/no stay as typed, and each key's own type decides what they mean. YAML 1.1
# would make 010 eight, the folder 2026-01-05 a date, and `required: [NO]` a boolean.
for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> dict[str, Any]:
    try:
        document = yaml.load(read_text(path), loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not YAML: {error}") from None
    if not isinstance(document, dict | None):
        raise UsageError(f"{path} must hold keys and values, one `key: value` a line.")
    return document or {}


def load_config(path: Path, overrides: dict[str, Any] | None = None) -> Config:
    """The file's settings, with any `overrides` on top."""
    settings = read_yaml(path, _Loader)
    for key, value in (overrides or {}).items():
        both = isinstance(value, dict) and isinstance(settings.get(key), dict)
        settings[key] = settings[key] | value if both else value
    return validated(Config, settings, str(path), path.absolute().parent)


def validated(model: type[Model], settings: Any, origin: str, folder: Path | None = None) -> Model:
    try:
        return model.model_validate(settings, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        raise UsageError("\n".join(f"{origin}: {_explain(e)}" for e in error.errors())) from None


def _explain(error: Any) -> str:
    where = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "missing":
        return f'the key "{where}" is missing.'
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"expected keys and values, got {error['input']!r}"
    else:
        problem = f"{error['msg'][0].lower()}{error['msg'][1:]}, got {error['input']!r}"
    return f"{where}: {problem}." if where else f"{problem}."
