"""A link's commands, run as root through sudo."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from qnx_workbench.host.commands import MAX_OUTPUT_BYTES, CommandResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import suggest_sudo
from qnx_workbench.transport import copying
from qnx_workbench.transport.protocol import Channel, Connection, GroupKiller, run_to_end

SUDO_TIMEOUT_S = 30.0

# sudo's secure_path would hide the target's own tools, such as pidin, so the login's PATH is appended.
_THROUGH_SUDO = """
ask=$1 ready=$2; shift 2
exec sudo -S -p "$ask
" -- sh -c 'PATH=$PATH:$1; echo "$2" >&2; shift 2; exec "$@"' sh "$PATH" "$ready" "$@"
"""


class SudoTransport:
    """The password goes to sudo's input, and only when sudo asks: it is in no argv and reaches no command."""

    def __init__(self, link: Connection, name: str, password: str | None) -> None:
        self._link = link
        self._name = name
        self._password = password

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout_s: float = 30,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT_BYTES,
        urgent: bool = False,
    ) -> CommandResult:
        opening = self.open(argv, brief=True, urgent=urgent)
        return await run_to_end(opening, f"sudo {argv[0]}", timeout_s, stdin, max_output)

    def open(
        self, argv: Sequence[str], *, brief: bool = False, urgent: bool = False
    ) -> contextlib.AbstractAsyncContextManager[Channel]:
        return self._open(argv, brief=brief, urgent=urgent, kill=self._kill_group)

    async def put(self, local: Path, remote: str, *, mode: int = 0o644, timeout_s: float = 300) -> None:
        await copying.put(self, local, remote, mode, timeout_s)

    async def get(self, remote: str, local: Path, *, max_bytes: int, timeout_s: float = 300) -> None:
        await copying.get(self, remote, local, max_bytes, timeout_s)

    async def aclose(self) -> None:
        self._password = None

    @contextlib.asynccontextmanager
    async def _open(
        self, argv: Sequence[str], *, brief: bool, urgent: bool, kill: GroupKiller | None
    ) -> AsyncIterator[Channel]:
        ask, ready = secrets.token_hex(6), secrets.token_hex(6)
        wrapped = copying.shell(_THROUGH_SUDO, ask, ready, *argv)
        async with self._link.open(wrapped, brief=brief, urgent=urgent, kill=kill) as channel:
            try:
                async with asyncio.timeout(SUDO_TIMEOUT_S):
                    await self._authenticate(channel, ask.encode(), ready.encode())
            except TimeoutError:
                raise self._refusal(f"sudo gave no answer in {SUDO_TIMEOUT_S:g} s.") from None
            yield channel

    async def _kill_group(self, group: int) -> None:
        """Only root may signal root's processes. With no terminal, sudo leaves them in the login's group."""
        argv = copying.shell('kill -s KILL -- "-$1"', str(group))
        async with self._open(argv, brief=True, urgent=True, kill=None) as channel:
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
                raise self._refusal(
                    "sudo refused the password." if answered else "sudo wants a password.", True
                )
            else:
                await channel.write(self._password.encode() + b"\n")
                answered = True
        raise self._refusal(f"sudo failed: {said.decode(errors='replace').strip()}")

    def _refusal(self, message: str, needs_password: bool = False) -> WorkbenchError:
        hint = f"Check that the login may use sudo. {suggest_sudo(self._name)}"
        return WorkbenchError(
            "remote_failed", message, hint, details={"needs": "password"} if needs_password else None
        )
