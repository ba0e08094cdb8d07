"""file_put, file_get and file_list, against a real sshd."""

import asyncio
import hashlib
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.transfers import put_file
from qnx_workbench.transport.copying import draft_beside
from tests.support.needs import need
from tests.support.waiting import until

DATA = bytes(range(256)) * 1000
BASIC_TOOLS = ["sh", "uname", "id", "mkdir", "chmod", "cat", "rm", "mv", "ln", "ls", "wc"]


def code(result):
    return result["error"]["code"]


@pytest.fixture
def source(workspace):
    (workspace / "data.bin").write_bytes(DATA)
    return workspace / "data.bin"


@pytest.fixture
def put(agent, ssh_target, source):
    return lambda remote, **more: agent(
        "file_put", **{"target": ssh_target, "local_path": "data.bin", "remote_path": str(remote)} | more
    )


@pytest.fixture
def board_with_only(sshd_factory, register_sshd):
    """A non-root ksh login with no SFTP, whose PATH has just these programs, from toybox as on QNX."""

    def start(tools):
        server = sshd_factory(user="non-root", shell=need("mksh"), env={"PATH": "/nowhere"})
        (folder := server.directory / "bin").mkdir()
        for tool in tools:
            real = {"sh": "mksh", "openssl": "openssl"}.get(tool, "toybox")
            (folder / tool).symlink_to(need(real))
        server.stop()
        server.settings[:] = [line.replace("/nowhere", str(folder)) for line in server.settings]
        return server.start(), register_sshd(server)

    return start


async def test_a_file_goes_up_and_comes_back(agent, put, sshd, workspace):
    remote = sshd.tmp / "new/deep/data.bin"

    sent = await put(remote, mode="0750")
    kept = await agent("file_get", target="board", remote_path=str(remote))
    named = await agent("file_get", target="board", remote_path=str(remote), local_path="out/back.bin")

    digest = hashlib.sha256(DATA).hexdigest()
    assert (sent["size"], sent["sha256"], sent["mode"], sent["replaced"]) == (
        len(DATA),
        digest,
        "0750",
        False,
    )
    assert (remote.read_bytes(), remote.stat().st_mode & 0o777) == (DATA, 0o750)
    assert os.listdir(remote.parent) == ["data.bin"]
    assert (kept["sha256"], kept["mode"], "text" in kept) == (digest, "0750", False)
    assert Path(kept["local_path"]).read_bytes() == DATA
    assert Path(kept["local_path"]).stat().st_mode & 0o777 == 0o600
    assert named["local_path"] == str(workspace / "out/back.bin")
    assert os.listdir(workspace / "out") == ["back.bin"]


async def test_nothing_is_overwritten_unasked_and_a_directory_keeps_its_mode(agent, put, sshd, source):
    (folder := sshd.tmp / "odd").mkdir()
    folder.chmod(0o1751)
    (remote := folder / "x").write_text("old")

    assert code(await put(remote)) == "file_exists"
    assert (
        code(await agent("file_get", target="board", remote_path=str(remote), local_path="data.bin"))
        == "file_exists"
    )
    assert (remote.read_text(), source.read_bytes()) == ("old", DATA)

    assert (await put(remote, overwrite=True))["replaced"] is True
    assert (remote.read_bytes(), folder.stat().st_mode & 0o7777) == (DATA, 0o1751)

    remote.write_text("é\n")
    got = await agent(
        "file_get", target="board", remote_path=str(remote), local_path="data.bin", overwrite=True
    )
    assert got["text"] == source.read_text() == "é\n"


async def test_of_several_puts_to_one_new_name_exactly_one_wins(put, sshd):
    results = await asyncio.gather(*(put(sshd.tmp / "race/x") for _ in range(6)))

    assert [code(each) for each in results if not each["ok"]] == ["file_exists"] * 5
    assert os.listdir(sshd.tmp / "race") == ["x"]


