"""The retry and cache policy that every task has."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.runtime import task_run

from simshard.model.errors import BACKOFF_SECONDS, describe, is_transient
from simshard.model.urls import put_urls_in

P = ParamSpec("P")
T = TypeVar("T")

# Set by whoever must know, before stopping the server, which task runs it should have recorded.
started: ContextVar[set[UUID] | None] = ContextVar("started", default=None)


def is_last_try() -> bool:
    """Return whether the current task run has no retries left."""
    return bool(task_run.run_count > len(BACKOFF_SECONDS))


def _should_retry(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    error = state.data
    if not isinstance(error, BaseException) or not is_transient(error) or is_last_try():
        return False
    logging.getLogger("simshard").warning("Retrying %s. %s", run.name, describe(error))
    return True


def stage(run_name: str) -> Callable[[Callable[P, T]], Task[P, T]]:
    """Return a decorator that makes a task which retries transient errors.

    The task is never cached: a cached result would stand even after its files were deleted, so
    stages resume from what is on the disk.
    """

    def decorate(function: Callable[P, T]) -> Task[P, T]:
        @wraps(function)
        def recorded(*args: P.args, **kwargs: P.kwargs) -> T:
            if (ids := started.get()) is not None:
                ids.add(UUID(task_run.id))
            try:
                return function(*args, **kwargs)
            except Exception as error:
                put_urls_in(error)  # before Prefect records it
                raise

        return task(
            task_run_name=run_name,
            retries=len(BACKOFF_SECONDS),
            retry_delay_seconds=BACKOFF_SECONDS,
            retry_condition_fn=_should_retry,
            cache_policy=NO_CACHE,
            persist_result=False,
        )(recorded)

    return decorate
