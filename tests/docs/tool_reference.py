"""Writes docs/tools.md from the table of operations: `make reference`."""

import json
from typing import get_args

from qnx_workbench.model.errors import ErrorCode
from qnx_workbench.operations.table import load_operations
from qnx_workbench.session.calls.schemas import input_schema, output_schema
from tests.support.needs import PROJECT

PAGE = PROJECT / "docs" / "tools.md"
_HEAD = """\
# Tool reference

`make reference` generates this page from the table of operations. [Agents](agents.md) explains the envelope.
A result field marked `?` is left out when it does not apply. These are the fields of the full form.
"""
_BOUNDS = {
    "minimum": "≥ {}",
    "exclusiveMinimum": "> {}",
    "maximum": "≤ {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}


def type_of(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if schema.get("type") == "array":
        return f"list of {type_of(schema.get('items', {}))}"
    return schema.get("type", "any")


def argument_rows(schema, prefix=""):
    for name, argument in schema["properties"].items():
        default = "required" if name in schema.get("required", ()) else ""
        if "default" in argument:
            default = f"`{json.dumps(argument['default'])}`"
        notes = [
            argument.get("description"),
            *(text.format(argument[key]) for key, text in _BOUNDS.items() if key in argument),
        ]
        yield f"| `{prefix}{name}` | {type_of(argument)} | {default} | {'; '.join(filter(None, notes))} |"
        for inner, joint in ((argument, "."), (argument.get("items", {}), "[].")):
            if "properties" in inner:
                yield from argument_rows(inner, prefix + name + joint)


def fields_of(shape, shapes):
    def field(name, schema):
        inner = [other for other in shapes if f'"#/$defs/{other}"' in json.dumps(schema)]
        return f"`{name}{'' if name in shape.get('required', ()) else '?'}`" + (
            f" ({', '.join(inner)})" if inner else ""
        )

    return ", ".join(field(*entry) for entry in shape.get("properties", {}).items())


def render():
    tools = sorted(
        (tool for tool in load_operations().values() if tool.for_agents and tool.listed),
        key=lambda tool: tool.name,
    )
    lines, shapes = [_HEAD, ", ".join(f"[{tool.name}](#{tool.name})" for tool in tools), ""], {}
    for tool in tools:
        arguments, result = input_schema(tool), output_schema(tool)
        shapes |= result["$defs"]
        lines += [f"## {tool.name}", "", tool.description, ""]
        if arguments["properties"]:
            lines += [
                "| Argument | Type | Default | Notes |",
                "|---|---|---|---|",
                *argument_rows(arguments),
                "",
            ]
        hints = tool.annotation.replace("_", "-") + (", idempotent" if tool.idempotent else "")
        lines += [f"Result: {type_of(result['anyOf'][0])}. Annotated {hints}.", ""]
    lines += ["## Results", "", "| Shape | Fields |", "|---|---|"]
    lines += [f"| {name} | {fields_of(shape, shapes)} |" for name, shape in sorted(shapes.items())]
    lines += ["", "## Error codes", "", ", ".join(f"`{code}`" for code in get_args(ErrorCode))]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
