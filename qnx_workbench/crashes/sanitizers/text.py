"""Finds what sanitizers printed among a program's other output. gcc and clang share these formats."""

import re
from dataclasses import dataclass, field

from qnx_workbench.model.text import without_colours

MAX_PRINTED_REPORTS = 20_000
MAX_LINE_CHARACTERS = 8192
MAX_REMARKS = 60
MAX_STACKS = 24
MAX_FRAMES = 256

UNDEFINED = "UndefinedBehaviorSanitizer"
LEAK = "LeakSanitizer"
THREAD = "ThreadSanitizer"

_TOOL = r"(?P<tool>(?:HWAddress|Address|Leak|Thread|Memory|UndefinedBehavior)Sanitizer)"
_GAP = re.compile(r"\[(\.\.\.|…) .*left out.*\]")
_PID = re.compile(r"==(\d+)==|\(pid=(\d+)\)")
_FAILURE = re.compile(
    rf"{_TOOL}(?::? (?:ERROR: |internal )?(?:CHECK failed|Flag parsing failed|failed to |unexpected memory "
    r"mapping|unsupported VMA|has encountered a fatal error|can not mmap|memory layout is incompatible))"
    r"|==(?:ASan runtime does not come first|Shadow memory range interleaves|Your application is linked "
    r"against incompatible ASan)"
)
_HEADING = re.compile(rf"(?:ERROR|WARNING): {_TOOL}: (?P<headline>.*)")
_RUNTIME_ERROR = re.compile(
    r"(?:(?<![^:])(?P<file>[^:]++):(?P<line>\d{1,9})(?::\d+)?|<unknown>(?::\d+){0,2}|\+0x[0-9a-f]+\)): "
    r"runtime error: (?P<headline>.*)"
)
_SUMMARY = re.compile(rf"SUMMARY: {_TOOL}: (?P<headline>.*)")
_FRAME = re.compile(r"(?:^|\s)#(\d{1,4}) +(?:(0x[0-9a-f]+) +(?:in )?)?(\S.*)")
_OFFSET = re.compile(r"\+(0x[0-9a-f]+)\)$")
# A path may have brackets in it, but a bare name has none.
_MODULE = re.compile(r"(?:^| )\((/.*|[^()]*+)$")
_BUILD_ID = re.compile(r" \(BuildId: ([0-9a-f]+)\)$")
_LINE = re.compile(r":(\d{1,9})(?::\d+)?$")
_ROOTED_PATH = re.compile(r" (?=(?:\.\.?)?/)")
_TITLE = re.compile(
    r"(?:READ|WRITE) of size .*|(?:Direct|Indirect) leak of .*"
    r"|(?:freed|(?:previously )?allocated) (?:by|here).*"
    r"|(?:Previous )?(?:[Aa]tomic )?(?:[Rr]ead|[Ww]rite) of size .*|Location is .*:|Mutex M\d+ .*:"
    r"|Thread T\d+ .*:|Address 0x\w+ is located in stack .*|As if synchronized .*|Uninitialized value was .*"
    r"|(?:Signal \d+ handler|and) .* (?:at|here):"
)


@dataclass(frozen=True, slots=True)
class PrintedFrame:
    address: str | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    offset: int | None = None
    build_id: str | None = None


@dataclass(slots=True)
class PrintedStack:
    title: str
    frames: list[PrintedFrame] = field(default_factory=list)


@dataclass(slots=True)
class PrintedReport:
    """One report as a sanitizer printed it, before its frames are looked up or its words explained."""

    tool: str
    headline: str
    pid: int | None = None
    failed: bool = False
    """The sanitizer gave up, and `headline` is its reason."""
    place: PrintedFrame | None = None
    """The line that the report names outside any stack."""
    stacks: list[PrintedStack] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    verdict: str = ""
    """What follows the tool's name in the SUMMARY line."""
    complete: bool = False


def may_hold_reports(text: str) -> bool:
    return any(word in text for word in ("Sanitizer", "runtime error: ", "ASan "))


def find_reports(text: str) -> list[PrintedReport]:
    """Returns the reports in `text`, in order. A log's prefix on each line does no harm."""
    reader = _Reader()
    for line in without_colours(text).split("\n"):
        if len(reader.reports) >= MAX_PRINTED_REPORTS:
            break
        reader.read(line[:MAX_LINE_CHARACTERS].strip())
    return reader.reports


