"""The repository's layout stays small enough to read."""

import ast
import subprocess
from collections import Counter
from pathlib import PurePath

from tests.support.needs import PROJECT, lacking, need

MAX_FILES = 24
MAX_DEFERRED_IMPORTS = 30
# The modules that may import inside a function or a TYPE_CHECKING block, by what would otherwise wait.
MAY_DEFER = {
    "the bridge and `exec`": {"cli/bridge.py", "cli/entry.py", "cli/commands/mcp.py", "host/hello.py"},
    "the first paint": {
        "cli/screen.py",
        "cli/commands/open_files.py",
        "cli/commands/watch.py",
        "model/wire.py",
        "tui/flows/operations.py",
        "tui/flows/targets.py",
        "tui/text/source.py",
        "tui/views/results.py",
        "workflows/saved_files/contents.py",
        "workflows/saved_files/opening.py",
    },
    "a workbench with no agent, for mcp": {"cli/hosting.py"},
    "a workbench with no board, for asyncssh": {"targets/registry.py", "platforms/linux/guest/image.py"},
    "a workbench that saves no launch, for tomlkit": {"host/toml_editing.py"},
    "a plain `run` or `test`, for the build systems that --watch needs": {"cli/watching.py"},
}


def test_no_folder_has_too_many_files():
    if not (PROJECT / ".git").exists():
        lacking("this is not a git checkout")
    # The checkout may belong to another user, as in a container.
    git = [need("git"), "-c", f"safe.directory={PROJECT}", "ls-files", "-z"]
    tracked = subprocess.check_output(git, cwd=PROJECT, text=True).split("\0")[:-1]
    counts = Counter(str(PurePath(name).parent) for name in tracked)
    assert counts["qnx_workbench"]
    crowded = {folder: count for folder, count in counts.items() if count > MAX_FILES}
    assert crowded == {}, f"Give each feature a folder of its own, so that none has over {MAX_FILES} files."


def deferred_imports(source):
    tree = ast.parse(source)
    is_deferring = (ast.FunctionDef, ast.AsyncFunctionDef, ast.If)
    inner = {node for outer in ast.walk(tree) if isinstance(outer, is_deferring) for node in ast.walk(outer)}
    return sum(isinstance(node, ast.Import | ast.ImportFrom) for node in inner)


def test_few_imports_are_deferred_and_each_for_a_known_reason():
    package = PROJECT / "qnx_workbench"
    counts = {
        str(path.relative_to(package)): deferred_imports(path.read_text()) for path in package.rglob("*.py")
    }
    assert {name for name, count in counts.items() if count} == set().union(*MAY_DEFER.values())
    assert sum(counts.values()) <= MAX_DEFERRED_IMPORTS


def test_the_tests_mirror_the_package():
    own = {"benchmarks", "contract", "docs", "end_to_end", "formats", "native"}
    folders = {path.parent.relative_to(PROJECT / "tests") for path in (PROJECT / "tests").rglob("test_*.py")}
    strays = [
        str(folder)
        for folder in folders
        if own.isdisjoint(folder.parts[:1]) and not (PROJECT / "qnx_workbench" / folder).is_dir()
    ]
    assert strays == []
