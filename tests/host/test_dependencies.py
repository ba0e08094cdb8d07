import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.needs import PROJECT


def normalised(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_packages(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_package_that_the_product_imports_is_declared():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    declared, providers = set(map(normalised, project["dependencies"])), packages_distributions()
    imported = set(imported_packages(PROJECT / "qnx_workbench")) - sys.stdlib_module_names - {"qnx_workbench"}
    assert "elftools" in imported
    # The printers run inside gdb, which has this module built in.
    imported.remove("gdb")
    assert {name for name in imported if declared.isdisjoint(map(normalised, providers[name]))} == set()
