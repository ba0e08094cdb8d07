"""QNX's crash lines and sanitizers' reports in saved files."""

import asyncio
import contextlib
import json
import subprocess
import textwrap

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.model.streams import THREADS
from qnx_workbench.session.clients.saved_files import CaptureClient
from qnx_workbench.workflows.saved_files.opening import open_capture
from tests.support.fixtures.userland import log_line
from tests.support.listings import CROSSED_LOCKS, listing
from tests.support.mcp_clients import run_cli
from tests.support.needs import need, recorded

SYMBOL = "_ZNK6Drawer5stateEv"
START = "Process 1904662 (tillapp) terminated "


def crash_line(mapaddr=0x1B3D0, where=f"(/data/apps/libtill.so.2@{SYMBOL}+0x{0x10:016x})", ip=0x2F61A4C3D0):
    return f"{START}SIGSEGV code=1 fltno=11 ip={ip:016x}{where} mapaddr={mapaddr:016x}. ref={0x28:016x}\n"


@pytest.fixture
def explained(capabilities, tmp_path):
    async def explain(text, binary=None):
        (tmp_path / "saved").write_text(text)
        with contextlib.closing(
            await open_capture(capabilities.host, None, tmp_path / "saved", binary)
        ) as capture:
            return capture

    return explain


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with a library and its program, and the address of Drawer::state."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "till.cpp").write_text(
        "struct Drawer { int cash[10], open; int state() const; };\n"
        "int Drawer::state() const {\n    return open + cash[0] + cash[1];\n}\nint main() {}\n"
    )
    for options in ("-shared -fPIC -o libtill.so.2", "-no-pie -o tillapp"):
        subprocess.run([need("g++"), "-g", "till.cpp", *options.split()], cwd=folder, check=True)

    def address(name):
        symbols = subprocess.check_output([need("nm"), folder / name], text=True).split()
        return int(symbols[symbols.index(SYMBOL) - 2], 16)

    return folder, address


async def test_a_crash_line_as_json(project):
    stdin = f"# ./tillapp\n{crash_line()}Memory fault (core dumped) \n".encode()
    result = json.loads((await run_cli(project, "open", "-", "--json", stdin=stdin))[1])
    summary = (
        "tillapp (pid 1904662) died of SIGSEGV in Drawer::state() const + 0x10 of libtill.so.2, "
        "at file offset 0x1b3d0: an access to NULL plus 0x28."
    )
    assert (result["kind"], result["summary"]) == ("crash_line", summary)
    expected = {"pid": 1904662, "program": "tillapp", "signal_name": "SIGSEGV", "fault_address": "0x28"}
    expected |= {"symbol": "Drawer::state() const", "mangled_symbol": SYMBOL, "si_code_name": "SEGV_MAPERR"}
    assert result["crashes"][0].items() >= expected.items()


@pytest.mark.parametrize(
    ("rest", "ending"),
    [
        ("SIGSEGV code=2 fltno=11", "died of SIGSEGV: an access that the memory's protection forbids."),
        ("SIGSEGV code=1 fltno=11 ip=8048a5c ref=0", ": an access to NULL."),
        ("SIGSEGV code=1 fltno=11 ip=00000000 ref=00000000", ": a jump to NULL, where there is no code."),
        ("SIGBUS code=1 fltno=5 ip=0102cda8 mapaddr=0002cda8. ref=08051233", "access, at 0x8051233."),
        ("SIGFPE code=1 fltno=8 ip=0102cda8(tillapp@main+0x0000001c) mapaddr=00000da8.", "division by zero."),
        ("SIGABRT code=0 by process 1904662 value=0.", "was ended by SIGABRT, sent by itself."),
        ("SIGKILL code=0 by process 77 value=0.", "was ended by SIGKILL, sent by process 77."),
        ("SIGSEGV code=1 fltno=11 ip=0000002f61a4c3d0 ref=00000000000", "memory that is not mapped."),
    ],
)
async def test_each_form_says_what_it_proves(explained, rest, ending):
    (crash,) = (await explained(f"{START}{rest}\nMemory fault\n")).crashes
    assert crash.summary.endswith(ending)


@pytest.mark.parametrize("prefix", ["", "> "])
def test_a_line_that_was_wrapped_at_any_width(opened, prefix):
    line = crash_line()
    for width in range(40, len(line)):
        text = "\n".join(line[at : at + width] for at in range(0, len(line), width)) + "died again\n"
        assert opened(textwrap.indent(text, prefix)).crashes == opened(line).crashes, width


@pytest.mark.parametrize(
    ("around", "kind"),
    [(listing(*CROSSED_LOCKS), "pidin"), (log_line(9, "up"), "slog2"), ("Startup complete\n", "crash_line")],
    ids=["pidin", "slog2", "boot"],
)
def test_lines_among_other_output(opened, around, kind):
    capture = opened(f"{around}[10:00:01] {crash_line()}Process 5 (sh) exited status=0.\n{crash_line()}")
    assert (capture.kind, [crash.fault_address for crash in capture.crashes]) == (kind, ["0x28"] * 2)


