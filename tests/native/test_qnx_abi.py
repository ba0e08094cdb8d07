"""Holds the stand-ins for QNX's headers, and all C for QNX, to the names and layouts of real programs."""

import re
import shutil

import pytest

from tests.support import qnx_abi
from tests.support.needs import PROJECT
from tests.support.qnx_abi import (
    HEADERS,
    RELEASES,
    Headers,
    compile_for,
    linux_habits,
    missing_from_libc,
    qnx_sources,
)

# A folder with a main.c is one program, with its subfolders.
PROGRAMS = [path.parent for path in qnx_sources() if path.name == "main.c"]
LIBSLOG2 = {"slog2_register", "slog2c", "slog2f"}
# The relay alone is linked with -lsocket.
LIBSOCKET = {"socket", "socketpair", "connect", "htons", "htonl"}


def folder_of(source):
    folder = next((program for program in PROGRAMS if source.is_relative_to(program)), source.parent)
    return str(folder.relative_to(PROJECT / "native"))


FOLDERS = sorted(set(map(folder_of, qnx_sources())))


def sources_in(folder):
    return [source for source in qnx_sources() if folder_of(source) == folder]


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    """`objects(release, folder)` compiles that folder of native/, once, and gives the objects' folder."""
    made = {}

    def compile_once(release, folder):
        if (release, folder) not in made:
            output = tmp_path_factory.mktemp("objects")
            complaints = compile_for(release, sources_in(folder), output)
            assert not complaints, complaints
            made[release, folder] = output
        return made[release, folder]

    return compile_once


def inventions(headers):
    known = qnx_abi.unconfirmed()
    return {name: why for name, why in headers.departures().items() if name not in known}


@pytest.mark.parametrize("release", RELEASES)
def test_the_stand_ins_declare_only_what_qnx_has(release, tmp_path):
    advice = "Correct the stand-in. Only what no table could show goes in tests/standins/qnx/unconfirmed.txt."
    assert inventions(Headers(release, tmp_path)) == {}, advice


def test_nothing_that_a_table_could_show_is_called_unconfirmed(tmp_path):
    departures = {release: Headers(release, tmp_path).departures() for release in RELEASES}
    listed = qnx_abi.unconfirmed()
    assert listed - {name for each in departures.values() for name in each} == set(), "no longer declared"
    for release, found in departures.items():
        real = {name.split()[-1] for other in RELEASES for name in qnx_abi.layouts(other)}
        assert {name for name in listed & found.keys() if name.split(".")[0] in real} == set(), release
        assert not [name for name in listed if "libc" in found.get(name, "")]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("table", ["connect", "io"])
def test_the_stand_in_handler_tables_have_every_slot(release, table, tmp_path):
    members = Headers(release, tmp_path).members(f"struct _resmgr_{table}_funcs")
    assert members == ["nfuncs", *qnx_abi.slots(release, table)]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("folder", FOLDERS)
def test_the_c_compiles_without_a_warning_against_the_stand_in_headers(objects, release, folder):
    assert any(objects(release, folder).glob("*.o"))


@pytest.mark.parametrize("folder", FOLDERS)
def test_built_on_the_stand_in_headers_the_c_calls_only_what_libc_exports(objects, folder):
    if folder == "relay":
        assert missing_from_libc(objects("8.0", folder), objects("8.0", "runner")) <= LIBSLOG2 | LIBSOCKET
    else:
        assert missing_from_libc(objects("8.0", folder)) <= LIBSLOG2


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_c_takes_only_posix_from_the_headers_of_linux(folder, tmp_path):
    assert linux_habits(sources_in(folder), tmp_path) == "", (
        "Use POSIX, or add it to BEYOND_POSIX with a source."
    )


