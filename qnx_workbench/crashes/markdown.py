"""A crash report as Markdown, for a bug tracker. Text from the program stays inside code spans."""

from qnx_workbench.model.crashes import CrashReport, Frame
from qnx_workbench.model.text import code_block, code_span, sanitise


def as_markdown(report: CrashReport, level: int = 1) -> str:
    """Returns the report under a heading of that level."""
    title, section = "#" * level, "#" * (level + 1)
    provenance = report.provenance
    facts = {
        "Target": report.target,
        "Run": report.run_id,
        "Signal": " ".join(filter(None, (report.signal_name, report.si_code_name))),
        "Fault address": report.fault_address,
        "Instruction": report.faulting_instruction,
        "Program": provenance.core_executable,
        "Build ID": provenance.core_build_id,
        "Core SHA-256": provenance.core_sha256,
    }
    rows = [f"- {label}: {_span(value)}" for label, value in facts.items() if value]
    rows.append(f"- Binary: {'verified by build ID' if provenance.verified else '**unverified**'}")
    parts = [
        f"{title} Crash report",
        _block([*filter(None, (report.summary, report.next_step))]),
        "\n".join(rows),
    ]
    if frame := report.user_frame:
        lines = [f"{'>' if line.current else ' '} {line.line:4} {line.text}" for line in frame.source or ()]
        variables = [f"{local.type} {local.name} = {local.value}" for local in frame.locals or ()]
        parts += [f"{section} {_span(describe_frame(frame))}", _block(lines), _block(variables)]
    for thread in report.threads:
        name, lines = f" {_span(thread.name)}" if thread.name else "", []
        for frame in report.frames if thread.faulting else thread.frames:
            lines += [describe_frame(frame), *([f"... {frame.folded} frames folded"] if frame.folded else [])]
        parts += [f"{section} Thread {thread.id}{name}{' (faulting)' * thread.faulting}", _block(lines)]
    if report.values:
        parts += [
            f"{section} Values",
            _block([f"{value.expression} = {value.value or value.error}" for value in report.values]),
        ]
    if report.gdb_warnings:
        parts += [f"{section} Warnings", _block(list(report.gdb_warnings))]
    return "\n\n".join(filter(None, parts)) + "\n"


def describe_frame(frame: Frame) -> str:
    library = f" in {frame.library}" if frame.library and not frame.library_offset else ""
    return f"#{frame.level} {frame.label}" + (f" at {frame.file}:{frame.line}" if frame.file else library)


def _span(text: str) -> str:
    return code_span(sanitise(text))


def _block(lines: list[str]) -> str:
    text = "\n".join(map(sanitise, lines))
    return text and code_block(text)
