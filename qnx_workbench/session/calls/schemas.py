"""An operation's JSON schemas, and the check of arguments against them."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import field, is_dataclass, make_dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from qnx_workbench.model.arguments import Arguments, name_field
from qnx_workbench.model.calls import CallProgress
from qnx_workbench.model.errors import Problem, WorkbenchError, invalid_argument
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json, sent_fields, without
from qnx_workbench.session.calls.operation import Operation

MAX_ARGUMENT_BYTES = 2 * 1024 * 1024
MAX_ARGUMENT_VALUES = 20_000
MAX_ARGUMENT_DEPTH = 8
MAX_PURPOSE_CHARACTERS = 200
BACKGROUND = "background"
PURPOSE = "purpose"
_NAMED_SCHEMAS = ("properties", "$defs")


def excess_of(arguments: Mapping[str, Any]) -> WorkbenchError | None:
    """Returns an error for arguments that are too large even to keep. This takes a bounded time."""
    hint = "Put bulk data in a file in the workspace."
    level: list[Any] = [arguments]
    count = 0
    for _ in range(MAX_ARGUMENT_DEPTH):
        containers = [value for value in level if isinstance(value, Mapping | list | tuple)]
        if (count := count + sum(map(len, containers))) > MAX_ARGUMENT_VALUES:
            return invalid_argument("arguments", f"hold over {MAX_ARGUMENT_VALUES} values", hint)
        level = [
            item for held in containers for item in (held.values() if isinstance(held, Mapping) else held)
        ]
    if level:
        return invalid_argument("arguments", f"are nested over {MAX_ARGUMENT_DEPTH} deep", hint)
    if len(json.dumps(dict(arguments), default=str)) > MAX_ARGUMENT_BYTES:
        return invalid_argument("arguments", f"are over {MAX_ARGUMENT_BYTES} bytes", hint)
    return None


def split_purpose(arguments: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Returns a call's purpose, on one short line, and its other arguments."""
    others = dict(arguments)
    if not isinstance(others.get(PURPOSE), str):
        return None, others
    return sanitise(" ".join(others.pop(PURPOSE).split()), limit=MAX_PURPOSE_CHARACTERS) or None, others


def validate_arguments(operation: Operation, arguments: Mapping[str, Any]) -> Arguments:
    given = dict(arguments)
    # A read takes it too, since an agent that has learnt to give one should not be refused for that.
    if not isinstance(given.pop(PURPOSE, None), str | None):
        raise invalid_argument(PURPOSE, "must be text", "Say in one line why you make this call.")
    if operation.slow and not isinstance(given.pop(BACKGROUND, None), bool | None):
        raise invalid_argument(BACKGROUND, "must be true or false", "Leave it out to wait for the result.")
    meant = _as_meant(given, input_schema(operation, for_person=True))
    try:
        return operation.arguments.model_validate_json(json.dumps(meant))
    except ValidationError as error:
        raise _explain(operation, error) from error


def _as_meant(value: Any, schema: Json) -> Any:
    """Drops null for an optional argument and turns 2.0 into 2, since some clients send those."""
    if isinstance(value, dict) and "properties" in schema:
        optional = schema["properties"].keys() - schema.get("required", ())
        kept = ((name, item) for name, item in value.items() if item is not None or name not in optional)
        return {name: _as_meant(item, schema["properties"].get(name, {})) for name, item in kept}
    if isinstance(value, list) and schema.get("or_a_list"):
        return [_as_meant(item, without(schema, "or_a_list")) for item in value]
    if isinstance(value, list) and "properties" in schema.get("items", ()):
        return [_as_meant(item, schema["items"]) for item in value]
    takes_integers = any(choice.get("type") == "integer" for choice in schema.get("anyOf", [schema]))
    return int(value) if takes_integers and isinstance(value, float) and value.is_integer() else value


def _explain(operation: Operation, error: ValidationError) -> WorkbenchError:
    known = list(input_schema(operation)["properties"])
    hint = f"{operation.name} takes {', '.join(known) or 'no arguments'}."
    errors = []
    for fault in error.errors()[:20]:
        name = name_field(fault["loc"])[:200] or "arguments"
        problem = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            problem = "unknown argument"
            if close := difflib.get_close_matches(name, known, n=1):
                hint = f"Did you mean {close[0]}? {hint}"
        errors.append({"field": name, "problem": problem})
    message = "; ".join(f"{fault['field']}: {fault['problem']}" for fault in errors)
    return WorkbenchError("invalid_argument", message, hint, details={"errors": errors})


