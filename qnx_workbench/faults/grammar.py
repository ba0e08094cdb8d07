"""Reads one line of a scenario. Tests hold this grammar equal to native/shim/scenarios/grammar.c."""

import difflib
import re
from collections.abc import Iterable

from qnx_workbench.faults.rules import (
    ACTIONS,
    CERTAIN,
    COMMANDS,
    CONDITIONS,
    ERRORS,
    OPERATIONS,
    SERVICE_ACTIONS,
    Rule,
)

MAX_LINE_BYTES = 2048
MAX_NUMBER = 2**32 - 1
MAX_DELAY_MS = 3_600_000
EXAMPLE = "on read nth=3 do errno EIO"

_WORD = re.compile(r"[ \t]*([^ \t#]*)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\[nrt0\\"]|\\x[0-9a-fA-F]{2})*)"')
_ESCAPE = re.compile(rb"\\(x..|.)")
_MEANINGS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f]")
_VALUES = {
    "chance": "Write a fraction from 0 to 1 with at most six places, such as chance=0.5.",
    "cmd": "Write a number of 32 bits, such as cmd=0x40040101, or a name such as cmd=TCGETS.",
    "after": "Write a whole number, such as after=2.",
}


class Mistake(Exception):
    def __init__(self, column: int, message: str, suggestion: str) -> None:
        super().__init__(message)
        self.column, self.message, self.suggestion = column, message, suggestion


def encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _whole_number(text: str, least: int, most: int = MAX_NUMBER) -> int | None:
    return int(text) if re.fullmatch("[0-9]+", text) and least <= int(text) <= most else None


def _value_of(condition: str, text: str) -> int | None:
    if condition == "chance":
        found = re.fullmatch(r"([0-9]+)(?:\.([0-9]{1,6}))?", text)
        return _whole_number(found[1] + (found[2] or "").ljust(6, "0"), 0, CERTAIN) if found else None
    if condition == "cmd" and re.fullmatch("0[xX][0-9a-fA-F]+", text):
        text = str(min(int(text, 16), MAX_NUMBER + 1))
    return _whole_number(text, 0 if condition in ("after", "cmd") else 1)


def _unescape(found: re.Match[bytes]) -> bytes:
    escape = found[1]
    return bytes([int(escape[1:], 16)]) if len(escape) > 1 else _MEANINGS.get(escape, escape)


