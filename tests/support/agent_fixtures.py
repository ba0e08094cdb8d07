"""MCP clients that last for a whole test."""

import pytest

from tests.support.mcp_clients import bridged, held_clients


@pytest.fixture
async def connect_agent(project):
    """`await connect_agent(mode=...)`."""
    async with held_clients() as enter:
        yield lambda *flags, **settings: enter(bridged(project, *flags, **settings))
