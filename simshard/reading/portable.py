"""Lets a user's lambda or local function reach a process that is spawned, and not forked."""

import io
import pickle
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

import cloudpickle

from simshard.model.errors import UsageError


class Portable:
    """Wraps a value that holds a user's functions. Unpickling gives the value itself."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        # A script's function may use a global that cannot be sent, but that importing makes anew.
        for by_name in (type,), (type, FunctionType):
            try:
                _Pickler(file := io.BytesIO(), by_name).dump(self.value)
                return pickle.loads, (file.getvalue(),)
            except (TypeError, pickle.PicklingError) as error:
                cause = error
        raise UsageError(
            f"Your function cannot be sent to a worker process: {cause}. "
            "Open files inside the function, or use num_workers=0."
        ) from cause


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends functions by value, but leaves the main script's objects of some types to pickle.

    A class must go by name, or the worker could not send its instances back.
    """

    dispatch_table: Any

    def __init__(self, file: io.BytesIO, by_name: tuple[type, ...]) -> None:
        self._by_name = by_name
        if get_spawning_popen():
            # Memory that is shared with the new process, such as a tensor's, stays shared.
            self.dispatch_table = {**self.dispatch_table, **ForkingPickler(file).dispatch_table}
        super().__init__(file)

    def reducer_override(self, value: Any) -> Any:
        may_go_by_name = isinstance(value, self._by_name)
        if may_go_by_name and value.__module__ == "__main__" and "<" not in value.__qualname__:
            return NotImplemented
        return super().reducer_override(value)