class LineReader:
    """Reads a line word by word, and raises Mistake. `word` is the current one, and empty at the end."""

    def __init__(self, text: str) -> None:
        self._text, self._start, self._end = text, 0, 0
        self._command: str | None = None
        if len(encode(text)) > MAX_LINE_BYTES:
            raise Mistake(1, f"a line holds at most {MAX_LINE_BYTES} bytes", "Shorten it.")
        if control := _CONTROL.search(text):
            advice = r"Write it as \xHH in a string, and end lines with LF or CRLF."
            raise Mistake(control.start() + 1, "a control character", advice)
        self._advance()

    @property
    def word(self) -> str:
        return self._text[self._start : self._end]

    def mistake(self, message: str, suggestion: str) -> Mistake:
        if odd := next((character for character in self.word if not character.isascii()), None):
            suggestion = f"Retype it: it holds U+{ord(odd):04X}, which is not plain ASCII. {suggestion}"
        return Mistake(self._start + 1, message, suggestion)

    def read_seed(self) -> int:
        seed = self._read_number("a whole number", 0, MAX_NUMBER, "seed 7")
        self._read_end()
        return seed

    def read_rule(self, line: int) -> Rule:
        column = self._start + 1
        self._expect(("on", "seed"), "on or seed", f"A rule reads: {EXAMPLE}")
        self._advance()
        self._expect((*OPERATIONS, "any", "ioctl"), "an operation")
        op = "devctl" if self.word == "ioctl" else self.word
        conditions: dict[str, int] = {}
        while self._advance() != "do":
            self._read_condition(op, conditions)
        self._advance()
        self._expect(ACTIONS, "an action")
        action, selected = self.word, "devctl" if "cmd" in conditions else op
        if selected != "any" and selected not in ACTIONS[action]:
            fitting = ", ".join(other for other, ops in ACTIONS.items() if selected in ops)
            raise self.mistake(f"{action} cannot act on {selected}", f"Use one of {fitting}.")
        service = self._advance() if action in SERVICE_ACTIONS else None
        if service == "":
            raise self._unexpected("a service's name", f"For example: {action} sensor")
        argument = self._read_argument(op, action)
        self._read_end()
        return Rule(
            line=line,
            column=column,
            op=op,
            conditions=conditions,
            action=action,
            argument=argument,
            command=self._command,
            service=service,
        )

    def _advance(self) -> str:
        found = _WORD.match(self._text, self._end)
        assert found
        self._start, self._end = found.span(1)
        return self.word

    def _goes_on(self) -> bool:
        found = _WORD.match(self._text, self._end)
        return bool(found and found[1])

    def _unexpected(self, what: str, suggestion: str) -> Mistake:
        found = f"'{self.word[:40]}'" if self.word else "the end of the line"
        return self.mistake(f"expected {what}, not {found}", suggestion)

    def _expect(self, choices: Iterable[str], what: str, advice: str = "", word: str | None = None) -> None:
        word = self.word if word is None else word
        if word not in choices:
            by_lower_case = {choice.lower(): choice for choice in choices}
            close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
            advice = advice or f"Use one of {', '.join(choices)}."
            raise self._unexpected(what, f"Did you mean {by_lower_case[close[0]]}?" if close else advice)

    def _read_condition(self, op: str, conditions: dict[str, int]) -> None:
        name, sign, text = self.word.partition("=")
        if not sign and name in CONDITIONS:
            raise self._unexpected(f"{name}=VALUE", "Write it with no spaces around the sign.")
        if not sign:
            raise self._unexpected("do, or a condition", f"A rule reads: {EXAMPLE}")
        self._expect(CONDITIONS, "a condition", word=name)
        if name in conditions:
            raise self.mistake(f"{name} is given twice", "Keep one, or write two rules.")
        if name == "cmd" and op not in ("devctl", "any"):
            raise self.mistake(f"{op} has no cmd", "Write: on devctl cmd=...")
        if name == "cmd" and text in COMMANDS:
            self._command, text = COMMANDS[text], "0"
        elif name == "cmd" and text[:1].isalpha():
            advice = f"Give its number, or one of {', '.join(sorted(COMMANDS))}."
            self._expect(COMMANDS, "a command's name", advice, word=text)
        value = _value_of(name, text)
        if value is None:
            advice = _VALUES.get(name, f"Write a whole number from 1, such as {name}=3.")
            raise self.mistake(f"{name} cannot be '{text[:40]}'", advice)
        conditions[name] = value

    def _read_number(self, what: str, least: int, most: int, example: str) -> int:
        number = _whole_number(self._advance(), least, most)
        if number is None:
            raise self._unexpected(f"{what} from {least} to {most}", f"For example: {example}")
        return number

    def _read_argument(self, op: str, action: str) -> int | str | bytes | None:
        if action == "delay":
            return self._read_number("milliseconds", 0, MAX_DELAY_MS, "delay 1500")
        if action == "corrupt" and self._goes_on():
            return self._read_number("a byte's place", 1, MAX_NUMBER, "corrupt 3")
        if action == "freeze" and self._goes_on():
            return self._read_number("milliseconds", 1, MAX_DELAY_MS, "freeze sensor 1500")
        if action == "short":
            return self._read_number("a count of bytes", 1, MAX_NUMBER, "short 6; for no bytes, use eof")
        if action == "errno":
            self._advance()
            self._expect(ERRORS, "an error's name", "Use a name such as EIO: numbers differ between systems.")
            if self.word == "ENOSYS" and op in ("open", "any"):
                raise self.mistake("neither system passes ENOSYS from an open to the client", "Use ENXIO.")
            return self.word
        if action == "replace":
            self._advance()
            quoted = _QUOTED.match(self._text, self._start)
            if not quoted:
                advice = r'For example: replace "-40.0\n". The escapes are \n \r \t \0 \\ \" and \xHH.'
                raise self._unexpected("a quoted string", advice)
            self._end = quoted.end()
            return _ESCAPE.sub(_unescape, encode(quoted[1]))
        return None

    def _read_end(self) -> None:
        if self._advance():
            advice = "A rule has one action, and its conditions come before do. Comments start with #."
            raise self._unexpected("the end of the line", advice)
