"""Sanitizer reports as results: one sentence each, repeats grouped, and the gravest first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from qnx_workbench.crashes.sanitizers.frames import Build, read_frames, shortened, user_frame
from qnx_workbench.crashes.sanitizers.text import LEAK, THREAD, UNDEFINED, PrintedFrame, PrintedReport
from qnx_workbench.elf.core_memory import PAGE
from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.sanitizers import MEMORY_LEAK, SANITIZER_FAILED, SanitizerReport, SanitizerStack
from qnx_workbench.model.text import counted, sanitise

MAX_REPORTS = 10
MAX_OTHER_STACKS = 6
MAX_DETAIL_CHARACTERS = 200

_ADDRESS = re.compile(r" (?:at |on )?0x[0-9a-f]+\b| \((?:0x|tid=|mutexes:|\S+\+0x)[^)]*\)")
_LEAK = re.compile(r"(Direct|Indirect) leak of (\d{1,20}) byte\(s\) in (\d{1,20}) object")
_LEAKED_IN_ALL = re.compile(r"(\d{1,20}) byte\(s\) leaked")
_OWN_ACCESS = re.compile(r"(READ|WRITE|(Atomic )?([Rr]ead|[Ww]rite)) of size|Mutex M\d+ acquired here|$")
_ACCESS = re.compile(r"(?i)(?:previous )?((?:atomic )?(?:read|write)) of size (\d+)(?:.* by (.*))?")
_VARIABLE = re.compile(r"'(.+)'.* <== Memory access at offset \d+ (.*) this variable")
_REGION = re.compile(r"is located (\d{1,20}) bytes ([a-z ]+?) (\d+-byte region|global variable '[^']*')")
_LOCATION = re.compile(
    r"Location is (global '(?!<null>).*'|heap block of size \d+|stack of [\w ]+|file descriptor \d+)"
)
_SIGNAL_ACCESS = re.compile(r"signal is caused by a (READ|WRITE) memory access")
_FAULT_ADDRESS = re.compile(r"(?:SEGV|BUS) on unknown address (0x[0-9a-f]+)")
_MISMATCH = re.compile(r"mismatch \((.* vs .*)\)")
_INTERCEPTOR = re.compile(r"_+(interceptor|asan|tsan|sanitizer)|operator (new|delete)|((m|c|re)alloc|free)$")
# A sanitizer's words for where an access lies, then ours for some bytes away, and ours for none.
_SIDES = {
    "inside of": ("into", "at the start of"),
    "to the right of": ("past the end of", "just past the end of"),
    "after": ("past the end of", "just past the end of"),
    "to the left of": ("before", None),
}
_REMEDIES = (
    (r"does not work under ptrace", "It cannot look for leaks in a program that a debugger traces."),
    (r"ulimit -v", "It needs an address space without a limit (ulimit -v)."),
    (r"does not come first", "Link it in with -static-libasan, or put it first in LD_PRELOAD."),
    (r"Flag parsing", "Correct its options in the environment."),
    (r"unexpected memory mapping|layout is incompatible", "Start the program with `setarch -R`."),
)
# By default UBSan prints only a sentence. The first row that matches it names the check.
_UNDEFINED_KINDS = (
    (r"^(signed integer overflow|negation of|division of)", "signed-integer-overflow"),
    (r"^unsigned integer overflow", "unsigned-integer-overflow"),
    (r"^division by zero", "division-by-zero"),
    (r"^(shift exponent|left shift of)", "invalid-shift"),
    (r"^index .* out of bounds", "out-of-bounds-index"),
    (r"^null pointer (passed|returned)", "invalid-null-value"),
    (r"^(applying .*offset|pointer index expression|(addition|subtraction) of unsigned)", "pointer-overflow"),
    (r"null pointer", "null-pointer-use"),
    (r"misaligned address|assumption of .* alignment", "misaligned-pointer-use"),
    (r"insufficient space", "insufficient-object-size"),
    (r"not a valid value for type", "invalid-value-load"),
    (r"outside the range of representable", "float-cast-overflow"),
    (r"without returning a value", "missing-return"),
    (r"unreachable program point", "unreachable-call"),
    (r"^variable length array", "non-positive-vla-bound"),
    (r"does not point to an object of type", "dynamic-type-mismatch"),
    (r"incorrect function type", "function-type-mismatch"),
    (r"^implicit conversion", "implicit-conversion"),
    (r"^passing zero to", "invalid-builtin-use"),
)
# Headlines that do not begin with their kind, for a report whose SUMMARY line is missing.
_HEADLINE_KINDS = (
    (r"^attempting double-free", "double-free"),
    (r"^attempting free", "bad-free"),
    (r"^requested allocation size", "allocation-size-too-big"),
    (r"out of memory", "out-of-memory"),
)

Stacks = list[tuple[str, list[Frame]]]


def as_reports(printed: Sequence[PrintedReport], build: Build) -> tuple[SanitizerReport, ...]:
    """Returns at most MAX_REPORTS reports, with at least one of each tool. It blocks."""
    groups: dict[object, list[SanitizerReport]] = {}
    for report in printed:
        if not _is_leak_list(report):
            described = _failure(report) if report.failed else _error(report, build)
            groups.setdefault(_identity(described), []).append(described)
    reports = []
    for group in groups.values():
        whole = next((repeat for repeat in group if not repeat.incomplete), group[0])
        reports.append(replace(whole, count=len(group)) if len(group) > 1 else whole)
    reports += _leaks([report for report in printed if _is_leak_list(report)], build)
    # An error that ends the program comes before those that it survives.
    order = {THREAD: 1, UNDEFINED: 2, LEAK: 3}
    reports.sort(key=lambda report: (not report.is_finding, order.get(report.tool, 0)))
    firsts = {report.tool: index for index, report in reversed(list(enumerate(reports)))}.values()
    chosen = sorted(range(len(reports)), key=lambda index: index not in firsts)[:MAX_REPORTS]
    kept = [reports[index] for index in sorted(chosen)]
    if omitted := len(reports) - len(kept):
        kept[-1] = replace(kept[-1], reports_omitted=omitted)
    return tuple(kept)


def _is_leak_list(report: PrintedReport) -> bool:
    return report.tool == LEAK and not report.failed and "leak" in report.headline


def _identity(report: SanitizerReport) -> object:
    accesses = [stack.frames for stack in report.other_stacks or () if stack.title.startswith("Previous")]
    stacks = (report.frames, report.freed_by or (), report.allocated_by or (), *accesses)
    places = sorted(_place(frames, whole_path=True) for frames in stacks)
    return report.tool, report.kind, *places, None if report.frames else report.summary


def _failure(report: PrintedReport) -> SanitizerReport:
    remedy = _first_match(_REMEDIES, " ".join((report.headline, *report.remarks[:3])))
    reason = sanitise(report.headline.rstrip("."), limit=MAX_DETAIL_CHARACTERS)
    summary = f'{report.tool} itself failed, so its check was not completed: "{reason}". {remedy}'.strip()
    return SanitizerReport(
        tool=report.tool, kind=SANITIZER_FAILED, summary=summary, frames=(), pid=report.pid
    )


def _error(report: PrintedReport, build: Build) -> SanitizerReport:
    stacks: Stacks = [(stack.title, read_frames(stack.frames, build)) for stack in report.stacks]
    title, frames = stacks.pop(0) if stacks and _OWN_ACCESS.match(stacks[0][0]) else ("", [])
    kind = _kind_of(report)
    if kind == "thread-leak" and stacks:
        _, frames = stacks.pop(0)
    if report.place:
        frames = _starting_at(report.place, frames, build)
    # ThreadSanitizer shows a free as an earlier write.
    freed = _take(stacks, "freed |Previous write" if kind == "heap-use-after-free" else "freed ")
    allocated = _take(stacks, "(previously )?allocated |Location is heap block")
    clauses = [*_details(report, kind, title, frames, stacks)]
    places = [f"{verb} by {_place(at)}" for verb, at in (("freed", freed), ("allocated", allocated)) if at]
    clauses += [", ".join(places)] if places else []
    summary = f"{kind} in {_place(frames)}" if frames else kind
    summary += f": {'; '.join(clauses)}" if clauses else ""
    others = [SanitizerStack(title=_plain(name), frames=shortened(stack)) for name, stack in stacks if stack]
    return SanitizerReport(
        tool=report.tool,
        kind=kind,
        summary=sanitise(summary + ("." if report.complete else " (the report is cut short).")),
        frames=shortened(frames),
        user_frame=user_frame(frames),
        freed_by=shortened(freed) or None,
        allocated_by=shortened(allocated) or None,
        other_stacks=tuple(others[:MAX_OTHER_STACKS]) or None,
        pid=report.pid,
        incomplete=not report.complete or None,
    )


def _kind_of(report: PrintedReport) -> str:
    """Names the kind of a report, by the name of the sanitizer's own check where it has one."""
    if report.tool == UNDEFINED and not report.pid:
        return _first_match(_UNDEFINED_KINDS, report.headline) or "undefined-behavior"
    if report.tool == THREAD:
        return "-".join(re.split(r" \(| on (?:unknown )?address", report.headline)[0].split())
    words = (report.verdict or report.headline).split() or ["unknown"]
    return _first_match(_HEADLINE_KINDS, report.headline) or words[0].rstrip(":")


