"""MCP on stdio: passes lines between the client and the workspace's workbench, and outlives the latter.

Its start-up is measured, so it imports nothing slow, not even `json`, until the first reply has gone out.
"""

import _socket
import os
import select
import sys
import time

from qnx_workbench.host.hello import START_TIMEOUT_S, find_socket, hello, start_workbench
from qnx_workbench.host.sockets import choose_workspace, is_private

MAX_LINE_BYTES = 16 * 1024 * 1024
GOODBYE_S = 5
_ADAPTER_VARIABLES = ("QNX_MCP_RUN_CONFIG", "QNX_MCP_IMAGE_CONFIG")
_OWN_ID = "qnx-workbench-bridge"
_HINT = "Its effect is unknown, so check before repeating it. The next call will work."


class Ledger:
    """Keeps the handshake and the open requests, to carry a client from one workbench to the next."""

    def __init__(self) -> None:
        self._open: dict[str | int, str] = {}
        self._unparsed: list[bytes] = []
        self._initialize: dict[str, object] | None = None
        self._reopening = False

    def asked(self, lines: list[bytes]) -> None:
        self._unparsed += lines

    def _catch_up(self) -> None:
        for message in map(_parse, self._unparsed):
            method, parameters = message.get("method"), message.get("params")
            if method == "initialize":
                self._initialize = message
            if method == "notifications/cancelled" and isinstance(parameters, dict):
                self._close(parameters.get("requestId"))
            elif isinstance(method, str) and isinstance(key := message.get("id"), str | int):
                self._open[key] = method
        self._unparsed.clear()

    def answered(self, line: bytes) -> None:
        self._catch_up()
        message = _parse(line)
        if "method" not in message:
            self._close(message.get("id"))

    def awaits_quick_reply(self) -> bool:
        self._catch_up()
        return any(method not in ("tools/call", "subscriptions/listen") for method in self._open.values())

    def opening(self) -> bytes:
        """Returns the client's handshake again, for a workbench that has not heard it."""
        self._catch_up()
        if self._initialize is None:
            return b""
        self._reopening = True
        initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        return _line(self._initialize | {"id": _OWN_ID}) + _line(initialized)

    def is_own_reply(self, line: bytes) -> bool:
        own = self._reopening and _parse(line).get("id") == _OWN_ID
        self._reopening &= not own
        return own

    def fail_all(self, reason: str) -> bytes:
        """Returns an answer to each open request. `reason` is a failed result as JSON, or plain words."""
        self._catch_up()
        error = {"code": "cancelled", "message": reason, "hint": _HINT}
        result = _parse(reason) or {"ok": False, "error": error}
        content = [{"type": "text", "text": _line(result).decode().rstrip()}]
        of_tool = {"content": content, "structuredContent": result, "isError": True, "resultType": "complete"}
        of_other = {"code": -32603, "message": in_words(reason)}
        answers = b""
        for key, method in self._open.items():
            outcome = {"result": of_tool} if method == "tools/call" else {"error": of_other}
            answers += _line({"jsonrpc": "2.0", "id": key, **outcome})
        self._open.clear()
        return answers

    def _close(self, key: object) -> None:
        if isinstance(key, str | int):
            self._open.pop(key, None)


def in_words(reason: str) -> str:
    error = _parse(reason).get("error")
    return f"{error['message']} {error.get('hint', '')}" if isinstance(error, dict) else reason


def _parse(line: bytes | str) -> dict[str, object]:
    import json

    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _line(message: object) -> bytes:
    import json

    return json.dumps(message).encode() + b"\n"


class Refused(Exception):
    """Holds a failed result as JSON, or plain words."""


