"""The page of each tool's result."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from textual.content import Content

from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.crashes import CoreListing, CrashReport
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.logs import LogPage
from qnx_workbench.model.results.checks import EnvironmentReport, SelftestReport
from qnx_workbench.model.results.files import FileFetched, FileListing
from qnx_workbench.model.results.inspection import ProcessList
from qnx_workbench.model.results.suites import SuiteResult
from qnx_workbench.model.results.sweeps import SweepResult
from qnx_workbench.model.targets import ActionResult, TargetInfo, TargetList
from qnx_workbench.model.text import counted, without_colours
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.tui.text.content import BLANK, Lines, heading, labelled, paragraph, styled, table, wrap
from qnx_workbench.tui.text.coverage import coverage_page
from qnx_workbench.tui.text.diagnostics import diagnostic_counts, diagnostic_lines
from qnx_workbench.tui.text.findings import crash_page, diagnosis_lines, unseen_lines
from qnx_workbench.tui.text.log_entries import entry_line
from qnx_workbench.tui.text.source import highlighted
from qnx_workbench.tui.text.suites import case_title, message_lines
from qnx_workbench.tui.text.sweeps import trial_block, verdict_label, verdict_word
from qnx_workbench.tui.text.values import MOST_LINES, bounded, outline
from qnx_workbench.tui.text.words import OS_NAMES, STATE_STYLES, clock, duration, priority_of, size
from qnx_workbench.waits.describe import Names, describe_wait

_PROOF_STYLES = {"passed": "$success", "failed": "$error bold", "skipped": "$muted"}
_LEADING = ("summary", "message", "note", "warning", "next_step")
_STREAMS = (
    ("stdout", ""),
    ("stdout_tail", ""),
    ("stderr", "$warning"),
    ("stderr_tail", "$warning"),
    ("text", ""),
)


def _remark(text: str | None, width: int) -> Lines:
    return [BLANK, *paragraph(text, width, "$warning")] if text else []


def target_page(info: TargetInfo, width: int) -> Lines:
    free, total = size(info.free_bytes), size(info.total_bytes)
    facts = [
        ("target", f"{info.name} ({info.kind})"),
        ("state", info.state),
        ("problem", info.problem and info.problem.message),
        ("next step", info.problem and info.problem.hint),
        ("address", info.address),
        ("system", info.uname or OS_NAMES[info.os]),
        ("board", info.board),
        ("memory", free and total and f"{free} free of {total}"),
        ("link", info.latency_ms and f"{info.latency_ms} ms for a command"),
        ("dumper", info.dumper_state),
        ("sudo", "on" if info.sudo else None),
        ("note", info.note),
    ]
    return labelled(facts, width)


def targets_page(listing: TargetList, width: int) -> Lines:
    rows = [
        (info.name, info.kind, OS_NAMES[info.os], info.arch, info.state, info.level, info.address)
        for info in listing.targets
    ]
    lines = table(("NAME", "KIND", "SYSTEM", "FOR", "STATE", "LEVEL", "ADDRESS"), rows, width)
    return lines + [line for problem in listing.problems or () for line in _remark(problem.message, width)]


def processes_page(listing: ProcessList, width: int) -> Lines:
    threads = tuple(thread for process in listing.processes for thread in process.threads or ())
    names, rows = Names(SystemSample(taken_at=0, threads=threads, processes=listing.processes)), []
    for process in listing.processes:
        states = ", ".join(f"{count} {state}" for state, count in process.thread_states.items())
        rows.append(
            (
                process.pid,
                styled(process.name, "bold"),
                "",
                "",
                styled(process.args or "" if process.threads else states, "$muted"),
            )
        )
        for thread in process.threads or ():
            state = styled(thread.state, STATE_STYLES.get(thread.state, "$muted"))
            name = styled(f"  {thread.tid} {thread.thread_name or ''}")
            rows.append(("", name, priority_of(thread), state, styled(describe_wait(thread, names))))  # type: ignore[arg-type]
    total = counted(listing.total_processes, "process", "processes")
    lines = [styled(f"{listing.returned:,} of {total} on {listing.target}", "bold")]
    lines += table(("PID", "NAME", "PRI", "STATE", ""), rows[:MOST_LINES], width)
    return bounded(lines + unseen_lines(listing.unseen or (), width))


def log_page(page: LogPage, width: int) -> Lines:
    def lines() -> Iterator[Content]:
        yield styled(
            f"{page.returned:,} of {counted(page.matched, 'entry', 'entries')} on {page.target}", "bold"
        )
        for at, entry in enumerate(page.entries):
            yield from (entry_line(mark, width) for mark in page.marks or () if mark.before == at)
            yield from wrap(entry_line(entry, width), width, 13)
        yield from _remark(page.note, width)

    return bounded(lines())


def cores_page(listing: CoreListing, width: int) -> Lines:
    rows = [
        (clock(core.at), core.program, core.count, core.summary or core.core_path) for core in listing.cores
    ]
    lines = (
        table(("TIME", "PROGRAM", "TIMES", "CAUSE"), rows, width)
        if rows
        else paragraph(f"No cores on {listing.target}.", width)
    )
    return lines + _remark(listing.note, width)


def build_page(result: BuildResult, width: int) -> Lines:
    counts = diagnostic_counts(result)
    lines = [styled(f"Built with {result.system} in {duration(result.duration_s)}: {counts}", "bold")]
    lines += [
        line for found in result.diagnostics for line in diagnostic_lines(found, result.directory, width)
    ]
    rows = [
        (size(made.size), made.arch, made.path.removeprefix(f"{result.directory}/"))
        for made in result.artifacts
    ]
    lines += table(("SIZE", "FOR", "MADE"), rows, width) if rows else []
    return bounded(lines + _remark(result.warning, width))


def sweep_page(sweep: SweepResult, width: int) -> Lines:
    lines = paragraph(sweep.summary, width, "bold")
    lines += [line for note in sweep.notes or () for line in _remark(note, width)]
    for bugs, is_accepted in ((sweep.failures, False), (sweep.accepted or (), True)):
        for bug in bugs:
            lines += [BLANK, *trial_block(bug, verdict_label(bug, is_accepted=is_accepted), width)]
    if sweep.services:
        rows = [(styled(*verdict_word(one.verdict)), one.scenario) for one in sweep.services]
        lines += [*heading("Services"), *table(("VERDICT", "SCENARIO"), rows, width)]
    for title, scenarios in (
        ("Handled", sweep.handled),
        ("Survived", sweep.survived),
        ("Not judged", sweep.not_judged),
        ("Not reached", sweep.not_reached),
    ):
        if scenarios:
            lines += [*heading(title), *paragraph("\n".join(scenarios), width, "$muted")]
    return bounded(lines)


def suite_page(suite: SuiteResult, width: int) -> Lines:
    lines = paragraph(suite.summary, width, "bold")
    lines += [line for warning in suite.warnings or () for line in _remark(warning, width)]
    lines += [BLANK, *coverage_page(suite.coverage, width)] if suite.coverage else []
    for case in suite.failures:
        lines += [BLANK, *wrap(case_title(case), width, 2)]
        lines += message_lines(case, width, MOST_LINES)
    rest = labelled([("more that went wrong", suite.failures_omitted), ("JUnit report", suite.junit)], width)
    return bounded(lines + ([BLANK, *rest] if rest else []))


def environment_page(report: EnvironmentReport, width: int) -> Lines:
    rows = []
    for check in report.checks:
        word, style = (
            ("ok", "$success")
            if check.ok
            else ("absent", "$warning")
            if check.optional
            else ("failed", "$error bold")
        )
        rows.append(
            (styled(word, style), check.check, f"{check.detail} {'' if check.ok else check.fix or ''}")
        )
    return [*paragraph(report.summary, width, "bold"), *table(("", "CHECK", "SEEN"), rows, width)]


def selftest_page(report: SelftestReport, width: int) -> Lines:
    rows = [
        (styled(proof.status, _PROOF_STYLES[proof.status]), proof.check, f"{proof.detail} {proof.hint or ''}")
        for proof in report.checks
    ]
    return [*paragraph(report.summary, width, "bold"), *table(("", "CHECK", "SEEN"), rows, width)]


def folder_page(listing: FileListing, width: int) -> Lines:
    rows = [
        (
            entry.type,
            entry.mode,
            size(entry.size),
            entry.name + (f" → {entry.link_target}" if entry.link_target else ""),
        )
        for entry in listing.entries
    ]
    total = counted(listing.total_entries, "entry", "entries")
    head = styled(f"{listing.target}:{listing.path}  {listing.returned:,} of {total}", "bold")
    return [head, *table(("TYPE", "MODE", "SIZE", "NAME"), rows, width), *_remark(listing.note, width)]


def file_page(fetched: FileFetched, width: int) -> Lines:
    if fetched.text is None:
        return paragraph(f"It is binary, or over 64 KiB. A copy is at {fetched.local_path}", width)
    lines = highlighted(tuple(fetched.text.splitlines()[: MOST_LINES + 1]), fetched.remote_path)
    return bounded(part for line in lines for part in wrap(line, width, 2))


def action_page(done: ActionResult, width: int) -> Lines:
    cut = ", and its output was cut short" if done.truncated else ""
    parts = (
        (f"{done.name} $ {shlex.join(done.argv)}", "bold"),
        (done.stdout.rstrip("\n"), ""),
        (done.stderr.rstrip("\n"), "$warning"),
        (
            f"exited {done.exit_code} after {duration(done.duration_s)}{cut}",
            "$error bold" if done.exit_code else "$success",
        ),
    )
    return bounded(line for text, style in parts if text for line in paragraph(text, width, style))


def general_page(result: Mapping[str, Any], width: int) -> Lines:
    """Returns any result's sentences, its output, its plain facts, and then the rest as an outline."""
    rest = {name: value for name, value in result.items() if name != "ok" and value not in (None, "", [], {})}
    lines: Lines = []
    for name in _LEADING:
        lines += paragraph(str(rest.pop(name)), width, "" if lines else "bold") if name in rest else []
    for name, style in _STREAMS:
        if isinstance(text := rest.pop(name, None), str):
            lines += [
                *heading(name),
                *paragraph(without_colours(text).replace("\r\n", "\n").rstrip("\n"), width, style),
            ]
    facts = [
        (name.replace("_", " "), rest.pop(name))
        for name in list(rest)
        if not isinstance(rest[name], (Mapping, list, tuple))
    ]
    lines += [*[BLANK] * bool(lines), *labelled(facts, width)]
    return bounded(lines + (outline(rest, width) if rest else []))


