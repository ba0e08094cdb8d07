"""Compares the stand-ins for QNX's headers, and the C built on them, with tables read from real programs.

`layouts.tsv` has the types in the debug information of programs that were built with SDP 8.0 and 7.1.
`libc-8.0-names.txt` has what 8.0's libc exports.
"""

import csv
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tests.support.needs import PROJECT, need, recorded

STANDINS = PROJECT / "tests/standins"
HEADERS = STANDINS / "qnx/include"
MESSAGE_PROGRAMS = (PROJECT / "native/selftest/conformance", PROJECT / "native/examples/messages")
RELEASES = {"8.0": 800, "7.1": 710}
# No recorded program of the release used these, so the other release's rows stand for them.
FROM_THE_OTHER_RELEASE = {
    "8.0": ("thread_pool_attr_t", "struct _thread_pool_attr"),
    "7.1": ("struct _resmgr_attr", "enum _io_msg_xtypes"),
}
KINDS = {"DW_TAG_structure_type": "struct", "DW_TAG_union_type": "union", "DW_TAG_enumeration_type": "enum"}
# What the C may use beyond POSIX. Rust's libc crate declares each for QNX.
BEYOND_POSIX = """#include <sys/types.h>
int setgroups(int, const gid_t *);
int usleep(unsigned);
#define MAP_ANON 0
"""
# Linux's own names, which glibc declares even to a program that asks for POSIX alone.
LINUX_ONLY = re.compile(
    r"\b(?:d_type|d_off|f_type|c_line|si_(?:fd|timerid|overrun|addr_lsb|syscall)|SIGSTKFLT|SOCK_NONBLOCK"
    r"|CLOCK_(?:BOOTTIME|TAI|\w+_(?:RAW|COARSE|ALARM))|ENOMEDIUM|EREMOTEIO|EUCLEAN|ENOKEY|RLIMIT_RTPRIO)\b"
)
# What glibc's headers make of errno, and of the scanf and strtol families.
GLIBC_SPELLINGS = re.compile(r"^__isoc\d\d_|^__errno_location$|^_GLOBAL_OFFSET_TABLE_$")


def flags_for(release, headers=HEADERS):
    if headers.parent.name == "neutrino":
        return [f"-isystem{headers}"]
    folders = (STANDINS / "sdp/include", STANDINS / "sdp/mending", headers, PROJECT / "native/slog2")
    macros = (f"-D__QNX__={RELEASES[release]}", "-D__QNXNTO__", "-U__linux__")
    return [*macros, *(f"-isystem{each}" for each in folders)]


def qnx_sources():
    """The C for QNX that the stand-ins cover. Left out are Linux's replacements for what QNX has, and
    the programs that need all of its message passing, which are held to the headers of native/neutrino."""
    native = PROJECT / "native"
    left_out = (native / "slog2", native / "neutrino", *MESSAGE_PROGRAMS)
    found = (each for each in native.rglob("*.c") if not each.stem.endswith("_linux"))
    return sorted(each for each in found if not any(map(each.is_relative_to, left_out)))


def unconfirmed():
    """The names that the stand-ins declare on other evidence than the tables'."""
    return set(re.sub(r"#.*", "", (STANDINS / "qnx/unconfirmed.txt").read_text()).split())


def libc_names():
    return set(recorded("abi/libc-8.0-names.txt").read_text().split())


