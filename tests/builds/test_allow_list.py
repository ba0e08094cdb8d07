import shlex

import pytest

from qnx_workbench.builds.flags import rendered
from qnx_workbench.builds.systems.table import make_recipe
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError
from tests.builds.projects import HELLO, write


@pytest.fixture
def recipe(host, workspace):
    files = {"a.c": HELLO, "m/Makefile": "", "c/CMakeLists.txt": "", "script.so": "INPUT(/etc/x)"}
    write(workspace, files | {"real.a": "!<arch>\n", "thin.a": "!<thin>\n"})
    return lambda path, **fields: make_recipe(host.workspace, BuildRequest(path=path, **fields))


def code_of(attempt):
    with pytest.raises(WorkbenchError) as raised:
        attempt()
    return raised.value.code


def test_harmless_flags_pass_unchanged(recipe):
    flags = shlex.split(
        """-O2 -Ofast -g3 -gdwarf-4 -Wall -Wno-error=unused -DA -DB=1 '-DS="two words"' -UC -lm -l:libx.a
        -std=gnu++17 -fPIC -fsanitize=address,undefined -fno-omit-frame-pointer -ffile-prefix-map=/a=/b
        -march=armv8-a+crc -pthread -static -shared -pie -no-pie -rdynamic -pedantic-errors
        -w -ansi -v -MMD -MP
        -Wl,--build-id=none -Wl,--gc-sections -Wl,--no-as-needed -Wl,--no-undefined -Wl,-E -Wl,-O1
        -Wl,-z,relro
        -Wl,--wrap=malloc -Wl,-rpath=$ORIGIN/lib -Wp,-D_FORTIFY_SOURCE=2 -Wc,-std=c11"""
    )
    assert rendered(recipe("a.c", cflags=flags).cflags) == flags


def test_paths_become_real(recipe, workspace):
    flags = ["-I", "my inc", "-Llib", "-isystemsys", "real.a", "-Wl,-Map,a.map,--wrap,free", "-D", "X"]
    assert rendered(recipe("a.c", ldflags=flags).ldflags) == [
        *(
            f"-I{workspace}/my inc",
            f"-L{workspace}/lib",
            "-isystem",
            f"{workspace}/sys",
            f"{workspace}/real.a",
        ),
        *(f"-Wl,-Map={workspace}/a.map", "-Wl,--wrap=free", "-DX"),
    ]


@pytest.mark.parametrize(
    "flag",
    [
        *(
            "-o",
            "-oout",
            "@file",
            "-B/tmp",
            "-specs=x",
            "-wrapper",
            "--sysroot=/",
            "-save-temps",
            "-x",
            "-MF",
            "",
        ),
        *("-fplugin=x", "-fplugin-arg-x", "-fdump-tree-all", "-fuse-ld=gold", "-fopt-info-all=out", "-I"),
        *("-fprofile-use=x", "-fprofile-generate=/tmp", "-fmodule-mapper=x", "-Vgcc_ntox86_64", "-O2 -g"),
        *(
            "-Wl,-T,x",
            "-Wl,--plugin=x",
            "-Wl,-o,x",
            "-Wl,@x",
            "-Wl,-z,x",
            "-Wl,-Map=a.c",
            "-Xlinker",
            "-l../x",
        ),
        *("-Wa,-a=out", "-Wp,-MD,out", "-Wc,-fplugin=x", "-DX=1 -fplugin=x", "-DX\n", "script.so", "thin.a"),
    ],
)
def test_flags_that_run_or_write_something_are_refused(recipe, flag):
    assert code_of(lambda: recipe("a.c", cflags=[flag])) == "invalid_argument"


@pytest.mark.parametrize(
    "flag", ["-I/etc", "-L..", "-include/etc/passwd", "-I.git", "-Wl,-Map=/tmp/m", "../x.o"]
)
def test_paths_outside_the_workspace_are_refused(recipe, flag):
    assert code_of(lambda: recipe("a.c", ldflags=[flag])) == "path_not_allowed"


def test_make_arguments(recipe, workspace):
    words = ["all", "-j", "3", "-k", "V=1", r'CFLAGS=-O2 -DN=\"x\" "-Imy inc"', "DESTDIR=out"]
    arguments = recipe("m", make_args=words).arguments
    assert (arguments.goals, arguments.options) == (("all",), ("-j3", "-k"))
    assert [variable.render() for variable in arguments.variables] == [
        *("V=1", f"""CFLAGS=-O2 '-DN="x"' '-I{workspace}/m/my inc'""", f"DESTDIR={workspace}/m/out"),
    ]


@pytest.mark.parametrize(
    "fields",
    [
        *({"make_args": [word]} for word in ("CC=sh", "SHELL=x", "-f", "-C", "--eval=x", "a;b", "a/../../b")),
        *(
            {"make_args": [f"CFLAGS={v}"]}
            for v in ("-DX=$(shell x)", "-DX=`x`", "-I$(x)", "-O2;x", "'", "-DX=a>b")
        ),
        *({"make_args": [word]} for word in ("V=$(x)", "-j0", "-j99999", "LDFLAGS=-Wl,-rpath,$ORIGIN")),
        {"cflags": ["-O2"]},
        {"preset": "x"},
    ],
)
def test_make_refuses(recipe, fields):
    assert code_of(lambda: recipe("m", **fields)) == "invalid_argument"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"make_args": ["--", "-f"]}, "invalid_argument"),
        ({"make_args": ["--target"]}, "invalid_argument"),
        ({"cflags": ["-DX=$(y)"]}, "invalid_argument"),
        ({"cache": {"CMAKE_C_COMPILER_LAUNCHER": "sh"}}, "invalid_argument"),
        ({"cache": {"CMAKE_PROJECT_INCLUDE": "x.cmake"}}, "invalid_argument"),
        ({"cache": {"CMAKE_C_FLAGS": "-fplugin=x"}}, "invalid_argument"),
        ({"cache": {"NAME": "$(x)"}}, "invalid_argument"),
        ({"cache": {"A=B": "1"}}, "invalid_argument"),
        ({"cache": {"FOO_DIR": "/etc"}}, "path_not_allowed"),
        ({"cache": {"CMAKE_INSTALL_PREFIX": "../../x"}}, "path_not_allowed"),
        ({"toolchain_file": "/etc/passwd"}, "path_not_allowed"),
        ({"build_dir": "/tmp"}, "path_not_allowed"),
    ],
)
def test_cmake_refuses(recipe, fields, code):
    assert code_of(lambda: recipe("c", **fields)) == code
