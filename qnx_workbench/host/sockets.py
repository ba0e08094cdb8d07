"""Where a workspace's workbench listens. The stdio bridge needs this, so it imports next to nothing."""

import os
import zlib

PROTOCOL_VERSION = 5
"""Raise it when a command or a screen comes to need a field that an older workbench does not send."""


def runtime_directory() -> str:
    # Editors start MCP servers with a bare environment, so the default must match the usual value.
    base = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    if os.path.isabs(base) and os.access(base, os.W_OK):
        return f"{base}/qnx-workbench"
    return f"/tmp/qnx-workbench-sockets-{os.getuid()}"


def workspace_key(workspace: str) -> str:
    """Returns a name for a workspace that fits in a socket's path, which has room for 107 bytes."""
    path = os.fsencode(os.path.realpath(workspace))
    return f"{zlib.crc32(path):08x}{zlib.adler32(path):08x}"


def socket_path(workspace: str) -> str:
    """Returns where a workbench listens that is started with this process's environment."""
    return f"{runtime_directory()}/{workspace_key(workspace)}.sock"


def choose_workspace(option: str | None) -> str:
    """Returns `--workspace`, else the first root of QNX_MCP_WORKSPACE, else the current directory."""
    return os.path.realpath(option or os.environ.get("QNX_MCP_WORKSPACE", "").split(":")[0] or ".")


def is_private(directory: str) -> bool:
    status = os.lstat(directory)
    return status.st_uid == os.getuid() and status.st_mode & 0o170077 == 0o040000
