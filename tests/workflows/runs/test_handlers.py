"""Faults that a program's own handler takes, and signals that are no crash."""

import pytest

from tests.support.programs import MAIN_LINE, copy_case, run_program, write_program

RECOVERS = """#include <setjmp.h>
sigjmp_buf back; void recover(int number) { siglongjmp(back, 1); }
int probe(int *where) { int marker = 77; return *where + marker; }"""


def with_recovery(workspace, body):
    (workspace / "recover.c").write_text(f"#include <signal.h>\n{RECOVERS}\nint main(void) {{ {body} }}\n")
    return {"target": "local", "source": "recover.c"}


async def test_a_handler_that_aborts_does_not_hide_the_fault(agent, workspace, ssh_target):
    result = await agent("deploy_and_run", target=ssh_target, source=copy_case(workspace, "own-handler.c"))
    caught = result["caught_signal"]
    assert (result["signal_name"], caught["signal_name"], caught["in_handler"]) == (
        "SIGABRT",
        "SIGSEGV",
        True,
    )
    assert result["summary"].startswith("own-handler got SIGSEGV in speed at own-handler.c:7")
    assert "`m` is NULL" in result["summary"]
    assert result["summary"].endswith("then it aborted in last_words at own-handler.c:5.")
    again = await agent("get_crash", target=ssh_target, run_id=result["run_id"], expressions=["m"])
    assert again["values"][0]["value"] == "0x0"


async def test_a_handler_that_exits_does_not_hide_the_fault(agent, workspace):
    result = await agent("deploy_and_run", target="local", source=copy_case(workspace, "ownhandler.c"))
    assert (result["outcome"], result["caught_signal"]["crash"]["user_frame"]["line"]) == ("exited", 5)
    assert "got SIGSEGV in main at ownhandler.c:5" in result["summary"] and "status 1" in result["summary"]


async def test_a_handler_that_hangs_does_not_hide_the_fault(agent, workspace):
    source = copy_case(workspace, "handler-lock.c")
    result = await agent("deploy_and_run", target="local", source=source, stop_on_deadlock=True)
    assert result["summary"].startswith("handler-lock got SIGSEGV in note at handler-lock.c:9")
    assert "`e` is NULL" in result["summary"] and "handler-lock.c:8" in result["summary"]


@pytest.mark.parametrize(
    ("handler", "fault", "said"),
    [
        ("exit(0);", "*(volatile int *)8 = 1;", "exited with status 0"),
        ("_exit(2);", "assert(argc == 9);", "argc == 9"),
        ("kill(getpid(), SIGKILL);", "argc /= argc - 1;", "killed by SIGKILL"),
        ("*(volatile int *)0x99 = 1;", "*(volatile int *)8 = 1;", "then it crashed with SIGSEGV in fatal"),
        ("", "*(volatile int *)8 = 1;", "faults, of which this was the last"),
    ],
)
async def test_whatever_the_handler_does(agent, workspace, handler, fault, said):
    body = f"signal(SIGSEGV, fatal); signal(SIGFPE, fatal); signal(SIGABRT, fatal); {fault}"
    before = f"void fatal(int number) {{ {handler} }}"
    result = await run_program(agent, workspace, body, before=before, timeout_s=30 if handler else 1)
    assert result["caught_signal"]["crash"]["user_frame"]["line"] == MAIN_LINE and said in result["summary"]
    assert "is stopped" not in result["summary"]


async def test_a_childs_handler_does_not_hide_its_fault(agent, workspace):
    body = "signal(SIGSEGV, _exit); if (!fork()) *(volatile int *)8 = 1; wait(0);"
    (child,) = (await run_program(agent, workspace, body))["children"]
    assert (child["outcome"], child["signal_name"], child["crash"]["fault_address"]) == (
        "exited",
        "SIGSEGV",
        "0x8",
    )


async def test_a_program_that_faults_on_purpose_and_does_well_is_not_accused(agent, workspace):
    body = "signal(SIGSEGV, recover); for (int i = 0; i < 100; i++) if (!sigsetjmp(back, 1)) probe(0);"
    result = await agent("deploy_and_run", **with_recovery(workspace, body))
    assert result["exit_code"] == 0 and "caught_signal" not in result


