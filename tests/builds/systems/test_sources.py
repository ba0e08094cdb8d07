import asyncio
import os
import subprocess
import time

import pytest

from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.builds.sites.site import Transcript
from qnx_workbench.builds.systems import sources as compiling
from qnx_workbench.model.events import BuildChanged
from tests.builds.projects import HELLO, SOCKET, output_of, programs, write
from tests.support.needs import need
from tests.support.waiting import is_alive, processes_naming, until

MIXED = {
    "main.cpp": '#include <iostream>\nextern "C" int half();\nint main() { std::cout << half(); }\n',
    "half.c": "int half(void) { int class = 4; return class / 2; }\n",
}


async def test_a_source_becomes_a_program_in_one_ignored_folder(agent, workspace, events):
    write(workspace, {"my src/héllo.c": HELLO})
    result = await agent("build", path="my src/héllo.c", target="local")
    assert output_of(result) == "hello\n"
    (artifact,) = result["artifacts"]
    notes = subprocess.run(["readelf", "-n", artifact["path"]], capture_output=True, text=True).stdout
    assert f"Build ID: {artifact['build_id']}" in notes
    assert (artifact["debug_info"], artifact["qnx"], result["system"]) == (True, False, "gcc")
    assert os.listdir(workspace / "my src") == ["héllo.c"]
    assert (workspace / "build-workbench/.gitignore").read_text() == "*\n"
    began, ended = (event for event in events if isinstance(event, BuildChanged))
    assert (began.result, ended.result.artifacts[0].path) == (None, artifact["path"])


async def test_builds_of_one_source_at_once_each_get_their_own_program(agent, workspace):
    write(workspace, {"n.c": '#include <stdio.h>\nint main(void) { printf("%d", N); }\n'})
    numbers = [1, 2, 3, 1, 2, 3]
    results = await asyncio.gather(*(agent("build", path="n.c", cflags=[f"-DN={n}"]) for n in numbers))
    assert [output_of(result) for result in results] == [str(n) for n in numbers]
    assert "no debug information" in results[0]["warning"]


async def test_old_outputs_are_pruned(agent, workspace, monkeypatch):
    monkeypatch.setattr(compiling, "KEPT_OUTPUTS", 2)
    write(workspace, {"n.c": "int main(void) { return N; }\n"})
    paths = [programs(await agent("build", path="n.c", cflags=[f"-DN={n}"]))[0]["path"] for n in range(3)]
    assert [os.path.exists(path) for path in paths] == [False, True, True]


async def test_output_names_the_program_but_never_replaces_a_source(agent, workspace):
    write(workspace, {"a.c": HELLO})
    for _ in range(2):
        result = await agent("build", path="a.c", output="bin/hi")
        assert programs(result)[0]["path"] == str(workspace / "bin/hi")
    assert sorted(path.name for path in workspace.rglob("*")) == ["a.c", "bin", "compile_commands.json", "hi"]
    assert (await agent("build", path="a.c", output="a.c"))["error"]["code"] == "file_exists"
    assert (workspace / "a.c").read_text() == HELLO


async def test_a_folder_of_c_and_cxx_compiles_each_as_its_own_language(agent, workspace):
    need("g++")
    write(workspace / "mixed", MIXED)
    result = await agent("build", path="mixed", cflags=["-g", "-std=c++17", "-std=c11", "-Werror"])
    assert output_of(result) == "2"


async def test_errors_come_as_objects_beside_the_error(agent, workspace):
    write(
        workspace,
        {"a.c": "struct s { int colour; };\nint main(void) {\n  struct s v;\n  return v.color;\n}\n"},
    )
    result = await agent("build", path="a.c")
    error = result["diagnostics"][0]
    assert (result["error"]["code"], result["error_count"], result["artifacts"]) == ("build_failed", 1, [])
    assert (error["file"], error["line"], error["column"]) == (str(workspace / "a.c"), 4, 12)
    assert error["fixits"] == [{"line": 4, "column": 12, "replace_with": "colour"}]
    assert "a.c:4:12" in result["error"]["message"]


