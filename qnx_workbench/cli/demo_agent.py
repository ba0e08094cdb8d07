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
_FAULTY_LINE = "    return sensor->millidegrees;"
_FIXED_LINE = "    return sensor ? sensor->millidegrees : -273150;"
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
        choice = _CRASH
        while choice in self._choices:
            news = await self._run(choice)
            if not self._choices:
                await self._ask(f"{news}\n{_GOODBYE}", ["Close"])
                return
            choices = [*sorted(self._choices, key=lambda text: text not in (_FIX, _SURVIVE)), _STOP]
            choice = await self._ask(f"{news} What next?", choices)
            while choice not in choices:
                choice = await self._ask("I am a script, and understand only these. What next?", choices)

    async def _ask(self, question: str, choices: list[str]) -> str:
        arguments = {"question": question, "choices": choices, "timeout_s": QUESTION_TIMEOUT_S}
        reply = await self._client.call_tool("ask_human", arguments)
        return str(reply.structured_content.get("answer") or _STOP)

    async def _run(self, choice: str) -> str:
        if choice == _FIX:
            source = Path("crash.c")
            source.write_text(source.read_text().replace(_FAULTY_LINE, _FIXED_LINE))
        reply = await self._client.call_tool("deploy_and_run", {"target": "local", **self._choices[choice]})
        result = reply.structured_content
        if not result["ok"]:
            return str(result["error"]["message"])[:_MOST_NEWS]
        arguments = self._choices.pop(choice)
        if choice == _CRASH and result["outcome"] == "crashed":
            self._choices[_FIX] = arguments
        if choice == _FAULT:
            self._choices[_SURVIVE] = arguments | {"program": "thermostat_fixed"}
        news = str(result["summary"])[:_MOST_NEWS]
        if choice in (_FAULT, _SURVIVE):
            alarms = [line for line in result["stdout"].splitlines() if "ALARM" in line]
            news += f' It printed "{alarms[0]}".' if alarms else " It raised no alarm."
        return news


async def _main() -> None:
    bridge = ["-P", "-m", "qnx_workbench", "mcp"]
    server = mcp.StdioServerParameters(command=sys.executable, args=bridge, env=dict(os.environ))
    about = types.Implementation(name="scripted agent", version="1")
    async with mcp.Client(server, client_info=about) as client:
        await _Script(client).play()


if __name__ == "__main__":
    asyncio.run(_main())