def _first_match(rows: Sequence[tuple[str, str]], text: str) -> str:
    return next((answer for pattern, answer in rows if re.search(pattern, text)), "")


def _starting_at(place: PrintedFrame, frames: list[Frame], build: Build) -> list[Frame]:
    """Puts UBSan's own line first. It is the compiler's, so it holds without -g and when optimised."""
    (named,) = read_frames([place], build)
    if not frames:
        return [named]
    top = frames[0]
    if not top.file:
        top = replace(top, file=named.file, fullname=named.fullname, user_code=named.user_code)
    is_same_file = PurePosixPath(top.file or "").name == PurePosixPath(named.file or "").name
    return [replace(top, line=named.line) if is_same_file else top, *frames[1:]]


def _take(stacks: Stacks, pattern: str) -> list[Frame]:
    index = next((index for index, (title, _) in enumerate(stacks) if re.match(pattern, title)), None)
    return [] if index is None else stacks.pop(index)[1]


def _details(
    report: PrintedReport, kind: str, title: str, frames: list[Frame], others: Stacks
) -> Iterator[str]:
    said = "\n".join((report.headline, *report.remarks, *(stack.title for stack in report.stacks[:8])))
    if report.tool == UNDEFINED and not report.pid and report.complete:
        yield sanitise(report.headline.removeprefix("signed integer overflow: "), limit=MAX_DETAIL_CHARACTERS)
    elif kind == "lock-order-inversion":
        locks = [(name, stack) for name, stack in [(title, frames), *others] if "while holding" in name]
        for name, stack in locks[:MAX_OTHER_STACKS]:
            held = re.sub(r"Mutex (M\d+) acquired here (.*?M\d+).*", r"mutex \1 is locked \2", name)
            yield f"{held} in {_place(stack)}"
        yield "that order can deadlock"
    elif "dereference of a high value address" in said:
        yield "an access through a pointer that holds no address"
    elif address := _FAULT_ADDRESS.search(report.headline):
        access = _SIGNAL_ACCESS.search(said)
        near_null = ", which is NULL or just past it" if int(address[1], 16) < PAGE else ""
        yield f"{f'a {access[1].lower()}' if access else 'an access'} at {int(address[1], 16):#x}{near_null}"
    elif mismatch := _MISMATCH.search(report.headline):
        yield mismatch[1]
    elif own := _access(title):
        earlier = [(_access(name), stack) for name, stack in others if name.startswith("Previous")]
        races = "".join(f" races with {access} in {_place(stack)}" for access, stack in earlier)
        yield ", ".join(filter(None, [own + races, _memory(said)]))
    elif memory := _memory(said):
        yield memory
    for name, stack in others:
        if stack and name.startswith("Uninitialized value was created"):
            yield f"the value comes from {_place(stack)}"


