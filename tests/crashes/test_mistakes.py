"""Common mistakes, each with what its summary must say and what it must not."""

import functools

import pytest

from tests.crashes.making import build, dump, dump_aarch64, report_on, says
from tests.support.qnx_cores import rewrite_as_qnx

SANITIZER = 'build={"variant": "asan"}'
# The function to run, a pattern for the summary, and words of the next step. `...` stands for any text.
IN_C = [
    ("null_far", "NULL pointer dereference at offset 0x30d40 (`wide` is NULL)", None),
    ("null_index", "NULL pointer dereference at offset 0x4e20 (`table` is NULL)", None),
    ("null_file", "in fprintf (libc.so.6), called from null_file...(`log` is NULL)", None),
    ("null_copy", "NULL pointer dereference (`to` is NULL)", None),
    ("deep_null", "in value_of...NULL pointer dereference", None),
    ("innocent_null", "read access at 0x2008 (`small` is 0x2000)", None),
    ("allowed_null", "read access at 0x10...or a small number used as a pointer", None),
    ("small_number", "(`node` is 0x2a)...or a small number used as a pointer", None),
    ("format_number", "an argument that is a small number", "against the format"),
    ("minus_one", "at offset 0x8...MAP_FAILED (`node` is -1)", "not with NULL"),
    ("poisoned", "`node` is 0xdeadbeefdeadbeef...marks freed or unset memory", SANITIZER),
    ("filled", "`device->queue` is 0xa5a5a5a5a5a5a5a5...marks freed or unset memory", SANITIZER),
    (
        "text_over_pointer",
        '`device->queue` is...the text "1-consol", so it was probably overwritten',
        SANITIZER,
    ),
    ("cut_pointer", "a pointer cut to 32 bits", SANITIZER),
    ("freed_list", "`each` is...a sign of a use after free", SANITIZER),
    ("freed_large", "read access to unmapped memory at...(`frame` is", SANITIZER),
    ("negative_index", "`samples[at]`, which is out of bounds: `at` is -100000000", None),
    ("past_the_end", "write access to `block[at]`, which is out of bounds: `at` is 4096", None),
    ("past_the_stack", "just past the end of writable memory.", SANITIZER),
    ("unterminated", "read access at...just past the end of writable memory.", SANITIZER),
    ("negative_length", "write access at...just past the end of writable memory.", SANITIZER),
    ("literal", "write to read-only memory...string literals", None),
    ("read_only_map", "write to read-only memory", None),
    ("truncated_map", "SIGBUS...past the end of a file", "as long as its mapping"),
    ("free_twice", "double free (", SANITIZER),
    ("free_inside", "heap corruption or a bad free (free(): invalid pointer)", SANITIZER),
    ("free_wild", "the allocator faulted at 0x123456778", SANITIZER),
    ("heap_overrun", "heap corruption or a bad free (malloc(): corrupted top size)", SANITIZER),
    ("fortified", "buffer overflow, or a size larger than its buffer", None),
    ("large_descriptor", "too large for an fd_set", "poll"),
    ("stale_jump", "longjmp to a frame that is no longer on the stack", None),
    (
        "garbage_mutex",
        "failed assertion inside pthread_mutex_lock: mutex->__data.__owner == 0",
        "initialised",
    ),
    ("gives_up", ": abort() was called.", None),
    ("huge_array", "stack overflow...locals of huge_array, which take 1024 MiB", "heap"),
    ("negative_array", "stack overflow...locals of negative_array, which take 4096 MiB", "alloca"),
    ("large_local", "stack overflow...locals of large_local, which take 16 MiB", "heap"),
    ("small_stack", "stack overflow...locals of prints, which take 12 KiB", "enlarge the stack"),
    ("smashed_return", 'the return address was overwritten with...the text "AAAAAAAA"', SANITIZER),
    ("zeroed_return", "jump to 0x0...a bad function pointer, or an overwritten return address", SANITIZER),
    ("null_callback", "in null_callback...call through a NULL function pointer", None),
    ("text_over_callback", 'call through a function pointer...the text "ghijklmn"', SANITIZER),
    ("data_called", "in data_called...where there is data and no code", SANITIZER),
    ("unloaded", "in unloaded...or its library was unloaded", SANITIZER),
    ("modulo_zero", "division by zero: `slots` is 0", None),
    ("lowest_by_minus_one", "overflow in an integer division: `step` is -1", None),
    ("innocent_zero", "overflow in an integer division by -1", None),
    ("port_output", "privileged instruction `out", "ioperm"),
    ("word_for_pointer", '`node` is 0x676966...the text "fig"', SANITIZER),
    ("scanned_value", "sscanf...write access to unmapped memory at 0x12fd1", "against the format"),
    ("trap", "a trap instruction", None),
    ("closed_pipe", "SIGPIPE in write...whose other end was closed", "MSG_NOSIGNAL"),
    ("set_up", "in value_of..., before main: NULL pointer", None),
    ("at_exit", "in value_of..., during exit, after main returned: NULL pointer", "reverse order"),
    ("calls_exit", ", during exit, called from calls_exit at...NULL", "reverse order"),
    (
        "alarm_faults",
        "died of SIGSEGV in value_of...in a signal handler that interrupted alarm_faults...NULL",
        None,
    ),
    ("watchdog_aborts", "got a signal in watchdog_aborts...handler then called abort() in aborts", None),
]
IN_CXX = [
    ("pure_virtual", "pure virtual call...(Base::~Base is on the stack)", None),
    ("deleted_virtual", "call of a deleted virtual function", None),
    ("unjoined", "a std::thread was destroyed while still joinable", "join()"),
    ("reassigned", "a std::thread was assigned to while still joinable", "join()"),
    ("through_noexcept", "a noexcept function or a destructor let out...runtime_error: no reply", None),
    ("in_destructor", "(Flusher::~Flusher is on the stack) let out...runtime_error: no reply", None),
    ("bare_rethrow", "`throw;` ran while no exception was being handled", None),
    ("terminates", ": std::terminate was called.", None),
    ("uncaught_in_thread", "in fail at...: uncaught C++ exception std::runtime_error: no reply.", None),
    ("thrown_number", "uncaught C++ exception int.", None),
    ("own_exception", "Stalled: motor 2", None),
    ("too_much", ": uncaught C++ exception std::bad_alloc", None),
    ("negative_size", "in negative_size...std::length_error", None),
    ("missing_key", "in missing_key...std::out_of_range: map::at", None),
    ("empty_function", "std::bad_function_call", None),
    ("joined_twice", "std::system_error: Invalid argument", None),
    ("aborts_in_catch", ": abort() was called.", None),
    ("own_terminate", "in fail at...no reply. Its terminate handler then called abort()", None),
    ("swallowed_cancel", 'the C library aborted with "FATAL: exception not rethrown"', None),
    ("checked_index", "failed assertion inside std::vector::operator[]: __n < this->size()", None),
    ("null_this", "at offset 0x8 (`this` is NULL)", None),
    ("null_virtual", "(`sensor` is NULL)", None),
    ("moved_from", "(`owner` is NULL)", None),
    ("empty_vector", "NULL pointer dereference.", None),
    ("deleted_object", "`sensor` points to no live object...use after free", SANITIZER),
    ("cleared_object", "`sensor` points to no live object: its vtable pointer is 0x0.", SANITIZER),
    ("wrong_downcast", "in std::vector::size, called from wrong_downcast...the number 12.5", SANITIZER),
    ("deleted_twice", "double free (", SANITIZER),
    ("in_global_destructor", "during exit, after main returned: NULL", "reverse order"),
]
OPTIMISED = (
    "null_index",
    "allowed_null",
    "minus_one",
    "freed_list",
    "negative_index",
    "huge_array",
    "modulo_zero",
)
OPTIMISED += ("text_over_callback", "smashed_return", "innocent_zero", "set_up")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("mistakes")


