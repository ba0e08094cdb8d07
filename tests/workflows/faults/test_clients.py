"""Sweeps ten device clients of different shapes, each as it should be and with one planted bug."""

import asyncio
import shutil
import tomllib

import pytest

from tests.support.needs import PROJECT

FOLDER = PROJECT / "tests/faults/clients"
CLIENTS = tomllib.loads((FOLDER / "clients.toml").read_text())


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", CLIENTS)
async def test_the_planted_bug_is_found_once_and_the_correct_client_has_none(agent, workspace, fuse, name):
    client = CLIENTS[name]
    (verdict,) = client["verdict"]
    shutil.copy(FOLDER / "device.c", workspace)

    async def sweep(kind, **more):
        path, source = (
            workspace / f"{kind}-device",
            shutil.copy(FOLDER / f"{name}.c", workspace / f"{kind}.c"),
        )
        if "mode" in client:
            driver = {"source": "device.c", "args": [client["mode"], str(path)], "ready": {"output": "ready"}}
            more["services"] = [driver]
        if "contents" in client:
            path.write_text(client["contents"])
        more |= {"stop_after": 8} if client.get("never_ends") else {}
        program = {"target": "local", "source": source.name, "args": [str(path)]}
        return await agent("fault_sweep", **program, path=str(path), budget_s=800, **more)

    patience = {"hang_after_s": 2} if verdict == "hung" else {}
    correct, planted = await asyncio.gather(
        sweep("correct"), sweep("planted", build={"cflags": ["-DPLANTED"]}, **patience)
    )
    assert (correct["failures"], correct["untried"]) == ([], 0) and correct["survived"]
    assert [each["verdict"] for each in planted["failures"]].count(verdict) == 1, planted["failures"]
