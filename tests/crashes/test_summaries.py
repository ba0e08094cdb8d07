"""Whole runs of programs whose crash invites a wrong cause."""

import json
import re
import shutil

import pytest

from tests.crashes.making import PROGRAMS, build, dump, report_on, says
from tests.support.needs import need
from tests.support.programs import line_with

TOO_EARLY = "before main, in a global's constructor...probably not constructed yet (`channels`"
TOO_LATE = "NULL...was exiting...after main returned...Table::~Table...destroys globals"


@pytest.mark.parametrize(
    ("source", "level", "pattern", "wrong", "phase"),
    [
        ("stack-jump.c", 0, "stack overflow...locals of spectrum, which take 391 KiB", "buffer", None),
        ("map-failed.c", 0, "offset 0x10...MAP_FAILED (`regs` is -1)", "NULL", None),
        ("bad-pointer.c", 0, "`c->scale` is...the number 21.5...probably overwritten", "records", None),
        ("terminate-reason.cpp", 0, "pure virtual call...Port::Port", "std::terminate", None),
        ("misaligned.c", 2, "misaligned...4: `movaps` needs a multiple of 16 (`to` is", "records", None),
        ("before-main.cpp", 0, TOO_EARLY, "division", "before_main"),
        ("before-main.cpp", 2, TOO_EARLY, "division", "before_main"),
        ("after-main.cpp", 0, TOO_LATE, "before", "exit"),
    ],
)  # fmt: skip
async def test_the_summary_gives_the_line_and_the_true_cause(
    agent, workspace, source, level, pattern, wrong, phase
):
    shutil.copy(PROGRAMS / source, workspace)
    result = await agent(
        "deploy_and_run", target="local", source=source, build={"cflags": ["-g", f"-O{level}"]}
    )
    crash = result["crash"]
    line = 6 if source == "stack-jump.c" else line_with(workspace, source, "HERE")
    assert says(result["summary"], f"{source}:{line}...{pattern}"), result["summary"]
    assert wrong not in crash["summary"] and crash.get("phase") == phase


async def test_a_handler_that_aborts_does_not_hide_the_fault(capabilities, workspace):
    binary = build(workspace, "own-handler.c")
    report = await report_on(capabilities, dump(binary, passing="SIGSEGV"), binary, expressions=("m",))
    pattern = (
        "got SIGSEGV in speed at own-handler.c:7...(`m` is NULL). Its signal handler then called abort()"
    )
    assert says(report.summary, pattern), report.summary
    assert (report.signal_name, report.user_frame.line, report.values[0].value) == ("SIGABRT", 7, "0x0")


async def test_a_broken_pipe_has_a_place_and_a_cure(capabilities, workspace):
    binary = build(workspace, "broken-pipe.c")
    report = await report_on(capabilities, dump(binary), binary)
    assert says(report.summary, "SIGPIPE in send...broken-pipe.c:10...whose other end was closed")
    assert says(report.next_step, "SIG_IGN...MSG_NOSIGNAL")


async def test_a_global_of_another_file_is_named_from_inside_its_method(capabilities, workspace):
    (workspace / "early.cpp").write_text(
        "struct Log { Log() : lines(new int) {} int *lines;\n  void add() {\n    ++*lines;\n  } };\n"
        "extern Log events;\nstruct Pump { Pump() {\n  events.add();\n} } pump;\nLog events;\nint main() {}\n"
    )
    binary = build(workspace, "early.cpp")
    report = await report_on(capabilities, dump(binary), binary)
    assert says(report.summary, "early.cpp:3...not constructed yet (`events` is still all zeros)"), (
        report.summary
    )


async def test_a_global_thread_that_was_never_joined_is_named_with_no_frame_of_the_users(
    capabilities, workspace
):
    (workspace / "late.cpp").write_text("#include <thread>\nstd::thread logger([] {});\nint main() {}\n")
    binary = build(workspace, "late.cpp")
    report = await report_on(capabilities, dump(binary), binary)
    assert says(report.summary, "in std::thread::~thread...after main returned...still joinable"), (
        report.summary
    )


async def test_a_library_that_crashes_as_it_is_loaded_does_so_before_main(capabilities, workspace):
    (workspace / "plugin.c").write_text(
        "int *port;\n__attribute__((constructor)) void start(void) { *port = 1; }\n"
    )
    (workspace / "app.c").write_text("extern int *port;\nint main(void) { return *port; }\n")
    library = build(workspace, "plugin.c", "-shared", "-fPIC", output=workspace / "libplugin.so")
    binary = build(workspace, "app.c", library)
    report = await report_on(capabilities, dump(binary), binary)
    assert (report.phase, report.user_frame.function) == ("before_main", "start")
    assert report.summary.endswith("NULL pointer dereference (`port` is NULL)."), report.summary


