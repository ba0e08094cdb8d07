"""Locks across workbenches."""

import asyncio
import sys

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets import locks
from tests.support.waiting import until

HOLDER = """
import asyncio, sys
from pathlib import Path
from qnx_workbench.targets.locks import hold
async def main():
    async with hold(Path(sys.argv[1]), exclusive=sys.argv[2] == "exclusive", holder="their work", wait_s=60):
        print("held", flush=True)
        sys.stdin.read()
asyncio.run(main())
"""
RIVAL = """
import asyncio, sys
from pathlib import Path
from qnx_workbench.targets import locks
locks._RETRY_S = 0
async def main(folder, witness):
    for _ in range(1000):
        async with locks.hold(folder, exclusive=True, holder="a rival", wait_s=60):
            witness.mkdir()
            witness.rmdir()
        locks.remove(folder)
asyncio.run(main(*map(Path, sys.argv[1:])))
"""


@pytest.fixture
async def held_elsewhere(host):
    started = []

    async def hold(name, how):
        folder, pipe = host.locations.targets / ".workbench/locks" / name, asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", HOLDER, folder, how, stdin=pipe, stdout=pipe
        )
        started.append(process)
        assert await process.stdout.readline() == b"held\n"
        return process

    yield hold
    for process in started:
        await process.communicate(b"")


async def test_inspection_works_during_a_run_and_removal_waits_for_it(
    agent, workbench, ssh_target, held_elsewhere
):
    run = await held_elsewhere(ssh_target, "shared")
    removal = asyncio.create_task(agent("target_unregister", name=ssh_target, confirm=ssh_target))
    await until(
        lambda: any(
            "their work" in (each.record.progress or "") for each in workbench.dispatcher.active.values()
        )
    )

    assert (await agent("file_list", target=ssh_target, path="/"))["ok"]
    assert not removal.done()

    run.stdin.close()
    assert (await removal)["unregistered"]


async def test_a_wait_ends_naming_the_holder_and_a_dead_holder_holds_nothing(
    agent, ssh_target, held_elsewhere, monkeypatch
):
    monkeypatch.setattr(locks, "LOCK_WAIT_S", 0.1)
    first = await held_elsewhere(ssh_target, "exclusive")
    first.kill()
    await first.wait()
    second = await held_elsewhere(ssh_target, "exclusive")

    error = (await agent("file_list", target=ssh_target, path="/"))["error"]

    assert (error["code"], error["details"]) == (
        "target_busy",
        {"holders": [f"their work (workbench pid {second.pid})"]},
    )
    second.kill()
    await second.wait()
    assert (await agent("file_list", target=ssh_target, path="/"))["ok"]


async def test_an_exclusive_holder_may_use_its_target_and_no_other_task_may(capabilities, host):
    async def use():
        async with capabilities.targets.lock("vm", holder="a look", wait_s=0):
            return "used"

    async with capabilities.targets.lock("vm", exclusive=True, holder="target_start"):
        assert await use() == "used"
        with pytest.raises(WorkbenchError, match="target_start"):
            await host.tasks.start(use())
    assert await host.tasks.start(use()) == "used"


async def test_a_lock_that_is_removed_with_its_target_never_has_two_holders(tmp_path):
    folder, witness = tmp_path / "locks/vm", tmp_path / "witness"
    rivals = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", RIVAL, folder, witness) for _ in range(3)
    ]
    assert [await each.wait() for each in rivals] == [0, 0, 0]
    locks.remove(folder)
    assert not (folder / "lock").exists()
