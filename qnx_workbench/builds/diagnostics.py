"""Reads what compilers, linkers, make and CMake print."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from qnx_workbench.model.builds import Diagnostic, Fixit, Remark
from qnx_workbench.model.text import without_colours

MAX_MESSAGE_CHARACTERS = 1000
MAX_NOTES = 8
REQUIRED_FROM_HERE = "required from here"
_MAX_LINE_CHARACTERS = 4000
_MAX_DIRECTORIES = 64

Severity = Literal["error", "warning", "note"]
Source = Literal["gcc-json", "gcc-text", "linker", "toolchain"]

_JSON_START = re.compile(r'\[(\]$|\{")')
_KIND = r"(?P<kind>(?:fatal |internal compiler )?[Ee]rror|[Ww]arning|note|sorry, unimplemented)"
_PLACE = r"(?P<file>\S.*?):(?P<line>\d{1,9}):(?:(?P<column>\d{1,9}):)?"
_COMPILER = re.compile(rf"{_PLACE} {_KIND}: (?P<message>.*?)(?: \[(?P<option>-[Wf][^\] ]+)\])?")
_INSTANTIATION = re.compile(rf"{_PLACE}   (?P<message>{REQUIRED_FROM_HERE})")
_SCOPE = re.compile(
    r"(?P<file>\S.*?): (?:In (?:[a-z]+ )*(?:function|constructor|destructor|of) '(?P<function>.*)'"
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
_CMAKE = re.compile(
    r"CMake (?:Deprecation )?(?P<kind>Error|Warning)(?: \(dev\))?"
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
    """Each diagnostic once, in order. Relative names are looked for in `directories`, so this blocks."""
    reader = _Reader(directories)
    for line in text.split("\n"):
        reader.read(without_colours(line).rstrip())
    return list(dict.fromkeys(reader.found))


def without_json(text: str) -> str:
    """`text` with gcc's JSON put as one plain line for each diagnostic."""
    lines = []
    for line in text.split("\n"):
        entries = _json_entries(line)
        lines += [line] if entries is None else [describe(each) for each in parse_diagnostics(line)]
    return "\n".join(lines)


def describe(diagnostic: Diagnostic) -> str:
    place = ":".join(str(each) for each in (diagnostic.file, diagnostic.line, diagnostic.column) if each)
    return f"{place}{': ' if place else ''}{diagnostic.severity}: {diagnostic.message}"


def unplaced(message: str, severity: Severity = "error", source: Source = "toolchain") -> Diagnostic:
    message = message[:MAX_MESSAGE_CHARACTERS]
    return Diagnostic(
        file=None, line=None, column=None, severity=severity, message=message, option=None, source=source
    )


def _severity(kind: str | None) -> Severity:
    kinds: dict[str, Severity] = {"warning": "warning", "note": "note"}
    return kinds.get((kind or "").lower(), "error")


def _json_entries(line: str) -> list[Any] | None:
    start = _JSON_START.match(line)
    try:
        entries = json.loads(line, strict=False) if start else None
    except (ValueError, RecursionError):
        return None
    is_gccs = isinstance(entries, list) and all(isinstance(e, dict) and "kind" in e for e in entries)
    return entries if is_gccs else None


