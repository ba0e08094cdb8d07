"""A core that does not fit changes neither the signal, nor the report, nor the next run."""

from pathlib import Path

import pytest

from tests.support.programs import MAIN_LINE, run_program
from tests.support.small_disks import SmallDisk


def with_heap(megabytes):
    fill = f"char *heap = malloc({megabytes}L << 20); memset(heap, 7, {megabytes}L << 20);"
    return f"{fill} int mine = 41; if (argc > 1) *(volatile int *)8 = mine; return heap[9] != 7;"


def assert_explained(result):
    assert (result["outcome"], result["signal_name"]) == ("crashed", "SIGSEGV"), result
    frame = result["crash"]["user_frame"]
    assert (
        frame["line"] == MAIN_LINE
        and {each["name"]: each["value"] for each in frame["locals"]}["mine"] == "41"
    )
    assert "lacks the middle of large allocations" in result["crash"]["gdb_warnings"][0]


async def test_a_core_larger_than_the_disk_gives_way_to_a_small_one(
    agent, workspace, sshd_factory, register_sshd, tmp_path
):
    disk = SmallDisk(tmp_path / "board", 32)
    target = register_sshd(sshd_factory(env={"TMPDIR": disk.path}, prelude=disk.script))
    result = await run_program(agent, workspace, with_heap(60), target=target, args=["crash"])
    assert_explained(result)
    again = await agent("get_crash", target=target, expressions=["heap[0]", "heap[30000000]"])
    first, middle = again["values"]
    assert first["value"].startswith("7") and "value" not in middle


async def test_a_core_too_large_to_fetch_unasked_is_still_explained(agent, workspace):
    # Only the ends are touched, so the core is large but holds little.
    body = "char *heap = malloc(600L << 20); heap[0] = heap[300L << 20] = heap[(600L << 20) - 1] = 7;"
    result = await run_program(agent, workspace, f"{body} int mine = 41; *(volatile int *)8 = mine;")
    assert_explained(result)
    assert Path(result["core_path"]).stat().st_size > 600 << 20
    whole = await agent("get_crash", target="local", max_core_mb=1024, expressions=["heap[314572800]"])
    assert whole["values"][0]["value"].startswith("7") and not whole["gdb_warnings"]


@pytest.mark.timeout(900)
async def test_a_core_larger_than_the_free_memory_spoils_no_run(agent, workspace, guest_target):
    run = {"target": guest_target, "timeout_s": 300}
    assert_explained(await run_program(agent, workspace, with_heap(230), args=["crash"], **run))
    assert (await run_program(agent, workspace, with_heap(230), **run))["exit_code"] == 0
    starved = await run_program(agent, workspace, "for (;;) memset(malloc(8 << 20), 7, 8 << 20);", **run)
    assert starved["out_of_memory"] and "lack of memory" in starved["summary"]
