"""Lists what a workspace has that can be built and run. It blocks."""

import re
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.builds.systems.sources import SOURCES
from qnx_workbench.builds.systems.table import detect_system, is_build_file
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Program

MAX_PROGRAMS = 200
MAX_FILES_LOOKED_AT = 10_000

_PLAIN_NAME = re.compile(r"[\w+.-]+")


def find_programs(workspace: Workspace) -> list[Program]:
    """The programs of each project, and then each source with a main(), nearest to the root first."""
    files = list(islice(walk_files(workspace, workspace.root), MAX_FILES_LOOKED_AT))
    found: list[Program] = []
    projects: list[Path] = []
    for folder in dict.fromkeys(path.parent for path in filter(is_build_file, files)):
        if not any(map(folder.is_relative_to, projects)) and (system := detect_system(folder)):
            projects.append(folder)
            source, named = workspace.shorten(folder), system.programs(folder, files)
            # The project itself, with no name, stands for the programs that only a build can name.
            names = dict.fromkeys(name if _PLAIN_NAME.fullmatch(name) else "" for name in named)
            for name in names if len(names) > 1 else [""]:
                label = f"{source.strip('.') or folder.name}/ {name}".removesuffix(" ")
                arguments = {"source": source, "program": name} if name else {"source": source}
                found.append(Program(label=label, kind="project", arguments=arguments))
    for path in filter(SOURCES.detect, files):
        if len(found) < MAX_PROGRAMS and SOURCES.programs(path, files):
            name = workspace.shorten(path)
            found.append(Program(label=name, kind="source", arguments={"source": name}))
    return found[:MAX_PROGRAMS]
