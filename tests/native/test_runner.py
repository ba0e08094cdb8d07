"""The runner by itself, in each of its builds."""

import hashlib
import os
import random
import signal
import subprocess

import pytest

from qnx_workbench.targets.runner.frames import PROTOCOL_VERSION, RunnerFrame
from tests.support.needs import PROJECT, need
from tests.support.programs import copy_example, write_program
from tests.support.waiting import is_alive, until

NATIVE = PROJECT / "native"
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
SANITISED = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
WITH_DAEMONS = [PROJECT / "tests/standins/procmgr_daemon.c", "-Wl,--wrap=waitid,--wrap=getsid,--wrap=kill"]
BUILDS = {
    "sanitised": ("gcc", SANITISED, "linux"),
    "musl": ("musl-gcc", ["-O2", "-static"], "linux"),
    "aarch64": ("aarch64-linux-gnu-gcc", ["-static"], "linux"),
    "qnx-posix": ("gcc", [*SANITISED, "-DWITHOUT_DUMPER", *WITH_DAEMONS], "qnx"),
}
# qemu-user has no ptrace, so the aarch64 build writes cores only in the guest's tests.
traced_builds = pytest.mark.parametrize("runner", ["sanitised", "musl"], indirect=True)


def build_runner(folder, compiler, flags, system):
    left_out = ("_qnx",) if system == "linux" else ("_linux", "dumper_qnx")
    sources = [each for each in (NATIVE / "runner").rglob("*.c") if not each.stem.endswith(left_out)]
    subprocess.run([need(compiler), *STRICT, *flags, *sources, "-o", folder / "runner"], check=True)
    return folder / "runner"


@pytest.fixture(scope="session")
def built_runners():
    return {}


@pytest.fixture(params=["sanitised", "musl", pytest.param("aarch64", marks=pytest.mark.qemu), "qnx-posix"])
def runner(request, built_runners, tmp_path_factory):
    """Its argv."""
    if request.param not in built_runners:
        compiler, flags, system = BUILDS[request.param]
        program = build_runner(tmp_path_factory.mktemp("runner"), compiler, flags, system)
        built_runners[request.param] = (
            [need("qemu-aarch64"), program] if request.param == "aarch64" else [program]
        )
    return built_runners[request.param]


def compile_source(workspace, source):
    argv = ["gcc", "-g", "-pthread", f"-I{NATIVE}/slog2", source, "-o", "program"]
    subprocess.run(argv, cwd=workspace, check=True)
    return workspace / "program"


class Session:
    def __init__(self, argv, *words):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*argv, *words], stdin=pipe, stdout=pipe, stderr=pipe)
        self.seen = []

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def until(self, wanted, unless=None):
        stream = self.process.stdout
        while header := stream.readline().strip() or stream.readline():
            name, number, size = header.split()
            self.seen.append(frame := RunnerFrame(name.decode(), int(number), stream.read(int(size))))
            if frame.name == wanted:
                return frame
            assert frame.name != unless, self.seen
        pytest.fail(f"no {wanted} in {self.seen}: {self.process.stderr.read()}")

    def output(self, name="stdout"):
        return b"".join(each.data for each in self.seen if each.name == name)

    def finish(self, status=0):
        """A sanitiser's finding shows here."""
        _, complaint = self.process.communicate()
        assert (self.process.returncode, complaint) == (status, b"")


def start(runner, workspace, program, *args, **settings):
    usual = {"scratch": workspace, "directory": workspace / "runs/one", "path": program, "cwd": workspace}
    fields = usual | {"deadline_ms": 60000, "max_output": 1 << 20} | settings
    words = [("arg", each) for each in (program, *args)]
    session = Session(runner, "run")
    session.send(RunnerFrame.of("start", [*fields.items(), *words], PROTOCOL_VERSION).encode())
    return session


def backtraces(program, core):
    argv = [need("gdb"), "-nx", "-batch", "-ex", "thread apply all bt", program, core]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def test_a_run_gives_argv_capped_output_and_status(runner, workspace):
    script = 'printf %s "$0"; head -c 200000 /dev/zero >&2; exit 7'
    session = start(runner, workspace, "/bin/sh", "-c", script, "a \n=\u2028*", max_output=1000)
    end = session.until("end").fields()
    assert (session.output(), session.output("stderr")) == ("a \n=\u2028*".encode(), bytes(1000))
    assert (end["exit_code"], end["stderr_bytes"], end["left"]) == ("7", "200000", "0")
    (tail,) = (frame for frame in session.seen if frame.name == "end_stderr")
    assert (tail.number, tail.data) == (200000 - 65536, bytes(65536))
    session.finish()


