"""Runs, crashes and logs as MCP resources. Those of a hidden target do not exist."""

import json

from mcp import MCPError, types

from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.model.wire import Json, checked, to_wire
from qnx_workbench.session.delivery import Recipient
from qnx_workbench.session.results.forms import ResultForm
from qnx_workbench.session.results.omissions import written_call
from qnx_workbench.session.workbench import Workbench

SCHEME = "qnx-workbench://"
MAX_OUTPUT_CHARACTERS = 65536
_JSON = "application/json"
_TEMPLATES = {
    "runs/{run_id}": "A run of this session, with the end of its output",
    "crashes/{run_id}": "The crash report of a run",
    "logs/{target}": "The latest slog2 entries of a target",
}


async def list_templates(_context: object, _parameters: object) -> types.ListResourceTemplatesResult:
    templates = [
        types.ResourceTemplate(
            uri_template=SCHEME + path, name=path.split("/")[0], description=text, mime_type=_JSON
        )
        for path, text in _TEMPLATES.items()
    ]
    return types.ListResourceTemplatesResult(resource_templates=templates)


def list_resources(workbench: Workbench) -> types.ListResourcesResult:
    resources = [
        types.Resource(uri=SCHEME + path, name=path, description=text, mime_type=_JSON)
        for path, text in _visible(workbench).items()
    ]
    return types.ListResourcesResult(resources=resources)


async def read_resource(
    workbench: Workbench, actor: Actor, uri: str, form: ResultForm
) -> types.ReadResourceResult:
    path = uri.removeprefix(SCHEME)
    if path not in _visible(workbench):
        raise MCPError(
            types.INVALID_PARAMS, f"There is no resource {uri}. List the resources to see which exist."
        )
    try:
        workbench.gate.refuse_paused(actor)
        content = await _content(workbench, actor, form, *path.split("/"))
    except WorkbenchError as error:
        raise MCPError(types.INTERNAL_ERROR, f"{error.message} {error.hint}") from error
    text = json.dumps(content, separators=(",", ":"))
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, text=text, mime_type=_JSON)]
    )


def _visible(workbench: Workbench) -> dict[str, str]:
    state = workbench.timeline.state
    targets = [name for name in state.targets if workbench.gate.level(name) != "none"]
    runs = {key: run for key, run in state.runs.items() if run.target in targets and not run.earlier}
    reports = {key: crash.report for key, crash in state.crashes.items() if key in runs and crash.report}
    listed = {f"logs/{name}": f"The log of {name}" for name in targets}
    for key, run in runs.items():
        listed[f"runs/{key}"] = to_wire(f"{run.program} on {run.target}: {run.outcome or run.state}")
    return listed | {f"crashes/{key}": to_wire(report.summary) for key, report in reports.items()}


async def _content(workbench: Workbench, actor: Actor, form: ResultForm, kind: str, key: str) -> Json:
    """Returns a resource without the person's notes, since a client may not show it to the model."""
    state, recipient = workbench.timeline.state, Recipient(form, takes_notes=False)
    if kind == "logs":
        return checked(await workbench.call(actor, "logs", {"target": key}, None, recipient))
    content: Json = to_wire(state.crashes[key].report if kind == "crashes" else state.runs[key])
    if kind == "runs":
        held = workbench.host.streams.get(OUTPUT, key).read()
        output = "".join(chunk.text for chunk in held.items)
        content["output"] = to_wire(output[-MAX_OUTPUT_CHARACTERS:])
        if held.dropped or len(output) > MAX_OUTPUT_CHARACTERS:
            content["output_truncated"] = True
    tool = "get_crash" if kind == "crashes" else "run_poll"
    call = written_call(tool, target=state.runs[key].target, run_id=key)
    return await workbench.delivery(actor, recipient, failed=False).of_value(content, lambda *_: call)
