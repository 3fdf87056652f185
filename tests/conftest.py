"""One Prefect server for the whole run, a Hub stand-in for each worker, and no other host."""

import gc
import ipaddress
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from textwrap import dedent

import pytest
from hub_standin import Hub
from hypothesis import HealthCheck, settings
from networks import skip_waits
from scratch import make_scratch
from shared_server import DATABASE_SETTING, NO_DATABASE, SharedServer, free_port

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if not IS_WORKER:
    # The workers inherit these.
    os.environ.update(
        # The idle threads of numpy and torch would spin, on cores that other tests need.
        OMP_WAIT_POLICY="PASSIVE",
        OPENBLAS_THREAD_TIMEOUT="4",
        SIMSHARD_TESTS_DISK=tempfile.gettempdir(),
        SIMSHARD_TESTS_PORT=str(free_port()),
        TMPDIR=make_scratch(),
    )
    tempfile.tempdir = None
SCRATCH = Path(os.environ["TMPDIR"])
HOME = tempfile.mkdtemp(prefix="home-")
SERVER = SharedServer(SCRATCH / "server", os.environ["SIMSHARD_TESTS_PORT"])
STANDIN = Hub()

TESTS = Path(__file__).parent
INTEGRATION = TESTS / "integration"
# The files that take longest go first, so that none is left to run alone at the end.
SLOWEST = [
    "test_serve",
    "test_server",
    "test_served_datasets",
    "test_access",
    "test_cli",
    "test_python_flows",
    "test_deployments",
    "test_cluster",
    "test_bucket",
    "test_pruning_races",
    "test_two_writers",
    "test_crashes",
    "test_blame",
    "test_page",
    "test_workers",
    "test_slurm",
    "test_what_is_drawn",
    "test_examples",
    "test_save",
    "test_commit",
]

# Prefect and the Hub client read the environment when they are imported.
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_"))]:
    del os.environ[_name]
os.environ.update(
    AWS_CONFIG_FILE=f"{HOME}/aws/config",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_SHARED_CREDENTIALS_FILE=f"{HOME}/aws/credentials",
    DO_NOT_TRACK="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_ENDPOINT=STANDIN.url,
    HF_HOME=f"{HOME}/hf",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_TOKEN=STANDIN.token,
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_XET_CLIENT_RETRY_BASE_DELAY="1ms",
    HF_XET_CLIENT_RETRY_MAX_DURATION="200ms",
    HF_XET_TELEMETRY_ENABLED="0",
    PREFECT_API_URL=SERVER.url,
    # SQLite refuses a new flow run whenever another worker writes at that moment. On a busy
    # machine, that can outlast the 5 retries that the client makes by default.
    PREFECT_CLIENT_MAX_RETRIES="8",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_HOME=f"{HOME}/prefect",
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    PREFECT_LOGGING_TO_API_BATCH_INTERVAL="0.05",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    SIMSHARD_CACHE=f"{HOME}/cache",
    XDG_DATA_HOME=f"{HOME}/data",
    no_proxy="127.0.0.1",
)
os.environ[DATABASE_SETTING] = NO_DATABASE

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _loopback_only(event, arguments):
    if event == "socket.getaddrinfo" or event == "socket.connect":
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        host = os.fsdecode(address[0] or "localhost") if isinstance(address, tuple) else "localhost"
        with suppress(ValueError):
            if host == "localhost" or ipaddress.ip_address(host).is_loopback:
                return
        raise RuntimeError(f"a test tried to reach {host}")


