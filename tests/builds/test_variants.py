"""Every build system builds each variant, and none takes another's objects."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.builds.projects import output_of, programs, write
from tests.support.needs import need

# It prints how it was compiled.
TELLER = """\
int puts(const char *);
int main(void) {
    return puts("<"
#ifdef __SANITIZE_ADDRESS__
    " asan"
#endif
#ifdef __SANITIZE_THREAD__
    " tsan"
#endif
#ifdef __OPTIMIZE__
    " optimised"
#endif
#ifdef NDEBUG
    " NDEBUG"
#endif
#ifdef OWN
    " own"
#endif
    " >") < 0;
}
"""
LISTS = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app main.c)\n"
OPTION = 'option(OWN "" OFF)\nif(OWN)\n  target_compile_definitions(app PRIVATE OWN)\nendif()\n'


def told(path):
    return " ".join(Path(path).read_bytes().partition(b"\0< ")[2].partition(b">\0")[0].decode().split())


def by_hand(folder, command):
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def build(agent, workspace):
    need("make")
    need("cmake")
    write(workspace, {"main.c": TELLER})

    async def build(variant, **arguments):
        """Returns the only program's path from the workspace, and how it was compiled."""
        place = {} if "os" in arguments else {"target": "local"}
        result = await agent("build", **{"path": ".", "variant": variant} | place | arguments)
        (program,) = programs(result)
        assert (result.get("variant"), result.get("warning")) == (variant, None)
        return str(Path(program["path"]).relative_to(workspace)), told(program["path"])

    return build


async def test_sources_are_built_as_each_variant(build, agent, workspace):
    wanted = {"release": "optimised NDEBUG", "debug": "", "asan": "asan", "tsan": "tsan", "ubsan": ""}
    assert {name: (await build(name))[1] for name in wanted} == wanted
    assert (await build("debug", cflags=["-O2", "-DNDEBUG", "-DOWN"]))[1] == "own"

    write(workspace, {"idle/main.c": "int main(void) { return 0; }\n"})
    await build("tsan", path="idle")

    write(workspace, {"part.cpp": "int part() { return 1; }\n"})
    result = await agent("build", path=".", target="local", variant="coverage")
    assert output_of(result) == "< >\n"
    kept = sorted(path.name for path in Path(result["build_dir"]).glob("*.gc*"))
    assert kept == ["0-main.gcda", "0-main.gcno", "1-part.gcda", "1-part.gcno"]


async def test_qcc_is_given_the_runtimes_and_has_no_thread_sanitizer(build, agent, sdp):
    assert (await build("asan", os="qnx"))[1] == "asan" and sdp.calls()[-1][-1] == "-lasan"
    await build("coverage", os="qnx")
    assert sdp.calls()[-1][-1] == "-lgcov" and "-ftest-coverage" in sdp.calls()[-2]
    refused = await agent("build", path=".", os="qnx", variant="tsan")
    assert (
        refused["error"]["code"] == "invalid_argument"
        and "no thread sanitizer" in refused["error"]["message"]
    )


@pytest.mark.parametrize(
    "rules",
    [
        "CFLAGS = -O2 -DOWN\napp: main.o\n\t$(CC) -o $@ main.o\n",
        "app: main.o\n\tgcc -o app main.o\nmain.o: main.c\n\t@cc -g -O2 -DOWN -c main.c\n",
        "CC = qcc -Vgcc_ntox86_64\napp: main.c\n\t$(CC) -O2 -DOWN -o app main.c\n",
    ],
    ids=["sets CFLAGS", "names gcc", "for qcc"],
)
async def test_make_gets_the_variant_and_no_build_takes_anothers_objects(build, workspace, rules):
    write(workspace, {"Makefile": rules})
    for variant, wanted in (("asan", "asan optimised own"), (None, "optimised own"), ("debug", "own")):
        assert await build(variant) == ("app", wanted)
    written = (workspace / "app").stat().st_mtime_ns
    await build("debug")
    assert (workspace / "app").stat().st_mtime_ns == written
    if "qcc" not in rules:
        by_hand(workspace, "make")
        assert told(workspace / "app") == "optimised own"


async def test_rules_that_cannot_run_twice_do_not_stop_a_change_of_variant(build, workspace):
    rules = (
        "OUT = out\napp: main.c libx.so | $(OUT)\n\t$(CC) -o $@ main.c\n$(OUT):\n\tmkdir $@\n\n"
        "libx.so: libx.so.1\n\tln -s $< $@\nlibx.so.1: main.c\n\t$(CC) -fPIC -shared -o $@ $<\n"
    )
    write(workspace, {"Makefile": rules})
    await build(None)
    (workspace / "libmine.so").symlink_to("libx.so.1")
    assert await build("asan") == ("app", "asan") and (workspace / "libmine.so").is_symlink()


async def test_a_makefile_of_the_ide_has_a_folder_for_each_variant(build, workspace, sdp):
    rules = (
        "PLATFORM ?= x86_64\nCONFIG_NAME ?= $(PLATFORM)-debug\nCC = qcc -Vgcc_nto$(PLATFORM)\n"
        "build/$(CONFIG_NAME)/app: main.c\n\tmkdir -p $(@D)\n\t$(CC) -o $@ $<\n"
    )
    write(workspace, {"Makefile": rules})
    assert await build("asan", os="qnx") == ("build/x86_64-debug-asan/app", "asan")
    assert await build(None, os="qnx") == ("build/x86_64-debug/app", "")


