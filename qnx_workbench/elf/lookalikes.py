"""Says what a file is when it was taken for a program and is none."""

import re

START_BYTES = 4096
BUILD_IT = "Name the program that the build made, or pass its source as `source`."
_LINK_IT = "Link it into a program and name that, or pass the project as `source`."
_REBUILD_IT = "Pass its source as `source`, to build it for the target."
_NOT_TEXT = rb"\x00-\x08\x0e-\x1a"

# How the file begins, what it then is, and the next step. The first row that matches counts.
_KINDS = (
    (rb"\Z", "empty", "The build or the copy that wrote it was probably cut short. Make it again."),
    (
        rb"#!.*(libtool|\.libs/)",
        "a shell script, of the kind that libtool puts in a program's place",
        "Name the program that it starts. libtool keeps that in .libs/, with its libraries: copy them "
        "to a folder that is not hidden.",
    ),
    (
        rb"(\xef\xbb\xbf)?#![^\n]*\b(ba|da|k|mk|z|a|t?c)?sh\b",
        "a shell script",
        "Name the program that it starts, and pass what the script sets up in `args` and `env`.",
    ),
    (
        rb"(\xef\xbb\xbf)?#!",
        "a script",
        "Only compiled programs can be run. If the script starts one, name that program.",
    ),
    (rb"\x7fELF.{12}(\x01\x00|\x00\x01)", "an object file, which has not been linked", _LINK_IT),
    (
        rb"\x7fELF.{12}(\x04\x00|\x00\x04)",
        "a core file",
        "Name the program that crashed. `qnx-workbench open` reads a core.",
    ),
    (rb"!<(arch|thin)>\n(?!debian-binary)", "a static library", _LINK_IT),
    (rb"BC\xc0\xde", "LLVM bitcode", _LINK_IT),
    (rb"MZ.*PE\x00\x00", "a Windows program or DLL", _REBUILD_IT),
    (rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe\x00\x00\x00[\x01-\x09]", "a macOS binary", _REBUILD_IT),
    (rb"\x00asm", "a WebAssembly module", _REBUILD_IT),
    (
        rb"version https://git-lfs\.",
        "a Git LFS pointer, in place of the file itself",
        "Fetch the file with `git lfs pull`.",
    ),
    (
        rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ\x00|BZh\d|\x28\xb5\x2f\xfd|.{257}ustar|!<arch>\n|\xed\xab\xee\xdb",
        "an archive or a compressed file",
        "Unpack it, and name the program inside.",
    ),
    (
        rb"[^" + _NOT_TEXT + rb"]*(#[ \t]*include|\bmain[ \t]*\()",
        "source code",
        "Pass it as `source`, to build it first.",
    ),
    (rb"[^" + _NOT_TEXT + rb"]*\Z", "a text file", BUILD_IT),
)


def recognise(start: bytes) -> tuple[str, str] | None:
    """Returns what a file that begins with `start` is, and the next step; None for ELF or the unknown."""
    return next(((kind, hint) for pattern, kind, hint in _KINDS if re.match(pattern, start, re.DOTALL)), None)
