"""Runs the person's ProxyCommand for one connection.

asyncssh can run one too, but it mixes the command's standard error into the link, and leaves its children
running.
"""

import asyncio
import contextlib
import socket

from qnx_workbench.host.commands import BoundedOutput, end_command, start_command
from qnx_workbench.host.context import Host
from qnx_workbench.host.tasks import within

MAX_COMPLAINT_BYTES = 1000
COMPLAINT_WAIT_S = 1

# The command gets the socket as both input and output. The shell waits for the end of its own input, which
# comes even if the workbench is killed, and then kills its process group.
# The command travels in a variable because arguments are journaled, and it may hold a password.
_SUPERVISE = """
"${SHELL:-/bin/sh}" -c "exec $QNX_WORKBENCH_PROXY" <&1 &
exec >&- 2>&-
read -r _
kill -s KILL 0
"""


class Proxy:
    """A running ProxyCommand. asyncssh closes it with the connection whose tunnel it is."""

    def __init__(self, host: Host, process: asyncio.subprocess.Process, ours: socket.socket) -> None:
        assert process.stderr
        self.socket = ours
        self._process = process
        self._said = BoundedOutput(MAX_COMPLAINT_BYTES)
        self._listening = host.tasks.start(self._said.drain(process.stderr))
        self._closed = asyncio.Event()
        self._ending = host.tasks.start(self._end_when_closed())

    @classmethod
    async def start(cls, host: Host, command: str) -> "Proxy":
        environment = {**host.ssh_agents.added_to(host.environment), "QNX_WORKBENCH_PROXY": command}
        folder = host.locations.folder_for_ssh()
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                argv = ["/bin/sh", "-c", _SUPERVISE, "ProxyCommand"]
                process = await start_command(argv, cwd=folder, env=environment, stdout=theirs.fileno())
        except BaseException:
            ours.close()
            raise
        return cls(host, process, ours)

    async def take_passed_socket(self) -> None:
        """Waits for the connected socket that a command under ProxyUseFdpass hands over."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.socket, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self.socket)
        _, passed, _, _ = socket.recv_fds(self.socket, 1, 1)
        if not passed:
            raise ConnectionError("it passed no socket")
        self.socket.close()
        self.socket = socket.socket(fileno=passed[0])
        self.socket.set_inheritable(False)

    async def complaint(self) -> str:
        """Returns what the command wrote to its standard error."""
        with contextlib.suppress(TimeoutError):
            await within(asyncio.shield(self._listening), COMPLAINT_WAIT_S)
        return " ".join(self._said.data.decode(errors="replace").split())

    def close(self) -> None:
        self._closed.set()

    def abort(self) -> None:
        """Ends the command after a failed login, when asyncssh may not have taken the socket."""
        self.socket.close()
        self.close()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._ending])

    async def _end_when_closed(self) -> None:
        try:
            await self._closed.wait()
        finally:
            await end_command(self._process)