async def test_bad_paths_are_refused_with_nothing_written(agent, capabilities, put, sshd, tmp_path):
    scratch = Path((await capabilities.targets.connect("board")).scratch)
    (elsewhere := sshd.tmp / "elsewhere").mkdir()
    (sshd.tmp / "link").symlink_to(elsewhere)
    (sshd.tmp / "alias").symlink_to(scratch)
    (sshd.tmp / "dangling").symlink_to(elsewhere / "x")
    os.mkfifo(sshd.tmp / "fifo")
    before = set(sshd.tmp.rglob("*"))

    for path in [
        "tmp/x",
        "/tmp//x",
        "/tmp/../etc/x",
        "/tmp/./x",
        "/tmp/x/",
        "/tmp/a b",
        "/tmp/x\n",
        "/tmp/" + "x" * 252,
        "/",
    ]:
        assert code(await put(path)) == "invalid_argument", path
    below = [sshd.tmp / each for each in ("link/x", "link/new/x", "alias/x", "dangling", "elsewhere", "fifo")]
    for path in ["/tmp", "/tmpx/y", "/nowhere/x", "/tmp/qnx-mcp/x", scratch / "x", *below]:
        assert code(await put(path, overwrite=True)) == "path_not_allowed", path
    assert code(await put(sshd.tmp / "x", mode="4755")) == "invalid_argument"
    assert code(await put(sshd.tmp / "x", local_path=str(tmp_path / "outside"))) == "path_not_allowed"
    assert code(await put(sshd.tmp / "x", local_path="missing")) == "file_not_found"
    assert set(sshd.tmp.rglob("*")) == before


async def test_a_root_that_is_a_symlink_works_and_our_directory_is_known_by_any_name(
    capabilities, ssh_target, sshd, source
):
    (real := sshd.tmp / "data/var/tmp").mkdir(parents=True)
    (real / "ours").mkdir()
    (stock_tmp := sshd.tmp / "tmp").symlink_to(real)
    target = replace(await capabilities.targets.connect(ssh_target), scratch=f"{stock_tmp}/ours")

    await put_file(target, source, f"{stock_tmp}/a/x", root=str(stock_tmp), mode="0644", overwrite=False)
    with pytest.raises(WorkbenchError) as caught:
        await put_file(
            target, source, f"{real}/ours/x", root=str(sshd.tmp / "data"), mode="0644", overwrite=False
        )

    assert (real / "a/x").read_bytes() == DATA
    assert (caught.value.code, os.listdir(real / "ours")) == ("path_not_allowed", [])


async def test_limits_and_things_that_are_not_files(agent, put, sshd, workspace, host):
    for path in (workspace / "big", sshd.tmp / "big"):
        path.write_bytes(b"\0" * (2**20 + 1))

    async def get(path, **more):
        return code(await agent("file_get", target="board", remote_path=str(path), **more))

    assert code(await put(sshd.tmp / "x", local_path="big", max_mb=1)) == "file_too_large"
    assert await get(sshd.tmp / "big", max_mb=1) == "file_too_large"
    assert await get(sshd.tmp / "missing") == "file_not_found"
    assert await get("/dev/zero") == await get(sshd.tmp) == "copy_failed"
    assert await get(sshd.tmp / "big", local_path=".git/config") == "path_not_allowed"
    assert os.listdir(host.locations.session / "fetched") == []


@pytest.mark.parametrize(
    ("tools", "verified_by"),
    [(["openssl", "stat"], "sha256"), (["md5sum", "stat"], "md5"), ([], "read_back")],
)
async def test_a_board_with_no_sftp_and_no_sha256sum(agent, board_with_only, source, tools, verified_by):
    server, name = board_with_only([*BASIC_TOOLS, *tools])
    remote = str(server.tmp / "a/x")

    sent = await agent("file_put", target=name, local_path="data.bin", remote_path=remote)
    got = await agent("file_get", target=name, remote_path=remote)

    assert (sent["verified_by"], got["verified_by"]) == (verified_by, verified_by)
    assert Path(got["local_path"]).read_bytes() == DATA
    (server.tmp / "closed").mkdir(mode=0o555)
    refused = await agent(
        "file_put", target=name, local_path="data.bin", remote_path=f"{server.tmp}/closed/x"
    )
    assert code(refused) == "copy_failed" and "denied" in refused["error"]["message"]


async def test_a_copy_that_arrives_damaged_replaces_nothing(
    agent, sshd_factory, register_sshd, source, tmp_path
):
    (tools := tmp_path / "tools").mkdir()
    (tools / "cat").write_text(f'#!/bin/sh\n{shutil.which("cat")} "$@" | tr A B\n')
    (tools / "cat").chmod(0o755)
    server = sshd_factory(path=[tools])
    name, remote = register_sshd(server), server.tmp / "in/x"
    remote.parent.mkdir()
    remote.write_text("AAA")

    sent = await agent(
        "file_put", target=name, local_path="data.bin", remote_path=str(remote), overwrite=True
    )
    got = await agent("file_get", target=name, remote_path=str(remote), local_path="data.bin", overwrite=True)

    assert (code(sent), code(got)) == ("copy_failed", "copy_failed")
    assert (remote.read_text(), source.read_bytes(), os.listdir(remote.parent)) == ("AAA", DATA, ["x"])