@pytest.mark.parametrize("own", ["CCFLAGS = -g -DOWN", "CCOPTS = -g -DOWN"])
async def test_recursive_make_gets_the_variant_beside_its_own_flags(build, workspace, sdp, own):
    common = f"include qconfig.mk\nNAME = app\n{own}\ninclude $(MKFILES_ROOT)/qtargets.mk\n"
    write(workspace, {"common.mk": common, "nto-x86_64-o/Makefile": "include ../common.mk\n"})
    for variant, wanted in ((None, "own"), ("asan", "asan own"), (None, "own")):
        assert await build(variant, os="qnx", path="nto-x86_64-o") == ("nto-x86_64-o/app", wanted)


async def test_a_makefile_that_runs_cmake_gets_the_variant_and_keeps_its_folder(build, workspace):
    rules = "all: out/Makefile\n\t$(MAKE) -C out\n\tcp out/app app\nout/Makefile:\n\tcmake -S . -B out\n"
    write(workspace, {"Makefile": rules, "CMakeLists.txt": LISTS})
    assert await build("asan", system="make") == ("app", "asan")
    assert "variant" not in (workspace / "out/CMakeCache.txt").read_text().replace(str(workspace), "")
    by_hand(workspace, "make")
    assert told(workspace / "app") == ""
    assert await build("release", system="make") == ("app", "optimised NDEBUG")


async def test_a_variant_that_did_not_take_effect_is_never_reported(agent, workspace):
    need("make")
    rules = "all: bare\nbare: main.c\n\t/usr/bin/gcc -g -O2 -o $@ main.c\napp: main.c\n\t$(CC) -o $@ main.c\n"
    write(workspace, {"main.c": TELLER, "Makefile": rules})
    for variant in ("asan", "ubsan", "tsan", "coverage", "debug"):
        result = await agent("build", path=".", target="local", variant=variant)
        assert result["error"]["message"] == f"The variant {variant} did not take effect in bare."
    build = {"variant": "asan", "make_args": ["bare", "app"]}
    result = await agent("deploy_and_run", target="local", source=".", program="bare", build=build)
    assert "one of: app. The variant asan did not take effect in bare." in result["error"]["hint"]


async def test_cmake_has_a_folder_for_each_variant_and_the_variant_wins(build, workspace):
    write(workspace, {"CMakeLists.txt": LISTS + "target_compile_options(app PRIVATE -O2)\n"})
    assert await build("debug") == ("build-linux-x86_64-debug/app", "")
    assert await build("asan") == ("build-linux-x86_64-asan/app", "asan optimised")


async def test_a_presets_variant_keeps_its_settings_and_leaves_its_folder(build, workspace):
    variables = {
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_C_FLAGS": "-w",
        "CMAKE_PROJECT_INCLUDE": "${sourceDir}/own.cmake",
    }
    presets = {
        "version": 3,
        "configurePresets": [{"name": "dev", "binaryDir": "out", "cacheVariables": variables}],
    }
    files = {"CMakePresets.json": json.dumps(presets), "own.cmake": "add_compile_definitions(OWN)\n"}
    write(workspace, files | {"CMakeLists.txt": LISTS})
    assert await build("release", preset="dev") == (
        "build-linux-x86_64-dev-release/app",
        "optimised NDEBUG own",
    )
    assert not (workspace / "out").exists()


async def test_a_users_folder_lends_its_settings_and_is_left_as_it_was(build, workspace):
    write(workspace, {"CMakeLists.txt": LISTS + OPTION})
    by_hand(workspace, "cmake -B out -DOWN=ON -DCMAKE_RUNTIME_OUTPUT_DIRECTORY=$PWD/out/bin")
    before = {path: path.stat().st_ctime_ns for path in (workspace / "out").rglob("*")}
    assert await build("asan", path="out") == ("build-linux-x86_64-out-asan/app", "asan own")
    assert {path: path.stat().st_ctime_ns for path in (workspace / "out").rglob("*")} == before
    for _ in range(2):
        assert await build("asan", build_dir="new") == ("new/app", "asan")


async def test_a_program_that_every_folder_puts_in_one_place_is_linked_again(build, workspace):
    place = "set_target_properties(app PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)\n"
    write(workspace, {"CMakeLists.txt": LISTS + place})
    for variant in (None, "asan", None, "asan"):
        assert await build(variant) == ("bin/app", variant or "")


async def test_cmake_links_the_runtime_for_qcc(build, workspace, sdp):
    write(workspace, {"CMakeLists.txt": LISTS})
    assert (await build("coverage", os="qnx"))[0] == "build-qnx-x86_64-coverage/app"
    assert sdp.calls()[-1][-1] == "-lgcov" and list(workspace.rglob("main.c.gcno"))


async def test_a_variant_adds_to_a_launchs_build(agent, workspace):
    launch = '[launch.own]\nsource = "main.c"\nbuild = {cflags = ["-DOWN"]}\n'
    write(workspace, {"main.c": TELLER, "qnx-workbench.toml": launch})
    result = await agent("deploy_and_run", target="local", launch="own", build={"variant": "asan"})
    assert result["stdout"] == "< asan own >\n"