def test_a_terminal_changes_no_byte_and_loses_none(runner, workspace):
    data = random.Random(2).randbytes(300_000)
    (workspace / "data").write_bytes(data)
    session = start(runner, workspace, "/bin/sh", "-c", "test -t 1 && exec cat data", tty=1)
    end = session.until("end").fields()
    assert (session.output() == data, end["exit_code"], end["pipes_held"]) == (True, "0", "0")
    session.finish()


def test_the_program_dies_with_its_client(runner, workspace):
    session = start(runner, workspace, "/bin/sleep", "600")
    pid = int(session.until("started").fields()["pid"])
    session.finish()
    assert not is_alive(pid)
    follower = Session(runner, "follow", workspace / "runs/one", "0")
    assert follower.until("end").fields()["disconnected"] == "1"
    follower.finish()


def test_a_detached_run_is_read_from_any_offset_and_takes_orders(runner, workspace):
    first = start(runner, workspace, "/bin/sh", "-c", "echo one; exec sleep 600", detached=1)
    first.until("stdout")
    first.finish()
    offset = sum(len(each.encode()) for each in first.seen)
    second = Session(runner, "follow", workspace / "runs/one", str(offset))
    second.send(RunnerFrame.of("stop", [("signal", "SIGUSR1"), ("grace_ms", 60000)]).encode())
    assert (second.until("end").fields()["signal_name"], second.output()) == ("SIGUSR1", b"")
    second.finish()


@pytest.mark.parametrize("runner", ["qnx-posix"], indirect=True)
@pytest.mark.parametrize("followed", [0, 1])
def test_a_program_that_becomes_a_daemon_in_place_is_followed_or_ended(runner, workspace, followed):
    script = ': > daemon.$$; kill -CHLD $PPID; sleep 0.6; echo serving; [ "$0" = 1 ] || exec sleep 600'
    in_workspace = ["env", "-C", workspace, *runner]
    session = start(
        in_workspace, workspace, "/bin/sh", "-c", script, str(followed), wait_for_children=followed
    )
    pid = int(session.until("started").fields()["pid"])
    end = session.until("end").fields()
    session.finish()
    assert (end["exit_code"], end["strays"] == "0", is_alive(pid)) == ("0", bool(followed), False)
    assert not followed or session.output() == b"serving\n"


def test_the_awaited_text_is_heard_across_reads_and_past_the_limit(runner, workspace):
    script = "head -c 300000 /dev/zero; printf REA; until [ -e go ]; do sleep 0.01; done"
    script += "; printf DY; exec sleep 600"
    session = start(runner, workspace, "/bin/sh", "-c", script, max_output=1000, await_output="READY")
    while not session.until("latest_stdout").data.endswith(b"REA"):
        pass
    assert "heard" not in [frame.name for frame in session.seen]
    (workspace / "go").touch()
    session.until("heard")
    session.finish()


def test_files_are_checked_by_their_digest_and_packed_without_zeros(runner, workspace):
    generator = random.Random(1)
    for size in (0, 55, 56, 64, 300_001):
        data = generator.randbytes(size) + (bytes(3 * size) + b"end" if size > 64 else b"")
        put = Session(runner, "put", workspace / "a/b", "644", hashlib.sha256(data).hexdigest())
        put.until("send")
        put.send(data)
        put.finish()
        pack = Session(runner, "pack", workspace / "a/b", "9999999")
        rebuilt = bytearray(pack.until("packed").number)
        for piece in (each for each in pack.seen if each.name == "piece"):
            rebuilt[piece.number : piece.number + len(piece.data)] = piece.data
        pack.finish()
        assert rebuilt == data and len(pack.output("piece")) <= size + 8192
    damaged = Session(runner, "put", workspace / "a/b", "644", "0" * 64)
    damaged.send(b"other bytes")
    damaged.finish(status=1)
    assert os.listdir(workspace / "a") == ["b"] and (workspace / "a/b").read_bytes() == data


def test_one_stream_carries_many_commands(runner):
    session = Session(runner, "serve")
    session.until("hello")
    for number, argv in enumerate((["cat"], ["/nonexistent"]), 1):
        session.send(RunnerFrame.of("open", [("arg", each) for each in argv], number).encode())
    assert session.until("closed").number == 2 and b"cannot start" in session.output("stderr")
    session.send(RunnerFrame("data", 1, b"echoed").encode() + RunnerFrame("close", 1).encode())
    assert session.until("closed").number == 1 and session.output("data") == b"echoed"
    session.finish()


async def test_a_command_that_ends_after_its_output_leaves_no_zombie(runner):
    session = Session(runner, "serve")
    argv = ["sh", "-c", "echo $$; exec sleep 600 >&- 2>&-"]
    session.send(RunnerFrame.of("open", [("arg", each) for each in argv], 1).encode())
    session.until("closed")
    os.kill(pid := int(session.output("data")), signal.SIGKILL)
    await until(lambda: not os.path.exists(f"/proc/{pid}"))
    session.finish()


