"""QNX's core layout: real crashes rewritten in it, and the notes that a real dumper wrote."""

import re
import shutil
import struct
import subprocess
import sys

import pytest

from qnx_workbench.crashes.cores import read_core
from qnx_workbench.platforms.qnx.dumper import folders_of_dumper
from tests.crashes.making import build, dump, dump_aarch64, line_of, plain_backtraces, report_on
from tests.support.fixtures.sdp import write_launcher
from tests.support.needs import PROJECT, need, recorded
from tests.support.qnx_cores import X86_64, rewrite_as_qnx, write_core

OBJDUMP = {"x86_64": "objdump", "aarch64le": "aarch64-linux-gnu-objdump"}


def crash_as_qnx(workspace, arch, how, **options):
    """The binary, its QNX core, and plain gdb's reading of the original."""
    if arch == "x86_64":
        binary = build(workspace)
        original, objects = dump(binary, how), None
        expected = plain_backtraces(binary, original)
    else:
        binary, original, objects = dump_aarch64(workspace, how)
        expected = plain_backtraces(binary, original, gdb="gdb-multiarch", objects=objects)
    rewrite_as_qnx(original, workspace / "qnx.core", files=objects, **options)
    return binary, workspace / "qnx.core", expected


@pytest.mark.parametrize("arch", OBJDUMP)
@pytest.mark.parametrize("how", ["worker", "assert", "libc"])
@pytest.mark.qemu
async def test_a_rewritten_core_gives_the_frames_and_locals_of_the_original(
    capabilities, workspace, arch, how
):
    binary, core, expected = crash_as_qnx(workspace, arch, how)
    sections = subprocess.run([need(OBJDUMP[arch]), "-h", core], capture_output=True, text=True).stdout
    tids = [str(tid) for tid in range(1, len(expected) + 1)]
    assert re.findall(r"\.qnx_core_status/(\d+)", sections) == re.findall(r"\.reg/(\d+)", sections) == tids

    report = await report_on(capabilities, core, binary, locals_frames=16)
    assert report.provenance.verified and report.provenance.core_build_id_source == "link_map"
    stacks = [
        [(frame.function, frame.line) for frame in thread.frames if frame.line] for thread in report.threads
    ]
    assert stacks == [[(function, line) for function, line, _ in thread] for thread in expected]
    assert stacks[0][0][1] == line_of(how)
    frames = [frame for frame in report.frames if frame.line]
    for frame, (_, _, variables) in zip(frames, expected[0], strict=True):
        variables.pop("__PRETTY_FUNCTION__", None)
        assert {local.name: local.value for local in frame.locals if not local.arg} == variables
    assert any(variables for *_, variables in expected[0])
    assert report.faulting_thread_id == tids[-1]


@pytest.mark.parametrize("arch", OBJDUMP)
@pytest.mark.qemu
async def test_with_no_binary_frames_are_named_from_the_core(capabilities, workspace, arch):
    binary, core, _ = crash_as_qnx(workspace, arch, "assert")
    whole = await report_on(capabilities, core, binary)
    binary.unlink()
    report = await capabilities.core_reader.open_file(core, None)
    assert report.summary.startswith("Unverified: faults died of SIGABRT in faults+0x")
    assert not report.provenance.verified and report.binary is None
    assert (report.pid, report.program) == (whole.pid, "faults")
    assert {loaded.symbols for loaded in report.objects} == {"core"}
    assert report.objects[0].build_id == whole.provenance.binary_build_id
    # The public name, though gsignal has the same address; and no name at all for what is not exported.
    names = [frame.function for frame in report.frames]
    assert names[1:7] == ["raise", "abort", None, "__assert_fail", None, None]
    assert [frame.address for frame in report.frames[:7]] == [frame.address for frame in whole.frames]


async def test_a_split_debug_file_is_enough_since_the_code_is_in_the_core(capabilities, workspace):
    binary, core, _ = crash_as_qnx(workspace, "x86_64", "worker")
    subprocess.run([need("objcopy"), "--only-keep-debug", binary, workspace / "faults.sym"], check=True)
    binary.unlink()
    report = await capabilities.core_reader.open_file(core, None)
    assert [frame.function for frame in report.frames[:2]] == ["read_rate", "work"]
    assert {local.name: local.value for local in report.user_frame.locals}["scale"] == "2.5"


@pytest.mark.parametrize("layout", ["A", "B"])
def test_the_fault_address_is_found_in_either_layout(crashed, tmp_path, layout):
    rewrite_as_qnx(crashed[1], tmp_path / "core", layout=layout)
    signal = read_core(tmp_path / "core").signal
    assert (signal.name, signal.code_name, signal.address) == ("SIGSEGV", "SEGV_MAPERR", 0x10)


async def test_an_address_that_the_core_lacks_is_not_invented(capabilities, workspace):
    binary, core, _ = crash_as_qnx(workspace, "x86_64", "worker", siginfo=False)
    report = await report_on(capabilities, core, binary)
    assert (report.signal_name, report.si_code, report.fault_address) == ("SIGSEGV", None, None)
    assert "NULL" not in report.summary
    assert "no fault address, but `job->settings` is 0x0" in report.summary


