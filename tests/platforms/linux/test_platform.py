"""The C scanner and the shell fallback, on real programs."""

import asyncio
import os
import signal
import subprocess

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.threads import WaitsFor
from qnx_workbench.platforms.linux import log_files
from qnx_workbench.platforms.linux.platform import LinuxPlatform
from qnx_workbench.platforms.linux.scan import parse_scan
from qnx_workbench.transport.local import LocalTransport
from qnx_workbench.waits.findings import diagnose, find
from tests.support.fixtures.userland import log_line
from tests.support.needs import PROJECT, need
from tests.support.sshd import descendants
from tests.support.waiting import executable_of, until


@pytest.fixture(scope="session")
def scanner_program(tmp_path_factory):
    folder, native = tmp_path_factory.mktemp("scanner"), PROJECT / "native/runner/scan"
    (folder / "main.c").write_text(
        '#include "scan_linux.h"\nint main(int c, char **v) { return scan_main(c, v); }'
    )
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wall", "-Wextra", "-Werror"]
    sources = [folder / "main.c", *native.glob("scan_*.c")]
    subprocess.run([need("gcc"), *flags, f"-I{native}", *sources, "-o", folder / "scanner"], check=True)
    return str(folder / "scanner")


@pytest.fixture
async def system(request, scanner_program, tmp_path):
    reader = getattr(request, "param", "scanner")

    async def runner():
        if reader == "shell":
            raise WorkbenchError("tool_missing", "There is no compiler.", "Install gcc.")
        return scanner_program if reader == "scanner" else "/bin/false"

    system = LinuxPlatform(LocalTransport(os.environ), str(tmp_path / "slog2"), runner)
    yield system
    await system.aclose()


either_way = pytest.mark.parametrize("system", ["scanner", "shell"], indirect=True)


async def threads_in(system, pid, states):
    seen = []

    async def settled():
        seen[:] = [each for each in (await system.sample()).threads if each.pid == pid]
        return sorted(each.state for each in seen) == sorted(states)

    await until(settled, 20, lambda: seen)
    return seen


async def three_samples(system):
    return [await system.sample() for _ in range(3)]


@pytest.mark.parametrize(
    ("kind", "size"), [("ring", 1), ("ring", 2), ("ring", 3), ("recursive", 2), ("robust", 2), ("timed", 2)]
)
async def test_mutex_owners_and_joins_come_from_the_futex_words(system, start_waits, kind, size):
    pid = start_waits(kind, size)
    threads = await threads_in(system, pid, ["JOIN", *["MUTEX"] * size])
    (finding,) = find(await three_samples(system), pids=[pid])
    assert finding.certainty == ("possible" if kind == "timed" else "confirmed")
    assert {each.tid for each in finding.threads} == {
        each.tid for each in threads if each.thread_name == "taker"
    }
    assert [each.tid for each in finding.waiting] == [pid]


async def test_a_deadlock_is_still_seen_after_a_stop(system, start_waits):
    pid = start_waits("timed", 2)
    await threads_in(system, pid, ["JOIN", "MUTEX", "MUTEX"])
    os.kill(pid, signal.SIGSTOP)
    await threads_in(system, pid, ["STOPPED"] * 3)
    os.kill(pid, signal.SIGCONT)
    await threads_in(system, pid, ["JOIN", "MUTEX", "MUTEX"])


async def test_the_owner_of_a_priority_inheriting_mutex(system, start_waits):
    pid = start_waits("inheriting")
    threads = await threads_in(
        system, pid, ["SIGSUSPEND" if os.uname().machine == "x86_64" else "RECEIVE", "MUTEX"]
    )
    assert [each.waits_for for each in threads if each.state == "MUTEX"] == [WaitsFor(pid, pid)]


async def test_a_deadlock_between_processes(system, start_waits):
    pid = start_waits("shared")
    (child,) = descendants(pid)
    for each in (pid, child):
        await threads_in(system, each, ["MUTEX"])
    (finding,) = find(await three_samples(system), pids=[pid])
    assert {each.pid for each in finding.threads} == {pid, child}


async def test_a_mutex_that_a_thread_took_to_its_grave(system, start_waits):
    pid = start_waits("abandoned")
    await threads_in(system, pid, ["JOIN", "MUTEX"])
    assert "owner ended" in find(await three_samples(system), pids=[pid])[0].summary


async def test_other_waits_have_qnx_names_and_idle_threads_are_reused(system, start_waits):
    pid = start_waits("idle", 4)
    states = ["JOIN", "CONDVAR", "SEM", "REPLY", "NANOSLEEP"]
    threads = {each.state: each for each in await threads_in(system, pid, states)}
    assert threads["REPLY"].blocked_on.startswith("read pipe:")
    assert threads["NANOSLEEP"].thread_name == "a\tb\\n\n)"
    _, before, after = [await threads_in(system, pid, states) for _ in range(3)]
    assert all(old is new for old, new in zip(before, after, strict=True))
    os.kill(pid, signal.SIGKILL)
    await threads_in(system, pid, ["DEAD"])


async def test_heavy_contention_is_never_confirmed(system, start_waits):
    pid = start_waits("contend", 8)
    samples = []
    for _ in range(60):
        samples = [*samples[-39:], await system.sample()]
        assert [each for each in find(samples, pids=[pid]) if each.certainty == "confirmed"] == []
        await asyncio.sleep(0.03)
    assert any(each.pid == pid and each.state == "MUTEX" for sample in samples for each in sample.threads)


