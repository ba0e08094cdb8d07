"""Decides whether a core and a binary belong together. Everything here blocks."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.debugger.symbols import ElfFile, identify
from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.elf.core_memory import CoreMemory, read_headers
from qnx_workbench.host.digests import digest_of, stamp_at
from qnx_workbench.model.crashes import Provenance
from qnx_workbench.model.errors import WorkbenchError

_RUN_AGAIN = "Run the program again, and read the new core."


def check_claims(kept: KeptCore, facts: CoreFacts) -> tuple[Provenance, ElfFile | None]:
    """Returns what ties the core to its run, and the binary that `kept` names. Raises `core_mismatch`."""
    core, program = Path(kept.core), facts.program
    evidence = []
    for path, digest in kept.digests:
        if not stamp_at(path) or digest_of(Path(path)) != digest:
            raise _mismatch(facts, f"The snapshot {path} is gone, or is not what was deployed.", _RUN_AGAIN)
    if kept.digests:
        evidence.append("The snapshot has the SHA-256 of what was deployed.")
    if kept.pid is not None:
        if kept.pid != facts.pid:
            raise _mismatch(facts, f"The core is of pid {facts.pid}, but the run was {kept.pid}.", _RUN_AGAIN)
        evidence.append(f"The core is of the run's pid, {kept.pid}.")
    if kept.executable and program:
        if not is_same_path(kept.executable, program.path):
            message = f"The core is of {program.path}, but the run started {kept.executable}."
            hint = "If it started that program with exec, call get_crash with core_path and its binary."
            raise _mismatch(facts, message, hint)
        evidence.append("The core names the path that was started.")
    check_libraries(facts, map(Path, kept.libraries))
    binary = None
    if named := kept.binary or kept.snapshot:
        name = kept.binary or kept.snapshot_of
        binary = check_binary(core, facts, Path(named), name, by_layout=kept.source == "remote_run")
    provenance = Provenance(
        source=kept.source,
        binary_sha256=None,
        binary_build_id=None,
        core_executable=program.path if program else None,
        core_pid=facts.pid,
        core_build_id=program.build_id if program else None,
        core_build_id_source=facts.build_id_source if program and program.build_id else None,
        core_exposed=kept.core_exposed,
        build_id_match=None,
        executable_match=True if kept.executable and program else None,
        pid_match=None if kept.pid is None else True,
        evidence=tuple(evidence),
        core_sha256=kept.core_sha256 or digest_of(core),
        core_size=core.stat().st_size,
        verified=False,
    )
    return provenance, binary


def with_binary(provenance: Provenance, binary: ElfFile | None) -> Provenance:
    """Adds the binary that was given or found. Only equal build IDs make a report verified."""
    if binary is None:
        remark = "No binary was found, so all that is shown comes from the core and its libraries."
        return replace(provenance, evidence=(*provenance.evidence, remark))
    matches = (
        binary.build_id == provenance.core_build_id if binary.build_id and provenance.core_build_id else None
    )
    remark = "The binary has the core's build ID." if matches else "No build ID ties the binary to the core."
    return replace(
        provenance,
        binary_sha256=digest_of(binary.path),
        binary_build_id=binary.build_id,
        build_id_match=matches,
        evidence=(*provenance.evidence, remark),
        verified=bool(matches),
    )


def is_same_path(started: str, recorded: str) -> bool:
    """Compares the last two parts, since a core may name the real path: QNX's /tmp is /data/var/tmp."""
    return started.split("/")[-2:] == recorded.split("/")[-2:]


def check_binary(core: Path, facts: CoreFacts, path: Path, name: object, by_layout: bool = False) -> ElfFile:
    """Returns the binary at `path` if it is the core's. With `by_layout`, it need not have a build ID."""
    binary = identify(path)
    if stamp_at(path) is None:
        raise WorkbenchError("file_not_found", f"There is no file {name}.", "Name the program that crashed.")
    recorded = facts.program and facts.program.build_id
    hint = "Give the very build that crashed, or leave `binary` out to have it found by its build ID."
    if binary is None or binary.headers.arch != facts.arch:
        raise _mismatch(facts, f"{name} is not a program for {facts.arch}, which the core is of.", hint)
    if binary.build_id and recorded:
        if binary.build_id != recorded:
            message = f"{name} has build ID {binary.build_id}, but {facts.program_name} had {recorded}."
            raise _mismatch(facts, message, hint)
    elif not by_layout:
        lacking = "The core records" if binary.build_id else f"{name} has"
        message = f"{lacking} no build ID, so nothing ties the core to the binary."
        raise _mismatch(facts, message, "Link with -Wl,--build-id, and run the program again.")
    elif not _has_same_layout(core, facts, binary):
        raise _mismatch(facts, f"{name} is laid out otherwise than the program in the core.", hint)
    return binary


def _has_same_layout(core: Path, facts: CoreFacts, binary: ElfFile) -> bool:
    with core.open("rb") as file:
        headers = read_headers(CoreMemory(file), facts.program.base) if facts.program else None
    return bool(facts.program) and (headers is None or headers.loads == binary.headers.loads)


def check_libraries(facts: CoreFacts, libraries: Iterable[Path]) -> None:
    """Raises `core_mismatch` if the program loaded another build of one of the deployed `libraries`."""
    deployed = {path.name: identify(path) for path in libraries}
    for loaded in facts.libraries:
        file = deployed.get(loaded.name)
        if file and file.build_id and loaded.build_id and file.build_id != loaded.build_id:
            message = (
                f"The program loaded {loaded.path} with build ID {loaded.build_id}, "
                f"not the one that was deployed, {file.build_id}."
            )
            raise _mismatch(facts, message, "Remove the other copy, or the rpath that leads to it.")


def _mismatch(facts: CoreFacts, message: str, hint: str) -> WorkbenchError:
    details = {
        "core_pid": facts.pid,
        "core_executable": facts.program and facts.program.path,
        "core_build_id": facts.program and facts.program.build_id,
    }
    return WorkbenchError("core_mismatch", message, hint, details=details)