@pytest.mark.parametrize("ending", ["cut", "power", "cancel"])
async def test_an_interrupted_transfer_leaves_no_half_file(
    agent, sshd_factory, register_sshd, workspace, tmp_path, ending
):
    # This cat stalls halfway for as long as the gate exists, so that the transfer is surely under way.
    (tools := tmp_path / "tools").mkdir()
    (gate := tools / "gate").touch()
    (tools / "cat").write_text(
        f'#!/bin/sh\n{shutil.which("cat")} "$@" | '
        f"{{ head -c 500000; while [ -e {gate} ]; do sleep 0.05; done; {shutil.which('cat')}; }}\n"
    )
    (tools / "cat").chmod(0o755)
    server = sshd_factory(path=[tools])
    name, data = register_sshd(server), os.urandom(8_000_000)
    (workspace / "big").write_bytes(data)
    (server.tmp / "big").write_bytes(data)
    up, down = server.tmp / "up", workspace / "down"
    for folder in (up, down):
        folder.mkdir()
        (folder / "x").write_text("old")

    def both():
        return (
            agent("file_put", target=name, local_path="big", remote_path=f"{up}/x", overwrite=True),
            agent(
                "file_get", target=name, remote_path=f"{server.tmp}/big", local_path="down/x", overwrite=True
            ),
        )

    calls = [asyncio.create_task(each) for each in both()]
    await until(lambda: all(any(p.stat().st_size > 9999 for p in each.iterdir()) for each in (up, down)))
    if ending == "cancel":
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
    else:
        server.cut() if ending == "cut" else server.stop()
        assert [code(await call) for call in calls] == ["target_down"] * 2
    gate.unlink()

    await until(lambda: os.listdir(down) == ["x"] and (ending == "power" or os.listdir(up) == ["x"]))
    assert (up / "x").read_text() == (down / "x").read_text() == "old"
    if ending == "power":
        # The pid in the leftover's name may linger as a zombie here, as it cannot across a reboot.
        (leftover,) = up.glob(".qnx-workbench-part-*")
        leftover.rename(up / ".qnx-workbench-part-99999999")
        server.start()
    assert [(await each)["ok"] for each in both()] == [True, True]
    assert (up / "x").read_bytes() == (down / "x").read_bytes() == data
    await until(lambda: os.listdir(up) == ["x"])


@pytest.mark.parametrize("userland", ["gnu", "toybox"])
async def test_a_listing_has_every_name_as_it_is(
    agent, person, userland, board_with_only, sshd_factory, register_sshd
):
    if userland == "gnu":
        name = register_sshd(server := sshd_factory())
    else:
        server, name = board_with_only([*BASIC_TOOLS, "stat", "readlink", "printf"])
    (folder := server.tmp / "real").mkdir()
    (server.tmp / "via").symlink_to(folder)
    odd = ["*", "-n", ".hidden", "[x] \x1b[2J", "a\nb", "back\\n", "it's $(x)", "é"]
    for each in odd:
        (folder / each).write_text("12345")
        (folder / each).chmod(0o640)
        os.utime(folder / each, (0, 86400))
    (folder / "dir").mkdir()
    (folder / "link").symlink_to("no/such thing")
    os.mkfifo(folder / "pipe")

    listing = await agent("file_list", target=name, path=f"{server.tmp}/via")

    entries = {each.pop("name"): each for each in listing["entries"]}
    assert list(entries) == sorted([*odd, "dir", "link", "pipe"], key=str.encode)
    usual = {"type": "file", "size": 5, "mode": "0640", "mtime": 86400, "mtime_iso": "1970-01-02T00:00:00Z"}
    assert [entries[each] for each in odd] == [usual] * len(odd)
    assert [entries[each]["type"] for each in ("dir", "link", "pipe")] == ["dir", "symlink", "fifo"]
    assert entries["link"]["link_target"] == "no/such thing"
    assert (listing["real_path"], listing["real_path_verified"], listing["complete"]) == (
        str(folder),
        True,
        True,
    )
    first = await agent("file_list", target=name, path=str(folder), max_entries=2)
    assert (first["total_entries"], first["returned"], first["truncated"]) == (11, 2, True)
    assert (await agent("file_list", target=name, path=f"{folder}/dir"))["entries"] == []
    assert (await agent("file_list", target=name, path="/"))["real_path"] == "/"
    assert code(await agent("file_list", target=name, path=f"{folder}/none")) == "file_not_found"
    assert code(await agent("file_list", target=name, path=f"{folder}/pipe")) == "invalid_argument"
    (folder / "it's $(x)").chmod(0o644)
    assert (await person("file_get", target=name, remote_path=f"{folder}/it's $(x)"))["text"] == "12345"


