"""One simulation."""

from collections.abc import Mapping
from typing import Any

from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.model.tree import Array, Node, names_feature, walk
from simshard.model.wording import counted, did_you_mean, listed


class Sample:
    """A mapping from time to a CGNS tree, in `data`, and the id of the run it came from.

    `sample["pressure"]` is a feature at the first time that has it, and `sample["pressure", 0.5]`
    at that time. A feature is named by its path, or by any tail of it that only one path has.
    `extras` are attachments by file name, such as `preview.png` or `solver.txt`.
    """

    def __init__(
        self,
        data: dict[float, Node],
        run: str | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        self.data = data
        self.run = run
        self.extras: Mapping[str, Any] = {} if extras is None else extras

    @property
    def times(self) -> list[float]:
        return sorted(self.data)

    @property
    def features(self) -> list[str]:
        """The path of every data array, at any time."""
        nodes = (item for time in self.times for item in walk(self.data[time]))
        return list(dict.fromkeys(path for path, node in nodes if node[3] == "DataArray_t"))

    def __contains__(self, name: str) -> bool:
        return any(self._named(name, time) for time in self.data)

    def __getitem__(self, key: str | tuple[str, float]) -> Array | None:
        name, times = (key[0], [key[1]]) if isinstance(key, tuple) else (key, self.times)
        if not isinstance(name, str):
            raise TypeError(f"a feature is named by a string, not by {name!r}")
        for time in times:
            if time not in self.data:
                raise KeyError(f"no time {time!r}; the times are {listed(self.times)}")
            found = self._named(name, time)
            if name not in found and len(found) > 1:
                raise KeyError(f'"{name}" could be any of {listed(found)}; give more of the path')
            if found:
                return found.get(name, next(iter(found.values())))
        if name in self:
            raise KeyError(f'no feature "{name}" at time {times[0]!r}')
        leaves = (path.rpartition("/")[2] for path in self.features)
        raise KeyError(f'no feature "{name}".{did_you_mean(name, leaves)}')

    def _named(self, name: str, time: float) -> dict[str, Array | None]:
        return {path: node[1] for path, node in walk(self.data[time]) if names_feature(name, path)}

    def to_plaid(self) -> Any:
        """The same trees, not copied, as a `plaid.Sample`."""
        try:
            import plaid
        except ImportError as error:
            raise UsageError(NEEDS_PLAID) from error
        sample = plaid.Sample()
        sample.data.update(self.data)
        return sample

    def __repr__(self) -> str:
        contents = f"{counted(len(self.data), 'time step')}, {counted(len(self.features), 'array')}"
        return f"<Sample {self.run!r}: {contents}>"
