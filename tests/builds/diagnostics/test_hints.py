"""Each hint says what the evidence shows, and no more."""

import re
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.elf.binaries import read_symbols
from qnx_workbench.platforms.linux.toolchain import CONVENTIONS as LINUX
from qnx_workbench.platforms.qnx.toolchain import CONVENTIONS as QNX
from tests.builds.projects import HELLO, write
from tests.support.needs import need, recorded

CALLS = "int pump(void);\nint main(void) { return pump(); }\n"
PUMP = "int pump(void)\n{\n    return 0;\n}\n"
ON_QNX = "run this on a QNX target"
LD = "/opt/sdp/host/linux/x86_64/usr/bin/aarch64-unknown-nto-qnx7.1.0-ld"
# Composed after public reports, in the layouts of QNX's compiler and linker.
STRICT_CXX = """\
In file included from /opt/sdp/target/qnx7/usr/include/c++/v1/mutex:190,
                 from src/spool.cpp:3:
/opt/sdp/target/qnx7/usr/include/c++/v1/__threading_support:380:10: error: \
'nanosleep' was not declared in this scope
src/spool.cpp: In member function 'void Spool::flush()':
src/spool.cpp:41:11: error: 'fileno' was not declared in this scope
src/spool.cpp:44:5: error: 'usleep' was not declared in this scope
src/spool.cpp:58:24: error: 'M_PI' was not declared in this scope
src/spool.cpp:60:5: error: 'flsuh' was not declared in this scope
"""
FILESYSTEM = f"""\
{LD}: store.o: in function `Store::open()':
store.cpp:(.text+0x6c): undefined reference to `std::__1::__fs::filesystem::__create_directories(\
std::__1::__fs::filesystem::path const&, std::__1::error_code*)'
cc: {LD} error 1
"""
TWO_RUNTIMES = f"""\
{LD}: vendor/libradar.a(track.o): in function `radar::Track::name[abi:cxx11]() const':
track.cpp:(.text+0x34): undefined reference to `std::__cxx11::basic_string<char, std::char_traits<char>, \
std::allocator<char> >::_M_create(unsigned long&, unsigned long)'
{LD}: main.o: in function `main':
main.cpp:(.text+0x88): undefined reference to `radar::open(std::__1::basic_string<char, \
std::__1::char_traits<char>, std::__1::allocator<char> > const&)'
cc: {LD} error 1
"""


@pytest.fixture
def failure(agent, workspace):
    async def failure(files, **arguments):
        write(workspace, files)
        result = await agent("build", **{"path": next(iter(files))} | arguments)
        assert result["error"]["code"] == "build_failed", result
        return result

    return failure


@pytest.fixture
def qnx_hints(failure, sdp):
    async def hints(output, flags=""):
        """The hint of each error, when a Makefile for QNX with those flags prints `output`."""
        files = {"Makefile": f"CXXFLAGS = {flags}\nall:\n\t@cat said; false\n", "said": output}
        return [diagnostic.get("hint") for diagnostic in (await failure(files, os="qnx"))["diagnostics"]]

    return hints


def case(name, files, *said, **arguments):
    return pytest.param(files, arguments, said, id=name)


def made(recipe, **files):
    return {"Makefile": f"app:\n\t{recipe}\n"} | {
        name.replace("_", "."): text for name, text in files.items()
    }


