"""Makefiles that were written for qcc build for any platform, and never mislead the user's own make."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.builds.projects import output_of, programs, write
from tests.support.needs import need

PLATFORMS = {
    "qnx x86_64": {"os": "qnx", "arch": "x86_64"},
    "qnx aarch64le": {"os": "qnx", "arch": "aarch64le"},
    "linux x86_64": {"target": "local"},
}
X86, ARM, LOCAL = PLATFORMS
MARKED = """\
#ifdef __QNX__
#define SYSTEM "qnx"
#else
#define SYSTEM "linux"
#endif
#ifdef __aarch64__
#define ARCH "aarch64le"
#else
#define ARCH "x86_64"
#endif
int puts(const char *);
int main(void) { return puts("<" SYSTEM " " ARCH " one>") < 0; }
"""
IDE = """\
PLATFORM ?= x86_64
BUILD_PROFILE ?= debug
CONFIG_NAME ?= $(PLATFORM)-$(BUILD_PROFILE)
OUT = build/$(CONFIG_NAME)
CC = qcc -Vgcc_nto$(PLATFORM)
LD = $(CC)
$(OUT)/app: $(OUT)/app.o
\t$(LD) -o $@ $^ -lsocket
$(OUT)/%.o: %.c
\t@mkdir -p $(OUT)
\t$(CC) -g -c -Wp,-MMD,$(@:.o=.d),-MT,$@ -o $@ $<
-include $(OUT)/app.d
"""
IN_PLACE = "CC = qcc\nTARGET = -Vgcc_ntox86_64\nCFLAGS += $(TARGET)\nLDFLAGS += $(TARGET)\napp: app.o\n"


@pytest.fixture(autouse=True)
def tools():
    need("make")
    need("aarch64-linux-gnu-gcc")


@pytest.fixture
def own_make(sdp, workspace):
    def own_make(*arguments):
        argv = ["sh", "-c", '. "$0" && make "$@"', sdp.script, *arguments]
        return subprocess.run(argv, cwd=workspace, check=True, capture_output=True, text=True).stdout

    return own_make


@pytest.fixture
def build(agent, sdp, workspace):
    async def build(platform, **arguments):
        """The only program's path, and what its object was compiled for and from."""
        (program,) = programs(await agent("build", path=".", **PLATFORMS[platform], **arguments))
        return str(Path(program["path"]).relative_to(workspace)), mark_of(program["path"])

    return build


def mark_of(path):
    return re.search(rb"<((?:qnx|linux) \w+ \w+)>", Path(path).read_bytes())[1].decode()


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("platform", "folder"), [(X86, "x86_64"), (ARM, "aarch64le"), (LOCAL, "linux-x86_64")]
)
async def test_the_ides_makefile_builds_in_the_platforms_folder(build, own_make, workspace, platform, folder):
    write(workspace, {"Makefile": IDE, "app.c": MARKED})
    own_make()
    own_make("PLATFORM=aarch64le")
    write(workspace, {"app.c": MARKED.replace("one", "two")})
    own_make()
    others = [path for path in (workspace / "build").iterdir() if path.name != f"{folder}-debug"]
    before = list(map(state_of, others))
    assert await build(platform) == (f"build/{folder}-debug/app", f"{platform} two")
    write(workspace, {"app.c": MARKED.replace("one", "three")})
    assert await build(platform) == (f"build/{folder}-debug/app", f"{platform} three")
    assert list(map(state_of, others)) == before
    if platform != LOCAL:
        assert "up to date" in own_make(f"PLATFORM={folder}")


async def test_the_profile_that_is_built_is_the_one_that_is_run(build, own_make, workspace):
    write(workspace, {"Makefile": IDE, "app.c": MARKED})
    own_make()
    own_make("BUILD_PROFILE=release")
    for profile in ("debug", "release", "debug"):
        arguments = {"make_args": ["BUILD_PROFILE=release"]} if profile == "release" else {}
        assert (await build(X86, **arguments))[0] == f"build/x86_64-{profile}/app"


