"""The capabilities of one workbench, each made on first use."""

from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeVar

from qnx_workbench.host.context import Host

if TYPE_CHECKING:
    from qnx_workbench.builds.builder import Builder
    from qnx_workbench.builds.native import NativePrograms
    from qnx_workbench.crashes.analyser import CrashAnalyser
    from qnx_workbench.faults.shims import Shims
    from qnx_workbench.runs.live import Run
    from qnx_workbench.runs.supervisor import Supervisor
    from qnx_workbench.targets.machines.fleet import Fleet
    from qnx_workbench.targets.registry import Registry
    from qnx_workbench.workflows.inspection.monitors import Monitors


class _Closable(Protocol):
    async def aclose(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Capabilities:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._closing = AsyncExitStack()

    @cached_property
    def targets(self) -> "Registry":
        from qnx_workbench.targets.registry import Registry

        return self._own(Registry(self.host, lambda target, name: self.native.ensure(target, name)))

    @cached_property
    def machines(self) -> "Fleet":
        from qnx_workbench.targets.machines.fleet import Fleet

        return self._own(Fleet(self.host, self.targets))

    @cached_property
    def builds(self) -> "Builder":
        from qnx_workbench.builds.builder import Builder

        return Builder(self.host)

    @cached_property
    def native(self) -> "NativePrograms":
        from qnx_workbench.builds.native import NativePrograms

        return NativePrograms(self.host)

    @cached_property
    def runs(self) -> "Supervisor":
        from qnx_workbench.runs.supervisor import Supervisor

        return self._own(Supervisor(self.host, self.targets, self._resume_run))

    @cached_property
    def crashes(self) -> "CrashAnalyser":
        from qnx_workbench.crashes.analyser import CrashAnalyser

        return self._own(CrashAnalyser(self.host))

    @cached_property
    def monitors(self) -> "Monitors":
        from qnx_workbench.workflows.inspection.monitors import Monitors

        return self._own(Monitors(self))

    @cached_property
    def shims(self) -> "Shims":
        from qnx_workbench.faults.shims import Shims

        return self._own(Shims(self.host, self.targets))

    async def aclose(self) -> None:
        await self.host.tasks.aclose()
        await self._closing.aclose()

    def _resume_run(self, main: "Run", services: "list[Run]") -> None:
        from qnx_workbench.workflows.runs.run import resume_in_background

        resume_in_background(self, main, services)

    def _own(self, capability: C) -> C:
        self._closing.push_async_callback(capability.aclose)
        return capability
