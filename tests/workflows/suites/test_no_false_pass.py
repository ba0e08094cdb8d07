"""What must never count as a pass, and how work goes on when a target does not."""

import asyncio
import json

import pytest

from qnx_workbench.session.results.fitting import AnsweredCall, fit
from qnx_workbench.session.results.forms import BRIEF_BUDGET
from tests.support.fixtures.suites import counts, failures_of
from tests.support.programs import write_program
from tests.support.waiting import is_alive, until


async def test_no_tests_and_no_match_are_errors(agent, workspace, cases):
    (workspace / "old.xml").write_text("<testsuites/>")
    error = (await agent("run_tests", target="local", binary=cases, filter="Smaple.*", junit="old.xml"))[
        "error"
    ]
    assert (error["code"], "Smaple.* matches none" in error["message"]) == ("no_tests", True)
    assert "Sample.passes" in error["hint"] or "Odd." in error["hint"]
    assert not (workspace / "old.xml").exists()

    (workspace / "empty").mkdir()
    (workspace / "empty/main.c").write_text("int main(void) { return 0; }")
    (workspace / "empty/CMakeLists.txt").write_text(
        "project(p C)\nenable_testing()\nadd_executable(app main.c)\n"
    )
    error = (await agent("run_tests", target="local", source="empty"))["error"]
    assert (error["code"], "among app" in error["hint"]) == ("no_tests", True)
    assert (await agent("run_tests", target="local", source="empty", program="app"))["counts"] == counts(
        passed=1
    )
    assert (await agent("run_tests", target="local", source="empty", failed_only=True))["error"][
        "code"
    ] == "no_tests"

    declared = await agent("run_tests", target="local", binary=cases, args=["--gtest_filter=None.*"])
    assert (declared["outcome"], declared["failures"][0]["reason"]) == ("incomplete", "no_cases")
    skipped = await agent("run_tests", target="local", binary=cases, filter="Sample.skips")
    assert (skipped["outcome"], skipped["counts"]) == ("incomplete", counts(skipped=1))


async def test_output_that_misleads_or_floods(agent, cases, workbench):
    result = await agent("run_tests", target="local", binary=cases, filter="Odd.*")
    assert result["counts"] == counts(passed=3, skipped=1, failed=1)
    (failure,) = result["failures"]
    assert (failure["name"], 'description "thrown"' in failure["message"]) == ("Odd.other", True)
    assert failure["file"].endswith("cases.cpp")
    # A death test's child is no crash, and a process that passed is not kept.
    state = workbench.timeline.state
    assert (state.crashes, list(state.runs)) == ({}, [failure["run_id"]])


async def test_cases_whose_marks_are_missing(agent, cases):
    brief = await agent(
        "run_tests", target="local", binary=cases, filter="Sample.*s-*hangs", env={"GTEST_BRIEF": "1"}
    )
    assert brief["counts"] == counts(passed=1, skipped=1, failed=2, crashed=1, not_run=1)
    closed = await agent("run_tests", target="local", binary=cases, filter="Closing.*")
    assert (closed["counts"], list(failures_of(closed))) == (
        counts(passed=1, crashed=1),
        ["Closing.then_aborts"],
    )


async def test_a_makefiles_tests_are_made_afresh_and_not_run_on_the_host(agent, workspace):
    (project := workspace / "é x").mkdir()
    rules = "CFLAGS = -g\nall: app\napp: app.o sum.o\nsums: sums.o sum.o\ncheck: sums\n\ttouch ran; ./sums\n"
    (project / "Makefile").write_text(rules.replace("sums", "test_sum"))
    (project / "app.c").write_text("int main(void) { return 0; }")
    (project / "sum.c").write_text("int sum(void) { return 3; }")
    check = 'sum() != 3 && __builtin_printf("so far...%s:%d: failed", __FILE__, __LINE__)'
    (project / "test_sum.c").write_text(f"int sum(void);\nint main(void) {{ return {check}; }}")
    assert (await agent("run_tests", target="local", source="é x"))["counts"] == counts(passed=1)
    (project / "sum.c").write_text("int sum(void) { return 4; }")
    result = await agent("run_tests", target="local", source="é x")
    assert failures_of(result) == {"test_sum": ("failed", "é x/test_sum.c", 2)}
    assert not (project / "ran").exists()


async def test_a_failure_outside_every_case(agent, cases):
    result = await agent("run_tests", target="local", binary=cases, filter="Broken")
    assert result["outcome"] == "failed"
    assert result["failures"][0]["name"] == "cases"
    assert result["failures"][0]["message"].startswith("Failed\nno bus")


