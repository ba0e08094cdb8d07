"""Boots an image once, with no network, to run one program and read its exit status from the console."""

import asyncio
import contextlib
import re
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import BoundedOutput, end_command, start_command
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory, remove_tree, sha256_of
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.model.results.targets import BootTimings, ThrowawayBoot
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.images import BuildLog, ImageKind, OneProgram, find_symptom, plain_text
from qnx_workbench.targets.long_output import both_ends
from qnx_workbench.targets.machines import qemu

MAX_PROGRAM_BYTES = 256 * 1024 * 1024
MAX_CONSOLE_BYTES = 8 * 1024 * 1024
KEPT_BYTES = 32 * 1024
QUIT_TIMEOUT_S = 5
ABANDONED_AFTER_S = 24 * 3600


class Throwaway:
    """One boot of a guest that is built for one program, and deleted afterwards."""

    def __init__(self, host: Host, kind: ImageKind, arch: Arch, template: Path | None) -> None:
        nonce = secrets.token_hex(16)
        self._folder = folder = host.locations.state / "throwaway" / nonce
        program = OneProgram(path=folder / "program", arch=arch, marker=f"QNX_RUN_{nonce}", template=template)
        self._image = folder / "image"
        self._log = BuildLog()
        self._host = host
        self._kind = kind
        self._program = program
        self._sha256 = ""
        self._console = bytearray()
        self._qemu_errors = BoundedOutput(KEPT_BYTES)
        self._qemu_status: int | None = None
        self._spent_ms: Counter[str] = Counter()
        self._begin = re.compile(program.marker.encode() + rb"_BEGIN\r*\n")
        self._exit = re.compile(rb"(?:\r*\n)?" + program.marker.encode() + rb"_EXIT=(\d{1,3})\r*\n")

    async def run(self, source: Path, sha256: str | None, timeout_s: float) -> ThrowawayBoot:
        """Builds the image and boots it. An error's `partial` is the boot as far as it got."""
        emulator = qemu.find_tool(self._host, qemu.EMULATORS[self._program.arch])
        try:
            try:
                with self._timing("preparation"):
                    await asyncio.to_thread(self._take_program, source, sha256)
                    await self._kind.prepare_once(self._host, self._image, self._program)
                with self._timing("build"):
                    report_progress("Building the image")
                    await self._kind.build_once(self._host, self._image, self._program, self._log)
                with self._timing("guest"):
                    await self._boot(emulator, timeout_s)
            except OSError as error:
                message = f"Cannot make the image: {error.strerror or error}."
                hint = "Check that it can be read, and that the disk has room."
                raise WorkbenchError("copy_failed", message, hint) from error
            finally:
                with self._timing("cleanup"):
                    await asyncio.to_thread(self._clean_up)
        except WorkbenchError as error:
            error.partial = self._result()
            raise
        return self._result()

    def _clean_up(self) -> None:
        """Deletes this boot's folder, and those that a killed workbench left."""
        for path in self._folder.parent.glob("*"):
            with contextlib.suppress(OSError):
                if path == self._folder or time.time() - path.stat().st_mtime > ABANDONED_AFTER_S:
                    remove_tree(path)

    @contextlib.contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._spent_ms[stage] = round((time.monotonic() - began) * 1000)

    def _take_program(self, source: Path, sha256: str | None) -> None:
        if source.stat().st_size > MAX_PROGRAM_BYTES:
            raise WorkbenchError("file_too_large", f"{source} is over 256 MiB.", "Strip it.")
        make_private_directory(self._image)
        shutil.copyfile(source, self._program.path)
        self._sha256 = sha256_of(self._program.path)
        if sha256 not in (None, self._sha256):
            raise WorkbenchError("deploy_failed", f"{source} has changed since it was named.", "Try again.")

    async def _boot(self, emulator: str, timeout_s: float) -> None:
        hardware = self._kind.hardware(self._image, self._program.arch)
        # Always emulated: one boot is too short a time to find out whether KVM works on this host.
        board = (await qemu.choose_processors(self._host, self._program.arch, hardware))[0].board
        processor = qemu.Processor(board, "tcg", hardware.emulated_cpu)
        arguments = qemu.machine_arguments(hardware, processor, ram="1G", cpus=2, ssh_port=None)
        # `timeout` ends QEMU even if the workbench is killed.
        guard = ["timeout", f"--kill-after={QUIT_TIMEOUT_S}", f"{timeout_s + QUIT_TIMEOUT_S:g}"]
        argv = [*guard, emulator, *arguments, "-no-reboot", "-serial", "stdio"]
        report_progress("Booting")
        process = await start_command(argv, cwd=self._image, env=self._host.environment)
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

    def _result(self) -> ThrowawayBoot:
        console = bytes(self._console)
        begin, end = self._begin.search(console), self._exit.search(console)
        output = console[begin.end() : end.start() if end else None] if begin else b""
        steps = [result for _, result in self._log.steps]
        errors = b"".join([*(step.stderr for step in steps), self._qemu_errors.data])
        spent = self._spent_ms
        return ThrowawayBoot(
            exit_code=int(end[1]) if end else None,
            output=plain_text(both_ends(output, KEPT_BYTES)),
            output_truncated=len(output) > KEPT_BYTES,
            console=plain_text(console[-KEPT_BYTES:]),
            console_truncated=len(console) > KEPT_BYTES,
            console_bytes_observed=len(console),
            stdout=plain_text(b"".join(step.stdout for step in steps)[-KEPT_BYTES:]),
            stderr=plain_text(errors[-KEPT_BYTES:]),
            build_exit_code=steps[-1].exit_code if steps else None,
            qemu_exit_code=self._qemu_status,
            program_sha256=self._sha256,
            timings=BootTimings(
                preparation_ms=spent["preparation"],
                build_ms=spent["build"],
                guest_ms=spent["guest"],
                cleanup_ms=spent["cleanup"],
                total_ms=spent.total(),
            ),
        )