def input_schema(operation: Operation, *, for_person: bool = False) -> Json:
    schema = _arguments_schema(operation.arguments)
    if not for_person:
        offered = {name: node for name, node in schema["properties"].items() if node.get("for_agents", True)}
        for name in operation.arguments.as_for_a_run:
            items = {"items": {"type": "object"}} if "items" in offered[name] else {}
            kept = {key: value for key, value in offered[name].items() if key in ("type", "or_a_list")}
            offered[name] = {**kept, **items, "description": "As for deploy_and_run"}
        offered = {name: _with_list(node) for name, node in offered.items()}
        if operation.annotation != "read_only" and not operation.while_paused:
            offered[PURPOSE] = {"type": "string", "description": "Why, in one line for the person"}
        schema = schema | {"properties": offered}
    if not operation.slow:
        return schema
    background = {"type": "boolean", "description": "Return an id for operation"}
    return schema | {"properties": schema["properties"] | {BACKGROUND: background}}


def _with_list(node: Json) -> Json:
    if not node.get("or_a_list"):
        return node
    one = without(node, "or_a_list", "description")
    either = {"anyOf": [one, {"type": "array", "items": {"type": one["type"]}}]}
    return either | {key: node[key] for key in node.keys() & {"description"}}


def output_schema(operation: Operation) -> Json:
    return _result_schema(operation.result, operation.slow)


@cache
def _arguments_schema(arguments: Any) -> Json:
    """Returns a small schema, since agents pay for it in every turn, with no $ref, which some ignore."""
    schema = arguments.model_json_schema()
    schema.pop("description", None)
    definitions = schema.pop("$defs", {})

    def shrink(node: Json) -> Json:
        choices = [choice for choice in node.get("anyOf", ()) if choice != {"type": "null"}]
        if len(choices) == 1:
            node = choices[0] | without(node, "anyOf")
        elif choices:
            node = node | {"anyOf": choices}
        if node.get("or_a_list"):
            node = node["oneOf"][0] | without(node, "oneOf")
        if reference := node.get("$ref"):
            definition = definitions[reference.rpartition("/")[2]]
            node = without(definition, "description") | without(node, "$ref")
        default = node.get("default")
        dropped = ("title", "default") if default is False or default in (None, [], {}) else ("title",)
        return without(node, *dropped)

    shrunk: Json = _rewrite(schema, shrink)
    if target := shrunk["properties"].get("target"):
        # Agents copy it from target_list, so its pattern would tell them nothing.
        shrunk["properties"]["target"] = without(target, "pattern")
    return shrunk


@cache
def _result_schema(result: Any, slow: bool) -> Json:
    kinds = [Problem, _as_sent(result), *([CallProgress] if slow else [])]
    inputs: Any = [(index, "serialization", TypeAdapter(kind)) for index, kind in enumerate(kinds)]
    by_index, shared = TypeAdapter.json_schemas(inputs)
    problem, *successes = by_index.values()
    failure = {"properties": {"ok": {"const": False}, "error": problem}, "required": ["ok", "error"]}
    schema = {
        "type": "object",
        "properties": {
            "ok": {"type": "boolean"},
            "from_human": {"type": "array"},
            "omitted": {"type": "array"},
        },
        "required": ["ok"],
        "anyOf": [*successes, failure],
        **shared,
    }
    bare: Json = _rewrite(schema, _leaner)
    return bare


def _as_sent(result: Any) -> Any:
    """Returns a type whose fields are those on the wire, for a result that has `inline()` parts."""
    if not is_dataclass(result) or not any("." in path for path in sent_fields(result)):
        return result
    sent = [(part.name, part.type, field(default=part.default)) for part in sent_fields(result).values()]
    return make_dataclass(result.__name__, sent, kw_only=True)  # type: ignore[union-attr]


def _leaner(node: Json) -> Json:
    """Returns the same rule in fewer words. Clients check every result, and anyOf is slow to check."""
    node = without(node, "title", "description", "default")
    match node.get("anyOf"):
        case [{"type": str(kind)} as value, {"type": "null"}] if not {"enum", "const"} & value.keys():
            return {**without(node, "anyOf"), **value, "type": [kind, "null"]}
    return node


def _rewrite(schema: Any, change: Any) -> Any:
    """Applies `change` to every schema in `schema`, but not to a property that is merely named `title`."""
    if isinstance(schema, list):
        return [_rewrite(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: _rewrite(inner, change) for name, inner in value.items()}
        if key in _NAMED_SCHEMAS
        else _rewrite(value, change)
        for key, value in change(schema).items()
    }
