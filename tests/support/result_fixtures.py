"""Real MCP clients of one workbench in the test's own process, one for each form of results."""

import ast
import json

import mcp
import pytest
from mcp.client.oauth import BearerAuth

from qnx_workbench.cli.hosting import host_workbench
from qnx_workbench.session.local_client import LocalClient
from tests.support.mcp_clients import held_clients, http_token

PATHS = {"brief": "/brief", "full": "", "uncut": "/uncut"}


def budget(form, result):
    return 8_000 if form == "brief" else 40_000 if result["ok"] else 10_000


def parse_call(written):
    """The tool and arguments of a call in `omitted`."""
    call = ast.parse(written, mode="eval").body
    return call.func.id, {each.arg: ast.literal_eval(each.value) for each in call.keywords}


def omission(result, part):
    [found] = [each for each in result["omitted"] if each["part"] == part]
    return found


class Agent:
    """`await agent("tool", **arguments)` holds the text that was sent to its budget. `ask` does not."""

    def __init__(self, client, form):
        self.client, self.form, self.size = client, form, 0

    async def ask(self, name, /, **arguments):
        sent = await self.client.call_tool(name, arguments)
        self.size = len(sent.content[0].text.encode())
        return json.loads(sent.content[0].text)

    async def __call__(self, name, /, **arguments):
        result = await self.ask(name, **arguments)
        assert self.size <= budget(self.form, result), name
        return result

    async def follow(self, omitted):
        name, arguments = parse_call(omitted["call"])
        return await self(name, **arguments)

    async def pages(self, omitted):
        """The values of the pages of a list or a text, to its end."""
        values, calls = [], [omitted]
        while calls:
            page = await self.follow(calls[0])
            values.append(page["value"])
            calls = page.get("omitted")
        return values


@pytest.fixture
async def hosted(project):
    async with host_workbench(str(project), ("*",), 0) as hosted:
        yield hosted


@pytest.fixture
async def person_at_screen(hosted):
    client = LocalClient(hosted.workbench)
    await client.connect()
    yield client
    await client.aclose()


@pytest.fixture
async def agent_in(hosted, project):
    """`await agent_in("brief")`."""

    async def connect(form):
        url, auth = hosted.http_url + PATHS[form], BearerAuth(http_token(project))
        client = await enter(mcp.Client(url, mode="legacy", auth=auth))
        await client.list_tools()
        return Agent(client, form)

    async with held_clients() as enter:
        yield connect


@pytest.fixture(params=["brief", "full"])
async def fitted(request, agent_in):
    """An agent of each form that has a budget."""
    return await agent_in(request.param)
