"""A program under `exec` reads, writes and ends as it does when it is run directly."""

import array
import asyncio
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.model.events import CrashDetected, RunChanged
from tests.cli.exec.conftest import ACTOR
from tests.support.mcp_clients import COMMAND
from tests.support.needs import need
from tests.support.programs import line_with
from tests.support.waiting import is_alive, until


async def test_streams_and_status_are_those_of_a_local_run(there, actor, run, listening, events):
    data = random.Random(1).randbytes(3_000_000)
    for words in (
        ["cat", "err", "e\x1b[1m\r\n", "exit", "77"],
        ["out", b"\xff--password=hunter22", "out", "", "out", "a b\n"],
        ["out", "unflushed\n", "raise", str(signal.SIGTERM.value)],
        ["raise", str(signal.SIGKILL.value)],
        ["raise", str(signal.SIGRTMIN + 1)],
    ):
        assert await run(*there, actor, *words, given=data) == await run(actor, *words, given=data)
    mixed = ["out", "1", "flush", "err", "2", "out", "3\n", "err", "4"]
    assert await run(*there, actor, *mixed, stderr=subprocess.STDOUT) == (0, b"1243\n", None)
    assert [event for event in events if isinstance(event, RunChanged)] == []
    assert not listening.timeline.state.calls


async def test_a_slow_reader_gets_100_mb_whole_and_holds_the_program_up(there, actor, start, capabilities):
    process = await start(*there, actor, "flood", "100", "err", "over")
    first = await process.stdout.readexactly(4)
    (live,) = capabilities.runs.running_on("board")
    await until(lambda: Path(f"/proc/{live.record.pid}/wchan").read_text().endswith("pipe_write"))
    written = re.search(r"wchar: (\d+)", Path(f"/proc/{live.record.pid}/io").read_text())
    assert int(written[1]) < 3 << 20
    rest, said = await process.communicate()
    words = array.array("I", first + rest)
    assert (process.returncode, said, len(words)) == (0, b"over", 100 << 18)
    assert words[::997] == array.array("I", range(0, len(words), 997))


async def test_input_may_be_endless_a_file_or_absent(here, actor, run, start, workspace):
    with open("/dev/zero", "rb") as endless:
        assert await run(*here, actor, "out", "ok", stdin=endless) == (0, b"ok", b"")
    silent = await start(*here, actor, "exit", "3")
    assert await silent.wait() == 3
    assert await run(*here, actor, "byte", stdin=subprocess.DEVNULL) == (0, b"n", b"")
    (workspace / "lines").write_text("abcdef")
    with (workspace / "lines").open("rb", buffering=0) as file:
        assert await run(*here, actor, "byte", "byte", stdin=file) == (0, b"yy", b"")
        assert file.read() == b"cdef"


@pytest.mark.parametrize(
    "script",
    [
        '"$@" flood 50 | head -c 1 >/dev/null; echo ${PIPESTATUS[0]}',
        '"$@" show big | head -c 1 >/dev/null; echo ${PIPESTATUS[0]}',
        '"$@" out lost >&-; echo $?',
        '"$@" byte <&- 2>&-; echo $?',
    ],
)
async def test_a_closed_stream_acts_as_it_does_locally(here, actor, run, workspace, script):
    (workspace / "big").write_bytes(bytes(500_000))
    bash = need("bash"), "-c", script, "bash"
    assert await run(*bash, *here, actor) == await run(*bash, actor)


async def test_a_terminal_is_a_terminal_there_too(here, actor, run):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb"):
        assert await run(*here, actor, "tty", "err", "e", stdout=theirs, stderr=theirs) == (0, None, None)
        shown = terminal.read(1) + terminal.read(1)
    assert shown == b"e1"


