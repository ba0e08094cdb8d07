"""A SIGSTOP that stops a process for its debugger can get lost, and is then sent again.

Under a hot breakpoint, gdb and gdbserver now and then take it for one of their own. These tests lose it every
time, since the kernel drops a waiting SIGSTOP when a SIGCONT comes.
"""

import asyncio
import contextlib
import os
import signal
import subprocess

import pytest

from tests.support.fixtures.debugging import debuggers_of, status_of, tracer_of
from tests.support.needs import need
from tests.support.waiting import until

SOURCE = """#include <signal.h>
#include <unistd.h>
static volatile int is_woken, n;
static void wake(int number) { is_woken = number; }
static void hot(void) { n = 1; }
int main(void)
{
    signal(SIGUSR1, wake);
    while (!is_woken)
        usleep(1000);
    for (;;)
        hot();
}
"""
# gdbserver tests the first itself. It has no floating point, so gdb tests the second.
CONDITIONS = ["n < 0", "n < -0.5"]


def has_signal(pid, mask, number):
    return int(status_of(pid, mask), 16) >> (number - 1) & 1


@contextlib.asynccontextmanager
async def losing_the_stop(pid):
    """Loses the SIGSTOP that the block asks for. The process then passes its breakpoint without end."""
    tracer = tracer_of(pid)
    await until(lambda: has_signal(pid, "SigCgt", signal.SIGUSR1) and status_of(pid, "State") == "S")
    await until(lambda: status_of(tracer, "State") == "S")
    os.kill(tracer, signal.SIGSTOP)
    try:
        await until(lambda: status_of(tracer, "State") == "T")
        os.kill(pid, signal.SIGUSR1)
        await until(lambda: status_of(pid, "State") == "t")
        yield
        await until(lambda: has_signal(pid, "ShdPnd", signal.SIGSTOP))
        os.kill(pid, signal.SIGCONT)
    finally:
        os.kill(tracer, signal.SIGCONT)


@pytest.mark.parametrize("condition", CONDITIONS)
async def test_a_pause_whose_signal_is_lost_still_stops_it(agent, workspace, linux_target, condition):
    (workspace / "hot.c").write_text(SOURCE)
    started = await agent("run_start", target=linux_target, source="hot.c", breakpoints=["main"])
    assert started["state"] == "stopped", started
    run = {"target": linux_target, "run_id": started["run_id"]}
    await agent("debug", **run, action="continue", breakpoints=[{"at": "hot", "when": condition}], wait_s=0)
    async with losing_the_stop(started["pid"]):
        pausing = asyncio.create_task(agent("debug", **run, action="pause"))
    paused = await pausing
    assert paused["ok"] and paused["stop"]["reason"] == "paused", paused
    hit = await agent("debug", **run, action="continue", breakpoints=["hot"])
    assert hit["stop"]["reason"] == "breakpoint"


@pytest.mark.sshd
async def test_a_cut_link_frees_it_though_the_signal_is_lost(person, workspace, sshd, register_sshd):
    need("gdbserver")
    (workspace / "hot.c").write_text(SOURCE)
    subprocess.run([need("gcc"), "-g", "-Wl,--build-id", "hot.c", "-o", "hot"], cwd=workspace, check=True)
    with subprocess.Popen([workspace / "hot"]) as hot:
        try:
            await until(lambda: has_signal(hot.pid, "SigCgt", signal.SIGUSR1))
            process = {"target": register_sshd(sshd), "pid": hot.pid}
            await person("debug", **process, action="attach", breakpoints=[{"at": "hot", "when": "n < 0"}])
            assert (await person("debug", **process, action="continue", wait_s=0))["state"] == "running"
            async with losing_the_stop(hot.pid):
                sshd.cut()
            await until(lambda: not debuggers_of(hot.pid), describe=lambda: debuggers_of(hot.pid))
            assert (tracer_of(hot.pid), status_of(hot.pid, "State")) == (0, "R")
        finally:
            hot.kill()
