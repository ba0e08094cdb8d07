"""Programs built with a sanitizer, from the run to its result."""

import pytest

from tests.support.mcp_clients import run_cli
from tests.support.programs import MAIN_LINE, run_program, write_program

LEAK = "void *volatile lost; for (int i = 0; i < 9; i++) lost = malloc(1000); lost = 0;"
CHATTER = 'for (int i = 0; i < 20000; i++) fprintf(stderr, "debug line %06d\\n", i);'


def with_sanitizer(name, *flags):
    return {"build": {"cflags": ["-g", f"-fsanitize={name}", *flags]}}


@pytest.mark.parametrize(("login", "name"), [("root", "address"), ("non-root", "address"), ("root", "leak")])
async def test_leaks_are_checked(agent, workspace, sshd_factory, register_sshd, login, name):
    target = "local" if login == "root" else register_sshd(sshd_factory(user=login))
    body = f"pthread_t idle; pthread_create(&idle, 0, (void *(*)(void *))pause, 0); {LEAK}"
    result = await run_program(agent, workspace, body, target=target, **with_sanitizer(name))
    (leak,) = result["sanitizer"]
    assert (result["outcome"], leak["kind"], leak["user_frame"]["line"]) == (
        "exited",
        "memory-leak",
        MAIN_LINE,
    )
    assert f"program.c:{MAIN_LINE}" in result["summary"]


async def test_leaks_of_a_child_are_checked_and_a_clean_program_is_clean(agent, workspace):
    body = f"if (!fork()) {{ if (argc > 1) {{ {LEAK} }} exit(0); }} wait(0);"
    clean = await run_program(agent, workspace, body, **with_sanitizer("address"))
    assert (clean["exit_code"], clean["stderr"], clean.get("sanitizer")) == (0, "", None)
    leaking = await run_program(agent, workspace, body, args=["leak"], **with_sanitizer("address"))
    assert [report["kind"] for report in leaking["sanitizer"]] == ["memory-leak"]


async def test_a_sanitized_program_that_a_plain_one_starts_is_checked(agent, workspace):
    flags = with_sanitizer("address")["build"]
    built = await agent("build", target="local", path=write_program(workspace, LEAK, "worker"), **flags)
    result = await run_program(
        agent, workspace, 'system("./worker");', files={"worker": built["artifacts"][0]["path"]}
    )
    assert [report["kind"] for report in result["sanitizer"]] == ["memory-leak"]


async def test_a_use_after_free_after_much_output_has_its_report_and_its_core(person, workspace):
    body = f"{CHATTER} int *gone = malloc(4); free(gone); return *gone;"
    result = await run_program(person, workspace, body, **with_sanitizer("address"))
    (report,) = result["sanitizer"]
    assert result["summary"].startswith("program: heap-use-after-free in main")
    assert "freed by" in result["summary"] and report["freed_by"] and report["allocated_by"]
    assert "gone" in [each["name"] for each in result["crash"]["user_frame"]["locals"]]


async def test_a_report_in_the_part_of_the_output_that_is_cut_is_kept(person, workspace):
    body = f"{CHATTER} volatile int most = 2147483647; most += argc;"
    body += f"{CHATTER} most = 1 << (argc + 40); {CHATTER}"
    result = await run_program(person, workspace, body, **with_sanitizer("undefined"))
    assert "runtime error" not in result["stderr"] + result["stderr_tail"]
    assert [report["user_frame"]["line"] for report in result["sanitizer"]] == [MAIN_LINE, MAIN_LINE]


async def test_the_command_fails_on_a_finding_though_the_program_exits_with_0(project):
    source = write_program(project, "volatile int most = 2147483647; most += argc;")
    status, _, err = await run_cli(project, "run", source, "--cflags", "-g -fsanitize=undefined")
    assert status == 1 and "FAILED: program: signed-integer-overflow" in err


async def test_a_leak_keeps_the_status_that_it_has_by_hand_wherever_its_report_goes(agent, workspace):
    body = f'freopen("log", "w", stderr); {LEAK}'
    result = await run_program(agent, workspace, body, **with_sanitizer("address"))
    assert (result["outcome"], result["exit_code"]) == ("exited", 1)


async def test_a_large_program_with_the_runtime_linked_in_is_checked_too(agent, workspace):
    before = 'void large(void) { __asm__(".skip 9000000"); }'
    build = with_sanitizer("address", "-static-libasan")
    result = await run_program(agent, workspace, LEAK, before=before, **build)
    assert [report["kind"] for report in result["sanitizer"]] == ["memory-leak"]
