"""Prompts for the two commonest jobs."""

from mcp import MCPError, types

_PROMPTS = {
    "debug_crash": (
        "Find and fix the cause of a crash",
        "The program {source} crashes on the target {target}. Call deploy_and_run with that target and "
        "source. Its `crash` holds the likely cause, the faulting line with locals, and every stack. If you "
        "need another value, use get_crash(target, run_id, expressions, thread, frame). Fix the cause, "
        "not the symptom, then run it again to show that it exits cleanly.",
    ),
    "debug_hang": (
        "Find and fix the cause of a hang",
        "The program {source} hangs on the target {target}. If it is running now, call diagnose. Otherwise "
        "call deploy_and_run with that target and source, stop_on_deadlock: true and a short timeout_s. The "
        "`diagnosis` names the threads that cause it, with source lines; `unseen` says what could not be "
        "read. Fix the cause, then run it again to show that it finishes.",
    ),
}
_ARGUMENTS = [
    types.PromptArgument(name="source", description="The source file or project", required=True),
    types.PromptArgument(name="target", description="The target's name; default local", required=False),
]


async def list_prompts(_context: object, _parameters: object) -> types.ListPromptsResult:
    prompts = [
        types.Prompt(name=name, description=title, arguments=_ARGUMENTS)
        for name, (title, _) in _PROMPTS.items()
    ]
    return types.ListPromptsResult(prompts=prompts)


async def get_prompt(_context: object, parameters: types.GetPromptRequestParams) -> types.GetPromptResult:
    given = parameters.arguments or {}
    if parameters.name not in _PROMPTS:
        raise MCPError(types.INVALID_PARAMS, f"name: the prompts are {', '.join(_PROMPTS)}")
    if not given.get("source"):
        raise MCPError(types.INVALID_PARAMS, "source: name the source file or project")
    title, template = _PROMPTS[parameters.name]
    text = template.format(source=given["source"], target=given.get("target") or "local")
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=title, messages=[message])
