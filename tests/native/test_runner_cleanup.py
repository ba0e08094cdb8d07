"""The runner removes and kills what is its run's, and nothing else."""

# ruff: noqa: F811

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from qnx_workbench.targets.runner.frames import RunnerFrame
from tests.native.test_runner import NATIVE, STRICT, Session, built_runners, runner, start  # noqa: F401
from tests.support.fixtures.shim import wait_for
from tests.support.needs import PROJECT, lacking, need
from tests.support.small_disks import after_mounting
from tests.support.waiting import is_alive

both_systems = pytest.mark.parametrize("runner", ["sanitised", "qnx-posix"], indirect=True)
on_linux = pytest.mark.parametrize("runner", ["sanitised"], indirect=True)
on_qnx = pytest.mark.parametrize("runner", ["qnx-posix"], indirect=True)
DAY_S = 24 * 3600


def stored_run(scratch, name, owner="mine", age_s=DAY_S):
    (directory := scratch / "runs" / name).joinpath("work/mnt").mkdir(parents=True)
    (directory / ".spool").touch()
    if owner:
        (directory / ".owner").write_text(owner)
    return aged(directory, age_s)


def aged(path, age_s):
    os.utime(path, (time.time() - age_s,) * 2, follow_symlinks=False)
    return path


def push_out_old_runs(argv, scratch):
    for number in range(20):
        stored_run(scratch, f"r-new{number}", age_s=60)
    session = start(argv, scratch, "/bin/true", owner="mine")
    session.until("end")
    session.finish()


@pytest.mark.parametrize(
    ("runner", "kind", "place"),
    [
        ("sanitised", "bind", "work/mnt"),
        ("sanitised", "bind", "."),
        ("musl", "bind", "work/mnt"),
        ("qnx-posix", "tmpfs", "work/mnt"),
    ],
    indirect=["runner"],
)
def test_pruning_enters_no_mount(runner, workspace, kind, place):
    (data := workspace / "data").mkdir()
    old, plain = stored_run(workspace, "r-mounted"), stored_run(workspace, "r-plain")
    (plain / "work/link").symlink_to(data)
    script = f"""cd {shlex.quote(str(workspace))}
    {"mount -t tmpfs tmpfs data" if kind == "tmpfs" else ""}
    echo kept > data/file; printf mine > data/.owner; touch -d 2001-01-01 data
    mount --bind data runs/r-mounted/{place}
    "$@"; cat data/file > afterwards; exit"""
    push_out_old_runs([*after_mounting(script), *runner], workspace)
    assert (workspace / "afterwards").read_text() == "kept\n"
    assert not plain.exists() and (old / ".spool").exists() == (place == ".")


@on_linux
def test_pruning_leaves_what_it_did_not_make(runner, workspace):
    (elsewhere := workspace / "elsewhere").mkdir()
    (workspace / "apps").symlink_to(elsewhere)
    (workspace / "slog2").mkdir()
    files = [elsewhere / f"{number:016x}" for number in range(25)]
    files += [workspace / f"slog2/notes-{number}.log" for number in range(105)]
    for file in files:
        file.touch()
        aged(file, DAY_S)
    files.append(stored_run(workspace, "my-data", owner=None, age_s=30 * DAY_S))
    push_out_old_runs(runner, workspace)
    assert [each for each in files if not each.exists()] == []


@on_linux
def test_each_folder_of_logs_keeps_its_newest_hundred(runner, workspace):
    folders = [workspace / name for name in ("slog2", "slog2-0123", "slog2x")]
    for folder in folders:
        folder.mkdir()
        for number in range(105):
            (folder / f"pump.{2**30 + number}.log").touch()  # No process has such a pid.
    push_out_old_runs(runner, workspace)
    assert [len(os.listdir(folder)) for folder in folders] == [100, 100, 105]


