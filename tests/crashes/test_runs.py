"""Crashes of programs that the workbench builds and runs."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.crashes.cores import read_core
from qnx_workbench.model.events import CrashDetected
from tests.crashes.making import PROGRAMS, build, line_of
from tests.support.needs import need


@pytest.fixture(autouse=True)
def sources(workspace):
    need("gdb")
    for name in ("faults.c", "thrower.cpp"):
        shutil.copy(PROGRAMS / name, workspace)


@pytest.mark.parametrize(
    ("how", "signal", "function", "line", "cause"),
    [
        ("worker", "SIGSEGV", "read_rate", line_of("worker"), "at offset 0x10 (`job->settings` is NULL)"),
        ("abort", "SIGABRT", "give_up", line_of("abort"), "abort() was called"),
        ("assert", "SIGABRT", "check", line_of("assert"), "failed assertion: level < 10"),
        ("recursion", "SIGSEGV", "recurse", None, "stack overflow from recursion in recurse"),
        ("main-recursion", "SIGSEGV", "recurse", None, "stack overflow from recursion in recurse"),
        ("divide", "SIGFPE", "divide", line_of("divide"), "division by zero: `count` is 0"),
        ("handled", "SIGSEGV", "store", line_of("store"), "NULL pointer dereference (`where` is NULL)"),
        ("libc", "SIGSEGV", "measure", line_of("libc"), "called from measure"),
        (
            "throw",
            "SIGABRT",
            "Valve::open",
            line_of("throw", "thrower.cpp"),
            "std::out_of_range: valve opened to 140",
        ),
    ],
)
async def test_one_call_names_the_signal_the_function_and_the_line(agent, how, signal, function, line, cause):
    source = "thrower.cpp" if how == "throw" else "faults.c"
    result = await agent("deploy_and_run", target="local", source=source, args=[how])
    crash, frame = result["crash"], result["crash"]["user_frame"]
    assert (result["outcome"], crash["signal_name"], frame["function"]) == ("crashed", signal, function)
    # An overflow strikes at the first store to the new frame, or at the next call.
    assert frame["line"] in ([line] if line else range(line_of("recursion") - 7, line_of("recursion") - 3))
    assert cause in crash["summary"]
    assert crash["fault_in_user_code"] == (signal != "SIGABRT" and how not in ("libc", "handled"))
    [current] = [line["text"] for line in frame["source"] if line["current"]]
    assert current == (PROGRAMS / source).read_text().splitlines()[frame["line"] - 1]
    checks = ("verified", "pid_match", "executable_match", "build_id_match")
    assert [crash["provenance"][check] for check in checks] == [True] * 4


async def test_get_crash_finds_the_newest_or_a_named_run(agent, events, workspace, ssh_target):
    runs = [
        await agent("deploy_and_run", target=ssh_target, source="faults.c", args=[how])
        for how in ("worker", "worker", "divide", "nothing")
    ]
    (workspace / "faults.c").write_text("edited\n" * 200)
    assert await agent("get_crash", target=ssh_target) == {"ok": True, **runs[2]["crash"]}
    assert runs[1]["crash"]["repeats"] == 1
    for selector in ({"run_id": runs[0]["run_id"]}, {"core_path": runs[0]["core_path"]}):
        report = await agent("get_crash", target=ssh_target, max_frames=1, locals_frames=0, **selector)
        assert (report["pid"], len(report["frames"])) == (runs[0]["pid"], 1)
        assert report["user_frame"]["source"] == runs[0]["crash"]["user_frame"]["source"]
        assert "locals" not in report["user_frame"]
    listed = await agent("get_crash", target=ssh_target, list=True)
    own = [(entry["run_id"], entry["count"]) for entry in listed["cores"] if "run_id" in entry]
    assert own == [(runs[2]["run_id"], 1), (runs[1]["run_id"], 2)]
    announced = [event.id for event in events if isinstance(event, CrashDetected)]
    assert announced == [run["run_id"] for run in runs[:3]]

    survived = await agent("get_crash", target=ssh_target, run_id=runs[3]["run_id"])
    assert survived["error"]["code"] == "core_not_found" and "did not crash" in survived["error"]["message"]
    elsewhere = await agent("get_crash", target="local", run_id=runs[0]["run_id"])
    assert elsewhere["error"]["code"] == "invalid_argument"


async def test_a_kept_core_is_read_while_its_target_is_down(agent, ssh_target, sshd):
    run = await agent("deploy_and_run", target=ssh_target, source="faults.c")
    sshd.cut()
    sshd.stop()
    report = await agent("get_crash", target=ssh_target, expressions=["job->id"])
    assert (report["summary"], report["values"][0]["value"]) == (run["crash"]["summary"], "42")
    assert "not searched" in (await agent("get_crash", target=ssh_target, list=True))["note"]


async def test_two_crashes_of_one_name_at_once(agent, workspace):
    build(workspace)
    calls = (
        agent("deploy_and_run", target="local", binary="faults", args=[how]) for how in ("abort", "divide")
    )
    reports = [run["crash"] for run in await asyncio.gather(*calls)]
    assert [report["user_frame"]["function"] for report in reports] == ["give_up", "divide"]


async def test_a_changed_snapshot_is_refused(agent):
    run = await agent("deploy_and_run", target="local", source="faults.c")
    snapshot = Path(run["crash"]["binary"])
    changed = snapshot.read_bytes() + b"\0"
    snapshot.unlink()
    snapshot.write_bytes(changed)
    result = await agent("get_crash", target="local")
    assert result["error"]["code"] == "core_mismatch" and "frames" not in result


async def test_a_deployed_binary_with_no_build_id_is_refused(agent, events, workspace):
    build(workspace, "faults.c", "-Wl,--build-id=none")
    run = await agent("deploy_and_run", target="local", binary="faults")
    assert run["outcome"] == "crashed" and "crash" not in run
    assert [event.problem.code for event in events if isinstance(event, CrashDetected)] == ["core_mismatch"]
    assert "--build-id" in (await agent("get_crash", target="local"))["error"]["hint"]


async def test_a_program_that_was_on_the_target(agent, workspace, ssh_target, sshd, monkeypatch, crashed):
    monkeypatch.setenv("QNX_MCP_REMOTE_BINARY_ROOTS", str(sshd.directory))
    installed = shutil.copy(build(workspace), sshd.directory / "installed")
    subprocess.run([need("strip"), installed], check=True)
    run = await agent("deploy_and_run", target=ssh_target, remote_binary=str(installed))
    assert (run["crash"]["provenance"]["source"], run["crash"]["binary"]) == (
        "remote_run",
        str(workspace / "faults"),
    )
    shutil.copy(crashed[0], workspace / "other")
    wrong = await agent("get_crash", target=ssh_target, run_id=run["run_id"], binary="other")
    assert wrong["error"]["code"] == "core_mismatch"
    for named in ({}, {"binary": "faults"}):
        report = await agent("get_crash", target=ssh_target, run_id=run["run_id"], **named)
        assert report["user_frame"]["line"] == line_of("worker") and report["provenance"]["verified"]


async def test_with_no_gdb_the_error_has_a_hint_and_the_core_is_kept(agent, workspace, tmp_path):
    build(workspace, "thrower.cpp")
    await agent("deploy_and_run", target="local", source="faults.c", args=["nothing"])
    with pytest.MonkeyPatch.context() as patch:
        which = shutil.which
        patch.setattr(shutil, "which", lambda name, **how: None if "gdb" in name else which(name, **how))
        run = await agent("deploy_and_run", target="local", binary="thrower")
        result = await agent("get_crash", target="local")
    assert run["outcome"] == "crashed" and "Install gdb" in str(run)
    assert result["error"]["code"] == "tool_missing" and "Install gdb" in result["error"]["hint"]
    assert (result["signal_name"], result["pid"]) == ("SIGABRT", run["pid"])
    assert "valve opened to 140" in (await agent("get_crash", target="local"))["summary"]


async def test_threads_past_the_bound_are_counted_and_can_be_named(agent, workspace):
    (workspace / "many.c").write_text(
        "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
        "static pthread_barrier_t all;\n"
        "static void *idle(void *number) { pthread_barrier_wait(&all); pause(); return number; }\n"
        "int main(void) {\n  pthread_t thread;\n  pthread_barrier_init(&all, 0, 71);\n"
        "  for (long i = 0; i < 70; i++) pthread_create(&thread, 0, idle, (void *)i);\n"
        "  pthread_barrier_wait(&all);\n  abort();\n}\n"
    )
    crash = (await agent("deploy_and_run", target="local", source="many.c"))["crash"]
    assert len(crash["threads"]) == 64 and "Of 71 threads" in crash["gdb_warnings"][0]
    tids = {thread.tid for thread in read_core(Path(crash["core_path_local"])).threads}
    left_out = tids - {thread["tid"] for thread in crash["threads"]}
    assert len(left_out) == 7
    last = max(left_out)
    report = await agent("get_crash", target="local", thread=last)
    assert (report["selected_frame"]["function"], report["threads"][-1]["tid"]) == ("idle", last)
