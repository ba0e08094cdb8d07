"""Passes the person's keys to an interactive run, or says why they did not reach it."""

from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.runs.supervisor import Supervisor

MAX_TYPED_CHARACTERS = 1000
"""With its header, such an order fits in one atomic write to a background run's FIFO."""


async def type_at(runs: Supervisor, run_id: str, keys: bytes) -> None:
    """Returns once the runner has taken all of `keys`. It takes either all or none."""
    record, run = runs.record(run_id), runs.live(run_id)
    name = record.program
    ended = invalid_argument("run_id", f"{name} has ended", "Run it again to type at it.")
    if not run or run.ended:
        raise ended
    if not record.interactive:
        hint = "Run it again with interactive=true, on a target that has a free terminal."
        raise invalid_argument("run_id", f"{name} is not interactive", hint)
    if not run.pipe:
        message = f"The link to {record.target} is down, so nothing was typed."
        raise WorkbenchError("target_down", message, "Type again when it is back.")
    match await run.send_keys(keys):
        case "taken":
            return
        case "full":
            message = f"{name} has not read what was typed before, so this was not typed."
            raise WorkbenchError("target_busy", message, "Wait until it reads, or interrupt it with Ctrl+C.")
        case "closed":
            message = f"{name} has closed its terminal, so nothing was typed."
            raise WorkbenchError("unsupported", message, "To end it, use run_stop.")
    if run.ended:
        raise ended
    message = f"{record.target} has not confirmed the keys. They may still arrive."
    raise WorkbenchError("timeout", message, "Check the link with target_status before you type them again.")
