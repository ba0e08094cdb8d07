"""Attaching to a process that nobody here started: who may, and that it survives the debugger's end."""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qnx_workbench.targets import debug_relay
from tests.support.fixtures.debugging import debuggers_of, place_in, place_of
from tests.support.fixtures.session import caller, restarted
from tests.support.needs import need
from tests.support.programs import copy_case
from tests.support.waiting import until

ROUNDS = 50
# What the debugger is doing when it is ended. A hot condition has it in the middle of something.
DOINGS = ("stopped", "running", "testing", "watching")


async def attach(call, target, pid, doing):
    """Attaches, and leaves breakpoints in the process or about to be."""
    breakpoints = {
        "stopped": ["tick"],
        "running": [{"at": "tick", "when": "count < 0"}],
        "testing": [{"at": "tick", "when": "count < -0.5"}],
        "watching": [{"watch": "sum"}, {"at": "tick", "when": "count < 0"}],
    }[doing]
    attached = await call("debug", target=target, pid=pid, action="attach", breakpoints=breakpoints)
    assert attached["ok"] and {each["state"] for each in attached["breakpoints"]} == {"set"}, attached
    moving = {"count": 1000, "wait_s": 0.02} if doing != "stopped" else {}
    going = await call("debug", target=target, pid=pid, action="continue", **moving)
    assert going["state"] == ("stopped" if doing == "stopped" else "running"), going


@pytest.mark.timeout(600)
@pytest.mark.parametrize("way", ["detach", "cancel", "quit", "killed-gdb", "cut-link"])
async def test_an_attached_process_survives(agent, workbench, host, sshd, register_sshd, counter, way):
    target, pid, folder = register_sshd(sshd), counter.pid, host.locations.state / "gdb"
    chance, state, cancelled = random.Random(way), workbench.timeline.state, 0

    def has_watch():
        return any(each.values and not each.is_over for each in state.debugged.values())

    for number in itertools.count():
        # A call that ends before its cancellation does not count.
        if (cancelled if way == "cancel" else number) == ROUNDS:
            break
        doing = DOINGS[number % len(DOINGS)]
        if way == "quit":
            async with restarted(host) as (_, person):
                await attach(person, target, pid, doing)
        elif way == "cancel":
            # Some are cancelled while they attach, and the rest while they wait for a stop.
            if number % 2:
                await attach(agent, target, pid, doing)
            going = {"action": "continue", "count": 1000, "watch": ["count"], "wait_s": 50}
            calling = asyncio.create_task(
                agent("debug", target=target, pid=pid, **(going if number % 2 else {"action": "attach"}))
            )
            # The watch shows that the call has begun to act. One that is cancelled sooner has done nothing.
            await until(has_watch if number % 2 else lambda: debuggers_of(pid, folder))
            await asyncio.wait([calling], timeout=chance.uniform(0.01, 0.1))
            calling.cancel()
            await until(lambda: not workbench.dispatcher.active)
            if state.calls[max(state.calls)].state == "cancelled":
                cancelled += 1
            else:
                await agent("debug", target=target, pid=pid, action="detach")
        else:
            await attach(agent, target, pid, doing)
            if way == "detach":
                assert (await agent("debug", target=target, pid=pid, action="detach"))["state"] == "detached"
            elif way == "killed-gdb":
                [gdb] = [each for each, kind in debuggers_of(pid, folder).items() if kind == "gdb"]
                os.kill(gdb, signal.SIGKILL)
            else:
                sshd.cut()
        await counter.is_free_and_right(folder)
        if way in ("killed-gdb", "cut-link"):
            await until(lambda: all(each.is_over for each in workbench.timeline.state.debugged.values()))
            assert "The debugger was lost" in (await agent("debug", target=target, pid=pid))["summary"]


@pytest.mark.parametrize("way", ["gdb", "server", "relay"])
async def test_on_local_it_survives_the_end_of_each_part(person, host, counter, way):
    folder = host.locations.state / "gdb"
    await attach(person, "local", counter.pid, "running" if way != "server" else "stopped")
    # A thread stands on its breakpoint once the relay has had gdbserver write the registers.
    stop = (await person("debug", target="local")).get("stop")
    registers = Path(f"/proc/{stop['thread']}/syscall") if stop else None
    await until(lambda: not stop or registers.read_text().split()[-1] == stop["frames"][0]["address"])
    for pid in [each for each, kind in debuggers_of(counter.pid, folder).items() if kind == way]:
        os.kill(pid, signal.SIGTERM if way == "relay" else signal.SIGKILL)
    await counter.is_free_and_right(folder)


