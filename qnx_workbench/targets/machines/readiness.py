"""Waits for a guest to be ready, which means a login. QEMU answers on the port long before sshd does."""

import asyncio
import contextlib
import re
import shlex
import time

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.platforms.images import find_symptom
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.guests import MachineFolder, find_qemu
from qnx_workbench.targets.machines import qmp
from qnx_workbench.targets.machines.console import ConsoleLog
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.registry import Registry

# Failed logins count against us, so they are rare until the console says that start-up has finished.
EARLY_RETRY_S = 10.0
RETRY_S = 1.0
SILENT_KVM_S = 20.0
CONSOLE_IN_ERRORS = 2000
_POLL_S = 0.1
_KEY_HINT = "An image that admits root takes the key that it was built with: name it in QNX_MCP_SSH_KEY."


class BootFailure(WorkbenchError):
    blames_cpu = False
    """Another accelerator or CPU model may do better."""


def is_refusal(error: WorkbenchError) -> bool:
    """Says whether sshd answered, and took none of the keys."""
    return error.code == "ssh_failed" and error.problem.needs == "password"


class Readiness:
    """Waits for one boot, which begins at `since` on the console. For a booted guest that is None."""

    def __init__(
        self, registry: Registry, record: TargetRecord, console: ConsoleLog, *, since: int | None, kvm: bool
    ) -> None:
        self._registry = registry
        self._record = record
        self._kind = SYSTEMS[record.os].images
        self._console = console
        self._since = since
        self._kvm = kvm
        self._began = time.monotonic()
        self._booted = asyncio.Event()
        self._login_error: WorkbenchError | None = None

    async def wait(self, timeout_s: float) -> None:
        tasks = [asyncio.create_task(step) for step in (self._log_in(), self._watch())]
        try:
            done, _ = await asyncio.wait(tasks, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if not done:
            if self._login_error and is_refusal(self._login_error):
                raise self._refused(self._login_error)
            hint = (
                "Without KVM a boot can take minutes: raise boot_timeout_s. The console shows how far it got."
            )
            raise self._failure("timeout", f"accepted no login in {timeout_s:g} s", hint)
        next(task for task in tasks if task in done).result()

    async def _log_in(self) -> None:
        while True:
            if self._since is not None:
                with contextlib.suppress(TimeoutError):
                    await within(self._booted.wait(), EARLY_RETRY_S)
            try:
                await self._registry.disconnect(self._record.name)
                await self._registry.connect(self._record.name)
                return
            except WorkbenchError as error:
                # A key may be refused while the guest is still mounting its home directories.
                settled = self._booted.is_set() or self._since is None
                if error.code not in ("target_down", "timeout", "ssh_failed"):
                    raise
                if error.code == "ssh_failed" and settled and self._login_error:
                    raise self._refused(error) from error
                self._login_error = error
            await asyncio.sleep(RETRY_S)

    async def _watch(self) -> None:
        """Follows QEMU and its console, and raises once waiting is of no use."""
        folder = MachineFolder.of(self._record)
        reported, reported_at = "", 0.0
        while running := find_qemu(self._record):
            text = self._text()
            if (found := find_symptom(text, self._kind.symptoms)) and found[0].fatal:
                # The lines that follow often say more.
                await asyncio.sleep(_POLL_S * 5)
                raise self._failure("target_down", "did not boot", found[0].hint)
            if self._kind.booting_pattern and re.search(self._kind.booting_pattern, text, re.M):
                self._booted.clear()
            elif re.search(self._kind.booted_pattern, text, re.M):
                self._booted.set()
            if time.monotonic() - reported_at > 1:
                line, reported_at = text.strip().rpartition("\n")[2][:200], time.monotonic()
                if line != reported:
                    report_progress(f"console: {(reported := line)}")
                if running.ours and self._kvm:
                    await self._check_kvm(folder, silent=not text)
            await asyncio.sleep(_POLL_S)
        said = ConsoleLog(folder.qemu_log).tail(limit=500).strip()
        what = f"did not boot: QEMU ended. {said}".rstrip(". ")
        raise self._failure("target_down", what, "See the console, and start it again.")

    async def _check_kvm(self, folder: MachineFolder, *, silent: bool) -> None:
        """Raises if KVM has opened but runs no guest, as happens above all inside a virtual machine."""
        status = "running"
        with contextlib.suppress(WorkbenchError):
            status = (await qmp.execute(folder, "query-status"))["status"]
        silent = silent and self._since is not None and time.monotonic() - self._began > SILENT_KVM_S
        if silent or status == "internal-error":
            hint = "Use software emulation: set QNX_WORKBENCH_ACCEL=tcg."
            failure = self._failure("target_down", "does not run under KVM", hint)
            failure.blames_cpu = True
            raise failure

    def _refused(self, error: WorkbenchError) -> BootFailure:
        record = self._record
        message = f"booted, but {error.message.removesuffix('.')}"
        if not is_refusal(error):
            return self._failure("ssh_failed", message, error.hint)
        if record.os != "qnx":
            return self._failure("ssh_failed", message, _KEY_HINT)
        adopt = shlex.join(["qnx-workbench", "target", "adopt", record.name, record.directory or ""])
        if record.user == "root":
            hint = f"The SDP's ready-made image refuses root: run `{adopt} --user qnxuser`. {_KEY_HINT}"
        else:
            hint = f"`{adopt} --user {record.user}` asks for the password, and installs a key with it."
        # The console has nothing to add, and a symptom on it would displace the hint.
        return BootFailure("ssh_failed", f"{record.name} {message}.", hint, details=error.details)

    def _text(self) -> str:
        return "" if self._since is None else self._console.tail(self._since)

    def _failure(self, code: ErrorCode, what: str, hint: str) -> BootFailure:
        text = self._text()
        message = f"{self._record.name} {what}."
        details = {"console": (text or self._console.tail())[-CONSOLE_IN_ERRORS:]}
        if found := find_symptom(text, self._kind.symptoms):
            message, hint = f"{message} {found[0].cause}: the console says `{found[1]}`.", found[0].hint
        elif last_line := text.strip().rpartition("\n")[2]:
            message += f" The console's last line is `{last_line[:200]}`."
        if self._login_error:
            details["last_error"] = self._login_error.message
        failure = BootFailure(code, message, hint, details=details)
        failure.blames_cpu = bool(found and found[0].blames_cpu)
        return failure
