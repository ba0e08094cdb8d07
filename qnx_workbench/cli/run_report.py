"""A run's result as text for a terminal."""

from collections.abc import Iterator
from pathlib import PurePath

from qnx_workbench.model.runs import STREAM_NAMES
from qnx_workbench.model.wire import Json

MAX_FRAMES = 12
MAX_SERVICE_LINES = 10
_WARNING = 3


def did_well(result: Json) -> bool:
    """Whether it exited with 0, and nothing was found against it, its children or its services."""
    findings = result.get("diagnosis", {}).get("findings", ())
    return (
        result.get("outcome") == "exited"
        and result["exit_code"] == 0
        and not result.get("left_running")
        and not any(finding["certainty"] == "confirmed" for finding in findings)
        and not any(map(_has_failed, (result, *result.get("services", ()))))
    )


def _has_failed(process: Json) -> bool:
    has_report = any(process.get(key) for key in ("children", "sanitizer", "caught_signal"))
    return has_report or process["outcome"] == "crashed"


def render_run(result: Json) -> str:
    """All but the program's own output. The summary comes last, where the eye is."""
    lines = [*render_diagnostics(result.get("build_warnings", []))]
    lines += [f"library: {path}" for path in result.get("libraries", ())]
    for entry in result.get("logs", ()):
        if entry["severity"] is not None and entry["severity"] <= _WARNING:
            lines.append(f"slog2 {entry['severity_name']}: {entry['process']}: {entry['message']}")
    for service in result.get("services", ()):
        said = "".join(service.get(f"{name}_tail", service[name]) for name in STREAM_NAMES).splitlines()
        shown = ["…"] * (len(said) > MAX_SERVICE_LINES) + said[-MAX_SERVICE_LINES:]
        lines += [f"service {service['name']}: {service['outcome']}", *(f"  | {line}" for line in shown)]
        lines += _failures(service)
    lines += _failures(result)
    diagnosis = result.get("diagnosis", {})
    lines += _stacks(diagnosis.get("stacks", []))
    lines += [f"also: {each['summary']}" for each in diagnosis.get("findings", ())[1:]]
    lines += [f"not seen: {each}" for each in diagnosis.get("unseen", ())]
    for fault in result.get("faults", {}).get("injected", ()):
        lines.append(f"injected: line {fault['line']}: {fault['op']} {fault['action']}")
    lines += [f"note: {each}" for each in result.get("faults", {}).get("notes", ())]
    for file in result.get("fetched", ()):
        lines.append(f"fetched {file['path']}: {file.get('local_path') or file['error']['message']}")
    lines += [
        f"warning: {each['error']}" for each in result["warnings"] if each["error"] not in result["summary"]
    ]
    if result["stdout_truncated"] or result["stderr_truncated"]:
        lines.append("warning: The output was long. To keep all of it, raise --max-output-kb.")
    lines.append(f"{'ok' if did_well(result) else 'FAILED'}: {result['summary']}")
    return "\n".join([*lines, *filter(None, _advice(result))])


def _advice(result: Json) -> Iterator[str | None]:
    """The parts of `next_step` that are of use at a terminal, where no tool is called by hand."""
    if not result.get("sanitizer"):
        yield result.get("crash_error", {}).get("hint")
        yield result.get("crash", {}).get("next_step")
    yield result.get("diagnosis", {}).get("next_step")
    if result.get("left_running") and result["outcome"] == "exited":
        yield "To follow a daemon or other children to their end, pass --wait-for-children."


def _failures(process: Json) -> Iterator[str]:
    """The crashes of a program or a service, in the order in which they can cause one another."""
    for child in process.get("children", ()):
        yield f"child {child['pid']} ({child['program']}): {child['signal_name'] or child['outcome']}"
        yield from _crash(child.get("crash"))
    yield from _crash(process.get("caught_signal", {}).get("crash"))
    yield from _crash(process.get("crash"))
    yield from (f"{report['tool']}: {report['summary']}" for report in process.get("sanitizer", [])[1:])


def _stacks(stacks: list[Json]) -> Iterator[str]:
    """Threads that have one stack share its lines."""
    groups: dict[tuple[str, ...], list[Json]] = {}
    for stack in stacks:
        groups.setdefault(tuple(_frames(stack["frames"])), []).append(stack)
    for frames, threads in groups.items():
        yield _thread_title(threads[0]) + (f", and {len(threads) - 1} more like it" if threads[1:] else "")
        yield from frames


def render_diagnostics(diagnostics: list[Json]) -> Iterator[str]:
    """In the compiler's layout, which editors can follow."""
    for each in diagnostics:
        place = ":".join(str(part) for part in (each["file"], each["line"], each["column"]) if part)
        yield f"{f'{place}: ' if place else ''}{each['severity']}: {each['message']}"
        if each.get("hint"):
            yield f"  hint: {each['hint']}"


def _thread_title(stack: Json) -> str:
    name = f" {stack['name']}" if stack.get("name") else ""
    return f"Thread {stack['id']}{name}" + (f" of pid {stack['pid']}" if stack.get("pid") else "")


def _crash(crash: Json | None) -> Iterator[str]:
    if not crash:
        return
    yield f"{crash['signal_name']} in thread {crash['faulting_thread_id']}"
    yield from _frames(crash["frames"])
    frame = crash["user_frame"] or {}
    for line in frame.get("source", ()):
        yield f"  {'>' if line['current'] else ' '} {line['line']:4} | {line['text']}"
    for variable in frame.get("locals", ()):
        yield f"  {variable['name']} = {variable['value']}"
    yield from (f"warning: {each}" for each in crash["gdb_warnings"])


def _frames(frames: list[Json]) -> Iterator[str]:
    for frame in frames[:MAX_FRAMES]:
        place = f"at {PurePath(frame['file']).name}:{frame['line']}" if frame["file"] else ""
        library = f"in {frame['library']}" if frame["library"] else ""
        name = frame["function"] or frame["address"]
        if offset := frame.get("library_offset"):
            name, library = f"{frame['library']}+{offset}", "(no symbols)"
        yield f"  #{frame['level']} {name} {place or library}".rstrip()
        if frame.get("folded"):
            yield f"  … {frame['folded']} more frames of the same recursion"
