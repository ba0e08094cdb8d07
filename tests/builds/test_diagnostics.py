import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.builds.diagnostics import parse_diagnostics, without_json
from qnx_workbench.builds.hint_facts import Facts
from qnx_workbench.builds.hints import LICENCE_HINT, with_hint
from qnx_workbench.platforms.qnx.toolchain import CONVENTIONS
from tests.builds.projects import write
from tests.support.needs import need, recorded


def read_recorded(name):
    found = parse_diagnostics(recorded(f"qcc/{name}.txt").read_text())
    return [with_hint(each, Facts(CONVENTIONS, "qcc")) for each in found]


def test_recorded_errors_of_a_cmake_build():
    found = read_recorded("errors-cmake-libuv")
    assert [(d.file.rpartition("/")[2], d.line, d.column, d.severity, d.function) for d in found] == [
        ("posix-poll.c", 230, 12, "warning", "uv__io_poll"),
        ("qnx.c", 117, 19, "error", "uv_uptime"),
        ("qnx.c", 124, 57, "error", "uv_cpu_info"),
    ]
    assert (found[0].option, [note.line for note in found[0].notes]) == ("-Wmaybe-uninitialized", [148])


@pytest.mark.parametrize(
    ("name", "severity", "source", "hint"),
    [
        ("ld-cannot-find-library", "error", "linker", "leave out -lpthreads"),
        ("ld-undefined-reference", "error", "linker", "Add -lsocket"),
        ("licence-error", "error", "toolchain", LICENCE_HINT),
        ("warning-implicit-declaration", "warning", "gcc-text", "Include its header"),
    ],
)
def test_recorded_failures_get_their_hint(name, severity, source, hint):
    (found,) = read_recorded(name)
    assert (found.severity, found.source) == (severity, source) and hint in found.hint


@pytest.mark.parametrize("name", ["targets-sdp8-spaces", "targets-sdp8-tabs"])
def test_recorded_variants_are_no_diagnostics_and_have_those_that_we_ask_for(name):
    assert read_recorded(name) == []
    listed = {word.partition(",")[2] for word in recorded(f"qcc/{name}.txt").read_text().split()}
    assert listed >= {f"gcc_nto{arch}{cxx}" for arch in ("x86_64", "aarch64le") for cxx in ("", "_cxx")}


def test_gccs_json_and_text_agree(tmp_path):
    source = 'int f(int);\nint f(long x) { return y; }\nint g(void) { int u; return "s" + z; }\n#error no\n'
    write(tmp_path, {"a b.c": source})

    def read(*flags):
        argv = [need("gcc"), "-Wall", "-fsyntax-only", *flags, "a b.c"]
        said = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stderr
        found = parse_diagnostics(said, [tmp_path])
        return [
            (d.file, d.line, d.column, d.severity, d.message, d.option) for d in found if d.severity != "note"
        ]

    from_json = read("-fdiagnostics-format=json")
    assert len(from_json) >= 5 and from_json[0][0] == str(tmp_path / "a b.c")
    assert from_json == read() == read("-fdiagnostics-color=always")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.c:(.text+0x5): undefined reference to `x'\ncc: /q/ld caught signal 1", [("a.c", None, "error")]),
        ("/usr/bin/ld: a.c:7:(.text+0x9): undefined reference to `x'", [("a.c", 7, "error")]),
        ("ld: b.o:/p/b.c:1: multiple definition of `n'; a.o:/p/a.c:1: first here", [("/p/b.c", 1, "error")]),
        ("ld.lld: error: undefined symbol: x\n>>> referenced by a.c:3 (/p/a.c:3)", [("/p/a.c", 3, "error")]),
        ("ld: a.o: in function `main':\na.c:4: warning: `gets' is dangerous", [("a.c", 4, "warning")]),
        ("/usr/bin/ld: warning: a.o: missing .note.GNU-stack section", [(None, None, "warning")]),
        ("a.s:2: Error: no such instruction: `x'", [("a.s", 2, "error")]),
        ("cc1: fatal error: a.c: No such file or directory", [(None, None, "error")]),
        ("Lockfile (~/.qnx/license/licenses.lck) acquisition timed out\n" * 6, [(None, None, "error")]),
        ("cc -c license.c -o license.o\ncp LICENSE out/\n-- License: MIT", []),
        ('a.c:1:1: warning: w\n    1 | puts("b.c:2:2: error: quoted");', [("a.c", 1, "warning")]),
    ],
)  # fmt: skip
def test_other_tools_wordings(text, expected):
    assert [(each.file, each.line, each.severity) for each in parse_diagnostics(text)] == expected


FRAGMENTS = [
    *("a.c", ":", "1", " error: ", " note: ", "\n", "  ", "ld: ", "CMake Error", " at ", "\0", "licence "),
    *('[{"kind":', '"error"', ',"message":"m"', ',"locations":[{"caret":{"file":', "7", "}}]", "}]", "null"),
    *(">>> referenced by ", "undefined reference to ", "make: Entering directory '", "'", "no "),
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=30).map("".join))
def test_any_text_gives_only_bounded_diagnostics(tmp_path_factory, text):
    found = parse_diagnostics(without_json(text) + "\n" + text, [tmp_path_factory.getbasetemp()])
    assert all(len(each.message) <= 1000 for each in found)
