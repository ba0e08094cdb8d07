"""A host with no compiler, and a target behind a real sshd that has one."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError
from tests.builds.projects import (
    CMAKE_PROJECT,
    HELLO,
    MAKE_PROJECT,
    QNX_PROGRAM,
    names,
    output_of,
    programs,
    write,
)
from tests.support.fixtures.sdp import write_launcher
from tests.support.needs import need
from tests.support.waiting import is_alive, until


def folder_of(folder, *programs):
    folder.mkdir()
    for name in programs:
        (folder / name).symlink_to(need(name))
    return str(folder)


@pytest.fixture
def server(sshd_factory):
    return sshd_factory(user="non-root")


@pytest.fixture
def board(server, register_sshd, host, tmp_path):
    need("make")
    host.environment = {**host.environment, "PATH": folder_of(tmp_path / "no-compiler", "sh", "gdb")}
    # The shared cache knows a target's compiler by the target's name, so each test's has its own.
    return register_sshd(server, f"builder-{server.fingerprint.encode().hex()[-16:]}")


async def build_counting_uploads(agent, workbench, **arguments):
    progress = []
    result = await workbench.call(agent.actor, "build", arguments, progress.append)
    return result, sum(int(step.text.split()[1]) for step in progress if step.text.startswith("Sending"))


async def test_sources_go_once_and_the_binary_names_host_paths(agent, workbench, workspace, board):
    source = '#include "../inc/n.h"\n#include <stdio.h>\nint main(void) { printf("%s %d", __FILE__, N); }\n'
    write(workspace, {"my src/a.c": source, "inc/n.h": "#define N 1\n", "private.c": HELLO})
    arguments = {"path": "my src/a.c", "target": board}
    result, uploads = await build_counting_uploads(agent, workbench, **arguments)
    assert (result["built_on"], uploads, output_of(result)) == (board, 2, f"{workspace}/my src/a.c 1")
    lines = subprocess.check_output(["readelf", "--debug-dump=info", programs(result)[0]["path"]], text=True)
    assert f": {workspace}/my src/a.c\n" in lines
    write(workspace, {"inc/n.h": "\n#define N 2\n#warning look\n"})
    result, uploads = await build_counting_uploads(agent, workbench, **arguments)
    assert (uploads, output_of(result)[-1]) == (1, "2")
    assert [(diagnostic["file"], diagnostic["line"]) for diagnostic in result["diagnostics"]] == [
        (str(workspace / "inc/n.h"), 3)
    ]


async def test_make_builds_a_variant_there_and_then_builds_plainly_again(agent, workspace, board):
    write(workspace, {"a.c": HELLO, "Makefile": "app: a.o\n\tgcc -o $@ a.o\n"})
    for variant in ("asan", None):
        (program,) = programs(await agent("build", path=".", target=board, variant=variant))
        assert (b"__asan_init" in (workspace / program["path"]).read_bytes()) == bool(variant)


async def test_a_make_project_builds_there_and_deleted_sources_go(agent, workspace, board):
    project = write(workspace / "my project", MAKE_PROJECT)
    result = await agent("build", path="my project", target=board)
    assert (names(result), output_of(result)) == (["libanswer.so", "server"], "made 42 0\n")
    assert not list(project.rglob("*.o"))
    assert "is up to date" in (await agent("build", path="my project", target=board))["steps"][0]["output"]
    (project / "lib/answer.h").unlink()
    error = (await agent("build", path="my project", target=board, make_args=["-B"]))["diagnostics"][0]
    assert (error["file"], error["line"]) == (str(project / "app/main.c"), 2)


async def test_a_library_that_the_project_brings_is_linked_and_left_alone(agent, workspace, board):
    makefile = "a: a.c\n\t$(CC) -o a a.c -Lvendor -lv\n"
    write(
        workspace,
        {"Makefile": makefile, "a.c": "int v(void); int main(void) { return v(); }", "vendor/v.h": ""},
    )
    argv = ["gcc", "-shared", "-xc", "-", "-o", workspace / "vendor/libv.so.1"]
    subprocess.run(argv, input=b"int v(void) { return 0; }", check=True)
    (workspace / "vendor/libv.so").symlink_to("libv.so.1")
    assert names(await agent("build", path=".", target=board)) == ["a", "libv.so.1"]
    assert (workspace / "vendor/libv.so").is_symlink()


async def test_a_cmake_project_builds_there(agent, workspace, board):
    need("cmake")
    project = write(workspace / "my project", CMAKE_PROJECT)
    result = await agent("build", path="my project", target=board, cache={"LABEL": "far"})
    libraries = {"LD_LIBRARY_PATH": str(project / "build-linux-x86_64/lib")}
    assert names(result) == ["app", "libanswer.so.1.2.3"]
    assert (project / "build-linux-x86_64/lib/libanswer.so.1").is_file()
    assert output_of(result, env=libraries) == "far 42 0\n"
    assert len((await agent("build", path="my project", target=board, cache={"LABEL": "far"}))["steps"]) == 1


@pytest.mark.parametrize("name", ["runner", "shim"])
async def test_our_own_programs_are_built_there(capabilities, server, board, name):
    target = await capabilities.targets.connect(board)
    path = await capabilities.native.ensure(target, name)
    result = await target.transport.run([path])
    assert result.exit_code in (1, 2) and result.stderr
    assert list(Path(target.scratch).glob(f"build-*/**/native/{name}/main.c"))


async def test_cancelling_ends_the_compiler_there(agent, workspace, server, board):
    pid_file = server.tmp / "pid"
    write(workspace, {"Makefile": f"all:\n\techo $$$$ > {pid_file}; trap '' TERM; exec sleep 600\n"})
    building = asyncio.create_task(agent("build", path=".", target=board))
    pid = int(await until(lambda: pid_file.exists() and pid_file.read_text()))
    building.cancel()
    await until(lambda: not is_alive(pid))


async def test_no_compiler_anywhere_names_both(capabilities, workspace, board, monkeypatch):
    monkeypatch.setattr("qnx_workbench.builds.sites.target_site._CXX_BESIDE", {"absent-cc": "absent-c++"})
    with pytest.raises(WorkbenchError, match=f"{board} has no compiler either") as raised:
        await capabilities.native.ensure(await capabilities.targets.connect(board), "runner")
    assert raised.value.code == "tool_missing"


async def test_source_to_backtrace_with_no_compiler_on_the_host(agent, workspace, board):
    crashing = "int answer(void) {\n  int *nothing = 0;\n  return *nothing;\n}\n"
    project = write(workspace / "my project", MAKE_PROJECT | {"lib/answer.c": crashing})
    result = await agent("deploy_and_run", target=board, source="my project")
    frame = result["crash"]["user_frame"]
    assert (frame["function"], frame["fullname"], frame["line"]) == (
        "answer",
        str(project / "lib/answer.c"),
        3,
    )
    assert [line["text"].strip() for line in frame["source"] if line["current"]] == ["return *nothing;"]


async def test_a_qnx_board_with_its_own_compiler_needs_no_sdp(
    agent, workspace, tmp_path, sdp_root, qnx_userland, sshd_factory, register_sshd
):
    settings = (f"QNX_HOST={sdp_root}", f"QNX_TARGET={sdp_root}")
    write_launcher(tmp_path / "image/cc", "env", *settings, sdp_root / "host/linux/x86_64/usr/bin/qcc")
    pi = register_sshd(sshd_factory(path=[tmp_path / "image", qnx_userland]), "pi", os="qnx")
    write(workspace, {"a.c": HELLO})
    built = await agent("build", path="a.c", target=pi)
    assert (built["built_on"], programs(built)[0]["qnx"]) == ("pi", True)
    ran = await agent("deploy_and_run", target=pi, binary=programs(built)[0]["path"])
    assert (ran["outcome"], ran["stdout"]) == ("exited", "hello\n")


async def test_a_qnx_boards_clang_gives_a_build_id(agent, workspace, qnx_userland, stock_qnx):
    qnx_userland.install(
        "cc",
        '#!/bin/sh\nexec gcc -static -Wl,--build-id=none "$@"\n',
    )
    write(workspace, {"hello.c": HELLO})
    result = await agent("build", path="hello.c", target=stock_qnx)
    assert (result["os"], result["built_on"]) == ("qnx", stock_qnx)
    assert result["artifacts"][0]["build_id"]


async def test_a_makefile_for_qcc_builds_there_and_follows_its_headers(agent, workspace, board):
    makefile = "CC = qcc\nCFLAGS = -Vgcc_ntoaarch64le\napp: app.o part.o\n"
    source = '#include <stdio.h>\nint part(void);\nint main(void) { printf("%d", part()); }\n'
    write(workspace, {"Makefile": makefile, "part.c": '#include "n.h"\nint part(void) { return N; }\n'})
    for number in (1, 2):
        write(workspace, {"n.h": f"#define N {number}\n", "app.c": "\n" * number + source})
        assert output_of(await agent("build", path=".", target=board)) == str(number)


async def test_a_program_that_comes_back_the_same_is_not_outdated(agent, workspace, board):
    write(workspace, {"Makefile": "app: app.c\n"})
    for comment in ("one", "two"):
        write(workspace, {"app.c": f"{HELLO}/* {comment} */\n"})
        result = await agent("build", path=".", target=board)
        assert (output_of(result), len(result["steps"])) == ("hello\n", 1)


async def test_a_rule_with_no_prerequisites_is_run_again_there(agent, workspace, board):
    write(workspace, {"Makefile": "app:\n\t$(CC) -o $@ app.c\n"})
    for word in ("one", "two"):
        write(workspace, {"app.c": HELLO.replace("hello", word)})
        assert output_of(await agent("build", path=".", target=board)) == f"{word}\n"


async def test_a_presets_environment_is_made_from_the_targets(agent, workspace, board):
    need("cmake")
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(a a.c)\n"
    preset = '{"name": "p", "environment": {"PATH": "${sourceDir}/tools:$penv{PATH}"}}'
    files = {"a.c": HELLO, "CMakePresets.json": f'{{"version": 3, "configurePresets": [{preset}]}}'}
    write(workspace, files | {"CMakeLists.txt": lists + "add_custom_target(t ALL my-tool)\n"})
    write_launcher(workspace / "tools/my-tool", "true")
    assert output_of(await agent("build", path=".", target=board, preset="p")) == "hello\n"


@pytest.mark.parametrize("files", [MAKE_PROJECT, CMAKE_PROJECT], ids=["make", "cmake"])
async def test_what_comes_back_from_the_target_is_no_change_after_approval(
    capabilities, workspace, board, files
):
    need("cmake")
    write(workspace / "p", files)
    for number in (1, 2):
        write(workspace, {"p/lib/answer.c": f"int answer(void) {{ return {number}; }}\n"})
        planned, _ = await capabilities.builds.plan(BuildRequest(path="p"), board, for_card=True)
        for _ in range(2):
            assert (await capabilities.builds.for_target(planned, board)).built_on == board


async def test_qnx_programs_build_there_with_the_library(agent, workspace, board):
    need("cmake")
    rules = {
        "loose": {},
        "by make": {"Makefile": "app: app.c\n\tgcc -c app.c && qcc -Vgcc_ntox86_64 -o app app.o -lsecpol\n"},
        "by cmake": {"CMakeLists.txt": "project(p C)\nadd_executable(app app.c)\n"},
    }
    for name, files in rules.items():
        write(workspace / name, files | {"app.c": QNX_PROGRAM})
        result = await agent("build", path=name, target=board)
        assert (output_of(result), result["built_on"], result["host_neutrino"]) == ("0 qnx\n", board, True)
    assert "is up to date" in (await agent("build", path="by make", target=board))["steps"][0]["output"]
