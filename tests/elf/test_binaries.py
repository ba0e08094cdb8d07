import gzip
import os
import random
import re
import struct
import subprocess
import sys
import zlib

import pytest
from elftools.elf.elffile import ELFFile

from qnx_workbench.elf.binaries import describe_binary, describe_dynamic, find_symbols
from qnx_workbench.elf.parsing import ParsedElf
from qnx_workbench.model.errors import WorkbenchError
from tests.support.needs import need


@pytest.fixture
def compile_with(tmp_path):
    def run(*flags):
        source = b"double cbrt(double); int main(int n, char **v) { return cbrt(n); }"
        subprocess.run([need("gcc"), "-xc", "-", "-o", tmp_path / "a", *flags], input=source, check=True)
        return tmp_path / "a"

    return run


def test_a_program_and_a_library(compile_with):
    path = compile_with("-g", "-lm", "-Wl,--build-id=0x0123abcd")
    program = describe_binary(path)
    assert (program.build_id, program.debug_info, program.qnx, program.is_program) == (
        "0123abcd",
        True,
        False,
        True,
    )
    assert describe_dynamic(path).needed == ("libm.so.6", "libc.so.6")
    library = describe_binary(compile_with("-shared", "-fPIC", "-Wl,--build-id=none"))
    assert (library.build_id, library.debug_info, library.qnx, library.is_program) == (
        None,
        False,
        None,
        False,
    )


def test_qnx_is_known_by_its_loader(compile_with):
    assert describe_binary(compile_with("-lm", "-Wl,--dynamic-linker=/usr/lib/ldqnx-64.so.2")).qnx


def test_what_is_no_binary_is_refused(compile_with, tmp_path):
    whole = compile_with("-lm").read_bytes()
    for content in (b"", b"#!/bin/sh\n", whole[:40], whole[:2000], compile_with("-c").read_bytes()):
        (tmp_path / "b").write_bytes(content)
        with pytest.raises(WorkbenchError) as raised:
            describe_binary(tmp_path / "b")
        assert raised.value.code == "not_a_qnx_binary"


def test_damaged_headers_are_read_or_refused(compile_with, tmp_path):
    whole, chance, refused = compile_with("-lm").read_bytes(), random.Random(1), 0
    for _ in range(100):
        damaged = bytearray(whole)
        for _ in range(8):
            damaged[chance.randrange(900)] = chance.randrange(256)
        (tmp_path / "b").write_bytes(damaged)
        try:
            describe_binary(tmp_path / "b")
        except WorkbenchError:
            refused += 1
    assert 0 < refused < 100


@pytest.mark.parametrize(
    "flags", [("-g", "-lm"), ("-shared", "-lm"), ("-static", "-lm"), ("-no-pie", "-s", "-lm")]
)
def test_the_tables_agree_with_readelf(compile_with, flags):
    path = compile_with(*flags)
    shown = subprocess.check_output([need("readelf"), "-WSd", path], text=True, env={"LC_ALL": "C"})
    with path.open("rb") as file:
        sections = ParsedElf(file).section_types
    assert list(sections) == re.findall(r"^ +\[ *\d+\] (\S*)", shown, re.M)
    assert sections[".bss"] == "SHT_NOBITS" != sections[".text"]
    assert describe_dynamic(path).needed == tuple(re.findall(r"\(NEEDED\).*\[(.*)\]", shown))


def test_symbols_are_found_where_nm_shows_them(compile_with):
    path = compile_with("-lm")
    shown = subprocess.check_output([need("nm"), "--defined-only", path], text=True)
    addresses = {name: {int(address, 16)} for address, _, name in map(str.split, shown.splitlines())}
    # The linker stores `_start` as the tail of a longer name. `ain` is a tail too, but no symbol.
    found = find_symbols(path, ["main", "_start", "ain", "cbrt"])
    assert found == {"main": addresses["main"], "_start": addresses["_start"]}


def test_paths_that_are_not_utf_8_are_kept(compile_with):
    folder = os.fsdecode(b"/opt/caf\xe9")
    path = compile_with("-lm", f"-Wl,--enable-new-dtags,-rpath,{folder},--dynamic-linker={folder}/ld.so")
    assert describe_dynamic(path).runpath == (folder,)
    assert describe_binary(path).interpreter == f"{folder}/ld.so"


def change_section(path, name, *, appended=b"", **fields):
    """Rewrites the header of a section. With `appended`, those bytes become its contents."""
    whole = bytearray(path.read_bytes())
    with path.open("rb") as file:
        elf = ELFFile(file)
        index, header = next((n, s.header) for n, s in enumerate(elf.iter_sections()) if s.name == name)
    header.update(({"sh_offset": len(whole), "sh_size": len(appended)} if appended else {}) | fields)
    at = elf["e_shoff"] + 64 * index
    whole[at : at + 64] = elf.structs.Elf_Shdr.build(header)
    path.write_bytes(whole + appended)


def test_a_wrong_link_between_sections_does_not_matter(compile_with):
    path = compile_with("-lm")
    change_section(path, ".dynsym", sh_link=1)
    assert describe_binary(path).is_program
    assert describe_dynamic(path).needed == ("libm.so.6", "libc.so.6")


def claim_endless_sections(path):
    whole = bytearray(path.read_bytes())
    struct.pack_into("<H", whole, 60, 0)
    struct.pack_into("<Q", whole, struct.unpack_from("<Q", whole, 40)[0] + 32, 2**24)
    path.write_bytes(whole)
    os.truncate(path, 2**31)


def claim_debug_information_of_zeros(path):
    change_section(path, ".debug_str", sh_type="SHT_NOBITS", sh_size=2**33)


