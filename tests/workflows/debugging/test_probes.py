"""Probes and watches in one call of deploy_and_run."""

import os
import signal

import pytest

from qnx_workbench.workflows.debugging import probing
from tests.support.fixtures.debugging import place_in, tracer_of
from tests.support.programs import MAIN_LINE, copy_case, run_program, write_program


async def probe(agent, target, source, *probes, **more):
    result = await agent("deploy_and_run", target=target, source=source, probes=list(probes), **more)
    assert result["ok"], result
    return result


def column(result, name):
    return [hit["values"][name] for hit in result["probes"]["hits"]]


async def test_one_call_finds_a_wrong_average(agent, workspace, any_target):
    at = place_in(workspace, "average.c", "add")
    result = await probe(
        agent, any_target, "average.c", {"at": at, "expressions": ["i", "(int) sum", "samples[i]"]}
    )
    assert column(result, "i") == list("0123456789")
    assert column(result, "(int) sum")[6:8] == ["210", "24"]
    assert {hit["at"] for hit in result["probes"]["hits"]} == {at}
    assert (result["probes"]["ended"], result["exit_code"]) == ("exited", 0)
    assert (result["stdout"], result["stderr"]) == ("averaging\nmean 3\n", "")
    assert f"{at} was hit 10 times." in result["summary"] and result["probes"]["held_ms"] > 0


async def test_one_call_traces_a_corrupted_field_to_its_writer(agent, workspace, any_target):
    writers = [place_in(workspace, "overrun.c", mark) for mark in ("set", "overrun")]
    result = await probe(agent, any_target, "overrun.c", {"at": "set_up", "watch": "pump->limit"})
    hits = [(hit["at"], hit["old"], hit["new"], hit["function"]) for hit in result["probes"]["hits"]]
    # What main later does with the same stack is no write to the field.
    assert hits == [(writers[0], "0", "100", "set_up"), (writers[1], "100", "65", "rename_pump")]
    assert "strcpy" in result["probes"]["hits"][1]["via"] and "strcpy" in result["summary"]
    assert (result["exit_code"], result["stdout"]) == (0, "limit 65\n")


async def test_each_probe_says_what_it_came_to(agent, workspace, linux_target):
    add, divide = (place_in(workspace, "average.c", mark) for mark in ("add", "divide"))
    blank = f"average.c:{int(divide.split(':')[1]) - 1}"
    result = await probe(
        agent,
        linux_target,
        "average.c",
        {"at": add, "when": "i == 7", "expressions": ["i = 0", "absent", "*(int *) 0", "abort()", "i"]},
        {"at": add, "max_hits": 2},
        {"at": blank},
        {"at": "mian"},
        {"at": "average.c:999"},
        {"at": "average", "when": "absent > 1"},
        {"at": "main", "when": "*(int *) 8 == 1"},
        {"at": "average", "when": "count > 10"},
        {"watch": "samples"},
        {"watch": "absent"},
        {"at": "printf", "expressions": ["errno >= 0"]},
    )
    hits = result["probes"]["hits"]
    assert [hit["at"] for hit in hits] == ["main", add, add, add, divide, "printf"]
    assert "Cannot access memory" in hits[0]["values"]["*(int *) 8 == 1"]
    assign, absent, null, call, good = hits[3]["values"].values()
    assert "did you mean ==" in assign and "No symbol" in absent and "Cannot access memory" in null
    assert ("cannot be called" in call, good) == (True, "7")
    for said in (
        f"{add} was hit 1 time with i == 7.",
        "That is max_hits",
        f"{blank} has no code, so it moved to line {divide.split(':')[1]}",
        "mian was never set",
        "No line 999",
        'absent > 1 was not set: No symbol "absent"',
        "average was not reached with count > 10.",
        "it has 40 bytes",
        "The watch on absent was not set",
    ):
        assert said in result["summary"]
    assert result["stdout"] == "averaging\nmean 3\n"


@pytest.mark.parametrize(
    ("given", "field", "said"),
    [
        ({"at": "main", "when": "i = 7"}, "when", "did you mean =="),
        ({"at": "main", "when": "'i'='j'"}, "when", "did you mean =="),
        ({"at": "main", "when": "i += 1"}, "when", "cannot be changed"),
        ({"at": "main", "when": '$_shell("id")'}, "when", "Only names"),
        ({"watch": "*next()"}, "watch", "cannot be called"),
        ({"watch": "x\nshell id"}, "watch", "Only names"),
        ({"at": "main if abort()"}, "at", "is not a place"),
        ({"at": "*abort()"}, "at", "is not a place"),
        ({"at": "a.c:1\n-exec-run"}, "at", "is not a place"),
        ({"at": "a.c:0"}, "at", "is not a place"),
    ],
)
async def test_what_could_change_or_run_something_is_refused_at_once(
    agent, workspace, events, given, field, said
):
    result = await agent(
        "deploy_and_run", target="local", source=copy_case(workspace, "average.c"), probes=[given]
    )
    assert result["error"]["details"]["errors"][0]["field"] == f"probes.0.{field}"
    assert said in result["error"]["message"]
    assert not any(type(event).__name__ == "BuildChanged" for event in events)


