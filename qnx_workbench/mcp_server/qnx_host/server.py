"""QNX Host MCP's nine tools, and the polled operations behind them."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcp import types
from mcp.server import Server

from qnx_workbench import __version__
from qnx_workbench.mcp_server.qnx_host import snapshots, work
from qnx_workbench.mcp_server.qnx_host.settings import AdapterSettings
from qnx_workbench.mcp_server.qnx_host.snapshots import Refusal
from qnx_workbench.mcp_server.server import Context, Identify, tool_result
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.session.calls.active_call import ActiveCall
from qnx_workbench.session.delivery import Recipient
from qnx_workbench.session.results.forms import form_in
from qnx_workbench.session.results.omissions import reading_parts
from qnx_workbench.session.results.parts import read_part
from qnx_workbench.session.workbench import Workbench

MAX_REMEMBERED = 128
MAX_ARGUMENT_CHARACTERS = 128
_ID = "^[a-f0-9]{32}$"
_POLL = " Returns at once: poll qnx_operation_status."
_STATUS = "qnx_operation_status"
_PART_ARGUMENTS: Json = {"part": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}}
# Each tool's description, and the pattern of each of its arguments.
_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "qnx_toolchain_info": ("qcc's version and its targets." + _POLL, {}),
    "qnx_compile_c": (
        "Compile one C file for QNX on x86_64." + _POLL,
        {"source": "^src/[A-Za-z0-9_-]+[.]c$"},
    ),
    "qnx_run_artifact": (
        "Run a compiled program in a throwaway QNX guest." + _POLL,
        {"compileOperationId": _ID},
    ),
    _STATUS: ("How an operation stands. With part, what its result omitted.", {"operationId": _ID}),
    "qnx_operation_cancel": ("Ask an operation to stop.", {"operationId": _ID}),
    "qnx_image_build": ("Build the QNX image, and boot it." + _POLL, {}),
    "qnx_image_start": ("Boot the image." + _POLL, {}),
    "qnx_image_ip": ("The running image's address, and its SSH port." + _POLL, {}),
    "qnx_image_stop": ("Power the image off." + _POLL, {}),
}


@dataclass
class _Operation:
    id: str
    active: ActiveCall
    final: Json | None = None

    @property
    def snapshot(self) -> Json:
        state = "queued" if self.active.record.state == "waiting" else "running"
        return self.final or snapshots.blank(self.id, state)


class _Adapter:
    """Runs one connection's QNX Host MCP tools as our operations, one at a time, and keeps their results."""

    def __init__(self, workbench: Workbench, settings: AdapterSettings) -> None:
        self._workbench = workbench
        self._settings = settings
        self._operations: dict[str, _Operation] = {}

    async def call(self, actor: Actor, name: str, arguments: Mapping[str, Any]) -> Json:
        if name == _STATUS and "part" in arguments:
            return self._part(dict(arguments))
        _validate(name, arguments)
        if name == _STATUS:
            return self._find(arguments["operationId"]).snapshot
        if name == "qnx_operation_cancel":
            operation = self._find(arguments["operationId"])
            operation.active.cancel("The client cancelled this call.")
            return operation.snapshot | {"cancellationAccepted": operation.active.record.ended_at is None}
        operation_id = snapshots.new_id()
        job = self._choose(name, arguments, operation_id)
        if any(earlier.final is None for earlier in self._operations.values()):
            raise Refusal("BUSY", "Another operation is running. Wait for it, or cancel it.")
        active = self._workbench.dispatcher.start(actor, job.operation, job.arguments, unlisted=True)
        operation = self._operations[operation_id] = _Operation(operation_id, active)
        for old in list(self._operations)[:-MAX_REMEMBERED]:
            del self._operations[old]
        following = self._workbench.tasks.start(self._follow(operation, job))
        await active.admitted.wait()
        if active.record.ended_at:
            await asyncio.shield(following)
        return operation.snapshot

    def _part(self, arguments: Json) -> Json:
        part, offset = arguments.pop("part"), arguments.pop("offset", 0)
        _validate(_STATUS, arguments)
        if not (_is_short_text(part) and type(offset) is int and offset >= 0):
            raise Refusal("INVALID_INPUT", "Copy part and offset from the call in `omitted`.")
        snapshot = self._find(arguments["operationId"]).snapshot
        try:
            value = read_part(snapshot, part, offset)
        except WorkbenchError as error:
            raise Refusal("INVALID_INPUT", f"{error.message}. {error.hint}") from error
        heading = {"operationId": arguments["operationId"], "state": snapshot["state"]}
        return heading | {"part": part, "offset": offset, "value": value}

    def _choose(self, name: str, arguments: Mapping[str, Any], operation_id: str) -> work.AdapterJob:
        if name == "qnx_toolchain_info":
            return work.toolchain_info()
        if name == "qnx_compile_c":
            return work.compile_c(self._workbench.host.workspace.root, arguments["source"], operation_id)
        if name == "qnx_run_artifact":
            if self._settings.template is None:
                raise Refusal("UNSAFE_CONFIGURATION", "This tool is off. Enable it with QNX_MCP_RUN_CONFIG.")
            compiled = self._find(arguments["compileOperationId"]).snapshot
            if compiled["state"] != "succeeded" or "artifact" not in compiled:
                raise Refusal("INVALID_INPUT", "compileOperationId: name a compile that succeeded.")
            return work.run_artifact(compiled["artifact"], self._settings.template)
        if not self._settings.images_enabled:
            raise Refusal(
                "UNSAFE_CONFIGURATION", "The image tools are off. Enable them with QNX_MCP_IMAGE_CONFIG."
            )
        return work.image_tool(name)

    async def _follow(self, operation: _Operation, job: work.AdapterJob) -> None:
        active = operation.active
        await active.admitted.wait()
        asking_s = self._workbench.host.configuration.approval_timeout_s if active.record.expires_at else 0
        _, late = await asyncio.wait([active.result], timeout=job.deadline_s + asking_s)
        if late:
            active.cancel(f"It took over {job.deadline_s:g} s.", "timeout")
        result = await asyncio.shield(active.result)
        try:
            fields = await asyncio.to_thread(job.read, result)
        except OSError as error:
            result, fields = {"error": {"code": "internal_error", "message": str(error)}}, {}
        operation.final = snapshots.finished(operation.id, result, fields)

    def _find(self, operation_id: str) -> _Operation:
        if operation_id not in self._operations:
            raise Refusal(
                "UNKNOWN_OPERATION", f"Only this connection's last {MAX_REMEMBERED} are remembered."
            )
        return self._operations[operation_id]


