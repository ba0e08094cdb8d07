"""Reports that real sanitizers print, read as results."""

import os
import re
import subprocess

import pytest

from qnx_workbench.model.results.runs import DeployedFile, RunRecord
from qnx_workbench.workflows.runs.evidence import read_sanitizer_reports
from tests.support.needs import need

MEMORY = """\
#include <limits.h>
#include <stdlib.h>
#include <string.h>
static void drop(int *fd) { free(fd); }
static void lose(int bytes) { memset(malloc(bytes), 1, bytes); }
#define ADD total = INT_MAX; total += argc;
int main(int argc, char **argv) {
    char name[8];
    int total, *fd = malloc(sizeof *fd);
    switch (argv[1][0]) {
    case 'f': drop(fd);
        return *fd;
    case 'h': return fd[argc - 1];
    case 's': strcpy(name, argv[0]); break;
    case 'd': drop(fd);
        free(fd); break;
    case 'l': lose(100);
        for (int i = 0; i < 50; i++) lose(4000);
        break;
    case 'u': ADD break;
    case 'm':
""" + "ADD\n" * 15 + """drop(fd); return *fd;
    }
    free(fd);
    return 0;
}
"""  # fmt: skip
THREADS = """\
#include <pthread.h>
#include <stdatomic.h>
static long count;
static atomic_int written;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static void *add(void *unused) { count = 1; atomic_store_explicit(&written, 1, memory_order_relaxed); }
#define BOTH(a, b) pthread_mutex_lock(a); pthread_mutex_lock(b); RELEASE(b); RELEASE(a);
#define RELEASE pthread_mutex_unlock
int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, 0, add, 0);
    while (!atomic_load_explicit(&written, memory_order_relaxed));
    count = 2;
    BOTH(&first, &second)
    BOTH(&second, &first)
    return pthread_join(thread, 0);
}
"""
CONTAINER = """\
#include <vector>
struct Table { int operator/(const int &cell) const { return cell; } };
int main() {
    std::vector<int> cells{1};
    int &cell = cells[0];
    cells.resize(1000);
    return Table() / cell;
}
"""
FREED = (
    "heap-use-after-free in main at memory.c:12: a read of 4 bytes, at the start of the 4-byte region; "
    "freed by drop at memory.c:4, allocated by main at memory.c:9."
)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my programs (2)")
    builds = {
        "memory": ("gcc", "memory.c", MEMORY, "-fsanitize=address,signed-integer-overflow"),
        "threads": ("gcc", "threads.c", THREADS, "-fsanitize=thread"),
        "container": ("g++", "container.cpp", CONTAINER, "-fsanitize=address"),
        "plain": ("gcc", "plain.c", "int main(void) { return 0; }", "-O0"),
    }
    for name, (compiler, source, text, option) in builds.items():
        (folder / source).write_text(text)
        subprocess.run([need(compiler), "-w", "-g", option, source, "-o", name], cwd=folder, check=True)
    return folder


def stderr_of(program, *arguments, **variables):
    # ThreadSanitizer cannot start under the widest address randomisation.
    argv = (
        [need("setarch"), "-R", program, *arguments] if program.name == "threads" else [program, *arguments]
    )
    return subprocess.run(argv, env=os.environ | variables, capture_output=True, text=True, timeout=60).stderr


async def read(capabilities, program, stderr, pid=None):
    paths = dict.fromkeys(("original", "snapshot", "remote_path"), str(program))
    record = RunRecord(
        run_id="r-000000000001", target="local", os="linux", arch="x86_64", program=program.name, args=(),
        started_at=0, started_by="agent", deadline_s=1, remote_path=str(program), remote_directory="/run/r-1",
        working_directory="/run/r-1", directory="", pid=pid,
        binary=DeployedFile(name=program.name, sha256="", build_id=None, **paths),
    )  # fmt: skip
    return await read_sanitizer_reports(capabilities.host, record, stderr)


async def reports_of(capabilities, program, *arguments, **variables):
    return await read(capabilities, program, stderr_of(program, *arguments, **variables))


def own_lines(frames):
    return [(frame.function, frame.line) for frame in frames if frame.user_code]


@pytest.mark.parametrize("options", ["", "color=always", "symbolize=0"])
async def test_a_use_after_free_names_all_three_places(capabilities, programs, options):
    (report,) = await reports_of(capabilities, programs / "memory", "f", ASAN_OPTIONS=options)
    assert (report.tool, report.kind, report.summary) == ("AddressSanitizer", "heap-use-after-free", FREED)
    assert report.user_frame.fullname == str(programs / "memory.c") and report.pid
    assert own_lines(report.freed_by) == [("drop", 4), ("main", 11)] and not report.freed_by[0].user_code
    assert own_lines(report.allocated_by) == [("main", 9)]


@pytest.mark.parametrize(
    ("case", "start", "end"),
    [
        ("h", "heap-buffer-overflow in main at memory.c:13", "just past the end of the 4-byte region; alloc"),
        ("s", "stack-buffer-overflow in main at memory.c:14", "outside the local variable 'name'."),
        ("d", "double-free in main at memory.c:16", "freed by drop at memory.c:4"),
    ],
)
async def test_other_memory_errors_lead_with_the_users_line(capabilities, programs, case, start, end):
    (report,) = await reports_of(capabilities, programs / "memory", case)
    assert report.summary.startswith(start) and end in report.summary


async def test_the_users_line_is_found_under_a_containers_frames(capabilities, programs):
    (report,) = await reports_of(capabilities, programs / "container")
    assert report.summary.startswith(
        "heap-use-after-free in Table::operator/(int const&) const at container."
    )
    assert report.summary.endswith("freed by main at container.cpp:6, allocated by main at container.cpp:4.")