async def test_a_null_local_before_main_is_not_put_down_to_a_global(capabilities, workspace):
    (workspace / "early.cpp").write_text(
        "struct Totals { int sum; } totals;\nstruct Pump { Pump() { int *rate = nullptr;\n"
        "  totals.sum = *rate;\n} } pump;\nint main() {}\n"
    )
    binary = build(workspace, "early.cpp")
    report = await report_on(capabilities, dump(binary), binary)
    assert report.summary.endswith("in a global's constructor: NULL pointer dereference (`rate` is NULL).")


@pytest.mark.parametrize("system", ["sources", "make", "cmake"])
async def test_the_proposed_sanitizer_build_finds_the_overflow(agent, workspace, system):
    (workspace / "heap.c").write_text(
        "#include <stdlib.h>\nint main(void) {\n  char *name = malloc(24);\n"
        "  for (int at = 0; at < 64; at++) name[at] = -1;\n  return !malloc(4000);\n}\n"
    )
    if system == "make":
        (workspace / "Makefile").write_text("CFLAGS = -g\nheap: heap.o\n")
    if system == "cmake":
        need("cmake")
        project = "cmake_minimum_required(VERSION 3.16)\nproject(heap C)\nadd_executable(heap heap.c)\n"
        (workspace / "CMakeLists.txt").write_text(project)
    run = {"target": "local", "source": "heap.c" if system == "sources" else "."}
    step = (await agent("deploy_and_run", **run))["crash"]["next_step"]
    (proposed,) = map(json.loads, re.findall(r"build=(\{.*?\})", step))
    checked = await agent("deploy_and_run", **run, build=proposed)
    assert "heap-buffer-overflow" in checked["summary"]
    assert "asan" not in checked.get("crash", {}).get("next_step", "")


async def test_a_runtime_outside_the_system_folders_is_not_the_users_code(capabilities, workspace):
    (workspace / "runtime.c").write_text("#include <stdlib.h>\nvoid __cxa_pure_virtual(void) { abort(); }\n")
    (workspace / "app.c").write_text("int main(void) {\n  __cxa_pure_virtual();\n}\n")
    runtime = build(workspace, "runtime.c", "-shared", "-fPIC", output=workspace / "libc++abi.so.1")
    binary = build(workspace, "app.c", runtime)
    report = await report_on(capabilities, dump(binary), binary)
    assert says(report.summary, "in main at app.c:2...pure virtual call"), report.summary


async def test_a_stack_that_is_cut_says_so(capabilities, workspace):
    calls = "".join(f"void f{n}(void) {{ f{n - 1}(); }}\n" for n in range(1, 40))
    (workspace / "chain.c").write_text(f"void f0(void) {{ abort(); }}\n{calls}int main(void) {{ f39(); }}\n")
    binary = build(workspace, "chain.c")
    core = dump(binary)
    cut, whole = (
        await report_on(capabilities, core, binary),
        await report_on(capabilities, core, binary, max_frames=64, frame=0),
    )
    assert cut.threads[0].more_frames and "raise max_frames" in cut.gdb_warnings[0]
    assert (whole.threads[0].more_frames, whole.frames[-1].function) == (None, "main")
    assert ["matched by date" in warning for warning in whole.gdb_warnings] == [True]


async def test_idle_threads_do_not_hide_one_that_differs(capabilities, workspace):
    (workspace / "pool.c").write_text(
        "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\nstatic pthread_barrier_t all;\n"
        "static void *idle(void *unused) { pthread_barrier_wait(&all); return unused; }\n"
        "static void *odd(void *unused) { pthread_barrier_wait(&all); return unused; }\n"
        "int main(void) {\n  pthread_t thread;\n  pthread_attr_t small;\n  pthread_attr_init(&small);\n"
        "  pthread_attr_setstacksize(&small, 1 << 16);\n  pthread_barrier_init(&all, 0, 999);\n"
        "  for (int i = 0; i < 150; i++) pthread_create(&thread, &small, i == 75 ? odd : idle, 0);\n"
        "  while (((volatile unsigned *)&all)[0] < 150) usleep(1000);\n  abort();\n}\n"
    )
    binary = build(workspace, "pool.c")
    report = await report_on(capabilities, dump(binary), binary)
    functions = [frame.function for thread in report.threads for frame in thread.frames if frame.user_code]
    assert (len(report.threads), functions.count("odd"), functions.count("idle")) == (64, 1, 62)