@on_linux
def test_a_run_with_no_owner_is_kept_for_a_week_and_one_of_another_for_good(runner, workspace):
    runs = {
        "r-lately": stored_run(workspace, "r-lately", owner=None, age_s=6 * DAY_S),
        "r-long-ago": stored_run(workspace, "r-long-ago", owner=None, age_s=8 * DAY_S),
        "r-theirs": stored_run(workspace, "r-theirs", owner="theirs", age_s=400 * DAY_S),
    }
    push_out_old_runs(runner, workspace)
    assert [name for name, path in runs.items() if path.exists()] == ["r-lately", "r-theirs"]


# The second child leaves the session and its parent, and on QNX announces itself.
FAMILY = "sleep 120 & echo $!; (setsid sh -c 'echo $$; exec sleep 120' &); echo $$; exec sleep 120"


@pytest.fixture
def announcer(compiled):
    return compiled("announce.so", need("gcc"), "-shared", "-fPIC", NATIVE / "preload/announce_qnx.c")


def start_family(argv, workspace, announcer, **settings):
    """The session, the supervisor's pid, and those of the run's three processes."""
    untraced = {"env": "QNX_WORKBENCH_UNTRACED=1", "preload": announcer}
    session = start(argv, workspace, "/bin/sh", "-c", FAMILY, **untraced, **settings)
    while len(pids := [int(each) for each in session.output().split()]) < 3:
        session.until("stdout")
    started = next(each for each in session.seen if each.name == "started")
    return session, int(started.fields()["runner_pid"]), pids


def ask_for_remains(argv, workspace, pid=0):
    session = Session(argv, "remains", workspace / "runs/one", str(pid))
    answer = session.until("remains")
    session.finish()
    return answer


@both_systems
@pytest.mark.parametrize("how", ["killed", "killed in the background", "gives up"])
def test_a_supervisor_that_ends_early_leaves_no_process(runner, workspace, announcer, how):
    session, supervisor, pids = start_family(runner, workspace, announcer, detached="background" in how)
    if how == "gives up":
        session.send(b"this is no frame\n")
    else:
        os.kill(supervisor, signal.SIGKILL)
    session.process.wait()
    assert [pid for pid in pids if is_alive(pid)] == []
    assert ask_for_remains(runner, workspace).fields() == {"cleared": "1"}
    session.process.communicate()


@both_systems
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_to_the_keeper_ends_the_run(runner, workspace, announcer, number):
    session, _, pids = start_family(runner, workspace, announcer)
    session.process.send_signal(number)
    assert session.until("end").fields()["runner_stopped_by"] == number.name
    assert [pid for pid in pids if is_alive(pid)] == []
    session.process.communicate()


def kill_both(session, supervisor):
    session.process.send_signal(signal.SIGSTOP)
    os.kill(supervisor, signal.SIGKILL)
    session.process.kill()
    session.process.communicate()
    wait_for(lambda: not is_alive(supervisor))


@on_linux
def test_what_both_runners_left_is_killed_by_its_mark(runner, workspace, announcer):
    session, supervisor, pids = start_family(runner, workspace, announcer)
    other, _, others_pids = start_family(runner, workspace, announcer, directory=workspace / "runs/one-more")
    assert ask_for_remains(runner, workspace).fields() == {}
    kill_both(session, supervisor)
    wait_for(lambda: sum(map(is_alive, pids)) == 2)
    assert ask_for_remains(runner, workspace).fields() == {"killed": "2"}
    wait_for(lambda: not any(map(is_alive, pids)))
    assert all(map(is_alive, others_pids))
    other.finish()


@on_qnx
def test_on_qnx_what_both_runners_left_is_listed_and_not_killed(runner, workspace, announcer):
    session, supervisor, pids = start_family(runner, workspace, announcer)
    kill_both(session, supervisor)
    assert set(map(int, ask_for_remains(runner, workspace).every("suspect"))) == set(pids)
    assert all(map(is_alive, pids))
    for pid in pids:
        os.kill(pid, signal.SIGKILL)


