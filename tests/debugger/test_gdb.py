"""A gdb that is spare, killed, stuck or missing."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path

import pytest

from qnx_workbench.crashes import analyser as analyst
from qnx_workbench.debugger.stacks import StackReader
from qnx_workbench.model.errors import WorkbenchError
from tests.crashes.making import report_on
from tests.support.waiting import is_alive, until


def gdbs_of(capabilities):
    """Each of the workbench's gdbs works in a folder of its own, and briefly runs iconv there."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_child = f"PPid:\t{os.getpid()}\n".encode() in (process / "status").read_bytes()
            if is_child and (process / "cwd").readlink().parent == capabilities.host.locations.state / "gdb":
                pids.append(int(process.name))
    return pids


def on_each_reading(monkeypatch, act):
    list_threads = StackReader.list_threads

    async def hooked(reader):
        await act(reader.gdb)
        return await list_threads(reader)

    monkeypatch.setattr(StackReader, "list_threads", hooked)


async def test_the_spare_does_the_work_and_is_replaced(capabilities, crashed, monkeypatch):
    used = []

    async def note(gdb):
        used.append(gdb.pid)

    on_each_reading(monkeypatch, note)
    for _ in range(3):
        capabilities.analyser.warm_up("linux", "x86_64")
    [spare] = await until(lambda: gdbs_of(capabilities))
    await report_on(capabilities, crashed[1], crashed[0])
    assert used == [spare]
    await until(lambda: not is_alive(spare) and gdbs_of(capabilities))
    await capabilities.aclose()
    assert gdbs_of(capabilities) == [] == list((capabilities.host.locations.state / "gdb").iterdir())


async def test_a_killed_spare_goes_unnoticed(capabilities, crashed):
    capabilities.analyser.warm_up("linux", "x86_64")
    [spare] = await until(lambda: gdbs_of(capabilities))
    os.kill(spare, signal.SIGKILL)
    assert (await report_on(capabilities, crashed[1], crashed[0])).user_frame.function == "read_rate"


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGKILL, "gdb ended"), (signal.SIGSTOP, "took over")]
)
async def test_a_gdb_that_dies_or_hangs_gives_an_error_and_the_next_works(
    capabilities, crashed, number, message
):
    async def strike(gdb):
        os.kill(gdb.pid, number)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(WorkbenchError, match=message) as raised:
        on_each_reading(patch, strike)
        if number == signal.SIGSTOP:
            patch.setattr(analyst, "GDB_TIMEOUT_S", 1)
        await report_on(capabilities, crashed[1], crashed[0])
    assert (raised.value.code, raised.value.partial.signal_name) == ("gdb_failed", "SIGSEGV")
    assert gdbs_of(capabilities) == []
    assert (await report_on(capabilities, crashed[1], crashed[0])).user_frame.function == "read_rate"


async def test_a_cancelled_report_ends_its_gdb(capabilities, crashed, monkeypatch):
    reached = asyncio.Event()

    async def hold(gdb):
        reached.set()
        await asyncio.Event().wait()

    on_each_reading(monkeypatch, hold)
    reading = asyncio.create_task(report_on(capabilities, crashed[1], crashed[0]))
    await reached.wait()
    reading.cancel()
    await asyncio.wait([reading])
    assert gdbs_of(capabilities) == []


async def test_gdb_itself_can_write_no_file(capabilities, crashed, monkeypatch, tmp_path):
    async def write(gdb):
        await gdb.ask(f"dump binary value {tmp_path}/leak samples")

    on_each_reading(monkeypatch, write)
    with contextlib.suppress(WorkbenchError):
        await report_on(capabilities, crashed[1], crashed[0])
    assert (tmp_path / "leak").read_bytes() == b""


async def test_with_no_gdb_a_core_still_opens(capabilities, crashed, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    report = await capabilities.core_reader.open_file(crashed[1], crashed[0])
    assert (report.signal_name, report.fault_address, len(report.threads)) == ("SIGSEGV", "0x10", 2)
    assert "Install gdb" in report.gdb_warnings[0]