async def test_a_fault_that_it_jumped_out_of_is_told_if_it_then_fails(agent, workspace):
    body = "signal(SIGSEGV, recover); if (!sigsetjmp(back, 1)) probe(0); return 4;"
    result = await agent("deploy_and_run", **with_recovery(workspace, body))
    caught = result["caught_signal"]
    assert result["summary"].startswith("recover exited with status 4") and not caught["in_handler"]
    assert [frame["function"] for frame in caught["crash"]["frames"][:2]] == ["probe", "main"]
    assert {each["name"]: each["value"] for each in caught["crash"]["user_frame"]["locals"]}["marker"] == "77"


async def test_a_write_to_a_closed_socket_has_its_place_and_its_cure(agent, workspace):
    result = await agent("deploy_and_run", target="local", source=copy_case(workspace, "broken-pipe.c"))
    assert (result["outcome"], result["signal_name"]) == ("killed", "SIGPIPE")
    assert "publish at broken-pipe.c:10" in result["summary"] and "closed" in result["summary"]
    assert "MSG_NOSIGNAL" in result["next_step"]


async def test_on_qnx_a_broken_pipe_has_its_cure_but_no_place(agent, workspace, qnx_target):
    body = 'int ends[2]; pipe(ends); close(ends[0]); write(ends[1], "x", 1);'
    result = await run_program(agent, workspace, body, target=qnx_target)
    assert "is closed" in result["summary"] and "MSG_NOSIGNAL" in result["next_step"]


@pytest.mark.parametrize("recovers", ["siglongjmp(back, 1);", "mprotect(page, 4096, PROT_WRITE);"])
async def test_what_an_old_handler_left_on_the_stack_accuses_nobody(agent, workspace, recovers):
    before = f"""sigjmp_buf back; char *page; void recover(int number) {{ {recovers} }}
    void finish(void) {{ volatile char unwritten[16384]; unwritten[0] = 1; exit(0); }}"""
    body = """page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); signal(SIGSEGV, recover);
    if (!sigsetjmp(back, 1)) *page = 1; finish();"""
    source = write_program(workspace, body, before=before)
    (workspace / source).write_text(
        (workspace / source).read_text().replace("#include", "#include <setjmp.h>\n#include", 1)
    )
    result = await agent("deploy_and_run", target="local", source=source)
    assert result["exit_code"] == 0 and "caught_signal" not in result


async def test_a_crash_while_it_shuts_down_is_reported(agent, workspace):
    body = 'signal(SIGTERM, note); puts("up"); while (!asked) usleep(1000); return *(volatile int *)8;'
    before = "volatile int asked; void note(int number) { asked = 1; }"
    started = await run_program(agent, workspace, body, before=before, tool="run_start")
    run = {"target": "local", "run_id": started["run_id"]}
    await agent("run_poll", **run, wait_s=60)
    stopped = await agent("run_stop", **run, grace_s=60)
    assert (stopped["outcome"], stopped["crash"]["user_frame"]["line"]) == ("stopped", MAIN_LINE)
    assert "it crashed: program died of SIGSEGV" in stopped["summary"]


@pytest.mark.parametrize(
    ("handler", "is_reported"), [("pthread_exit(0);", True), ("mprotect(page, 4096, PROT_WRITE);", False)]
)
async def test_a_handler_that_ends_its_thread_is_told_from_one_that_recovers(
    agent, workspace, handler, is_reported
):
    before = f"char *page; void fault(int number) {{ {handler} }}"
    before += "void *work(void *none) { *page = 1; return none; }"
    body = """page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); signal(SIGSEGV, fault);
    printf("once"); pthread_t worker; pthread_create(&worker, 0, work, 0); pthread_join(worker, 0);"""
    result = await run_program(agent, workspace, body, before=before)
    assert (result["stdout"], "got SIGSEGV in work" in result["summary"]) == ("once", is_reported)
    assert not is_reported or not result["caught_signal"]["crash"]["gdb_warnings"]
