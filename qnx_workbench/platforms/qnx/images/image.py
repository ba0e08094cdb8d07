"""QNX images, built by the SDP's mkqnximage."""

import asyncio
import contextlib
import ipaddress
import os
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.elf.binaries import describe_dynamic, is_loadable
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.platforms import images
from qnx_workbench.platforms.images import BuildLog, BuiltImage, ImageRequest, OneProgram
from qnx_workbench.platforms.qnx.images import directory as layout
from qnx_workbench.platforms.qnx.images import hardware as machine
from qnx_workbench.platforms.qnx.releases import is_release_7, release_by_libc
from qnx_workbench.platforms.qnx.sdp import Sdp, WrongRelease, require_sdp

BUILD_TIMEOUT_S = 900
GETIP_TIMEOUT_S = 20
MAX_LOG_BYTES = 1024 * 1024
MAX_TEMPLATE_BYTES = 1024**3

# mkqnximage writes these values into a file that it later sources, so none may hold shell syntax.
OPTIONS = {
    "--hostname": images.HOSTNAME_PATTERN,
    **dict.fromkeys(("--data-size", "--sys-size", "--boot-size"), "[0-9]{1,6}"),
    **dict.fromkeys(("--data-inodes", "--sys-inodes"), "[0-9]{1,8}"),
    **dict.fromkeys(("--aslr", "--secure-procfs", "--python", "--perl", "--valgrind"), "yes|no"),
    "--secpol": "no|develop|open|secure",
    "--tz": "[A-Za-z0-9_+/-]{1,64}",
    "--time-servers": "[A-Za-z0-9.:-]{1,200}",
}
_PLAIN_PATH = re.compile(r"[\w@%+=:,./-]+")
_BOOT_FILES = "ifs_files.custom"
_LAST_COMMANDS = "post_start.custom"
# The stock command line plus -n, so that two crashes of one program leave two cores.
_NUMBER_THE_CORES = "slay dumper\ndumper -U 30:30 -d /data/var/dumper -M 1000 -D cores -n"
# The dumper of QNX 7 has neither -M nor -D.
_NUMBER_THE_CORES_ON_7 = "slay dumper\ndumper -U 30:30 -d /data/var/dumper -n"
# /data holds /tmp and the cores, and has about 64 MiB unless told otherwise.
_DATA_SIZE = "--data-size=512"
_PROGRAM_NAME = "workbench-program"

_BUILD_HINTS = (
    (
        r"startup-qemu-virt' not available",
        "Install com.qnx.qnx800.target.qemuvirt and com.qnx.qnx800.target.driver.virtio.devb "
        "with the QNX Software Center.",
    ),
    (r"Host file '.*' not available", "Install the package that has that file with the QNX Software Center."),
    (r"(?i)licen[sc]e", "Activate the SDP's licence, and check that ~/.qnx is writable."),
    (r"--force", "Keep other files out of the image's directory."),
    (r"No space left", "Free some disk space."),
)


