"""The checks of a selftest. Each uses the code behind a tool, and holds its result to a known answer."""

import asyncio
import posixpath
import re
import secrets
import shlex
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from qnx_workbench.builds.sites.choose import host_can_build
from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.files import sha256_of
from qnx_workbench.host.locations import shipped
from qnx_workbench.model.builds import BuildRequest, BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.checks import Digest
from qnx_workbench.model.results.runs import RunResult
from qnx_workbench.model.targets import Arch, Os, suggest_sudo
from qnx_workbench.runs.keyboard import type_at
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.targets.listing import list_directory
from qnx_workbench.targets.target import NativeProgram, Target
from qnx_workbench.targets.transfers import get_file, put_file
from qnx_workbench.workflows.building import find_release
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.runs.preparing import PlannedRun

PROGRAM = "selftest-probe"
BUFFER_SET = "selftest"
DEADLINE_S = 2
RUN_TIMEOUT_S = 60
TYPING_S = 15
CONFORMANCE = shipped("native") / "selftest/conformance"
CONFORMANCE_TIMEOUT_S = 400
FILE_BYTES = 256 * 1024
_AWKWARD_ARGUMENTS = ("$(touch x)", 'it\'s "quoted"', "*", "two\nlines", "é\u2028", "")
_CORE_OUT_OF_REACH = ("core_not_found", "copy_failed")
NEEDS_ROOT = "A resource manager needs root on QNX. Add the target as root; sshd may need PermitRootLogin."
_HASHERS = (("sha256sum",), ("openssl", "dgst", "-sha256", "-r"))


class Wrong(Exception):
    """The target answered, but not as it must."""


class Skipped(Exception):
    """The check could not be made."""

    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.hint = hint


