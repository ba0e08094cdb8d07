"""The cost of large listings and logs."""

import asyncio
import re
import statistics
import subprocess
import time
from pathlib import Path

import pytest

from qnx_workbench.workflows.saved_files.opening import read_capture
from tests.support.fixtures.userland import log_line
from tests.support.listings import crowded_listing
from tests.support.mcp_clients import COMMAND
from tests.support.needs import need

LINES = 1_000_000


@pytest.fixture(scope="module")
def long_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "slog2info.txt"
    with path.open("w") as file:
        for number in range(LINES):
            message = f"pressure {number % 977} kPa at stroke {number}"
            file.write(log_line(1800000000 + number / 500, message, severity=number % 8))
    yield path
    path.unlink()


def peak_memory(pid):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def test_analysis_grows_in_step_with_the_threads(tmp_path, report):
    def seconds(thread_count):
        (path := tmp_path / "pidin.txt").write_text(crowded_listing(thread_count))
        started = time.process_time()
        capture = read_capture(path)
        took = time.process_time() - started
        capture.close()
        assert len(capture.sample.threads) == thread_count + 3
        assert sum(each.kind == "deadlock" for each in capture.diagnosis.findings) == thread_count // 1000
        return took

    small, large = map(min, zip(*((seconds(2000), seconds(20_000)) for _ in range(5)), strict=True))
    detail = f"{large * 1000:.0f} ms and {small * 1000:.0f} ms of CPU, best of 5"
    report("20,000 threads parsed and analysed", "2,000 threads", large / small, 15, detail)


async def test_memory_of_a_long_log_on_screen(long_log, terminal, report):
    screen = terminal("open", long_log)
    await screen.shows(f"of {LINES:,}")
    screen.type("3G")
    await screen.shows(f"stroke {LINES - 1}")
    peak, size = peak_memory(screen.process.pid), long_log.stat().st_size
    detail = f"peak of the whole process, indexed and at its last line: {peak >> 20} MiB for {size >> 20} MiB"
    report("Memory of the screen on a million-line log", "the file's size", peak / size, 0.75, detail)


def test_memory_of_a_long_log_as_json(long_log, environment, report):
    peak = entries = 0
    with subprocess.Popen([COMMAND, "open", long_log, "--json"], stdout=subprocess.PIPE) as process:
        while data := process.stdout.read(1 << 20):
            entries += data.count(b"{")
            peak = max(peak, peak_memory(process.pid))
    assert entries == LINES + 1
    size = long_log.stat().st_size
    report("Memory of `open --json` on it", "the file's size", peak / size, 0.75, f"peak {peak >> 20} MiB")


async def test_first_screen_of_a_long_log(long_log, terminal, report, monkeypatch, tmp_path):
    # An installed package has its bytecode. The first pair of launches writes it, and lnav's settings.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))

    async def seconds(command, *arguments):
        started = time.monotonic()
        screen = terminal(*arguments, long_log, command=command)
        while b"kPa at stroke" not in screen.raw:
            assert screen.process.poll() is None, screen.text
            await asyncio.sleep(0.002)
        took = time.monotonic() - started
        screen.process.kill()
        await screen.ended()
        return took

    pairs = [(await seconds(COMMAND, "open"), await seconds(need("lnav"))) for _ in range(8)]
    ours, theirs = map(statistics.median, zip(*pairs[1:], strict=True))
    detail = (
        f"{ours * 1000:.0f} ms and {theirs * 1000:.0f} ms from launch to a log line on screen, median of 7"
    )
    report("First screen of a million-line log", "lnav", ours / theirs, 0.75, detail)
