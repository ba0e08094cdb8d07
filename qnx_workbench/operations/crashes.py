"""The tool that reads and lists cores."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.crashes import CoreListing, CrashReport
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, operation
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.crashes.choice import CrashChooser, CrashRequest

Expressions = Annotated[list[str], Field(max_length=32)]


class GetCrashArguments(OnTarget):
    run_id: str | None = None
    pid: int | None = Field(None, description="A child of the run")
    core_path: str | None = Field(None, pattern=r"^[^\x00\n]{1,1024}$", description="On the target")
    binary: str | None = Field(None, description="On the host; else found by build ID")
    max_frames: Annotated[int, Field(ge=1, le=256)] = 32
    locals_frames: Annotated[int, Field(ge=0, le=16)] = 3
    max_core_mb: Annotated[int, Field(ge=1, le=4096)] = 512
    thread: str | int | None = None
    frame: Annotated[int, Field(ge=0)] | None = None
    expressions: Expressions | None = Field(None, description="C, such as *job; no calls")
    members: bool = Field(False, description="Expand the expressions")
    library_symbols: bool = Field(False, description="Load libc's debug information")
    list: bool = False

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(map(bool, (self.run_id, self.core_path, self.list))) > 1:
            raise ValueError("give only one of run_id, core_path and list")
        return self


@dataclass(frozen=True)
class CrashTools:
    """Reports on a core, or lists a target's cores."""

    workspace: Workspace
    targets: Registry
    crashes: CrashChooser

    async def plan(self, call: Call, given: GetCrashArguments) -> Planned[CrashRequest]:
        self.targets.record(given.target)
        query = CrashQuery(
            max_frames=given.max_frames,
            locals_frames=given.locals_frames,
            thread=None if given.thread is None else str(given.thread),
            frame=given.frame,
            expressions=tuple(given.expressions or ()),
            members=given.members,
            library_symbols=given.library_symbols,
        )
        request = CrashRequest(
            target=given.target,
            run_id=given.run_id,
            pid=given.pid,
            core_path=given.core_path,
            binary=None if given.binary is None else self.workspace.resolve(given.binary, "binary"),
            query=query,
            max_bytes=given.max_core_mb << 20,
            by_agent=call.by_agent,
            lists_all=given.list,
        )
        which = given.run_id or given.core_path or "the newest"
        summary = "List the cores" if given.list else f"Read a core: {which}"
        return Plan(summary=f"{summary} on {request.target}", risk="read"), request

    @operation("get_crash", "Read a crash", "read_only", plan=plan, idempotent=True, slow=True)
    async def get_crash(self, call: Call, request: CrashRequest) -> CrashReport | CoreListing:
        """A crash's cause, stacks, source and locals: the newest, a run's, or any core. expressions are read
        in the chosen thread and frame. list gives the target's cores.
        """
        return await self.crashes.get_crash(request)
