"""Asks the user's QNX compiler about its headers and its C library, for a selftest's report."""

import asyncio
import re
from pathlib import Path
from typing import get_args

from qnx_workbench.builds.native import source_files
from qnx_workbench.builds.sites.site import Site, Transcript
from qnx_workbench.elf.parsing import DamagedElf, ParsedElf, catching_damage
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx import sdp_questions
from qnx_workbench.targets.target import NativeProgram

MAX_ROUNDS = 16
_WRONG_LINE = re.compile(r"questions\.c:(\d+):\d+: (?:(?:fatal )?error:|note: in expansion of macro)")
_INCLUDING_LINE = re.compile(r"from \S*questions\.c:(\d+)")
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )(\w+)")


async def probe_headers(site: Site, folder: Path) -> str:
    """The values of macros and the layouts of types. A question that does not compile is taken out."""
    sources = [path.read_text() for path in _qnx_files(*get_args(NativeProgram), "selftest")]
    headers, macros = sdp_questions.find_headers(sources), sdp_questions.find_macros(sources)
    questions = sdp_questions.ask(sdp_questions.find_settings(sources), headers, macros)
    left = dict(questions)
    for _ in range(MAX_ROUNDS):
        await site.write(folder / "questions.c", "\n".join(left.values()) + "\n")
        status, said = await _compile(site, folder, "-w", "-S", "questions.c", "-o", "answers.s")
        if status == 0:
            answers = sdp_questions.read_answers(questions, await site.read(folder, "answers.s"))
            if not answers:
                raise _no_answer("its assembly has a form that is not known", "")
            return sdp_questions.tabulate({name: f"<{name}>" in left for name in headers}, macros, answers)
        by_line = dict(enumerate((key for key, text in left.items() for _ in text.split("\n")), 1))
        blamed = {by_line.get(int(line)) for line in _WRONG_LINE.findall(said)}
        # With no line of ours to blame, a header itself does not compile.
        wrong = blamed or {by_line.get(int(line)) for line in _INCLUDING_LINE.findall(said)[:1]}
        if not wrong & left.keys():
            break
        left = {key: text for key, text in left.items() if key not in wrong}
    raise _no_answer("the questions did not compile", said)


async def probe_libc(site: Site, folder: Path) -> str:
    """Which of the names that the workbench's programs import are found with no -l. `site` is the host."""
    imported, lines = set[str](), []
    for program in get_args(NativeProgram):
        files, used, defined = _qnx_files(program), set[str](), set[str]()
        for source in (path for path in files if path.suffix == ".c"):
            status, said = await _compile(site, folder, "-w", "-c", str(source), "-o", "part.o")
            if status != 0:
                lines.append(f"NOT ASKED: {program}/{source.name} did not compile: {_first_error(said)}")
                continue
            for name, is_defined in await asyncio.to_thread(_read_symbols, folder / "part.o"):
                (defined if is_defined else used).add(name)
        # What a file that did not compile would have defined is declared in one of our headers.
        declared = (re.findall(r"^\w.*", path.read_text(), re.M) for path in files if path.suffix == ".h")
        defined.update(re.findall(r"(\w+)[(\[;]", "\n".join(line for found in declared for line in found)))
        imported |= used - defined - {"_GLOBAL_OFFSET_TABLE_"}
    names = sorted(imported)
    uses = (f"void {name}(void); void (*use_{name})(void) = {name};\n" for name in names)
    await site.write(folder / "imports.c", "".join(uses) + "int main(void) { return 0; }\n")
    status, said = await _compile(site, folder, "-w", "-fno-builtin", "imports.c", "-o", "imports")
    missing = imported.intersection(_UNDEFINED.findall(said))
    if not names or (status != 0 and not missing):
        raise _no_answer("the names could not be linked", said if names else lines[0])
    lines += [f"{name} {'ABSENT' if name in missing else 'present'}" for name in names]
    return "\n".join(lines) + "\n"


def _qnx_files(*programs: str) -> list[Path]:
    return [path for program in programs for path in source_files(program, "qnx")]


async def _compile(site: Site, folder: Path, *arguments: str) -> tuple[int, str]:
    await site.make_folder(folder)
    transcript, toolchain = Transcript(), site.toolchain
    argv = [*toolchain.cc, *toolchain.conventions.native_flags, *arguments]
    return await site.run(argv, cwd=folder, env={}, transcript=transcript), transcript.text


def _read_symbols(path: Path) -> list[tuple[str, bool]]:
    """Returns each global name of an object file, and whether the file defines it."""
    try:
        with catching_damage(), path.open("rb") as file:
            found = (s for s in ParsedElf(file).symbols("SHT_SYMTAB") if s["st_info"]["bind"] == "STB_GLOBAL")
            return [(symbol.name, symbol["st_shndx"] != "SHN_UNDEF") for symbol in found]
    except DamagedElf as error:
        raise _no_answer("its object file cannot be read", str(error)) from error


def _first_error(said: str) -> str:
    """The message alone, since the lines around it may quote a header."""
    found = re.search(r"\berror: .*", said) or re.search(r"^\S.*", said, re.M)
    return found[0][:200] if found else "it said nothing"


def _no_answer(why: str, said: str) -> WorkbenchError:
    message = f"The compiler gave no answer: {why}" + (f": {_first_error(said)}" if said else ".")
    return WorkbenchError("build_failed", message, "Check that it builds a small C program.")
