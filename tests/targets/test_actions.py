import os
import signal
from dataclasses import replace

from tests.support.waiting import is_alive


async def test_only_the_configured_commands_run_and_a_service_outlives_its_action(agent, host, ssh_target):
    actions = {
        "restart": ["sh", "-c", 'sleep 600 & echo $!; echo "$0" >&2', "$(x) *"],
        "broken": ["sh", "-c", "echo no such service >&2; exit 3"],
    }
    host.configuration = replace(host.configuration, actions={ssh_target: actions})

    done = await agent("target_action", name=ssh_target, action="restart")
    try:
        assert (done["exit_code"], done["stderr"], is_alive(int(done["stdout"]))) == (0, "$(x) *\n", True)
    finally:
        os.kill(int(done["stdout"]), signal.SIGKILL)

    failed = await agent("target_action", name=ssh_target, action="broken")
    assert (failed["error"]["code"], failed["exit_code"], failed["stderr"]) == (
        "remote_failed",
        3,
        "no such service\n",
    )
    unknown = await agent("target_action", name=ssh_target, action="reboot")
    assert (unknown["error"]["code"], unknown["error"]["hint"]) == (
        "invalid_argument",
        "It has restart, broken.",
    )
    assert "config.toml" in (await agent("target_action", name="local", action="restart"))["error"]["hint"]
    assert (await agent("target_list"))["targets"][1]["actions"] == ["restart", "broken"]


async def test_a_chatty_action_keeps_its_last_words(agent, host):
    chatty = ["sh", "-c", "seq 50000 >&2; echo no such service >&2; exit 3"]
    host.configuration = replace(host.configuration, actions={"local": {"restart": chatty}})

    failed = await agent("target_action", name="local", action="restart")

    assert failed["error"]["message"].endswith("no such service") and failed["truncated"]
    assert failed["stderr"].startswith("1\n2\n") and "bytes left out" in failed["stderr"]
    assert len(failed["stderr"]) <= 64 * 1024
