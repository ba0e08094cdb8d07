"""Boots an image once, with no network, to run one program and read its exit status from the console."""

import asyncio
import contextlib
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import BoundedOutput, end_command, start_command
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory, remove_tree, sha256_of
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.model.target_results import BootTimings, ThrowawayBoot
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.images import BuildLog, ImageKind, OneProgram, find_symptom, plain_text
from qnx_workbench.targets.long_output import both_ends
from qnx_workbench.targets.machines import qemu

MAX_PROGRAM_BYTES = 256 * 1024 * 1024
MAX_CONSOLE_BYTES = 8 * 1024 * 1024
KEPT_BYTES = 32 * 1024
QUIT_TIMEOUT_S = 5
ABANDONED_AFTER_S = 24 * 3600


async def boot_once(
    host: Host,
    kind: ImageKind,
    source: Path,
    *,
    arch: Arch,
    template: Path | None,
    sha256: str | None,
    timeout_s: float,
) -> ThrowawayBoot:
    emulator = qemu.find_tool(host, qemu.EMULATORS[arch])
    nonce = secrets.token_hex(16)
    folder = host.locations.state / "throwaway" / nonce
    program = OneProgram(path=folder / "program", arch=arch, marker=f"QNX_RUN_{nonce}", template=template)
    boot = _Boot(host, kind, program, folder / "image")
    try:
        try:
            with boot.timing("preparation"):
                await asyncio.to_thread(boot.take_program, source, sha256)
                await kind.prepare_once(host, boot.image, program)
            with boot.timing("build"):
                report_progress("Building the image")
                await kind.build_once(host, boot.image, program, boot.log)
            with boot.timing("guest"):
                await boot.run(emulator, timeout_s)
        except OSError as error:
            hint = "Check that it can be read, and that the disk has room."
            raise WorkbenchError(
                "copy_failed", f"Cannot make the image: {error.strerror or error}.", hint
            ) from error
        finally:
            with boot.timing("cleanup"):
                await asyncio.to_thread(_clean_up, folder)
    except WorkbenchError as error:
        error.partial = boot.result()
        raise
    return boot.result()


def _clean_up(folder: Path) -> None:
    """Also what a killed workbench left."""
    for path in folder.parent.glob("*"):
        with contextlib.suppress(OSError):
            if path == folder or time.time() - path.stat().st_mtime > ABANDONED_AFTER_S:
                remove_tree(path)


