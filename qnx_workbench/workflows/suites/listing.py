"""Asks each test program for its cases, on a target."""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.suites.frameworks.protocol import Case
from qnx_workbench.suites.plan import Group, make_groups, with_cases
from qnx_workbench.transport.protocol import together
from qnx_workbench.workflows.coverage.counts import fetch_files
from qnx_workbench.workflows.suites.commands import Commands
from qnx_workbench.workflows.suites.processes import Processes

PARALLEL_LISTINGS = 4
MAX_REMEMBERED = 1000
REPORTS = Path("/.reports")


class Lister:
    """Lists cases. It remembers a listing for as long as neither the program nor any data changes."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._known: dict[object, Sequence[Case]] = {}

    async def groups(self, commands: Commands) -> list[Group]:
        suite = commands.suite
        groups = make_groups(suite.tests, suite.frameworks)
        listings: dict[Group, Sequence[Case] | None] = {}
        waiting = (group for group in groups if group.arguments and not group.test.problem)
        data = hash(frozenset((path, file.sha256) for path, file in suite.files.items()))

        async def list_in_turn() -> None:
            for group in waiting:
                files = suite.programs[Path(group.test.argv[0])]
                digests = tuple(file.sha256 for file in files.binaries)
                key = (commands.tree.target.name, digests, data, group.arguments, repr(group.test))
                listed = listings[group] = self._known.get(key) or await self._list(commands, group)
                if listed:
                    self._known[key] = listed
                    await self._find_tagged(commands, group)

        await together(*(list_in_turn() for _ in range(PARALLEL_LISTINGS)))
        self._known = dict(list(self._known.items())[-MAX_REMEMBERED:])
        return [made for group in groups for made in with_cases(group, listings.get(group))]

    async def _find_tagged(self, commands: Commands, group: Group) -> None:
        assert group.framework and group.arguments
        if not (tags := group.framework.tags):
            return
        for tag in filter(tags.fullmatch, commands.suite.request.filter):
            having = replace(group, arguments=replace(group.arguments, selection=(tag,)))
            group.tagged[tag] = {case.name for case in await self._list(commands, having) or ()}

    async def _list(self, commands: Commands, group: Group) -> Sequence[Case] | None:
        """Returns None if the program gives no listing. It is then run as it stands, which explains why."""
        framework, tree, report = group.framework, commands.tree, new_report_name()
        assert framework and group.arguments
        report_progress(f"Listing the cases of {group.name}")
        args = framework.listing(group.arguments, tree.path(REPORTS / report))
        async with self._processes.start(tree, await commands.of(group.test, args)) as process:
            await process.follow(commands.suite.request.limit_of(group.test), takes_stacks=False)
            output, status = tree.with_host_paths(process.text("stdout")), process.status
        if status is None or process.is_cut:
            return None
        text = await fetch_report(commands, report) if any(report in word for word in args) else ""
        return await asyncio.to_thread(framework.read_listing, output, status, text)


def new_report_name() -> str:
    return f"{secrets.token_hex(6)}.json"


async def fetch_report(commands: Commands, name: str) -> str:
    """Returns the text of a report that a program has written, or nothing if there is none."""
    tree, folder = commands.tree, commands.suite.folder / "reports"
    with contextlib.suppress(WorkbenchError, OSError):
        await fetch_files(tree.stager.channel, tree.path(REPORTS), name, folder)
        return (await asyncio.to_thread((folder / name).read_bytes)).decode(errors="replace")
    return ""
