"""A past session as a report in Markdown. Text from outside stands only in code, so none becomes markup."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from qnx_workbench.crashes.markdown import as_markdown
from qnx_workbench.model import events
from qnx_workbench.model.attempts import Attempt, Mark, find_marks
from qnx_workbench.model.calls import THE_PERSON, CallRecord, Note, Question, Step
from qnx_workbench.model.changes import Diff, Save
from qnx_workbench.model.folding import fold_calls
from qnx_workbench.model.onlookers import for_onlookers
from qnx_workbench.model.results.sweeps import FAILURES, SweepState, Trial
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.text import code_block, code_span, counted, sanitise
from qnx_workbench.session.journal.history import SessionHistory

_OUTPUT_FIELDS = ("stdout", "stdout_tail", "stderr", "stderr_tail")
_SHOWN_FIELDS = ("outcome", "exit_code", "signal_name", "summary", "next_step", *_OUTPUT_FIELDS)


@dataclass
class _Session:
    """The last state of each thing in a session, in the order in which they began."""

    calls: dict[int, CallRecord] = field(default_factory=dict)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    runs: dict[str, RunSummary] = field(default_factory=dict)
    crashes: dict[str, events.CrashDetected] = field(default_factory=dict)
    sweeps: dict[int, SweepState] = field(default_factory=dict)
    notes: dict[int, Note] = field(default_factory=dict)
    questions: dict[int, Question] = field(default_factory=dict)
    targets: dict[str, str] = field(default_factory=dict)
    others: list[Step | Save] = field(default_factory=list)
    asked: set[int] = field(default_factory=set)
    """The calls that the person was asked about."""

    def take(self, event: events.Event) -> None:
        match event:
            case events.CallChanged(call):
                self.calls[call.id] = call
                self.asked.update([call.id] if call.state == "waiting" or call.retry_of else [])
            case events.AttemptChanged(attempt):
                self.attempts[attempt.id] = attempt
            case events.RunChanged(run):
                self.runs[run.run_id] = run
            case events.CrashDetected():
                self.crashes[event.id] = event
            case events.SweepChanged(sweep):
                self.sweeps[sweep.id] = sweep
            case events.NoteChanged(note):
                self.notes[note.id] = note
            case events.QuestionChanged(question):
                self.questions[question.id] = question
            case events.TargetChanged(info):
                self.targets[info.name] = (
                    f"{info.name}: {info.os} {info.arch or ''} {info.uname or ''}".rstrip()
                )
            case events.SteppedIn(thing) | events.Saved(thing):
                self.others.append(thing)


def as_markdown_lines(history: SessionHistory) -> Iterator[str]:
    session, past = _Session(), history.session
    for kept in history.events:
        session.take(for_onlookers(kept.event))
    attempts = [attempt for attempt in session.attempts.values() if attempt.is_listed]
    marks = find_marks(attempts)
    yield f"# qnx-workbench session {past.id}\n"
    names = ", ".join(dict.fromkeys(_code(call.actor.name) for call in session.calls.values())) or "nobody"
    yield f"Started {format_time(past.started_at)}, with {counted(past.calls, 'call')} by {names}.\n"
    yield _block("\n".join(session.targets.values()))
    yield from _section("What was wanted", _wanted(session))
    yield from _section(
        "Attempts",
        (
            line
            for one in attempts
            for line in _attempt(one, session.calls.get(one.id), marks.get(one.id, []))
        ),
    )
    yield from _section("Decisions", _decisions(session))
    yield from _section("How it ended", _endings(session, attempts))
    yield from _section("Sweeps", (line for sweep in session.sweeps.values() for line in _sweep(sweep)))
    yield from _section("Crashes", _crashes(session))
    yield from _section("Log of calls", _log(session))


def format_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def _section(title: str, parts: Iterable[str]) -> list[str]:
    lines = list(parts)
    return [f"## {title}\n", *lines, *([] if lines[-1].endswith("\n") else [""])] if lines else []


def _wanted(session: _Session) -> Iterator[str]:
    calls = session.calls.values()
    if said := dict.fromkeys((call.actor.name, call.purpose) for call in calls if call.purpose):
        yield "These are the agents' own words, which nothing has checked.\n"
        yield from (f"- {_code(name)}: {_code(purpose or '')}" for name, purpose in said)
    elif any(call.actor.role == "agent" for call in calls):
        yield "No agent gave a purpose.\n"


def _attempt(attempt: Attempt, call: CallRecord | None, marks: list[Mark]) -> Iterator[str]:
    yield f"### {attempt.name.capitalize()}: {_code(attempt.program)}, {_code(attempt.outcome)}\n"
    yield _rows(
        ("at", f"{_clock(attempt.at)}, by {attempt.actor.name}"),
        ("arguments", json.dumps(attempt.args, ensure_ascii=False) if attempt.args else None),
        ("its own words", attempt.purpose),
        ("change", attempt.describe_change(most=10)),
        ("decision", call and call.decision),
        ("outcome", None if attempt.state == "denied" else attempt.line),
        ("run_id", attempt.run_id),
        *(("note", mark.text) for mark in marks),
    )
    yield from _diff_block(attempt.diff)


def _diff_block(diff: Diff | None) -> list[str]:
    lines = []
    for file in (file for file in diff.files if file.hunks) if diff else ():
        lines += [f"--- a/{sanitise(file.path)}", f"+++ b/{sanitise(file.path)}", file.hunks]
        lines += [f"… and {counted(file.lines_omitted, 'more line')}"] if file.lines_omitted else []
    return [_block("\n".join(lines), "diff")] if lines else []


def _decisions(session: _Session) -> Iterator[str]:
    timed = [(step.at, f"The person {_code(step.text)}") for step in session.others if isinstance(step, Step)]
    for call in session.calls.values():
        is_by_hand = call.id in session.asked or call.state == "cancelled"
        if is_by_hand and call.decision and call.plan and call.state != "expired":
            verdict = f"denied by {call.decision}" if call.decision.startswith(THE_PERSON) else call.decision
            timed.append((call.started_at, f"Call {call.id}, {_code(call.plan.summary)}: {_code(verdict)}"))
    for question in session.questions.values():
        at = session.calls[question.id].started_at if question.id in session.calls else question.expires_at
        answer = f"The person answered {_code(question.answer)}" if question.answer else "It was not answered"
        timed.append((at, f"{_code(question.actor.name)} asked {_code(question.question)} {answer}"))
    for note in session.notes.values():
        readers = ", ".join(map(_code, note.delivered_to)) or "nobody"
        timed.append((note.at, f"The person's note {_code(note.text)} was read by {readers}"))
    yield from (f"- {_clock(at)} {text}." for at, text in sorted(timed))
    if expired := [call for call in session.calls.values() if call.state == "expired"]:
        yield f"- {counted(len(expired), 'call')} expired without a decision."


def _endings(session: _Session, attempts: list[Attempt]) -> Iterator[str]:
    tried = [attempt for attempt in attempts if attempt.was_tried]
    for program, last in {attempt.program: attempt for attempt in tried}.items():
        count = counted(sum(attempt.program == program for attempt in tried), "attempt")
        line = f", with {_code(last.line)}" if last.line else ""
        changed = [one for one in tried if one.program == program and one.diff and one.diff.files]
        change = (
            f" Its last change was {_code(changed[-1].describe_change())}, in {changed[-1].name}."
            if changed
            else ""
        )
        yield f"{_code(program)}, after {count}: {_code(last.outcome)} in {last.name}{line}.{change}\n"
        yield from _diff_block(changed[-1].diff) if changed else ()
    # A sweep's runs are no attempts, and a journal of the first release has none.
    runs = () if tried else session.runs.values()
    for run in {run.program: run for run in runs if not run.service_of}.values():
        yield f"The last run of {_code(run.program)}: {_code(run.ending)}.\n"
    saves = (save for save in session.others if isinstance(save, Save) and tried and save.at > tried[-1].at)
    if paths := dict.fromkeys(file.path for save in saves for file in save.diff.files):
        yield f"Saved after the last attempt began: {', '.join(map(_code, paths))}.\n"


def _sweep(sweep: SweepState) -> Iterator[str]:
    paths = ", ".join(map(_code, sweep.paths))
    yield f"### Call {sweep.id}: {_code(sweep.program)} on {_code(sweep.target)}, with faults of {paths}\n"
    yield _rows(
        ("trials", f"{sweep.done} of {sweep.planned}" + ("" if sweep.ended_at else ", and it had not ended")),
        ("summary", sweep.summary),
        ("error", sweep.problem and f"{sweep.problem.code}: {sweep.problem.message}"),
        *(("note", note) for note in sweep.notes),
    )
    for kind, trials in (("Bug", sweep.failures), ("Accepted", sweep.accepted), ("Run again", sweep.reruns)):
        for trial in trials:
            yield f"{kind}: {_verdict(trial)}, with {_code(trial.scenario)}.\n"
            yield from _trial(trial)
    if sweep.others:
        yield f"<details><summary>{counted(len(sweep.others), 'trial')} that met no bug</summary>\n"
        yield _rows(*((_verdict(one), f"{one.path or ''} {one.scenario}".strip()) for one in sweep.others))
        yield "</details>\n"


def _verdict(trial: Trial) -> str:
    return FAILURES.get(trial.verdict, trial.verdict.replace("_", " "))


def _trial(trial: Trial) -> list[str]:
    rows = [
        ("path", trial.path),
        ("summary", trial.summary),
        *(("at", frame) for frame in trial.stack or ()),
        ("trials", trial.trials),
        *(("also", scenario) for scenario in trial.also or ()),
        *(("accept", line) for line in (trial.accept or "").splitlines()),
        ("run_id", trial.run_id),
    ]
    return [_rows(*rows)] if any(value for _, value in rows) else []


def _crashes(session: _Session) -> Iterator[str]:
    kinds: dict[str, list[events.CrashDetected]] = {}
    for crash in session.crashes.values():
        if crash.report:
            kinds.setdefault(crash.report.signature or crash.id, []).append(crash)
    for first, *repeats in kinds.values():
        assert first.report
        yield sanitise(as_markdown(first.report, level=3), limit=None, multiline=True) + "\n"
        if (run := session.runs.get(first.run_id)) and run.after_fault:
            yield _rows(("fault", run.after_fault))
        yield from [f"The same crash came {counted(len(repeats), 'more time')}.\n"] if repeats else []


def _log(session: _Session) -> Iterator[str]:
    timed: list[CallRecord | Note | Step | Save] = [
        *session.calls.values(),
        *session.notes.values(),
        *session.others,
    ]
    timed.sort(key=lambda item: item.started_at if isinstance(item, CallRecord) else item.at)
    if not timed:
        return
    yield f"<details><summary>{counted(len(session.calls), 'call')}, with repeats folded</summary>\n"
    for entry in fold_calls(timed, _gist, lambda item: not isinstance(item, Save)):
        match entry:
            case list(calls):
                yield from _call(calls)
            case Note(text=text, attachment=attachment):
                yield "### Note from the person\n"
                yield _block("\n".join(filter(None, (text, attachment))))
            case Step(at=at, text=text):
                yield f"{_clock(at)} The person {_code(text)}.\n"
            case Save(at=at, diff=diff):
                yield f"{_clock(at)} Saved {_code(diff.describe(most=10))}.\n"
    yield "</details>\n"


def _gist(call: CallRecord) -> str:
    """Returns what a poll found. One that found something new keeps its own entry."""
    result = call.result or {}
    found = [finding.get("kind") for finding in result.get("findings") or () if isinstance(finding, dict)]
    return json.dumps([found, result.get("outcome"), *(result.get(name) or None for name in _OUTPUT_FIELDS)])


def _call(calls: list[CallRecord]) -> Iterator[str]:
    call, last = calls[0], calls[-1]
    # An agent chooses the name of a tool that does not exist.
    tool = call.tool if re.fullmatch(r"[a-z_]+", call.tool) else "unknown tool"
    took = f" in {call.ended_at - call.started_at:.1f} s" if call.ended_at else ""
    repeats = f", {len(calls)} times until call {last.id} at {_clock(last.started_at)}" if calls[1:] else took
    yield f"### Call {call.id}: `{tool}`, {call.state}{repeats}\n"
    result = call.result or {}
    diagnosis = result.get("diagnosis")
    yield _rows(
        ("at", format_time(call.started_at)),
        ("by", f"{call.actor.name} ({call.actor.role})"),
        ("its own words", call.purpose),
        ("arguments", json.dumps(call.arguments, ensure_ascii=False)),
        ("decision", call.decision),
        *(("ran", command) for command in call.commands),
        ("error", call.error and f"{call.error.code}: {call.error.message}"),
        *((name, result.get(name)) for name in _SHOWN_FIELDS),
        *(
            (f"service {service.get('name')}, {name}", service.get(name))
            for service in result.get("services") or ()
            if isinstance(service, dict)
            for name in _SHOWN_FIELDS
        ),
        ("diagnosis", diagnosis.get("summary") if isinstance(diagnosis, dict) else None),
    )


def _clock(at: float) -> str:
    return format_time(at).partition(" ")[2]


def _rows(*rows: tuple[str, object]) -> str:
    return _block("\n".join(f"{label}: {value}" for label, value in rows if value not in (None, "")))


def _code(text: str) -> str:
    return code_span(" ".join(text.split()))


def _block(text: str, language: str = "text") -> str:
    return code_block(text.rstrip("\n"), language) + "\n"
