import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.host.files import make_private_directory
from qnx_workbench.session.clients.listener import Listener
from tests.support.mcp_clients import COMMAND
from tests.support.needs import need

ACTOR = Path(__file__).parent / "programs/actor.c"
PIPE = asyncio.subprocess.PIPE


@pytest.fixture(scope="session")
def built_actor(tmp_path_factory):
    program = tmp_path_factory.mktemp("actor") / "actor"
    subprocess.run([need("gcc"), "-g", ACTOR, "-o", program], check=True)
    return program


@pytest.fixture
def actor(built_actor, workspace):
    return shutil.copy(built_actor, workspace / "actor")


@pytest.fixture
async def listening(workbench, capabilities):
    """The test's own workbench, on the workspace's socket."""
    make_private_directory(workbench.host.locations.runtime)
    async with Listener(workbench, capabilities.execs, None).listening():
        yield workbench


@pytest.fixture
async def start(workspace, environment):
    """`await start(*argv, stdout=...)` starts a process, by default in the workspace and with three pipes."""
    started = []

    async def start(*argv, env=None, **given):
        usual = {"cwd": workspace, "stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
        process = await asyncio.create_subprocess_exec(*argv, env=os.environ | (env or {}), **usual | given)
        started.append(process)
        return process

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.communicate()


@pytest.fixture
def run(start):
    """`await run(*argv, given=b"input")` gives the status, standard output and standard error."""

    async def run(*argv, given=b"", **options):
        process = await start(*argv, **options)
        output = await process.communicate(given if process.stdin else None)
        return process.returncode, *output

    return run


@pytest.fixture
def here(listening):
    """The wrapper for `local`."""
    return COMMAND, "exec", "-t", "local", "--"


@pytest.fixture
def there(listening, ssh_target):
    """The wrapper for a board, which cannot see the host's /tmp."""
    return COMMAND, "exec", "-t", ssh_target, "--"
