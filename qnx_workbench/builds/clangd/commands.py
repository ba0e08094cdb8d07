"""Turns the commands that a build ran into ones that clangd understands. It blocks."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from qnx_workbench.builds.project.files import CXX_SUFFIXES, SOURCE_SUFFIXES
from qnx_workbench.model.builds import CompileCommand
from qnx_workbench.platforms.toolchain import Toolchain, cpu_name

_DRIVER = re.compile(r"(\S*[/-])?(g?cc|qcc|QCC|[gcq]\+\+|clang(\+\+)?)(-[\d.]+)?")
_QCC = ("qcc", "q++", "QCC")
_ONLY_OF_QCC = re.compile(
    r"-(V.*|Y_\w+|lang-c(\+\+)?|nopipe|bootstrap|EL|N\d\w*|w\d|M|W[cp],-(M|auxbase|isysroot).*)"
)
_WITH_A_VALUE = ("-include", "-imacros", "-I", "-L", "-D", "-U", "-isystem", "-iquote", "-idirafter")
_LEFT_OUT_WITH_A_VALUE = ("-o", "-MF", "-MT", "-MQ", "-V", "-Y", "-N")
_LEFT_OUT = re.compile(r"-(c|MM?D|MP|l.+|Wl,.*)|[^-].*\.(o|a|so[.\d]*)")
# A shell would have put other words in its place.
_SUBSTITUTION = re.compile(r"`[^`]*`|\$\([^()]*\)")


def without_substitutions(commands: str) -> str:
    return _SUBSTITUTION.sub("", commands)


def entries_of(
    words: Sequence[str], folders: Iterable[Path], toolchain: Toolchain
) -> Iterator[CompileCommand]:
    """Yields an entry for each source that a command compiles, in the first of `folders` that has it."""
    before_flags = next((at for at, word in enumerate(words) if word.startswith("-")), len(words))
    start = next((at for at in reversed(range(before_flags)) if _DRIVER.fullmatch(words[at])), None)
    if start is None or not {"-E", "-MM"}.isdisjoint(words):
        return
    flags, sources, rest = [], [], iter(words[start + 1 :])
    for word in rest:
        if word in _LEFT_OUT_WITH_A_VALUE:
            next(rest, "")
        elif word in _WITH_A_VALUE:
            flags += [word, next(rest, "")]
        elif word.endswith(SOURCE_SUFFIXES) and not word.startswith("-"):
            sources.append(word)
        elif word == "-lang-c++" or not _LEFT_OUT.fullmatch(word):
            flags.append(word)
    for source in sources:
        if folder := next((folder for folder in folders if (folder / source).is_file()), None):
            command = [words[start], *flags]
            if os.path.basename(words[start]) in _QCC:
                is_cxx = (
                    source.endswith(CXX_SUFFIXES) or "-lang-c++" in flags or not words[start].endswith("qcc")
                )
                command = _without_qcc(flags, toolchain, is_cxx=is_cxx)
            file = os.path.normpath(folder / source)
            yield CompileCommand(
                directory=os.path.normpath(folder), file=file, arguments=[*command, "-c", file]
            )


def read_database(text: str, toolchain: Toolchain) -> list[CompileCommand]:
    """Returns the entries of a build system's own compile_commands.json, as far as it can be read."""
    entries: list[CompileCommand] = []
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        for entry in json.loads(text):
            words = entry.get("arguments") or _split(entry["command"])
            entries += entries_of(words, [Path(entry["directory"])], toolchain)
    return entries


def _split(command: str) -> list[str]:
    """shlex takes seconds over a large project, so it gets only the words that need it."""
    words = re.findall(r"""(?:[^\s"'\\]+|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+""", command)
    return [shlex.split(word)[0] if re.search(r"""["'\\]""", word) else word for word in words]


def _without_qcc(flags: list[str], toolchain: Toolchain, *, is_cxx: bool) -> list[str]:
    """Returns the command for a compiler that clangd knows, with what qcc would have implied."""
    kept = (flag for flag in flags if not _ONLY_OF_QCC.fullmatch(flag))
    flags = [part for flag in kept for part in (flag[4:].split(",") if flag.startswith("-Wc,") else [flag])]
    if toolchain.os != "qnx":
        return [((is_cxx and toolchain.cxx) or toolchain.cc)[0], *flags]
    version = "".join([*(toolchain.release or "8").split("."), "0", "0"][:3])
    macros = [f"__QNX__={version}", "__QNXNTO__", "__unix__", "__unix", "__ELF__", "__LITTLEENDIAN__"]
    macros += ["__X86_64__"] if toolchain.arch == "x86_64" else []
    command = ["clang++" if is_cxx else "clang", f"--target={cpu_name(toolchain.arch)}-unknown-elf"]
    command += [*(f"-D{macro}" for macro in macros), *flags]
    if root := toolchain.environment.get("QNX_TARGET"):
        command += ["-nostdlibinc", *["-isystem", f"{root}/usr/include/c++/v1"] * is_cxx]
        command += ["-idirafter", f"{root}/usr/include"]
    return command
