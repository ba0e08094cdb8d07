"""Reads and checks whole scenarios."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qnx_workbench.faults.grammar import LineReader, Mistake, encode
from qnx_workbench.faults.rules import CERTAIN, Rule
from qnx_workbench.host.text_files import open_text
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import ScenarioProblem
from qnx_workbench.model.wire import to_wire

MAX_SCENARIO_BYTES = 64 * 1024
MAX_RULES = 256
MAX_PROBLEMS = 50


@dataclass(frozen=True, slots=True)
class ScenarioCheck:
    seed: int
    rules: tuple[Rule, ...]
    problems: tuple[ScenarioProblem, ...]

    @property
    def errors(self) -> tuple[ScenarioProblem, ...]:
        return tuple(problem for problem in self.problems if problem.severity == "error")


def read_scenario(path: Path) -> str:
    """Returns a file's text with LF between its lines, or enough of it to show that it is too long."""
    try:
        with open_text(path, only_start=True) as file:
            return file.read(MAX_SCENARIO_BYTES + 1)
    except OSError as error:
        message = f"Cannot read the scenario {path}: {error.strerror}."
        raise WorkbenchError("file_not_found", message, "Name a scenario file, or give rules.") from error


def check_scenario(text: str, *, enoent_passes: bool | None = None) -> ScenarioCheck:
    """Parses a scenario and lists its problems.

    `enoent_passes` says whether ENOENT sends a client on to the driver; it is None with no target.
    """
    if len(encode(text)) > MAX_SCENARIO_BYTES:
        too_long = Mistake(1, f"a scenario holds at most {MAX_SCENARIO_BYTES} bytes", "Split it.")
        return ScenarioCheck(0, (), (_problem(1, too_long),))
    seed: int | None = None
    rules: list[Rule] = []
    problems: list[ScenarioProblem] = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        try:
            reader = LineReader(line.removesuffix("\r"))
            if reader.word == "seed" and seed is not None:
                raise reader.mistake("the seed is given twice", "Keep one.")
            if reader.word == "on" and len(rules) == MAX_RULES:
                raise reader.mistake(f"a scenario holds at most {MAX_RULES} rules", "Use every= or after=.")
            if reader.word == "seed":
                seed = reader.read_seed()
            elif reader.word:
                rule = reader.read_rule(number)
                problems += _check_effect(rule, rules, enoent_passes)
                rules.append(rule)
        except Mistake as mistake:
            problems.append(_problem(number, mistake))
    # Warnings must not crowd out the errors.
    kept = sorted(problems, key=lambda problem: problem.severity)[:MAX_PROBLEMS]
    return ScenarioCheck(seed or 0, tuple(rules), tuple(sorted(kept, key=lambda problem: problem.line)))


def require_valid(text: str, source: str, *, enoent_passes: bool | None = None) -> ScenarioCheck:
    check = check_scenario(text, enoent_passes=enoent_passes)
    if errors := check.errors:
        first = errors[0]
        message = f"{source}, line {first.line}, column {first.column}: {first.message}."
        details = {"line": first.line, "column": first.column, "problems": to_wire(errors)}
        raise WorkbenchError("invalid_scenario", message, first.suggestion, details=details)
    return check


def _check_effect(rule: Rule, earlier: list[Rule], enoent_passes: bool | None) -> list[ScenarioProblem]:
    problems = []
    if dead := _why_dead(rule, earlier):
        never = Mistake(rule.column, f"this rule can never act: {dead[0]}", dead[1])
        problems.append(_problem(rule.line, never, "warning"))
    if rule.argument == "ENOENT" and rule.acts_on & {"open", "stat"} and enoent_passes is not False:
        passes = Mistake(rule.column, "on QNX, ENOENT sends the client on to the driver", "Use ENXIO.")
        problems.append(_problem(rule.line, passes, "error" if enoent_passes else "warning"))
    return problems


def _why_dead(rule: Rule, earlier: list[Rule]) -> tuple[str, str] | None:
    """Returns why `rule` can never act and what to do about it, or None if it may act."""
    conditions = rule.conditions
    if conditions.get("chance") == 0:
        return "its chance is 0", "Raise the chance, or remove the rule."
    if "nth" in conditions and not _is_due(rule, conditions["nth"]):
        return "nth contradicts after or every", "Use nth alone."
    winners = [
        next((first for first in earlier if _always_wins(first, rule, op)), None) for op in rule.acts_on
    ]
    if all(winners):
        line = min(winner.line for winner in winners if winner)
        return f"line {line} acts first on all its requests", f"Move it above line {line}."
    return None


def _is_due(rule: Rule, position: int) -> bool:
    given = rule.conditions
    return (
        given.get("nth", position) == position
        and position > given.get("after", 0)
        and position % given.get("every", 1) == 0
    )


def _always_wins(first: Rule, later: Rule, op: str) -> bool:
    ahead, behind = first.conditions, later.conditions
    narrower = any(behind.get(key) != ahead[key] for key in ("cmd", "pid") if key in ahead)
    narrower |= "cmd" in ahead and first.command != later.command
    if op not in first.acts_on or narrower or "count" in ahead or ahead.get("chance", CERTAIN) < CERTAIN:
        return False
    if "nth" not in ahead and not ahead.get("after") and ahead.get("every", 1) == 1:
        return True
    # Positions can be compared only between rules that count the same requests.
    counts_others = first.selects != later.selects or first.command != later.command
    if counts_others or any(behind.get(key) != ahead.get(key) for key in ("cmd", "pid")):
        return False
    if "nth" in behind:
        return _is_due(first, behind["nth"])
    every = behind.get("every", 1)
    first_due = (behind.get("after", 0) // every + 1) * every
    return "nth" not in ahead and every % ahead.get("every", 1) == 0 and _is_due(first, first_due)


def _problem(line: int, mistake: Mistake, severity: Literal["error", "warning"] = "error") -> ScenarioProblem:
    return ScenarioProblem(
        line=line,
        column=mistake.column,
        severity=severity,
        message=mistake.message,
        suggestion=mistake.suggestion,
    )