@pytest.mark.parametrize(
    "habit",
    [
        "O_PATH",
        "DT_DIR",
        "(struct dirent){0}.d_type",
        "(struct tm){0}.tm_gmtoff",
        "CLOCK_BOOTTIME",
        "!strchrnul(0, 0)",
    ],
)
def test_a_habit_of_linux_is_caught(tmp_path, habit):
    includes = "".join(f"#include <{each}.h>\n" for each in ("dirent", "fcntl", "string", "time"))
    (tmp_path / "a.c").write_text(f"#define _GNU_SOURCE\n{includes}long f(void) {{ return {habit}; }}\n")
    assert compile_for("8.0", ["a.c"], tmp_path, "-Wno-nonnull") == ""
    assert re.findall(r"\w{4,}", habit)[-1] in linux_habits([tmp_path / "a.c"], tmp_path)


@pytest.mark.parametrize(
    ("release", "file", "real", "invented", "named"),
    [
        (
            "8.0",
            "iomsg.h",
            "struct _pulse io_pulse_t",
            "struct { struct _pulse pulse; } io_pulse_t",
            "io_pulse_t.pulse",
        ),
        ("8.0", "iofunc.h", "long status;", "long status, priority;", "_resmgr_context.priority"),
        ("8.0", "iofunc.h", "long status;", "int status;", "_resmgr_context.status (type)"),
        ("8.0", "iofunc.h", "(sync, io_sync_t)", "(sync, io_msg_t)", "_resmgr_io_funcs.sync (type)"),
        ("8.0", "iomsg.h", "start, len;", "len, start;", "_io_space.len (offset)"),
        (
            "8.0",
            "iomsg.h",
            "_IO_XTYPE_OFFSET = 5",
            "_IO_XTYPE_OFFSET = 4",
            "_io_msg_xtypes._IO_XTYPE_OFFSET (value)",
        ),
        ("8.0", "dispatch.h", "{ _FTYPE_ANY", "{ _FTYPE_ANY, _FTYPE_DEVICE", "_file_type._FTYPE_DEVICE"),
        ("8.0", "neutrino.h", "int MsgError(", "int MsgRefuse(", "MsgRefuse"),
        ("8.0", "neutrino.h", "_NTO_CHF_PRIVATE", "_NTO_CHF_SECRET", "_NTO_CHF_SECRET"),
        ("8.0", "procfs.h", "start_time;", "start_time, age;", "procfs_info.age"),
        ("7.1", "neutrino.h", "void *sival_ptr;", "long sival_long;", "_pulse.value.sival_long"),
        ("7.1", "neutrino.h", "typedef struct iovec", "typedef int rcvid_t; typedef struct iovec", "rcvid_t"),
    ],
)
def test_an_invention_in_a_stand_in_is_caught(tmp_path, release, file, real, invented, named):
    headers = shutil.copytree(HEADERS, tmp_path / "include")
    header = headers / "sys" / file
    header.write_text(header.read_text().replace(real, invented))
    assert named in inventions(Headers(release, tmp_path, headers))


@pytest.mark.parametrize(
    ("release", "expression", "named"),
    [
        ("8.0", "message->pulse.code", "pulse"),
        ("7.1", "message->value.sival_long", "sival_long"),
        ("7.1", "sizeof(rcvid_t) + message->code", "rcvid_t"),
        ("7.1", "message->code + (procfs_info){0}.crit_proc", "crit_proc"),
    ],
)
def test_an_invented_member_in_the_c_is_caught(tmp_path, release, expression, named):
    includes = "#include <sys/iomsg.h>\n#include <sys/procfs.h>\n"
    (tmp_path / "a.c").write_text(f"{includes}long f(io_pulse_t *message) {{ return {expression}; }}\n")
    complaints = compile_for(release, ["a.c"], tmp_path)
    assert any("error" in line and named in line for line in complaints.splitlines())


def test_an_invented_function_and_one_of_glibc_are_caught(tmp_path):
    (tmp_path / "a.c").write_text(
        "#define _GNU_SOURCE\n#include <unistd.h>\n"
        "int MsgRefuse(int);\nint f(void) { return MsgRefuse(dup(dup3(0, 1, 0))); }\n"
    )
    assert compile_for("8.0", ["a.c"], tmp_path) == ""
    assert missing_from_libc(tmp_path) == {"MsgRefuse", "dup3"}
