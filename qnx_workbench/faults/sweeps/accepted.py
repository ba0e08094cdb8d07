"""Reads and extends the file of verdicts that are known and fine, so that a sweep fails only on new ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.faults.rules import Rule
from qnx_workbench.faults.scenario import check_scenario
from qnx_workbench.host.text_files import open_text
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.sweeps import FAILURES, Trial, Verdict

VERSION = 1
MAX_CHARACTERS = 512 * 1024
_EXAMPLE = "hung in read_temperature: on read nth=1 do delay 60000"
_HEAD = f"# The bugs that a fault sweep may find without failing. Say why beside each.\nversion {VERSION}\n"
# A heading, as the command prints it, serves too.
_VERDICTS = {word.lower(): verdict for verdict, heading in FAILURES.items() for word in (verdict, heading)}
_LINE = re.compile(
    rf"({'|'.join(_VERDICTS)})(?:\s+in\s+(.+?))?(?:\s+at\s+(.+?))?:?\s+(?-i:(on\s.*))", re.IGNORECASE
)


@dataclass(frozen=True)
class Acceptance:
    line: int
    verdict: Verdict
    subject: str | None
    path: str | None
    rule: Rule

    def covers(self, verdict: Verdict, subject: str | None, path: str, rule: Rule) -> bool:
        is_same_place = self.subject in (None, subject) and self.path in (None, path)
        return verdict == self.verdict and is_same_place and _fault_of(rule) == _fault_of(self.rule)


def _fault_of(rule: Rule) -> tuple[object, ...]:
    """Leaves out an action's number, which follows from the data and may differ between sweeps."""
    error = rule.argument if rule.action == "errno" else None
    return rule.op, dict(rule.conditions), rule.command, rule.action, error, rule.service


def accepting_line(trial: Trial, subject: str | None) -> str:
    places = (f" {word} {name}" for word, name in (("in", subject), ("at", trial.path)) if name)
    return f"{trial.verdict}{''.join(places)}: {trial.scenario}"


def read_accepted(path: Path) -> tuple[Acceptance, ...]:
    try:
        with open_text(path, only_start=True) as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        hint = "Create it, empty, or with `qnx-workbench faults sweep --accepted FILE --accept`."
        raise WorkbenchError("file_not_found", f"Cannot read {path}: {error.strerror}.", hint) from error
    if len(text) > MAX_CHARACTERS:
        raise invalid_argument("accepted", f"{path.name} is over 512 KiB", "Name a file of verdicts.")
    lines = ((number, line.replace("\xa0", " ").strip()) for number, line in enumerate(text.split("\n"), 1))
    found = (_read_line(path, number, line) for number, line in lines if line and not line.startswith("#"))
    return tuple(filter(None, found))


def _read_line(path: Path, number: int, line: str) -> Acceptance | None:
    place = f"{path.name}, line {number}"
    if version := re.fullmatch(r"version\s+(\d{1,9})\s*(#.*)?", line):
        if int(version[1]) != VERSION:
            raise invalid_argument(
                "accepted", f"{place}: its version is not {VERSION}", "Upgrade to read it."
            )
        return None
    if not (parts := _LINE.fullmatch(line)):
        hint = f"Copy a failure's `accept`. A line reads: {_EXAMPLE}"
        raise invalid_argument(
            "accepted", f"{place}: expected one of {', '.join(FAILURES)}, and a rule", hint
        )
    check = check_scenario(parts[4])
    if check.errors:
        raise invalid_argument("accepted", f"{place}: {check.errors[0].message}", check.errors[0].suggestion)
    return Acceptance(number, _VERDICTS[parts[1].lower()], parts[2], parts[3], check.rules[0])


def with_lines(path: Path, lines: Sequence[str]) -> bytes:
    """Returns the file with `lines` at its end, or a new file that has them."""
    before = _HEAD
    if path.exists():
        with open_text(path) as file:
            before = file.read()
    return "\n".join([*filter(None, [before.rstrip("\n")]), *lines, ""]).encode()
