"""Races, floods and side doors at the session's edge."""

import asyncio
import json

import pytest

from qnx_workbench.host.tasks import within
from qnx_workbench.model.controls import Deny, SetLevel
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.session.clients.remote import RemoteClient
from qnx_workbench.session.secrets.known import MASK, Secrets
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.fixtures.session import caller
from tests.support.live_folders import contents_below
from tests.support.programs import run_program, write_program
from tests.support.waiting import until


def journal_text(host):
    files = host.locations.session.glob("journal.sqlite*")
    return b"".join(each.read_bytes() for each in files).decode(errors="replace")


async def test_a_cancellation_that_arrives_with_the_answer_is_not_lost():
    answer = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(within(answer, 60))
    await asyncio.sleep(0)
    answer.set_result(1)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()


async def test_a_level_lowered_while_the_call_is_journaled_makes_it_ask(workbench, agent, screen_client, ran):
    flush = workbench.journal.flush

    async def lower_meanwhile():
        workbench.journal.flush = flush
        await screen_client.control(SetLevel("local", "ask"))
        await flush()

    workbench.journal.flush = lower_meanwhile
    call = asyncio.create_task(agent("build", path="."))
    await until(lambda: call.done() or workbench.timeline.state.waiting)
    (request,) = workbench.timeline.state.waiting
    await screen_client.control(Deny(request.id))
    assert (await call)["error"]["code"] == "denied"
    assert not ran.exists()


async def test_a_waiting_read_tells_nothing_of_a_target_hidden_meanwhile(
    workbench, agent, person, screen_client, workspace
):
    call = asyncio.create_task(agent("logs", target="local", contains="private", wait_s=60))
    await until(lambda: [each for each in workbench.timeline.state.calls.values() if each.tool == "logs"])
    await screen_client.control(SetLevel("local", "none"))
    body = """slog2_buffer_t log; slog2_buffer_set_config_t config = {1, "pump", SLOG2_INFO, {{"main", 1}}};
    slog2_register(&config, &log, 0); slog2c(log, 7, SLOG2_ERROR, "private words"); return 0;"""
    await run_program(person, workspace, body)
    result = await call
    assert result["error"]["code"] == "target_not_allowed" and "private words" not in str(result)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"env": {f"TOKEN_{n}": f"value-{n}" for n in range(30_000)}}, "values"),
        ({"args": nested(5000)}, "nested"),
        ({"env": {"TOKEN": "x" * 12_000_000}}, "bytes"),
    ],
)
async def test_outsize_arguments_are_refused_and_not_kept(workbench, asker, arguments, words):
    result = await asker("deploy_and_run", target="local", **arguments)
    assert result["error"]["code"] == "invalid_argument" and words in result["error"]["message"]
    assert [each.arguments for each in workbench.timeline.state.calls.values()] == [{}]


async def test_a_refused_call_is_kept_abridged(workbench, asker):
    result = await asker("deploy_and_run", target="local", args=["x" * 1000] * 900)
    (record,) = workbench.timeline.state.calls.values()
    assert not result["ok"] and len(json.dumps(record.arguments)) < 30_000


def test_many_secrets_and_long_ones_are_masked_whole():
    secrets, key = Secrets(), "BEGIN\n" + "0123456789\n" * 300
    secrets.learn({"env": {**{f"TOKEN_{n}": f"value-{n}" for n in range(15_000)}, "PRIVATE_KEY": key}})
    assert secrets.mask(f"a {key} b value-14999 c") == f"a {MASK} b {MASK} c"
    assert secrets.mask(f"cut short: {key[:2000]}") == f"cut short: {MASK}"


async def test_the_secrets_of_a_launch_reach_no_journal(agent, workspace, host):
    write_program(workspace, 'puts(getenv("API_TOKEN")); puts(argv[1]); return 0;')
    (workspace / "qnx-workbench.toml").write_text(
        'version = 1\n[launch.main]\nsource = "program.c"\nargs = ["--password=in-a-flag", "plain-word"]\n'
        'env = { API_TOKEN = "it\'s in the file" }\n'
    )
    result = await agent("deploy_and_run", target="local", launch="main")
    assert result["stdout"] == "it's in the file\n--password=in-a-flag\n"
    text = journal_text(host)
    assert "plain-word" in text and "in the file" not in text and "in-a-flag" not in text


async def test_the_secrets_of_a_run_stay_masked_after_a_restart(host, workspace):
    arguments = {
        "tool": "run_start",
        "args": ["--token=from-before", "plain-word"],
        "env": {"API_TOKEN": "printed-secret", "DB_PASSWORD": "silent-secret"},
        "timeout_s": 60,
    }
    async with open_workbench(Capabilities(host)) as first:
        person = caller(first, first.presence.join("you", "person"))
        started = await run_program(person, workspace, 'puts(getenv("API_TOKEN")); pause();', **arguments)
    run = {"target": "local", "run_id": started["run_id"]}
    for is_running in (True, False):
        async with open_workbench(recovering := Capabilities(host)) as later:
            await until(recovering.runs.records)
            person = caller(later, later.presence.join("you", "person"))
            assert (await person("run_poll", **run, wait_s=10))["stdout"] == "printed-secret\n"
            assert (await person("run_stop", **run))["was_running"] is is_running
    text = journal_text(host)
    assert "plain-word" in text and "from-before" not in text and "-secret" not in text
    stored = contents_below(host.locations.state)
    assert stored and not any(b"silent-secret" in each for each in stored)


async def test_a_request_that_fails_unexpectedly_is_answered(serve, project):
    await serve()
    client = RemoteClient(str(project), "screen")
    await client.connect()
    with pytest.raises(WorkbenchError, match="unheard-of"):
        await client.read(StreamKind("unheard-of", Batch, 1), "local", 0)
    assert (await client.call("target_list", {}))["ok"]
    await client.aclose()
