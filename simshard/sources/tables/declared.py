"""What the configuration and the user's pandera schema say about the parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from simshard.model.errors import UsageError
from simshard.model.sourcing import ColumnType, Parameters, Range, Reader
from simshard.sources.custom import load_object
from simshard.sources.tables.sheet import plain

_TYPES: dict[str, ColumnType] = {"int": "integer", "uin": "integer", "flo": "float", "str": "text"}


class Declared(NamedTuple):
    types: dict[str, ColumnType]
    ranges: Mapping[str, Range]
    names: list[str]  # every parameter that they name

    @classmethod
    def by(cls, settings: Parameters, others: Iterable[str] = ()) -> "Declared":
        columns = load_schema(settings.pandera).columns if settings.pandera else {}
        kinds = {name: str(column.dtype).lower()[:3] for name, column in columns.items()}
        types = {name: _TYPES[kind] for name, kind in kinds.items() if kind in _TYPES}
        names = [*settings.types, *settings.ranges, *others, *map(str, columns)]
        return cls(types | settings.types, settings.ranges, names)

    def spelt(self, names: Sequence[str]) -> list[str]:
        """As the configuration spells them, unless only that tells two apart, like T and t."""
        wanted = {plain(name): name for name in reversed(self.names)}
        plains = [plain(name) for name in names]
        return [
            wanted[key]
            if key in wanted and plains.count(key) == 1 and name not in self.names
            else name
            for name, key in zip(names, plains, strict=True)
        ]


def load_schema(source: Reader) -> Any:
    schema = load_object(source, "parameters.pandera", "schema")
    schema = schema.to_schema() if hasattr(schema, "to_schema") else schema
    if not (hasattr(schema, "validate") and isinstance(getattr(schema, "columns", None), dict)):
        raise UsageError(
            f"parameters.pandera: {source.function} is no DataFrameSchema or DataFrameModel."
        )
    return schema
