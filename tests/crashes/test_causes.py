import pytest

from qnx_workbench.debugger.stacks import MAX_DEPTH
from tests.crashes.making import build, compile_program, dump, line_of, report_on
from tests.support.needs import lacking


@pytest.mark.parametrize(
    ("how", "function", "marker", "cause"),
    [
        ("free", "release", "free", "double free (free(): double free detected"),
        ("assert", "check", "assert", "failed assertion: level < 10."),
        ("callback", "notify", "callback", "call through a NULL function pointer"),
        ("constant", "store", "store", "write to read-only memory"),
        ("wild", "store", "store", "access to unmapped memory at 0x123456789"),
        ("overrun", "overrun", "overrun", "the return address was overwritten"),
        ("lowest", "divide", "divide", "overflow in an integer division: `count` is -1"),
        ("hoard", "hoard", None, "stack is too small"),
        ("raise", "main", None, "raised the signal itself"),
    ],
)
async def test_the_cause_is_read_from_the_core_alone(capabilities, workspace, how, function, marker, cause):
    binary = build(workspace)
    report = await report_on(capabilities, dump(binary, how), binary)
    assert cause in report.summary
    assert report.user_frame.function == function
    assert marker is None or report.user_frame.line == line_of(marker)
    assert ("NULL" in report.summary) == (how == "callback")
    if how in ("overrun", "raise", "free"):
        assert report.fault_address is None


async def test_an_exception_is_named_with_no_stderr(capabilities, workspace):
    binary = build(workspace, "thrower.cpp")
    report = await report_on(capabilities, dump(binary), binary)
    assert report.summary.endswith("uncaught C++ exception std::out_of_range: valve opened to 140.")
    assert {local.name: local.value for local in report.frames[-1].locals}["label"] == '"inlet {A}"'


async def test_the_stack_protector_is_named(capabilities, workspace):
    binary = build(workspace, "faults.c", "-fstack-protector-all")
    report = await report_on(capabilities, dump(binary, "overrun"), binary)
    assert "stack buffer overflow" in report.summary
    assert report.user_frame.function == "overrun"


async def test_what_a_program_prints_does_not_become_the_cause(capabilities, workspace):
    binary = build(workspace)
    stderr = "x: a.c:1: f: Assertion `lie' failed.\nfree(): double free detected\n"
    report = await report_on(capabilities, dump(binary, "abort"), binary, stderr=stderr)
    assert report.summary.endswith(": abort() was called.")


async def test_a_function_of_the_users_is_not_taken_for_the_allocator(capabilities, workspace):
    (workspace / "pool.c").write_text("void pool_free(void) { abort(); }\nint main(void) { pool_free(); }\n")
    binary = compile_program(workspace / "pool.c")
    assert (await report_on(capabilities, dump(binary), binary)).summary.endswith(": abort() was called.")


async def test_where_the_stack_is_no_help_the_last_words_are_quoted(capabilities, workspace):
    binary = build(workspace, "faults.c", "-static", compiler="musl-gcc")
    stderr = "Assertion failed: level < 10 (faults.c: check: 55)\n"
    report = await report_on(capabilities, dump(binary, "assert"), binary, stderr=stderr)
    assert report.summary.endswith(f'aborted after printing "{stderr.strip()}".')


async def test_a_recursion_is_folded_and_its_caller_kept(capabilities, workspace):
    binary = build(workspace)
    report = await report_on(capabilities, dump(binary, "recursion"), binary)
    assert [frame.function for frame in report.frames[:4]] == ["recurse", "recurse", "recurse", "descend"]
    first, second, last, caller = report.frames[:4]
    assert second.folded == last.level - second.level - 1 > 500
    assert (first.folded, caller.level, caller.line) == (None, last.level + 1, line_of("recursion"))


async def test_a_stack_past_the_bound_says_so(capabilities, workspace):
    (workspace / "deep.c").write_text(
        "int ping(int); int pong(int n) { return ping(n + 1) + 1; }\n"
        "int ping(int n) { return pong(n + 1) + 1; }\nint main(void) { return ping(0); }\n"
    )
    binary = compile_program(workspace / "deep.c")
    report = await report_on(capabilities, dump(binary), binary)
    assert f"recursion in ping, pong, at least {MAX_DEPTH} frames deep" in report.summary
    assert len(report.frames) == 6
    assert any("the rest was not read" in warning for warning in report.gdb_warnings)


async def test_a_static_program_blames_its_own_frame(capabilities, workspace):
    binary = build(workspace, "faults.c", "-static")
    report = await report_on(capabilities, dump(binary, "libc"), binary)
    assert (report.fault_in_user_code, report.user_frame.function) == (False, "measure")


async def test_library_symbols_are_loaded_only_on_request(capabilities, crashed):
    binary, core = crashed
    usual, asked = [
        await report_on(capabilities, core, binary, library_symbols=wanted) for wanted in (False, True)
    ]
    assert [frame.line for frame in usual.frames if frame.library] == [None, None]
    if asked.frames[2].function is None:
        lacking("libc6-dbg is not installed")
    assert (asked.frames[2].function, asked.frames[2].user_code) == ("start_thread", False)
    assert asked.summary == usual.summary


async def test_a_signal_that_was_handled_is_not_said_to_have_killed(capabilities, crashed):
    binary, core = crashed
    assert (await report_on(capabilities, core, binary, handled=True)).summary.startswith(
        "faults got SIGSEGV in"
    )
