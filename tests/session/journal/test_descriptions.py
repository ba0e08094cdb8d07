"""`replay --list` says what each session was, and a bare `replay` opens the one that matters."""

import contextlib
import json
import re
import sqlite3

from qnx_workbench.model.streams import THREADS
from qnx_workbench.session.journal import descriptions
from qnx_workbench.session.journal.history import latest_sitting
from tests.support.fixtures.session import caller, restarted
from tests.support.mcp_clients import bridged, run_cli, tool
from tests.support.programs import run_program, write_program
from tests.support.waiting import until


async def test_each_session_is_described_in_one_line(host, project, monkeypatch):
    async with restarted(host) as (workbench, person):
        workbench.gate.allow(["*"])
        agent = caller(workbench, workbench.presence.join("a\x1b[2J\nb", "agent"))
        services = [{"source": write_program(project, "pause();", "server")}]
        await run_program(person, project, "return 3;", services=services)
        await run_program(agent, project, "*(volatile int *)0 = 1;")
        await person("deploy_and_run", target="local", source=write_program(project, "return 3;", "pump"))
    async with restarted(host) as (workbench, person):
        await person("target_list")
    await run_cli(project, "run", "pump.c")
    with contextlib.closing(sqlite3.connect(workbench.journal.path)) as database, database:
        database.execute("UPDATE sessions SET ended_at = started_at + 7500 WHERE id = 1")
        database.execute("UPDATE events SET data = '{' WHERE session = 2")
        database.execute("DROP INDEX events_by_type")  # As in a journal of the first release.

    _, *lines = (await run_cli(project, "replay", "--list"))[1].splitlines()
    told = [line.split(maxsplit=4)[4] for line in lines]
    assert told[:2] == [
        "2 h 5 min, you, a␛[2J␊b; pump (exited 3), program (2 runs, the last crashed SIGSEGV); 1 crash",
        "damaged in the journal",
    ]
    assert re.fullmatch(r"\d+ s, you; pump \(exited 3\)", told[2])
    listed = json.loads((await run_cli(project, "replay", "--json"))[1])["sessions"]
    assert [(each["calls"], each["description"]) for each in listed] == list(
        zip([3, 1, 1], told, strict=True)
    )

    monkeypatch.setattr(descriptions, "MAX_RUNS_READ", 1)
    first, *_ = descriptions.describe_sessions(workbench.journal.path, workbench_running=False)
    assert "; pump (exited 3), after 3 other runs;" in first.description


async def test_an_mcp_client_is_listed_once_by_the_name_that_it_gave(project):
    async def listed():
        return re.search(r"so far, (.*editor.*)", (await run_cli(project, "replay", "--list"))[1])

    async with bridged(project, name="editor") as client:
        await tool(client, "target_list")
        assert (await until(listed))[1] == "editor"


async def test_a_single_command_does_not_hide_the_session_before_it(host, project, terminal):
    async with restarted(host) as (workbench, person):
        await run_program(person, project, 'puts("from the screen");')
        assert latest_sitting(workbench.journal.path) is None
        assert (await workbench.read(THREADS, "local", 0, 30, 1)).items
    await run_cli(project, "run", write_program(project, 'puts("from the command");'))
    await terminal("replay").shows("from the screen")
    _, export, note = await run_cli(project, "replay", "--export", "markdown")
    assert "from the command" in export and "replay 1 --export markdown" in note
