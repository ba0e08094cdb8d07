"""Reads traces, which are JSON Lines. docs/faults.md gives the format. All of this blocks."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qnx_workbench.faults.rules import OPERATIONS
from qnx_workbench.host.text_files import open_text
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import Exchange

TRACE_FORMAT = "qnx-workbench-trace"
TRACE_VERSION = 2
"""Version 1 has no fsync, close or poll, and is read as it is."""
MAX_TRACE_BYTES = 512 * 1024 * 1024
MAX_LINE_CHARACTERS = 48 * 1024 * 1024
"""Two payloads of 16 MiB, in base64."""
PREVIEW_BYTES = 48
EVENTS = ("note", "departure", "control", "service", "truncated")
LIMIT = "limit"
"""The `control` event by which a shim says that the run has made all its requests."""

TraceRecord = dict[str, Any]
_FIELD_TYPES: dict[str, type] = {
    **dict.fromkeys(("n", "pid", "handle", "size", "offset", "cmd", "result", "line", "delay_ms"), int),
    **dict.fromkeys(
        ("version", "tid", "began_us", "at_us", "took_us", "woke_us", "timeout_ms", "waiting", "arg"), int
    ),
    **dict.fromkeys(("name", "awaits", "ready", "driver"), str),
    **dict.fromkeys(("op", "in", "out", "errno", "rule", "action", "access", "path", "os", *EVENTS), str),
}


def is_trace(start: str) -> bool:
    """Whether a text that begins with `start` claims to be a trace."""
    first_line = start.lstrip().partition("\n")[0]
    return first_line.startswith("{") and f'"{TRACE_FORMAT}"' in first_line


def parse_record(line: str | bytes) -> TraceRecord:
    """Parses and checks one line of a trace. Raises ValueError."""
    try:
        record = json.loads(line if isinstance(line, str) else line.decode(errors="replace"))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    for key, value in record.items():
        if not isinstance(value, expected := _FIELD_TYPES.get(key, object)):
            raise ValueError(f"its {key} is not {'a whole number' if expected is int else 'a string'}")
    if record.get("op", "open") not in OPERATIONS:
        raise ValueError(f"its op is none of {', '.join(OPERATIONS)}")
    return record


def read_records(path: Path) -> Iterator[TraceRecord]:
    """Yields the header, and then the record on each line after it."""
    number = size = 0
    has_header = False
    try:
        with open_text(path) as file:
            while line := file.readline(MAX_LINE_CHARACTERS):
                number, size = number + 1, size + len(line)
                if size > MAX_TRACE_BYTES or len(line) == MAX_LINE_CHARACTERS:
                    message = f"{path} is past the limit of {MAX_TRACE_BYTES >> 20} MiB, or of 48 MiB a line."
                    raise WorkbenchError("file_too_large", message, "Keep its first lines, with head.")
                if line.strip():
                    yield _read_line(line) if has_header else _read_header(line)
                    has_header = True
        if not has_header:
            raise ValueError("the file is empty")
    except ValueError as error:
        hint = "Name a trace as the shim wrote it, with one JSON object a line."
        raise WorkbenchError("unrecognised_file", f"{path}, line {number or 1}: {error}.", hint) from error
    except OSError as error:
        message = f"Cannot read the trace {path}: {error.strerror}."
        raise WorkbenchError("file_not_found", message, "Check the path.") from error


def _read_header(line: str) -> TraceRecord:
    header = parse_record(line)
    if header.get("format") != TRACE_FORMAT:
        raise ValueError("it is not the first line of a trace")
    if header.get("version") not in range(1, TRACE_VERSION + 1):
        raise ValueError(f"its version is not 1 or {TRACE_VERSION}; upgrade qnx-workbench to read it")
    return header


def _read_line(line: str) -> TraceRecord:
    try:
        record = parse_record(line)
    except ValueError:
        if line.endswith("\n"):
            raise
        return {"truncated": "its last line is incomplete"}
    if "format" in record:
        raise ValueError("a second trace starts here; keep one trace in a file")
    return record


def read_exchanges(path: Path) -> Iterator[Exchange]:
    for record in read_records(path):
        yield from exchanges_of(record)


def exchanges_of(record: TraceRecord) -> Iterator[Exchange]:
    """Yields what the screen shows for one record."""
    number, pid = record.get("n", 0), record.get("pid", 0)
    at_ms = record["at_us"] / 1000 if "at_us" in record else None
    if "op" in record:
        yield Exchange(
            number=number,
            op=record["op"],
            pid=pid,
            request=describe_request(record, with_size=False),
            answer=describe_answer(record),
            action=record.get("action"),
            line=record.get("line"),
            at_ms=at_ms,
            took_ms=record["took_us"] / 1000 if "took_us" in record else None,
            returned=record.get("result") if record["op"] in ("read", "write") else None,
        )
    for event in EVENTS:
        if event in record and record[event] != "stop":
            text = "new rules" if record[event].startswith("load ") else record[event]
            text = "the run has made all its requests" if (event, text) == ("control", LIMIT) else text
            yield Exchange(number=number, op=event, pid=pid, request="", answer=text, at_ms=at_ms)


def payload_length(encoded: str) -> int:
    return len(encoded) * 3 // 4 - encoded[-2:].count("=")


def _preview(encoded: str) -> str:
    try:
        start = base64.b64decode(encoded[: PREVIEW_BYTES // 3 * 4])
    except ValueError:
        return "(not base64)"
    return preview(start, payload_length(encoded))


def preview(data: bytes, length: int | None = None) -> str:
    """Shows the start of a payload. `length` is that of the whole, if `data` is only its start."""
    start, length = data[:PREVIEW_BYTES], len(data) if length is None else length
    is_text = all(32 <= byte < 127 or byte in b"\t\r\n" for byte in start)
    shown = start if is_text else start[:16]
    text = json.dumps(shown.decode()) if is_text else shown.hex(" ")
    return text if length == len(shown) else f"{text}… ({length} bytes)"


def command_of(record: TraceRecord) -> str | None:
    """Returns a devctl's command as a rule would give it."""
    return record.get("name") or (f"0x{record['cmd']:08x}" if "cmd" in record else None)


def describe_request(record: TraceRecord, *, with_size: bool = True) -> str:
    parts = [
        record.get("access"),
        f"for {record['awaits']}" if "awaits" in record else None,
        command_of(record),
        f"{record.get('size')} bytes" if record["op"] == "read" and with_size else None,
        _preview(record["in"]) if "in" in record else None,
        f"at {record['offset']}" if record.get("offset") else None,
    ]
    return " ".join(filter(None, parts))


def describe_answer(record: TraceRecord) -> str:
    if "errno" in record:
        return str(record["errno"])
    if "out" in record:
        return _preview(record["out"])
    if record.get("withheld"):
        return "kept from the driver"
    if record["op"] == "poll":
        return {"yes": "ready", "": "never ready"}.get(ready := record.get("ready", ""), str(ready))
    if record["op"] == "write":
        return f"{record.get('result')} written"
    return "end of file" if record["op"] == "read" else "ok"
