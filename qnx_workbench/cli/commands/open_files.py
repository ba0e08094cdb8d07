"""`open`: saved files, with no target."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import click

from qnx_workbench.cli.common import echo, json_option, report_failure, wants_json
from qnx_workbench.cli.screen import show
from qnx_workbench.crashes.markdown import as_markdown
from qnx_workbench.faults.report import report_trace
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import Event
from qnx_workbench.model.wire import Json, failure, to_wire
from qnx_workbench.session.clients.saved_files import CaptureClient
from qnx_workbench.waits.drawing import draw_findings
from qnx_workbench.workflows.saved_files.contents import SavedFile
from qnx_workbench.workflows.saved_files.opening import OpenCore, ReopenCore, open_capture

MAX_FILES = 64
_SAID_IN_A_FEW_LINES = ("crash_line", "sanitizer")


@click.command("open")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--binary",
    type=click.Path(path_type=Path),
    help="The program or library that a core, crash line or report came from.",
)
@json_option
def command(files: tuple[Path, ...], binary: Path | None) -> None:
    """Show saved pidin or slog2info output, crash lines, sanitizer reports, cores and fault traces.

    Files are recognised by content, and - is standard input. Away from a terminal, prints a summary.
    """
    if len(files) > MAX_FILES:
        raise click.UsageError(f"Open at most {MAX_FILES} files at a time.")
    paths = [Path("/dev/stdin") if str(file) == "-" else file for file in files]
    if not asyncio.run(_open(paths, binary)):
        sys.exit(1)


async def _open(paths: list[Path], binary: Path | None) -> bool:
    host, closing = Host.load(Path.cwd()), contextlib.AsyncExitStack()
    events: list[Event] = []
    host.listeners.append(events.append)
    opened: list[SavedFile | WorkbenchError] = []
    on_screen = not wants_json() and sys.stdout.isatty() and sys.stderr.isatty() and _has_keyboard()

    @cache
    def load_cores() -> tuple[OpenCore, ReopenCore]:
        # A log's first screen need not wait for this.
        from qnx_workbench.workflows.crashes.reading import start_reading_cores

        reader = start_reading_cores(host, closing)
        return reader.open_file, reader.reopen

    async with closing:
        for path in paths:
            try:
                capture = await open_capture(
                    host, lambda *named: load_cores()[0](*named), path, binary, at_once=on_screen
                )
                opened.append(capture)
                closing.callback(capture.close)
            except WorkbenchError as error:
                opened.append(error)
        closing.push_async_callback(host.tasks.aclose)
        captures = [file for file in opened if isinstance(file, SavedFile)]
        all_well = len(captures) == len(opened)
        if wants_json():
            sys.stdout.writelines(_as_json(paths, opened, all_well))
            return all_well
        if on_screen and any(capture.kind not in _SAID_IN_A_FEW_LINES for capture in captures):
            _take_keyboard()
            failed = [error.message for error in opened if isinstance(error, WorkbenchError)]
            client = CaptureClient(host, lambda *asked: load_cores()[1](*asked), captures, events)
            await show(client, banner=" ".join(failed) or None)
        else:
            for shown in captures:
                echo("\n".join(_summarise(shown)))
    for problem in opened:
        if isinstance(problem, WorkbenchError):
            report_failure(problem)
    return all_well


def _has_keyboard() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb"):
        return True
    return sys.stdin.isatty()


def _take_keyboard() -> None:
    """Makes the terminal our input, which after `pidin | qnx-workbench open -` is a pipe."""
    if not sys.stdin.isatty():
        with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
            os.dup2(terminal.fileno(), 0)


def _as_json(paths: list[Path], opened: list[SavedFile | WorkbenchError], all_well: bool) -> Iterator[str]:
    """Yields JSON in pieces, so that a long log is never held. Several files are listed under `files`."""
    results = [_result(file) for file in opened]
    if len(opened) > 1:
        yield f'{{"ok": {json.dumps(all_well)}, "files": ['
    for index, (path, file, result) in enumerate(zip(paths, opened, results, strict=True)):
        text = json.dumps(result | ({"file": to_wire(path)} if len(opened) > 1 else {}))
        yield ", " * bool(index) + text[:-1]
        if isinstance(file, SavedFile) and file.log:
            entries, separator = iter(file.log), ""
            yield ', "entries": ['
            while some := list(islice(entries, 1000)):
                yield separator + json.dumps(to_wire(some))[1:-1]
                separator = ", "
            yield "]"
        yield "}"
    yield "]}\n" if len(opened) > 1 else "\n"


def _result(capture: SavedFile | WorkbenchError) -> Json:
    if isinstance(capture, WorkbenchError):
        return failure(capture)
    result = {"ok": True, "kind": capture.kind} | _present({"summary": _summary(capture)})
    result |= _present({"crashes": capture.crashes, "sanitizer": capture.sanitizer})
    if capture.kind == "trace":
        result |= to_wire(report_trace(capture.path))
    result = {**result, **to_wire(capture.crash or capture.diagnosis or {}), **result}
    if sample := capture.sample:
        listed = {"snapshots": capture.snapshots, "threads": sample.threads, "processes": sample.processes}
        result |= to_wire(listed)
    elif capture.kind == "pidin":
        result |= {"snapshots": capture.snapshots, "threads": [], "findings": []}
    return result | _present({"facts": capture.facts, "note": capture.note})


def _present(parts: Json) -> Json:
    return {name: to_wire(value) for name, value in parts.items() if value}


def _summary(capture: SavedFile) -> str | None:
    """Sums up a file's sanitizer reports and crash lines. Without any, its diagnosis says all."""
    summaries = [report.summary for report in capture.sanitizer]
    summaries += [crash.summary for crash in capture.crashes]
    if not summaries:
        return None
    others = f" {len(summaries) - 1} more in this file." if len(summaries) > 1 else ""
    return summaries[0] + others + (f" {capture.diagnosis.summary}" if capture.diagnosis else "")


def _summarise(capture: SavedFile) -> Iterator[str]:
    yield f"{capture.path}: {capture.kind}"
    if facts := capture.facts:
        yield facts.uname or f"QNX {facts.release} on {facts.machine}"
    if capture.crash:
        yield as_markdown(capture.crash)
    yield from (crash.summary for crash in capture.crashes)
    for report in capture.sanitizer:
        repeats = f" Reported {report.count} times." if report.count else ""
        yield f"{report.tool}: {report.summary}{repeats}"
        if report.reports_omitted:
            yield f"Reports that only the file has: {report.reports_omitted}."
    if capture.diagnosis and capture.sample:
        yield capture.diagnosis.summary
        yield from draw_findings(capture.diagnosis.findings, capture.sample)
        yield from (f"Not seen: {unseen}" for unseen in capture.diagnosis.unseen)
    if capture.log:
        while not capture.log.is_indexed:
            capture.log.index_block()
        yield f"Log entries: {capture.log.length}. Add --json to print them."
    if capture.note:
        yield capture.note
    if capture.kind == "trace":
        yield "`qnx-workbench faults report` explains each fault in it."
