"""The person types at a running program, and nothing else about the run gets worse for it."""

import asyncio
import os
import signal

import pytest

from qnx_workbench.mcp_server.server import describe_tool
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.session.clients.remote import RemoteClient
from tests.support.fixtures.processes import end_workbench
from tests.support.programs import MAIN_LINE, copy_example, poll_to_the_end, run_program, write_program
from tests.support.waiting import is_alive, until

PROMPT = """int n = 0; while (n != 9) { printf("how many? ");
    if (scanf("%d", &n) != 1) { puts("EOF"); return 2; } printf("got %d\\n", n); }"""
TERMIOS = """void without(int flags) { struct termios t;
    tcgetattr(0, &t); t.c_lflag &= ~flags; tcsetattr(0, TCSANOW, &t); }"""


class Typist:
    """An interactive run in progress."""

    def __init__(self, workbench, person, summary, call):
        self._output = workbench.host.streams.get(OUTPUT, summary.run_id)
        self._person, self.call, self.summary = person, call, summary
        self.run = {"target": summary.target, "run_id": summary.run_id}

    @property
    def shown(self):
        return "".join(chunk.text for chunk in self._output.read().items)

    async def send(self, text):
        return await self._person("run_type", **self.run, text=text)

    async def answer(self, awaited, text):
        await until(lambda: self.shown.endswith(awaited), describe=lambda: self.shown)
        typed = await self.send(text)
        assert typed == {"ok": True, "run_id": self.summary.run_id, "bytes": len(text.encode())}

    async def result(self):
        result = await self.call
        return await poll_to_the_end(self._person, result) if "outcome" not in result else result


@pytest.fixture
def begin(workbench, person, workspace):
    async def start(body, *, before="", tool="deploy_and_run", target="local", **arguments):
        source = workspace / write_program(workspace, body, before=before)
        source.write_text(source.read_text().replace("<assert.h>", "<termios.h>"))
        arguments = {"target": target, "source": source.name, "interactive": True} | arguments
        call, runs = asyncio.create_task(person(tool, **arguments)), workbench.timeline.state.runs
        (summary,) = await until(lambda: [run for run in runs.values() if not run.service_of])
        return Typist(workbench, person, summary, call)

    return start


@pytest.mark.parametrize("tool", ["deploy_and_run", "run_start"])
@pytest.mark.parametrize("where", ["local", "ssh"])
async def test_a_prompt_reads_edited_lines_and_then_the_end(begin, ssh_target, where, tool):
    typist = await begin(PROMPT, tool=tool, target="local" if where == "local" else ssh_target)
    assert typist.summary.interactive is True
    await typist.answer("how many? ", "4é\x7f2\r")
    await typist.answer("got 42\nhow many? ", "\x04")
    result = await typist.result()
    assert typist.shown == "how many? 4é\b \b2\ngot 42\nhow many? EOF\n"
    assert result["outcome"] == "exited" and "status 2" in result["summary"]
    assert "program has ended" in (await typist.send("1"))["error"]["message"]


@pytest.mark.parametrize("where", ["local", "ssh"])
async def test_ctrl_c_ends_it_and_its_children_and_the_summary_says_so(begin, ssh_target, where):
    target = "local" if where == "local" else ssh_target
    typist = await begin(f"if (!fork()) pause(); {PROMPT}", target=target)
    await typist.answer("how many? ", "\x03")
    result = await typist.result()
    assert (result["outcome"], result["signal_name"], result["stdout"]) == (
        "killed",
        "SIGINT",
        "how many? ^C",
    )
    assert "killed by SIGINT" in result["summary"] and "Ctrl+C" in result["summary"]
    assert (result["warnings"], result["group_clean"], "children" in result) == ([], True, False)


async def test_a_handler_gets_ctrl_c_and_the_unfinished_line_is_dropped(begin):
    before = 'void noted(int number) { write(1, "!", 1); }'
    typist = await begin(f"signal(SIGINT, noted); {PROMPT}", before=before)
    await typist.answer("how many? ", "12")
    await typist.answer("12", "\x03")
    await typist.answer("^C!", "9\r")
    result = await typist.result()
    assert (result["exit_code"], result["stdout"]) == (0, "how many? 12^C!9\ngot 9\n")


async def test_a_raw_program_gets_every_key_as_a_byte(begin):
    body = 'without(ICANON | ISIG | ECHO); puts("up"); for (int i = 0; i < 5; i++) printf("%d ", getchar());'
    typist = await begin(body, before=TERMIOS)
    await typist.answer("up\n", "\x03\x13\x1a\x00a")
    assert (await typist.result())["stdout"] == "up\n3 19 26 0 97 "