async def test_a_sanitizer_fails_a_test_that_would_exit_with_0(agent, workspace):
    source = write_program(workspace, "volatile int most = 2147483647;\nmost += 1;\nreturn 0;", "test_sum")
    result = await agent("run_tests", target="local", source=source, build={"variant": "ubsan"})
    (failure,) = result["failures"]
    assert (failure["outcome"], failure["file"]) == ("failed", source)
    assert "overflow" in failure["message"]
    assert "most += 1" in (workspace / source).read_text().splitlines()[failure["line"] - 1]


async def test_repeat_keeps_the_first_failure(agent, cases):
    result = await agent(
        "run_tests", target="local", binary=cases, filter=["Flaky.*", "Sample.passes"], repeat=9
    )
    (flaky,) = result["failures"]
    assert (flaky["runs"], flaky["failed_runs"], result["counts"]) == (9, 3, counts(passed=1, failed=1))
    assert flaky["message"].endswith("in run 3")
    assert "is flaky: in 3 of 9 runs" in result["summary"]
    assert "in run 3" in (await agent("run_poll", target="local", run_id=flaky["run_id"]))["stdout"]


async def test_a_brief_result_of_a_thousand_cases_is_small(agent, cases, workspace):
    result = await agent("run_tests", target="local", binary=cases, filter="Thousand/*")
    assert result["counts"] == counts(passed=1000, failed=1)
    call = AnsweredCall(call_for=lambda *_: "", brief=True, workspace=str(workspace))
    brief = fit(result, BRIEF_BUDGET, call).result
    assert len(json.dumps(brief).encode()) <= 2000
    assert "500" in brief["failures"][0]["message"]


async def test_a_report_replaces_no_other_file(agent, cases, workspace):
    (workspace / "main.c").write_text("int main;")
    assert (await agent("run_tests", target="local", binary=cases, junit="main.c"))["error"][
        "code"
    ] == "file_exists"
    assert (workspace / "main.c").read_text() == "int main;"


@pytest.fixture
def gated(agent, cases, tmp_path):
    """Starts eight cases that wait for a file. Gives the call, and the pids of the processes at the gate."""
    gate = tmp_path / "gate"

    async def start(target, processes, **arguments):
        def pids():
            return [int(path.suffix[1:]) for path in tmp_path.glob("gate.*")]

        arguments |= {"binary": cases, "env": {"GATE": str(gate)}, "filter": ["Eight/*", "Sample.fails"]}
        call = asyncio.ensure_future(agent("run_tests", target=target, **arguments))
        await until(lambda: len(pids()) == processes or call.done())
        return call, pids()

    start.open = gate.touch
    return start


async def test_a_lost_link_is_no_failure_and_no_pass(agent, gated, sshd, ssh_target, cases, tmp_path):
    call, (pid,) = await gated(ssh_target, 1)
    sshd.cut()
    result = await call
    assert result["counts"] == counts(failed=1, not_run=8)
    assert {case["reason"] for case in result["failures"][1:]} == {"link_lost"}
    assert "The link was lost before 8 cases had a verdict." in result["summary"]
    await until(lambda: not is_alive(pid))
    gated.open()
    rest = await agent(
        "run_tests", target=ssh_target, binary=cases, failed_only=True, env={"GATE": str(tmp_path / "gate")}
    )
    assert rest["counts"] == counts(failed=1, passed=8)


async def test_a_target_that_drops_out_hands_on_its_cases(gated, sshd_factory, register_sshd):
    servers = {name: sshd_factory() for name in ("one", "two", "down")}
    for name, server in servers.items():
        register_sshd(server, name)
    servers["down"].stop()
    call, _ = await gated("one", 2, also_on=["two", "down"])
    servers["one"].cut()
    gated.open()
    result = await call
    assert (result["counts"], list(failures_of(result))) == (counts(passed=8, failed=1), ["Sample.fails"])
    assert "one dropped out" in result["summary"]
    assert "down took no part" in result["summary"]


async def test_cancelling_ends_the_tests(gated, workbench):
    call, (pid,) = await gated("local", 1)
    workbench.dispatcher.cancel_where(lambda record: record.tool == "run_tests", "Stop.")
    assert (await call)["error"]["code"] == "cancelled"
    assert not is_alive(pid)
    (suite,) = workbench.timeline.state.suites.values()
    assert suite.phase == "stopped"


async def test_each_target_has_its_own_level(agent, workbench, cases, ssh_target):
    workbench.gate.set_level(ssh_target, "read")
    refused = await agent("run_tests", target="local", binary=cases, also_on=[ssh_target])
    assert refused["error"]["code"] == "target_not_allowed"
