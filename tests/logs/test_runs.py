"""What runs leave in a target's log."""

import json

from qnx_workbench.host.context import Host
from tests.support.fixtures.session import restarted
from tests.support.programs import run_program

LOGS = """
slog2_buffer_set_config_t config = {1, "pump", SLOG2_INFO, {{"main", 1}}};
slog2_buffer_t buffer;
slog2_register(&config, &buffer, 0);
slog2c(buffer, 0, SLOG2_ERROR, argv[1]);
"""


async def messages(person, target):
    return [entry["message"] for entry in (await person("logs", target=target))["entries"]]


async def test_marks_name_the_program_and_its_ending_and_keep_the_id(host, workspace):
    async with restarted(host) as (_, person):
        failed = (await run_program(person, workspace, "return 3;"))["run_id"]
        crashed = (await run_program(person, workspace, "*(volatile int *)0 = 1;"))["run_id"]
        marks = (await person("logs", target="local"))["marks"]
    assert [(each["mark"], each["text"], each["run_id"]) for each in marks] == [
        ("run_began", "program", failed),
        ("run_ended", "program: exited 3", failed),
        ("run_began", "program", crashed),
        ("run_ended", "program: crashed SIGSEGV", crashed),
    ]
    async with restarted(host) as (_, person):
        assert (await person("logs", target="local"))["marks"] == marks
    first = (host.locations.session / "logs/local.000000.jsonl").read_text().splitlines()[0]
    assert json.loads(first)["items"][0] == ["run_began", "program"]


async def test_on_local_a_workspace_has_only_its_own_entries(person, workspace, tmp_path):
    (other := tmp_path / "other").mkdir()
    async with restarted(Host.load(other)) as (_, neighbour):
        await run_program(neighbour, other, LOGS, args=["theirs"])
        await run_program(person, workspace, LOGS, args=["ours"])
        assert await messages(person, "local") == ["ours"]
        assert await messages(neighbour, "local") == ["theirs"]


async def test_a_board_has_one_log_for_all_workspaces(person, workspace, tmp_path, ssh_target):
    (other := tmp_path / "other").mkdir()
    async with restarted(Host.load(other)) as (_, neighbour):
        await run_program(neighbour, other, LOGS, target=ssh_target, args=["theirs"])
    await run_program(person, workspace, LOGS, target=ssh_target, args=["ours"])
    assert await messages(person, ssh_target) == ["theirs", "ours"]