class QnxImages:
    """Builds and describes QNX images for QEMU."""

    symptoms: tuple[images.Symptom, ...] = machine.SYMPTOMS
    booted_pattern = machine.BOOTED_PATTERN
    booting_pattern: str | None = machine.BOOTING_PATTERN
    hardware = staticmethod(machine.describe_hardware)

    async def check(self, host: Host, request: ImageRequest) -> None:
        images.check_options(request.options, OPTIONS)
        await _find_mkqnximage(host)

    async def build(
        self, host: Host, directory: Path, request: ImageRequest, public_key: Path, log: BuildLog
    ) -> BuiltImage:
        sdp, _ = await _find_mkqnximage(host)
        _require_plain(public_key, "QNX_MCP_SSH_KEY or QNX_MCP_TARGETS_DIR")
        (directory / layout.SNIPPETS).mkdir(parents=True)
        # Under a security policy, dumper must be started with a type of its own: leave it alone there.
        if all(option == "--secpol=no" for option in request.options if option.startswith("--secpol=")):
            restart = _NUMBER_THE_CORES_ON_7 if is_release_7(sdp.release) else _NUMBER_THE_CORES
            _add_snippet(directory, _LAST_COMMANDS, restart)
        # Some SDPs ship OpenSSH 10 with a template that leaves out this helper, and then ssh never works.
        adds_sshd_auth = (sdp.target_dir / request.arch / "usr/libexec/sshd-auth").exists()
        if adds_sshd_auth:
            _add_snippet(directory, _BOOT_FILES, machine.SSHD_AUTH_ENTRY)
        room = () if any(option.startswith("--data-size=") for option in request.options) else (_DATA_SIZE,)
        arguments = [
            "--type=qemu", f"--arch={request.arch}", f"--ssh-ident={public_key}", "--sshd-pregen=yes",
            "--noprompt", f"--ram={request.ram}", f"--cpu={request.cpus}", *request.options, *room, "--build",
        ]  # fmt: skip
        try:
            notes = await _build(host, directory, arguments, log)
        except WorkbenchError as error:
            # A template that has the helper already may refuse a second entry for it.
            if not adds_sshd_auth or "sshd-auth" not in error.message:
                raise
            (directory / layout.SNIPPETS / _BOOT_FILES).write_text("")
            notes = await _build(host, directory, [*arguments, "--clean"], log)
        if not (host_keys := layout.read_host_keys(directory)):
            hint = "Install ssh-keygen (openssh-client), with which mkqnximage makes them."
            raise WorkbenchError("host_key_missing", "mkqnximage made no host keys to pin.", hint)
        mac = layout.read_settings(directory).mac
        return BuiltImage(host_keys=host_keys, mac=mac, release=sdp.release, notes=notes)

    async def prepare_once(self, host: Host, directory: Path, program: OneProgram) -> None:
        await _find_mkqnximage(host, await asyncio.to_thread(_release_of, program))
        _require_plain(program.path, "QNX_MCP_STATE_DIR")
        if program.template:
            if (arch := layout.read_settings(program.template).arch) != program.arch:
                message = f"The template is for {arch}, and the program is for {program.arch}."
                hint = "Use a template of the program's architecture."
                raise WorkbenchError("arch_mismatch", message, hint)
            await asyncio.to_thread(_copy_template, program.template, directory)
        _add_snippet(directory, _BOOT_FILES, f"[perms=555] {_PROGRAM_NAME}={program.path}")
        _add_snippet(directory, _LAST_COMMANDS, program.script(f"/proc/boot/{_PROGRAM_NAME}"))

    async def build_once(self, host: Host, directory: Path, program: OneProgram, log: BuildLog) -> None:
        fresh = ["--type=qemu", f"--arch={program.arch}", "--ssh-ident=none"]
        arguments = [*([] if program.template else fresh), "--noprompt", "--build"]
        await _build(host, directory, arguments, log, await asyncio.to_thread(_release_of, program))

    def clock_commands(self, now: float) -> tuple[tuple[str, ...], ...]:
        # First toybox's date, then QNX's own, which would slew the clock without -S0.
        moment = time.gmtime(now)
        return (
            ("date", "-u", time.strftime("%m%d%H%M%Y.%S", moment)),
            ("date", "-u", "-S0", time.strftime("%Y%m%d%H%M.%S", moment)),
        )


def _release_of(program: OneProgram) -> str | None:
    return release_by_libc(describe_dynamic(program.path).needed) if is_loadable(program.path) else None


async def ask_for_address(host: Host, directory: Path, release: str | None = None) -> str | None:
    """Returns the address of a bridged guest, which `mkqnximage --getip` finds by ARP and prints last."""
    sdp, mkqnximage = await _find_mkqnximage(host, release)
    argv = [mkqnximage, "--getip"]
    result = await run_command(argv, timeout_s=GETIP_TIMEOUT_S, cwd=directory, env=sdp.environment)
    with contextlib.suppress(IndexError, ValueError):
        return str(ipaddress.IPv4Address(result.text.split()[-1]))
    return None


