"""A link's commands, run as root through sudo."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import suggest_sudo
from qnx_workbench.transport import copying
from qnx_workbench.transport.protocol import Channel, Connection, Killer, Opening, Purpose

SUDO_TIMEOUT_S = 30.0

# sudo's secure_path would hide the target's own tools, such as pidin, so the login's PATH is appended.
_THROUGH_SUDO = """
ask=$1 ready=$2; shift 2
exec sudo -S -p "$ask
" -- sh -c 'PATH=$PATH:$1; echo "$2" >&2; shift 2; exec "$@"' sh "$PATH" "$ready" "$@"
"""


class SudoTransport(copying.ShellTransport):
    """Runs commands as root. The password goes to sudo when it asks, and never to an argv or a command."""

    def __init__(self, link: Connection, name: str, password: str | None) -> None:
        self._link = link
        self._name = name
        self._password = password

    def open(self, argv: Sequence[str], purpose: Purpose = "lasting", kill: Killer | None = None) -> Opening:
        return self._open(argv, purpose, kill or self._kill_group)

    def _prepare_run(self, argv: Sequence[str], purpose: Purpose) -> tuple[str, Opening]:
        return f"sudo {argv[0]}", self.open(argv, purpose)

    @contextlib.asynccontextmanager
    async def _open(
        self, argv: Sequence[str], purpose: Purpose, kill: Killer | None
    ) -> AsyncIterator[Channel]:
        ask, ready = secrets.token_hex(6), secrets.token_hex(6)
        wrapped = copying.shell(_THROUGH_SUDO, ask, ready, *argv)
        async with self._link.open(wrapped, purpose, kill) as channel:
            try:
                async with asyncio.timeout(SUDO_TIMEOUT_S):
                    await self._authenticate(channel, ask.encode(), ready.encode())
            except TimeoutError:
                raise self._refusal(f"sudo gave no answer in {SUDO_TIMEOUT_S:g} s.") from None
            yield channel

    async def _kill_group(self, group: int) -> None:
        """Kills a command as root. With no terminal, sudo leaves its processes in the login's group."""
        argv = copying.shell('kill -s KILL -- "-$1"', str(group))
        async with self._open(argv, "urgent", None) as channel:
            await channel.wait()

    async def _authenticate(self, channel: Channel, ask: bytes, ready: bytes) -> None:
        said, answered = b"", False
        while line := await channel.stderr.readline():
            if ready in line:
                return
            if ask not in line:
                said = (said + line)[-300:]
            elif answered or self._password is None:
                # Offering a wrong password again would lock the account.
                self._password = None
                message = "sudo refused the password." if answered else "sudo wants a password."
                raise self._refusal(message, details={"needs": "password"})
            else:
                await channel.write(self._password.encode() + b"\n")
                answered = True
        raise self._refusal(f"sudo failed: {said.decode(errors='replace').strip()}")

    def _refusal(self, message: str, details: dict[str, str] | None = None) -> WorkbenchError:
        hint = f"Check that the login may use sudo. {suggest_sudo(self._name)}"
        return WorkbenchError("remote_failed", message, hint, details=details)