async def test_a_crash_is_explained_after_its_bytes_and_shown(there, actor, run, events, workspace):
    with_cores = "sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh"
    words = "out", "said", "flush", "err", "last", "out", b"\xff", "crash"
    status, out, err = await run(*with_cores, *there, actor, *words)
    line = line_with(ACTOR.parent, ACTOR.name, "The crash.")
    own, cause, top, caller = err.decode().splitlines()
    assert (status, out, own) == (-signal.SIGSEGV, b"said", "last")
    assert f"actor.c:{line}" in cause and "NULL pointer" in cause
    assert (top, caller.split()[1]) == (f"  #0 fall at {ACTOR}:{line}", "main")
    assert [event.program for event in events if isinstance(event, CrashDetected)][-1:] == ["actor"]
    assert list(workspace.glob("core*")) == []


async def test_a_sanitizer_keeps_its_own_status(here, run, workspace, capabilities):
    (workspace / "over.c").write_text("#include <stdlib.h>\nint main() { return ((char *)malloc(1))[1]; }\n")
    subprocess.run(
        [need("gcc"), "-g", "-fsanitize=address", "over.c", "-o", "over"], cwd=workspace, check=True
    )
    status, _, err = await run(*here, "./over")
    assert (status, b"heap-buffer-overflow" in err, b"qnx-workbench exec" in err) == (1, True, False)
    assert [record.trouble.label for record in capabilities.runs.records()] == ["heap-buffer-overflow"]


async def test_signals_reach_the_program_and_a_kill_leaves_nothing(there, actor, start):
    for words, number, status in (
        (["catch"], signal.SIGINT, 41),
        (["catch"], signal.SIGTERM, 42),
        ([], signal.SIGINT, -signal.SIGINT),
        ([], signal.SIGKILL, -signal.SIGKILL),
    ):
        process = await start(*there, actor, *words, "hang")
        pids = [int(word) for word in (await process.stdout.readline()).split()[1:]]
        assert list(map(is_alive, pids)) == [True, True]
        process.send_signal(number)
        assert (await process.communicate(), process.returncode) == ((b"", b""), status)
        await until(lambda pids=pids: not any(map(is_alive, pids)))


async def test_our_own_failures_end_with_125_and_a_reason(there, actor, run, start, sshd, workspace):
    (workspace / "arm.c").write_text("int main() {}")
    subprocess.run([need("aarch64-linux-gnu-gcc"), "arm.c", "-o", "arm"], cwd=workspace, check=True)
    for words, reason in (
        ([COMMAND, "exec", actor], "QNX_WORKBENCH_TARGET: local, board"),
        ([COMMAND, "exec", "--target=nowhere", actor], "no target named nowhere"),
        ([COMMAND, "exec", "--what", actor], "--what"),
        ([*there, "./absent"], "no file ./absent"),
        ([*there, "arm.c"], "arm.c"),
        ([*there, "arm"], "arm is for aarch64le"),
    ):
        status, out, err = await run(*words)
        assert (status, out, reason in err.decode()) == (125, b"", True), err
    with open("/dev/full", "wb") as full:
        status, _, err = await run(*there, actor, "out", "x", stdout=full)
    assert (status, b"No space left" in err) == (125, True)
    process = await start(COMMAND, "exec", actor, "hang", env={"QNX_WORKBENCH_TARGET": "board"})
    await process.stdout.readline()
    sshd.cut()
    _, err = await process.communicate()
    assert (process.returncode, b"Contact with actor was lost" in err) == (125, True)


async def test_a_signal_ends_it_though_nobody_reads_its_output(here, actor, start, workspace, capabilities):
    (workspace / "big").write_bytes(bytes(500_000))
    for words, still_runs in ((["flood", "50"], True), (["show", "big"], False)):
        reading, writing = os.pipe()
        with open(reading, "rb", buffering=0) as stalled, open(writing, "wb"):
            process = await start(*here, actor, *words, stdout=writing)
            await asyncio.to_thread(stalled.read, 1)
            await until(lambda runs=still_runs: bool(capabilities.runs.running_on("local")) == runs)
            process.terminate()
            assert await process.wait() == -signal.SIGTERM
