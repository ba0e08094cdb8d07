"""What travels with a program under `exec`, what comes back, and what stays on the host."""

import asyncio
import itertools
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.mcp_clients import COMMAND
from tests.support.needs import need
from tests.support.programs import write_plain


async def test_named_files_go_there_and_come_back(there, actor, run, workspace, tmp_path):
    (outside := tmp_path / "else where").mkdir()
    (workspace / "near.txt").write_text("near ")
    (outside / "far.txt").write_text("far")
    words = "show", "near.txt", "show", outside / "far.txt", "save", outside / "new.bin"
    assert await run(*there, actor, *words, given=b"\0\xff") == (0, b"near far", b"")
    assert (outside / "new.bin").read_bytes() == b"\0\xff"

    (workspace / "near.txt").chmod(0o600)
    assert await run(*there, actor, "save", "near.txt", "exit", "2", given=b"anew ") == (2, b"", b"")
    assert ((workspace / "near.txt").read_text(), (workspace / "near.txt").stat().st_mode & 0o777) == (
        "anew ",
        0o600,
    )

    # What the host no longer has is neither read there nor brought back.
    shutil.rmtree(outside)
    (workspace / "near.txt").unlink()
    assert (await run(*there, actor, "out", outside / "new.bin", "show", "near.txt"))[0] == 66
    assert not outside.exists()


async def test_what_is_not_named_stays_there_for_the_next_program(there, actor, run, workspace):
    assert await run(*there, actor, "mark") == (0, b"", b"")
    assert await run(*there, actor, "marked") == (0, b"", b"")
    assert not (workspace / "state").exists()
    assert await run(*there[:-1], "--file", "state", actor) == (0, b"", b"")
    assert (workspace / "state").exists()


async def test_the_targets_own_paths_are_left_alone(here, actor, run, workspace, tmp_path):
    (Path.home() / ".ssh").mkdir()
    (key := Path.home() / ".ssh/id_test").write_text("private")
    theirs = ["/dev/ser1", "/etc/hosts", "/home/qnxuser/log", "/api/v1", "/tmp", f"/{tmp_path}/x", str(key)]
    ours = [f"--in={workspace}/a", f"-I{tmp_path}/b"]
    _, out, _ = await run(
        *here, actor, *(word for text in theirs + ours for word in ("out", text, "out", "\n"))
    )
    *same, first, second = out.decode().splitlines()
    assert same == theirs
    assert first.startswith("--in=/") and first.endswith(f"/root{workspace}/a")
    assert second.startswith("-I/") and second.endswith(f"/root{tmp_path}/b")


async def test_libraries_and_data_of_a_build_outside_the_workspace(there, run, workspace, tmp_path):
    for folder in ("bin", "lib", "bin/cases"):
        (tmp_path / ".out" / folder).mkdir(parents=True)
    build = tmp_path / ".out"
    (build / "CMakeCache.txt").write_text(f"# Made by a test\nCMAKE_HOME_DIRECTORY:INTERNAL={workspace}\n")
    (build / "bin/cases/1.txt").write_text("4")
    (build / "part.c").write_text("int part(void) { return 2; }")
    (build / "main.c").write_text(
        "#include <dlfcn.h>\n#include <stdio.h>\nint part(void);\nint main(void) {\n"
        'int (*more)(void) = dlsym(dlopen("libplug.so", RTLD_NOW), "part");\n'
        'return part() + more() + fgetc(fopen("cases/1.txt", "r")) - \'0\'; }'
    )
    for words in (
        "-shared -fPIC part.c -o lib/libpart.so",
        "-shared -fPIC part.c -o lib/libplug.so",
        "main.c -Llib -lpart -o bin/main",
    ):
        subprocess.run([need("gcc"), *words.split()], cwd=build, check=True)
    env = {"LD_LIBRARY_PATH": str(build / "lib")}
    assert await run(*there, "./main", cwd=build / "bin", env=env) == (8, b"", b"")