@pytest.mark.parametrize("system", ["shell", "broken scanner"], indirect=True)
async def test_the_fallback_lists_threads_and_says_what_it_cannot_see(system, start_waits):
    pid = start_waits("ring", 2)
    sample = await system.sample(descriptors_of=[pid])
    (process,) = [each for each in sample.processes if each.pid == pid]
    assert (process.name, process.ppid, process.uid) == ("known-waits", os.getpid(), os.getuid())
    assert process.args.endswith("known-waits ring 2") and process.descriptors[1].path.startswith("pipe:")
    assert sorted(each.thread_name or "" for each in sample.threads if each.pid == pid) == [
        "",
        "taker",
        "taker",
    ]
    assert "scanner cannot run" in diagnose([sample], pids=[pid]).unseen[0]


@either_way
async def test_kernel_threads_are_left_out(system):
    processes = (await system.sample()).processes
    assert os.getpid() in [each.pid for each in processes]
    assert not [each for each in processes if each.name.startswith(("kthreadd", "kworker/"))]


async def test_a_killed_scanner_and_a_cancelled_call_do_no_harm(system, scanner_program):
    await system.sample()
    for pid in descendants(os.getpid()):
        if executable_of(pid) == scanner_program:
            os.kill(pid, signal.SIGKILL)
    cancelled = asyncio.create_task(system.sample())
    await asyncio.sleep(0)
    cancelled.cancel()
    sample = await system.sample()
    assert os.getpid() in [each.pid for each in sample.processes]
    assert not [each for each in sample.unseen if "scanner" in each]


class Log:
    def __init__(self, system, tmp_path):
        (tmp_path / "slog2").mkdir()
        self._system, self._position, self._written = system, None, 0
        self.path = tmp_path / "slog2/my pump.4107.log"

    def write(self, count):
        with self.path.open("a") as file:
            file.writelines(log_line(100 + at, at) for at in range(self._written, self._written + count))
        self._written += count

    def rotate(self):
        self.path.rename(f"{self.path}.1")

    async def read(self):
        reading = await self._system.read_log(self._position)
        self._position = reading.position
        return " ".join([*(each.mark for each in reading.marks), *(each.message for each in reading.entries)])


@either_way
async def test_logs_are_followed_across_rotation_and_losses_are_marked(system, tmp_path):
    log = Log(system, tmp_path)
    assert await log.read() == ""
    log.write(2)
    assert [await log.read(), await log.read()] == ["0 1", ""]
    log.write(1)
    log.rotate()
    assert await log.read() == "2"
    log.write(2)
    assert await log.read() == "3 4"
    for _ in range(2):
        log.write(1)
        log.rotate()
    log.write(1)
    assert await log.read() == "gap 6 7"


@either_way
async def test_a_reboot_and_a_restored_snapshot_are_marked(system, tmp_path):
    log = Log(system, tmp_path)
    log.write(1)
    saved = log.path.read_text()
    log.write(2)
    await log.read()
    log.path.write_text(saved)
    assert await log.read() == "gap"
    log.write(1)
    assert await log.read() == "3"
    assert [each.mark for each in (await system.read_log({"boot": "an earlier one"})).marks] == ["restart"]


@either_way
async def test_a_long_file_is_read_in_whole_entries(system, tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "MAX_FILE_BYTES", 200)
    log = Log(system, tmp_path)
    log.path.write_text("".join(log_line(at, f"{at}\nof two lines") for at in range(3)) + "9.000  half a li")
    assert " ".join([await log.read() for _ in range(4)]).strip() == " ".join(
        f"{at}\nof two lines" for at in range(3)
    )


def test_a_sample_in_the_spool_of_an_older_run_is_read():
    lines = [
        "scan 1 50.0",
        "P 70 1 0 4096 8192 pump /tmp/pump pump",
        "T 70 70 CONDVAR 0 OTHER 900 -1 0 0 0 (0x40) pump",
        "D 70 3 pipe:[9]",
        "end 0",
    ]
    sample = parse_scan("".join(f"{line}\n" for line in lines).replace(" ", "\t").encode())
    assert [(each.state, each.timed) for each in sample.threads] == [("CONDVAR", None)]
    assert sample.processes[0].descriptors[0].path == "pipe:[9]"


@either_way
async def test_the_load_and_the_free_memory_are_the_kernels(system, start_waits):
    for _ in range(os.cpu_count()):
        start_waits("spin")
    samples = [await system.sample()]
    assert system.cpu_load(samples) is None

    async def has_ticked():
        samples[1:] = [await system.sample()]
        return sum(samples[1].cpu_ticks) - sum(samples[0].cpu_ticks) >= 50

    await until(has_ticked)
    assert 100 * len(os.sched_getaffinity(0)) / os.cpu_count() / 2 <= system.cpu_load(samples) <= 100
    facts = await system.describe()
    assert samples[1].free_bytes == pytest.approx(facts.free_bytes, abs=facts.total_bytes / 10)


async def test_waiting_for_a_disk_is_no_load_and_a_guests_time_counts_once(system):
    def sampled(ticks):
        memory = "MemTotal: 900 kB\\nMemFree: 100 kB\\nMemAvailable: 700 kB\\n"
        return parse_scan(f"scan\t2\t1.0\nS\tcpu  {ticks}\\ncpu0 1\t{memory}\nend\t0\n".encode())

    before, after = sampled("10 0 10 500 10 0 0 0 0 0"), sampled("30 1 12 560 25 1 1 0 20 0")
    assert (system.cpu_load([before, after]), after.free_bytes) == (25, 700 << 10)
    assert system.cpu_load([after, after]) is system.cpu_load([after, sampled("")]) is None
