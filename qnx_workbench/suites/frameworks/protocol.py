"""What a test framework must provide. To add one, subclass `Framework` and list it in `table.FRAMEWORKS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

MAX_SELECTION_CHARACTERS = 24_000
"""Keeps a command well below the 60 kB that QNX 7 takes for arguments and environment."""
MAX_CASE_CHARACTERS = 256 * 1024


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    """A case as its program lists it. Two may have the same name."""

    name: str
    file: str | None = None
    line: int | None = None
    is_disabled: bool = False


@dataclass(frozen=True, slots=True)
class Assertion:
    """A failed check, or the reason for a skip."""

    message: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a case has said. `outcome` is None while it has not ended."""

    case: Case
    outcome: Literal["passed", "failed", "skipped"] | None
    assertions: tuple[Assertion, ...] = ()
    output: str = ""
    duration_ms: int | None = None


@dataclass(frozen=True)
class Arguments:
    """A declared command's arguments, without those that only choose how results are reported."""

    common: tuple[str, ...]
    selection: tuple[str, ...] = ()
    """The words that choose cases."""
    only: str | None = None
    """The case that `selection` names, if it is just one name."""


@dataclass
class Reader(ABC):
    """Follows a program's output as it arrives. The case that has begun and not ended is `current`."""

    cases: Sequence[Case]
    current: Case | None = None
    text: str = ""
    """The end of what was printed since `current` began, or else since the last case ended."""
    between: str = ""
    """The end of what was printed outside every case."""
    _unread: str = ""
    _waiting: dict[str, list[Case]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for case in self.cases:
            self._waiting.setdefault(case.name.strip(), []).append(case)

    def feed(self, text: str) -> list[Verdict]:
        """Returns the verdicts of the cases that end in `text`."""
        *lines, rest = (self._unread + text).split("\n")
        self._unread = rest[-MAX_CASE_CHARACTERS:]
        return [verdict for line in lines if (verdict := self._read_line(line.removesuffix("\r")))]

    def unfinished(self) -> Verdict | None:
        return self._verdict(self.current, None, self.text + self._unread) if self.current else None

    def _begin(self, name: str, line: int | None = None) -> bool:
        """Begins the next case of that name, if it is one of ours. `line` tells namesakes apart."""
        waiting = self._waiting.get(name.strip(), [])
        if not (
            case := next((case for case in waiting if None in (line, case.line) or case.line == line), None)
        ):
            return False
        waiting.remove(case)
        self.between = (self.between + self.text)[-MAX_CASE_CHARACTERS:]
        self.current, self.text = case, ""
        return True

    def _keep(self, line: str) -> None:
        self.text += f"{line}\n"
        if len(self.text) > 2 * MAX_CASE_CHARACTERS:
            self.text = self.text[:MAX_CASE_CHARACTERS] + "\n" + self.text[-MAX_CASE_CHARACTERS // 2 :]

    def _end(self, outcome: Literal["passed", "failed", "skipped"], duration_ms: int | None) -> Verdict:
        assert self.current
        case, text, self.current, self.text = self.current, self.text, None, ""
        if outcome == "passed":
            return Verdict(case, outcome, duration_ms=duration_ms)
        said = self._verdict(case, outcome, text)
        return Verdict(case, outcome, said.assertions, said.output, duration_ms)

    @abstractmethod
    def _read_line(self, line: str) -> Verdict | None: ...

    @abstractmethod
    def _verdict(self, case: Case, outcome: str | None, text: str) -> Verdict:
        """Splits a case's text into its assertions and its own output."""


class Framework(ABC):
    marks: tuple[bytes, ...]
    """Texts of which a program that is linked with it holds at least one."""
    ran_nothing: re.Pattern[str]
    """What its usual report says when no case was selected."""
    begins: re.Pattern[str] | None = None
    ends: re.Pattern[str] | None = None
    """Its usual report's first and last lines. The first without the last shows an early end."""
    tags: re.Pattern[str] | None = None
    """The filters that only the program can apply, as it does when they are its argument."""
    has_report = False
    """Whether `reporting` also has it write a file, when it finishes."""
    crashes_in_exit = False
    """Whether `reporting` can turn a case's exit() into a crash. It leaves std::cout with a freed buffer."""

    @abstractmethod
    def understand(self, args: Sequence[str]) -> Arguments | None:
        """Returns None for a command that does something other than to run each chosen case once."""

    @abstractmethod
    def listing(self, arguments: Arguments, report: str) -> list[str]:
        """Returns the arguments that list the chosen cases. The program may write to the file `report`."""

    @abstractmethod
    def read_listing(self, output: str, status: int, report: str) -> list[Case] | None:
        """Returns None if the output is no listing, as from a main() that ignores its arguments."""

    @abstractmethod
    def select(
        self, arguments: Arguments, wanted: Sequence[Case], listed: Sequence[Case]
    ) -> tuple[list[str], Sequence[Case]]:
        """Returns the arguments that run as many of the first `wanted` as one command can, and those."""

    @abstractmethod
    def reader(self, cases: Sequence[Case]) -> Reader: ...

    def runs_disabled(self, arguments: Arguments) -> bool:
        return False

    def reporting(self, report: str) -> list[str]:
        """Returns the arguments that make the output one that `reader` can follow."""
        return []

    def is_silenced(self, output: str) -> bool:
        """Returns whether the program's main() has turned off the output that `reader` follows."""
        return False

    def read_report(self, report: str, cases: Sequence[Case]) -> Iterator[Verdict]:
        return iter(())

    def failures_outside(self, text: str) -> list[Assertion]:
        """Returns the failures among what was printed outside every case."""
        return []


def fitting(names: Sequence[str]) -> int:
    """Returns how many of the first names fit in one argument, which is at least one."""
    room = MAX_SELECTION_CHARACTERS
    for count, name in enumerate(names):
        if (room := room - len(name.encode(errors="replace")) - 1) < 0:
            return max(count, 1)
    return len(names)
