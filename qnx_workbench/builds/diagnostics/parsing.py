"""Reads what compilers, linkers, make, CMake and Meson print."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from qnx_workbench.model.builds import Diagnostic, Fixit, Remark
from qnx_workbench.model.text import without_colours

MAX_MESSAGE_CHARACTERS = 1000
MAX_NOTES = 8
# How gcc and clang end the note for a line that uses a template.
TEMPLATE_USES = ("required from here", "requested here")
_MAX_LINE_CHARACTERS = 4000
_MAX_DIRECTORIES = 64

Severity = Literal["error", "warning", "note"]
Source = Literal["gcc-text", "linker", "toolchain"]
_SEVERITIES: dict[str, Severity] = {"warning": "warning", "note": "note"}

_KIND = r"(?P<kind>(?:fatal |internal compiler )?[Ee]rror|[Ww]arning|note|sorry, unimplemented)"
_PLACE = r"(?P<file>\S.*?):(?P<line>\d{1,9}):(?:(?P<column>\d{1,9}):)?"
_COMPILER = re.compile(rf"{_PLACE} {_KIND}: (?P<message>.*?)(?: \[(?P<option>-[Wf][^\] ]+)\])?")
_INSTANTIATION = re.compile(rf"{_PLACE}   (?P<message>required from here)")
# gcc 16 nests notes as bullets, each with its place on the next line if that differs from the last.
_BULLET = re.compile(r"(?:  )+[\u2022*] +(?P<message>.*)")
_BULLET_PLACE = re.compile(rf" +{_PLACE}")
_C_STRING = r'(?:[^"\\]|\\["\\nt]|\\[0-3][0-7]{2})*'
_FIXIT = re.compile(
    rf'fix-it:"(?P<file>{_C_STRING})":'
    r"\{(?P<line>\d{1,9}):(?P<column>\d{1,9})-\d+:\d+\}"
    rf':"(?P<text>{_C_STRING})"'
)
_SCOPE = re.compile(
    r"(?P<file>\S.*?): (?:In (?:[a-z]+ )*(?:function|constructor|destructor|of) "
    r"['\u2018](?P<function>.*)['\u2019]"
    r"|At (?:top level|global scope)|In lambda function):"
)
_LINKER = re.compile(r"(?:(?:[A-Za-z]:)?[^:]*[/\\-])?ld(?:(?:\.\w+)?: |:(?=\S+: file format))(?P<rest>.*)")
_LINKER_SCOPE = re.compile(r".*: [Ii]n function [`'](?P<function>.*)':")
_LINKER_PROBLEM = re.compile(
    r"(?:[^:]+\.o\)?:(?=[^(\d ]))?(?P<file>\S.*?)(?::(?P<line>\d{1,9}))?(?::\(\.[^)]*\))?: "
    r"(?P<message>(?:undefined reference to|multiple definition of|(?:warning: )?relocation \w+) .*)"
)
_LINKER_WARNING = re.compile(r"(?P<file>\S.*?):(?P<line>\d{1,9})(?::\(\.[^)]*\))?: (?P<message>warning: .*)")
_REFERENCED_BY = re.compile(r">>> referenced by (?:.* \()?(?P<file>[^()]+):(?P<line>\d{1,9})\)?")
_ENTERING = re.compile(r"(?:g?make(?:\[\d+\])?|ninja): Entering directory [`'](?P<directory>.*)'")
_MAKE_STOP = re.compile(
    r"(?:(?P<file>\S.*?):(?P<line>\d{1,9})|g?make(?:\[\d+\])?): \*\*\* (?P<message>.*?)\.  Stop\."
)
_MAKE_PROBLEM = re.compile(
    r"(?:(?P<file>\S.*?):(?P<line>\d{1,9})|g?make(?:\[\d+\])?|\S*sh(?:: (?:line )?\d+)?): (?:\*\*\* )?"
    r"(?P<message>No rule to make target .*|.*: (?:No such file or directory|(?:[Cc]ommand )?not found))"
)
_DRIVER = re.compile(rf"(?:<command-line>|[\w+./-]+): {_KIND}: (?P<message>.*)")
_QCC = re.compile(r"(?:cc|qcc|q\+\+): (?P<message>(?:unknown|no files|[Cc]an't|unable).*)")
_MESON = re.compile(r"(?P<file>\S.*?):(?P<line>\d{1,9})(?::\d+)?: (?P<kind>ERROR|WARNING): (?P<message>.*)")
_OF_A_TOOL = (_DRIVER, _MAKE_STOP, _MAKE_PROBLEM, _QCC, _MESON)
_CMAKE = re.compile(
    r"CMake (?:Deprecation )?(?P<kind>Error|Warning)(?: \([\w -]+\))?"
    r"(?: (?:at|in) (?P<file>.+?)(?::(?P<line>\d{1,9}))?(?: \(\w+\))?)?:(?: (?P<message>.*))?"
)
# These repeat that something failed, after the line that says why.
_AFTERMATH = re.compile(
    r"(collect2|clang\S*): error: (ld returned|linker command failed)|ninja: build stopped"
)
# A file named LICENSE or license.c in an echoed command is no licence failure.
LICENCE_FAILURE = re.compile(
    r"licenses\.lck|\b(valid|invalid|expired|no) licen[sc]e\b(?!\.\w)"
    r"|(?<![\w/.-])licen[sc]e\b(?!\.\w).{0,60}\b(expired|failed|invalid|not found|denied|unavailable)\b",
    re.IGNORECASE,
)


def parse_diagnostics(text: str, directories: Sequence[Path] = ()) -> list[Diagnostic]:
    """Returns each diagnostic once, in order. Relative names are sought in `directories`, which blocks."""
    reader = _Reader(directories)
    for line in text.split("\n"):
        reader.read(without_colours(line).rstrip())
    return list(dict.fromkeys(reader.found))


def describe(diagnostic: Diagnostic) -> str:
    place = ":".join(str(part) for part in (diagnostic.file, diagnostic.line, diagnostic.column) if part)
    return f"{place}{': ' if place else ''}{diagnostic.severity}: {diagnostic.message}"


def unplaced(message: str, severity: Severity = "error", source: Source = "toolchain") -> Diagnostic:
    message = message[:MAX_MESSAGE_CHARACTERS]
    return Diagnostic(
        file=None, line=None, column=None, severity=severity, message=message, option=None, source=source
    )


class _Reader:
    """Takes a build's output line by line, and keeps the context that the next diagnostic belongs to."""

    def __init__(self, directories: Sequence[Path]) -> None:
        self.found: list[Diagnostic] = []
        self._directories = list(directories)
        self._scope: tuple[str | None, str | None] = (None, None)
        self._linker_function: str | None = None
        self._required_from: Remark | None = None
        self._in_cmake_message = False
        self._in_compiler_message = False
        self._after_bullet = False

    def read(self, line: str) -> None:
        line = line[:_MAX_LINE_CHARACTERS]
        if self._in_cmake_message and (not line or line.startswith("  ")):
            self._continue_message(line.strip())
            return
        self._in_cmake_message = False
        if self._in_compiler_message and self._continue_compiler_message(line):
            return
        self._in_compiler_message = False
        # Indented lines quote the source, which may say anything.
        if line[:1].strip() and not _AFTERMATH.match(line):
            _ = self._read_context(line) or self._read_linker(line) or self._read_problem(line)

    def _read_context(self, line: str) -> bool:
        if found := _ENTERING.fullmatch(line):
            entered = Path(found["directory"])
            others = [folder for folder in self._directories if folder != entered]
            self._directories = [entered, *others][:_MAX_DIRECTORIES]
        elif not _LINKER.match(line) and (found := _SCOPE.fullmatch(line)):
            self._scope = (found["file"], found["function"])
        elif found := _LINKER_SCOPE.fullmatch(line):
            self._linker_function = found["function"]
        elif found := _INSTANTIATION.fullmatch(line):
            self._required_from = _as_remark(self._diagnostic(found, "gcc-text"))
        elif (found := _REFERENCED_BY.fullmatch(line)) and self.found and not self.found[-1].file:
            file = self._locate(found["file"])
            self.found[-1] = replace(self.found[-1], file=file, line=int(found["line"]))
        return found is not None

    def _read_linker(self, line: str) -> bool:
        by_name = _LINKER.fullmatch(line)
        text = by_name["rest"] if by_name else line
        found = _LINKER_PROBLEM.fullmatch(text)
        if not found and self._linker_function:
            found = _LINKER_WARNING.fullmatch(text)
        if found and not (by_name is None and ": error: " in text):
            diagnostic = replace(self._diagnostic(found, "linker"), function=self._linker_function)
        elif by_name:
            diagnostic = unplaced(text.removeprefix("error: "), "error", "linker")
        else:
            self._linker_function = None
            return False
        before, is_warning, after = diagnostic.message.partition("warning: ")
        if is_warning:
            diagnostic = replace(diagnostic, severity="warning", message=before + after)
        elif text.startswith(("NOTE: ", "skipping incompatible")) or "more undefined references" in text:
            diagnostic = replace(diagnostic, severity="note")
        self.found.append(diagnostic)
        return True

    def _read_problem(self, line: str) -> bool:
        if found := _COMPILER.fullmatch(line):
            self._add_from_compiler(found)
        elif found := _FIXIT.fullmatch(line):
            self._add_fixit(found)
        elif found := _CMAKE.fullmatch(line):
            self.found.append(self._diagnostic(found, "toolchain"))
            self._in_cmake_message = True
        elif LICENCE_FAILURE.search(line):
            self.found.append(unplaced(line))
        elif found := next(filter(None, (pattern.fullmatch(line) for pattern in _OF_A_TOOL)), None):
            self.found.append(self._diagnostic(found, "toolchain"))
        return found is not None

    def _add_from_compiler(self, found: re.Match[str]) -> None:
        diagnostic = self._diagnostic(found, "gcc-text")
        self._in_compiler_message, self._after_bullet = True, False
        if diagnostic.severity == "note" and self.found and self.found[-1].source == "gcc-text":
            self._add_note(_as_remark(diagnostic))
            return
        scope_file, function = self._scope
        first_notes = (self._required_from,) if self._required_from else None
        self._required_from = None
        function = function if scope_file == found["file"] else None
        self.found.append(replace(diagnostic, function=function, notes=first_notes))

    def _continue_compiler_message(self, line: str) -> bool:
        """Whether `line` belongs to the compiler's last diagnostic, to which it may add."""
        last, after_bullet, self._after_bullet = self.found[-1], self._after_bullet, False
        notes = last.notes or ()
        if found := _BULLET.fullmatch(line):
            before = notes[-1] if notes else _as_remark(last)
            if len(notes) < MAX_NOTES:
                self._add_note(replace(before, message=found["message"][:MAX_MESSAGE_CHARACTERS]))
                self._after_bullet = True
        elif after_bullet and (found := _BULLET_PLACE.fullmatch(line)):
            placed = replace(_as_remark(self._diagnostic(found, "gcc-text")), message=notes[-1].message)
            self.found[-1] = replace(last, notes=(*notes[:-1], placed))
        return bool(found or line.startswith((" ", "In file included from ")))

    def _add_fixit(self, found: re.Match[str]) -> None:
        self._in_compiler_message = bool(self.found)
        if self.found and self._locate(_unescaped(found["file"])) == (last := self.found[-1]).file:
            text = _unescaped(found["text"])
            fixit = Fixit(line=int(found["line"]), column=int(found["column"]), replace_with=text)
            self.found[-1] = replace(last, fixits=(*(last.fixits or ()), fixit)[:MAX_NOTES])

    def _add_note(self, note: Remark) -> None:
        notes = self.found[-1].notes or ()
        # clang gives the user's own line last, after each of the library's that led from it.
        if len(notes) < MAX_NOTES or note.message.endswith(TEMPLATE_USES):
            self.found[-1] = replace(self.found[-1], notes=(*notes[: MAX_NOTES - 1], note))

    def _continue_message(self, text: str) -> None:
        last = self.found[-1]
        if LICENCE_FAILURE.search(text):
            # CMake quotes its test of the compiler, and the cause would fall past the cut.
            self.found.insert(-1, unplaced(text))
        elif text:
            self.found[-1] = replace(last, message=f"{last.message} {text}".strip()[:MAX_MESSAGE_CHARACTERS])

    def _diagnostic(self, found: re.Match[str], source: Source) -> Diagnostic:
        parts = found.groupdict()
        return replace(
            unplaced(
                parts.get("message") or "", _SEVERITIES.get(parts.get("kind", "").lower(), "error"), source
            ),
            file=self._locate(parts.get("file")),
            line=int(parts["line"]) if parts.get("line") else None,
            column=int(parts["column"]) if parts.get("column") else None,
            option=parts.get("option"),
        )

    def _locate(self, name: str | None) -> str | None:
        if not name or os.path.isabs(name):
            return name and os.path.normpath(name)
        candidates = (os.path.normpath(directory / name) for directory in self._directories)
        return next(filter(os.path.isfile, candidates), name)


def _unescaped(quoted: str) -> str:
    """The text of a C string that writes bytes in octal."""
    return quoted.encode(errors="replace").decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _as_remark(diagnostic: Diagnostic) -> Remark:
    return Remark(
        file=diagnostic.file, line=diagnostic.line, column=diagnostic.column, message=diagnostic.message
    )
