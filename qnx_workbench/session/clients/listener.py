"""The workspace's Unix socket: one workbench holds it, and each connection says what it is."""

import asyncio
import contextlib
import json
import os
import socket
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from pathlib import Path

from qnx_workbench.host.accepting import IdleConnections, accepting
from qnx_workbench.host.hello import FOLDER_VARIABLES, SHARED_VARIABLES, parse_hello
from qnx_workbench.host.locations import Locations
from qnx_workbench.host.sockets import PROTOCOL_VERSION, socket_path
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import failure
from qnx_workbench.session.clients.connection import ClientConnection
from qnx_workbench.session.clients.exec_connection import serve_exec
from qnx_workbench.session.delivery import Recipient
from qnx_workbench.session.results.forms import form_in
from qnx_workbench.session.workbench import Workbench
from qnx_workbench.workflows.exec.running import Execs

MAX_LINE_BYTES = 16 * 1024 * 1024
HELLO_TIMEOUT_S = 10
SENDING_S = 0.05
"""How long the last replies have to go out. The MCP server does not tell when they have."""
CLOSING_S = 1

McpHandler = Callable[
    [Workbench, Mapping[str, str], list[str], asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]
]
"""Serves one agent, given its hello and the notices for it."""


class _Reader(asyncio.StreamReader):
    """A reader that calls `on_line` after each whole line."""

    def __init__(self) -> None:
        super().__init__(MAX_LINE_BYTES)
        self.on_line: Callable[[], None] = lambda: None

    async def readline(self) -> bytes:
        line = await super().readline()
        self.on_line()
        return line


class Listener:
    """Accepts connections, counts them by kind, and hands each to the server for its kind."""

    def __init__(self, workbench: Workbench, execs: Execs, serve_mcp: McpHandler) -> None:
        self.connections: Counter[str] = Counter()
        self.changed = asyncio.Event()
        self.had_command = asyncio.Event()
        self.ends_with_commands = False
        """Whether this workbench was started only to serve a command."""
        self._workbench = workbench
        self._execs = execs
        self._serve_mcp = serve_mcp
        self._serving: set[asyncio.Task[None]] = set()
        self._before_hello = IdleConnections(HELLO_TIMEOUT_S)
        # These already count as clients, so without a limit of their own they could fill that one.
        self._before_request = IdleConnections()

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        path = Path(socket_path(str(self._workbench.host.workspace.root)))
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(str(path))
        except OSError as error:
            listener.close()
            hint = "Set XDG_RUNTIME_DIR to a short path of your own."
            raise WorkbenchError("config_error", f"Cannot listen on {path}: {error}.", hint) from error
        path.chmod(0o600)
        ours = path.lstat()
        try:
            async with accepting(listener, self._protocol, self._before_hello, self._before_request):
                try:
                    yield
                finally:
                    # If the runtime folder was emptied meanwhile, this may be another workbench's socket.
                    with contextlib.suppress(FileNotFoundError):
                        if os.path.samestat(path.lstat(), ours):
                            path.unlink()
        finally:
            # Calls end first, so that their clients hear why.
            await self._workbench.dispatcher.aclose()
            await asyncio.sleep(SENDING_S if self._serving else 0)
            for task in self._serving:
                task.cancel()
            if self._serving:
                await asyncio.wait(self._serving, timeout=CLOSING_S)

    def _protocol(self) -> asyncio.Protocol:
        reader = _Reader()
        return asyncio.StreamReaderProtocol(reader, lambda _, writer: self._accept(reader, writer))

    def _accept(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        task = self._workbench.tasks.start(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        try:
            hello = parse_hello(await reader.readline())
            self._before_hello.discard(writer.transport)
            self._before_request.add(writer.transport)
            reader.on_line = lambda: self._before_request.discard(writer.transport)
            self._check(hello)
            with self._counted(hello["kind"]):
                notices = self._differences(hello)
                if hello["kind"] in ("screen", "person", "exec") and (agent := hello.get("SSH_AUTH_SOCK")):
                    self._workbench.host.ssh_agents.lend(agent)
                if hello["kind"] == "mcp":
                    await self._serve_mcp(self._workbench, hello, notices, reader, writer)
                elif hello["kind"] == "exec":
                    self.had_command.set()
                    await serve_exec(self._workbench, self._execs, reader, writer)
                else:
                    self.had_command.set()
                    greeting = {"notices": notices, "ends_with_commands": self.ends_with_commands}
                    recipient = Recipient(form_in(hello), calls_again=not self.ends_with_commands)
                    connection = ClientConnection(self._workbench, reader, writer, recipient)
                    await connection.serve(hello["kind"], greeting)
            if self.ends_with_commands and not self.connections:
                # Only our exit closes this copy, which is how the last command learns that nothing is left.
                with contextlib.suppress(OSError):
                    os.dup(writer.get_extra_info("socket").fileno())
        except WorkbenchError as error:
            writer.write(json.dumps(failure(error)).encode() + b"\n")
        except (ValueError, KeyError, ConnectionError, TimeoutError):
            pass  # Not one of our clients, or one that has gone.
        finally:
            writer.close()

    @contextlib.contextmanager
    def _counted(self, kind: str) -> Iterator[None]:
        self.connections[kind] += 1
        self.changed.set()
        try:
            yield
        finally:
            self.connections -= Counter([kind])
            self.changed.set()

    def _check(self, hello: Mapping[str, str]) -> None:
        if hello["protocol"] != str(PROTOCOL_VERSION):
            message = "The running workbench is another version of qnx-workbench."
            raise WorkbenchError("unsupported", message, "Quit it and its agents, then start again.")
        root = self._workbench.host.workspace.root
        if hello["workspace"] != str(root):
            hint = "Set XDG_RUNTIME_DIR to another folder for one of them."
            raise WorkbenchError("config_error", f"This socket belongs to the workspace {root}.", hint)

    def _differences(self, hello: Mapping[str, str]) -> list[str]:
        gate, host = self._workbench.gate, self._workbench.host
        environment = host.environment
        allow = [glob for glob in hello["allow"].split(",") if glob]
        if hello["kind"] == "screen":
            gate.allow(allow)
        differing = [
            name for name in SHARED_VARIABLES if name in hello and hello[name] != environment.get(name)
        ]
        differing += [
            name
            for name in FOLDER_VARIABLES
            if name in hello
            and Locations.find(host.workspace.root, {**environment, name: hello[name]}) != host.locations
        ]
        notices = [
            f"{name}={hello[name]} is not in force: the workbench has {environment.get(name) or 'none'}."
            for name in differing
        ]
        if ignored := [glob for glob in allow if glob not in gate.allowlist]:
            notices.append(f"--allow {','.join(ignored)} is not in force: the workbench was already running.")
        if hello.get("http"):
            notices.append("--http is not in force: the workbench was already running.")
        return notices