def _validate(name: str, arguments: Mapping[str, Any]) -> None:
    if name not in _TOOLS:
        raise Refusal("INVALID_INPUT", f"The tools are {', '.join(_TOOLS)}.")
    patterns = _TOOLS[name][1]
    if set(arguments) != set(patterns):
        raise Refusal("INVALID_INPUT", f"{name} takes {', '.join(patterns) or 'no arguments'}.")
    for field, value in arguments.items():
        if not (_is_short_text(value) and re.fullmatch(patterns[field], value)):
            raise Refusal("INVALID_INPUT", f"{field} must match {patterns[field]}.")


def _is_short_text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= MAX_ARGUMENT_CHARACTERS


def _describe(name: str) -> types.Tool:
    description, patterns = _TOOLS[name]
    properties = {
        key: {"type": "string", "pattern": item, "maxLength": MAX_ARGUMENT_CHARACTERS}
        for key, item in patterns.items()
    }
    schema = {
        "type": "object",
        "properties": properties | (_PART_ARGUMENTS if name == _STATUS else {}),
        "required": list(patterns),
        "additionalProperties": False,
    }
    return types.Tool(name=name, description=description, input_schema=schema)


def create_qnx_host_server(
    workbench: Workbench, identify: Identify, variables: Mapping[str, str]
) -> Server[Any]:
    adapter = _Adapter(workbench, AdapterSettings.read(variables))

    async def list_tools(_context: Context, _parameters: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(name) for name in _TOOLS])

    async def call_tool(context: Context, parameters: types.CallToolRequestParams) -> types.CallToolResult:
        actor = identify(context)
        try:
            snapshot = await adapter.call(actor, parameters.name, parameters.arguments or {})
        except Refusal as refusal:
            snapshot = refusal.snapshot
        failed = snapshot["state"] in snapshots.FAILED_STATES
        delivery = workbench.delivery(actor, Recipient(form_in(variables)), failed=failed)
        call_for = reading_parts(_STATUS, operationId=snapshot["operationId"])
        if "part" in snapshot:
            return tool_result(await delivery.of_part(snapshot, call_for), is_error=failed)
        return tool_result(await delivery.of_value(snapshot, call_for, may_be_brief=False), is_error=failed)

    return Server("qnx-workbench", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
