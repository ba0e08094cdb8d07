"""Judges a test as a whole, by the rules of its own runner: its status, its output, and what it expects."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from qnx_workbench.model.builds import DeclaredTest
from qnx_workbench.model.results.suites import CaseOutcome, NoVerdict
from qnx_workbench.suites.frameworks.protocol import Framework

HARD_ERROR = 99
"""The status with which a test of Meson or Automake fails even if it is expected to."""

_TAP_TEST = re.compile(r"^(not )?ok\b(.*?)(?:(?<!\\)#\s*((?i:skip|todo))\S*.*)?$", re.MULTILINE)
_TAP_PLAN = re.compile(r"^1\.\.(\d+)(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Judgement:
    outcome: CaseOutcome
    message: str | None = None
    reason: NoVerdict | None = None


def judge(
    test: DeclaredTest, framework: Framework | None, status: int, stdout: str, stderr: str, *, is_cut: bool
) -> Judgement:
    """Judges a test that exited with `status`. `is_cut` means that the middle of its output is missing."""
    # A runner reads both streams from one pipe, and which came first is not known here.
    outputs = {stdout + stderr, stderr + stdout}
    output, broken = f"{stdout}\n{stderr}", _fault_of_tap(stdout) if test.is_tap else None
    if (status == test.skip_status and not test.is_tap) or _first_match(test.skip_patterns, outputs):
        return Judgement("skipped")
    if status == HARD_ERROR and test.runner != "ctest" and test.expects_failure:
        return Judgement("failed", f"It exited with status {status}, which means that its set-up failed.")
    if broken and not is_cut:
        return Judgement("failed", broken)
    judged = _by_rules(test, status, stdout, outputs)
    if is_cut and (test.fail_patterns or test.pass_patterns or test.is_tap) and not judged.message:
        message = "It printed too much for its output to be checked."
        return Judgement("not_run", message, "output_cut")
    if judged.outcome == "passed" and framework and not test.pass_patterns:
        if framework.ran_nothing.search(output):
            return Judgement("not_run", "Its arguments select none of its cases.", "no_cases")
        begins, ends = framework.begins, framework.ends
        if begins and ends and begins.search(output) and not ends.search(output):
            return Judgement("not_run", "It exited with status 0 before its cases had ended.", "exited")
    if not test.expects_failure or judged.outcome == "skipped":
        return judged
    if judged.outcome == "failed":
        return Judgement("passed")
    return Judgement("failed", "It passed, but it is expected to fail.")


def _by_rules(test: DeclaredTest, status: int, stdout: str, outputs: Collection[str]) -> Judgement:
    if found := _first_match(test.fail_patterns, outputs):
        return Judgement("failed", f"It printed {found[0][:200]!r}, which FAIL_REGULAR_EXPRESSION forbids.")
    if test.pass_patterns:
        if _first_match(test.pass_patterns, outputs):
            return Judgement("passed")
        wanted = " or ".join(map(repr, test.pass_patterns))
        return Judgement(
            "failed", f"It printed nothing that matches {wanted}, and exited with status {status}."
        )
    if (
        test.is_tap
        and (judged := _by_tap(stdout)).outcome != "passed"
        and not (status and not judged.message)
    ):
        return judged
    if status != test.pass_status:
        return Judgement("failed", f"It exited with status {status}.")
    return Judgement("passed")


def _by_tap(output: str) -> Judgement:
    tests = list(_TAP_TEST.finditer(output))
    if wrong := [found[0] for found in tests if bool(found[1]) != ((found[3] or "").lower() == "todo")]:
        return Judgement("failed", "\n".join(wrong[:10]))
    return Judgement("skipped" if all((found[3] or "").lower() == "skip" for found in tests) else "passed")


def _fault_of_tap(output: str) -> str | None:
    """Says how a report breaks the protocol, which fails a test even if that is expected to fail."""
    tests, plans = _TAP_TEST.findall(output), _TAP_PLAN.findall(output)
    numbers = [
        int(found[0]) if (found := re.match(r" +\d+", said)) else at
        for at, (_, said, _) in enumerate(tests, 1)
    ]
    if bailed := re.search(r"^Bail out!.*", output, re.MULTILINE):
        return bailed[0]
    if len(plans) > 1:
        return "It printed more than one plan."
    if plans and int(plans[0][0]) != len(tests):
        return f"It planned {plans[0][0]} checks, and reported {len(tests)}."
    return None if sorted(numbers) == list(range(1, len(tests) + 1)) else "Its checks are numbered wrongly."


def _first_match(patterns: tuple[str, ...], outputs: Collection[str]) -> re.Match[str] | None:
    found = (re.search(_from_cmake(pattern), output, re.DOTALL) for pattern in patterns for output in outputs)
    return next(filter(None, found), None)


def _from_cmake(pattern: str) -> str:
    """Translates CMake's expression, in which a backslash only quotes, and braces are plain characters."""

    def translate(found: re.Match[str]) -> str:
        if found[1] is not None:
            return "[" + re.sub(r"[\\\[\]&~|]", r"\\\g<0>", found[1]) + "]"
        return r"\Z" if found[0] == "$" else re.escape(found[0][-1])

    translated = re.sub(r"\[(\^?\]?[^\]]*)\]|\\.|[{}$]", translate, pattern, flags=re.DOTALL)
    try:
        return re.compile(translated).pattern
    except re.error:
        return re.escape(pattern)
