"""The two JSON files that switch QNX Host MCP's riskier tools on."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qnx_workbench.model.errors import WorkbenchError

MAX_FILE_BYTES = 4096


@dataclass(frozen=True)
class AdapterSettings:
    template: str | None
    """None while `qnx_run_artifact` is off."""
    images_enabled: bool

    @classmethod
    def read(cls, variables: Mapping[str, str]) -> "AdapterSettings":
        run = _read(variables, "QNX_MCP_RUN_CONFIG", {"version", "enabled", "templateDir"})
        images = _read(variables, "QNX_MCP_IMAGE_CONFIG", {"version", "enabled"})
        return cls(run["templateDir"] if run.get("enabled") else None, bool(images.get("enabled")))


def _read(variables: Mapping[str, str], name: str, keys: set[str]) -> dict[str, Any]:
    if not (path := variables.get(name)):
        return {}
    try:
        if not os.path.isabs(path) or not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES:
            raise ValueError(f"it is not the absolute path of a file of up to {MAX_FILE_BYTES} bytes")
        with open(path, "rb") as file:
            data = json.load(file)
        if not isinstance(data, dict) or set(data) != keys:
            raise ValueError("its keys are wrong")
        if data["version"] is True or data["version"] != 1 or not isinstance(data["enabled"], bool):
            raise ValueError("version or enabled is wrong")
        if not str(data.get("templateDir", "/")).startswith("/"):
            raise ValueError("templateDir is not absolute")
    except (OSError, ValueError) as error:
        hint = f"It must hold exactly {', '.join(sorted(keys))}, with version 1."
        raise WorkbenchError("config_error", f"UNSAFE_CONFIGURATION: {name}: {error}.", hint) from error
    return data
