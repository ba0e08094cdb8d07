"""clangd finds how each source is compiled, and the user's files and `git status` stay as they were."""

import json
import subprocess

import pytest

from tests.builds.projects import HELLO, write
from tests.support.needs import need

NEEDS_FLAGS = '#include "only.h"\n_Static_assert(sizeof WORDS == 4, "");\nint main(void) { return ONLY; }\n'
FILES = {"src/main.c": NEEDS_FLAGS, "my inc/only.h": "#define ONLY 0\n"}
QUIET = {
    "Makefile": "all:\n\t@$(MAKE) -s -C src\n",
    "src/Makefile": "app: main.o\n\t@$(CC) -o $@ $^\n"
    """%.o: %.c\n\t@$(CC) `echo -w` "-I../my inc" '-DWORDS="a b"' -MMD -MF $*.d -c $<\n""",
}
LISTS = """\
cmake_minimum_required(VERSION 3.16)
project(p C)
add_executable(app src/main.c)
target_include_directories(app PRIVATE "my inc")
target_compile_definitions(app PRIVATE [[WORDS="a b"]])
"""


@pytest.fixture(autouse=True)
def tools():
    for name in ("make", "cmake", "clang", "git"):
        need(name)


def shell(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def understood(workspace):
    """Returns the names of the sources in the database, once clang has read each as its entry says."""
    entries = json.loads((workspace / "compile_commands.json").read_text())
    for entry in entries:
        argv = ["clang", "-fsyntax-only", *entry["arguments"][1:]]
        subprocess.run(argv, cwd=entry["directory"], check=True)
    return [entry["file"].removeprefix(f"{workspace}/") for entry in entries]


async def test_a_quiet_makefile_with_nothing_to_do_gives_its_commands(agent, workspace):
    write(workspace, FILES | QUIET)
    shell(workspace, "make")
    written = (workspace / "src/main.o").stat().st_mtime_ns
    result = await agent("build", path=".", target="local")
    assert len(result["steps"]) == 1 and (workspace / "src/main.o").stat().st_mtime_ns == written
    assert understood(workspace) == ["src/main.c"]


async def test_a_failed_build_and_loose_sources_share_the_file_and_git_shows_nothing(agent, workspace):
    broken = LISTS + "target_link_libraries(app absent)\n"
    write(workspace, FILES | {"CMakeLists.txt": broken, "a.c": "#include <sys/slog2.h>\n" + HELLO})
    before = shell(workspace, "git init -q && git status --porcelain")
    assert not (await agent("build", path=".", target="local"))["ok"]
    assert (await agent("build", path="a.c", target="local"))["ok"]
    assert understood(workspace) == ["a.c", "src/main.c"]
    assert shell(workspace, "git status --porcelain") == before


async def test_qccs_commands_are_rewritten_for_clang(agent, workspace, sdp):
    source = (
        "#if __QNX__ != 800 || !defined __aarch64__ || __linux__ || !OWN\n#error\n#endif\nint main() {}\n"
    )
    rules = "app: a.c\n\tqcc -Vgcc_ntoaarch64le -w9 -nopipe -Wc,-DOWN,-Wall -Wc,-MMD,a.d -o app a.c\n"
    write(workspace, {"a.c": source, "Makefile": rules})
    assert (await agent("build", path=".", os="qnx", arch="aarch64le"))["ok"]
    assert understood(workspace) == ["a.c"]
    assert f"{sdp.target_dir}/usr/include" in (workspace / "compile_commands.json").read_text()


@pytest.mark.parametrize(
    "name", ["compile_commands.json", "build/compile_commands.json", "compile_flags.txt"]
)
async def test_the_users_own_file_is_neither_replaced_nor_hidden(agent, workspace, name):
    write(workspace, {"a.c": HELLO, "b.c": HELLO})
    await agent("build", path="a.c", target="local")
    write(workspace, {name: "[]"})
    assert (await agent("build", path="b.c", target="local"))["ok"]
    assert [path.read_text() for path in workspace.rglob("compile_*")] == ["[]"]