def test_a_malformed_request_is_refused(runner):
    for request in (
        b"",
        b"start 2 0\n",
        b"start 1 3\narg",
        b"start 1 -1\n",
        b"start 1 99999999999\n",
        b"x" * 99,
    ):
        result = subprocess.run([*runner, "run"], input=request, capture_output=True)
        assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (2, b"", 1)


@traced_builds
def test_a_core_is_small_and_ignores_ulimit(runner, workspace):
    before = "void *work(void *unused) { usleep(50000); return *(void **)unused; }"
    body = "pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_exit(0);"
    program = compile_source(workspace, write_program(workspace, body, before=before))
    session = start(["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *runner], workspace, program)
    end = session.until("end").fields()
    session.finish()
    assert end["signal_name"] == "SIGSEGV" and " in work (unused=0x0)" in backtraces(
        program, end["core_path"]
    )
    assert os.path.getsize(end["core_path"]) < 1 << 20


@traced_builds
def test_crashes_amid_thread_creation_always_leave_a_core(runner, workspace):
    before = """void *brief(void *unused) { return unused; }
    void *breed(void *unused) {
        for (pthread_t t;;) if (!pthread_create(&t, 0, brief, 0)) pthread_join(t, 0); }
    void *fall(void *unused) { usleep(5000); return *(void **)unused; }"""
    body = "pthread_t t; for (int i = 0; i < 6; i++) pthread_create(&t, 0, i < 4 ? breed : fall, 0); pause();"
    program = compile_source(workspace, write_program(workspace, body, before=before))
    for turn in range(15):
        session = start(runner, workspace, program, directory=workspace / f"runs/{turn}")
        end = session.until("end").fields()
        session.finish()
        assert (end["signal_name"], end["dumper"]) == ("SIGSEGV", "notified")


@traced_builds
def test_at_the_deadline_it_waits_to_be_sampled_and_dumped(runner, workspace):
    program = compile_source(workspace, copy_example(workspace, "deadlock"))
    session = start(runner, workspace, program, deadline_ms=300)
    session.until("deadline")
    while b"\tMUTEX\t" not in session.output("sample"):
        session.send(RunnerFrame("sample").encode())
        session.until("sample")
    session.send(RunnerFrame("stacks").encode() + RunnerFrame("stop").encode())
    core = session.until("stacks").fields()["core"]
    assert session.until("end").fields()["timed_out"] == "1"
    session.finish()
    assert "plan_route" in backtraces(program, core)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc", "aarch64-linux-gnu-gcc"])
def test_slog2_and_the_examples_compile_without_a_warning(compiler):
    sources = [NATIVE / "slog2/slog2.c", *(NATIVE / "examples").glob("*.c")]
    subprocess.run([need(compiler), *STRICT[1:], f"-I{NATIVE}/slog2", "-fsyntax-only", *sources], check=True)


def test_the_qnx_files_compile_as_strict_c11_against_the_stand_in_headers():
    include = f"-I{PROJECT}/tests/standins/qnx/include"
    sources = (NATIVE / "runner").rglob("*_qnx.c")
    subprocess.run([need("gcc"), *STRICT, include, "-fsyntax-only", *sources], check=True)


def passed_on(session, descriptor):
    return b"".join(each.data for each in session.seen if (each.name, each.number) == ("output", descriptor))


def test_exact_output_waits_for_its_reader_and_stays_out_of_the_spool(runner, workspace):
    (workspace / "data").write_bytes(data := random.Random(1).randbytes(5_000_000))
    session = start(runner, workspace, "/bin/sh", "-c", "cat data; echo over >&2", exact=1, max_output=100)
    while len(passed_on(session, 1)) < 1 << 20:
        session.until("output")
    session.send(RunnerFrame("catch_up").encode())
    session.until("caught_up", unless="end")
    assert len(passed_on(session, 1)) <= (1 << 20) + 65536
    session.send(RunnerFrame("shown", len(data)).encode())
    session.until("end")
    assert (passed_on(session, 1), passed_on(session, 2)) == (data, b"over\n")
    assert (workspace / "runs/one/.spool").stat().st_size < 100_000
    session.finish()


def test_streamed_input_is_counted_as_the_program_takes_it(runner, workspace):
    script = 'read line; echo "$line"; echo two >&2; echo three'
    session = start(runner, workspace, "/bin/sh", "-c", script, exact=1, streamed_input=1, merged=1)
    session.send(RunnerFrame("input", 0, b"one\n" + bytes(200_000)).encode())
    assert session.until("end").fields()["input_read"] == "4"
    assert passed_on(session, 2) == b"one\ntwo\nthree\n"
    session.finish()
