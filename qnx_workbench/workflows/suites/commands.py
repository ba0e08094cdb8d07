"""Fits the commands of tests to one target: its tools, its PATH, and the workbench's own variables."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.builds import DeclaredTest
from qnx_workbench.model.results.suites import CaseCommand
from qnx_workbench.runs.trees.tree import Tree, TreeCommand
from qnx_workbench.workflows.coverage.counts import counting_environment
from qnx_workbench.workflows.suites.preparing import PreparedSuite, programs_of

COUNTS = Path("/.counts")
# A sanitizer that went on would leave no way to tell which case it spoke of.
_STOPPING = {"UBSAN_OPTIONS": "halt_on_error=1", "TSAN_OPTIONS": "halt_on_error=1"}
# `command -v` gives a bare name for what the shell has built in, which with busybox is every tool.
_LOOK_UP = """
echo "$PATH"
IFS=:
for tool; do
    found=$(command -v "$tool" 2>/dev/null)
    for folder in $PATH; do
        if [ -f "$folder/$tool" ] && [ -x "$folder/$tool" ]; then found=$folder/$tool; break; fi
    done
    echo "$found"
done
"""


@dataclass(frozen=True)
class Commands:
    suite: PreparedSuite
    tree: Tree
    launchers: Mapping[str, Sequence[str]]
    """For each first word that is no program of the suite: the host's words that stand for it."""
    tools: Mapping[str, str]
    """The target's path of each tool, by name. It is empty if the target lacks the tool."""
    search_path: str

    @classmethod
    async def on(cls, tree: Tree, suite: PreparedSuite) -> "Commands":
        """Asks the target for the tools that tests start with, if there are any."""
        firsts = {
            test.argv[0] for test in suite.tests if test.argv and Path(test.argv[0]) not in suite.programs
        }
        launchers = await asyncio.to_thread(lambda: {word: _launcher(suite, word) for word in firsts})
        names = sorted({"sh", *(words[0] for words in launchers.values())})
        path, found = "", list[str]()
        if launchers or any("PATH" in test.env for test in suite.tests):
            said = await tree.target.transport.run(["sh", "-c", _LOOK_UP, "sh", *names])
            path, *found = said.text.removesuffix("\n").split("\n")[-len(names) - 1 :]
        return cls(suite, tree, launchers, dict(zip(names, found, strict=False)), path)

    async def problem_of(self, test: DeclaredTest) -> str | None:
        """Says why a test cannot be started on this target."""
        for name in test.required_files if not test.on_host else ():
            there = self.tree.with_target_paths(os.path.join(test.cwd, name))
            if not (await self.tree.target.transport.run(["sh", "-c", 'test -e "$0"', there])).ok:
                return f"It requires {name}, which does not exist."
        if test.problem or test.on_host or Path(test.argv[0]) in self.suite.programs:
            return test.problem
        first, tool = test.argv[0], self.launchers[test.argv[0]][0]
        if self.tree.host.workspace.allows(Path(first)) and "/" in first and not os.path.exists(first):
            return f"Its program {self.tree.host.workspace.shorten(first)} does not exist."
        if tool.endswith("\r"):
            return f"{os.path.basename(first)} has Windows line endings. Convert it with dos2unix."
        return (
            None if self.tools.get(tool) else f"It needs {tool}, which {self.tree.target.name} does not have."
        )

    async def of(self, test: DeclaredTest, args: Sequence[str]) -> TreeCommand:
        argv, workspace = [test.argv[0], *args], self.tree.host.workspace
        if words := self.launchers.get(argv[0]):
            path = self.tools[words[0]]
            start = [path] if path.startswith("/") else [self.tools["sh"], "-c", '"$0" "$@"', path]
            argv[:1] = [*start, *words[1:]]
        env = {name: f"{value}:{test.env.get(name, '')}".rstrip(":") for name, value in _STOPPING.items()}
        env = {**test.env, **env}
        if "PATH" in env:
            own = [folder for folder in env["PATH"].split(":") if folder and workspace.allows(Path(folder))]
            env["PATH"] = ":".join([*own, self.search_path])
        if self.suite.counts_lines:
            env |= counting_environment(self.tree.path(COUNTS))
        named = await asyncio.to_thread(programs_of, self.tree.host, self.suite, test)
        # Any program that only a script or another program mentions may be started too.
        mentioned = [path for path in self.suite.programs if str(path) not in self.suite.frameworks]
        return TreeCommand(argv=argv, cwd=Path(test.cwd), env=env, others=[*named, *mentioned])

    def for_debugger(self, test: DeclaredTest, args: Sequence[str]) -> CaseCommand | None:
        if Path(test.argv[0]) not in self.suite.programs:
            return None
        there = self.tree.with_target_paths
        return CaseCommand(
            binary=test.argv[0],
            args=tuple(map(there, args)),
            cwd=self.tree.path(Path(test.cwd)),
            env={
                name: there(value)
                for name, value in test.env.items()
                if name not in ("PATH", "LD_LIBRARY_PATH")
            },
        )


def _launcher(suite: PreparedSuite, first: str) -> list[str]:
    """Returns a tool's name and its first arguments. A script's interpreter may lie elsewhere on a target."""
    if Path(first) not in suite.files:
        return [os.path.basename(first)]
    with open(first, "rb") as script:
        line = os.fsdecode(script.readline(1000))
    if line.endswith("\r\n") and "python" not in line:
        return ["sh\r"]  # A shell would reject some of its lines, such as `set -e`, and go on.
    words = line[2:].split() if line.startswith("#!") else []
    if words and os.path.basename(words[0]) == "env":
        words = [word for word in words[1:] if word != "-S"]
    return [os.path.basename(words[0]), *words[1:], first] if words else ["sh", first]