CRASHES = {
    "fault": ("*(volatile int *)0 = n;", "SIGSEGV", "NULL"),
    "assertion": ("assert(n == 0);", "SIGABRT", "n == 0"),
    "sent": ("raise(SIGBUS);", "SIGBUS", "itself"),
    "pipe": ("int p[2]; pipe(p); close(p[0]); write(p[1], &n, 1);", "SIGPIPE", "SIGPIPE"),
}


@pytest.mark.parametrize("max_hits", [1, 5], ids=["let-go-before", "still-attached"])
@pytest.mark.parametrize("kind", CRASHES)
async def test_a_crash_is_explained_as_ever(agent, workspace, linux_target, kind, max_hits):
    code, name, cause = CRASHES[kind]
    source = write_program(workspace, "fail(4);", before=f"static void fail(int n) {{ {code} }}")
    plain = await agent("deploy_and_run", target=linux_target, source=source)
    result = await probe(
        agent, linux_target, source, {"at": "fail", "expressions": ["n"], "max_hits": max_hits}
    )
    assert column(result, "n") == ["4"]
    assert result["probes"]["ended"] == ("max_hits" if max_hits == 1 else "signal")
    assert (result["outcome"], result["signal_name"]) == (plain["outcome"], name)
    same = ("signature", "si_code_name", "fault_address")
    assert [result["crash"][field] for field in same] == [plain["crash"][field] for field in same]
    assert result["crash"]["summary"].replace(str(result["pid"]), "") == plain["crash"]["summary"].replace(
        str(plain["pid"]), ""
    )
    assert cause in result["summary"]


async def test_threads_that_crash_together_leave_a_core(agent, workspace, linux_target):
    """gdb wakes a process as it detaches if two threads had an event at once."""
    before = """static pthread_barrier_t all; static void mark(void) {}
        static void *work(void *at) { pthread_barrier_wait(&all); *(volatile int *)at = 1; return at; }"""
    body = """pthread_t t; pthread_barrier_init(&all, 0, 8); mark();
        for (int i = 0; i < 8; i++) pthread_create(&t, 0, work, 0); pause();"""
    for _ in range(4):
        result = await run_program(
            agent, workspace, body, before=before, target=linux_target, probes=[{"at": "mark"}]
        )
        assert result["crash"]["user_frame"]["function"] == "work", result


async def test_handled_signals_and_children_are_as_ever(agent, workspace, linux_target):
    before = """static void mark(int n) {} static void on_fault(int n) { _exit(9); }
        static void on_usr(int n) { puts("usr"); }"""
    body = """int p[2]; signal(SIGPIPE, SIG_IGN); pipe(p); close(p[0]); write(p[1], p, 1); mark(1);
        signal(SIGUSR1, on_usr); raise(SIGUSR1); signal(SIGINT, on_usr); raise(SIGINT); mark(2);
        if (!fork()) { mark(3); *(volatile int *)0 = 1; } wait(0); system("true"); mark(4);
        signal(SIGSEGV, on_fault); *(volatile int *)8 = 1;"""
    probes = [{"at": "mark", "expressions": ["n"]}]
    result = await run_program(agent, workspace, body, before=before, target=linux_target, probes=probes)
    assert column(result, "n") == ["1", "2", "4"]
    assert (result["exit_code"], result["stdout"]) == (9, "usr\nusr\n")
    assert result["children"][0]["crash"]["fault_address"] == "0x0"
    assert result["caught_signal"]["crash"]["fault_address"] == "0x8"


@pytest.mark.parametrize(
    "options", [{"timeout_s": 1}, {"stop_on_deadlock": True}], ids=["deadline", "at-once"]
)
async def test_a_hang_is_explained_as_ever(agent, workspace, linux_target, options):
    before = "static pthread_mutex_t m; static void take(int n) { pthread_mutex_lock(&m); }"
    probes = [{"at": "take", "expressions": ["n"]}]
    result = await run_program(
        agent, workspace, "take(1); take(2);", before=before, target=linux_target, probes=probes, **options
    )
    assert (column(result, "n"), result["probes"]["ended"]) == (["1", "2"], "deadline")
    assert result["diagnosis"]["findings"][0]["kind"] == "deadlock"
    assert "take" in [frame["function"] for frame in result["diagnosis"]["stacks"][0]["frames"]]


async def test_the_time_at_probes_does_not_count_and_has_a_bound(agent, workspace, monkeypatch):
    take_hit = probing.Prober._take_hit

    async def slowly(self, *arguments):
        run = self._subject.run
        await run.wait_until(lambda: run.at_deadline, 0.4)
        await take_hit(self, *arguments)

    monkeypatch.setattr(probing.Prober, "_take_hit", slowly)
    monkeypatch.setattr(probing, "MAX_HELD_S", 2)
    at = place_in(workspace, "average.c", "add")
    result = await probe(agent, "local", "average.c", {"at": at}, timeout_s=1, stop_on_deadlock=True)
    assert (result["outcome"], result["probes"]["ended"]) == ("exited", "time_limit")
    assert result["probes"]["held_ms"] >= 2000 and len(result["probes"]["hits"]) < 10
    assert "diagnosis" not in result


