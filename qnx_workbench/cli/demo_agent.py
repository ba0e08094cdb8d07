"""The demo's agent: a script, with no model behind it, that uses the real MCP server like any other."""

import asyncio
import os
import sys
from pathlib import Path

import mcp
from mcp import types

from qnx_workbench.model.wire import Json

QUESTION_TIMEOUT_S = 3600
_MOST_NEWS = 600
_MOST_QUOTED = 60
_RING: Json = {"source": "ring.c"}
_GUTTING = ("sum == 36", "1")
_MENDING = ("% (SLOTS - 1)", "% SLOTS")
_CRASH_FIX = ("return sensor->millidegrees;", "return sensor ? sensor->millidegrees : -273150;")
_FIX = "Fix the crash and run it again"
_SENSOR = str(Path.cwd().with_name("sensor"))
_CRASH = "Run crash.c"
_FAULT = "Make a thermostat's sensor fail"
_SURVIVE = "Give the fixed thermostat the same fault"
_GOODBYE = (
    "That is the end of the script. Press r to run an example yourself, ? for the keys and q to quit. "
    "For a real agent, run `qnx-workbench connect claude` in your own project."
)
_RUNS: dict[str, Json] = {
    _CRASH: {"source": "crash.c"},
    "Find a deadlock": {"source": "deadlock.c", "timeout_s": 6},
    "Find a deadlock of QNX messages": {
        "source": "messages",
        "program": "client",
        "args": ["subscribe"],
        "services": [{"program": "server", "ready": {"name": "counter"}}],
        "stop_on_deadlock": True,
    },
    "Find a descriptor leak": {"source": "leak.c"},
    _FAULT: {
        "source": "thermostat",
        "program": "thermostat",
        "args": [_SENSOR],
        "services": [{"program": "sensor", "args": [_SENSOR], "ready": {"output": "ready"}}],
        "faults": {"path": _SENSOR, "scenario": "on read nth=3 do short 6"},
    },
}
_STOP = "Stop, and let me look around"


class _Script:
    def __init__(self, client: mcp.Client) -> None:
        self._client = client
        self._choices = dict(_RUNS)

    async def play(self) -> None:
        news = await self._mend_the_ring()
        while self._choices:
            choices = [*sorted(self._choices, key=lambda text: text not in (_FIX, _SURVIVE)), _STOP]
            choice = await self._ask(f"{news} What next?", choices)
            while choice not in choices:
                choice = await self._ask("I am a script, and understand only these. What next?", choices)
            if choice == _STOP:
                return
            news = await self._run(choice)
        await self._ask(f"{news}\n{_GOODBYE}", ["Close"])

    async def _mend_the_ring(self) -> str:
        """Runs a failing check, tries a wrong fix, and then the right one. Returns what came of it."""
        result = await self._deploy(_RING, "See whether the ring buffer's check passes")
        if not result["ok"]:
            return _news_of(result)
        _edit("ring.c", *_GUTTING)
        result = await self._deploy(
            _RING, "Make the check pass. (Demo: this fix is wrong. Deny it with a, m and a word.)"
        )
        why = "That passed only because I had gutted the check." if result["ok"] else "You refused that."
        if said := "" if result["ok"] else result["error"].get("details", {}).get("message"):
            why = f'You said "{said[:_MOST_QUOTED]}".'
        _edit("ring.c", f"passed = {_GUTTING[1]};", f"passed = {_GUTTING[0]};")
        _edit("ring.c", *_MENDING)
        result = await self._deploy(_RING, f"{why} Restore the check, and wrap at the ring's real end")
        printed = f' It printed "{result["stdout"].strip()}".' if result["ok"] else ""
        return f"{_news_of(result)}{printed} Press h for my attempts."

    async def _deploy(self, arguments: Json, purpose: str) -> Json:
        reply = await self._client.call_tool(
            "deploy_and_run", {"target": "local", "purpose": purpose, **arguments}
        )
        return dict(reply.structured_content)

    async def _ask(self, question: str, choices: list[str]) -> str:
        arguments = {"question": question, "choices": choices, "timeout_s": QUESTION_TIMEOUT_S}
        reply = await self._client.call_tool("ask_human", arguments)
        return str(reply.structured_content.get("answer") or _STOP)

    async def _run(self, choice: str) -> str:
        if choice == _FIX:
            _edit("crash.c", *_CRASH_FIX)
        result = await self._deploy(self._choices[choice], choice)
        news = _news_of(result)
        if not result["ok"]:
            return news
        arguments = self._choices.pop(choice)
        if choice == _CRASH and result["outcome"] == "crashed":
            self._choices[_FIX] = arguments
        if choice == _FAULT:
            self._choices[_SURVIVE] = arguments | {"program": "thermostat_fixed"}
        if choice in (_FAULT, _SURVIVE):
            alarms = [line for line in result["stdout"].splitlines() if "ALARM" in line]
            news += f' It printed "{alarms[0]}".' if alarms else " It raised no alarm."
        return news


def _edit(name: str, old: str, new: str) -> None:
    Path(name).write_text(Path(name).read_text().replace(old, new))


def _news_of(result: Json) -> str:
    return str(result["summary"] if result["ok"] else result["error"]["message"])[:_MOST_NEWS]


async def _main() -> None:
    bridge = ["-P", "-m", "qnx_workbench", "mcp"]
    server = mcp.StdioServerParameters(command=sys.executable, args=bridge, env=dict(os.environ))
    about = types.Implementation(name="scripted agent", version="1")
    async with mcp.Client(server, client_info=about) as client:
        await _Script(client).play()


if __name__ == "__main__":
    asyncio.run(_main())