class _Reader:
    def __init__(self) -> None:
        self.reports: list[PrintedReport] = []
        self._open: PrintedReport | None = None
        self._stack: PrintedStack | None = None
        self._next_level = 0

    def read(self, line: str) -> None:
        if may_hold_reports(line) and self._begins_or_ends_report(line):
            return
        report = self._open
        if report is None:
            return
        if _GAP.search(line):
            self._open = None
        elif frame := _FRAME.search(line):
            self._add_frame(report, frame)
        elif report.tool == UNDEFINED and report.complete and report.stacks:
            self._open = None  # Its one stack has ended, and no SUMMARY need follow.
        elif title := _TITLE.search(line):
            self._begin_stack(report, title[0])
        elif line and len(report.remarks) < MAX_REMARKS:
            report.remarks.append(line)

    def _begins_or_ends_report(self, line: str) -> bool:
        found_pid = _PID.search(line)
        pid = int((found_pid[1] or found_pid[2])[:10]) if found_pid else None
        if found := _SUMMARY.search(line):
            self._end(found["tool"], found["headline"])
        elif found := _FAILURE.search(line):
            reason = line[found.start() :].lstrip("=")
            self._begin(PrintedReport(found["tool"] or "AddressSanitizer", reason, pid, True, complete=True))
        elif found := _HEADING.search(line):
            self._begin(PrintedReport(found["tool"], _PID.sub("", found["headline"]).strip(), pid))
        elif ": runtime error: " in line and (found := _RUNTIME_ERROR.search(line)):
            place = (
                PrintedFrame(file=_path_in(found["file"]), line=int(found["line"])) if found["file"] else None
            )
            self._begin(PrintedReport(UNDEFINED, found["headline"], place=place, complete=True))
        else:
            return False
        return True

    def _begin(self, report: PrintedReport) -> None:
        self.reports.append(report)
        self._open, self._stack = report, None

    def _end(self, tool: str, verdict: str) -> None:
        tool = LEAK if "byte(s) leaked" in verdict else tool
        last = self.reports[-1] if self.reports else None
        if self._open and (self._open.tool == tool or self._open.complete):
            self._open.verdict, self._open.complete = verdict, True
        elif last and last.tool == tool and not last.verdict and _may_end(last, verdict):
            last.verdict = verdict
        else:
            # Its start was cut away. The line reads "KIND FILE:LINE in FUNCTION".
            found = re.fullmatch(r"(.*?) (\S+):(\d{1,9})(?::\d+)?(?: in ?(.*))?", verdict)
            place = found and PrintedFrame(function=found[4] or None, file=found[2], line=int(found[3]))
            self.reports.append(
                PrintedReport(tool, found[1] if found else verdict, place=place, verdict=verdict)
            )
        self._open = None

    def _begin_stack(self, report: PrintedReport, title: str) -> None:
        self._stack, self._next_level = PrintedStack(title), 0
        if len(report.stacks) < (MAX_PRINTED_REPORTS if report.tool == LEAK else MAX_STACKS):
            report.stacks.append(self._stack)

    def _add_frame(self, report: PrintedReport, found: re.Match[str]) -> None:
        frame = _parse_frame(found[2], found[3])
        if frame is None:
            return
        level = int(found[1])
        # Some versions number an inlined call like its caller, so only 0 begins a stack.
        if self._stack is None or (level == 0 and self._next_level > 1):
            self._begin_stack(report, "")
        self._next_level = level + 1
        if self._stack and len(self._stack.frames) < MAX_FRAMES:
            self._stack.frames.append(frame)


def _path_in(text: str) -> str:
    """Returns the path at the end of `text`, which may begin with a log's prefix."""
    rooted = _ROOTED_PATH.search(f" {text}")
    return text[rooted.start() :] if rooted else text.rpartition(" ")[2]


def _may_end(report: PrintedReport, verdict: str) -> bool:
    """Whether a SUMMARY line after a gap agrees with the report that began before it."""
    if report.tool == LEAK:
        return True
    frames = [frame for stack in report.stacks[:1] for frame in stack.frames]
    same_place = not frames or any(f"{frame.file}:{frame.line}" in verdict for frame in frames)
    return same_place and verdict.partition(" ")[0] in report.headline


def _parse_frame(address: str | None, text: str) -> PrintedFrame | None:
    """Reads "FUNCTION FILE:LINE:COLUMN (MODULE+OFFSET) (BuildId: ID)", of which any part may be missing."""
    module = offset = build_id = line = None
    if found := _BUILD_ID.search(text):
        text, build_id = text[: found.start()], found[1]
    if (end := _OFFSET.search(text)) and (found := _MODULE.search(text[: end.start()])):
        text, module, offset = text[: found.start()], found[1], int(end[1], 16)
    if not (address or module):
        return None  # The program's own "#1 ...".
    text = text.removesuffix("(<unknown module>)").strip()
    if found := _LINE.search(text):
        text, line = text[: found.start()], int(found[1])
    # Both a C++ function and a path may have blanks in them.
    if found := _ROOTED_PATH.search(text):
        function, file = text[: found.start()], text[found.end() :]
    elif line is not None or re.search(r" (<null>|\S+\.\w+)$", text):
        function, _, file = text.rpartition(" ")
    else:
        function, file = text, ""
    known_function, known_file = (None if part in ("", "<null>", "??") else part for part in (function, file))
    return PrintedFrame(address, known_function, known_file, line or None, module, offset, build_id)
