"""Gathers the raw output for a selftest's report, from compiler and target. A failure ends only its part."""

import asyncio
import re
import shlex
from collections.abc import Awaitable
from pathlib import Path
from typing import get_args

from qnx_workbench.builds.native import source_files
from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.builds.sites.site import Site, Transcript
from qnx_workbench.elf.parsing import DamagedElf, ParsedElf, catching_damage
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.checks import RawOutput, Where
from qnx_workbench.platforms.qnx import sdp_questions
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.target import NativeProgram
from qnx_workbench.workflows.checks.selftest_checks import SelftestContext

RAW_TIMEOUT_S = 30
RAW_BYTES = 64 * 1024
PROBE_TIMEOUT_S = 300
HEADERS = "(probe) macros and types"
LIBC = "(probe) libc's exports"
MAX_ROUNDS = 16
_WRONG_LINE = re.compile(r"questions\.c:(\d+):\d+: (?:(?:fatal )?error:|note: in expansion of macro)")
_INCLUDING_LINE = re.compile(r"from \S*questions\.c:(\d+)")
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )(\w+)")


async def survey_compiler(context: SelftestContext) -> list[RawOutput]:
    """Records what the compiler says of itself. Without one, the `build` check has explained why."""
    try:
        target, release = await context.compiling_target(), await context.release()
        site = await choose_site(context.scratch.host, context.os, context.arch, target, release)
    except WorkbenchError:
        return []
    outputs = [] if site.target_name else await _survey_host(context, site)
    if SYSTEMS[context.os].has_sdp:
        folder = context.workspace / "probes"
        where: Where = "target" if site.target_name else "host"
        outputs.append(await _record(where, HEADERS, _as_result(probe_headers(site, folder))))
        if not site.target_name:
            outputs.append(await _record(where, LIBC, _as_result(probe_libc(site, folder))))
        await site.remove(folder)
    return outputs


async def survey_target(context: SelftestContext) -> list[RawOutput]:
    """Records the target's own listings. Where sudo is on, what root may see otherwise is asked again."""
    try:
        target, folder = await context.target(), await context.remote_folder()
        await target.transport.run(["mkdir", "-p", folder])
    except WorkbenchError as error:
        return [RawOutput(where="target", command="mkdir", exit_code=None, stdout="", stderr=error.message)]
    outputs = []
    if target.system.root_survey and context.built:
        outputs.append(await _record("target", "(upload) the probes", _as_result(_upload_probes(context))))

    async def run(where: Where, command: str) -> RawOutput:
        transport = target.elevated if where == "sudo" and target.elevated else target.transport
        argv = ["sh", "-c", command, "sh", folder]
        running = transport.run(argv, timeout_s=RAW_TIMEOUT_S, max_output=RAW_BYTES)
        return await _record(where, command, running)

    outputs += [await run("target", command) for command in target.system.target_survey]
    if target.elevated:
        outputs += [await run("sudo", command) for command in target.system.root_survey]
    return outputs


async def _survey_host(context: SelftestContext, site: Site) -> list[RawOutput]:
    toolchain, outputs = site.toolchain, []
    for template in SYSTEMS[context.os].host_survey:
        command = template.replace("$CC", shlex.quote(toolchain.cc[0]))
        running = run_command(
            ["sh", "-c", command],
            timeout_s=RAW_TIMEOUT_S,
            cwd=context.workspace,
            env=toolchain.environment,
            max_output=RAW_BYTES,
        )
        outputs.append(await _record("host", command, running))
    return outputs


async def _upload_probes(context: SelftestContext) -> str:
    """Uploads the selftest's own program and the tutorial's driver."""
    assert context.built
    transport, folder = (await context.target()).transport, await context.remote_folder()
    await transport.put(Path(context.built.artifacts[0].path), f"{folder}/probe", mode=0o755)
    await transport.put(await context.build_example("sensor"), f"{folder}/sensor", mode=0o755)
    return ""


async def _as_result(probing: Awaitable[str]) -> CommandResult:
    return CommandResult(0, (await within(probing, PROBE_TIMEOUT_S)).encode(), b"", 0)


async def _record(where: Where, command: str, running: Awaitable[CommandResult]) -> RawOutput:
    report_progress(f"Recording {command}")
    try:
        result = await running
    except WorkbenchError as error:
        result = CommandResult(None, b"", error.message.encode(), 0)
    except TimeoutError:
        result = CommandResult(None, b"", b"It did not end in time.", 0)
    return RawOutput(
        where=where,
        command=command,
        exit_code=result.exit_code,
        stdout=result.stdout.decode(errors="backslashreplace"),
        stderr=result.stderr.decode(errors="backslashreplace"),
        truncated=result.truncated,
    )


async def probe_headers(site: Site, folder: Path) -> str:
    """Asks the QNX compiler for macros' values and types' layouts, dropping questions that do not compile."""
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
    """Lists which names that our native programs import link, with libsocket. `site` must be the host."""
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
    status, said = await _compile(
        site, folder, "-w", "-fno-builtin", "imports.c", "-lsocket", "-o", "imports"
    )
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
            found = (
                symbol
                for symbol in ParsedElf(file).symbols("SHT_SYMTAB")
                if symbol["st_info"]["bind"] == "STB_GLOBAL"
            )
            return [(symbol.name, symbol["st_shndx"] != "SHN_UNDEF") for symbol in found]
    except DamagedElf as error:
        raise _no_answer("its object file cannot be read", str(error)) from error


def _first_error(said: str) -> str:
    """Returns the first error's message alone, since the lines around it may quote a header."""
    found = re.search(r"\berror: .*", said) or re.search(r"^\S.*", said, re.M)
    return found[0][:200] if found else "it said nothing"


def _no_answer(why: str, said: str) -> WorkbenchError:
    message = f"The compiler gave no answer: {why}" + (f": {_first_error(said)}" if said else ".")
    return WorkbenchError("build_failed", message, "Check that it builds a small C program.")