async def test_a_missing_library_is_named_and_the_hint_cures_it(agent, workspace):
    write(workspace, {"a.c": "#include <math.h>\nint main(int n, char **v) {\n  return cbrt(n) < 1;\n}\n"})
    result = await agent("build", path="a.c")
    error = result["diagnostics"][0]
    assert (error["source"], error["line"], error["function"]) == ("linker", 3, "main")
    assert result["error"]["hint"] == "Add -lm to ldflags."
    assert (await agent("build", path="a.c", ldflags=["-lm"]))["ok"]


async def test_an_error_inside_a_template_leads_to_the_users_line(agent, workspace):
    need("g++")
    write(
        workspace, {"a.cpp": "#include <algorithm>\nstruct S {} v[2];\nint main() { std::sort(v, v + 2); }\n"}
    )
    result = await agent("build", path="a.cpp")
    assert result["error"]["hint"] == "Look at a.cpp:3, which uses that template."


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
async def test_a_failed_build_runs_the_compiler_once_and_gives_its_fixit(
    agent, workspace, tmp_path, monkeypatch, compiler
):
    """As the system's `cc`, whose name does not say which compiler it is."""
    (tmp_path / "bin").mkdir()
    for name, program in {"cc": compiler, "as": "as", "ld": "ld", "sh": "sh"}.items():
        (tmp_path / "bin" / name).symlink_to(need(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    write(workspace, {"a.c": "int main(void) { int colour = 0; return color; }\n"})
    result = await agent("build", path="a.c")
    (step,) = result["steps"]
    assert step["argv"][0] == str(tmp_path / "bin/cc")
    assert result["diagnostics"][0]["fixits"] == [{"line": 1, "column": 41, "replace_with": "colour"}]


async def test_a_build_through_make_gives_fixits_too(agent, workspace):
    write(workspace, {"a.c": "int main(void) { return 0 }\n", "Makefile": "a: a.c\n\tgcc -o a a.c\n"})
    (error,) = (await agent("build", path="."))["diagnostics"]
    assert (error["source"], error["fixits"]) == (
        "gcc-text",
        [{"line": 1, "column": 26, "replace_with": ";"}],
    )


@pytest.mark.qemu
async def test_linux_aarch64_is_cross_compiled(agent, workspace):
    need("aarch64-linux-gnu-gcc")
    write(workspace, {"a.c": HELLO})
    (artifact,) = (await agent("build", path="a.c", arch="aarch64le", cflags=["-static"]))["artifacts"]
    assert (artifact["arch"], artifact["type"], artifact["qnx"]) == ("aarch64le", "executable", None)
    assert subprocess.check_output([need("qemu-aarch64"), artifact["path"]]) == b"hello\n"


@pytest.mark.parametrize("arch", ["x86_64", "aarch64le"])
async def test_qcc_and_qxx_get_the_variant(agent, workspace, sdp, arch):
    need("aarch64-linux-gnu-g++")
    write(workspace, {"a.c": HELLO, "b.cpp": "int main() { delete new int; }\n"})
    for source in ("a.c", "b.cpp"):
        result = await agent("build", path=source, arch=arch)
        (artifact,) = programs(result)
        assert (result["system"], artifact["arch"], artifact["qnx"]) == ("qcc", arch, True)
    output = sdp.calls()[0][-2]
    assert sdp.calls()[0] == [
        *("qcc", f"-Vgcc_nto{arch}", "-g", "-O0", "-Wall"),
        *("-o", output, str(workspace / "a.c")),
    ]
    assert sdp.calls()[1][:2] == ["q++", f"-Vgcc_nto{arch}_cxx"]


@pytest.mark.parametrize(
    ("source", "ldflags", "hint"),
    [
        (SOCKET, [], "Add -lsocket to ldflags."),
        (HELLO, ["-lpthread"], "leave out -lpthread"),
        ("#include <sys/epoll.h>\n", [], "Use poll()"),
        ("#include <signal.h>\nint flags = SA_RESTART;\n", [], "EINTR"),
    ],
)
async def test_linux_habits_get_qnx_hints(agent, workspace, sdp, source, ldflags, hint):
    write(workspace, {"a.c": source})
    assert hint in (await agent("build", path="a.c", ldflags=ldflags))["error"]["hint"]


async def test_a_licence_failure_is_no_signal(agent, workspace, sdp, monkeypatch):
    monkeypatch.setenv("STANDIN_QCC_UNLICENSED", "1")
    write(workspace, {"a.c": HELLO})
    result = await agent("build", path="a.c")
    assert (result["steps"][0]["exit_code"], result["diagnostics"][0]["source"]) == (129, "toolchain")
    assert "~/.qnx/license" in result["error"]["hint"]


@pytest.mark.parametrize("platform", [{"os": "linux"}, {"os": "qnx"}])
async def test_slog2_needs_no_flags(agent, workspace, sdp, platform):
    write(workspace, {"a.c": '#include <sys/slog2.h>\nint main(void) { slog2c(0, 0, SLOG2_INFO, "x"); }\n'})
    assert programs(await agent("build", path="a.c", **platform))


async def test_without_an_sdp_linux_is_the_default_and_qnx_is_refused(agent, workspace):
    write(workspace, {"a.c": HELLO})
    result = await agent("build", path="a.c")
    assert (result["os"], result["warning"]) == (
        "linux",
        "No QNX SDP was found, so this was built for Linux.",
    )
    for asking in ({"os": "qnx"}, {"system": "qcc"}):
        error = (await agent("build", path="a.c", **asking))["error"]
        assert error["code"] == "sdk_missing" and "QNX_MCP_SDP_ENV" in error["hint"]


async def test_no_compiler_names_the_package(agent, workspace, tmp_path, monkeypatch):
    write(workspace, {"a.c": HELLO})
    monkeypatch.setenv("PATH", str(tmp_path))
    error = (await agent("build", path="a.c", target="local"))["error"]
    assert error["code"] == "tool_missing" and "apt install gcc" in error["hint"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"path": "../outside.c"}, "path_not_allowed"),
        ({"path": "link.c"}, "path_not_allowed"),
        ({"path": "a.c", "sources": ["../outside.c"]}, "path_not_allowed"),
        ({"path": "a.c", "output": "../out"}, "path_not_allowed"),
        ({"path": "a.c", "output": ".git/hooks/pre-commit"}, "path_not_allowed"),
        ({"path": "a.c", "output": "a.c/inside"}, "build_failed"),
        ({"path": "missing.c"}, "invalid_argument"),
        ({"path": "x" * 300}, "invalid_argument"),
        ({"path": "notes/todo.txt"}, "invalid_argument"),
        ({"path": "notes"}, "invalid_argument"),
        ({"path": "a.c", "make_args": ["all"]}, "invalid_argument"),
        ({"path": "a.c", "system": "make"}, "invalid_argument"),
        ({"path": "a.c", "system": "cmake"}, "invalid_argument"),
        ({"path": "a.c", "cflags": ["-DX=\ud800"]}, "invalid_argument"),
        ({"path": "a.c", "target": "local", "os": "qnx"}, "arch_mismatch"),
        ({"path": "a.c", "target": "nobody"}, "target_not_found"),
    ],
)
async def test_bad_input_is_refused_with_a_hint(agent, workspace, arguments, code):
    write(workspace, {"a.c": HELLO, "../outside.c": HELLO, "notes/todo.txt": ""})
    (workspace / "link.c").symlink_to("../outside.c")
    error = (await agent("build", **arguments))["error"]
    assert error["code"] == code and error["hint"]