# fmt: off
ON_LINUX = [
    case("a method with a standard parameter",
         {"a.cpp": '#include <string>\nstruct Valve { void open(const std::string &why); };\n'
                   'int main() { Valve().open("test"); }\n'},
         "Add the source file or the library that defines it."),
    case("C links C++", made("$(CC) -o app a.cpp", a_cpp="int main() { delete new int; }\n"), "C++ driver"),
    case("a source left out", {"a.c": CALLS, "pump.c": PUMP}, "pump.c defines pump", "`sources`"),
    case("a static function", {"a.c": CALLS, "pump.c": "static " + PUMP}, "pump.c defines pump as static"),
    case("C++ calls C", {"a.cpp": CALLS, "pump.c": PUMP}, "pump.c", 'extern "C"', sources=["pump.c"]),
    case("C calls C++", {"a.c": CALLS, "pump.cpp": PUMP}, "pump.cpp", 'extern "C"', sources=["pump.cpp"]),
    case("a vtable", {"a.cpp": "struct Pump { virtual void run(); };\nint main() { Pump p; }\n"},
         "first virtual function of Pump"),
    case("a static member", {"a.cpp": "struct P { static int n; };\nint main() { return P::n; }\n"},
         "A static member needs a definition"),
    case("a template", {"a.cpp": "template <class T> struct Q { T f(); };\nint main() { Q<int>().f(); }\n"},
         "Move its body into the header"),
    case("an own name like librt's", {"a.c": CALLS.replace("pump", "timer_start")}, "Add the source file"),
    case("an archive too early",
         made("$(CC) -c -x c pump.txt -o p.o && ar rc libp.a p.o && $(CC) -o app -L. -lp a.c",
              a_c=CALLS, pump_txt=PUMP),
         "libp.a defines it", "after the objects"),
    case("libm too early",
         made("$(CC) -o app -Wl,--as-needed -lm a.c",
              a_c="double cbrt(double);\nint main(int n, char **v) { return cbrt(n); }\n"),
         "The link has -lm. Put it after"),
    case("a library elsewhere", {"a.c": HELLO, "out/libp.a": ""}, "out/libp.a", "-L", ldflags=["-lp"]),
    case("a library with no link", {"a.c": HELLO, "libp.so.2": ""}, "link to libp.so.2", ldflags=["-lp"]),
    case("lib said twice", {"a.c": HELLO}, "try -lm", ldflags=["-llibm"]),
    case("a pointer for a library",
         made("$(CC) -o app a.c libp.so", a_c=CALLS, libp_so="version https://git-lfs.github.com/spec/v1\n"),
         "libp.so is a Git LFS pointer"),
    case("a header elsewhere", {"a.c": '#include "io/p.h"\n', "inc/io/p.h": ""}, "one in inc: add", "-I"),
    case("a header's capitals", {"a.c": '#include "pump.h"\n', "Pump.h": ""}, "has Pump.h"),
    case("a header of no known place", {"a.c": "#include <pump/pump.h>\n"}, "Check its name"),
    case("QNX's header", {"a.c": "#include <screen/screen.h>\n"}, "<screen/screen.h>", ON_QNX),
    case("QNX's library", {"a.c": HELLO}, "-lscreen", ON_QNX, ldflags=["-lscreen"]),
    case("QNX's function", {"a.c": CALLS.replace("pump", "pci_device_find")}, "pci_device_find", ON_QNX),
    case("EOK without its header", {"a.c": "int main(void) { return EOK; }\n"}, "Include <errno.h>"),
    case("strict C", {"a.c": "#include <math.h>\ndouble turn = M_PI;\n"},
         "-D_DEFAULT_SOURCE", "-std=gnu11", cflags=["-std=c11"]),
    case("a GNU name", {"a.c": "#include <fcntl.h>\nint flags = O_DIRECT;\n"}, "-D_GNU_SOURCE"),
    case("spaces for a tab", {"Makefile": "all:\n    true\n"}, "with a tab"),
    # No rule has evidence for these.
    case("another make's syntax", {"Makefile": ".include <bsd.prog.mk>\n"}, "Correct the first error"),
    case("a forgotten header", {"a.c": "int clock_id = CLOCK_MONOTONIC;\n"}, "Correct the first error"),
    case("an own d_type", {"a.c": "struct s { int n; } v;\nint f(void) { return v.d_type; }\n"},
         "Correct the first error"),
]
# fmt: on


@pytest.mark.parametrize(("files", "arguments", "said"), ON_LINUX)
async def test_what_gcc_and_ld_really_print(failure, files, arguments, said):
    need("g++")
    hint = (await failure(files, **arguments))["error"]["hint"]
    assert all(part in hint for part in said), hint


async def test_a_library_of_another_architecture(failure, workspace):
    write(workspace, {"arm/pump.c": PUMP})
    argv = [need("aarch64-linux-gnu-gcc"), "-shared", "pump.c", "-o", "libp.so"]
    subprocess.run(argv, cwd=workspace / "arm", check=True)
    for ldflags in (["-Larm", "-lp"], ["arm/libp.so"]):
        assert "another architecture" in (await failure({"a.c": CALLS}, ldflags=ldflags))["error"]["hint"]


