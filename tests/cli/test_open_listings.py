"""Whole files as people save them, from `open` to the summary. Their rows are composed, in real layouts."""

import json
from pathlib import Path

import pytest

from tests.support.mcp_clients import run_cli

LISTINGS = Path(__file__).with_name("listings")


@pytest.mark.parametrize(
    ("name", "findings", "threads", "said"),
    [
        ("cycle-bystander", ["deadlock"], 7, "Stuck behind it: 1 thread"),
        ("filtered-listing", ["deadlock"], 5, "thread 2 waits for a mutex held by thread 3"),
        ("wrapped", ["deadlock"], 5, "thread 3 waits for a mutex held by thread 2"),
        ("dead-owner", ["deadlock"], 4, "held by thread 2. The owner ended"),
        ("columns-lost", ["priority_inversion"], 6, "(thread 4) of dosing (418825) at priority 41"),
        ("chain-end", [], 10, "5 threads of 2 processes are held up behind thread 3 of hmi (405523)"),
        ("pool-busy", ["unanswered_request"], 13, "2, 3 and 4 wait for a reply from devc-ser8250 (98312)"),
        ("mem-kernel-rows", [], 4, "Not everything could be seen"),
        ("threads-no-header", [], 3, "Threads 1 and 2 are held up behind thread 3"),
        ("crash-line", [], 0, "Drawer::state() const + 0x10 of libtill.so.2, at file offset 0x1b3d0"),
        ("sloginfo-ms", [], 0, "it is sloginfo output"),
    ],
)
async def test_what_a_saved_file_shows(project, name, findings, threads, said):
    _, out, _ = await run_cli(project, "open", LISTINGS / f"{name}.txt", "--json")
    result = json.loads(out)
    assert [finding["kind"] for finding in result.get("findings", ())] == findings
    assert len(result.get("threads", ())) == threads
    assert said in (result["summary"] if result["ok"] else result["error"]["message"])


async def test_thread_names_are_not_read_as_priorities(project):
    _, out, _ = await run_cli(project, "open", LISTINGS / "threads-no-header.txt", "--json")
    assert [thread["priority"] for thread in json.loads(out)["threads"]] == [None] * 3