def claim_huge_packed_debug_information(path):
    packed = struct.pack("<IIQQ", 1, 0, 2**33, 1) + zlib.compress(b"x")
    change_section(path, ".debug_str", appended=packed, sh_flags=0x800)


def give_every_symbol_a_long_name(path):
    change_section(path, ".dynsym", appended=bytes(24 * 10_000))
    change_section(path, ".dynstr", appended=b"x" * 2**20 + b"\0")


READ_IN_A_SMALL_PROCESS = """
import pathlib, resource, sys
from qnx_workbench.elf import binaries
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
getattr(binaries, sys.argv[1])(pathlib.Path(sys.argv[2]))
"""


@pytest.mark.parametrize(
    ("spoil", "function", "reason"),
    [
        (claim_endless_sections, "describe_binary", "one of its tables is malformed"),
        (claim_debug_information_of_zeros, "read_source_paths", "its tables are too large"),
        (claim_huge_packed_debug_information, "read_source_paths", "its tables are too large"),
        (give_every_symbol_a_long_name, "read_symbols", "its tables are too large"),
    ],
)
def test_huge_tables_are_refused_within_bounds(compile_with, spoil, function, reason):
    path = compile_with("-g", "-lm")
    spoil(path)
    argv = [sys.executable, "-c", READ_IN_A_SMALL_PROCESS, function, path]
    ran = subprocess.run(argv, capture_output=True, text=True)
    assert ran.stderr.endswith(f"cannot be read as ELF: {reason}.\n")


def test_a_big_endian_program_has_a_loader_but_no_architecture(tmp_path):
    loader = b"/lib/ld-linux-aarch64_be.so.1\0"
    header = struct.pack(">HHIQQQIHHHHHH", 2, 183, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
    segment = struct.pack(">II6Q", 3, 4, 120, 0, 0, len(loader), len(loader), 1)
    (tmp_path / "arm").write_bytes(b"\x7fELF\2\2\1".ljust(16, b"\0") + header + segment + loader)
    program = describe_binary(tmp_path / "arm")
    assert (program.arch, program.qnx, describe_dynamic(tmp_path / "arm").needed) == (None, False, ())


def test_a_program_with_no_section_table(compile_with):
    path = compile_with("-g", "-lm")
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + bytes(8) + whole[48:60] + bytes(4) + whole[64:])
    program = describe_binary(path)
    assert program.is_program and program.build_id and not program.debug_info
    assert describe_dynamic(path).needed == ("libm.so.6", "libc.so.6")


def test_a_32_bit_program_has_a_loader_but_no_architecture(tmp_path):
    loader = b"/usr/lib/ldqnx.so.2\0"
    header = struct.pack("<HHIIIIIHHHHHH", 2, 40, 1, 0, 52, 0, 0, 52, 32, 1, 40, 0, 0)
    segment = struct.pack("<8I", 3, 84, 0, 0, len(loader), len(loader), 4, 1)
    (tmp_path / "arm").write_bytes(b"\x7fELF\1\1\1".ljust(16, b"\0") + header + segment + loader)
    program = describe_binary(tmp_path / "arm")
    assert (program.arch, program.qnx, describe_dynamic(tmp_path / "arm").needed) == (None, True, ())


LIBTOOL_WRAPPER = b"""#! /bin/sh
# meter - a wrapper script for .libs/meter
here=$(dirname "$0")
LD_LIBRARY_PATH="$here/.libs" exec "$here/.libs/meter" "$@"
"""


@pytest.mark.parametrize(
    ("content", "kind", "step"),
    [
        (LIBTOOL_WRAPPER, "a shell script", ".libs/"),
        (b"#!/usr/bin/env bash\r\nexec ./meter\r\n", "a shell script", "the program that it starts"),
        (b"#!/usr/bin/python3\nprint('sh')\n", "is a script", "Only compiled programs"),
        (b"", "empty", "cut short"),
        (b"!<arch>\n/               0", "a static library", "Link it"),
        (b"!<arch>\ndebian-binary   0", "an archive", "Unpack"),
        (gzip.compress(b"\x7fELF"), "compressed", "Unpack"),
        (b"MZ\x90\0".ljust(128, b"\0") + b"PE\0\0\x64\x86", "Windows", "`source`"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\1", "macOS", "`source`"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS", "git lfs pull"),
        (b"/* meter */\n#include <stdio.h>\n", "source code", "`source`"),
        (b"MZ is not enough\n", "a text file", "Name the program"),
        (bytes(range(256)), "not an ELF", "Name the program"),
        (b"\x7fELF\2\1\1", "cannot be read as ELF", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_binary_is_called_what_it_is(tmp_path, content, kind, step):
    (tmp_path / "meter").write_bytes(content)
    with pytest.raises(WorkbenchError) as raised:
        describe_binary(tmp_path / "meter")
    assert raised.value.code == "not_a_qnx_binary"
    assert kind in raised.value.message and step in raised.value.hint


def test_an_object_file_is_called_that(compile_with):
    with pytest.raises(WorkbenchError, match="an object file"):
        describe_binary(compile_with("-c"))


def test_a_soname_and_both_kinds_of_run_path(compile_with):
    flags = ("-shared", "-lm", "-Wl,-soname,liba.so.1,-rpath,$ORIGIN/lib:/opt/a")
    new = describe_dynamic(compile_with(*flags, "-Wl,--enable-new-dtags"))
    old = describe_dynamic(compile_with(*flags, "-Wl,--disable-new-dtags"))
    assert (new.soname, new.rpath, new.runpath) == ("liba.so.1", (), ("$ORIGIN/lib", "/opt/a"))
    assert (old.rpath, old.runpath) == (new.runpath, ())