@pytest.fixture(scope="module")
def programs(workspace):
    """Builds each program once."""

    @functools.cache
    def program(name, *flags):
        return build(workspace, name, *flags, output=workspace / "".join((name, *flags)).replace(".", "-"))

    return program


async def crash(capabilities, binary, how, **options):
    core = dump(binary, how, **options)
    return await report_on(capabilities, core, binary, stderr=core.with_suffix(".stderr").read_text())


def check(report, pattern, step):
    assert says(report.summary, pattern), report.summary
    assert ("NULL pointer dereference" in report.summary) <= ("NULL" in pattern)
    assert ("overflow" in report.summary) <= ("overflow" in pattern or "return address was" in pattern)
    assert step in report.next_step if step else report.next_step is None


@pytest.mark.parametrize(("how", "pattern", "step"), IN_C, ids=[row[0] for row in IN_C])
async def test_a_mistake_in_c(capabilities, programs, how, pattern, step):
    check(await crash(capabilities, programs("mistakes.c"), how), pattern, step)


@pytest.mark.parametrize("how", OPTIMISED)
async def test_optimised_code_gives_the_same_cause(capabilities, programs, how):
    [(_, pattern, step)] = [row for row in IN_C if row[0] == how]
    check(await crash(capabilities, programs("mistakes.c", "-O2"), how), pattern, step)


