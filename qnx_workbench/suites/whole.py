"""Judges a test as a whole, by the rules of its own runner: its status, its output, and what it expects."""

import re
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
    output = f"{stdout}\n{stderr}" if stderr else stdout
    if status == test.skip_status or _first_match(test.skip_patterns, output):
        return Judgement("skipped")
    if status == HARD_ERROR and test.runner != "ctest" and test.expects_failure:
        return Judgement("failed", f"It exited with status {status}, which means that its set-up failed.")
    judged = _by_rules(test, status, stdout, output)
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


def _by_rules(test: DeclaredTest, status: int, stdout: str, output: str) -> Judgement:
    if found := _first_match(test.fail_patterns, output):
        return Judgement("failed", f"It printed {found[0][:200]!r}, which FAIL_REGULAR_EXPRESSION forbids.")
    if test.pass_patterns:
        if _first_match(test.pass_patterns, output):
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
    tests, plan = list(_TAP_TEST.finditer(output)), _TAP_PLAN.search(output)
    wrong = [found[0] for found in tests if bool(found[1]) != ((found[3] or "").lower() == "todo")]
    wrong += re.findall(r"^Bail out!.*", output, re.MULTILINE)
    if wrong:
        return Judgement("failed", "\n".join(wrong[:10]))
    if plan and int(plan[1]) != len(tests):
        return Judgement("failed", f"It planned {plan[1]} checks, and reported {len(tests)}.")
    return Judgement("skipped" if all((found[3] or "").lower() == "skip" for found in tests) else "passed")


def _first_match(patterns: tuple[str, ...], output: str) -> re.Match[str] | None:
    return next(
        filter(None, (re.search(_from_cmake(pattern), output, re.DOTALL) for pattern in patterns)), None
    )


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
