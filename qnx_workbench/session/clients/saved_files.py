"""Saved files in the screen's panels, each as a target of its own."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, TypeVar

from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.faults.report import status_of_trace
from qnx_workbench.faults.traces import read_exchanges
from qnx_workbench.host.context import Host
from qnx_workbench.logs.saved_log import SavedLog
from qnx_workbench.model.controls import Control
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.events import CrashDetected, Event, ShimChanged, TargetChanged, Update
from qnx_workbench.model.streams import LOG, THREADS, TRAFFIC, Batch, StreamKind
from qnx_workbench.model.targets import OpenedFile, SystemFacts
from qnx_workbench.model.threads import LiveView, SystemSample
from qnx_workbench.model.wire import Json, failure, from_wire, to_wire
from qnx_workbench.session.clients.client import Client, Welcome
from qnx_workbench.workflows.saved_files.contents import SavedFile
from qnx_workbench.workflows.saved_files.opening import ReopenCore, complete_capture

T = TypeVar("T")

MAX_READ_ITEMS = 20_000
_BLOCKS_AT_A_TIME = 4
_GROWTH_PERIOD_S = 0.25
"""How often a reader hears how far a log has been indexed."""


class CaptureClient(Client):
    """Shows opened files. `events` are those that opening them published."""

    def __init__(
        self, host: Host, reopen: ReopenCore, captures: Sequence[SavedFile], events: Sequence[Event] = ()
    ) -> None:
        self._host = host
        self._reopen = reopen
        self._events = list(events)
        self._captures: dict[str, SavedFile] = {}
        for capture in captures:
            names = (capture.path.name + (f" ({number})" if number > 1 else "") for number in count(1))
            self._captures[next(name for name in names if name not in self._captures)] = capture
        self._indexing: dict[str, asyncio.Task[None]] = {}
        self._painted = asyncio.Event()

    async def connect(self) -> Welcome:
        for name, capture in self._captures.items():
            self._events += self._show(name, capture)
            if capture.kind == "trace":
                await self._load_trace(name, capture)
        return Welcome(workspace=str(self._host.workspace.root), mode="replay")

    async def updates(self) -> AsyncIterator[Update]:
        yield Update(tuple(self._events), len(self._events), snapshot=True)
        for name, capture in list(self._captures.items()):
            if not capture.is_searched:
                await self._painted.wait()
                try:
                    self._captures[name] = await complete_capture(self._host, capture)
                    events = self._show(name, self._captures[name])
                except WorkbenchError as error:
                    events = [CrashDetected(id=name, at=0, target=name, program=name, problem=error.problem)]
                self._events += events
                yield Update(tuple(events), len(self._events))
        await asyncio.Event().wait()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        if tool != "get_crash" or "core_path" not in arguments:
            return failure(_only_a_file())
        try:
            report = await self._reopen(arguments["core_path"], from_wire(CrashQuery, dict(arguments)))
        except WorkbenchError as error:
            return failure(error)
        return {"ok": True, **to_wire(report)}

    def first_screen_painted(self) -> None:
        self._painted.set()

    async def control(self, control: Control) -> None:
        raise _only_a_file()

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        capture = self._captures.get(key)
        if kind.name == LOG.name and capture and capture.log:
            return await self._read_log(key, capture.log, cursor, wait_s, min(limit, MAX_READ_ITEMS))
        return await self._host.streams.get(kind, key).follow(cursor, wait_s, limit)

    def _show(self, name: str, capture: SavedFile) -> list[Event]:
        """Fills the Threads panel, and returns the events that fill the others."""
        findings = capture.diagnosis.findings if capture.diagnosis else ()
        sample = capture.sample or SystemSample(taken_at=0, threads=())
        if capture.diagnosis:
            sample = replace(sample, unseen=capture.diagnosis.unseen)
        view = LiveView(sample=sample, findings=findings, facts=capture.facts)
        self._host.streams.get(THREADS, name).append([view])
        told = [(crash.program, crash.summary) for crash in capture.crashes]
        told += [(report.tool, report.summary) for report in capture.sanitizer]
        crashes = (
            CrashDetected(f"{name}:{number}", 0, name, program, problem=Problem("core_not_found", summary))
            for number, (program, summary) in enumerate(told)
        )
        return [TargetChanged(_describe(name, capture)), *crashes]

    async def _read_log(self, name: str, log: SavedLog, cursor: int, wait_s: float, limit: int) -> Batch[Any]:
        if name not in self._indexing:
            if not log.is_indexed:
                log.index_block()
            self._indexing[name] = self._host.tasks.start(self._index(log))
        if cursor >= log.length and self._indexing[name].done():
            await asyncio.sleep(wait_s)
        elif cursor >= log.length:
            await asyncio.wait([self._indexing[name]], timeout=min(wait_s, _GROWTH_PERIOD_S))
        entries = await asyncio.to_thread(log.read, cursor, limit)
        return Batch(entries, min(cursor, log.length) + len(entries), end=log.length)

    async def _index(self, log: SavedLog) -> None:
        await self._painted.wait()
        for blocks in takewhile(lambda _: not log.is_indexed, count(1)):
            log.index_block()
            if blocks % _BLOCKS_AT_A_TIME == 0:
                await asyncio.sleep(0.001)

    async def _load_trace(self, name: str, capture: SavedFile) -> None:
        status = await asyncio.to_thread(status_of_trace, capture.path, id=name, target=name)
        exchanges = await asyncio.to_thread(lambda: deque(read_exchanges(capture.path), TRAFFIC.capacity))
        self._host.streams.get(TRAFFIC, name).append(list(exchanges))
        self._events.append(ShimChanged(status))


def _describe(name: str, capture: SavedFile) -> OpenedFile:
    facts = capture.facts or SystemFacts(uname="", machine="")
    return OpenedFile(
        name=name,
        kind="local",
        os=capture.os,
        state="stopped",
        arch=None,
        qemu_pid=None,
        ram=None,
        cpus=facts.cpu_count,
        mac=None,
        ip=None,
        directory=str(capture.path.parent),
        host_key_policy=None,
        privileges={},
        uname=facts.uname or None,
        release=facts.release,
        board=facts.board,
        free_bytes=facts.free_bytes,
        total_bytes=facts.total_bytes,
        file_kind=capture.kind,
        crash_id=str(capture.path) if capture.crash else None,
    )


def _only_a_file() -> WorkbenchError:
    hint = "Run qnx-workbench to work on a live target."
    return WorkbenchError("unsupported", "This is a saved file.", hint)
