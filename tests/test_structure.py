"""The repository's layout stays small enough to read."""

import subprocess
from collections import Counter
from pathlib import PurePath

from tests.support.needs import PROJECT, lacking, need

MAX_FILES = 24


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
