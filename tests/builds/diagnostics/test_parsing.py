from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.builds.diagnostics.hint_facts import HintFacts
from qnx_workbench.builds.diagnostics.hints import LICENCE_HINT, with_hint
from qnx_workbench.builds.diagnostics.parsing import parse_diagnostics
from qnx_workbench.platforms.qnx.toolchain import CONVENTIONS
from tests.support.needs import recorded


@pytest.fixture
def read_recorded(host, workspace):
    facts = HintFacts(conventions=CONVENTIONS, workspace=host.workspace, directory=workspace)

    def read(name):
        found = parse_diagnostics(recorded(f"qcc/{name}.txt").read_text())
        return [with_hint(diagnostic, facts) for diagnostic in found]

    return read


def test_recorded_errors_of_a_cmake_build(read_recorded):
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
def test_recorded_failures_get_their_hint(read_recorded, name, severity, source, hint):
    (found,) = read_recorded(name)
    assert (found.severity, found.source) == (severity, source) and hint in found.hint


@pytest.mark.parametrize("name", ["targets-sdp8-spaces", "targets-sdp8-tabs"])
def test_recorded_variants_are_no_diagnostics_and_have_those_that_we_ask_for(read_recorded, name):
    assert read_recorded(name) == []
    listed = {word.partition(",")[2] for word in recorded(f"qcc/{name}.txt").read_text().split()}
    assert listed >= {f"gcc_nto{arch}{cxx}" for arch in ("x86_64", "aarch64le") for cxx in ("", "_cxx")}


# What each compiler printed for `-Wall -fsyntax-only` on the sources there, when asked for fix-its.
OUTPUT = Path(__file__).with_name("compiler_output")
COMPILERS = [
    "gcc-12.2",
    "gcc-13.4",
    "gcc-14.4",
    "gcc-15.3",
    "gcc-16.2",
    "gcc-16.2-ascii",
    "gcc-16.2-utf8-colour",
]
COMPILERS += ["clang-14.0", "clang-23.1"]


def read_output(name):
    return parse_diagnostics((OUTPUT / f"{name}.txt").read_text(), [OUTPUT])


def errors_of(name, source):
    return {d.line: d for d in read_output(name) if d.severity == "error" and d.file == str(OUTPUT / source)}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_compilers_errors_come_with_their_fixits(compiler):
    errors = errors_of(compiler, "typos.c")
    assert sorted(errors) == [2, 6, 7]
    assert errors[2].column == 38 and "'y'" in errors[2].message.replace("\u2018", "'").replace("\u2019", "'")
    assert errors[2].function == ("count_items" if "gcc" in compiler else None)
    fixits = [
        (fixit.line, fixit.column, fixit.replace_with) for line in (6, 7) for fixit in errors[line].fixits
    ]
    assert fixits == [(6, errors[6].column, "colour"), (7, 18, ";")]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_compilers_candidates_are_notes_with_their_places(compiler):
    (error,) = errors_of(compiler, "calls.cpp").values()
    reasons = {note.line: note.message for note in error.notes if "argument" in note.message}
    assert (error.line, sorted(reasons)) == (7, [3, 4]) and "2 arguments" in reasons[4]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_compiler_leads_from_a_deep_template_to_the_line_that_uses_it(compiler):
    (error,) = errors_of(compiler, "ordering.h").values()
    assert (error.line, error.notes[-1].file, error.notes[-1].line) == (5, str(OUTPUT / "calls.cpp"), 8)


def test_a_fixit_is_unescaped_and_kept_only_for_the_diagnostics_own_file():
    text = r"""é.c:1:1: error: e
fix-it:"b.h":{1:1-1:1}:"x"
fix-it:"\303\251.c":{2:1-2:1}:"#include \"\303\251.h\"\n"
"""
    (error,) = parse_diagnostics(text)
    assert [(fixit.line, fixit.replace_with) for fixit in error.fixits] == [(2, '#include "é.h"\n')]


def test_a_makefiles_own_bullets_are_no_notes():
    (warning,) = parse_diagnostics("a.c:1:1: warning: w\ncc -c b.c\n  * building the manual\n")
    assert warning.notes is None


def test_the_headings_of_cmake_4():
    found = [(diagnostic.severity, diagnostic.line) for diagnostic in read_output("cmake-4.4")]
    assert found == [*(("warning", n) for n in (1, 3, 4, 5)), *(("error", n) for n in (1, 3, 4))]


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
    assert [
        (diagnostic.file, diagnostic.line, diagnostic.severity) for diagnostic in parse_diagnostics(text)
    ] == expected


FRAGMENTS = [
    *("a.c", ":", "1", " error: ", " note: ", "\n", "  ", "ld: ", "CMake Error", " at ", "\0", "licence "),
    *("a.c:1:1: error: e\n", "  * ", "  a.c:7:1:", 'fix-it:"a.c":{1:1-1:2}:"', "\\", "\\377", '"', "7"),
    *(">>> referenced by ", "undefined reference to ", "make: Entering directory '", "'", "no "),
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=30).map("".join))
def test_any_text_gives_only_bounded_diagnostics(tmp_path_factory, text):
    found = parse_diagnostics(text, [tmp_path_factory.getbasetemp()])
    assert all(len(diagnostic.message) <= 1000 for diagnostic in found)
