"""For each of QNX Host MCP's work tools: which operation does it, and how to read the result."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic.alias_generators import to_camel

from qnx_workbench.host.files import sha256_of
from qnx_workbench.model.wire import Json

IMAGE = "qnx-host"
"""The name of the one virtual target behind the image tools."""


@dataclass(frozen=True)
class AdapterJob:
    operation: str
    arguments: Json
    deadline_s: float
    read: Callable[[Json], Json]
    """Gives the snapshot's fields. It runs off the loop, and on failed results too."""


def toolchain_info() -> AdapterJob:
    def read(result: Json) -> Json:
        return {"exitCode": 0, "stdout": result["stdout"], "stderr": result["stderr"]} if result["ok"] else {}

    return AdapterJob("qcc_versions", {}, 30, read)


def compile_c(root: Path, source: str, operation_id: str) -> AdapterJob:
    output = f"build/{operation_id}/program"

    def read(result: Json) -> Json:
        steps = result.get("steps") or [{"exit_code": None}]
        said = "".join(map(_as_compiler_text, result.get("diagnostics", ())))
        fields = {"exitCode": steps[-1]["exit_code"], "stderr": said}
        if result["ok"]:
            program = root / output
            fields["artifact"] = {
                "path": output,
                "size": program.stat().st_size,
                "sha256": sha256_of(program),
            }
        return fields

    arguments = {"path": source, "os": "qnx", "arch": "x86_64", "output": str(root / output), "cflags": []}
    return AdapterJob("build", arguments, 120, read)


def run_artifact(artifact: Json, template: str) -> AdapterJob:
    def read(result: Json) -> Json:
        names = ("exit_code", "stdout", "stderr", "console", "console_truncated", "console_bytes_observed")
        return _in_camel_case(result, *names, "build_exit_code", "qemu_exit_code", "timings")

    arguments = {"binary": artifact["path"], "sha256": artifact["sha256"], "template": template}
    return AdapterJob("boot_artifact", arguments, 240, read)


def image_tool(name: str) -> AdapterJob:
    operation, deadline_s = {
        "qnx_image_build": ("target_create", 900),
        "qnx_image_start": ("target_start", 180),
        "qnx_image_ip": ("target_status", 20),
        "qnx_image_stop": ("target_stop", 30),
    }[name]

    def read(result: Json) -> Json:
        if not result["ok"]:
            return {}
        if operation == "target_stop":
            return {"exitCode": 0}
        if result["state"] != "running":
            return {"exitCode": 1, "errorCode": "COMMAND_FAILED", "message": "Start it with qnx_image_start."}
        return {"exitCode": 0, "stdout": f"{result['ip']}\n", "sshPort": result["port"]}

    return AdapterJob(operation, {"name": IMAGE}, deadline_s, read)


def _as_compiler_text(diagnostic: Json) -> str:
    place = "".join(f"{diagnostic[part]}:" for part in ("file", "line", "column") if diagnostic[part])
    return f"{place} {diagnostic['severity']}: {diagnostic['message']}\n".lstrip()


def _in_camel_case(values: Json, *names: str) -> Json:
    chosen = ((to_camel(name), values[name]) for name in names if name in values)
    return {name: _in_camel_case(item, *item) if isinstance(item, dict) else item for name, item in chosen}