async def test_with_a_service_a_fault_and_a_file(agent, workspace, fuse):
    (workspace / "device").write_text("abcdef")
    (workspace / "input").write_text("7")
    serving = 'serve(41); puts("up"); pause();'
    service = write_program(workspace, serving, "service", before="static void serve(int port) {}")
    body = """char data[8] = ""; int wanted = fgetc(fopen("input", "r")) - '0';
        got(wanted, read(open(argv[1], O_RDONLY), data, 6));"""
    result = await run_program(
        agent,
        workspace,
        body,
        before="static void got(int wanted, long size) {}",
        args=[str(workspace / "device")],
        files=["input"],
        services=[{"source": service, "ready": {"output": "up"}}],
        faults={"path": str(workspace / "device"), "scenario": "on read do short 2"},
        probes=[
            {"at": "got", "expressions": ["wanted", "size"]},
            {"at": "serve", "expressions": ["port"]},
            {"at": f"service.c:{MAIN_LINE}", "max_hits": 1},
        ],
    )
    hits = [(hit.get("service"), hit["values"]) for hit in result["probes"]["hits"]]
    assert hits == [("service", {}), ("service", {"port": "41"}), (None, {"wanted": "7", "size": "2"})]
    assert (result["exit_code"], result["services"][0]["outcome"]) == (0, "stopped")


async def test_the_rows_of_a_program_and_its_service_are_in_the_order_of_time(agent, workspace):
    step = "static void step(int n) {}"
    waiting = (
        """sigset_t set; sigemptyset(&set); sigaddset(&set, SIGUSR1); sigprocmask(SIG_BLOCK, &set, 0);"""
    )
    serving = f"""{waiting} step(1); puts("up"); siginfo_t from; sigwaitinfo(&set, &from);
        step(3); kill(from.si_pid, SIGUSR1); pause();"""
    service = write_program(workspace, serving, "service", before=step)
    result = await run_program(
        agent,
        workspace,
        f"{waiting} step(2); kill(atoi(argv[1]), SIGUSR1); sigwaitinfo(&set, 0); step(4);",
        before=step,
        args=["${pid:service}"],
        services=[{"source": service, "ready": {"output": "up"}}],
        probes=[{"at": "step", "expressions": ["n"], **which} for which in ({}, {"service": "service"})],
    )
    assert [hit["values"]["n"] for hit in result["probes"]["hits"]] == ["1", "2", "3", "4"]


async def test_a_watch_that_saw_nothing_says_so(agent, workspace):
    probes = [{"at": "idle", "watch": "n"}]
    result = await run_program(agent, workspace, "idle(1);", before="void idle(int n) {}", probes=probes)
    assert result["probes"]["notes"][0].startswith("n changed 0 times from idle on.")


async def test_a_sanitizer_still_reports_and_leaks_are_said_to_be_unchecked(agent, workspace):
    options = {"build": {"cflags": ["-g", "-fsanitize=address"]}, "probes": [{"at": "main"}]}
    clean = await run_program(agent, workspace, "return !malloc(1);", **options)
    assert clean["exit_code"] == 0 and "Leaks were not checked" in clean["summary"]
    wrong = await run_program(agent, workspace, "char *p = malloc(1); free(p); return *p;", **options)
    assert wrong["sanitizer"][0]["kind"] == "heap-use-after-free"


async def test_a_killed_gdb_is_named_and_never_passes_for_the_programs_crash(agent, workspace, monkeypatch):
    async def kill_gdb(self, attachment, *_):
        gdb = tracer_of(attachment.process.pid)
        assert gdb, "Nothing traces the program, and a pid of 0 would name our own process group."
        os.kill(gdb, signal.SIGKILL)
        await attachment.process.gdb.until_ended()

    monkeypatch.setattr(probing.Prober, "_take_hit", kill_gdb)
    result = await run_program(agent, workspace, "pause();", probes=[{"at": "main"}])
    assert (result["outcome"], result["probes"]["ended"]) == ("stopped", "debugger_lost")
    assert "The program was ended" in result["summary"]


async def test_with_no_gdb_nothing_runs(agent, workspace, host, capabilities, tmp_path):
    built = await run_program(agent, workspace, "return 0;", probes=[{"at": "main"}])
    source = write_program(workspace, f'fopen("{tmp_path}/ran", "w");')
    binary = (await agent("build", path=source, target="local"))["artifacts"][0]["path"]
    which = host.which
    host.which = lambda name: None if name.startswith("gdb") else which(name)
    result = await agent("deploy_and_run", target="local", binary=binary, probes=[{"at": "main"}])
    assert built["probes"]["hits"] and result["error"]["code"] == "tool_missing"
    assert "apt install gdb" in result["error"]["hint"]
    assert not (tmp_path / "ran").exists() and not capabilities.runs.running_on("local")
