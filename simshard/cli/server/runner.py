"""Runs Prefect's runner in a thread of `simshard serve`."""

import asyncio
import contextvars
import signal
import threading
from uuid import UUID

from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner

from simshard.model.errors import describe, log

_POLL_SECONDS = 2
_RETRY_SECONDS = 5
_STOP_SECONDS = 60


class RunnerThread:
    """Registers the deployments and starts their runs, and begins again after losing the server."""

    def __init__(self, deployments: list[RunnerDeployment]) -> None:
        self.ids: list[UUID] = []
        self.problem: BaseException | None = None
        self.registered = threading.Event()
        self._deployments = deployments
        self._stopping = threading.Event()
        self._pause_schedules = True
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._main,), daemon=True)
        self._thread.start()

    def stop(self, *, pause_schedules: bool) -> None:
        """Stop the runs in progress. Pausing the schedules needs a server that answers."""
        self._pause_schedules = pause_schedules
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)

    def _main(self) -> None:
        # Flow runs inherit the mask. Ctrl-C is then ours alone, and they are stopped in order.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
        while not self._stopping.is_set():
            try:
                asyncio.run(self._serve())
            except Exception as error:
                if not self.ids:
                    self.problem = error
                    self.registered.set()
                    return
                if self.problem is None and not self._stopping.is_set():
                    log.warning("Lost the Prefect server, and waiting for it. %s", describe(error))
                self.problem = error
                self._stopping.wait(_RETRY_SECONDS)

    async def _serve(self) -> None:
        # For each dataset one run of each flow, and an ingest that waits and one that gives way.
        limit = len(self._deployments) * 3 // 2
        runner = Runner("simshard", query_seconds=_POLL_SECONDS, prefetch_seconds=0, limit=limit)
        self.ids = [await runner.aadd_deployment(own) for own in self._deployments]
        if self.problem:
            log.info("The Prefect server is back.")
        self.problem = None
        self.registered.set()
        running = asyncio.create_task(runner.start())
        while not running.done() and not (self._stopping.is_set() and runner.started):
            await asyncio.wait([running], timeout=0.2)
        if not running.done():
            runner.pause_on_shutdown = self._pause_schedules
            await runner.astop()
        await running
