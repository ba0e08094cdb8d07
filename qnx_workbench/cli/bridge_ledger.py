"""What the bridge must know to carry a client from one workbench to the next.

`json` is slow to import, so nothing is parsed until the first reply has gone out.
"""

_OWN_ID = "qnx-workbench-bridge"
_HINT = "Its effect is unknown, so check before repeating it. The next call will work."


class Ledger:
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
        requests, self._open = self._open, {}
        return b"".join(
            _line(
                {"jsonrpc": "2.0", "id": key}
                | ({"result": of_tool} if method == "tools/call" else {"error": of_other})
            )
            for key, method in requests.items()
        )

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
