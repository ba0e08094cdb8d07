"""Walks the table of operations. Each returns the largest thing that its declared result allows."""

import json
from dataclasses import replace

from qnx_workbench.model.calls import Plan
from qnx_workbench.model.controls import LeaveNote
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.calls.schemas import output_schema
from tests.contract.promises import least

LONG = 'a "long" line, \x00 é 語 😀\n' * 150
NOTE = "Stop: do not touch the pump. " * 100


def largest(schema, definitions, depth=0, within=()):
    """A value of `schema` with every field there, every text long and every outer list long."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return None if name in within else largest(definitions[name], definitions, depth, (*within, name))
    if "anyOf" in schema:
        return largest(schema["anyOf"][0], definitions, depth, within)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    kind = schema.get("type", "object")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "array":
        item = largest(schema["items"], definitions, depth + 1, within)
        return [] if item is None else [item] * (1 if depth else 12)
    if kind == "object" and "properties" in schema:
        fields = {name: each for name, each in schema["properties"].items() if not name.endswith("_base64")}
        return {
            name: "r-0123456789ab"
            if name in ("run_id", "target")
            else largest(each, definitions, depth, within)
            for name, each in fields.items()
        }
    if kind == "object":
        is_text = schema.get("additionalProperties") == {"type": "string"}
        return {f"key {number}": "1" if is_text else 1 for number in range(100)}
    return {"string": LONG[: 300 if depth else None], "boolean": True}.get(kind, 1_000_000)


def answering(operation, *, fails):
    schema = output_schema(operation)
    result = largest(schema["anyOf"][0], schema["$defs"])
    result.pop("ok", None)

    async def plan(tools, call, arguments):
        return Plan(summary="Answer at length", risk="read"), arguments

    async def execute(tools, call, arguments):
        if fails:
            details = {"errors": [{"field": LONG, "problem": LONG}] * 100}
            raise WorkbenchError("build_failed", LONG * 10, LONG, details=details, partial=result)
        return result

    return replace(operation, plan=plan, execute=execute)


async def test_every_result_and_every_failure_fits_with_the_note_first(fitted, hosted, person_at_screen):
    """The client holds each result to the schema that its tool declares."""
    workbench = hosted.workbench
    table = dict(workbench.dispatcher.operations)
    # Its results are those of the others, which the slow ones show below.
    names = [name for name in workbench.dispatcher.operations_for("agent") if name != "operation"]
    for name in names:
        for fails in (False, True):
            workbench.dispatcher.operations = table | {name: answering(table[name], fails=fails)}
            await person_at_screen.control(LeaveNote(NOTE))
            result = await fitted(name, **least(name))
            assert list(result)[:2] == ["ok", "from_human"], name
            assert (result["ok"], result["from_human"]) == (not fails, [{"text": NOTE}]), name
            if fails:
                assert (list(result)[2:4].count("error"), result["error"]["code"]) == (1, "build_failed")
            assert "omitted" in result or "characters omitted]" not in json.dumps(result), name
            if table[name].slow:
                await check_in_the_background(fitted, workbench, name)


async def check_in_the_background(agent, workbench, name):
    started = await agent(name, **least(name), background=True)
    if "tool" in started:
        followed = await agent("operation", id=started["id"], wait_s=60)
        assert next(iter(followed["result"])) == "ok"