# In a PID namespace, where the next pid can be chosen. Once the child has gone, a stranger takes its pid.
REUSE = """
cd "$WORKSPACE"; exec 3<&0; "$@" <&3 & runner=$!
until [ -e reuse ]; do sleep 0.01; done
echo $(($(cat child) - 1)) > /proc/sys/kernel/ns_last_pid
setsid sh -c 'sleep 120 & echo $$ $! > strangers.new; mv strangers.new strangers; wait' <&- >&- 2>&- &
wait $runner
for pid in $(cat strangers); do cut -d' ' -f3 /proc/$pid/stat || true; done > states 2>&1
"""
CHILD = """setsid sh -c 'echo $$ > child; echo up; until [ -e leave ]; do sleep 0.01; done'
echo gone; exec sleep 120"""


@on_qnx
def test_a_stranger_with_a_childs_pid_is_not_killed(runner, workspace):
    in_own_pids = [need("unshare"), "-Urpf", "--mount-proc", "--kill-child"]
    if subprocess.run([*in_own_pids, "true"], capture_output=True).returncode:
        lacking("this needs a PID namespace")
    argv = ["env", f"WORKSPACE={workspace}", *in_own_pids, "sh", "-c", REUSE, "sh", *runner]
    session = start(argv, workspace, "/bin/sh", "-c", CHILD)

    def adopt(*pairs):
        fields = [each for pid, parent in pairs for each in (("pid", pid), ("parent", parent))]
        session.send(RunnerFrame.of("adopt", fields).encode() + RunnerFrame("stacks").encode())
        session.until("stacks")

    program = session.until("started").fields()["pid"]
    session.until("stdout")
    child = (workspace / "child").read_text().strip()
    adopt((child, program))
    (workspace / "leave").touch()
    session.until("stdout")
    adopt()
    (workspace / "reuse").touch()
    wait_for((workspace / "strangers").exists)
    stranger, its_child = (workspace / "strangers").read_text().split()
    assert stranger == child
    adopt((stranger, 1), (its_child, stranger))
    session.send(RunnerFrame("stop").encode())
    session.until("end")
    session.finish()
    assert (workspace / "states").read_text().split() == ["S", "S"]


@pytest.fixture
def runner_that_notes_priorities(compiled):
    sources = [
        each for each in (NATIVE / "runner").rglob("*.c") if not each.stem.endswith(("_linux", "dumper_qnx"))
    ]
    noting = [PROJECT / "tests/native/note_priorities.c", "-Wl,--wrap=pthread_setschedprio"]
    return [compiled("noting-runner", need("gcc"), *STRICT, "-DWITHOUT_DUMPER", *sources, *noting)]


def test_on_qnx_the_supervisor_rises_only_for_moments_and_comes_down(runner_that_notes_priorities, workspace):
    notes = workspace / "priorities"
    argv = ["env", f"PRIORITIES={notes}", *runner_that_notes_priorities]
    session = start(argv, workspace, "/bin/sleep", "120", deadline_ms=100)
    supervisor = session.until("started").fields()["runner_pid"]
    threads = Path(f"/proc/{supervisor}/task")
    session.until("deadline")
    (guard,) = (each for each in threads.iterdir() if each.name != supervisor)
    blocked = int((guard / "status").read_text().partition("SigBlk:")[2].split()[0], 16)
    assert blocked >> (signal.SIGALRM - 1) & 1
    wait_for(lambda: notes.exists() and notes.read_text().count("63\n0\n") >= 2)
    session.send(RunnerFrame("stop").encode())
    session.until("end")
    assert notes.read_text().split()[-1] == "0"
    wait_for(lambda: not guard.exists())
    session.finish()


@on_qnx
def test_a_compressed_core_that_only_has_the_programs_name_stays_where_it_is(runner, workspace):
    (cores := workspace / "cores").mkdir()
    (cores / "sh.core.gz").write_bytes(b"perhaps another shell's")
    script = "ulimit -c 0; touch cores/sh.core.gz; kill -ABRT $$"
    session = start(runner, workspace, "/bin/sh", "-c", script, core_directory=cores)
    kept = Path(session.until("end").fields()["core_path"])
    session.finish()
    assert kept.read_bytes() == (cores / "sh.core.gz").read_bytes() and kept.parent != cores
