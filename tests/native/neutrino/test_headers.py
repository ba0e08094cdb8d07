"""The library's headers: held to real programs' names and layouts, and usable however they are included."""

import re
import shutil
import subprocess

import pytest

from tests.support import qnx_abi
from tests.support.fixtures.neutrino import INCLUDES, NEUTRINO
from tests.support.needs import need
from tests.support.qnx_abi import MESSAGE_PROGRAMS, Headers, compile_for, missing_from_libc

pytestmark = pytest.mark.slow

HEADERS = NEUTRINO / "include"
PUBLIC = sorted(str(path.relative_to(HEADERS)) for path in HEADERS.rglob("*.h") if "bits" not in path.parts)
# QNX has these inline, or in libsecpol.
OUTSIDE_LIBC = r"ClockCycles|(in|out)(8|16|32)|secpol_\w+"
# No recorded program used these types. They rest on QNX's documentation.
UNRECORDED = {
    *("intrspin_t", "_itimer", "_xtype_offset", "_iofunc_notify", "iofunc_notify_t", "inheritance"),
    *("resmgr_attr_t", "_message_attr", "message_attr_t", "thread_pool_t", "secpol_file_t"),
    *("qtime_entry", "syspage_entry"),
}


def inventions(folder, headers=HEADERS):
    """Leaves out macros, which the tables do not hold, and the library's own names."""
    found = Headers("8.0", folder, headers)
    return {
        name: why
        for name, why in found.departures().items()
        if name not in found.macros
        and name.split(".")[0] not in UNRECORDED
        and not re.fullmatch(rf"neutrino_.*|{OUTSIDE_LIBC}", name)
    }


def test_they_declare_only_what_qnx_has_with_its_types_and_the_offsets_of_its_messages(tmp_path):
    assert inventions(tmp_path) == {}
    recorded = {name.split()[-1] for release in qnx_abi.RELEASES for name in qnx_abi.layouts(release)}
    assert UNRECORDED & recorded == set()


def test_an_invention_is_caught(tmp_path):
    headers = shutil.copytree(HEADERS, tmp_path / "neutrino/include")
    header = headers / "sys/iomsg.h"
    header.write_text(header.read_text().replace("start, len;", "len, start;").replace("ionotify", "ionote"))
    assert inventions(tmp_path, headers).keys() == {
        "_io_space.len (offset)",
        "_io_space.start (offset)",
        "ionote",
    }


def test_the_table_of_handlers_has_every_slot(tmp_path):
    members = Headers("8.0", tmp_path, HEADERS).members("struct _resmgr_io_funcs")
    assert members == ["nfuncs", *qnx_abi.slots("8.0", "io")]


@pytest.mark.parametrize("folder", MESSAGE_PROGRAMS, ids=lambda folder: folder.name)
def test_the_programs_for_both_systems_call_only_what_qnxs_libc_exports(folder, tmp_path):
    sources = sorted(folder.glob("*.c"))
    assert compile_for("8.0", sources, tmp_path, "-DNEUTRINO_LIBRARY", "-Wno-nonnull", headers=HEADERS) == ""
    assert missing_from_libc(tmp_path) == set()


def test_each_function_that_is_declared_is_defined_or_refused(neutrino, tmp_path):
    text = "".join((HEADERS / name).read_text() for name in PUBLIC)
    refused = set(re.findall(r"NEUTRINO_REFUSED\([^,]+, (\w+)", text))
    declared = Headers("8.0", tmp_path, HEADERS).functions - refused
    includes = "".join(f"#include <{name}>\n" for name in ("sys/iofunc.h", *PUBLIC))
    uses = f"void *all[] = {{{', '.join(declared)}}};\nint main(void) {{ return !all[0]; }}\n"
    (source := tmp_path / "all_functions.c").write_text(includes + uses)
    assert len(declared) > 200 and neutrino.build("all-functions", source).exists()


@pytest.mark.parametrize(
    "compiler",
    [
        ("gcc", "-xc", "-std=c99", "-pedantic", "-D_POSIX_C_SOURCE=199309L"),
        ("gcc", "-xc", "-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64", "-D_GNU_SOURCE"),
        ("g++", "-xc++", "-std=c++11"),
        ("musl-gcc", "-xc"),
    ],
    ids=" ".join,
)
def test_each_compiles_alone(compiler, tmp_path):
    for index, name in enumerate(PUBLIC):
        (tmp_path / f"{index}.c").write_text(f"#include <{name}>\nint f(void);\n")
    argv = [
        need(compiler[0]),
        *compiler[1:],
        *INCLUDES,
        "-Wall",
        "-Werror",
        "-fsyntax-only",
        *tmp_path.iterdir(),
    ]
    assert subprocess.run(argv, capture_output=True, text=True).stderr == ""