async def test_a_cancelled_build_leaves_no_process_and_no_file(agent, workspace, events):
    write(workspace, {"a.c": '#include "never.h"\n'})
    os.mkfifo(workspace / "never.h")

    building = asyncio.create_task(agent("build", path="a.c"))
    pids = await until(lambda: len(found := processes_naming(str(workspace / "a.c"))) >= 2 and found)
    building.cancel()
    await asyncio.wait([building])
    await until(lambda: any(isinstance(event, BuildChanged) and event.problem for event in events))
    await until(lambda: not any(map(is_alive, pids)))
    assert os.listdir(workspace / "build-workbench") == [".gitignore"]


async def test_a_command_cancelled_as_it_starts_leaves_no_child(host, workspace):
    site = await choose_site(host, "linux", "x86_64", None)
    argv = ["sh", "-c", "sleep 600 & echo $! > new; mv new pid; wait"]
    running = asyncio.create_task(site.run(argv, cwd=workspace, env={}, transcript=Transcript()))
    # The loop gets single turns, so that the child is up before asyncio has connected its pipes.
    while not (workspace / "pid").exists():
        await asyncio.sleep(0)
        time.sleep(0.1)
    running.cancel()
    await until(running.done)
    await until(lambda: not is_alive(int((workspace / "pid").read_text())))