class _Boot:
    def __init__(self, host: Host, kind: ImageKind, program: OneProgram, image: Path) -> None:
        self.image = image
        self.log = BuildLog()
        self._host = host
        self._kind = kind
        self._program = program
        self._sha256 = ""
        self._console = bytearray()
        self._qemu_errors = BoundedOutput(KEPT_BYTES)
        self._qemu_status: int | None = None
        self._spent_ms: dict[str, int] = {}
        self._begin = re.compile(program.marker.encode() + rb"_BEGIN\r*\n")
        self._exit = re.compile(rb"(?:\r*\n)?" + program.marker.encode() + rb"_EXIT=(\d{1,3})\r*\n")

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._spent_ms[stage] = round((time.monotonic() - began) * 1000)

    def take_program(self, source: Path, sha256: str | None) -> None:
        if source.stat().st_size > MAX_PROGRAM_BYTES:
            raise WorkbenchError("file_too_large", f"{source} is over 256 MiB.", "Strip it.")
        make_private_directory(self.image)
        shutil.copyfile(source, self._program.path)
        self._sha256 = sha256_of(self._program.path)
        if sha256 not in (None, self._sha256):
            raise WorkbenchError("deploy_failed", f"{source} has changed since it was named.", "Try again.")

    async def run(self, emulator: str, timeout_s: float) -> None:
        hardware = self._kind.hardware(self.image, self._program.arch)
        # Always emulated: one boot is too short a time to find out whether KVM works on this host.
        board = (await qemu.choose_processors(self._host, self._program.arch, hardware))[0].board
        processor = qemu.Processor(board, "tcg", hardware.emulated_cpu)
        arguments = qemu.machine_arguments(hardware, processor, ram="1G", cpus=2, ssh_port=None)
        # `timeout` ends QEMU even if the workbench is killed.
        guard = ["timeout", f"--kill-after={QUIT_TIMEOUT_S}", f"{timeout_s + QUIT_TIMEOUT_S:g}"]
        argv = [*guard, emulator, *arguments, "-no-reboot", "-serial", "stdio"]
        report_progress("Booting")
        process = await start_command(argv, cwd=self.image, env=self._host.environment)
        assert process.stdout and process.stderr
        draining = asyncio.create_task(self._qemu_errors.drain(process.stderr))
        try:
            try:
                await within(self._read_to_exit(process.stdout), timeout_s)
            except TimeoutError:
                raise self._failure("timeout", f"in {timeout_s:g} s", "Raise timeout_s.") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()
                with contextlib.suppress(TimeoutError):
                    await within(process.stdout.read(), QUIT_TIMEOUT_S)
                    self._qemu_status = await within(process.wait(), QUIT_TIMEOUT_S)
        finally:
            await end_command(process)
            draining.cancel()

    async def _read_to_exit(self, console: asyncio.StreamReader) -> None:
        while chunk := await console.read(65536):
            self._console += chunk
            if self._exit.search(self._console, max(0, len(self._console) - len(chunk) - 100)):
                return self._check_markers()
            if len(self._console) > MAX_CONSOLE_BYTES:
                raise self._failure("file_too_large", "within 8 MiB of console output", "Print less.")
        said = self._qemu_errors.data.decode(errors="replace").strip()[-300:]
        raise self._failure("target_down", f"before QEMU ended. {said}".rstrip(". "), "Read the console.")

    def _check_markers(self) -> None:
        if self._console.count(self._program.marker.encode()) != 2 or not self._begin.search(self._console):
            message = "The console's markers are damaged or repeated, so the exit status cannot be trusted."
            self._exit = re.compile(rb"(?!)")
            raise WorkbenchError("remote_failed", message, "Read the console.")

    def _failure(self, code: ErrorCode, when: str, hint: str) -> WorkbenchError:
        if self._begin.search(self._console):
            return WorkbenchError(code, f"The program did not end {when}.", hint)
        message = f"The guest did not reach the program {when}."
        # With no network, complaints about the network are expected.
        crashes = [symptom for symptom in self._kind.symptoms if symptom.blames_cpu]
        if found := find_symptom(plain_text(bytes(self._console[-KEPT_BYTES:])), crashes):
            message += f" {found[0].cause}: the console says `{found[1]}`."
        return WorkbenchError(code, message, hint)

    def result(self) -> ThrowawayBoot:
        console = bytes(self._console)
        begin, end = self._begin.search(console), self._exit.search(console)
        output = console[begin.end() : end.start() if end else None] if begin else b""
        steps = [result for _, result in self.log.steps]
        stages = ("preparation", "build", "guest", "cleanup")
        spent = {f"{stage}_ms": self._spent_ms.get(stage, 0) for stage in stages}
        return ThrowawayBoot(
            exit_code=int(end[1]) if end else None,
            output=plain_text(both_ends(output, KEPT_BYTES)),
            output_truncated=len(output) > KEPT_BYTES,
            console=plain_text(console[-KEPT_BYTES:]),
            console_truncated=len(console) > KEPT_BYTES,
            console_bytes_observed=len(console),
            stdout=plain_text(b"".join(step.stdout for step in steps)[-KEPT_BYTES:]),
            stderr=plain_text(
                b"".join([*(step.stderr for step in steps), self._qemu_errors.data])[-KEPT_BYTES:]
            ),
            build_exit_code=steps[-1].exit_code if steps else None,
            qemu_exit_code=self._qemu_status,
            program_sha256=self._sha256,
            timings=BootTimings(**spent, total_ms=sum(spent.values())),
        )
