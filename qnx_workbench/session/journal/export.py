"""A past session as Markdown, for a bug report, and as JSON Lines."""

import json
import re
import time
from collections.abc import Iterator

from qnx_workbench.crashes.markdown import as_markdown
from qnx_workbench.model.calls import CallRecord
from qnx_workbench.model.events import CallChanged, CrashDetected, NoteChanged, QuestionChanged, TargetChanged
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.journal import codec
from qnx_workbench.session.journal.file import PastEvent
from qnx_workbench.session.journal.history import SessionHistory

EXPORT_VERSION = 1
_OUTPUT_FIELDS = ("stdout", "stdout_tail", "stderr", "stderr_tail")
_SHOWN_FIELDS = ("outcome", "exit_code", "signal_name", "summary", "next_step", *_OUTPUT_FIELDS)


def as_json_lines(history: SessionHistory) -> Iterator[str]:
    header = {"format": "qnx-workbench-session", "version": EXPORT_VERSION, **to_wire(history.session)}
    yield json.dumps(header)
    for past in history.events:
        yield json.dumps({"number": past.number, "at": past.at, **codec.encode(past.event)})


def as_markdown_lines(history: SessionHistory) -> Iterator[str]:
    session = history.session
    yield f"# qnx-workbench session {session.id}\n"
    yield f"Started {format_time(session.started_at)}, with {session.calls} calls.\n"
    changes = (past.event.target for past in history.events if isinstance(past.event, TargetChanged))
    targets = {info.name: f"{info.name}: {info.os} {info.arch or ''} {info.uname or ''}" for info in changes}
    yield _block("\n".join(map(str.rstrip, targets.values())))
    for past in _latest_of_each(history.events):
        match past.event:
            case CallChanged(call):
                yield from _call(call)
            case CrashDetected(report=report) if report:
                yield sanitise(as_markdown(report), limit=None, multiline=True) + "\n"
            case NoteChanged(note):
                yield "## Note from the person\n"
                yield _block("\n".join(filter(None, (note.text, note.attachment))))
            case QuestionChanged(question):
                yield "## Question for the person\n"
                yield _block(f"{question.question}\nanswer: {question.answer or '(none)'}")


def format_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def _latest_of_each(events: list[PastEvent]) -> list[PastEvent]:
    """Returns the last event of each call, note, question and crash, in the order in which they began."""
    latest: dict[tuple[type, object], PastEvent] = {}
    for past in events:
        match past.event:
            case CallChanged(thing) | NoteChanged(thing) | QuestionChanged(thing):
                latest[type(thing), thing.id] = past
            case CrashDetected(crash_id):
                latest[CrashDetected, crash_id] = past
    return list(latest.values())


def _call(call: CallRecord) -> Iterator[str]:
    # An agent chooses the name of a tool that does not exist.
    tool = call.tool if re.fullmatch(r"[a-z_]+", call.tool) else "unknown tool"
    took = f" in {call.ended_at - call.started_at:.1f} s" if call.ended_at else ""
    yield f"## Call {call.id}: `{tool}`, {call.state}{took}\n"
    result = call.result or {}
    diagnosis = result.get("diagnosis")
    rows = [
        ("at", format_time(call.started_at)),
        ("by", f"{call.actor.name} ({call.actor.role})"),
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
    ]
    yield _block("\n".join(f"{label}: {value}" for label, value in rows if value not in (None, "")))


def _block(text: str) -> str:
    """Returns a code block whose fence is longer than any backticks inside, so no text becomes markup."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{sanitise(text.rstrip(), limit=None, multiline=True)}\n{fence}\n"