async def test_a_password_is_in_no_record(begin, workbench):
    body = 'char w[99]; without(ECHO); printf("password: "); scanf("%98s", w); printf("%zu", strlen(w));'
    typist = await begin(body, before=TERMIOS)
    await typist.answer("password: ", "open-sesame\r")
    assert (await typist.result())["stdout"] == "password: 11"
    assert [call.tool for call in workbench.timeline.state.calls.values()] == ["deploy_and_run"]
    await workbench.journal.flush(with_streams=True)
    kept = [path for path in workbench.host.locations.session.rglob("*") if path.is_file()]
    assert workbench.journal.path in kept and not [path for path in kept if b"sesame" in path.read_bytes()]


@pytest.mark.parametrize("ending", ["reads", "interrupted"])
async def test_unread_keys_are_bounded_and_none_that_was_taken_is_lost(begin, workspace, ending):
    body = """puts("up"); while (access(argv[1], F_OK)) usleep(1000);
        long n = 0; while (getchar() != '.') n++; fprintf(stderr, "%ld", n);"""
    typist = await begin(f"without(ECHO); {body}", before=TERMIOS, args=[str(go := workspace / "go")])
    await until(lambda: typist.shown)
    taken = 0
    while (answer := await typist.send("x" * 999 + "\r"))["ok"]:
        assert (taken := taken + 1000) < 200_000
    assert answer["error"]["code"] == "target_busy" and "has not read" in answer["error"]["message"]
    if ending == "interrupted":
        await typist.answer("up\n", "\x03")
        assert (await typist.result())["signal_name"] == "SIGINT"
        return
    go.touch()
    await typist.answer("up\n", ".\r")
    assert (await typist.result())["stderr"] == str(taken)


async def test_a_crash_after_an_answer_is_explained(begin):
    typist = await begin('puts("up"); getchar(); printf("last"); return *(volatile int *)0;')
    await typist.answer("up\n", "\r")
    result = await typist.result()
    assert (result["stdout"], result["crash"]["user_frame"]["line"]) == ("up\n\nlast", MAIN_LINE)


async def test_a_wait_for_the_keyboard_is_no_hang_and_a_deadlock_still_is(person, workspace):
    before = "void *ask(void *none) { getchar(); return 0; }"
    body = "pthread_t asker; pthread_create(&asker, 0, ask, 0); pthread_join(asker, 0);"
    options = {"interactive": True, "stop_on_deadlock": True}
    result = await run_program(person, workspace, body, before=before, timeout_s=2, **options)
    assert (result["outcome"], result["diagnosis"]["findings"]) == ("timeout", [])
    assert "waits to read /dev/pts/" in result["summary"]
    result = await person(
        "deploy_and_run", target="local", source=copy_example(workspace, "deadlock"), **options
    )
    assert result["outcome"] == "deadlock"


async def test_a_child_outlives_the_program_and_can_be_typed_at_and_interrupted(begin):
    body = (
        f"pid_t parent = getpid(); if (fork()) return 0; while (getppid() == parent) usleep(1000); {PROMPT}"
    )
    typist = await begin(body, wait_for_children=True)
    await typist.answer("how many? ", "1\r")
    await typist.answer("got 1\nhow many? ", "\x03")
    result = await typist.result()
    assert (result["outcome"], result["exit_code"], "Ctrl+C" in result["summary"]) == ("exited", 0, True)


async def test_non_blocking_input_leaves_the_output_blocking(person, workspace):
    body = "fcntl(0, F_SETFL, O_NONBLOCK); return !isatty(0) || fcntl(1, F_GETFL) & O_NONBLOCK;"
    assert (await run_program(person, workspace, body, interactive=True))["exit_code"] == 0


async def test_a_watch_starts_interactive_runs(begin):
    typist = await begin(PROMPT, tool="watch")
    await typist.answer("how many? ", "9\r")
    await until(lambda: typist.shown.endswith("got 9\n"))
    typist.call.cancel()


async def test_a_service_reads_no_terminal_and_a_stop_ends_both(begin, person, workbench, workspace):
    service = write_program(workspace, 'printf("%d %d.\\n", isatty(0), getchar()); pause();', "service")
    typist = await begin(PROMPT, services=[{"source": service, "ready": {"output": "."}}])
    (other,) = [run for run in workbench.timeline.state.runs.values() if run.service_of]
    refused = await person("run_type", target="local", run_id=other.run_id, text="1")
    assert other.interactive is None and "service is not interactive" in refused["error"]["message"]
    assert (await person("run_stop", **typist.run))["outcome"] == "stopped"
    assert (await typist.result())["services"][0]["stdout"] == "0 -1.\n"