def expect(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise Wrong(f"{what} is {str(seen)[:300]!r}, not {wanted!r}.")


def require(holds: bool, problem: str, run: RunResult) -> None:
    if not holds:
        message = f"{problem}. {run.summary} {run.stderr.strip()[-200:]}".strip()
        raise WorkbenchError("remote_failed", message, "Send us the selftest's report.")


@dataclass
class SelftestContext:
    """One selftest's checks and what they have found. `scratch` is a whole workbench of its own to try."""

    scratch: Capabilities
    name: str | None
    os: Os
    arch: Arch
    nonce: str = field(default_factory=lambda: secrets.token_hex(6))
    compiler_commands: list[str] = field(default_factory=list)
    digests: list[Digest] = field(default_factory=list)
    built: BuildResult | None = None
    deployed: RunResult | None = None

    @property
    def workspace(self) -> Path:
        return self.scratch.host.workspace.root

    async def target(self) -> Target:
        assert self.name
        return await self.scratch.targets.connect(self.name)

    async def remote_folder(self) -> str:
        return f"{(await self.target()).scratch}/selftest-{self.nonce}"

    async def check_login(self) -> str:
        target = await self.target()
        self.os, self.arch = target.os, target.arch
        return f"uid {target.uid} on {(await target.platform.describe()).uname}"

    async def check_threads(self) -> str:
        sample = await (await self.target()).platform.sample()
        processes = {process.pid for process in sample.processes}
        if not processes & {thread.pid for thread in sample.threads}:
            raise Wrong("The listing has no process with a thread.")
        unseen = "".join(f" Unseen: {what}" for what in sample.unseen)
        return f"{len(sample.threads)} threads in {len(processes)} processes.{unseen}"

    async def check_logs(self) -> str:
        return f"{len((await (await self.target()).platform.read_log()).entries)} entries read"

    async def check_files(self) -> str:
        target, folder = await self.target(), await self.remote_folder()
        sent, back = self.workspace / "sent.bin", self.workspace / "back.bin"
        sent.write_bytes(secrets.token_bytes(FILE_BYTES))
        await put_file(target, sent, f"{folder}/file", root=target.scratch, mode="0640", overwrite=False)
        listing = await list_directory(target, folder, 10)
        listed = [(entry.name, entry.size, entry.mode) for entry in listing.entries]
        expect("The listing", listed, [("file", FILE_BYTES, "0640")])
        await get_file(target, f"{folder}/file", back, overwrite=False, max_bytes=FILE_BYTES)
        expect("The SHA-256 of the file that came back", sha256_of(back), sha256_of(sent))
        return f"{FILE_BYTES >> 10} KiB sent, listed and fetched unchanged"

    async def check_build(self) -> str:
        shutil.copyfile(shipped("native") / "selftest/probe.c", self.workspace / f"{PROGRAM}.c")
        self.built = await self.build(f"{PROGRAM}.c", ldflags=("-lslog2",))
        (artifact,) = self.built.artifacts
        expect("The program's architecture", artifact.arch, self.arch)
        expect("Its having debug information", artifact.debug_info, True)
        expect("Its being for QNX", bool(artifact.qnx), self.os == "qnx")
        if not artifact.build_id:
            raise Wrong("The program has no build ID, so no core could be tied to it.")
        return f"{self.built.system} built for {self.os} {self.arch}, with the build ID {artifact.build_id}"

    async def check_diagnostics(self) -> str:
        (self.workspace / "broken.c").write_text("int main(void)\n{\n    return undeclared;\n}\n")
        try:
            await self.build("broken.c")
        except WorkbenchError as error:
            if not isinstance(error.partial, BuildResult):
                raise
            errors = [found for found in error.partial.diagnostics if found.severity == "error"]
            places = [(Path(found.file or "").name, found.line) for found in errors]
            expect("The place of the error", places, [("broken.c", 3)])
            return "a compiler error was found at its line"
        raise Wrong("A source with an error was built.")

    async def check_run(self) -> str:
        run = self.deployed = await self._run("echo", *_AWKWARD_ARGUMENTS)
        expect("The outcome", (run.outcome, run.ending.exit_code), ("exited", 7))
        expect("Standard output", run.stdout, "".join(f"[{word}]" for word in _AWKWARD_ARGUMENTS))
        expect("Standard error", run.stderr, "to stderr")
        return "awkward arguments, both streams and the exit status arrived unchanged"

    async def check_hashes(self) -> str:
        assert self.built
        program, environment = Path(self.built.artifacts[0].path), self.scratch.host.environment
        ours = await asyncio.to_thread(sha256_of, program)
        await self._hash(str(program), ours, "host", partial(run_command, timeout_s=30, env=environment))
        if self.deployed:
            expect("The SHA-256 that the run reported", self.deployed.deployment.binary_sha256, ours)
            remote_path = self.deployed.deployment.remote_path
            await self._hash(remote_path, ours, "target", (await self.target()).transport.run)
        if unchecked := [digest.file for digest in self.digests if digest.checked_with is None]:
            raise Skipped(f"There is neither sha256sum nor openssl to check {unchecked[0]}.")
        checkers = " and ".join(str(digest.checked_with) for digest in self.digests)
        return f"{ours[:16]}… confirmed by {checkers}"

    async def check_slog2(self) -> str:
        message = f"selftest {self.nonce}"
        run = await self._run("log", message)
        expect("The exit status", run.ending.exit_code, 0)
        entries = (await (await self.target()).platform.read_log()).entries
        found = [(entry.pid, entry.severity_name) for entry in entries if entry.message == message]
        expect("The pid and severity of the program's entry", found, [(run.ending.pid, "warning")])
        return "the program's entry was found, with its pid and severity"

    async def check_deadline(self) -> str:
        run = await self._run("hang", timeout_s=DEADLINE_S)
        expect("The outcome", run.outcome, "timeout")
        expect("Its having named its child", run.stdout.isdecimal(), True)
        sample = await (await self.target()).platform.sample()
        alive = {thread.pid for thread in sample.threads if thread.state not in ("DEAD", "ZOMBIE")}
        expect("What is left running", sorted(alive & {run.ending.pid, int(run.stdout)}), [])
        return f"a hung program and its child were ended after {DEADLINE_S} s"

    async def check_typing(self) -> str:
        assert self.name and self.built
        main = ProgramRequest(binary=Path(self.built.artifacts[0].path), args=("greet",))
        options = RunOptions(timeout_s=TYPING_S, interactive=True)
        request, runs = RunRequest(target=self.name, main=main, options=options), self.scratch.runs
        running = asyncio.ensure_future(self.run_request(request))
        try:
            while not running.done():
                if typed_at := next((run for run in runs.records() if run.interactive), None):
                    await type_at(runs, typed_at.run_id, b"woe\x7frld\r\x04")
                    break
                await asyncio.wait([running], timeout=0.05)
            run = await running
        finally:
            running.cancel()
            await asyncio.wait([running])
        if not runs.record(run.run_id).interactive:
            raise Skipped(
                "The target had no free terminal.", "On QNX, start devc-pty, or give it more with -n."
            )
        expect("The outcome after Ctrl+D", (run.outcome, run.ending.exit_code), ("exited", 0))
        expect("Its having read the edited line", "hello world" in run.stdout, True)
        return "a line was typed with a correction, and Ctrl+D ended the input"

    async def check_crash(self) -> str:
        run = await self._run("crash")
        expect("The outcome", (run.outcome, run.ending.signal_name), ("crashed", "SIGSEGV"))
        crash, problem, ending = run.explanation.crash, run.explanation.crash_error, run.ending
        if crash is None or crash.user_frame is None:
            why = problem.message if problem else ending.dumper_error or run.summary
            if problem and problem.code in _CORE_OUT_OF_REACH:
                await self._skip_unless_root(f"This login, which is not root, could not get the core: {why}")
            raise Wrong(f"There is no backtrace: {why}")
        frame = crash.user_frame
        source = (self.workspace / f"{PROGRAM}.c").read_text()
        line = source.count("\n", 0, source.index("/* The crash. */")) + 1
        expect("The faulting frame", (frame.function, frame.line), ("follow_null", line))
        answers = [local.value for local in frame.locals or () if local.name == "answer"]
        expect("The local `answer`", answers, ["42"])
        expect("The number of threads", len(crash.threads), 2)
        expect("The core's being tied to the program", crash.provenance.verified, True)
        dumper = ", ".join(filter(None, [ending.dumper, ending.dumper_error, ending.dumper_core_path]))
        return f"SIGSEGV in follow_null at line {line}, with its locals (dumper: {dumper})"

    async def check_deadlock(self) -> str:
        run = await self._run("deadlock", stop_on_deadlock=True)
        expect("The outcome", run.outcome, "deadlock")
        findings = run.explanation.diagnosis.findings if run.explanation.diagnosis else ()
        found = [(finding.kind, [thread.pid for thread in finding.threads]) for finding in findings]
        expect("What was found", found, [("deadlock", [run.ending.pid] * 2)])
        stacks = (run.explanation.diagnosis and run.explanation.diagnosis.stacks) or ()
        stuck = [stack for stack in stacks if any(frame.function == "take_both" for frame in stack.frames)]
        if findings[0].certainty != "confirmed":
            seen = f"it was found and stopped only as probable, with {len(stuck)} of its 2 stacks"
            await self._skip_unless_root(f"QNX hides who holds each mutex from this login, so {seen}.")
        expect("The deadlock's certainty", findings[0].certainty, "confirmed")
        if not stacks:
            await self._skip_unless_root("It was found, but this login, which is not root, got no stacks.")
        expect("The number of stacks that show the wait", len(stuck), 2)
        return "two threads and their stacks were named"

    async def check_messages(self) -> str:
        """Runs the conformance program. On QNX, what differs is a fault of the workbench's Linux library."""
        assert self.name
        folder = self.workspace / "conformance"
        await asyncio.to_thread(shutil.copytree, CONFORMANCE, folder, dirs_exist_ok=True)
        main = ProgramRequest(binary=Path((await self.build(folder.name)).artifacts[0].path))
        options = RunOptions(timeout_s=CONFORMANCE_TIMEOUT_S)
        run = await self.run_request(RunRequest(target=self.name, main=main, options=options))
        verdicts = re.findall(r"^(\w+): (ok|skipped|differs):? ?(.*)", run.stdout, re.MULTILINE)
        if differing := [f"{name}: {how}" for name, verdict, how in verdicts if verdict == "differs"]:
            told = "; ".join(differing)
            raise Wrong(f"{len(differing)} of {len(verdicts)} facts differ from what is expected. {told}")
        require(bool(verdicts) and run.ending.exit_code == 0, "The conformance program did not finish", run)
        if reasons := [why for _, verdict, why in verdicts if verdict == "skipped"]:
            held = f"{len(verdicts) - len(reasons)} facts hold, and {len(reasons)} were not tried"
            raise Skipped(f"{held}: {reasons[0]}.", run.stderr.strip()[-500:] or NEEDS_ROOT)
        return f"all {len(verdicts)} facts of messages, pulses and resource managers hold"

    async def check_cleanup(self) -> str:
        """Removes the selftest's files. The runner and the shim stay, since every workbench shares them."""
        target, records = await self.target(), self.scratch.runs.records()
        apps = f"{target.scratch}/apps/"
        placed = (run.binary.remote_path.removeprefix(apps) for run in records if run.binary)
        programs = {apps + path.partition("/")[0] for path in placed if not posixpath.isabs(path)}
        logs = [f"{target.log_directory}/{BUFFER_SET}.{run.pid}.log" for run in records]
        paths = [await self.remote_folder(), *programs, *(run.remote_directory for run in records), *logs]
        script = 'rm -rf "$@"; for path; do [ ! -e "$path" ] || echo "$path"; done'
        left = await target.transport.run(["sh", "-c", script, "sh", *paths])
        expect("What could not be removed", (left.exit_code, left.text), (0, ""))
        return f"the files of {len(records)} runs were removed from the target"

    async def release(self) -> str | None:
        return await find_release(self.scratch.host, self.scratch.targets, self.name) if self.name else None

    async def _skip_unless_root(self, reason: str) -> None:
        target = await self.target()
        if target.system.hides_own_processes and target.uid and not target.elevated:
            raise Skipped(reason, f"{suggest_sudo(target.name)} Then repeat the selftest.")

    async def compiling_target(self) -> Target | None:
        needed = self.name and not await host_can_build(self.scratch.host, self.os, self.arch)
        return await self.target() if needed else None

    async def build(self, source: str, ldflags: tuple[str, ...] | None = None) -> BuildResult:
        builder = self.scratch.builder
        planned = await asyncio.to_thread(builder.plan, BuildRequest(path=source, ldflags=ldflags))
        target, release, result = await self.compiling_target(), await self.release(), None
        try:
            result = await builder.build(planned, os=self.os, arch=self.arch, target=target, release=release)
            return result
        except WorkbenchError as error:
            result = error.partial if isinstance(error.partial, BuildResult) else None
            raise
        finally:
            self.compiler_commands += [shlex.join(step.argv) for step in result.steps] if result else []

    async def build_example(self, name: str) -> Path:
        example = shipped("native") / "examples/thermostat"
        await asyncio.to_thread(shutil.copytree, example, self.workspace / "thermostat", dirs_exist_ok=True)
        return Path((await self.build(f"thermostat/{name}.c")).artifacts[0].path)

    async def check_native(self, name: NativeProgram) -> str:
        target, release = await self.compiling_target(), await self.release()
        program = await self.scratch.native.compile(name, self.os, self.arch, target, release)
        return f"built: {program.stat().st_size} bytes, SHA-256 {sha256_of(program)[:16]}…"

    async def run_request(self, request: RunRequest) -> RunResult:
        async with self.scratch.preparer.prepare(PlannedRun(request)) as prepared:
            return await self.scratch.running.run_and_explain(prepared)

    async def _run(
        self, *args: str, timeout_s: float = RUN_TIMEOUT_S, stop_on_deadlock: bool = False
    ) -> RunResult:
        assert self.name and self.built
        main = ProgramRequest(binary=Path(self.built.artifacts[0].path), args=args)
        options = RunOptions(timeout_s=timeout_s, stop_on_deadlock=stop_on_deadlock)
        return await self.run_request(RunRequest(target=self.name, main=main, options=options))

    async def _hash(
        self, path: str, ours: str, where: str, run: Callable[[list[str]], Awaitable[CommandResult]]
    ) -> None:
        for hasher in _HASHERS:
            result = await run(["sh", "-c", '"$@"', "sh", *hasher, path])
            if result.ok:
                theirs, checker = result.text[:64], f"{hasher[0]} on the {where}"
                digest = Digest(file=path, sha256=ours, checked_with=checker, checked_sha256=theirs)
                self.digests.append(digest)
                expect(f"The SHA-256 by {checker}", theirs, ours)
                return
        self.digests.append(Digest(file=path, sha256=ours, checked_with=None, checked_sha256=None))
