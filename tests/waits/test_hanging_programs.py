"""Real programs that hang, or only seem to, and what a run says of each."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.programs import MAIN_LINE, run_program, write_program
from tests.support.waiting import until

pytestmark = pytest.mark.slow
PROGRAMS = Path(__file__).parent / "programs"
MORE_TIME = "raise timeout_s"


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hangs")

    def compile_once(name, *flags):
        program = folder / (Path(name).stem + "".join(flags))
        if not program.exists():
            compiler = need("g++" if name.endswith(".cpp") else "gcc")
            subprocess.run(
                [compiler, "-g", "-w", "-pthread", *flags, PROGRAMS / name, "-o", program], check=True
            )
        return program

    return compile_once


@pytest.fixture
def run(agent, workspace, compiled):
    """`await run("hangs.c upgrade")` gives the result of a run that stops on a deadlock."""

    async def run(command, timeout_s=60, flags=()):
        name, *args = command.split()
        binary = shutil.copy(compiled(name, *flags), workspace)
        result = await agent(
            "deploy_and_run",
            target="local",
            binary=str(binary),
            args=args,
            timeout_s=timeout_s,
            stop_on_deadlock=True,
        )
        assert result["ok"], result
        return result

    return run


def verdicts(result):
    return [(each["kind"], each["certainty"]) for each in result["diagnosis"]["findings"]]


def assert_says(result, phrases, step):
    summary, next_step = result["diagnosis"]["summary"], result["diagnosis"]["next_step"]
    assert [each for each in phrases if each not in summary] == [], summary
    assert step in next_step and (MORE_TIME in next_step) == (step == MORE_TIME), next_step
    assert "Found no" not in summary and len(summary) < 600


ALL_BLOCKED = {
    "all-blocked.c": (
        ["All 3 threads", "all-blocked.c:27", "all-blocked.c:21", "all-blocked.c:9"],
        "Release the lock before the wait in main at all-blocked.c:27",
    ),
    "exit-hang.cpp": (["destroy a condition variable, during exit, after main returned", ".cpp:8"], "join"),
    "threads.cpp pool": (["5 threads wait on a condition variable (CONDVAR), in Pool::work"], "notify all"),
    "threads.cpp future": (["waits for a future, in main"], "promise"),
    "threads.cpp static": (["waits for a static variable to be initialised, in setting"], "initialiser"),
    "threads.cpp call_once": (["waits for a call_once"], "initialiser"),
    "hangs.c main_exits": (["The only thread", "(CONDVAR), in await_change"], "notification"),
    "hangs.c short_barrier": (["a barrier that 2 of 3 threads have reached, in arrive"], "barrier"),
    "hangs.c upgrade": (["to write a read-write lock that has a reader"], "reader must unlock"),
    "hangs.c polls_own_pipe": (["waits in poll, in polls_own_pipe"], "polls_own_pipe"),
    "hangs.c unclosed_pipe": (["waits for the child", "itself still has the pipe's write end"], "close"),
    "hangs.c full_pipe": (["waits to write to a full pipe whose other end is in hangs"], "Read what"),
    "hangs.c inherited_semaphore": (["2 threads of 2 processes wait on a semaphore"], "post"),
    "hangs.c flock_twice": (["waits to lock", "has locked"], "first lock"),
    "hangs.c record_lock": (["waits for the child", "has locked"], "first lock"),
    "hangs.c crowd": (["2000 threads wait on a condition variable", "await_change", "in arrive"], "barrier"),
}
DEADLOCKED = {
    "fork-lock.c": (["fork-lock.c:16", "held at fork() by thread", "the parent"], "pthread_atfork"),
    "handler-lock.c": ([".c:8, in a signal handler that interrupted note at handler-lock.c:9"], "handler"),
    "hangs.c second_writer": (["to write a read-write lock held by the main thread"], "one order"),
}
# Something outside the run, or time alone, can still end each of these waits.
NO_FINDING = {
    "cond-far.c": (["(CONDVAR) for up to", "years, in main at cond-far.c:16", "wrong clock"], "clock"),
    "alarm.c": (["only an alarm or a timer"], "alarm.c:7"),
    "hangs.c armed_timer": (["only an alarm or a timer"], "await_change"),
    "hangs.c awaits_sigterm": (["only its handler of SIGTERM"], "awaits_sigterm"),
    "hangs.c named_semaphore": (["waits on a semaphore"], "named_semaphore"),
    "hangs.c reads_fifo": (["waits to read", "commands"], "reads_fifo"),
    "hangs.c opens_fifo": (["waits to open commands"], "opens_fifo"),
    "hangs.c stops": (["is stopped, in stops"], "SIGCONT"),
    "hangs.c owner_pauses": (["waits for a signal, in hold_and_pause", "held up behind"], "Release the lock"),
    "hangs.c wrong_unit": (["sleeps for up to 83 min"], "unit"),
    "hangs.c says_waiting": (["says_waiting"], "have it print"),
    "hangs.c stops_printing": (["waits for a signal"], "stops_printing"),
    "hangs.c prints_steps": (["still printing"], MORE_TIME),
    "hangs.c socket_timeout": (["waits to read a socket for up to 30 s"], MORE_TIME),
    "hangs.c slow_child": (["waits to read a pipe whose other end", "sleeps for up to 30 s"], MORE_TIME),
}
POSSIBLE = {
    "rwlock-cycle.c": ("deadlock", ["has a reader, in main at rwlock-cycle.c:20", "cycle.c:9"], "one order"),
    "hangs.c may_be_notified": ("all_blocked", ["Only its handler of SIGINT"], "notification"),
    "hangs.c child_holds_on": ("deadlock", ["the child may yet unlock it"], "pthread_atfork"),
}


@pytest.mark.parametrize("command", [*ALL_BLOCKED, *DEADLOCKED])
async def test_a_program_that_can_never_go_on_is_stopped_and_explained(run, command):
    result = await run(command)
    kind = "all_blocked" if command in ALL_BLOCKED else "deadlock"
    assert (result["outcome"], verdicts(result)) == ("deadlock", [(kind, "confirmed")])
    assert_says(result, *(ALL_BLOCKED | DEADLOCKED)[command])


@pytest.mark.parametrize("command", NO_FINDING)
async def test_a_wait_that_can_still_end_is_told_and_no_cause_is_named(run, command):
    result = await run(command, timeout_s=1)
    assert (result["outcome"], verdicts(result)) == ("timeout", [])
    assert_says(result, *NO_FINDING[command])


@pytest.mark.parametrize("command", POSSIBLE)
async def test_what_is_not_proved_is_only_possible_and_ends_no_run(run, command):
    kind, *words = POSSIBLE[command]
    result = await run(command, timeout_s=1)
    assert (result["outcome"], verdicts(result)) == ("timeout", [(kind, "possible")])
    assert_says(result, *words)


async def test_a_static_program_may_have_an_alarm_too(run):
    result = await run("alarm.c", timeout_s=1, flags=["-static"])
    assert verdicts(result) == [] and "only an alarm" in result["summary"]


async def test_an_idle_service_does_not_hide_a_blocked_program(agent, workspace):
    service = {"source": write_program(workspace, 'puts("up"); pause();', "idle"), "ready": {"output": "up"}}
    body = "int ends[2]; pipe(ends); read(ends[0], ends, 1);"
    result = await run_program(agent, workspace, body, services=[service], stop_on_deadlock=True)
    (finding,) = result["diagnosis"]["findings"]
    assert (result["outcome"], finding["kind"]) == ("deadlock", "all_blocked")
    assert [each["pid"] for each in finding["threads"]] == [result["pid"]]


@pytest.mark.parametrize(
    ("then", "timeout_s", "outcome"), [("read(peer, &peer, 1);", 60, "deadlock"), ("pause();", 1, "timeout")]
)
async def test_a_program_is_blocked_on_its_service_only_if_that_is_too(
    agent, workspace, then, timeout_s, outcome
):
    before = "#include <sys/socket.h>"
    address = 'struct sockaddr at = {AF_UNIX, "door"}; int door = socket(AF_UNIX, SOCK_STREAM, 0);'
    server = (
        f'{address} bind(door, &at, sizeof at); listen(door, 1); puts("up"); int peer = accept(door, 0, 0);'
    )
    service = {
        "source": write_program(workspace, server + then, "server", before=before),
        "ready": {"output": "up"},
    }
    client = f"{address} connect(door, &at, sizeof at); read(door, &door, 1);"
    result = await run_program(
        agent,
        workspace,
        client,
        before=before,
        services=[service],
        stop_on_deadlock=True,
        timeout_s=timeout_s,
    )
    assert result["outcome"] == outcome
    assert (
        "whose other end is in server" in result["summary"] and f"server.c:{MAIN_LINE}" in result["summary"]
    )


async def test_diagnose_finds_a_blocked_program_that_is_still_running(agent, workspace, compiled):
    binary = shutil.copy(compiled("hangs.c"), workspace)
    started = await agent("run_start", target="local", binary=str(binary), args=["full_pipe"])

    async def has_forked():
        return (await agent("processes", target="local"))["returned"] == 2

    try:
        await until(has_forked)
        for selection in ({}, {"pid": started["pid"]}):
            result = await agent("diagnose", target="local", **selection)
            assert [(each["kind"], len(each["threads"])) for each in result["findings"]] == [
                ("all_blocked", 2)
            ]
    finally:
        await agent("run_stop", target="local", run_id=started["run_id"])