async def test_a_strict_standard_is_blamed_for_posix_names_only(qnx_hints):
    *hidden, misspelt = await qnx_hints(STRICT_CXX, "-std=c++17")
    assert len(hidden) == 4 and misspelt is None
    assert all(
        hint.startswith("A strict") and "-D_QNX_SOURCE, or use -std=gnu++17" in hint for hint in hidden
    )
    assert (await qnx_hints(STRICT_CXX))[0].startswith("Include its header. If")
    assert await qnx_hints("q++ -std=gnu++17 -c src/spool.cpp\n" + STRICT_CXX) == [None] * 5


async def test_std_filesystem_on_qnx_7(qnx_hints):
    (hint,) = await qnx_hints(FILESYSTEM)
    assert "7.1" in hint and "-lc++fs" in hint


async def test_two_cxx_libraries(qnx_hints):
    first, second = await qnx_hints(TWO_RUNTIMES)
    assert first == second and "_gpp" in first and "_cxx" in first
    assert first.startswith("vendor/libradar.a was built for libstdc++, and the program for libc++.")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("src/trace.c:6:10: fatal error: execinfo.h: No such file or directory", "QNX has no such header"),
        ("a.c:1:10: fatal error: netpacket/packet.h: No such file or directory", "QNX has no such header"),
        ("a.c:4:9: error: 'struct dirent' has no member named 'd_type'", "stat()"),
        ("a.cpp:4:9: error: 'cpu_set_t' was not declared in this scope", "ThreadCtl"),
        ("a.c:(.text+0x5): undefined reference to `prctl'", "has no prctl()"),
        ("a.c:(.text+0x5): undefined reference to `inotify_init'", "-lfsnotify"),
        ("a.c:(.text+0x5): undefined reference to `regcomp'", "-lregex"),
        ("a.c:(.text+0x5): undefined reference to `inet_checksum'", "Add the source file"),
        ("a.c:(.text+0x5): undefined reference to `__errno_location'", "compiled for Linux"),
        (f"{LD}: libv.so: undefined reference to `memcpy@GLIBC_2.14'", "built for Linux"),
        (f"{LD}: cannot find -lrt", "leave out -lrt"),
    ],
)
async def test_other_reports_from_qnx(qnx_hints, line, said):
    assert said in (await qnx_hints(line + "\n"))[0]


def test_no_name_that_qnxs_libc_exports_is_called_missing_or_sent_to_a_library():
    names = recorded("abi/libc-8.0-names.txt").read_text().split()
    elsewhere = "|".join(QNX.symbol_libraries)
    assert [name for name in names if QNX.advise("name", name) or re.fullmatch(elsewhere, name)] == []


def test_no_name_that_glibc_exports_is_called_qnxs():
    libc = subprocess.check_output([need("gcc"), "-print-file-name=libc.so.6"], text=True).strip()
    names = read_symbols(Path(libc))[0]
    assert len(names) > 1000 and [name for name in names if LINUX.advise("name", name)] == []


async def test_a_template_errors_message_leads_with_the_users_line(failure):
    source = "#include <algorithm>\nstruct S {} v[2];\nint main() { std::sort(v, v + 2); }\n"
    result = await failure(made("$(CXX) -o app a.cpp", a_cpp=source))
    assert result["error"]["message"].startswith("The build failed: a.cpp:3 uses a template that fails at /")


async def test_the_message_quotes_the_line_with_the_error_and_not_the_last(failure):
    script = "echo 'gen: cannot read pins.csv'; echo Tidying; echo a; echo b; echo c; exit 3\n"
    result = await failure(made("@sh gen.sh", gen_sh=script))
    assert result["error"]["message"].endswith("gen: cannot read pins.csv")


async def test_a_command_that_was_missed_harmlessly_is_not_the_cause(failure):
    result = await failure(made("-@absent-tool\n\t$(CC) -o app a.c", a_c="int main(void) { return x; }\n"))
    assert "a.c:1:25: error: 'x' undeclared" in result["error"]["message"]