def explain_failed_build(result: CommandResult) -> WorkbenchError:
    if result.timed_out:
        message = f"mkqnximage did not finish in {BUILD_TIMEOUT_S} s."
        return WorkbenchError("timeout", message, "Check the licence server, and the load on this host.")
    output = (result.stdout + result.stderr).decode(errors="replace")
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    hints = (hint for pattern, hint in _BUILD_HINTS if re.search(pattern, output))
    message = f"mkqnximage exited with {result.exit_code}: {' / '.join(lines[-3:])[-500:]}"
    hint = next(hints, "Read its log, and correct the option or the SDP's installation.")
    return WorkbenchError("mkqnximage_failed", message, hint)


async def _find_mkqnximage(host: Host, release: str | None = None) -> tuple[Sdp, str]:
    try:
        sdp = await require_sdp(host, release)
    except WrongRelease:
        raise
    except WorkbenchError as error:
        hint = f"{error.hint} Nor does a Linux guest: create one with os=linux."
        raise WorkbenchError(error.code, error.message, hint) from error
    if not (tool := sdp.tool("mkqnximage")):
        hint = "Install the mkqnximage package with the QNX Software Center."
        raise WorkbenchError("tool_missing", "The SDP has no mkqnximage.", hint)
    return sdp, str(tool)


async def _build(
    host: Host, directory: Path, arguments: Sequence[str], log: BuildLog, release: str | None = None
) -> tuple[str, ...]:
    """Runs mkqnximage and returns notes. On a busy host it may make no disk, which a clean build cures."""
    sdp, mkqnximage = await _find_mkqnximage(host, release)
    notes: tuple[str, ...] = ()
    for argv in ([mkqnximage, *arguments], list(dict.fromkeys([mkqnximage, *arguments, "--clean"]))):
        result = await run_command(
            argv,
            timeout_s=BUILD_TIMEOUT_S,
            cwd=directory,
            env=sdp.environment,
            max_output=MAX_LOG_BYTES,
            on_output=_report_last_line,
        )
        log.steps.append((argv, result))
        if not result.ok:
            raise explain_failed_build(result)
        missing = [name for name in (layout.BOOT_IMAGE, layout.RAW_DISK) if not (directory / name).is_file()]
        if not missing:
            return notes
        notes = (f"mkqnximage reported success but left no {missing[0]}, so the image was built again.",)
    message = f"mkqnximage twice reported success but left no {missing[0]}."
    hint = "Check the free space, and let other builds end first."
    raise WorkbenchError("mkqnximage_failed", message, hint)


def _report_last_line(chunk: bytes) -> None:
    if lines := chunk.decode(errors="replace").strip().splitlines():
        report_progress(f"mkqnximage: {lines[-1][:200]}")


def _add_snippet(directory: Path, name: str, text: str) -> None:
    path = directory / layout.SNIPPETS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}\n")


def _require_plain(path: Path, variable: str) -> None:
    if not _PLAIN_PATH.fullmatch(str(path)):
        message = f"mkqnximage's scripts cannot be trusted with the spaces or symbols in {path}."
        raise WorkbenchError("config_error", message, f"Set {variable} to a plainer path.")


def _copy_template(template: Path, directory: Path) -> None:
    """Copies all but output/. A link could make the snippets land in the template, so none is allowed."""
    size = 0
    for parent, folders, files in os.walk(template):
        if parent == str(template) and "output" in folders:
            folders.remove("output")
        for path in (Path(parent, name) for name in (*folders, *files)):
            copy = directory / path.relative_to(template)
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                raise invalid_argument("template", f"{path} is a link or a special file", "Put a copy there.")
            if (size := size + path.stat().st_size) > MAX_TEMPLATE_BYTES:
                hint = "Move large files out."
                raise invalid_argument("template", "holds over 1 GiB besides output/", hint)
            if path.is_dir():
                copy.mkdir()
            else:
                shutil.copyfile(path, copy)
                copy.chmod(path.stat().st_mode & 0o777 | 0o600)