async def test_a_program_that_closed_its_terminal_says_so(begin):
    typist = await begin('close(0); close(1); fputs("closed", stderr); pause();', tool="run_start")
    await until(lambda: typist.shown)
    assert "has closed its terminal" in (await typist.send("1"))["error"]["message"]
    os.kill(typist.summary.pid, signal.SIGKILL)
    assert "Ctrl+C" not in (await typist.result())["summary"]


async def test_with_no_terminal_the_run_goes_on_without_input(begin, sshd_factory, register_sshd):
    target = register_sshd(sshd_factory(prelude="mount -t tmpfs tmpfs /dev/pts"))
    typist = await begin(PROMPT, target=target)
    result = await typist.result()
    assert (typist.summary.interactive, result["stdout"]) == (None, "how many? EOF\n")
    assert [each["call"] for each in result["warnings"]] == ["tty"]


async def test_a_lost_link_ends_an_attached_run(begin, sshd, ssh_target):
    typist = await begin(PROMPT, target=ssh_target)
    sshd.cut()
    assert (await typist.result())["disconnected"]
    await until(lambda: not is_alive(typist.summary.pid))


async def test_a_background_run_is_typed_at_after_a_lost_link(begin, capabilities, sshd, ssh_target):
    typist = await begin(PROMPT, target=ssh_target, tool="run_start")
    await typist.answer("how many? ", "1\r")
    run = capabilities.runs.live(typist.summary.run_id)
    lost = run.pipe
    sshd.cut()
    await until(lambda: run.pipe not in (None, lost))
    await typist.answer("got 1\nhow many? ", "9\r")
    assert (await typist.result())["everything"] == "how many? 1\ngot 1\nhow many? 9\ngot 9\n"


async def test_a_background_run_is_typed_at_after_a_restart(serve, project):
    async def call(tool, **arguments):
        await (client := RemoteClient(str(project), "person")).connect()
        result = await client.call(tool, {"target": "local"} | arguments)
        await client.aclose()
        return result

    await serve()
    started = await call("run_start", source=write_program(project, PROMPT), interactive=True)
    await end_workbench(project, signal.SIGKILL)
    await serve()
    assert (await call("run_poll", run_id=started["run_id"], wait_s=30))["stdout"] == "how many? "
    assert (await call("run_type", run_id=started["run_id"], text="9\r"))["ok"]
    assert (await poll_to_the_end(call, started))["everything"] == "how many? 9\ngot 9\n"


async def test_the_runner_built_for_qnx_takes_keys(begin, sdp, qnx_target):
    typist = await begin(PROMPT, target=qnx_target)
    await typist.answer("how many? ", "1\r")
    await typist.answer("got 1\nhow many? ", "\x03")
    assert (await typist.result())["signal_name"] == "SIGINT"


async def test_only_the_person_types(agent, person, screen_client, workbench, workspace):
    run = {"target": "local", "source": write_program(workspace, PROMPT), "interactive": True}
    for tool in ("deploy_and_run", "run_start"):
        assert "only the person" in (await agent(tool, **run))["error"]["message"]
        described = describe_tool(workbench.dispatcher.operations[tool], "full")
        assert "interactive" not in described.input_schema["properties"]
    typed = await agent("run_type", target="local", run_id="r-" + "0" * 12, text="1")
    assert "there is no tool run_type" in typed["error"]["message"]
    assert (
        "cannot be used with stdin" in (await person("deploy_and_run", **run, stdin=""))["error"]["message"]
    )
    offered = {each.name: each.input_schema for each in (await screen_client.connect()).operations}
    assert "interactive" in offered["watch"]["properties"]


async def test_a_launch_suits_both_the_person_and_an_agent(agent, person, workspace):
    source = write_program(workspace, "return isatty(0) ? 1 : getchar() == EOF ? 2 : 3;")
    launches = {
        "keys": "interactive = true",
        "text": 'stdin = "a"',
        "both": 'stdin = "a"\ninteractive = true',
    }
    tables = (f'[launch.{name}]\nsource = "{source}"\n{lines}\n' for name, lines in launches.items())
    (workspace / "qnx-workbench.toml").write_text("".join(tables))

    async def run(caller, launch, **more):
        return await caller("deploy_and_run", target="local", launch=launch, **more)

    assert (await run(person, "keys"))["exit_code"] == 1
    assert (await run(agent, "keys"))["exit_code"] == 2
    assert (await run(person, "keys", stdin="a"))["exit_code"] == 3
    assert (await run(person, "text", interactive=True))["exit_code"] == 3
    assert "cannot be used with stdin" in (await run(person, "both"))["error"]["message"]
