"""Gives a flow that is called from Python a protected server, if none is configured.

Prefect would start a temporary one, on which any user of the machine could run code.
"""

import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext, TaskRunContext
from prefect.settings import get_current_settings

from simshard.flows.arguments import run_namer
from simshard.server.connection import flush_history, prefect_server

P = ParamSpec("P")
R = TypeVar("R")

# A process sends all its events over one connection, so it can use only one server at a time.
_ONE_SERVER = threading.Lock()


class DatasetFlow(Flow[P, R]):
    """A Prefect flow that finds or starts its server as the commands do."""

    # It is given the arguments of a call, and may refuse them before any server is started.
    check: Callable[..., None] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the flow. Inside another flow or a task, it stays on the server of that one."""
        if self.check and not kwargs.get("return_state"):
            self.check(*args, **kwargs)
        if get_current_settings().api.url or FlowRunContext.get() or TaskRunContext.get():
            return super().__call__(*args, **kwargs)
        with _ONE_SERVER, prefect_server() as server:
            server.wait_until_ready()
            try:
                return super().__call__(*args, **kwargs)
            finally:
                flush_history()

    def with_options(self, **options: Any) -> "DatasetFlow[P, R]":
        """Return a copy with other options. Prefect's own method returns a plain `Flow`."""
        changed: DatasetFlow[P, R] = DatasetFlow(self.fn)
        vars(changed).update(vars(super().with_options(**options)))
        return changed


def dataset_flow(
    action: str, description: str, check: Callable[..., None] | None = None
) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Return a decorator that makes a function the flow `simshard-ACTION`."""

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        flow: DatasetFlow[P, R] = DatasetFlow(
            function,
            name=f"simshard-{action}",
            description=description,
            flow_run_name=run_namer(action),
            persist_result=False,
        )
        flow.check = check
        return flow

    return decorate
