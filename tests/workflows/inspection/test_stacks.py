"""The stacks of live processes: when a person asks, for a deadlock on screen, and at a stop."""

import asyncio
import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.model.results.inspection import ProcessStacks
from qnx_workbench.model.streams import THREADS
from qnx_workbench.model.wire import from_wire
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.history import load_history
from qnx_workbench.workflows.inspection import monitors
from qnx_workbench.workflows.inspection.stacks import LiveStacks
from tests.support.listings import SYSTEM, listing
from tests.support.live_views import first, views
from tests.support.needs import need
from tests.support.programs import copy_example, line_with, poll_to_the_end, write_program
from tests.support.waiting import is_alive, until

ALL_BLOCKED = "int ends[2]; pipe(ends); fork() ? wait(0) : read(ends[0], ends, 1);"
# Each thread checks what its call returns. A byte on the FIFO `go` lets them all go on.
SENSITIVE = r"""#include <pthread.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>
static int ends[2];
static char data[1 << 20];
static sigset_t wanted;
static void *send_all(void *unused) {
    printf("wrote %zd\n", write(ends[1], data, sizeof data));
    return unused;
}
static void *await_signal(void *unused) {
    printf("signal %d\n", sigwaitinfo(&wanted, 0) == SIGUSR1);
    return unused;
}
int main(int argc, char **argv) {
    pthread_t writer, waiter;
    struct epoll_event event = {EPOLLIN};
    int poller = epoll_create1(0);
    pipe(ends);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, 0);
    epoll_ctl(poller, EPOLL_CTL_ADD, open(argv[1], O_RDWR), &event);
    pthread_create(&writer, 0, send_all, 0);
    pthread_create(&waiter, 0, await_signal, 0);
    printf("events %d\n", epoll_wait(poller, &event, 1, -1));
    pthread_kill(waiter, SIGUSR1);
    pthread_join(waiter, 0);
    if (!fork()) {
        close(ends[1]);
        while (read(ends[0], data, sizeof data) > 0) continue;
        _exit(0);
    }
    pthread_join(writer, 0);
}
"""


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(monitors, "PERIOD_S", 0.1)


@pytest.fixture
def takings(monkeypatch):
    """The pids of each taking of stacks."""
    seen, take = [], LiveStacks.take

    async def noted(self, target, sample, pids, *more):
        seen.append(list(pids))
        return await take(self, target, sample, pids, *more)

    monkeypatch.setattr(LiveStacks, "take", noted)
    return seen


@pytest.fixture
async def start(person):
    """`await start(source)` gives a background run, which is stopped afterwards. Ask for its target first."""
    started = []

    async def start(source, target="local", **arguments):
        run = await person("run_start", target=target, source=source, **arguments)
        assert run["ok"], run
        started.append(run)
        return run

    yield start
    for run in started:
        await person("run_stop", target=run["target"], run_id=run["run_id"], grace_s=0)


@pytest.fixture
def either_target(request):
    return "local" if request.param == "linux" else request.getfixturevalue("qnx_target")


on_both = pytest.mark.parametrize(
    "either_target", ["linux", pytest.param("qnx", marks=pytest.mark.sshd)], indirect=True
)


