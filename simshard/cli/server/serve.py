"""Implements `simshard serve`: the server, the deployments, and the watch on the markers."""

import errno
import ipaddress
import json
import os
import shlex
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import UUID

from simshard.checks.settings import check_settings
from simshard.cli.server.watcher import Watcher
from simshard.config.loader import load_config
from simshard.config.operation import NEVER, is_cron
from simshard.config.settings import Config
from simshard.model.errors import SimshardError, UsageError, log
from simshard.model.manifest import Record
from simshard.model.urls import url_of
from simshard.model.wording import display_path
from simshard.server.address import announce, find_server, prefect_settings, served
from simshard.server.connection import OwnServer, Server, prefect_server
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.parent import is_simshard_dataset
from simshard.sources.mirror.index import mirrored
from simshard.stages.dropped_settings import check_no_settings_dropped
from simshard.store.commit import check_writable
from simshard.store.local import LocalStore
from simshard.store.locks import HeldLock

_DEFAULT_PORT = 4200
_TIDY_SECONDS = 15


class Service(Record):
    """What `simshard serve` prints once it is ready."""

    ui: str
    api: str
    datasets: list[Path]
    password_file: Path | None


def serve(
    files: list[Path],
    host: str | None,
    port: int | None,
    on_ready: Callable[[Service, list[str]], None],
) -> None:
    """Serve the datasets of these configuration files until interrupted.

    `on_ready` is called once the deployments are registered, with the result and its lines of text.
    """
    configs = _load(files)
    if (other := find_server()) and (host or port is not None):
        raise UsageError(f"--host and --port are for a new server, but {other.shown} is in use.")
    listen = partial(_listen, _checked_address(host or "127.0.0.1"), port)
    from simshard.cli.server.runner import RunnerThread
    from simshard.flows.arguments import SERVED_VARIABLE
    from simshard.flows.deployments import deployments_of

    os.environ[SERVED_VARIABLE] = json.dumps({str(f): str(c.output) for f, c in configs.items()})
    deployments = [deployments_of(file, config) for file, config in configs.items()]
    with prefect_server(listen) as server, suppress(KeyboardInterrupt):
        server.wait_until_ready()
        # By this an audit tells a dataset that is yet to be filled from a mistyped path.
        for config in configs.values():
            LocalStore(config.output).private.mkdir(parents=True, exist_ok=True)
        notice = _announce(server, list(configs.values()))
        runner_thread = RunnerThread([own for four in deployments for own in four])
        try:
            runner_thread.registered.wait()
            if not runner_thread.ids and runner_thread.problem:
                raise runner_thread.problem
            on_ready(*_describe(server, list(configs.values())))
            _watch(server, list(configs.values()), runner_thread.ids)
        finally:
            log.info("Stopping.")
            if notice:
                notice.release()
            runner_thread.stop(pause_schedules=not _has_ended(server))


def _load(files: list[Path]) -> dict[Path, Config]:
    """Load and check the configurations, so that mistakes are found before the first flow run."""
    configs = {file.resolve(): load_config(file) for file in files}
    first: dict[Path, Path] = {}
    for file, config in configs.items():
        if (other := first.setdefault(config.output, file)) != file:
            raise UsageError(f"{other} and {file} have the same output. Serve only one of them.")
        check_writable(LocalStore(config.output))
        check_no_settings_dropped(config.unattended())
    # A dataset that another is derived from may have no version yet. This marks it as one.
    for parent in {config.runs for config in configs.values()} & first.keys():
        LocalStore(parent).private.mkdir(parents=True, exist_ok=True)
    for config in configs.values():
        with mirrored(config) as indexed:
            open_source(indexed).entries()
            check_settings(indexed)
    return configs


def _checked_address(host: str) -> str:
    """Return the IP address of `host`. One beyond loopback needs a password of the user's."""
    try:
        address = str(
            socket.getaddrinfo(host, 0, socket.AF_INET6 if ":" in host else socket.AF_INET)[0][4][0]
        )
    except (OSError, UnicodeError):
        raise UsageError(f"--host: {host!r} is not an address of this machine.") from None
    user, _, secret = prefect_settings().get("PREFECT_SERVER_API_AUTH_STRING", "").partition(":")
    if not ipaddress.ip_address(address).is_loopback and not (user and secret):
        raise UsageError(
            f"--host {host} opens the server to other machines, which need a password that lasts. "
            "Set PREFECT_SERVER_API_AUTH_STRING to user:password, or stay on loopback and use an "
            "SSH tunnel."
        )
    return address


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, _DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        why = os.strerror(error.errno or 0)
        raise UsageError(f"Cannot listen on {host}, port {port or _DEFAULT_PORT}: {why}.") from None