class Bridge:
    """Carries one MCP client to the workspace's workbench, and to the next one if that ends."""

    def __init__(self, workspace: str, allow: list[str], tools: str, results: str) -> None:
        self._workspace = workspace
        self._allow = allow
        adapter = {name: os.environ[name] for name in _ADAPTER_VARIABLES if name in os.environ}
        self._hello = hello("mcp", workspace, allow, tools=tools, results=results, **adapter)
        self._link: _socket.socket | None = None
        self._from_client = bytearray()
        self._from_workbench = bytearray()
        self._unsent = bytearray()
        self._ledger = Ledger()

    def connect(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not (greeting := self._greet()):
            if time.monotonic() > deadline:
                raise Refused("The workbench did not start. Run `qnx-workbench serve` to see why.")
            # One that is still ending holds the lock; that passes.
            problem = start_workbench(self._workspace, self._allow, "idle")
            if problem and b"target_busy" not in problem:
                raise Refused(problem.decode())
        if greeting.startswith(b"{"):
            self._drop()
            raise Refused(greeting.decode())
        if greeting != b"ok\n":
            sys.stderr.write(greeting.decode().removeprefix("ok\t").replace("\t", "\n"))

    def pump(self) -> None:
        """Passes lines both ways until the client closes its end."""
        while True:
            links = [self._link.fileno()] if self._link else []
            reading = links if len(self._unsent) > MAX_LINE_BYTES else [0, *links]
            readable, writable, _ = select.select(reading, links if self._unsent else [], [])
            if writable:
                self._send()
            if links and links[0] in readable and self._link:
                self._relay_replies()
            if 0 in readable and not self._relay_requests():
                return

    def finish(self) -> None:
        """Passes on the quick answers that are still due, since a script may close its end after asking."""
        deadline = time.monotonic() + GOODBYE_S
        while self._link and self._ledger.awaits_quick_reply() and (left := deadline - time.monotonic()) > 0:
            if select.select([self._link], [], [], left)[0]:
                self._relay_replies()

    def _greet(self) -> bytes:
        path = find_socket(self._workspace)
        self._link = link = _socket.socket(_socket.AF_UNIX)
        greeting = b""
        try:
            link.settimeout(START_TIMEOUT_S)
            if is_private(os.path.dirname(path)):
                link.connect(path)
                link.sendall(self._hello)
                while not greeting.endswith(b"\n") and (more := link.recv(65536)):
                    greeting += more
            link.setblocking(False)
        except OSError:
            greeting = b""
        if not greeting:
            self._drop()
        return greeting

    def _relay_requests(self) -> bool:
        data = os.read(0, 1 << 20)
        lines = _take_lines(self._from_client, data)
        if len(self._from_client) > MAX_LINE_BYTES:
            raise Refused(f"A message is over {MAX_LINE_BYTES} bytes. Put bulk data in a file.")
        if lines and not self._link:
            opening = self._ledger.opening()
            try:
                self.connect()
            except Refused as refusal:
                self._ledger.asked(lines)
                _write(self._ledger.fail_all(str(refusal)))
                return True
            self._unsent += opening
        self._ledger.asked(lines)
        self._unsent += b"".join(lines)
        self._send()
        return bool(data)

    def _relay_replies(self) -> None:
        assert self._link
        try:
            data = self._link.recv(1 << 20)
        except OSError:
            data = b""
        if not data:
            self._drop()
            _write(self._ledger.fail_all("The workbench ended during this call."))
        for line in _take_lines(self._from_workbench, data):
            if not self._ledger.is_own_reply(line):
                _write(line)
                self._ledger.answered(line)

    def _send(self) -> None:
        if self._link and self._unsent:
            try:  # noqa: SIM105 - contextlib is slow to import
                del self._unsent[: self._link.send(self._unsent)]
            except OSError:
                pass  # Full, or broken; the next read finds out which.

    def _drop(self) -> None:
        if self._link:
            self._link.close()
        self._link = None
        self._from_workbench.clear()
        self._unsent.clear()


def run_bridge(workspace: str | None, allow: list[str], tools: str, results: str) -> int:
    bridge = Bridge(choose_workspace(workspace), allow, tools, results)
    try:
        bridge.connect()
        bridge.pump()
        bridge.finish()
    except Refused as refusal:
        sys.stderr.write(f"qnx-workbench: {in_words(str(refusal))}\n")
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    return 0


def _take_lines(buffer: bytearray, data: bytes) -> list[bytes]:
    buffer += data
    if b"\n" not in data:
        return []
    *lines, rest = bytes(buffer).split(b"\n")
    buffer[:] = rest
    return [line + b"\n" for line in lines]


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
