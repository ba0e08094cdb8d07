"""Cores of programs that the workbench did not start, on a stock QNX stand-in and on this host."""

import gzip
import os
import shutil
import time

import pytest

from qnx_workbench.crashes.cores import read_core
from qnx_workbench.debugger.modules import ModuleFinder
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.workflows.crashes import foreign as crash_watch
from tests.crashes.making import build, compile_program, dump, line_of
from tests.support.qnx_cores import rewrite_as_qnx


@pytest.fixture
def dumps(qnx_userland):
    """The folder of the stand-in's dumper."""
    folder = qnx_userland.directory / "dumps"
    folder.mkdir()
    qnx_userland.serve("dumper", f"dumper -d {folder}")
    return folder


def leave(dumps, binary, how, name, *, age_s=60):
    rewrite_as_qnx(dump(binary, how, core=binary.with_name("linux")), dumps / name)
    os.utime(dumps / name, (time.time() - age_s,) * 2)
    return dumps / name


def crashes(events):
    return [event for event in events if isinstance(event, CrashDetected)]


async def test_each_new_core_is_announced_once_and_repeats_are_grouped(
    capabilities, agent, events, workspace, stock_qnx, dumps
):
    binary = build(workspace)
    leave(dumps, binary, "worker", "faults.core", age_s=90)
    for _ in range(2):
        await capabilities.crashes.foreign.announce_new(stock_qnx)
    [first] = crashes(events)
    assert (first.target, first.program, first.report.user_frame.line) == (
        stock_qnx,
        "faults",
        line_of("worker"),
    )
    assert first.report.binary == str(binary) and first.report.provenance.verified

    # dumper overwrites the last core of that name.
    leave(dumps, binary, "worker", "faults.core", age_s=60)
    packed = leave(dumps, binary, "divide", "faults.1.core.gz")
    packed.write_bytes(gzip.compress(packed.read_bytes(), 1))
    os.utime(packed, (time.time() - 30,) * 2)
    await capabilities.crashes.foreign.announce_new(stock_qnx)
    _, repeat, other = (event.report for event in crashes(events))
    assert (repeat.signature, repeat.repeats) == (
        first.report.signature,
        1,
    ) and repeat.pid != first.report.pid
    assert other.signature != repeat.signature and other.repeats is None

    (dumps / "unread.core").write_bytes(b"x")
    listed = await agent("get_crash", target=stock_qnx, list=True)
    assert listed["searched"] == [str(dumps)]
    rows = [
        (os.path.basename(entry["core_path"]), entry["count"], "summary" in entry)
        for entry in listed["cores"]
    ]
    assert rows == [("unread.core", 1, False), ("faults.1.core.gz", 1, True), ("faults.core", 2, True)]

    overwritten = await agent("get_crash", target=stock_qnx, core_path=first.report.core_path_local)
    assert overwritten["pid"] == first.report.pid
    elsewhere = await agent("get_crash", target="local", core_path=first.report.core_path_local)
    assert elsewhere["error"]["code"] == "path_not_allowed"


async def test_a_core_that_cannot_be_read_is_announced_with_the_reason(
    capabilities, events, stock_qnx, dumps, monkeypatch
):
    monkeypatch.setattr(crash_watch, "MAX_UNASKED_BYTES", 1 << 20)
    for name, size in (("big.core", 2 << 20), ("cut.core", 20)):
        (dumps / name).write_bytes(b"\x7fELF\2\1".ljust(size, b"\0"))
        os.utime(dumps / name, (1000, 1000))
    for _ in range(2):
        await capabilities.crashes.foreign.announce_new(stock_qnx)
    problems = sorted((event.program, event.problem.code) for event in crashes(events))
    assert problems == [("big.core", "core_too_large"), ("cut.core", "unrecognised_file")]


async def test_get_crash_on_a_stock_target(agent, workspace, stock_qnx, dumps, crashed):
    async def code(**arguments):
        error = (await agent("get_crash", target=stock_qnx, **arguments))["error"]
        assert error["hint"]
        return error["code"]

    assert await code() == "core_not_found"
    core = str(leave(dumps, build(workspace), "divide", "it's $(odd).core"))
    shutil.copy(crashed[0], workspace / "other")
    assert await code(core_path=core, max_core_mb=1) == "core_too_large"
    assert await code(core_path=core, binary="other") == "core_mismatch"
    assert await code(core_path=core, binary="/bin/sh") == "path_not_allowed"
    assert await code(core_path=str(dumps / "absent")) == "core_not_found"
    assert await code(core_path="relative.core") == "invalid_argument"
    assert await code(core_path=core, list=True) == "invalid_argument"
    for arguments in ({}, {"core_path": core}, {"core_path": core, "binary": "faults"}):
        report = await agent("get_crash", target=stock_qnx, **arguments)
        assert "division by zero" in report["summary"]
        assert (report["core_path_target"], report["provenance"]["source"]) == (core, "manual")
    build(workspace, "faults.c", "-O1")
    assert not (await agent("get_crash", target=stock_qnx, core_path=core))["provenance"]["verified"]


async def test_files_that_only_the_target_has_are_fetched_once(
    capabilities, agent, ssh_target, sshd, monkeypatch
):
    """The target is this machine, so its files are hidden from the search on the host."""
    folder = sshd.directory
    (folder / "poke.c").write_text("int poke(int *where) { return *where; }\n")
    (folder / "user.c").write_text("int poke(int *);\nint main(void) { return poke(0); }\n")
    library = compile_program(folder / "poke.c", "-shared", "-fPIC", output=folder / "libpoke.so")
    binary = compile_program(folder / "user.c", library)
    core = dump(binary)
    monkeypatch.setattr(ModuleFinder, "_likely_paths", lambda self, loaded, given: [self._cached(loaded)])
    for _ in range(2):
        report = await agent("get_crash", target=ssh_target, core_path=str(core))
        assert [frame["function"] for frame in report["frames"]] == ["poke", "main"]
        assert report["user_frame"].get("source") is None
        library.unlink(missing_ok=True)
    cached = {path.name for path in (capabilities.host.locations.session / "crashes").glob("library-*")}
    assert {f"library-{loaded.build_id}" for loaded in read_core(core).objects} == cached


async def test_on_this_host_agents_reach_only_the_workspace(capabilities, agent, person, workspace, crashed):
    (workspace / "link.core").symlink_to(crashed[1])
    opened = await capabilities.core_reader.open_file(crashed[1], crashed[0])
    for path in (opened.core_path_local, "link.core"):
        assert (await agent("get_crash", target="local", core_path=path))["error"][
            "code"
        ] == "path_not_allowed"
    assert (await agent("get_crash", target="local", list=True))["cores"] == []
    looked = await person(
        "get_crash", target="local", core_path=opened.core_path_local, expressions=["attempts"]
    )
    assert looked["values"][0]["value"] == "10"

    dump(build(workspace), "abort", core=workspace / "core.123")
    for arguments in ({}, {"core_path": "core.123"}):
        assert (await agent("get_crash", target="local", **arguments))["user_frame"]["function"] == "give_up"