def _announce(server: Server, configs: list[Config]) -> HeldLock | None:
    runs = [config.runs.resolve() for config in configs]
    if isinstance(server, OwnServer):
        return announce(runs, server.address)
    # With another's server, `serve` works without a home folder that it can use.
    with suppress(OSError, SimshardError):
        return announce(runs, None)
    return None


def _describe(server: Server, configs: list[Config]) -> tuple[Service, list[str]]:
    from prefect.settings import get_current_settings

    api = server.address.shown
    ui = api.removesuffix("/").removesuffix("/api")
    if server.address.key:
        ui = get_current_settings().ui_url or ui
    lines = [f"The Prefect UI is at {ui}"]
    if password_file := server.address.password_file:
        command = f"cat {shlex.quote(str(password_file))}"
        lines.append(f"  To log in, paste the whole line that this prints: {command}")
    for config in configs:
        rules, conditions = config.finished, ["after `simshard notify RUN` or `touch RUN.done`"]
        if url_of(config.runs):
            conditions = ["now or by a scheduled ingest, once RUN.done lies beside it"]
        if rules and rules.marker:
            conditions.append(f"when it holds {rules.marker}")
        if rules and rules.quiet:
            conditions.append(f"after {rules.quiet:g} s without a change")
        if is_simshard_dataset(config.runs):
            conditions = ["after each commit to that dataset"]
        times = config.schedule.model_dump(exclude={"timezone"}).items()
        scheduled = [
            f'{action} at "{when}"' if is_cron(when) else f"{action} every {when}"
            for action, when in times
            if when != NEVER
        ]
        lines += [
            f"Serving {display_path(config.output)}, from {display_path(config.runs)}:",
            f"  A run is taken {', or '.join(conditions)}.",
            f"  Scheduled: {', '.join(scheduled) or 'nothing'}.",
        ]
    datasets = [config.output for config in configs]
    service = Service(ui=ui, api=api, datasets=datasets, password_file=password_file)
    return service, [*lines, "Ctrl-C stops it."]


def _watch(server: Server, configs: list[Config], deployments: list[UUID]) -> None:
    """Watch the markers and tidy the history, for as long as the server is up."""
    from simshard.tasks.cancellation import is_cancelled_since
    from simshard.tasks.history import prune_history
    from simshard.tasks.liveness import close_dead_runs, close_runs_killed_at_start

    # Each dataset has four deployments, and the first is its ingest.
    watchers = [
        Watcher(config, server.address, partial(is_cancelled_since, ingest))
        for config, ingest in zip(configs, deployments[::4], strict=True)
    ]
    suspects = [set[UUID]() for _ in configs]
    next_tidy = 0.0
    while not _has_ended(server):
        for watcher in watchers:
            watcher.poll()
        if time.monotonic() > next_tidy:
            next_tidy = time.monotonic() + _TIDY_SECONDS
            for index, config in enumerate(configs):
                folder, own = LocalStore(config.output), deployments[4 * index :][:4]
                # The runner says so if the server is away, and this is tried again.
                with suppress(Exception):
                    close_dead_runs(folder)
                    suspects[index] = close_runs_killed_at_start(folder, own, suspects[index])
            if isinstance(server, OwnServer):
                with suppress(Exception):
                    prune_history()
        time.sleep(0.5)
    if isinstance(server, OwnServer):
        raise SimshardError(f"The Prefect server has ended; {server.log} may say why.")
    raise SimshardError(
        f"The `simshard serve` that ran the server at {server.address.shown} has ended. Start this "
        "one again, or give one `serve` all the configurations."
    )


def _has_ended(server: Server) -> bool:
    """Return whether a server that simshard started is gone.

    The runner must not wait for it, since it would obey whoever listens on that port next.
    """
    if isinstance(server, OwnServer):
        return not server.is_up
    return bool(server.address.password_file) and server.address not in served()