async def test_a_board_with_no_stat_still_lists_and_an_unreadable_directory_is_an_error(
    agent, board_with_only
):
    server, name = board_with_only([*BASIC_TOOLS, "printf"])
    (server.home / "file").touch()
    (closed := server.home / "closed").mkdir(mode=0o100)

    entries = (await agent("file_list", target=name, path=str(server.home)))["entries"]

    assert [(each["name"], each["type"], "error" in each) for each in entries] == [
        (".ssh", "dir", True), ("closed", "dir", True), ("file", "file", True),
    ]  # fmt: skip
    assert code(await agent("file_list", target=name, path=str(closed))) == "remote_failed"


async def test_on_local_an_agent_reaches_only_the_workspace_and_the_scratch_directory(
    agent, person, capabilities, workspace, source, tmp_path
):
    scratch = (await capabilities.targets.connect("local")).scratch
    (secret := tmp_path / "secret").write_text("s")
    (workspace / "link").symlink_to(secret)
    (workspace / ".env").write_text("s")
    (key := tmp_path / "home/.ssh/id").parent.mkdir()
    key.write_text("s")

    async def get(caller, path):
        return await caller("file_get", target="local", remote_path=str(path))

    async def put(path):
        return await agent("file_put", target="local", local_path="data.bin", remote_path=str(path))

    assert (await put(workspace / "copy/x"))["ok"] and (await get(agent, workspace / "copy/x"))["ok"]
    assert (await agent("file_list", target="local", path=scratch))["ok"]
    for path in (secret, workspace / "link", workspace / ".env", key):
        assert code(await get(agent, path)) == code(await put(path)) == "path_not_allowed"
    assert code(await agent("file_list", target="local", path=str(tmp_path))) == "path_not_allowed"
    assert (await get(person, secret))["text"] == "s"
    assert code(await get(person, key)) == "path_not_allowed"


async def test_a_log_that_grows_while_it_is_fetched_comes_back(agent, sshd_factory, register_sshd, tmp_path):
    (tmp_path / "cat").write_text(f'#!/bin/sh\n{shutil.which("cat")} "$1" && echo later >> "$1"\n')
    (tmp_path / "cat").chmod(0o755)
    server = sshd_factory(path=[tmp_path])
    (log := server.tmp / "log").write_text("first\n")

    got = await agent("file_get", target=register_sshd(server), remote_path=str(log))

    assert (got["text"], got["verified_by"], log.read_text()) == ("first\n", "sha256", "first\nlater\n")


async def test_a_fetch_removes_the_draft_of_a_killed_workbench_and_not_one_in_use(agent, workspace, source):
    (down := workspace / "down").mkdir()
    killed = (
        "import os, pathlib, sys; from qnx_workbench.transport.copying import draft_beside\n"
        "with draft_beside(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    with draft_beside(down / "slow") as in_use:
        await (await asyncio.create_subprocess_exec(sys.executable, "-c", killed, down / "x")).wait()
        assert len(os.listdir(down)) == 2
        assert (await agent("file_get", target="local", remote_path=str(source), local_path="down/x"))["ok"]
        assert sorted(down.iterdir()) == [Path(in_use.name), down / "x"]
        assert (await agent("file_put", target="local", local_path="data.bin", remote_path=f"{down}/y"))["ok"]
        assert Path(in_use.name).exists()


async def test_on_local_an_agents_path_may_hold_spaces_and_any_letters(agent, workspace, source):
    folder = workspace / "Büro's $(pump) 2"

    assert (await agent("file_put", target="local", local_path="data.bin", remote_path=f"{folder}/é x"))["ok"]
    listing = await agent("file_list", target="local", path=str(folder))
    got = await agent("file_get", target="local", remote_path=f"{folder}/é x")

    assert [entry["name"] for entry in listing["entries"]] == ["é x"]
    assert Path(got["local_path"]).read_bytes() == DATA
    assert code(await agent("file_list", target="local", path=f"{workspace} 2")) == "path_not_allowed"
