import subprocess

import pytest

from tests.contract.shapes import breaches
from tests.support.needs import need


@pytest.fixture
def succeeds(agent):
    """`await succeeds("tool", **arguments)`: a success, with every field that is promised."""

    async def call(tool, /, **arguments):
        result = await agent(tool, **arguments)
        assert result["ok"], result
        assert breaches(result, tool) == []
        return result

    return call


@pytest.fixture
def code_of(agent):
    """`await code_of("tool", **arguments)`: the error's code, or None for a success."""

    async def call(tool, /, **arguments):
        result = await agent(tool, **arguments)
        assert result["ok"] or breaches(result, "failure") == []
        return None if result["ok"] else result["error"]["code"]

    return call


@pytest.fixture
def pi(sshd_factory, qnx_userland, qnx_dumper, sdp):
    """As near to a QNX board as the stand-ins come: not root, a Korn shell, and toybox with no GNU tools."""
    toybox = need("toybox")
    for tool in subprocess.run([toybox], capture_output=True, text=True, check=True).stdout.split():
        if tool not in ("netstat", "uname", "sh", "sha256sum"):
            (qnx_userland.directory / tool).symlink_to(toybox)
    (qnx_userland.directory / "sh").symlink_to(need("mksh"))
    variables = {
        "PATH": qnx_userland.directory,
        "STANDIN_DUMPER": qnx_dumper.folder,
        "LD_PRELOAD": qnx_dumper.folder / "preload.so",
    }
    return sshd_factory(user="non-root", shell=need("mksh"), env=qnx_userland.environment | variables)


@pytest.fixture
def board(pi, register_sshd):
    return register_sshd(pi, "pi", os="qnx")
