"""GoogleTest, read from its usual output, since it writes no report after a crash."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from qnx_workbench.suites.frameworks.protocol import (
    Arguments,
    Assertion,
    Case,
    Framework,
    Reader,
    Verdict,
    fitting,
)

_FILTER, _DISABLED_TOO = "--gtest_filter=", "--gtest_also_run_disabled_tests"
_OF_REPORTING = re.compile(r"--gtest_(output|color|brief|print_time)(=.*)?")
_NO_PLAIN_RUN = re.compile(r"--gtest_(repeat|list_tests|flagfile|help)\b.*|--help|-h")
_ONE_NAME = re.compile(r"[^-*?:]+")
_SUITE = re.compile(r"([^\s.]+\.)(?:  # .*)?")
_LISTED = re.compile(r"  (\S+)(?:  # .*)?")
_DISABLED = re.compile(r"(^|[./])DISABLED_")
# A mark may follow a case's own text on its line.
_RUN = re.compile(r"\[ RUN      \] (\S+)$")
_END = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+)(?:, where .*?)?(?: \((\d+) ms\))?$")
_PLACE = re.compile(r"^(?:(.+?):(\d+)|unknown file): (?:Failure|Skipped)$", re.MULTILINE)
_OUTCOMES: dict[str, Literal["passed", "failed", "skipped"]] = {
    "OK": "passed",
    "FAILED": "failed",
    "SKIPPED": "skipped",
}
_LEAKED_MOCK = re.compile(r"^(.+?):(\d+): ERROR: (this mock object .*)", re.MULTILINE)
_BANNER = "[==========]"


class GoogleTest(Framework):
    marks = (b"gtest_list_tests", b"MakeAndRegisterTestInfo", b"GTEST_SHARD_INDEX")
    ran_nothing = re.compile(r"^\[=+\] Running 0 tests", re.MULTILINE)
    begins = re.compile(r"^\[=+\] Running \d+ tests?", re.MULTILINE)
    ends = re.compile(r"\[=+\] \d+ tests? from .* ran\.")
    has_report = True

    def understand(self, args: Sequence[str]) -> Arguments | None:
        if any(map(_NO_PLAIN_RUN.fullmatch, args)):
            return None
        filters = [word for word in args if word.startswith(_FILTER)][-1:]
        common = (word for word in args if not (word.startswith(_FILTER) or _OF_REPORTING.fullmatch(word)))
        only = _ONE_NAME.fullmatch(filters[0].removeprefix(_FILTER)) if filters else None
        return Arguments(tuple(common), tuple(filters), only[0] if only else None)

    def listing(self, arguments: Arguments, report: str) -> list[str]:
        return [*arguments.common, *arguments.selection, "--gtest_list_tests", *self.reporting(report)]

    def read_listing(self, output: str, status: int, report: str) -> list[Case] | None:
        if status or _BANNER in output:
            return None
        places = {name: (case.get("file"), case.get("line")) for name, case in _reported(report)}
        cases, suite = [], None
        for line in output.splitlines():
            if found := _SUITE.fullmatch(line):
                suite = found[1]
            elif suite and (found := _LISTED.fullmatch(line)):
                name = suite + found[1]
                cases.append(Case(name, *places.get(name, (None, None)), bool(_DISABLED.search(name))))
        # With no report either, nothing shows that GoogleTest saw the arguments.
        return cases if cases or report else None

    def select(
        self, arguments: Arguments, wanted: Sequence[Case], listed: Sequence[Case]
    ) -> tuple[list[str], Sequence[Case]]:
        chosen, is_open = set(wanted), self.runs_disabled(arguments)
        if all(case in chosen or (case.is_disabled and not is_open) for case in listed):
            return [*arguments.common, *arguments.selection], wanted
        # A suite's wildcard would also run what the declared filter leaves out.
        partial = {_suite_of(case) for case in listed if case not in chosen or arguments.selection}
        patterns = Counter(
            case.name if _suite_of(case) in partial else f"{_suite_of(case)}.*" for case in wanted
        )
        taken = list(patterns)[: fitting(list(patterns))]
        return [*arguments.common, _FILTER + ":".join(taken)], wanted[: sum(map(patterns.__getitem__, taken))]

    def runs_disabled(self, arguments: Arguments) -> bool:
        return _DISABLED_TOO in arguments.common

    def reporting(self, report: str) -> list[str]:
        return ["--gtest_color=no", f"--gtest_output=json:{report}"]

    def reader(self, cases: Sequence[Case]) -> Reader:
        return _Reader(cases)

    def is_silenced(self, output: str) -> bool:
        return f"{_BANNER} Running" not in output

    def failures_outside(self, text: str) -> list[Assertion]:
        leaks = (Assertion(message, file, int(line)) for file, line, message in _LEAKED_MOCK.findall(text))
        return [*(assertions_in(text) if ": Failure\n" in text else ()), *leaks]

    def read_report(self, report: str, cases: Sequence[Case]) -> Iterator[Verdict]:
        reported = dict(_reported(report))
        for case in cases:
            if (said := reported.get(case.name)) and said.get("status") == "RUN":
                texts = (str(failure.get("failure", "")) for failure in said.get("failures", ()))
                found = [one for text in texts for one in assertions_in(text.replace("\n", ": Failure\n", 1))]
                is_skipped = said.get("result") == "SKIPPED"
                yield Verdict(
                    case, "failed" if found else "skipped" if is_skipped else "passed", tuple(found)
                )


class _Reader(Reader):
    def _read_line(self, line: str) -> Verdict | None:
        if self.current is None:
            if not ((begun := _RUN.search(line)) and self._begin(begun[1])):
                self._keep(line)
        elif (ended := _END.search(line)) and ended[2] == self.current.name:
            self._keep(line[: ended.start()])
            return self._end(_OUTCOMES[ended[1]], int(ended[3]) if ended[3] else None)
        else:
            self._keep(line)
        return None

    def _verdict(self, case: Case, outcome: str | None, text: str) -> Verdict:
        first = _PLACE.search(text)
        return Verdict(case, None, tuple(assertions_in(text)), text[: first.start()] if first else text)


def assertions_in(text: str) -> list[Assertion]:
    """Returns each failure in GoogleTest's output, with all that was printed until the next one."""
    parts = _PLACE.split(text)[1:]
    return [
        Assertion(
            re.split(r"^\[[ A-Z=-]{10}\]", said, flags=re.MULTILINE)[0].strip(), file, int(line or 0) or None
        )
        for file, line, said in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def _suite_of(case: Case) -> str:
    return case.name.partition(".")[0]


def _unescaped(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\u00", "")).decode(errors="replace")


def _reported(report: str) -> list[tuple[str, dict[str, Any]]]:
    try:
        # It escapes each byte of a character by itself.
        report = re.sub(r"(?:\\u00[89A-F][0-9A-F])+", _unescaped, report)
        suites = json.loads(report, strict=False)["testsuites"]
        return [(f"{suite['name']}.{case['name']}", case) for suite in suites for case in suite["testsuite"]]
    except (ValueError, KeyError, TypeError):
        return []