class _Reader:
    def __init__(self, directories: Sequence[Path]) -> None:
        self.found: list[Diagnostic] = []
        self._directories = list(directories)
        self._scope: tuple[str | None, str | None] = (None, None)
        self._linker_function: str | None = None
        self._required_from: Remark | None = None
        self._in_cmake_message = False

    def read(self, line: str) -> None:
        if (entries := _json_entries(line)) is not None:
            try:
                self.found += [each for entry in entries for each in self._from_json(entry)]
            except (TypeError, KeyError, AttributeError, ValueError):
                self.found.append(unplaced(line, "note"))
            return
        line = line[:_MAX_LINE_CHARACTERS]
        if self._in_cmake_message and (not line or line.startswith("  ")):
            self._continue_message(line.strip())
            return
        self._in_cmake_message = False
        # Indented lines quote the source, which may say anything.
        if line[:1].strip() and not _AFTERMATH.match(line):
            _ = self._read_context(line) or self._read_linker(line) or self._read_problem(line)

    def _read_context(self, line: str) -> bool:
        if found := _ENTERING.fullmatch(line):
            entered = Path(found["directory"])
            others = [each for each in self._directories if each != entered]
            self._directories = [entered, *others][:_MAX_DIRECTORIES]
        elif not _LINKER.match(line) and (found := _SCOPE.fullmatch(line)):
            self._scope = (found["file"], found["function"])
        elif found := _LINKER_SCOPE.fullmatch(line):
            self._linker_function = found["function"]
        elif found := _INSTANTIATION.fullmatch(line):
            self._required_from = _as_remark(self._diagnostic(found, "gcc-text"))
        elif (found := _REFERENCED_BY.fullmatch(line)) and self.found and not self.found[-1].file:
            self.found[-1] = replace(
                self.found[-1], file=self._locate(found["file"]), line=int(found["line"])
            )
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
        elif found := _CMAKE.fullmatch(line):
            self.found.append(self._diagnostic(found, "toolchain"))
            self._in_cmake_message = True
        elif LICENCE_FAILURE.search(line):
            self.found.append(unplaced(line))
        elif found := next(
            filter(None, (p.fullmatch(line) for p in (_DRIVER, _MAKE_STOP, _MAKE_PROBLEM, _QCC))), None
        ):
            self.found.append(self._diagnostic(found, "toolchain"))
        return found is not None

    def _add_from_compiler(self, found: re.Match[str]) -> None:
        diagnostic = self._diagnostic(found, "gcc-text")
        if diagnostic.severity == "note" and self.found and self.found[-1].source == "gcc-text":
            notes = (*(self.found[-1].notes or ()), _as_remark(diagnostic))
            self.found[-1] = replace(self.found[-1], notes=notes[:MAX_NOTES])
            return
        scope_file, function = self._scope
        first_notes = (self._required_from,) if self._required_from else None
        self._required_from = None
        function = function if scope_file == found["file"] else None
        self.found.append(replace(diagnostic, function=function, notes=first_notes))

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
            unplaced(parts["message"] or "", _severity(parts.get("kind")), source),
            file=self._locate(parts.get("file")),
            line=int(parts["line"]) if parts.get("line") else None,
            column=int(parts["column"]) if parts.get("column") else None,
            option=parts.get("option"),
        )

    def _from_json(self, entry: dict[str, Any]) -> Iterator[Diagnostic]:
        caret = (entry.get("locations") or [{}])[0].get("caret", {})
        # gcc nests a later error under an earlier one of the same group.
        children = [each for child in entry.get("children", ()) for each in self._from_json(child)]
        fixes = [fix for each in (entry, *entry.get("children", ())) for fix in each.get("fixits", ())]
        fixits = tuple(
            Fixit(
                line=int(fix["start"]["line"]),
                column=int(fix["start"]["column"]),
                replace_with=str(fix["string"]),
            )
            for fix in fixes[:MAX_NOTES]
        )
        yield replace(
            unplaced(str(entry["message"]), _severity(entry["kind"]), "gcc-json"),
            file=self._locate(caret.get("file")),
            line=max(int(caret.get("line", 0)), 0) or None,
            column=max(int(caret.get("column", 0)), 0) or None,
            option=str(entry["option"]) if "option" in entry else None,
            notes=tuple(_as_remark(each) for each in children if each.severity == "note")[:MAX_NOTES] or None,
            fixits=fixits or None,
        )
        yield from (each for each in children if each.severity != "note")

    def _locate(self, name: str | None) -> str | None:
        if not name or os.path.isabs(name):
            return name and os.path.normpath(name)
        candidates = (os.path.normpath(directory / name) for directory in self._directories)
        return next(filter(os.path.isfile, candidates), name)


def _as_remark(diagnostic: Diagnostic) -> Remark:
    return Remark(
        file=diagnostic.file, line=diagnostic.line, column=diagnostic.column, message=diagnostic.message
    )
