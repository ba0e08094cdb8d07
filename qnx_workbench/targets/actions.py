"""target_action: the fixed commands that the user's own configuration names."""

from dataclasses import replace

from qnx_workbench.host.commands import MAX_OUTPUT_BYTES
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import ActionResult
from qnx_workbench.targets.long_output import both_ends
from qnx_workbench.targets.target import Target
from qnx_workbench.transport.copying import shell

ACTION_TIMEOUT_S = 120
MAX_RETURNED_BYTES = 64 * 1024

# A service that the action starts would hold our pipes open for as long as it lives, so it gets files.
_DETACHED = """
if [ -d "$1" ]; then base=$1/action-$$; else base=$1-action-$$; fi; shift
(exec "$@") < /dev/null > "$base.out" 2> "$base.err"; status=$?
cat "$base.out"; cat "$base.err" >&2; rm -f "$base.out" "$base.err"
exit $status
"""


def find_action(host: Host, name: str, action: str) -> tuple[str, ...]:
    actions = host.configuration.actions.get(name, {})
    if action not in actions:
        hint = f"The person names them under [actions.{name}] in {host.locations.config / 'config.toml'}."
        if actions:
            hint = f"It has {', '.join(actions)}."
        raise invalid_argument("action", f"{name} has no action {action[:80]!r}", hint)
    return tuple(actions[action])


async def run_action(target: Target, action: str, argv: tuple[str, ...]) -> ActionResult:
    whole = await target.transport.run(shell(_DETACHED, target.scratch, *argv), timeout_s=ACTION_TIMEOUT_S)
    done = replace(whole, stdout=_shortened(whole.stdout), stderr=_shortened(whole.stderr))
    result = ActionResult(
        name=target.name,
        action=action,
        argv=argv,
        exit_code=done.exit_code,
        stdout=done.text,
        stderr=done.stderr.decode(errors="replace"),
        truncated=done != whole,
        duration_s=round(done.duration_s, 3),
    )
    if not done.ok:
        message = f"{action} ended with status {done.exit_code}: {done.complaint}".rstrip(": ")
        raise WorkbenchError("remote_failed", message, "Check its command in config.toml.", partial=result)
    return result


def _shortened(output: bytes) -> bytes:
    unread = b"\n[... the rest was not read ...]\n" if len(output) >= MAX_OUTPUT_BYTES else b""
    return both_ends(output + unread, MAX_RETURNED_BYTES)
