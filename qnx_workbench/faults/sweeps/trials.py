"""Chooses which faults a sweep tries, and where. It tries only what a real device could do to a request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from qnx_workbench.faults.rules import SERVICE_ACTIONS
from qnx_workbench.faults.sweeps.recordings import Recording, payload
from qnx_workbench.faults.traces import TraceRecord, command_of

STALL_MS = 60_000
MAX_KINDS = 10_000
"""More than any budget gets through, so a sweep that leaves a kind out says that it ran out of time."""
BUFFERED_BYTES = 4096
"""A driver takes a write of this size at once, so only a larger one can stall."""
SERVICES_AFTER = 100
"""The trials that may come before those of services, when time is short."""


@dataclass(frozen=True, kw_only=True)
class Planning:
    """What the choice of faults depends on, besides the requests."""

    stall_ms: int = STALL_MS
    real_writes: bool = False
    stop_after: int | None = None
    printed: str = ""
    """The output of the clean run, which shows the numbers in the data that matter."""
    services: Sequence[str] = ()


@dataclass(frozen=True)
class _Point:
    where: str
    request: TraceRecord
    is_announced: bool
    """The program had been told that the device is ready."""


def plan_trials(clean: Recording, planning: Planning) -> list[str]:
    """Returns one-line scenarios for a clean run, the most telling first.

    Requests are of one kind when their operation, command, size and outcome are the same, and so is the
    operation before them: they most likely come from one place in the program. Every kind is tried at its
    first request before any is tried at its last, where the program has built up state.
    """
    kinds: dict[tuple[object, ...], list[_Point]] = defaultdict(list)
    points = list(_list_points(clean, planning.stop_after))
    for kind, point in points:
        if kind in kinds or len(kinds) < MAX_KINDS:
            kinds[kind][1:] = [point]
    firsts, *lasts = (
        [f"{point.where} do {fault}" for point in each if point for fault in _faults(point, clean, planning)]
        for each in [*zip_longest(*kinds.values()), ()]
    )
    services = _of_services([point for _, point in points], planning.services)
    return [
        *firsts[:SERVICES_AFTER],
        *services,
        *firsts[SERVICES_AFTER:],
        *(one for each in lasts for one in each),
    ]


def _list_points(clean: Recording, stop_after: int | None) -> Iterator[tuple[tuple[object, ...], _Point]]:
    seen: Counter[str] = Counter()
    announced: set[object] = set()
    before, successes = None, 0
    asks_first = _asks_how_much_waits(clean)
    for request in clean.requests:
        op, handle, command = request["op"], request.get("handle"), command_of(request)
        # The second half of a run that is cut off is for the fault to show.
        if stop_after and successes > stop_after // 2:
            return
        successes += "errno" not in request and op not in ("poll", "close")
        selector = f"{op} cmd={command}" if command else op
        seen[selector] += 1
        is_announced = handle in announced or (asks_first and op == "read")
        kind = (
            selector,
            request.get("size"),
            request.get("errno"),
            not _moved(request),
            before,
            is_announced,
        )
        yield kind, _Point(f"on {selector} nth={seen[selector]}", request, is_announced)
        if request.get("ready") == "yes" or command == "FIONREAD":
            announced.add(handle)
        elif op in ("read", "write"):
            announced.discard(handle)
        before = before if op == "poll" else selector


def _asks_how_much_waits(clean: Recording) -> bool:
    """Whether the reads follow a FIONREAD, which Linux keeps from the shim: they take just what waits."""
    spare = [record.get("waiting", 0) - record.get("size", 0) for record in clean.data_reads]
    return bool(spare) and min(spare) >= 0 and 2 * spare.count(0) >= len(spare)


def _moved(request: TraceRecord) -> bytes:
    return b"" if "errno" in request else payload(request, "in" if request["op"] == "write" else "out")


def _faults(point: _Point, clean: Recording, planning: Planning) -> Iterator[str]:
    request, is_device = point.request, not clean.is_file
    op, moved = request["op"], _moved(request)
    errors = _errors(request, clean)
    yield from (f"errno {error}" for error in errors if error != request.get("errno"))
    if op in ("read", "write") and len(moved) > 1:
        yield from (f"short {length}" for length in dict.fromkeys((len(moved) // 2, len(moved) - 1)))
    if op == "read" and moved:
        yield "eof"
    if moved and "name" not in request and (op != "write" or planning.real_writes):
        yield "corrupt"
        if op != "write":
            yield from (f"corrupt {place}" for place in _telling_bytes(moved, planning.printed))
    if is_device and _may_stall(point, moved):
        yield f"delay {planning.stall_ms}"
    if is_device and (request.get("ready") or (moved and op != "devctl")):
        yield "hangup"


def _errors(request: TraceRecord, clean: Recording) -> Iterable[str]:
    """An ordinary file never says "later", and a call that does not block is never interrupted."""
    op = request["op"]
    passing = () if clean.is_file else ("EAGAIN",) if request.get("nonblocking") else ("EAGAIN", "EINTR")
    match op:
        case "open":
            return "EBUSY", "EIO"
        case "read" | "write":
            return *passing, "EIO", *(("ENOSPC",) if op == "write" and clean.is_file else ())
        case "devctl" if "name" in request:
            return () if request["name"].startswith("DCMD_ALL") else ("EIO",)
        case "devctl":
            return *(error for error in passing if error == "EINTR"), "EIO"
        case "fsync":
            return () if "errno" in request else ("EIO",)
        case "close":
            has_written = any(write["handle"] == request["handle"] for write in clean.of("write"))
            return ("EIO",) if clean.is_file and has_written else ()
    return ("EIO",) if op == "stat" else ()


def _may_stall(point: _Point, moved: bytes) -> bool:
    request = point.request
    if request["op"] == "poll":
        return request.get("ready") == "yes"
    if request.get("nonblocking") or request.get("timed") or point.is_announced:
        return False
    return len(moved) > {"read": 0, "write": BUFFERED_BYTES}.get(request["op"], len(moved))


def _telling_bytes(data: bytes, printed: str) -> list[int]:
    """Returns the places, from 1, where a flipped bit most likely matters: a printed number, or a header."""
    if not re.fullmatch(rb"[\t\r\n -~]+", data[:256]):
        return sorted({place for place in (1, 2, 3, len(data) // 2 + 1) if place <= len(data)})
    numbers = [found for found in re.finditer(rb"[1-9][0-9]*", data[:256]) if found[0].decode() in printed]
    return [max(numbers, key=lambda found: len(found[0])).end()] if numbers else []


def _of_services(points: Sequence[_Point], services: Sequence[str]) -> list[str]:
    """Fails each service once the program is under way: at its second transfer, or else as late as that."""
    transfers = [point for point in points if _moved(point.request) and "name" not in point.request]
    chosen = (transfers or points)[:2][-1:]
    return [
        f"{point.where} do {action} {name}"
        for point in chosen
        for name in services
        for action in SERVICE_ACTIONS
    ]
