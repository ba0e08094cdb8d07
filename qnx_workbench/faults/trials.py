"""Chooses which faults a sweep tries, and where."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from qnx_workbench.faults.traces import TraceRecord, payload_length

STALL_MS = 60_000
MAX_KINDS = 10_000
"""More than any budget gets through, so a sweep that leaves a kind out says that it ran out of time."""
_ERRORS = {
    "open": ("EBUSY", "EIO"),
    "read": ("EAGAIN", "EINTR", "EIO"),
    "write": ("EAGAIN", "EINTR", "EIO", "ENOSPC"),
    "devctl": ("EINTR", "EIO"),
    "stat": ("EIO",),
}


def plan_trials(records: Iterable[TraceRecord], stall_ms: int = STALL_MS) -> list[str]:
    """Returns one-line scenarios for a clean run's trace, the most telling first.

    Requests are of one kind when their operation, command, size and outcome are the same, and so is the
    operation before them: they most likely come from one place in the program. Every kind is tried at its
    first request before any is tried at its last, where the program has built up state.
    """
    seen: Counter[str] = Counter()
    kinds: dict[tuple[object, ...], list[tuple[str, TraceRecord]]] = defaultdict(list)
    before = None
    requests = (_outline(record) for record in records if record.get("op") in _ERRORS)
    for request in requests:
        selector = request["op"] + (f" cmd=0x{request['cmd']:08x}" if "cmd" in request else "")
        seen[selector] += 1
        kind = (selector, request.get("size"), request.get("errno"), request["moved"] == 0, before)
        before = selector
        if kind in kinds or len(kinds) < MAX_KINDS:
            kinds[kind][1:] = [(f"on {selector} nth={seen[selector]}", request)]
    rounds = zip_longest(*kinds.values())
    points = (point for points in rounds for point in points if point)
    return [f"{where} do {fault}" for where, request in points for fault in _faults(request, stall_ms)]


def _outline(record: TraceRecord) -> TraceRecord:
    """Returns the record with a length in place of its payloads, which may be large."""
    payload = record.get("in" if record["op"] == "write" else "out", "")
    kept = {key: record[key] for key in ("op", "cmd", "size", "errno") if key in record}
    return kept | {"moved": payload_length(payload)}


def _faults(request: TraceRecord, stall_ms: int) -> Iterator[str]:
    op, moved = request["op"], request["moved"]
    yield from (f"errno {error}" for error in _ERRORS[op] if error != request.get("errno"))
    if op in ("read", "write") and moved > 1:
        yield from (f"short {length}" for length in dict.fromkeys((moved // 2, moved - 1)))
    if op == "read" and moved:
        yield "eof"
    if moved:
        yield "corrupt"
    yield f"delay {stall_ms}"