sys.addaudithook(_loopback_only)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test skips")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by the marker
def pytest_collection_modifyitems(items):
    for item in items:
        if INTEGRATION in item.path.parents or "prefect_server" in item.fixturenames:
            item.add_marker("integration")
    rank = {name: index for index, name in enumerate(SLOWEST)}
    items.sort(
        key=lambda item: (rank.get(item.path.stem, len(rank)), INTEGRATION not in item.path.parents)
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from going through torch, Prefect and VTK again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nA test skipped, and --no-skips allows none.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure():
    for server in STANDIN.servers:
        server.server_close()
    if not IS_WORKER:
        SERVER.stop()
        shutil.rmtree(SCRATCH, ignore_errors=True)


def _drain_prefect():
    if "prefect.flow_engine" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        EventsWorker.drain_all()
        APILogWorker.drain_all()


@pytest.fixture(autouse=True)
def _no_thread_draws_random_numbers(request):
    """After a flow, Prefect's websocket pings with bytes from `random` every 20 s, and Hypothesis
    blames the strategy that it is drawing at that moment."""
    if request.node.get_closest_marker("hypothesis"):
        _drain_prefect()


@pytest.fixture(scope="session", autouse=True)
def _processes_start_quickly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(TESTS / "support" / "startup"), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def _garbage_is_collected_in_the_test_that_left_it():
    """Or an unclosed file would fail a later test."""
    yield
    gc.collect(1)


@pytest.fixture(autouse=True)
def _no_test_sleeps_through_a_back_off(monkeypatch):
    skip_waits(monkeypatch, ["simshard.model.errors"])


@pytest.fixture(autouse=True)
def _only_integration_tests_start_servers(request, monkeypatch):
    if request.node.get_closest_marker("integration"):
        monkeypatch.delenv(DATABASE_SETTING)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The server that PREFECT_API_URL names. Other tests are using it at the same time."""
    import history

    history.own_folder = tmp_path_factory.getbasetemp()
    SERVER.start_once()
    yield SERVER
    _drain_prefect()


@pytest.fixture(scope="session")
def _standin():
    with STANDIN:
        yield STANDIN


@pytest.fixture
def hub(_standin):
    _standin.reset()
    return _standin


@pytest.fixture(scope="session")
def _s3_server():
    import botocore.session
    from s3_server import S3

    with S3() as server, pytest.MonkeyPatch.context() as patch:
        # Or each client would parse botocore's descriptions of AWS again, for a tenth of a second.
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        yield server


@pytest.fixture
def s3(_s3_server, monkeypatch):
    """An S3 server with the empty bucket `team`, which the environment points to."""
    import obstore.store
    import s3fs

    _s3_server.reset()
    for name, value in _s3_server.variables.items():
        monkeypatch.setenv(name, value)
    from_url = obstore.store.from_url

    def with_short_waits(url, *, retry_config, **options):
        backoff = {"init_backoff": timedelta(milliseconds=1), "base": 2}
        return from_url(url, retry_config=retry_config | {"backoff": backoff}, **options)

    monkeypatch.setattr(obstore.store, "from_url", with_short_waits)
    yield _s3_server
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def no_card_picture(monkeypatch):
    """Publish without drawing the card's picture, which takes most of a publication's time."""
    monkeypatch.setattr("simshard.publishing.hub.repository.picture_of", lambda *_: None)


@pytest.fixture
def on_disk():
    """A folder for a test that is about the disk, since `tmp_path` may be in memory."""
    with tempfile.TemporaryDirectory(dir=os.environ["SIMSHARD_TESTS_DISK"]) as folder:
        yield Path(folder).resolve()


@pytest.fixture
def runs(tmp_path):
    (tmp_path / "runs").mkdir()
    return tmp_path / "runs"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def task_waits(monkeypatch):
    """Prefect retries a task at once. This list gets the seconds that it would have waited."""
    return skip_waits(monkeypatch, ["prefect.task_engine"])


@pytest.fixture
def ingest_with_workers(prefect_server, task_waits, runs, out):
    """Run the real flow from `runs` to `out`, with the given settings."""
    from simshard import flows
    from simshard.config.settings import Config

    def ingest(**settings):
        return flows.ingest(Config.model_validate({"runs": runs, "output": out, **settings}))

    return ingest


@pytest.fixture
def ingest(ingest_with_workers, monkeypatch):
    """The same with the work done in this process, and no picture drawn: quicker, and open to
    injected faults."""
    from simshard.tasks import artifacts

    monkeypatch.setattr(artifacts, "show_contents", lambda *_: None)
    return partial(ingest_with_workers, workers=0)


@pytest.fixture
def stages(runs, out):
    """The stages without Prefect, in this process."""
    from plain import Stages

    return Stages(runs, out)


@pytest.fixture
def reader(tmp_path):
    """Write a user's reader, and return the setting that names it."""

    def write(source):
        (tmp_path / "my_reader.py").write_text(source)
        return {"function": "my_reader:read", "folder": tmp_path}

    return write


@pytest.fixture
def own_code(tmp_path):
    """Write a user's module `mine`, and return the setting that names one of its functions."""

    def write(source, name="f"):
        (tmp_path / "mine.py").write_text("import numpy as np\nimport simshard\n" + dedent(source))
        return {"function": f"mine:{name}", "folder": tmp_path}

    return write


@pytest.fixture
def counting(reader):
    """Write a reader that notes each call for `ingests.reads`, and then runs the line `fault`."""
    from ingests import COUNTING_READER

    return lambda fault="pass": reader(COUNTING_READER.format(fault=fault))


@pytest.fixture
def init(stages, runs, tmp_path, monkeypatch):
    """What init shows, and the report of an ingest by the file that it wrote."""
    from simshard.cli.init.survey import survey
    from simshard.cli.init.template import config_text, survey_lines
    from simshard.config.loader import load_config

    monkeypatch.chdir(tmp_path)

    def init(edit=lambda text: text):
        found = survey(runs, Path("simshard.yaml"))
        found.config.write_text(edit(config_text(found)), "utf-8")
        settings = load_config(found.config).model_dump(exclude_unset=True)
        return "\n".join(survey_lines(found)), stages.ingest(**settings)

    return init