async def test_the_largest_leak_is_first(capabilities, programs):
    large, small = await reports_of(capabilities, programs / "memory", "l")
    assert (large.tool, large.kind, large.bytes, small.bytes) == (
        "LeakSanitizer",
        "memory-leak",
        200_000,
        100,
    )
    assert large.summary == (
        "memory-leak of 200,000 bytes in 50 blocks, allocated by lose at memory.c:5, "
        "called from main at memory.c:18; 200,100 bytes leaked in all."
    )


@pytest.mark.parametrize("options", ["print_stacktrace=0", "print_stacktrace=1", "print_summary=1"])
async def test_undefined_behaviour_has_its_line_with_or_without_a_stack(capabilities, programs, options):
    (report,) = await reports_of(capabilities, programs / "memory", "u", UBSAN_OPTIONS=options)
    assert (report.tool, report.kind) == ("UndefinedBehaviorSanitizer", "signed-integer-overflow")
    assert (report.user_frame.fullname, report.user_frame.line) == (str(programs / "memory.c"), 20)
    assert "2147483647 + 2" in report.summary and not report.incomplete


async def test_many_reports_are_bounded_and_the_fatal_one_leads(capabilities, programs):
    reports = await reports_of(capabilities, programs / "memory", "m")
    assert [report.kind for report in reports] == ["heap-use-after-free"] + ["signed-integer-overflow"] * 9
    assert [report.reports_omitted for report in reports] == [None] * 9 + [6]


async def test_repeats_are_counted(capabilities, programs):
    stderr = "".join(stderr_of(programs / "memory", "f") for _ in range(3))
    (report,) = await read(capabilities, programs / "memory", stderr)
    assert report.count == 3


@pytest.mark.parametrize("options", ["", "symbolize=0"])
async def test_a_race_and_a_lock_order_name_both_sides(capabilities, programs, options):
    race, order = await reports_of(capabilities, programs / "threads", TSAN_OPTIONS=options)
    assert race.summary.startswith(
        "data-race in main at threads.c:13: a write of 8 bytes by main thread races with "
        "a write of 8 bytes by thread T1 in add at threads.c:6"
    )
    assert [own_lines(stack.frames) for stack in race.other_stacks] == [[("add", 6)], [("main", 11)]]
    assert order.kind == "lock-order-inversion"
    assert "threads.c:14" in order.summary and "threads.c:15" in order.summary


async def test_a_gap_never_joins_two_reports(capabilities, programs):
    overflow, freed = (stderr_of(programs / "memory", case) for case in "hf")
    stderr = overflow.partition("allocated by")[0] + "[... 9,000 bytes left out ...]\n"
    first, second = await read(capabilities, programs / "memory", stderr + freed[freed.index("freed by") :])
    assert (first.kind, first.freed_by, first.allocated_by) == ("heap-buffer-overflow", None, None)
    assert (second.kind, second.user_frame.line) == ("heap-use-after-free", 12)
    assert first.incomplete and second.incomplete and "cut short" in first.summary


async def test_a_report_may_end_anywhere(capabilities, programs):
    stderr = stderr_of(programs / "memory", "f")
    for end in range(stderr.index(" on address"), stderr.index("SUMMARY"), 37):
        (report,) = await read(capabilities, programs / "memory", stderr[:end])
        assert report.kind == "heap-use-after-free" and report.incomplete


async def test_a_report_that_is_only_quoted_is_left_out(capabilities, programs):
    stderr = stderr_of(programs / "memory", "m")
    assert await read(capabilities, programs / "plain", stderr) == ()
    assert await read(capabilities, programs / "threads", stderr) == ()
    # The same program with the sanitizer preloaded writes its own pid.
    pid = int(re.search(r"==(\d+)==", stderr)[1])
    assert [report.pid for report in await read(capabilities, programs / "plain", stderr, pid)] == [pid]


@pytest.mark.parametrize(
    ("variables", "advice"),
    [({"LD_PRELOAD": "libm.so.6"}, "-static-libasan"), ({"ASAN_OPTIONS": "symbolize=x"}, "its options")],
)
async def test_a_sanitizer_that_cannot_start_is_no_finding(capabilities, programs, variables, advice):
    (report,) = await reports_of(capabilities, programs / "memory", "f", **variables)
    assert report.kind == "sanitizer-failed" and not report.is_finding and advice in report.summary


async def test_leak_checking_under_a_debugger_is_no_finding(capabilities, programs):
    argv = [need("gdb"), "-nx", "-batch", "-ex", "run", "--args", programs / "memory", "l"]
    stderr = subprocess.run(argv, capture_output=True, text=True, timeout=60).stderr
    (report,) = await read(capabilities, programs / "memory", stderr)
    assert (report.tool, report.is_finding) == ("LeakSanitizer", False) and "debugger" in report.summary


async def test_clangs_frames_have_columns_and_a_runtime_inside_the_program(capabilities, programs):
    stderr = """\
==71==ERROR: AddressSanitizer: attempting double-free on 0x7b00 in thread T0:
    #0 0x55d0 in free (/srv/pump+0xc7a16) (BuildId: 8d1c)
    #1 0x55e0 in Valve::shut(int, char const*) /src/pump/valve.cpp:31:5
    #2 0x7f10 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16
    #3 0x7f20 in start_thread nptl/pthread_create.c:442:8
SUMMARY: AddressSanitizer: double-free (/srv/pump+0xc7a16) (BuildId: 8d1c) in free
"""
    (report,) = await read(capabilities, programs / "memory", stderr)
    assert own_lines(report.frames) == [("Valve::shut(int, char const*)", 31)]
    assert report.user_frame.file == "/src/pump/valve.cpp"