@pytest.mark.parametrize(("how", "pattern", "step"), IN_CXX, ids=[row[0] for row in IN_CXX])
async def test_a_mistake_in_cxx(capabilities, programs, how, pattern, step):
    check(await crash(capabilities, programs("mistakes.cpp", "-D_GLIBCXX_ASSERTIONS"), how), pattern, step)


@pytest.mark.parametrize(
    ("how", "first", "function", "pattern"),
    [
        (
            "handler_aborts",
            "SIGSEGV",
            "value_of",
            "got SIGSEGV in value_of...NULL...then called abort() in aborts",
        ),
        (
            "handler_faults",
            "SIGFPE",
            "modulo_zero",
            "got SIGFPE...`slots` is 0...then died of SIGSEGV in value_of",
        ),
        (
            "handler_after_assert",
            "SIGABRT",
            "handler_after_assert",
            "got SIGABRT...assertion...died of SIGSEGV",
        ),
        ("handler_after_overflow", "SIGSEGV", "large_local", "got SIGSEGV...stack overflow...called abort()"),
        ("handler_returns", "SIGSEGV", "value_of", "died of SIGSEGV in value_of...(`node` is NULL)."),
    ],
)
async def test_the_fault_that_a_handler_took_comes_first(
    capabilities, programs, how, first, function, pattern
):
    report = await crash(capabilities, programs("mistakes.c"), how, passing=first)
    assert says(report.summary, pattern), report.summary
    assert report.user_frame.function == function and report.user_frame.locals is not None
    assert report.phase == (None if how == "handler_returns" else "signal_handler")


@pytest.mark.parametrize(
    ("how", "pattern"),
    [
        ("null_index", "write access at 0x4e20...no fault address, but `table` is 0x0"),
        ("minus_one", "MAP_FAILED (`node` is -1)"),
        ("negative_index", "`at` is -100000000"),
        ("large_local", "stack overflow...16 MiB"),
        ("smashed_return", 'the return address was overwritten with...the text "AAAAAAAA"'),
        ("truncated_map", "SIGBUS...the core records no fault address; the instruction is `ldrb"),
    ],
)
@pytest.mark.qemu
async def test_the_instruction_stands_in_for_the_address_that_a_qnx_core_lacks(
    capabilities, workspace, how, pattern
):
    folder = workspace / how
    folder.mkdir()
    binary, original, objects = dump_aarch64(folder, how, source="mistakes.c")
    rewrite_as_qnx(original, folder / "qnx.core", files=objects, siginfo=False)
    report = await report_on(capabilities, folder / "qnx.core", binary)
    assert says(report.summary, pattern), report.summary
    assert report.fault_address is None