async def test_an_overflow_shows_without_a_fault_address(capabilities, workspace):
    binary, core, _ = crash_as_qnx(workspace, "x86_64", "recursion", siginfo=False)
    assert "stack overflow from recursion in recurse" in (await report_on(capabilities, core, binary)).summary


async def test_a_program_at_a_fixed_address(capabilities, workspace):
    binary = build(workspace, "faults.c", "-no-pie")
    rewrite_as_qnx(dump(binary, "divide"), workspace / "qnx.core")
    assert "divide at faults.c" in (await report_on(capabilities, workspace / "qnx.core", binary)).summary


def recorded_notes():
    return bytearray.fromhex(recorded("core-notes/qnx8-x86_64.hex").read_text())


async def test_the_notes_of_a_real_dumper(capabilities, tmp_path):
    write_core(tmp_path / "real.core", X86_64, recorded_notes(), [])
    report = await capabilities.core_reader.open_file(tmp_path / "real.core", None)
    assert (report.pid, report.signal, report.signal_name) == (995351, 11, "SIGSEGV")
    assert report.fault_address is None and "NULL" not in report.summary
    assert [(loaded.path, loaded.build_id) for loaded in report.objects] == [
        ("/tmp/spawn_test", "58c3cd88059fe781a2cb54957425b524"),
        ("/usr/lib/ldqnx-64.so.2", "da4cb4902528075a5ced30473c7dc958"),
        ("/proc/boot/libc.so.6", "439238d6f9252c80489702f928e7ae02"),
        ("/proc/boot/libgcc_s.so.1", "00061a5d919d95ff7544e47de6191080"),
    ]
    [thread] = report.threads
    assert (thread.target_id, thread.state, thread.faulting) == ("pid 995351 tid 1", "STOPPED", True)
    assert [(frame.address, frame.library) for frame in thread.frames] == [("0x1000ad967", "libc.so.6")]


@pytest.mark.parametrize(("libc", "state"), [(b"libc.so.6", "RWLOCK_READ"), (b"libc.so.5", "NET_SEND")])
def test_thread_states_go_by_the_release(tmp_path, libc, state):
    notes = recorded_notes().replace(b"libc.so.6", libc)
    notes[notes.index(struct.pack("<III4s", 4, 280, 8, b"QNX")) + 16 + 59] = 19
    write_core(tmp_path / "core", X86_64, notes, [])
    assert read_core(tmp_path / "core").threads[0].state == state


def test_signals_go_by_qnx_numbers(tmp_path):
    notes = recorded_notes()
    status = notes.index(struct.pack("<III4s", 4, 280, 8, b"QNX")) + 16
    struct.pack_into("<H", notes, status + 14, 10)
    write_core(tmp_path / "core", X86_64, notes, [])
    assert read_core(tmp_path / "core").signal.name == "SIGBUS"


async def test_the_sdps_gdb_gets_the_core_untranslated(capabilities, workspace, sdp, crashed):
    binary, original = crashed
    rewrite_as_qnx(original, workspace / "qnx.core")
    standin = PROJECT / "tests/standins/ntogdb.py"
    write_launcher(sdp.bin / "ntox86_64-gdb", sys.executable, standin, need("gdb"), original)
    report = await report_on(capabilities, workspace / "qnx.core", binary)
    assert [thread.name for thread in report.threads] == ["standin-2", "standin-1"]
    assert (report.user_frame.function, report.user_frame.line) == ("read_rate", line_of("worker"))


async def test_stock_gdb_steps_in_when_the_sdps_cannot_start(capabilities, workspace, sdp, crashed):
    rewrite_as_qnx(crashed[1], workspace / "qnx.core")
    write_launcher(sdp.bin / "ntox86_64-gdb", "sh", "-c", "echo libpython is missing >&2; exit 127")
    report = await report_on(capabilities, workspace / "qnx.core", crashed[0])
    assert report.user_frame.function == "read_rate"
    assert "libpython is missing" in report.gdb_warnings[0]


async def test_an_sdp_library_is_used_only_with_the_right_build_id(
    capabilities, workspace, crashed, monkeypatch
):
    root = workspace.parent / "qnx800"
    (root / "x86_64/lib").mkdir(parents=True)
    for name in ("QNX_HOST", "QNX_TARGET"):
        monkeypatch.setenv(name, str(root))
    libc = next(library.path for library in read_core(crashed[1]).libraries if library.name == "libc.so.6")
    rewrite_as_qnx(crashed[1], workspace / "qnx.core")
    for file, symbols in ((libc.replace("libc.", "libm."), "core"), (libc, "file")):
        shutil.copy(file, root / "x86_64/lib/libc.so.6")
        report = await report_on(capabilities, workspace / "qnx.core", crashed[0])
        assert {loaded.path: loaded.symbols for loaded in report.objects}["/proc/boot/libc.so.6"] == symbols
        assert report.threads[1].frames[-1].function == "main"


def test_dumpers_folders_come_from_its_arguments():
    stock = "dumper -U 30:30 -d /data/var/dumper -M 1000 -D cores"
    assert folders_of_dumper(stock) == ("/data/var/dumper", "~/cores")
    assert folders_of_dumper("dumper -n -d/var/cores") == ("/var/cores",)
    assert {"~", "/tmp"} <= set(folders_of_dumper("dumper"))