@pytest.mark.parametrize("binary", ["libtill.so.2", "tillapp"])
async def test_the_library_or_the_program_beside_it_gives_the_source_line(explained, built, binary):
    folder, address = built
    (crash,) = (await explained(crash_line(address("libtill.so.2") + 0x10), folder / binary)).crashes
    assert "in Drawer::state() const at till.cpp:3:" in crash.summary and crash.note is None
    assert crash.frames[0].fullname == str(folder / "till.cpp")


async def test_another_build_gives_no_line(explained, built):
    folder, address = built
    (crash,) = (await explained(crash_line(address("libtill.so.2") + 0x14), folder / "libtill.so.2")).crashes
    assert crash.frames is None and "another build" in crash.summary


async def test_a_line_with_no_symbol_cannot_prove_its_file(explained, built):
    folder, address = built
    text = crash_line(0x116, where="", ip=address("tillapp") + 0x10)
    (crash,) = (await explained(text, folder / "tillapp")).crashes
    assert crash.frames[0].line == 3 and "if this build" in crash.note
    (crash,) = (await explained(text.replace("tillapp", "other"), folder / "tillapp")).crashes
    assert crash.frames is None and "name that program" in crash.note


async def test_a_binary_that_is_none_is_refused(explained, built):
    with pytest.raises(WorkbenchError, match=r"till\.cpp is"):
        await explained(crash_line(), built[0] / "till.cpp")


async def test_a_saved_sanitizer_report_gets_its_lines_from_the_binary(explained, tmp_path):
    (tmp_path / "twice.c").write_text(
        "void *malloc(); int main() {\n char *p = malloc(1);\n return p[1]; }\n"
    )
    subprocess.run([need("gcc"), "-w", "-g", "-fsanitize=address", "twice.c"], cwd=tmp_path, check=True)
    ran = subprocess.run(
        [tmp_path / "a.out"], env={"ASAN_OPTIONS": "symbolize=0"}, capture_output=True, text=True
    )
    capture = await explained(textwrap.indent(ran.stderr, "2027-01-15T08:00:01.1Z 3: "), tmp_path / "a.out")
    (report,) = capture.sanitizer
    assert (capture.kind, report.user_frame.line, report.allocated_by[1].line) == ("sanitizer", 3, 2)


@pytest.mark.parametrize("path", ["src/pump.c", "/my work/pump.c"])
async def test_a_logs_prefix_is_no_part_of_a_path(explained, path):
    capture = await explained(f"[10:00:01] {path}:3:5: runtime error: division by zero\n")
    assert capture.sanitizer[0].user_frame.file == path


async def test_a_crash_line_among_threads_is_on_the_screen(project, terminal):
    (project / "paste").write_text(listing(*CROSSED_LOCKS) + crash_line())
    screen = terminal("open", "paste")
    await screen.shows("DEADLOCK", "Crashes !1")
    screen.type("5")
    await screen.shows("tillapp (pid 1904662) died of SIGSEGV")


async def test_the_screen_gets_what_a_long_log_holds_after_its_first_paint(capabilities, tmp_path):
    (path := tmp_path / "long").write_text(
        log_line(9, "x" * 400) * 6000 + crash_line() + listing(*CROSSED_LOCKS)
    )
    with contextlib.closing(await open_capture(capabilities.host, None, path, None, at_once=True)) as capture:
        client = CaptureClient(capabilities.host, capabilities.core_reader.reopen, [capture])
        await client.connect()
        async with contextlib.aclosing(client.updates()) as updates, asyncio.timeout(30):
            first = await anext(updates)
            client.first_screen_painted()
            second = await anext(updates)
    assert not any(isinstance(event, CrashDetected) for event in first.events)
    assert "NULL plus 0x28" in second.events[-1].problem.message
    assert (await client.read(THREADS, "long", 0)).items[-1].findings[0].kind == "deadlock"


async def test_recorded_lines(explained):
    expected = {
        "stack-overflow-aarch64.txt": (630803, "0x443dd5dc50", None, "0x7f0"),
        "stack-overflow-x86_64.txt": (2977812, "0x3f4ece4b58", None, "0x7f6"),
        "symbol-32bit.txt": (348184, "0x0", "0x2b8", "0x2cda8"),
        "symbol-64bit.txt": (1482838, "0x10", "0x7d78", "0x4d4348"),
    }
    for name, facts in expected.items():
        (crash,) = (await explained(recorded(f"crash/{name}").read_text())).crashes
        assert (crash.pid, crash.fault_address, crash.symbol_offset, crash.file_offset) == facts
    assert "only the nearest" in crash.summary
    with pytest.raises(WorkbenchError, match="a shell's word"):
        await explained(recorded("crash/qnx8-bus-error-shell-only.txt").read_text())
