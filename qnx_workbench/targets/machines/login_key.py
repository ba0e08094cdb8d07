"""The key with which the workbench logs in to a new image. These block: asyncssh is slow to import."""

import contextlib
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.guests import MachineFolder


def users_key(host: Host) -> Path | None:
    """QNX_MCP_SSH_KEY, else ~/.ssh/id_ed25519 if it needs no passphrase. Its .pub lies beside it."""
    from qnx_workbench.transport.ssh_library import asyncssh

    if key := host.configuration.ssh_key:
        for path in (key, public_half(key)):
            if not path.is_file():
                hint = f"Make the pair with `ssh-keygen -t ed25519 -f {key}`, or unset QNX_MCP_SSH_KEY."
                raise WorkbenchError("ssh_key_missing", f"{path} does not exist.", hint)
        return key
    usual = host.locations.home / ".ssh/id_ed25519"
    with contextlib.suppress(OSError, ValueError):
        if (
            asyncssh.read_private_key(usual).public_data
            == asyncssh.read_public_key(public_half(usual)).public_data
        ):
            return usual
    return None


def make_key(folder: MachineFolder) -> Path:
    from qnx_workbench.transport.ssh_library import asyncssh

    key = asyncssh.generate_private_key("ssh-ed25519", comment="qnx-workbench")
    write_atomically(folder.login_key, key.export_private_key())
    write_atomically(public_half(folder.login_key), key.export_public_key())
    return folder.login_key


def public_half(key: Path) -> Path:
    return key.with_name(f"{key.name}.pub")