async def test_a_platform_in_the_call_cannot_lead_into_anothers_folder(agent, build, workspace):
    write(workspace, {"Makefile": IDE, "app.c": MARKED})
    error = (await agent("build", path=".", arch="aarch64le", make_args=["PLATFORM=x86_64"]))["error"]
    assert error["code"] == "arch_mismatch" and not (workspace / "build").exists()
    assert (await build(LOCAL, make_args=["PLATFORM=x86_64"]))[0] == "build/linux-x86_64-debug/app"


async def test_a_platform_that_also_chooses_flags_keeps_its_name_on_linux(build, workspace):
    choice = "ifeq ($(PLATFORM),x86_64)\nCC += -DCHOSEN\nendif\n"
    write(workspace, {"Makefile": IDE + choice, "app.c": "#ifndef CHOSEN\n#error\n#endif\n" + MARKED})
    assert await build(LOCAL) == ("build/linux-x86_64-debug/app", f"{LOCAL} one")


async def test_an_output_folder_named_like_cmakes_is_searched(build, workspace):
    write(workspace, {"Makefile": IDE.replace("build/$", "build-$"), "app.c": MARKED})
    assert await build(LOCAL) == ("build-linux-x86_64-debug/app", f"{LOCAL} one")


@pytest.mark.parametrize(
    ("makefile", "own"),
    [
        (IN_PLACE, X86),
        (IN_PLACE.replace("x86_64", "aarch64le"), ARM),
        ("app: app.o\n", LOCAL),
        (IDE.replace("$(OUT)/app:", "app:"), X86),
    ],
    ids=["x86_64", "aarch64le", "gcc", "objects apart"],
)
async def test_building_in_place_in_turns_with_the_users_make(build, own_make, workspace, makefile, own):
    write(workspace, {"Makefile": makefile, "app.c": MARKED})
    for platform in (LOCAL, X86, ARM, LOCAL):
        assert await build(platform) == ("app", f"{platform} one")
    for platform in PLATFORMS:
        assert await build(platform) == ("app", f"{platform} one")
        assert ("up to date" in own_make()) == (platform == own)
        assert mark_of(workspace / "app") == f"{own} one"


async def test_another_platforms_build_in_place_compiles_only_what_changed(agent, workspace):
    write(workspace, {"Makefile": IN_PLACE + "app: part.o\n", "app.c": MARKED, "part.c": "int part;\n"})
    await agent("build", path=".", target="local")
    assert "up to date" in (await agent("build", path=".", target="local"))["steps"][0]["output"]
    write(workspace, {"part.c": "int part = 1;\n"})
    (step,) = (await agent("build", path=".", target="local"))["steps"]
    assert "part.c" in step["output"] and "app.c" not in step["output"]


async def test_a_failed_build_leaves_no_object_for_the_users_make(agent, own_make, workspace):
    part = "#ifndef __QNX__\nint part = ;\n#endif\n"
    write(workspace, {"Makefile": IN_PLACE + "app: part.o\n", "app.c": MARKED, "part.c": part})
    assert not (await agent("build", path=".", target="local"))["ok"]
    own_make()
    assert mark_of(workspace / "app") == f"{X86} one"


RULE = "app: app.c\n"
PLACES = {
    "a variable": {
        "Makefile": "CC = qcc\r\nTARGET = -Vgcc_ntox86_64\r\nCFLAGS += -g $(TARGET)\r\napp: app.c\r\n"
    },
    "the flags alone": {"Makefile": "CFLAGS = -V gcc_ntox86_64 -w9 -EL -nopipe\n" + RULE},
    "a version": {"Makefile": "CC = qcc\nCFLAGS = -V8.3.0,gcc_ntoarmv7le -Wc,-Wall,-O1\n" + RULE},
    "LD": {
        "Makefile": "LD = qcc -V12.2.0,gcc_ntox86_64_gpp\napp: app.o\n\t$(LD) -o $@ $^ -Wl,-z,now -lregex\n"
    },
    "a recipe": {"Makefile": RULE + "\tqcc -Vgcc_ntox86_64 -Wc,-MMD,app.d -o $@ $< -lsocket\n"},
    "an included file": {
        "Makefile": "TOP = .\ninclude $(TOP)/mk/tools.inc\n" + RULE,
        "mk/tools.inc": "CC = $(QNX_HOST)/usr/bin/qcc -Vgcc_ntox86_64\nLDFLAGS = -Vgcc_ntox86_64\n",
    },
    "a path in another variable": {
        "Makefile": "TOOL = $(QNX_HOST)/usr/bin/qcc -Vgcc_ntox86_64\n" + RULE + "\t$(TOOL) -o $@ $<\n"
    },
    "a Makefile below": {"Makefile": "all:\n\t$(MAKE) -C src\n", "src/Makefile": "VPATH = ..\n" + IN_PLACE},
    "a condition": {
        "Makefile": "CC = qcc\nifdef PI\nV = -Vgcc_ntoaarch64le\nelse\nV = -Vgcc_ntox86_64\nendif\n"
        "CFLAGS = $(V)\n" + RULE
    },
}


