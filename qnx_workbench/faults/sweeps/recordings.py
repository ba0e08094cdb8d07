"""Holds the trace of one of a sweep's runs, and writes the traces that a sweep makes of it. This blocks."""

import base64
import json
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qnx_workbench.faults.traces import LIMIT, TRACE_FORMAT, TRACE_VERSION, TraceRecord, read_records


def payload(record: TraceRecord, key: str) -> bytes:
    return base64.b64decode(record.get(key, ""))


def with_answer(record: TraceRecord, data: bytes) -> TraceRecord:
    result = {"result": len(data)} if record["op"] == "read" else {}
    return record | {"out": base64.b64encode(data).decode()} | result


def true_answer(record: TraceRecord) -> bytes:
    """Returns what the driver gave, before any rule altered it."""
    return payload(record, "driver" if "driver" in record else "out")


def taken_part(write: TraceRecord) -> bytes:
    """Returns what the driver took of a write, or would have taken but for the guard."""
    return payload(write, "in")[: write.get("result", 0)]


@dataclass(frozen=True)
class Recording:
    """The requests to one path, in order of arrival."""

    path: Path
    header: TraceRecord
    requests: Sequence[TraceRecord]
    reached_limit: bool = False
    """The shim held a request and had the run ended."""
    is_whole: bool = True

    @classmethod
    def read(cls, path: Path) -> "Recording":
        header, *records = read_records(path)
        return cls(
            path,
            header,
            sorted((record for record in records if "op" in record), key=lambda record: record.get("n", 0)),
            reached_limit=any(record.get("control") == LIMIT for record in records),
            is_whole=not any("truncated" in record for record in records),
        )

    def of(self, op: str) -> list[TraceRecord]:
        return [record for record in self.requests if record["op"] == op]

    @cached_property
    def is_file(self) -> bool:
        """Whether the path is an ordinary file. A resource manager on Linux looks so, but cannot seek."""
        is_regular = stat.S_ISREG(self.header.get("mode", 0))
        return is_regular and any(record.get("seekable") for record in self.requests)

    @cached_property
    def data_reads(self) -> list[TraceRecord]:
        return [record for record in self.of("read") if "out" in record]

    @cached_property
    def input(self) -> bytes:
        return b"".join(map(true_answer, self.data_reads))

    def input_length_before(self, number: int) -> int:
        """Counts the bytes of `input` that were read before the request with this number."""
        return sum(len(true_answer(record)) for record in self.data_reads if record["n"] < number)

    @property
    def has_input(self) -> bool:
        return any("out" in record and "name" not in record for record in self.requests)

    @cached_property
    def written(self) -> bytes:
        return b"".join(map(taken_part, self.of("write")))

    @property
    def only_takes_text(self) -> bool:
        return not self.has_input and bool(re.fullmatch(rb"[^\x00-\x08\x0e-\x1f]+", self.written[:4096]))

    @property
    def reads_to_the_end(self) -> bool:
        return any(read.get("result") == 0 and not read.get("timed") for read in self.of("read"))

    @cached_property
    def fault(self) -> TraceRecord | None:
        """The first request that a rule acted on."""
        return next((record for record in self.requests if "line" in record), None)

    @property
    def after_fault(self) -> Sequence[TraceRecord]:
        number = self.fault["n"] if self.fault else None
        return [] if number is None else [record for record in self.requests if record["n"] > number]


def write_trace(path: Path, header: TraceRecord, requests: Iterable[TraceRecord]) -> Path:
    with path.open("w") as file:
        for record in (header | {"format": TRACE_FORMAT, "version": TRACE_VERSION}, *requests):
            file.write(json.dumps(record) + "\n")
    return path


def sent_by(recordings: Iterable[Recording]) -> Iterator[TraceRecord]:
    """Yields each distinct write and devctl, as the shim's guard needs them."""
    seen = set()
    for recording in recordings:
        appending = {record["n"] for record in recording.of("open") if record.get("append")}
        for record in (*recording.of("write"), *recording.of("devctl")):
            keys = ("op", "in", "cmd", "arg", *(() if record.get("handle") in appending else ("offset",)))
            if (sent := tuple((key, record[key]) for key in keys if key in record)) not in seen:
                seen.add(sent)
                yield dict(sent)
