"""`Sample`, which holds one simulation in memory."""

from collections.abc import Mapping
from typing import Any

from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.model.feature_names import check_is_name, find_path, leaf_names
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
        return any(
            names_feature(name, path) for tree in self.data.values() for path, _ in walk(tree)
        )

    def __getitem__(self, key: str | tuple[str, float]) -> Array | None:
        name, times = (key[0], [key[1]]) if isinstance(key, tuple) else (key, self.times)
        check_is_name(name)
        for time in times:
            if time not in self.data:
                raise KeyError(f"no time {time!r}; the times are {listed(self.times)}")
            values: dict[str, Array | None] = {
                path: node[1] for path, node in walk(self.data[time])
            }
            if (found := find_path(name, values)) is not None:
                return values[found]
        if name in self:
            raise KeyError(f'no feature "{name}" at time {times[0]!r}')
        raise KeyError(f'no feature "{name}".{did_you_mean(name, leaf_names(self.features))}')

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