def layouts(release):
    """For each type, its rows by member. The row "-" is the type itself."""
    types = defaultdict(dict)
    with recorded("abi/layouts.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            if row["version"] == release or row["type"] in FROM_THE_OTHER_RELEASE[release]:
                types[row["type"]][row["member"]] = row
    return dict(types)


def slots(release, table):
    return [name for name in layouts(release)[f"struct _resmgr_{table}_funcs"] if name not in ("-", "nfuncs")]


def _name(entry):
    return entry.attributes["DW_AT_name"].value.decode() if "DW_AT_name" in entry.attributes else ""


def _type_of(entry):
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _spell(entry):
    """A type as the table writes it."""
    if entry is None:
        return "void"
    inner = _type_of(entry)
    match entry.tag:
        case "DW_TAG_pointer_type" if inner and inner.tag == "DW_TAG_subroutine_type":
            parameters = ", ".join(_spell(_type_of(each)) for each in inner.iter_children())
            return f"{_spell(_type_of(inner))} (*)({parameters})"
        case "DW_TAG_pointer_type":
            return f"{_spell(inner)} *"
        case "DW_TAG_const_type":
            return f"const {_spell(inner)}"
        case "DW_TAG_array_type":
            return f"{_spell(inner)}[{next(entry.iter_children()).attributes['DW_AT_upper_bound'].value + 1}]"
    return re.sub(r"_msg_info$", "_msg_info64", f"{KINDS.get(entry.tag, '')} {_name(entry)}".strip())


class Headers:
    """What the stand-in headers declare for one release, as the compiler sees it."""

    def __init__(self, release, folder, headers=HEADERS):
        self.release = release
        files = sorted(headers.rglob("*.h"), key=lambda each: each.name != "iofunc.h")
        files = [each for each in files if "bits" not in each.parts]  # Only the C library includes those.
        (folder / "all.c").write_text("".join(f"#include <{each.relative_to(headers)}>\n" for each in files))
        debugging = ["-gdwarf-4", "-fno-eliminate-unused-debug-types", "-aux-info", "functions"]
        gcc = [need("gcc"), *flags_for(release, headers), *debugging, "-c", "all.c"]
        subprocess.run(gcc, cwd=folder, check=True)
        declared = rf"^/\* {re.escape(str(headers))}/.*?\*/.*?(\w+) \((?!\*)"
        self.functions = set(re.findall(declared, (folder / "functions").read_text(), re.MULTILINE))
        text = "".join(each.read_text() for each in files)
        self.macros = set(re.findall(r"^#\s*define\s+(?!STANDIN_)(\w+)", text, re.MULTILINE))
        with (folder / "all.o").open("rb") as file:
            dwarf = ELFFile(file).get_dwarf_info()
        unit = next(dwarf.iter_CUs())
        lines = dwarf.line_program_for_CU(unit)
        folders = [Path(each.decode()) for each in (b".", *lines["include_directory"])]
        is_ours = [False, *(folders[each.dir_index].is_relative_to(headers) for each in lines["file_entry"])]
        self.types = [
            each
            for each in unit.get_top_DIE().iter_children()
            if "DW_AT_decl_file" in each.attributes and is_ours[each.attributes["DW_AT_decl_file"].value]
        ]

    def members(self, spelled):
        return [
            _name(each) for found in self.types if _spell(found) == spelled for each in found.iter_children()
        ]

    def departures(self):
        """Each thing declared that QNX does not have in that form, as far as the tables show, by name."""
        real = layouts(self.release)
        found = dict.fromkeys(self.macros, "the tables hold no macros")
        found |= dict.fromkeys(self.functions - libc_names(), "libc does not export it")
        for entry in self.types:
            if entry.tag == "DW_TAG_enumeration_type":
                found |= _compare_enumerators(entry, real)
            elif entry.tag == "DW_TAG_typedef":
                found |= _compare_typedef(entry, real)
            elif _name(entry):
                found |= _compare_members(entry, _spell(entry).split()[-1], _spell(entry), real)
        return found


def _resolve(spelled, real):
    """Replaces each typedef by what QNX defines it as."""

    def final(word):
        name = re.sub(r"^(u?int\d+)_t$", lambda found: f"_{found[1].capitalize()}t", word[0])
        meaning = real[name]["-"]["member_type"] if name in real else name
        return name if meaning in KINDS.values() else meaning

    return re.sub(r"\w+", final, spelled)


def _compare_enumerators(entry, real):
    rows = real.get(_spell(entry), {})
    for each in entry.iter_children():
        name = f"{_name(entry)}.{_name(each)}".lstrip(".")
        if _name(each) not in rows:
            yield name, "no such enumerator"
        elif int(rows[_name(each)]["offset"]) != each.attributes["DW_AT_const_value"].value:
            yield f"{name} (value)", f"is {rows[_name(each)]['offset']}"


def _compare_typedef(entry, real):
    name, meaning = _name(entry), _type_of(entry)
    if name not in real:
        yield name, "no such type"
    elif _resolve(_spell(meaning), real) != (expected := real[name]["-"]["member_type"]):
        yield f"{name} (type)", f"is {expected}"
    if meaning.tag in KINDS and not _name(meaning):
        yield from _compare_members(meaning, name, _resolve(name, real), real)


def _compare_members(entry, path, real_name, real):
    """Offsets count only in messages. The other structures hold Linux's types, and fewer members."""
    rows = real.get(real_name, {})
    is_message = re.match(r"struct _io_|struct _pulse|io_", real_name)
    for member in entry.iter_children():
        name, kind = f"{path}.{_name(member)}", _type_of(member)
        row = rows.get(_name(member))
        offset = member.attributes.get("DW_AT_data_member_location")
        if row is None:
            yield name, "no such member"
        elif is_message and (offset.value if offset else 0) != int(row["offset"]):
            yield f"{name} (offset)", f"is at {row['offset']}"
        if kind.tag in KINDS and not _name(kind):
            yield from _compare_members(kind, name, _resolve(row["member_type"], real) if row else "", real)
        elif row and _resolve(_spell(kind), real) != _resolve(row["member_type"], real):
            yield f"{name} (type)", f"is {row['member_type']}"


def compile_for(release, sources, folder, *flags, headers=HEADERS):
    """Compiles sources of one folder into `folder`. Returns the compiler's complaints."""
    # Without these, gcc would call functions that the source does not name, and hide some that it does.
    plain = ("-fno-builtin", "-fno-stack-protector", "-U_FORTIFY_SOURCE")
    gcc = [need("gcc"), *flags_for(release, headers), "-Wall", "-Wextra", "-Werror", *plain, *flags]
    folder.mkdir(exist_ok=True)
    return subprocess.run([*gcc, "-c", *sources], cwd=folder, capture_output=True, text=True).stderr


def linux_habits(sources, folder):
    """Complaints about all but POSIX that the sources take from Linux's headers, which stand-ins borrow."""
    # glibc reads the feature macros once, here, so a source's own _GNU_SOURCE comes too late.
    (folder / "posix.h").write_text(BEYOND_POSIX)
    posix = ("-std=c11", "-D_XOPEN_SOURCE=700", "-include", "posix.h", "-fsyntax-only")
    complaints = compile_for("8.0", sources, folder, *posix)
    headers = {each for source in sources for each in source.parent.glob("*.h") if "_linux" not in each.name}
    for path in [*sources, *headers]:
        complaints += "".join(f"{path}: {name}\n" for name in LINUX_ONLY.findall(path.read_text()))
    return complaints


def missing_from_libc(folder, *others):
    """The symbols that the objects in these folders need, and that neither they nor 8.0's libc have."""
    needed, defined = set(), set()
    for path in (path for each in (folder, *others) for path in each.glob("*.o")):
        with path.open("rb") as file:
            for symbol in ELFFile(file).get_section_by_name(".symtab").iter_symbols():
                if symbol["st_info"]["bind"] != "STB_LOCAL":
                    (needed if symbol["st_shndx"] == "SHN_UNDEF" else defined).add(symbol.name)
    assert needed, f"nothing was compiled in {folder}"
    return {GLIBC_SPELLINGS.sub("", each) for each in needed - defined} - {""} - libc_names()