def run_page(result: Mapping[str, Any], width: int) -> Lines:
    """Returns what a run came to and printed, without the bookkeeping that its result holds for scripts."""
    told = ("target", "outcome", "state", "pid", "duration_ms", "binary", "libraries", "fetched", "faults")
    lines = general_page({name: result.get(name) for name in (*_LEADING, *dict(_STREAMS), *told)}, width)
    for report in result.get("sanitizer") or ():
        lines += [*heading(report["tool"]), *paragraph(report["summary"], width)]
        for title in ("frames", "freed_by", "allocated_by"):
            own = [frame for frame in report.get(title) or () if frame.get("user_code")]
            places = ", from ".join(
                f"{frame['function']} at {frame['file']}:{frame['line']}" for frame in own[:3]
            )
            lines += labelled([(title.replace("frames", "at").replace("_", " "), places)], width)
    for file in (result.get("coverage") or {}).get("files") or ():
        lines += labelled([("not run", f"{file['path']}:{file['not_run']}")], width)
    for service in result.get("services") or ():
        lines += heading(f"{service['name']} (service)")
        lines += general_page(
            {name: service.get(name) for name in ("outcome", "exit_code", "signal_name", *dict(_STREAMS))},
            width,
        )
    return bounded(lines)


RUN_TOOLS = ("deploy_and_run", "run_start", "run_poll", "run_stop")
_OF_A_TARGET = (
    "target_status",
    "target_create",
    "target_start",
    "target_register",
    "target_add",
    "target_sudo",
)
PAGES: dict[str, tuple[type[Any], Callable[[Any, int], Lines]]] = {
    **dict.fromkeys(_OF_A_TARGET, (TargetInfo, target_page)),
    "target_list": (TargetList, targets_page),
    "target_action": (ActionResult, action_page),
    "processes": (ProcessList, processes_page),
    "diagnose": (Diagnosis, diagnosis_lines),
    "logs": (LogPage, log_page),
    "get_crash": (CrashReport, crash_page),
    "cores": (CoreListing, cores_page),
    "build": (BuildResult, build_page),
    **dict.fromkeys(("fault_sweep", "rerun_trial"), (SweepResult, sweep_page)),
    "run_tests": (SuiteResult, suite_page),
    "environment_check": (EnvironmentReport, environment_page),
    "selftest": (SelftestReport, selftest_page),
    "file_list": (FileListing, folder_page),
    "file_get": (FileFetched, file_page),
}
"""For a tool, the class of its result and the function that makes its page."""