async def test_it_goes_on_when_the_link_falls_silent(agent, sshd, register_sshd, counter, monkeypatch):
    monkeypatch.setattr(debug_relay, "SILENCE_S", 1.5)
    await attach(agent, register_sshd(sshd), counter.pid, "stopped")
    sshd.freeze()
    try:
        await counter.is_free_and_right()
    finally:
        sshd.thaw()


async def test_it_survives_a_killed_workbench(workspace, host, counter):
    script = f"""
import asyncio, os
from pathlib import Path
from qnx_workbench.host.context import Host
from tests.support.fixtures.session import restarted
from tests.workflows.debugging.test_attaching import attach
async def main():
    async with restarted(Host.load(Path({str(workspace)!r}))) as (_, person):
        await attach(person, "local", {counter.pid}, "running")
        os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    killed = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
    assert await killed.wait() == -9
    await counter.is_free_and_right(host.locations.state / "gdb")


async def test_symbols_are_those_of_the_build_that_runs(agent, workspace, ssh_target, counter):
    """The file on the target has been replaced, and the workspace has the build that runs."""
    tick, program = place_in(workspace, "counter.c", "tick"), os.readlink(f"/proc/{counter.pid}/exe")
    os.unlink(program)
    subprocess.run(
        [need("gcc"), "-g", copy_case(workspace, "average.c"), "-o", program], cwd=workspace, check=True
    )
    await agent("debug", target=ssh_target, pid=counter.pid, action="attach", breakpoints=[tick])
    stop = (await agent("debug", target=ssh_target, action="continue"))["stop"]
    assert place_of(stop) == tick and "pthread_mutex_lock" in str(stop["frames"][0]["source"])


async def test_a_library_that_was_replaced_gets_no_breakpoint(person, workbench, workspace):
    need("gdbserver")
    (workspace / "part.c").write_text("int part(int n) { return n + 1; }")
    (workspace / "user.c").write_text(
        '#include <unistd.h>\nint part(int); int main() { write(1, "\\n", 1); for (;;) usleep(part(999)); }'
    )
    gcc = [need("gcc"), "-g", "-Wl,--build-id"]
    library = [*gcc, "-shared", "-fPIC", "part.c", "-o", "libpart.so"]
    subprocess.run(library, cwd=workspace, check=True)
    subprocess.run(
        [*gcc, "user.c", "-L.", "-lpart", f"-Wl,-rpath,{workspace}", "-o", "user"], cwd=workspace, check=True
    )
    with subprocess.Popen([workspace / "user"], stdout=subprocess.PIPE) as user:
        try:
            user.stdout.readline()
            (workspace / "part.c").write_text("void pad(void) {} int part(int n) { return n; }")
            subprocess.run(library, cwd=workspace, check=True)
            attached = await person(
                "debug", target="local", pid=user.pid, action="attach", breakpoints=["part.c:1"]
            )
            assert "libpart.so has been replaced" in attached["summary"]
            assert attached["breakpoints"][0]["state"] == "pending"
            user.kill()
            await until(lambda: user.poll() is not None)
            await until(lambda: all(each.is_over for each in workbench.timeline.state.debugged.values()))
            assert (await person("debug", target="local"))["summary"].startswith(
                "user was killed while it was stopped."
            )
        finally:
            user.kill()


async def test_an_agent_attaches_only_to_what_it_could_stop(agent, person, ssh_target, sshd, counter):
    for target, pid in (
        ("local", counter.pid),
        (ssh_target, sshd.pid),
        (ssh_target, 1),
        (ssh_target, os.getpid()),
    ):
        stopping = (
            await agent("process_stop", target=target, pid=pid, signal="USR2") if pid == counter.pid else None
        )
        refused = await agent("debug", target=target, pid=pid, action="attach")
        assert refused["error"]["code"] == "process_not_allowed", refused
        assert not stopping or stopping["error"]["code"] == "process_not_allowed"
    own = await person("debug", target="local", pid=os.getpid(), action="attach")
    assert own["error"]["code"] == "process_not_allowed"
    # Nor does the person's session open the process to it.
    assert (await person("debug", target="local", pid=counter.pid, action="attach"))["ok"]
    assert (await agent("debug", target="local", pid=counter.pid))["error"]["code"] == "process_not_found"


async def test_the_card_says_that_the_process_will_be_held(workbench, screen_client, ssh_target, counter):
    workbench.gate.set_level(ssh_target, "ask")
    agent = caller(workbench, workbench.presence.join("agent", "agent"))
    asking = asyncio.create_task(agent("debug", target=ssh_target, pid=counter.pid, action="attach"))
    [waiting] = await until(lambda: workbench.timeline.state.waiting)
    facts = dict(waiting.plan.facts)
    assert facts["Program"].endswith("/counter") and facts["Effect"].startswith("The process will be held")
    assert (waiting.plan.risk, debuggers_of(counter.pid)) == ("destroy", {})
    asking.cancel()
