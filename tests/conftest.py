import contextlib
import gc
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from qnx_workbench.host.configuration import load_configuration
from qnx_workbench.host.context import Host
from qnx_workbench.workflows.capabilities import Capabilities

# With the default, collections take a sixth of a test process's time.
GC_THRESHOLD = (50_000, 20, 100)
gc.set_threshold(*GC_THRESHOLD)

# A shell's background job ignores SIGINT, and every program that a test starts would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "tests.support.markers",
    "tests.support.supervision",
    *(
        f"tests.support.fixtures.{path.stem}"
        for path in sorted(Path(__file__).parent.glob("support/fixtures/[a-z]*.py"))
    ),
]


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One cache for all tests, so that the runner is compiled once."""
    return tmp_path_factory.mktemp("cache")


def end_deployed_programs(runtime):
    """Ends what a test left running on `local`, where one that spins would slow the tests after it."""
    for deployed in Path(runtime).glob("qnx-workbench-scratch-*/apps"):
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "exe").readlink().is_relative_to(deployed):
                    os.kill(int(process.name), signal.SIGKILL)


@pytest.fixture
def environment(tmp_path, shared_cache, monkeypatch):
    """A user with an empty home and no QNX. It is os.environ, so child processes get it too."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("QNX", "XDG_", "SSH_", "COLUMNS", "LINES", "NO_COLOR"))
    ]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    # A socket's path must be short.
    runtime = tempfile.mkdtemp(prefix="wb-")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime)
    monkeypatch.setenv("TMPDIR", runtime)
    # On a virtual machine, KVM would be nested, which can stop the machine.
    monkeypatch.setenv("QNX_WORKBENCH_ACCEL", "tcg")
    yield os.environ
    end_deployed_programs(runtime)
    shutil.rmtree(runtime, ignore_errors=True)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def follow_variables(host, monkeypatch):
    """Lets a test set a variable after its host exists, by loading the settings again when it does."""

    def reloading(change):
        def change_and_reload(name, *arguments, **options):
            change(name, *arguments, **options)
            if name.startswith(("QNX_MCP_", "QNX_WORKBENCH_")):
                saved = load_configuration(host.locations.config / "config.toml")
                host.configuration = saved.with_variables(os.environ)

        return change_and_reload

    host.environment = os.environ
    monkeypatch.setenv, monkeypatch.delenv = reloading(monkeypatch.setenv), reloading(monkeypatch.delenv)


@pytest.fixture
async def host(workspace, environment, monkeypatch):
    host = Host.load(workspace)
    follow_variables(host, monkeypatch)
    yield host
    await host.tasks.aclose()


@pytest.fixture
def events(host):
    published = []
    host.listeners.append(published.append)
    return published


@pytest.fixture
async def capabilities(host):
    capabilities = Capabilities(host)
    yield capabilities
    await capabilities.aclose()


@pytest.fixture(autouse=True)
def usual_collections():
    """A workbench that a test hosts sets its own threshold, which would give later tests full collections."""
    gc.set_threshold(*GC_THRESHOLD)