@pytest.mark.parametrize("place", PLACES)
async def test_v_may_be_anywhere(build, workspace, place):
    write(workspace, PLACES[place] | {"app.c": MARKED})
    for platform in (ARM, LOCAL):
        assert (await build(platform))[1] == f"{platform} one"


async def test_the_version_and_the_cxx_library_are_kept(agent, workspace, sdp):
    need("g++")
    makefile = "CXX = qcc -lang-c++ -V12.2.0,gcc_ntoaarch64le_gpp -Y_gpp\napp: app.cpp\n"
    source = '#include <iostream>\nint main() { std::cout << "hi"; }\n'
    write(workspace, {"Makefile": makefile, "app.cpp": source})
    for platform in (X86, LOCAL):
        assert output_of(await agent("build", path=".", **PLATFORMS[platform])) == "hi"
    assert [word for word in sdp.calls()[-1] if word[:2] in ("-V", "-Y")] == [
        "-V12.2.0,gcc_ntox86_64_gpp",
        "-Y_gpp",
    ]


async def test_a_rule_for_each_architecture_keeps_its_own(build, workspace):
    rule = "app-{0}: app.c\n\tqcc -Vgcc_nto{0} -o $@ $<\n"
    makefile = "all: app-x86_64 app-aarch64le\n" + rule.format("x86_64") + rule.format("aarch64le")
    write(workspace, {"Makefile": makefile, "app.c": MARKED})
    assert await build(ARM) == ("app-aarch64le", f"{ARM} one")
    assert mark_of(workspace / "app-x86_64") == f"{X86} one"


async def test_an_archive_and_quoted_arguments_on_linux(agent, workspace):
    makefile = """\
app: app.c libpart.a
\tqcc -Vgcc_ntox86_64 -M -N 64K '-DTEXT="a  *"' -o $@ app.c -L. -Bstatic -lpart
libpart.a: part.c
\tqcc -Vgcc_ntox86_64 -c part.c && qcc -Vgcc_ntox86_64 -A $@ part.o
"""
    source = '#include <stdio.h>\nextern int part;\nint main(void) { printf("%s %d", TEXT, part); }\n'
    write(workspace, {"Makefile": makefile, "app.c": source, "part.c": "int part = 3;\n"})
    assert output_of(await agent("build", path=".", target="local")) == "a  * 3"


async def test_a_crash_shows_its_lines_though_the_program_is_dated_back(agent, workspace):
    write(workspace, {"Makefile": IN_PLACE, "app.c": "int main(void) {\n  return *(volatile int *)0;\n}\n"})
    crash = (await agent("deploy_and_run", target="local", source="."))["crash"]
    assert [line["line"] for line in crash["user_frame"]["source"] if line["current"]] == [2]
    assert not crash.get("gdb_warnings")


@pytest.mark.parametrize(
    ("first_line", "goals", "made"),
    [
        ("", [], ["app", "tool"]),
        ("", ["build/linux-x86_64-debug/app"], ["app"]),
        (".DEFAULT_GOAL = build/linux-x86_64-debug/tool\n", [], ["tool"]),
    ],
)
async def test_a_makefile_of_the_ide_builds_all_wherever_that_rule_stands(
    agent, workspace, first_line, goals, made
):
    rules = "$(OUT)/tool: $(OUT)/tool.o\n\t$(LD) -o $@ $^\nall: $(OUT)/app $(OUT)/tool\n"
    write(workspace, {"Makefile": first_line + IDE + rules, "app.c": MARKED, "tool.c": MARKED})
    built = await agent("build", path=".", target="local", make_args=goals)
    assert sorted(Path(program["path"]).name for program in programs(built)) == made
