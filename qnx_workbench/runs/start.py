"""The frame that tells a runner how to start a program."""

from dataclasses import dataclass, field

from qnx_workbench.model.run_results import RunRecord
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.packages import Package
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.runner.frames import PROTOCOL_VERSION, FrameField, RunnerFrame


@dataclass
class RunnerFacts:
    """What is known of one connection to a target."""

    channel: RunnerChannel
    uploaded: dict[str, None] = field(default_factory=dict)
    core_directories: tuple[str, ...] | None = None


async def start_frame(
    facts: RunnerFacts,
    options: RunOptions,
    program: ProgramRequest,
    record: RunRecord,
    package: Package | None,
    input_path: str | None,
) -> RunnerFrame:
    """Returns the frame that starts a program or a service."""
    target = facts.channel.target
    fields: list[FrameField] = [
        ("directory", record.remote_directory),
        ("path", record.remote_path),
        ("app", package.folder if package else None),
        ("library_path", package.folder if package and package.libraries else None),
        *(("arg", word) for word in (program.remote_binary or record.remote_path, *program.args)),
        *(("env", setting) for setting in record.env),
        ("cwd", record.working_directory),
        ("own_cwd", options.cwd is None),
        ("stdin", input_path),
        ("deadline_ms", round(record.deadline_s * 1000)),
        ("core_wait_ms", round(options.core_wait_s * 1000)),
        ("max_output", options.max_output_kb * 1024),
        ("detached", record.detached),
        ("tty", record.tty),
        ("wait_for_children", record.wait_for_children),
        ("await_output", program.ready_output or None),
        ("preload", await target.native("preload")),
        ("uid", record.run_as.uid if record.run_as else None),
        ("gid", record.run_as.gid if record.run_as else None),
        ("scratch", target.scratch),
        ("owner", facts.channel.owner),
        ("env", f"QNX_WORKBENCH_SLOG2_DIR={target.scratch}/slog2"),
        *(("core_directory", folder) for folder in await _core_directories(facts)),
    ]
    return RunnerFrame.of("start", fields, PROTOCOL_VERSION)


async def _core_directories(facts: RunnerFacts) -> tuple[str, ...]:
    if facts.core_directories is None:
        platform, dumper = facts.channel.target.platform, facts.channel.target.system.dumper
        facts.core_directories = (
            dumper.core_directories((await platform.describe()).dumper_args) if dumper else ()
        )
    return facts.core_directories