def _access(title: str) -> str | None:
    found = _ACCESS.match(_plain(title))
    if found is None:
        return None
    what = f"{'an' if found[1].lower().startswith('a') else 'a'} {found[1].lower()}"
    return f"{what} of {counted(int(found[2]), 'byte')}" + (f" by {found[3]}" if found[3] else "")


def _memory(said: str) -> str:
    """Says which memory was accessed, or nothing if the report does not tell."""
    if found := _VARIABLE.search(said):
        return f"{'in' if 'inside' in found[2] else 'outside'} the local variable '{found[1]}'"
    if found := _REGION.search(said):
        side, at_edge = _SIDES.get(found[2], (found[2], None))
        distance = at_edge if at_edge and found[1] == "0" else f"{counted(int(found[1]), 'byte')} {side}"
        return f"{distance} the {found[3]}"
    if found := _LOCATION.search(said):
        return f"on the {found[1]}"
    return ""


def _leaks(lists: Sequence[PrintedReport], build: Build) -> list[SanitizerReport]:
    """Makes one report for each line of the user's that allocated and each caller of it, largest first."""
    sites: dict[object, list[tuple[re.Match[str], list[Frame], PrintedReport]]] = {}
    for report in lists:
        for stack in report.stacks:
            if leak := _LEAK.match(stack.title):
                frames = read_frames(stack.frames, build)
                own = [frame for frame in frames if frame.user_code][:2] or frames
                site = tuple((frame.label, frame.file, frame.line) for frame in own)
                sites.setdefault(site, []).append((leak, frames, report))
    # A stack that ends inside a library gives the reader nothing to act on.
    leaks = sorted(map(_leak, sites.values()), key=lambda leak: (not leak.user_frame, -(leak.bytes or 0)))
    listed = sum(leak.bytes or 0 for leak in leaks)
    totals = (_LEAKED_IN_ALL.match(report.verdict) for report in lists)
    total = max(listed, sum(int(found[1]) for found in totals if found))
    if lists and not leaks:
        amount = counted(total, "byte") if total else "memory"
        summary = f"{MEMORY_LEAK}: {amount} leaked (the report is cut short)."
        bare = SanitizerReport(tool=LEAK, kind=MEMORY_LEAK, summary=summary, frames=(), incomplete=True)
        return [replace(bare, bytes=total or None, pid=lists[0].pid)]
    if leaks and total > (leaks[0].bytes or 0):
        leaks[0] = replace(leaks[0], summary=f"{leaks[0].summary[:-1]}; {total:,} bytes leaked in all.")
    return leaks