async def test_only_chosen_variables_leave_the_host(there, actor, run):
    exported = "DB_URL=hidden GTEST_REPEAT=2 TEST_API_TOKEN=hidden CARGO_REGISTRY_TOKEN=hidden WANTED=yes"
    shell = "sh", "-c", f'export {exported}; "$@"; :', "sh"
    _, out, _ = await run(*shell, COMMAND, "exec", "-t", "board", "-e", "WANTED", "-e", "A=b=c", actor, "env")
    assert {b"GTEST_REPEAT=2", b"WANTED=yes", b"A=b=c"} <= set(out.splitlines())
    assert b"hidden" not in out


async def test_bazels_runfiles_and_results(there, actor, run, workspace, tmp_path):
    """The layout and the variables are those that Bazel 6 gives a test."""
    base = tmp_path / ".cache/bazel/0123"
    (binaries := base / "execroot/_main/bazel-out/bin").mkdir(parents=True)
    (runfiles := binaries / "t.runfiles/_main").mkdir(parents=True)
    (outputs := base / "execroot/_main/testlogs/t/test.outputs").mkdir(parents=True)
    (base / "DO_NOT_BUILD_HERE").write_text(str(workspace))
    (workspace / "input.txt").write_text("data")
    (runfiles / "input.txt").symlink_to(workspace / "input.txt")
    script = 'cat "$TEST_SRCDIR"/_main/in*.txt | tee "$XML_OUTPUT_FILE" >"$TEST_UNDECLARED_OUTPUTS_DIR/extra"'
    (binaries / "t").write_text(f"#!/bin/sh\n{script}\n")
    (binaries / "t").chmod(0o755)
    (runfiles / "t").symlink_to(binaries / "t")
    env = {
        "TEST_SRCDIR": str(runfiles.parent),
        "XML_OUTPUT_FILE": str(outputs.parent / "test.xml"),
        "TEST_UNDECLARED_OUTPUTS_DIR": str(outputs),
    }
    assert await run(*there, "./t", cwd=runfiles, env=env) == (0, b"", b"")
    assert [path.read_text() for path in (outputs.parent / "test.xml", outputs / "extra")] == ["data"] * 2


async def test_a_file_that_a_build_is_writing_stops_nothing(here, actor, run, workspace):
    (folder := workspace / "build").mkdir()
    (folder / "steady.txt").write_text("steady")

    async def keep_writing():
        with (folder / "being-linked").open("wb") as file:
            for turn in itertools.count():
                os.pwrite(file.fileno(), b"%9d" % turn, 0)
                await asyncio.sleep(0)

    writing = asyncio.create_task(keep_writing())
    try:
        assert await run(*here, actor, "show", "steady.txt", cwd=folder) == (0, b"steady", b"")
    finally:
        writing.cancel()


async def test_tests_that_run_together_share_a_path_that_is_compiled_in(there, run, start, workspace):
    (workspace / "golden.txt").write_text("7")
    body = f'puts("up"); fflush(stdout); getchar(); return fgetc(fopen("{workspace}/golden.txt", "r"));'
    subprocess.run([need("gcc"), write_plain(workspace, body), "-o", "plain"], cwd=workspace, check=True)
    first = await start(*there, "./plain")
    await first.stdout.readline()
    assert (await run(*there, "./plain"))[0] == ord("7")
    await first.communicate(b"\n")
    assert first.returncode == ord("7")


async def test_one_test_does_not_restore_the_file_that_another_is_writing(here, actor, run, start, workspace):
    (folder := workspace / "build").mkdir()
    (folder / "result.txt").write_text("of an earlier run")
    writer = await start(*here, actor, "save", "result.txt", "out", "saved\n", "flush", "gate", cwd=folder)
    writer.stdin.write(b"new")
    writer.stdin.close()
    await writer.stdout.readline()
    assert await run(*here, actor, cwd=folder) == (0, b"", b"")
    assert await run(*here, actor, "mark", cwd=folder) == (0, b"", b"")
    assert await writer.wait() == 0
    assert (folder / "result.txt").read_text() == "new"
