"""Levels that the person chose, after a restart."""

import json
from dataclasses import replace

import pytest

from qnx_workbench.host.context import Host
from qnx_workbench.model.calls import BUILDS
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.workflows.capabilities import Capabilities

KEY, OTHER_KEY = (f"SHA256:{letter * 43}" for letter in "AB")
BOARD = TargetRecord(
    name="brd", kind="ssh", os="qnx", host="board.example", host_keys=(KEY,), workspace="/another/project"
)


@pytest.fixture
async def start(capabilities):
    """Gives the gate of a new start, with a screen, in a workspace that did not add the board."""
    capabilities.targets.save(BOARD)

    def start(*allow, capabilities=capabilities):
        presence = Presence(lambda: None, lambda _: None)
        presence.join("you", "person", screen=True)
        gate = Gate(capabilities.host, capabilities.targets, presence, lambda: None)
        gate.allow(allow)
        return gate

    return start


@pytest.mark.parametrize("level", ["none", "read", "ask", "auto"])
@pytest.mark.parametrize("subject", ["brd", "local", BUILDS])
async def test_a_chosen_level_comes_back_until_it_is_reset(start, subject, level):
    default = start().level(subject)
    start().set_level(subject, level)
    assert start().level(subject) == start("*").level(subject) == level
    start().set_level(subject, None)
    assert start().level(subject) == default


async def test_it_holds_in_its_own_workspace_only(start, tmp_path):
    start().set_level("brd", "auto")
    (tmp_path / "other").mkdir()
    assert start(capabilities=Capabilities(Host.load(tmp_path / "other"))).level("brd") == "none"


@pytest.mark.parametrize(
    ("then", "now", "level"),
    [
        ((), ("vm-*",), "none"),
        (("local",), ("vm-*",), "none"),
        (("local",), (), "ask"),
        (("vm-*",), ("vm-*",), "auto"),
    ],
)
@pytest.mark.parametrize("subject", ["local", BUILDS])
async def test_an_allow_list_that_has_narrowed_since_wins(start, subject, then, now, level):
    start(*then).set_level(subject, "auto")
    assert start(*now).level(subject) == level


@pytest.mark.parametrize(
    "change", [{"host_keys": (OTHER_KEY,)}, {"host_keys": ()}, {"host": "clone.example"}, {"user": "other"}]
)
async def test_it_does_not_pass_to_another_machine_or_login_of_that_name(start, capabilities, change):
    running = start()
    running.set_level("brd", "auto")
    capabilities.targets.save(replace(BOARD, **change))
    assert running.level("brd") == start().level("brd") == "none"


async def test_it_does_not_pass_to_another_name_of_that_machine(start, capabilities):
    start().set_level("brd", "auto")
    capabilities.targets.save(replace(BOARD, name="alias"))
    assert start().level("alias") == "none"


async def test_pinning_the_host_key_does_not_lift_a_lowered_level(start, capabilities):
    capabilities.targets.save(replace(BOARD, host_keys=()))
    gate = start("*")
    gate.set_level("brd", "read")
    capabilities.targets.save(BOARD)
    assert gate.level("brd") == "read"
    gate.set_level("brd", None)
    assert gate.level("brd") == "auto"


async def test_a_state_folder_inside_the_workspace_only_lowers(start, workspace, monkeypatch):
    monkeypatch.setenv("QNX_MCP_STATE_DIR", str(workspace / "state"))
    capabilities = Capabilities(Host.load(workspace))
    gate = start(capabilities=capabilities)
    gate.set_level("brd", "auto")
    gate.set_level("local", "read")
    assert gate.level("brd") == "auto"
    assert start(capabilities=capabilities).policy.levels == {"local": "read", "brd": "none", BUILDS: "read"}


async def test_the_levels_of_version_1_still_only_lower(start, host):
    stored = host.locations.session / "restraints.json"
    stored.parent.mkdir(parents=True, exist_ok=True)
    stored.write_text(json.dumps({"version": 1, "paused": False, "ceilings": {KEY: "ask"}}))
    start().set_level("local", "auto")
    assert (start().level("brd"), start("*").level("brd")) == ("none", "ask")


@pytest.mark.parametrize("damage", [{"level": "all"}, {"level": ["auto"]}, {"more": 1}])
async def test_a_damaged_choice_is_refused_with_a_next_step(start, host, damage):
    start().set_level("brd", "read")
    stored = host.locations.session / "restraints.json"
    data = json.loads(stored.read_text())
    data["choices"]["brd"] |= damage
    stored.write_text(json.dumps(data))
    with pytest.raises(WorkbenchError, match="Cannot read") as refusal:
        start()
    assert "delete the file" in refusal.value.hint