def _leak(parts: list[tuple[re.Match[str], list[Frame], PrintedReport]]) -> SanitizerReport:
    _, frames, report = parts[0]
    size, blocks = (sum(int(leak[group]) for leak, _, _ in parts) for group in (2, 3))
    is_indirect = all(leak[1] == "Indirect" for leak, _, _ in parts)
    callers = [frame for frame in frames if frame.user_code and frame.line][1:2]
    summary = (
        f"{MEMORY_LEAK} of {counted(size, 'byte')} in {counted(blocks, 'block')}"
        + f", allocated by {_place(frames)}"
        + (f", called from {_place(callers)}" if callers else "")
        + (", to which only other leaked memory points" if is_indirect else "")
        + ("." if report.complete else " (the report is cut short).")
    )
    if frames and report.complete and not user_frame(frames):
        summary += " Its stack ends in a library; ASAN_OPTIONS=fast_unwind_on_malloc=0 follows it further."
    return SanitizerReport(
        tool=LEAK,
        kind=MEMORY_LEAK,
        summary=sanitise(summary),
        frames=shortened(frames),
        user_frame=user_frame(frames),
        pid=report.pid,
        bytes=size,
        incomplete=not report.complete or None,
    )


def _place(frames: Sequence[Frame], *, whole_path: bool = False) -> str:
    callers = (frame for frame in frames if not _INTERCEPTOR.match(frame.label))
    frame = user_frame(frames) or next(callers, None)
    if frame is None:
        return "an unknown place"
    if not frame.file:
        return frame.label
    line = f"{frame.file if whole_path else PurePosixPath(frame.file).name}:{frame.line}"
    return f"{frame.function} at {line}" if frame.function else line


def _plain(title: str) -> str:
    return sanitise(_ADDRESS.sub("", title).rstrip(":"), limit=MAX_DETAIL_CHARACTERS)
