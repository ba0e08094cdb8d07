"""A terminal in place of the pipe."""

from tests.support.programs import run_program

UNFLUSHED = (
    "#include <stdio.h>\n#include <unistd.h>\n"
    'int main(void) { printf("%s words\\n", "last"); return *(volatile int *)0; }\n'
)


async def test_a_terminal_keeps_the_last_words_too(agent, workspace, ssh_target):
    (workspace / "quiet.c").write_text(UNFLUSHED.replace('"last"', 'isatty(1) ? "last" : "piped"'))
    result = await agent("deploy_and_run", target=ssh_target, source="quiet.c", tty=True)
    assert (result["stdout"], result["crash"]["signal_name"]) == ("last words\n", "SIGSEGV")
    assert result["capture_complete"]


async def test_with_no_terminal_to_be_had_it_runs_and_says_so(agent, workspace, sshd_factory, register_sshd):
    target = register_sshd(sshd_factory(prelude="mount -t tmpfs tmpfs /dev/pts"))
    result = await run_program(agent, workspace, 'printf("%d", isatty(1));', target=target, tty=True)
    assert (result["stdout"], [each["call"] for each in result["warnings"]]) == ("0", ["tty"])


async def test_a_person_in_a_terminal_sees_it_unasked(terminal, project):
    (project / "quiet.c").write_text(UNFLUSHED)
    await terminal("run", "quiet.c").shows("last words", "SIGSEGV")
