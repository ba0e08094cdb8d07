"""Reports on the faults in a trace."""

from collections import Counter
from pathlib import Path

from qnx_workbench.faults.traces import TraceRecord, describe_answer, describe_request, read_records
from qnx_workbench.model.faults import FaultsResult, InjectedFault, RuleHits, ShimStatus, TraceReport
from qnx_workbench.model.text import counted

MAX_LISTED = 50
"""Faults, departures or notes in a tool's result."""
_MISSING = "The path did not exist when the program opened it. If it is a device, start its driver first."


class Tally:
    """Counts a trace's requests and faults, a record at a time and in bounded memory."""

    def __init__(self, limit: int = MAX_LISTED) -> None:
        self._limit = limit
        self.header: TraceRecord = {}
        self.requests = 0
        self.hits: Counter[tuple[int, str]] = Counter()
        self.injected: list[InjectedFault] = []
        self.last: tuple[int, TraceRecord] | None = None
        """The latest fault, and when it came on the target's clock."""
        self.has_gone_live = False
        self.departures: list[str] = []
        self.notes: list[str] = []

    def add(self, record: TraceRecord) -> None:
        if "format" in record:
            self.header = record
        self.requests += "op" in record
        if "op" in record and "line" in record:
            self.hits[record["line"], record.get("rule", "")] += 1
            at_us = self.header.get("began_us", 0) + record.get("at_us", 0)
            if not self.last or at_us >= self.last[0]:
                self.last = at_us, {key: record.get(key) for key in ("op", "n", "line", "action")}
            if len(self.injected) < self._limit:
                fault = InjectedFault(
                    line=record["line"],
                    op=record["op"],
                    action=record.get("action", ""),
                    number=record.get("n", 0),
                    rule=record.get("rule", ""),
                    request=describe_request(record),
                    answer=describe_answer(record),
                )
                self.injected.append(fault)
        if "departure" in record and len(self.departures) < self._limit:
            where = f"request {record.get('n')} ({record['op']}): " if "op" in record else ""
            self.departures.append(where + record["departure"])
        if "note" in record and record["note"] not in self.notes and len(self.notes) < self._limit:
            self.notes.append(record["note"])
        is_missing = record.get("op") == "open" and record.get("errno") == "ENOENT" and "line" not in record
        if is_missing and _MISSING not in self.notes:
            self.notes.append(_MISSING)
        if record.get("live") and not self.has_gone_live:
            self.has_gone_live = True
            self.notes.append(f"The driver took over from the trace at request {record.get('n')}.")
        if "truncated" in record:
            self.notes.append(f"The trace is incomplete: {record['truncated']}.")


def summarise_faults(faults: FaultsResult) -> str:
    """Says what was injected and how a replay went, for a run's summary."""
    text = f"{counted(faults.injected_count, 'fault')} injected in {counted(faults.requests, 'request')}"
    if faults.injected:
        first = faults.injected[0]
        text += f", first by line {first.line}: {first.op}, {first.action}"
    if faults.departures:
        text += f". It left the replayed trace: {faults.departures[0]}"
    elif faults.departures is not None:
        text += ". It followed the replayed trace"
    return f"{text}. `faults` has {counted(len(faults.notes), 'note')}." if faults.notes else f"{text}."


def report_trace(path: Path, limit: int = MAX_LISTED) -> TraceReport:
    """Reads a whole trace and lists up to `limit` of its faults. It blocks."""
    tally = Tally(limit)
    for record in read_records(path):
        tally.add(record)
    device, injected = tally.header.get("path", "?"), tally.hits.total()
    summary = f"{counted(tally.requests, 'request')} to {device}, {counted(injected, 'fault')} injected."
    if tally.header.get("replay"):
        summary += f" The client {'departed from' if tally.departures else 'followed'} the replayed trace."
    return TraceReport(
        summary=summary,
        trace=str(path),
        path=device,
        os=tally.header.get("os", "?"),
        requests=tally.requests,
        injected=tuple(tally.injected),
        injected_count=injected,
        rules=tuple(
            RuleHits(line=line, text=text, hits=hits) for (line, text), hits in sorted(tally.hits.items())
        ),
        departures=tuple(tally.departures) or None,
        notes=tuple(tally.notes) or None,
    )


def status_of_trace(path: Path, *, id: str, target: str) -> ShimStatus:
    """Describes a saved trace as a shim that has ended. It blocks."""
    report = report_trace(path)
    return ShimStatus(
        id=id,
        target=target,
        path=report.path,
        running=False,
        paused=False,
        requests=report.requests,
        rules=report.rules,
        trace=report.trace,
        injected=report.injected_count,
    )