@contextlib.contextmanager
def by_hand(folder, source, *arguments):
    """A program that the workbench neither built nor started."""
    subprocess.run([need("gcc"), "-g", "-pthread", "-w", source, "-o", "by-hand"], cwd=folder, check=True)
    with subprocess.Popen([folder / "by-hand", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def settled(person, pid, count, target="local"):
    """The process's threads, once there are `count` and all of them wait."""

    async def waiting():
        listed = await person("processes", target=target, pid=pid, include_threads=True)
        threads = [thread for process in listed["processes"] for thread in process["threads"]]
        return len(threads) == count and all(each["state"] != "RUNNING" for each in threads) and threads

    return await until(waiting)


async def deadlocked(person, pid, target="local"):
    async def locked():
        threads = await settled(person, pid, 3, target)
        return [each["state"] for each in threads] == ["JOIN", "MUTEX", "MUTEX"] and threads

    return await until(locked)


async def stacks_of(person, pid, target="local", **more):
    result = await person("thread_stacks", target=target, pid=pid, **more)
    assert result["ok"], result
    return from_wire(ProcessStacks, result)


def own(stack):
    return [frame for frame in stack.frames if frame.user_code]


def current_lines(stacks):
    return [next(line.text.strip() for line in own(stack)[0].source if line.current) for stack in stacks]


DEADLOCKED_AT = [
    "pthread_join(planner, NULL);",
    "pthread_mutex_lock(&map_lock);",
    "pthread_mutex_lock(&route_lock);",
]


@on_both
async def test_a_runs_threads_have_source_and_locals(either_target, person, start, workspace, capabilities):
    run = await start(copy_example(workspace, "deadlock"), either_target)
    threads = await deadlocked(person, run["pid"], either_target)
    twice = await asyncio.gather(*(stacks_of(person, run["pid"], either_target) for _ in range(2)))
    for found in twice:
        assert [(each.pid, each.tid) for each in found.stacks] == [
            (each["pid"], each["tid"]) for each in threads
        ]
        assert (current_lines(found.stacks), found.unseen) == (DEADLOCKED_AT, ())
    (frame,) = own(found.stacks[1])
    line = line_with(workspace, "deadlock.c", "lock(&map_lock)")
    assert [each.line for each in frame.source] == list(range(line - 5, line + 6))
    assert (frame.fullname, frame.locals[0].name) == (str(workspace / "deadlock.c"), "unused")
    runs = Path(capabilities.runs.record(run["run_id"]).remote_directory).parent
    assert is_alive(run["pid"]) and not list(runs.rglob("stacks*"))


async def test_each_of_the_users_frames_in_a_runs_child_has_source(person, start, workspace):
    before = "void inner(int depth) { pause(); } void outer(void) { int held = 7; inner(2); }"
    run = await start(
        write_program(workspace, 'if (!fork()) outer(); printf("up\\n"); wait(0);', before=before)
    )
    await person("run_poll", target="local", run_id=run["run_id"], wait_s=30)
    listed = await person("processes", target="local", name="program")
    (child,) = [each["pid"] for each in listed["processes"] if each["ppid"] == run["pid"]]
    await settled(person, child, 1)
    (stack,) = (await stacks_of(person, child)).stacks
    assert [(frame.function, bool(frame.source)) for frame in own(stack)] == [
        ("inner", True),
        ("outer", True),
        ("main", True),
    ]
    assert [frame.locals[0].value for frame in own(stack)[:2]] == ["2", "7"]


async def test_a_program_started_by_hand_has_source_if_it_is_of_the_workspace(person, workspace, tmp_path):
    with by_hand(workspace, copy_example(workspace, "deadlock")) as process:
        await deadlocked(person, process.pid)
        assert current_lines((await stacks_of(person, process.pid)).stacks) == DEADLOCKED_AT
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with by_hand(elsewhere, copy_example(elsewhere, "deadlock")) as process:
        await deadlocked(person, process.pid)
        found = await stacks_of(person, process.pid)
    assert [(own(stack)[0].function, own(stack)[0].source) for stack in found.stacks][1] == (
        "plan_route",
        None,
    )
    assert "open the workspace" in found.unseen[0]
    gone = await stacks_of(person, process.pid)
    assert not gone.stacks and "has ended" in gone.unseen[0]


@pytest.mark.parametrize("ours", [True, False], ids=["a run", "by hand"])
async def test_no_call_fails_or_is_cut_short(person, start, workspace, ours):
    (workspace / "sensitive.c").write_text(SENSITIVE)
    os.mkfifo(go := workspace / "go")
    with contextlib.ExitStack() as cleanup:
        run = await start("sensitive.c", args=[str(go)]) if ours else None
        process = None if ours else cleanup.enter_context(by_hand(workspace, "sensitive.c", go))
        pid = run["pid"] if ours else process.pid
        for _ in range(2):
            threads = await settled(person, pid, 3)
            found = await stacks_of(person, pid)
            assert [own(stack)[0].function for stack in found.stacks] == ["main", "send_all", "await_signal"]
        assert [own(stack)[0].locals is None for stack in found.stacks] == [False, True, False]
        assert f"thread {threads[1]['tid']}, which was not paused" in found.unseen[-1]
        go.write_text("x")
        said = (await poll_to_the_end(person, run))["everything"] if ours else process.stdout.read()
    assert said.splitlines() == ["events 1", "signal 1", f"wrote {1 << 20}"]


async def test_no_call_fails_on_aarch64_either(guests, capabilities, person, start, workspace):
    need("aarch64-linux-gnu-gcc")
    await guests("aarch64le")
    assert (await person("target_create", name="arm", os="linux", arch="aarch64le", boot_timeout_s=400))["ok"]
    transport = (await capabilities.targets.connect("arm")).transport
    await transport.run(["mkfifo", "/tmp/go"])
    (workspace / "sensitive.c").write_text(SENSITIVE)
    run = await start("sensitive.c", "arm", args=["/tmp/go"])
    await settled(person, run["pid"], 3, "arm")
    found = await stacks_of(person, run["pid"], "arm")
    assert [own(stack)[0].function for stack in found.stacks] == ["main", "send_all", "await_signal"]
    await transport.run(["sh", "-c", "echo > /tmp/go"])
    said = (await poll_to_the_end(person, run))["everything"]
    assert said.splitlines() == ["events 1", "signal 1", f"wrote {1 << 20}"]


@pytest.mark.slow
async def test_the_chosen_one_of_5000_threads_is_read(person, start, workspace):
    before = "void *idle(void *number) { for (;;) pause(); }"
    body = """pthread_t t; pthread_attr_t small; pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 65536);
        for (long i = 1; i < 5000; i++) pthread_create(&t, &small, idle, (void *)i); puts("up"); pause();"""
    run = await start(write_program(workspace, body, before=before))
    await person("run_poll", target="local", run_id=run["run_id"], wait_s=60)
    tids = [int(name) for name in os.listdir(f"/proc/{run['pid']}/task")]
    found = await stacks_of(person, run["pid"], tid=tids[4321])
    (chosen,) = [stack for stack in found.stacks if stack.tid == tids[4321]]
    assert (len(found.stacks), own(chosen)[0].locals[0].value) == (64, hex(4321))
    assert "4936 other threads" in found.unseen[-1].replace(",", "")


async def test_what_dumper_needs_is_not_paused(person, stock_qnx, qnx_userland):
    qnx_userland.serve("pidin.txt", listing(*SYSTEM, "8195 1 proc/boot/devb-sdmmc 21r RECEIVE 1"))
    asked = qnx_userland.directory / "slog2/asked"
    qnx_userland.install("dumper", f'#!/bin/sh\necho "$2" >> {asked}; echo Permission denied >&2\n')
    for pid, words in (
        (1, "could hang the target"),
        (8195, "could hang the target"),
        (20483, "root, or sudo"),
    ):
        found = await stacks_of(person, pid, stock_qnx)
        assert not found.stacks and words in found.unseen[0]
    assert asked.read_text() == "20483\n"


async def test_an_agent_gets_no_such_tool(agent):
    assert not (await agent("thread_stacks", target="local", pid=os.getpid()))["ok"]


async def next_views(screen, count):
    return [await first(screen, lambda view: True) for _ in range(count)]


@on_both
async def test_a_deadlock_on_screen_gets_its_lines_once(
    either_target, workbench, person, start, start_waits, workspace, takings
):
    start_waits("ring", 2)
    run = await start(copy_example(workspace, "deadlock"), either_target)
    screen = views(workbench, either_target)
    view = await first(screen, lambda view: view.stacks)
    assert sorted(current_lines(view.stacks)) == DEADLOCKED_AT and own(view.stacks[-1])[0].function == "main"
    assert not any(frame.locals for stack in view.stacks for frame in stack.frames)
    assert all(later.stacks == view.stacks for later in await next_views(screen, 6))
    assert takings == [[run["pid"]]]
    await person("run_stop", target=either_target, run_id=run["run_id"])
    ended = await first(screen, lambda view: all(each.pid != run["pid"] for each in view.sample.threads))
    assert ended.stacks == ()


async def test_taking_stacks_does_not_make_a_finding_waver(workbench, person, start, workspace, takings):
    run = await start(write_program(workspace, ALL_BLOCKED))
    screen = views(workbench, "local")

    def verdicts(view):
        return [(each.kind, each.certainty) for each in view.findings if each.threads[0].pid == run["pid"]]

    await first(screen, lambda view: verdicts(view) == [("all_blocked", "confirmed")])
    asking = asyncio.create_task(stacks_of(person, run["pid"]))
    seen = await next_views(screen, 15)
    await asking
    assert all(verdicts(view) == [("all_blocked", "confirmed")] for view in seen)
    assert len((await first(screen, lambda view: view.stacks)).stacks) == len(takings) == 2


async def test_a_failure_is_not_tried_again(qnx_target, workbench, start, workspace, qnx_dumper, takings):
    qnx_dumper.set("refuses-live")
    await start(copy_example(workspace, "deadlock"), qnx_target)
    screen = views(workbench, qnx_target)
    await first(screen, lambda view: takings)
    assert not any(view.stacks for view in await next_views(screen, 8)) and len(takings) == 1


@pytest.mark.parametrize("ending", [{"stop_on_deadlock": True}, {"timeout_s": 1}])
async def test_a_run_keeps_its_own_stacks_while_a_screen_looks(workbench, agent, workspace, ending):
    looking = asyncio.create_task(first(views(workbench, "local"), lambda view: False))
    result = await agent(
        "deploy_and_run", target="local", source=copy_example(workspace, "deadlock"), **ending
    )
    looking.cancel()
    diagnosis = result["diagnosis"]
    assert (diagnosis["findings"][0]["certainty"], len(diagnosis["stacks"])) == ("confirmed", 3)


async def test_the_journal_keeps_the_lines_for_a_replay(workbench, start, workspace):
    await start(copy_example(workspace, "deadlock"))
    view = await first(views(workbench, "local"), lambda view: view.stacks)
    await workbench.journal.flush(with_streams=True)
    history = load_history(workbench.journal.path, None, workbench_running=True)
    replayed = await ReplayClient(workbench.journal.path, history).read(THREADS, "local", 0, wait_s=0)
    assert replayed.items[-1].stacks == view.stacks


@on_both
async def test_a_persons_stop_of_a_deadlocked_run_has_stacks(
    either_target, workbench, person, start, workspace
):
    run = await start(copy_example(workspace, "deadlock"), either_target)
    await deadlocked(person, run["pid"], either_target)
    stopped = await person("run_stop", target=either_target, run_id=run["run_id"])
    assert (stopped["outcome"], stopped["result"]["signal_name"]) == ("stopped", "SIGTERM")
    assert "plan_route at deadlock.c:" in stopped["summary"]
    assert current_lines(workbench.timeline.state.runs[run["run_id"]].diagnosis.stacks) == DEADLOCKED_AT


async def test_other_stops_take_no_stacks(person, agent, start, workspace):
    stuck = await start(copy_example(workspace, "deadlock"))
    healthy = await start(write_program(workspace, "for (;;) usleep(1000);"))
    await deadlocked(person, stuck["pid"])
    for caller, run in ((agent, stuck), (person, healthy)):
        stopped = await caller("run_stop", target="local", run_id=run["run_id"])
        assert stopped["outcome"] == "stopped" and "stacks" not in stopped.get("diagnosis", {})
