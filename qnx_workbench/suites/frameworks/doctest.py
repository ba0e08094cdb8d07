"""doctest. Its cases are chosen by number, since two may share a name, and `*` in one cannot be escaped."""

import re
from collections.abc import Sequence
from itertools import takewhile

from qnx_workbench.suites.frameworks.protocol import Arguments, Case, Framework, Reader
from qnx_workbench.suites.frameworks.xml_output import CASE_TAG, XmlReader, attributes

_OPTION = re.compile(r"--?(?:dt-)?([\w-]+)(?:=(.*))?", re.DOTALL)
_OF_REPORTING = {"r", "reporters", "o", "out", "d", "duration", "s", "success", "q", "quiet", "m", "minimal"}
_SELECTING = {"tc", "test-case", "tce", "test-case-exclude", "ts", "test-suite", "tse", "test-suite-exclude"}
_SELECTING |= {"sf", "source-file", "sfe", "source-file-exclude"}
_NO_PLAIN_RUN = re.compile(r"list-.*|ltc|lts|lr|c|count|h|help|v|version|nr|no-run|f|first|l|last")
_ONE_NAME = re.compile(r"(?:\\.|[^\\,*?])+")


class Doctest(Framework):
    marks = (b"list-test-cases", b"_ZN7doctest6detail7regTest")
    ran_nothing = re.compile(r"^\[doctest\] test cases: +0 ", re.MULTILINE)
    begins = re.compile(r"^\[doctest\] doctest version", re.MULTILINE)
    ends = re.compile(r"\[doctest\] (Status|unskipped test cases|test suites with)")

    def understand(self, args: Sequence[str]) -> Arguments | None:
        common, selection, only = list[str](), list[str](), None
        for word in filter(None, args):
            name, value = found.groups("") if (found := _OPTION.fullmatch(word)) else ("", "")
            if _NO_PLAIN_RUN.fullmatch(name):
                return None
            if name in ("tc", "test-case") and _ONE_NAME.fullmatch(value):
                only = re.sub(r"\\([,\\])", r"\1", value)
            if name not in _OF_REPORTING:
                (selection if name in _SELECTING else common).append(word)
        return Arguments(tuple(common), tuple(selection), only if len(selection) == 1 else None)

    def listing(self, arguments: Arguments, report: str) -> list[str]:
        words = ["--dt-list-test-cases", "--dt-no-skip", "--dt-reporters=xml"]
        return [*arguments.common, *arguments.selection, *words]

    def read_listing(self, output: str, status: int, report: str) -> list[Case] | None:
        if "<OverallResultsTestCases unskipped=" not in output:
            return None
        listed = [attributes(said) for said, _ in CASE_TAG.findall(output)]
        return [
            Case(
                said["name"],
                said.get("filename"),
                int(said.get("line", 0)) or None,
                said.get("skipped") == "true",
            )
            for said in listed
            if "name" in said
        ]

    def select(
        self, arguments: Arguments, wanted: Sequence[Case], listed: Sequence[Case]
    ) -> tuple[list[str], Sequence[Case]]:
        counted = [case for case in listed if self.runs_disabled(arguments) or not case.is_disabled]
        first = counted.index(wanted[0])
        count = len(
            list(takewhile(lambda pair: pair[0] is pair[1], zip(wanted, counted[first:], strict=False)))
        )
        words = [f"--dt-first={first + 1}", f"--dt-last={first + count}"]
        return [*arguments.common, *arguments.selection, *words], wanted[:count]

    def runs_disabled(self, arguments: Arguments) -> bool:
        return any(
            re.fullmatch(r"--?(dt-)?(ns|no-skip)(=(1|true|on|yes))?", word) for word in arguments.common
        )

    def reporting(self, report: str) -> list[str]:
        return ["--dt-reporters=xml", "--dt-duration"]

    def reader(self, cases: Sequence[Case]) -> Reader:
        return XmlReader(cases)
