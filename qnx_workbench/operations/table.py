"""The table of operations."""

import importlib
import pkgutil
from functools import cache
from typing import Any

from qnx_workbench import operations
from qnx_workbench.session.calls.operation import Operation


@cache
def load_operations() -> dict[str, Operation[Any]]:
    """Every operation by name, from the `OPERATIONS` of each module in `operations/`."""
    names = (module.name for module in pkgutil.walk_packages(operations.__path__, f"{operations.__name__}."))
    modules = map(importlib.import_module, names)
    return {each.name: each for module in modules for each in getattr(module, "OPERATIONS", ())}
