"""A disk fills a little later each time, so that each step of a call is in its turn the one that fails."""

import asyncio
import contextlib
import random
import shutil

import pytest

from qnx_workbench.session.clients.remote import RemoteClient
from tests.end_to_end.inquest import PYTHON_WORDS, Inquest, assert_clear, mark, problems_in, with_variables
from tests.support.mcp_clients import COMMAND
from tests.support.needs import need
from tests.support.programs import run_program, write_program
from tests.support.small_disks import SmallDisk, after_mounting
from tests.support.sshd import descendants
from tests.support.waiting import processes_naming, until

SPARE_KB = (0, 8, 32, 64, 128, 256, 512)
BODY = """puts("begun"); fclose(fopen("out", "w") ?: stderr);
if (argv[1][0] == 'w') pause();
return *(volatile int *)0;"""


@pytest.fixture
async def ladder(project, serve, sshd_factory, register_sshd, tmp_path, shared_cache, capabilities):
    disks = {name: SmallDisk(tmp_path / name, 32) for name in ("host", "board")}
    host, board = disks.values()
    sshd = sshd_factory(env=mark() | {"TMPDIR": board.path}, prelude=board.script)
    await capabilities.native.compile(
        "runner", "linux", capabilities.targets.record(register_sshd(sshd)).arch
    )
    folders = {"XDG_STATE_HOME": host.path / "state", "XDG_CACHE_HOME": host.path / "cache"}
    variables = with_variables(QNX_MCP_REMOTE_BINARY_ROOTS=board.path, **folders)
    launcher = [*after_mounting(host.script), *variables]
    host.pid, board.pid = (await serve("--allow", "*", launcher=launcher)).pid, sshd.pid
    native = "qnx-workbench/native"
    shutil.copytree(shared_cache / native, host.inside / "cache" / native)
    # The person's calls, unlike an agent's, go on when the journal cannot be written.
    async with contextlib.aclosing(RemoteClient(str(project), "person")) as person:
        await person.connect()
        inquest = Inquest(project, host.pid, [sshd], host.inside / "state/qnx-workbench")
        yield disks, person, inquest
        inquest.end_strays()


@pytest.mark.parametrize("full", ["host", "board"])
async def test_each_step_says_that_the_disk_is_full_and_works_once_it_is_not(ladder, project, full):
    disks, person, inquest = ladder

    async def call(tool, **arguments):
        assert_clear(result := await person.call(tool, {"target": "board", **arguments}))
        return result

    async def crash(edit):
        source = write_program(project, BODY, before=f"int edit = {edit};")
        return await call("deploy_and_run", source=source, args=["crash"], fetch=["out"], core_wait_s=1)

    assert "main" in (await crash(-1))["crash"]["summary"]
    await inquest.take_as_usual()
    failures = 0
    for spare_kb in SPARE_KB:
        waiting = await call("run_start", source="program.c", args=["wait"])
        disks[full].fill(spare_kb << 10)
        result = await crash(spare_kb)
        failures += bool(problems := problems_in(result))
        assert not problems or "space" in str(problems), result
        if not spare_kb:
            disks[full].fill()  # A failed upload has had the board pruned.
            refused = await call("run_start", remote_binary=waiting["remote_path"], args=["wait"])
            assert "No space left" in refused["error"]["message"]
            assert "space" in str((await call("diagnose", pid=waiting["pid"], stacks=True))["unseen"])
        stopped = await call("run_stop", run_id=waiting["run_id"])
        assert stopped["was_running"], stopped
        disks[full].free()
    assert failures
    assert "main" in (await crash(-2))["crash"]["summary"]
    await inquest.finds_nothing()


async def test_old_programs_make_room_on_a_small_board(
    agent, workspace, sshd_factory, register_sshd, tmp_path
):
    disk = SmallDisk(tmp_path / "board", 32)
    sshd = sshd_factory(env={"TMPDIR": disk.path}, prelude=disk.script)
    disk.pid, target = sshd.pid, register_sshd(sshd)

    async def run(edit):
        ballast = f"char ballast[3 << 20] = {{{edit}}};"
        assert (await run_program(agent, workspace, "", before=ballast, target=target))["exit_code"] == 0

    for edit in range(1, 4):
        await run(edit)
    # The last supervisor prunes as it ends, and must not be the one to make room.
    await until(lambda: not set(processes_naming("\0run\0")) & set(descendants(sshd.pid)))
    disk.fill()
    await run(4)
    disk.free()
    # Together these are larger than the disk.
    for edit in range(5, 17):
        await run(edit)


@pytest.mark.parametrize(
    ("spare_kb", "arguments"), [(40, "call target_list"), (0, "connect claude --http 9")]
)
async def test_a_command_that_cannot_start_says_so_at_once(project, tmp_path, spare_kb, arguments):
    disk = SmallDisk(tmp_path / "disk", 1)
    script = f"""{disk.script}
        export XDG_STATE_HOME={disk.path}
        {COMMAND} call target_list > /dev/null
        head -c {spare_kb}k /dev/zero > {disk.path}/spare
        cat /dev/zero > {disk.path}/filler 2> /dev/null || rm {disk.path}/spare"""
    command = [*after_mounting(script), COMMAND, *arguments.split()]
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*command, cwd=project, **pipes)
    said = (await process.communicate())[0].decode()
    assert process.returncode == 1
    assert "config_error" in said and "space" in said and not PYTHON_WORDS.search(said), said


@pytest.mark.parametrize("full", ["workspace", "state"])
async def test_a_restore_on_a_full_disk_changes_nothing_and_works_once_there_is_room(
    project, serve, tmp_path, full
):
    need("gcc")
    disks = {"workspace": SmallDisk(project / "src", 8), "state": SmallDisk(tmp_path / "state", 16)}
    mounts = after_mounting("\n".join(disk.script for disk in disks.values()))
    server = await serve(launcher=[*mounts, *with_variables(XDG_STATE_HOME=disks["state"].path)])
    for disk in disks.values():
        disk.pid = server.pid
    folder = disks["workspace"].inside

    def write(word):
        for name in ("a", "b"):
            (folder / f"{name}.h").write_text(
                f"/* {word} {random.Random(word + name).randbytes(30_000).hex()} */\n"
            )
        (folder / "main.c").write_text('#include "a.h"\n#include "b.h"\nint main(void) {}\n')

    def files():
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "filler"}

    async with contextlib.aclosing(RemoteClient(str(project), "person")) as person:

        async def restore(number):
            seen = (await person.call("attempt_preview", {"attempt": number})).get("seen", "")
            return await person.call("attempt_restore", {"attempt": number, "seen": seen})

        await person.connect()
        write("first")
        first = files()
        assert (await person.call("deploy_and_run", {"target": "local", "source": "src/main.c"}))["ok"]
        write("never run")
        mine = files()
        # In the workspace there is room for one of the two files.
        disks[full].fill(80_000 if full == "workspace" else 0)
        error = (await restore(1))["error"]
        assert "othing changed" in error["message"] and "space" in error["hint"], error
        assert files() == mine
        disks[full].free()
        done = await restore(1)
        assert files() == first
        await restore(done["kept_as"])
        assert files() == mine
