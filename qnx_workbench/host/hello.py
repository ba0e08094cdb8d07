"""The first line on the socket, finding the workbench, and starting one when none answers.

The stdio bridge uses this, and its start-up is measured: import nothing slow at the top.
"""

import _socket
import os
import sys

from qnx_workbench.host.sockets import PROTOCOL_VERSION, socket_path

START_TIMEOUT_S = 60
SHARED_VARIABLES = (
    "QNX_MCP_ALLOW_TARGETS",
    "QNX_MCP_SDP_ENV",
    "QNX_HOST",
    "QNX_MCP_SSH_HOSTS",
    "QNX_MCP_SSH_KEY",
    "QNX_MCP_RUN_AS",
    "QNX_MCP_TARGETS_DIR",
    "QNX_MCP_STATE_DIR",
)
"""The workbench goes by its own values of these, so a joiner with others is told."""
FOLDER_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
"""Likewise, where the joiner's value leads to another folder."""
_SENT_VARIABLES = (*SHARED_VARIABLES, *FOLDER_VARIABLES, "SSH_AUTH_SOCK")


def hello(kind: str, workspace: str, allow: "list[str] | tuple[str, ...]" = (), **more: str) -> bytes:
    """Returns a client's first line: name=value fields, in hex so that it needs no quoting or library."""
    fields = [
        f"protocol={PROTOCOL_VERSION}",
        f"kind={kind}",
        f"workspace={workspace}",
        f"allow={','.join(allow)}",
        *(f"{name}={value}" for name, value in more.items()),
        *(f"{name}={os.environ[name]}" for name in _SENT_VARIABLES if os.environ.get(name)),
    ]
    return os.fsencode("\0".join(fields)).hex().encode() + b"\n"


def parse_hello(line: bytes) -> dict[str, str]:
    fields = os.fsdecode(bytes.fromhex(line.decode())).split("\0")
    return dict(field.split("=", 1) for field in fields)


def find_socket(workspace: str) -> str:
    """Returns where the workspace's workbench listens, whatever environment it was started with."""
    usual = socket_path(workspace)
    probe = _socket.socket(_socket.AF_UNIX)
    try:
        probe.setblocking(False)
        probe.connect(usual)
    except OSError:
        from pathlib import Path

        from qnx_workbench.host.claims import listening_holder

        holder = listening_holder(Path(workspace))
        return holder.socket if holder and holder.socket else usual
    finally:
        probe.close()
    return usual


def start_workbench(workspace: str, allow: "list[str] | tuple[str, ...]", lifetime: str) -> bytes:
    """Starts a workbench with no screen, and blocks until it listens. Returns its failed result, if any."""
    import select
    import subprocess

    # -P: agents write in the workspace, so nothing there may be imported.
    serve = ["serve", "--workspace", workspace, "--lifetime", lifetime]
    argv = [sys.executable, "-P", "-m", "qnx_workbench", *serve, *(f"--allow={glob}" for glob in allow)]
    null = subprocess.DEVNULL
    process = subprocess.Popen(argv, stdin=null, stdout=subprocess.PIPE, stderr=null, start_new_session=True)
    assert process.stdout
    with process.stdout:
        ready = select.select([process.stdout], [], [], START_TIMEOUT_S)[0]
        answer: bytes = process.stdout.readline() if ready else b""
    # It is meant to outlive us; this only keeps Popen from warning about that.
    process.returncode = 0
    return answer.strip()
