"""Catch2, versions 2 and 3, which differ in how they list their cases."""

import html
import re
from collections.abc import Sequence

from qnx_workbench.suites.frameworks.protocol import Arguments, Case, Framework, Reader, fitting
from qnx_workbench.suites.frameworks.xml_output import XmlReader, inner

_OF_REPORTING = {"-r", "--reporter", "-o", "--out", "-d", "--durations", "--use-colour", "--colour-mode"}
_OF_REPORTING |= {"-v", "--verbosity", "-D", "--min-duration"}
_WITH_VALUE = {"--order", "--rng-seed", "-w", "--warn", "-x", "--abortx", "-n", "--name"}
_WITH_VALUE |= {f"--benchmark-{name}" for name in ("samples", "resamples", "warmup-time")}
_SWITCHES = {"-a", "--abort", "-e", "--nothrow", "-i", "--invisibles", "--allow-running-no-tests"}
_SWITCHES |= {"--skip-benchmarks", "--benchmark-no-analysis"}
_ONE_NAME = re.compile(r'(?![~*"]|exclude:)(?:\\.|[^\\,\[])+(?<!\*)')
_SPECIAL = re.compile(r'[\\,\[\]]|^[-~"]')
_LISTED = re.compile(r'(?:"(#.*)"|(.*))\t@(.*):(\d+)')


class Catch2(Framework):
    marks = (b"N5Catch",)
    ran_nothing = re.compile(r"^No tests ran", re.MULTILINE)
    ends = re.compile(r"^(All tests passed|test cases:|No tests ran)", re.MULTILINE)
    crashes_in_exit = True
    tags = re.compile(r"(~?\[[^\]]+\],?)+")

    def understand(self, args: Sequence[str]) -> Arguments | None:
        common, selection, words = list[str](), list[str](), iter(filter(None, args))
        for word in words:
            # catch_discover_tests() gives an option and its value as one word.
            option, *value = re.split(r"[ =:]", word, maxsplit=1)
            if option in _OF_REPORTING | _WITH_VALUE:
                given = [option, value[0] if value else next(words, "")]
                common += given if option in _WITH_VALUE else []
            elif word in _SWITCHES:
                common.append(word)
            elif not word.startswith("-"):
                selection.append(word)
            elif word not in ("-s", "--success"):
                return None
        is_one = len(selection) == 1 and _ONE_NAME.fullmatch(selection[0])
        only = re.sub(r"\\(.)", r"\1", selection[0]) if is_one else None
        # Recent versions shuffle, so that one call's failure might not be the next one's.
        order = [] if "--order" in common else ["--order", "decl"]
        return Arguments((*common, *order), tuple(selection), only)

    def listing(self, arguments: Arguments, report: str) -> list[str]:
        return [*arguments.common, *arguments.selection, "--list-tests", "-r", "xml"]

    def read_listing(self, output: str, status: int, report: str) -> list[Case] | None:
        if "<MatchingTests" not in output:
            return None
        return [
            Case(html.unescape(name), "".join(inner("File", rest)), int("".join(inner("Line", rest)) or 0))
            for name, rest in re.findall(r"<Name>(.*?)</Name>(.*?)</TestCase>", output, re.DOTALL)
        ]

    def select(
        self, arguments: Arguments, wanted: Sequence[Case], listed: Sequence[Case]
    ) -> tuple[list[str], Sequence[Case]]:
        if len(wanted) == len(listed):
            return [*arguments.common, *arguments.selection], wanted
        names = [_SPECIAL.sub(r"\\\g<0>", case.name.strip()) for case in wanted]
        count = fitting(names)
        return [*arguments.common, ",".join(names[:count])], wanted[:count]

    def reporting(self, report: str) -> list[str]:
        return ["-r", "xml", "-d", "yes"]

    def reader(self, cases: Sequence[Case]) -> Reader:
        return XmlReader(cases)


class Catch2Version2(Catch2):
    marks = (b"--list-test-names-only",)

    def listing(self, arguments: Arguments, report: str) -> list[str]:
        return [*arguments.common, *arguments.selection, "--list-test-names-only", "-v", "high"]

    def read_listing(self, output: str, status: int, report: str) -> list[Case] | None:
        """Its status is the number of cases, as far as one byte holds that."""
        listed = filter(None, map(_LISTED.fullmatch, output.splitlines()))
        cases = [Case(found[1] or found[2], found[3], int(found[4])) for found in listed]
        is_listing = status in (len(cases) % 256, min(len(cases), 255)) and (cases or not output.strip())
        return cases if is_listing else None
