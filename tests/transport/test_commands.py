"""One suite for every transport."""

import asyncio
import contextlib
import os

import pytest

from qnx_workbench.model.errors import WorkbenchError
from tests.support.needs import need
from tests.support.waiting import is_alive, until

AWKWARD = ["$(touch x)", "a 'b' \"c\"", "*", "one\ntwo", "\u2028", "", "back\\slash", "\udcff", "-n"]


@pytest.fixture(params=["local", "ssh", "ssh-non-root-ksh"])
async def target(request, capabilities, sshd_factory, register_sshd):
    if request.param == "local":
        return await capabilities.targets.connect("local")
    settings = {} if request.param == "ssh" else {"user": "non-root", "shell": need("mksh")}
    return await capabilities.targets.connect(register_sshd(sshd_factory(**settings)))


async def test_a_command_gets_its_exact_argv_and_input_and_gives_exact_bytes(target):
    run = target.transport.run
    for arguments in (AWKWARD, [*AWKWARD, "long\n'" * 10_000]):
        result = await run(["sh", "-c", 'printf "%s\\0" "$@"; cat', "sh", *arguments], stdin=b"\xff\0in")
        assert result.stdout.split(b"\0") == [*map(os.fsencode, arguments), b"\xff", b"in"]

    result = await run(["sh", "-c", "echo out; echo err >&2; exit 7"])
    assert (result.exit_code, result.stdout, result.stderr) == (7, b"out\n", b"err\n")
    assert (await run(["sh", "-c", "kill -9 $$"])).exit_code == -9
    assert (await run(["no-such-program"])).exit_code == 127

    result = await run(["head", "-c", "5000000", "/dev/zero"], max_output=1000)
    assert (result.ok, len(result.stdout), result.truncated) == (True, 1000, True)


async def test_a_timeout_or_a_cancellation_ends_the_command_and_its_children(target):
    async def child_of(name, timeout_s):
        path = f"{target.scratch}/{name}"
        argv = ["sh", "-c", 'sleep 600 & echo $! > "$0.new"; mv "$0.new" "$0"; wait', path]
        call = asyncio.create_task(target.transport.run(argv, timeout_s=timeout_s))
        await until(lambda: os.path.exists(path))
        with open(path) as file:
            return call, int(file.read())

    call, child = await child_of("cancelled", 600)
    call.cancel()
    await until(lambda: not is_alive(child))

    call, child = await child_of("late", 2)
    with pytest.raises(WorkbenchError) as caught:
        await call
    assert caught.value.code == "timeout"
    await until(lambda: not is_alive(child))


async def test_an_open_channel_converses_and_ends_with_its_input(target):
    async with target.transport.open(["sh", "-c", "echo $$; exec cat"]) as channel:
        pid = int(await channel.stdout.readline())
        line = b"x" * 3_000_000 + b"\n"
        _, echoed = await asyncio.gather(channel.write(line + b"abc"), channel.stdout.readline())
        assert echoed == line
        assert await channel.stdout.readexactly(3) == b"abc"
    assert not is_alive(pid)


async def test_files_go_both_ways_whole(target, tmp_path):
    transport, data = target.transport, os.urandom(3_000_000)
    (source := tmp_path / "source").write_bytes(data)
    remote = f"{target.scratch}/new folder/-it's $(x)"

    await transport.put(source, remote, mode=0o750)
    await transport.get(remote, tmp_path / "down/back", max_bytes=len(data))

    assert (tmp_path / "down/back").read_bytes() == data
    assert os.stat(remote).st_mode & 0o777 == 0o750
    assert os.listdir(os.path.dirname(remote)) == [os.path.basename(remote)]
    for path, limit, code in [
        (remote, len(data) - 1, "file_too_large"),
        (f"{remote}-not", 10, "file_not_found"),
        (target.scratch, 10, "copy_failed"),
    ]:
        with pytest.raises(WorkbenchError) as caught:
            await transport.get(path, tmp_path / "down/refused", max_bytes=limit)
        assert caught.value.code == code
    assert os.listdir(tmp_path / "down") == ["back"]
    with pytest.raises(WorkbenchError) as caught:
        await transport.put(source, f"{remote}/below-a-file")
    assert caught.value.code == "copy_failed"


async def test_qnx_tools_are_found_where_7_1_images_keep_them(capabilities, sshd_factory, register_sshd):
    # /proc/boot is what marks QNX, and only this server sees it.
    server = sshd_factory(prelude="mount -t tmpfs tmpfs /proc\nmkdir /proc/boot")
    route = capabilities.targets.record(register_sshd(server)).route
    link = await (await capabilities.targets.dialer()).connect(route, "board")
    async with contextlib.aclosing(link):
        path = (await link.run(["printenv", "PATH"])).text.strip()
    assert path.endswith(":/proc/boot:/system/bin:/system/xbin")
