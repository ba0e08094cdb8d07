import json
import os
import sqlite3
import stat

import pytest

from qnx_workbench.model.controls import Approve, Deny, LeaveNote
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.file import JOURNAL_NAME
from qnx_workbench.session.journal.history import load_history, past_sessions
from qnx_workbench.session.journal.json_lines import as_json_lines
from qnx_workbench.session.journal.markdown import as_markdown_lines
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.waiting import until

CRASH = """#include <stdio.h>
int main(void) { puts("``` about to"); fflush(stdout); return *(volatile int *)0; }
"""


def state_of(update):
    state = SessionState()
    for event in update.events:
        state.apply(event)
    return state


async def history_of(workbench):
    """Also waits for the stream items, which are written a moment after the events."""
    await workbench.journal.flush(with_streams=True)
    return load_history(workbench.journal.path, None, workbench_running=True)


@pytest.fixture
async def eventful(ask, screen_client, workspace, ran):
    """A session with a denial, a note and a crash."""
    (workspace / "crash.c").write_text(CRASH)
    task, request = await ask("build", path=".")
    await screen_client.control(Deny(request.id, "not that one"))
    await task
    await screen_client.control(LeaveNote("try crash.c"))
    task, request = await ask("deploy_and_run", target="local", source="crash.c")
    await screen_client.control(Approve(request.id, request.revision))
    return await task


async def test_a_replay_ends_in_the_state_of_the_live_session_and_steps_back(eventful, workbench):
    live = state_of(await anext(workbench.timeline.updates()))
    replay = ReplayClient(workbench.journal.path, await history_of(workbench))
    updates = replay.updates()
    assert state_of(await anext(updates)) == live
    assert len(live.crashes) == 1
    output = await replay.read(OUTPUT, eventful["run_id"], 0)
    assert "".join(chunk.text for chunk in output.items) == "``` about to\n"

    await replay.step(-1)
    earlier = state_of(await anext(updates))
    assert ([call.state for call in earlier.calls.values()], earlier.crashes) == (["denied"], {})
    assert not (await replay.read(OUTPUT, eventful["run_id"], 0, wait_s=0)).items
    assert not (await replay.call("build", {"path": "."}))["ok"]


async def test_exports_tell_the_story(eventful, workbench):
    history = await history_of(workbench)
    markdown = "\n".join(as_markdown_lines(history))
    for expected in ("`build`, denied", "not that one", "try crash.c", "SIGSEGV", "crash.c:2", "````text"):
        assert expected in markdown
    header, *events = map(json.loads, as_json_lines(history))
    assert (header["version"], header["calls"]) == (1, 2)
    assert [each["number"] for each in events] == list(range(1, len(events) + 1))


async def test_a_journal_from_a_newer_version_is_refused_untouched(host):
    async with open_workbench(Capabilities(host)):
        pass
    path = host.locations.session / JOURNAL_NAME
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 2")
    database.close()
    before = (path.read_bytes(), sorted(path.parent.iterdir()))
    with pytest.raises(WorkbenchError, match="newer"):
        await open_workbench(Capabilities(host)).__aenter__()
    with pytest.raises(WorkbenchError, match="newer"):
        past_sessions(path)
    assert (path.read_bytes(), sorted(path.parent.iterdir())) == before


async def test_a_damaged_journal_is_named_and_kept(host):
    host.locations.session.mkdir(parents=True)
    (path := host.locations.session / JOURNAL_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(WorkbenchError, match=JOURNAL_NAME):
        await open_workbench(Capabilities(host)).__aenter__()
    assert path.read_bytes() == b"not a database" * 100


async def test_a_change_that_cannot_be_journaled_does_not_run_and_the_next_one_does(agent, workbench, ran):
    def limit_pages(count):
        return workbench.journal._in_thread(
            lambda: workbench.journal._database.execute(f"PRAGMA max_page_count = {count}").fetchall()
        )

    await limit_pages(1)
    refused = await agent("build", path=".", make_args=["all"] * 3000)
    assert "disk is full" in refused["error"]["message"]
    assert not ran.exists()
    await limit_pages(10**6)
    assert (await agent("build", path="."))["ok"]
    assert (await history_of(workbench)).session.calls == 2


async def test_the_state_directory_is_private(eventful, host, capabilities):
    # gdb's folders come and go, and hold links to files that are not ours.
    await host.tasks.aclose()
    await capabilities.analyser.aclose()
    for folder, _, files in os.walk(host.locations.state):
        assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700, folder
        for name in files:
            mode = os.lstat(f"{folder}/{name}").st_mode
            assert stat.S_ISLNK(mode) or not mode & 0o077, f"{folder}/{name}"


async def test_a_screen_that_falls_far_behind_gets_a_snapshot(workbench, person):
    updates = workbench.timeline.updates()
    await anext(updates)
    for _ in range(600):
        await person("session_events")
    late = await anext(updates)
    assert late.snapshot
    await until(lambda: state_of(late) == workbench.timeline.state)
