"""Brings back what earlier workbenches left in this workspace: the last run, and the crashes."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.host.context import Host
from qnx_workbench.host.streams import Stream
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CrashDetected, RunChanged
from qnx_workbench.model.results.runs import RunRecord
from qnx_workbench.model.runs import STREAM_NAMES, OutputChunk, RunSummary, with_services
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.runs.output import read_outline
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.workflows.crashes.of_runs import crash_id
from qnx_workbench.workflows.crashes.reading import CoreReader

log = logging.getLogger(__name__)

MAX_CRASHES = 20


class EarlierWork:
    """Publishes the last run and the newest crashes as `earlier`, from what is stored."""

    def __init__(self, host: Host, runs: Supervisor, reader: CoreReader) -> None:
        self._host = host
        self._runs = runs
        self._reader = reader
        self._began_at = time.time()
        self.output: dict[str, Stream[OutputChunk]] = {}
        """The last run's output, by key. It is apart from the host's streams, which are journaled."""

    async def publish(self, lost: Sequence[RunSummary], *, known: Container[str]) -> None:
        """Publishes all but the `known` runs. `lost` are those that a killed workbench could not record."""
        records = {record.run_id: record for record in self._runs.records()}
        runs = {run.run_id: run for run in lost} | {key: record.summary for key, record in records.items()}
        ended = [run for run in runs.values() if run.started_at < self._began_at and run.run_id not in known]
        programs = (run for run in ended if not run.service_of)
        if last := max(programs, key=lambda run: run.started_at, default=None):
            services = [run for run in ended if run.service_of == last.run_id]
            await self._publish_runs([*sorted(services, key=lambda run: run.started_at), last], records)
        await self._publish_crashes(records)

    async def _publish_runs(self, runs: list[RunSummary], records: dict[str, RunRecord]) -> None:
        for run in runs:
            chunks = await asyncio.to_thread(_read_output, self._runs.folder / run.run_id)
            self._add_output(run.run_id, chunks)
            if len(runs) > 1:
                label = (records[run.run_id].label if run.run_id in records else None) or run.program
                labelled = [replace(chunk, program=label) for chunk in chunks]
                self._add_output(with_services(run.service_of or run.run_id), labelled)
        for run in runs:
            self._host.publish(RunChanged(replace(run, call_id=None, earlier=True)))

    def _add_output(self, key: str, chunks: list[OutputChunk]) -> None:
        self.output.setdefault(key, Stream(OUTPUT.capacity)).append(chunks)

    async def _publish_crashes(self, records: dict[str, RunRecord]) -> None:
        unreported = []
        for kept, report in await asyncio.to_thread(self._read_crashes, records):
            record = records.get(kept.run_id or "")
            name = crash_id(kept, record) if kept.run_id else kept.core
            program = record.program if record and name == record.run_id else kept.program
            event = CrashDetected(name, kept.at, kept.target, program or Path(kept.core).name)
            if report:
                self._reader.announce(kept, event, report)
            else:
                unreported.append((kept, event))
        # Only a run's record holds reports, so these need gdb again.
        for kept, event in unreported:
            if event.id not in self._reader.announced:
                with contextlib.suppress(WorkbenchError, OSError):
                    await self._reader.read(kept, CrashQuery(), None, event)

    def _read_crashes(self, records: dict[str, RunRecord]) -> list[tuple[KeptCore, CrashReport | None]]:
        """Returns the newest cores of targets, each with its stored report if it has one. This blocks."""
        cores = [
            kept
            for kept in self._reader.kept.all()
            if kept.target and kept.summary and kept.at < self._began_at and os.path.isfile(kept.core)
        ]
        return [(kept, self._report_on(kept, records.get(kept.run_id or ""))) for kept in cores[:MAX_CRASHES]]

    def _report_on(self, kept: KeptCore, record: RunRecord | None) -> CrashReport | None:
        if record is None:
            return None
        told = self._runs.explanation(record)
        others = (told.caught_signal, *(told.children or ()))
        for report in (told.crash, *(other.crash for other in others if other)):
            if report and (report.core_path_local, report.summary) == (kept.core, kept.summary):
                return report
        return None


def _read_output(folder: Path) -> list[OutputChunk]:
    """Returns the start and the end of each stored stream. This blocks."""
    try:
        texts = {name: read_outline(folder / name) for name in STREAM_NAMES}
    except OSError as error:
        log.warning("Cannot read the output in %s: %s", folder, error.strerror)
        return []
    return [OutputChunk(stream=name, text=text) for name, text in texts.items() if text]
