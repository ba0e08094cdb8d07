"""What the person does with a target: adding it, its menu of actions and pages, and signals."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import product
from typing import TypeVar

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import HostKeys, ProcessStopped, SnapshotResult, TargetInfo
from qnx_workbench.model.wire import Json, from_wire, without
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Confirmation, Prompt
from qnx_workbench.tui.flows.operations import FormText, call_and_show, fill_and_call
from qnx_workbench.tui.outside import open_shell
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.words import clock, size

T = TypeVar("T")
Flow = Callable[[], Awaitable[object]]
_BOARD_FORM = {
    "properties": {
        "name": {"description": "A short lower-case name, such as rpi4."},
        "address": {"description": "user@host, user@host:port, or an alias in ~/.ssh/config."},
        "key": {"description": "A private key. Empty: ssh-agent, ~/.ssh/config and the usual keys."},
        "jump": {"description": "Jump hosts, as for ssh -J."},
    },
    "required": ["name", "address"],
}
_KNOWN_HOSTS = {
    "matches": "has this same key",
    "differs": "HAS A DIFFERENT KEY: the board was reinstalled, or this is not the board",
    "absent": "does not know this host",
}
_SECRETS = {
    "passphrase": "The key stays open until the workbench ends. Its passphrase is never stored.",
    "password": "Type the login's password. It is used once, to install a key, and never stored.",
}
_SUDO_SECRETS = _SECRETS | {"password": "It is held in memory until the workbench ends, and never stored."}
_MACHINE_HELP = {
    "name": "A short lower-case name, such as vm.",
    "os": "qnx needs the SDP; linux is a small guest that needs no licence.",
    "arch": "One that is not this machine's is emulated, which is slower.",
    "ram": "Such as 512M or 2G.",
    "cpus": "1 to 4.",
    "boot_timeout_s": "How many seconds the boot may take.",
}
_SIGNALS = {
    "TERM": "ask it to end", "KILL": "end it at once", "INT": "as Ctrl+C", "HUP": "hang up, or reload",
    "QUIT": "end it with a core", "USR1": "the program's own", "USR2": "the program's own",
}  # fmt: skip


async def _call_asking_secrets(
    ui: ScreenState, kind: type[T], tool: str, arguments: Json, secrets: Mapping[str, str] = _SECRETS
) -> T | None:
    """Makes a call, adding each secret that it needs to `arguments`. Returns None if the person gives up."""
    while True:
        try:
            return await ui.client.call_for(kind, tool, arguments)
        except WorkbenchError as error:
            if (needed := error.problem.needs) not in secrets:
                raise
            about = f"{error.message}\n{secrets[needed]}"
            if not (secret := await ui.ask_when_free(Prompt(needed.title(), about, secret=True))):
                return None
            arguments[needed] = secret


async def add_board(ui: ScreenState) -> None:
    from qnx_workbench.tui.dialogs.form import Form  # The first paint does without its widgets.

    values: Json | None = {}
    problem = ""
    while values := await ui.ask_when_free(Form("Add a board", _BOARD_FORM, values or {}, problem=problem)):
        try:
            await _add(ui, values)
            return
        except WorkbenchError as error:
            problem = f"{error.message} {error.hint}"


async def _add(ui: ScreenState, values: Json) -> None:
    where = without(values, "name")
    ui.say(f"Asking {values['address']} for its host key…")
    try:
        shown = await _call_asking_secrets(ui, HostKeys, "target_fingerprint", where)
    finally:
        ui.clear_toasts()
    if shown is None:
        return
    facts = []
    for key in (*shown.jumps, shown):
        facts.append(("host" if key is shown else "through", key.address))
        facts.append(("key", f"{key.fingerprint} ({key.algorithm})"))
        facts.append(("known_hosts", _KNOWN_HOSTS[key.known_hosts]))
    text = (
        "To check it, run `ssh-keygen -lf` on the board's host key, which QNX keeps in /data/var/ssh "
        "and Linux in /etc/ssh. From now on, any other key is refused."
    )
    if not await ui.ask_when_free(Confirmation("Is this the board's key?", text, facts, yes="Trust it")):
        return
    jumps = [key.fingerprint for key in shown.jumps]
    trusted = {"fingerprint": shown.fingerprint, "jump_fingerprints": jumps}
    if await _call_asking_secrets(ui, TargetInfo, "target_add", values | where | trusted):
        ui.want_target(values["name"])
        ui.say(f"Added {values['name']}.")


async def new_machine(ui: ScreenState) -> None:
    async def create(arguments: Json) -> Json:
        ui.want_target(arguments["name"])
        ui.show("output", "console")
        return await ui.call("target_create", arguments)

    text = FormText("Create a virtual target", _MACHINE_HELP)
    if result := await fill_and_call(ui, "target_create", {}, text, send=create):
        made = await asyncio.to_thread(from_wire, TargetInfo, result)
        ui.say(f"{made.name} is up.", hint=made.note)


async def target_menu(ui: ScreenState, target: TargetInfo) -> None:
    name = target.name
    options: list[Option[Flow]] = []

    def offer(label: str, about: str, flow: Callable[..., Awaitable[None]], *more: object) -> None:
        options.append(Option(partial(flow, ui, name, *more), label, about))

    if target.kind != "local" and target.problem and target.problem.needs == "passphrase":
        offer("Unlock", "Give its key's passphrase", _unlock)
    if target.kind == "qemu":
        if target.state == "stopped":
            offer("Start", "Boot it", _start)
        else:
            offer("Stop", "Power it off", _stop)
        offer("Snapshots", "Save, restore or delete", _snapshots)
    offer("Shell", "Leave the screen for a shell on it", open_shell)
    offer("Status", "Probe it now", _show_status)
    offer("Diagnose", "Look for hangs and leaks", _show_diagnosis)
    if target.kind != "local":
        label = "Disable sudo" if target.sudo else "Enable sudo"
        offer(label, "For inspection, cores and the shim", _sudo, not target.sudo)
        for action in target.actions or ():
            offer(action, "From your configuration", _run_action, action)
    if target.kind == "qemu":
        offer("Destroy", "Delete it and its disk", _remove, True)
    elif target.kind == "ssh":
        offer("Remove", "Forget it", _remove, False)
    if flow := await ui.ask(Picker(name, options)):
        await flow()


async def _start(ui: ScreenState, name: str) -> None:
    ui.select_target(name)
    ui.show("output", "console")
    await ui.call("target_start", {"name": name})
    ui.say(f"{name} is up.")


async def _stop(ui: ScreenState, name: str) -> None:
    if await ui.ask(Confirmation(f"Stop {name}?", "Whatever runs on it ends.", yes="Stop")):
        await ui.call("target_stop", {"name": name})
        ui.say(f"{name} is stopped.")


async def _sudo(ui: ScreenState, name: str, enable: bool) -> None:
    arguments = {"name": name, "enable": enable}
    if await _call_asking_secrets(ui, TargetInfo, "target_sudo", arguments, _SUDO_SECRETS):
        ui.say(f"sudo is {'on' if enable else 'off'} for {name}.")


async def _unlock(ui: ScreenState, name: str) -> None:
    if passphrase := await ui.ask(Prompt("Passphrase", _SECRETS["passphrase"], secret=True)):
        await ui.call("target_unlock", {"name": name, "passphrase": passphrase})
        ui.say(f"The key of {name} is unlocked.")


async def _remove(ui: ScreenState, name: str, is_virtual: bool) -> None:
    verb, tool, loss = "Remove", "target_unregister", "The board is left as it is."
    if is_virtual:
        verb, tool = "Destroy", "target_destroy"
        loss = "Its disk and snapshots are deleted, unless it was adopted."
    typed = await ui.ask(Prompt(f"{verb} {name}?", f"{loss} Type its name to confirm."))
    if typed == name:
        await ui.call(tool, {"name": name, "confirm": typed})
        ui.say(f"{name} is gone.")
    elif typed:
        ui.say(f"That is not its name, so {name} is kept.", "warning")


async def _snapshots(ui: ScreenState, name: str) -> None:
    async def perform(arguments: Json) -> SnapshotResult:
        return await ui.client.call_for(SnapshotResult, "target_snapshot", {"name": name, **arguments})

    options = [Option(("save", ""), "Save a new snapshot")]
    for action, saved in product(("restore", "delete"), (await perform({"action": "list"})).snapshots[::-1]):
        about = f"{clock(saved.saved_at)}, {size(saved.size)}"
        options.append(Option((action, saved.tag), f"{action.title()} {saved.tag}", about))
    if not (chosen := await ui.ask_when_free(Picker(f"Snapshots of {name}", options))):
        return
    action, tag = chosen
    loss = f"Everything on {name} since then is lost." if action == "restore" else "This cannot be undone."
    if action == "save":
        tag = await ui.ask(Prompt("Save a snapshot", "Its tag, such as before-update.")) or ""
    elif not await ui.ask(Confirmation(f"{action.title()} {tag}?", loss, yes=action.title())):
        return
    if tag:
        ui.say(f"{action.title()}d {tag}.", hint=(await perform({"action": action, "tag": tag})).note)


async def send_signal(ui: ScreenState, pid: int, program: str) -> None:
    target = ui.target
    options = [Option(name, f"SIG{name}", about) for name, about in _SIGNALS.items()]
    if not (signal := await ui.ask(Picker(f"Signal {program} ({pid})", options))):
        return
    facts = [("target", target), ("process", f"{program} ({pid})"), ("signal", f"SIG{signal}")]
    if await ui.ask(Confirmation("Send this signal?", "It goes to the whole process.", facts, yes="Send")):
        arguments = {"target": target, "pid": pid, "signal": signal}
        exited = (await ui.client.call_for(ProcessStopped, "process_stop", arguments)).exited
        outcome = "has ended" if exited else "is still running"
        ui.say(f"{program} ({pid}) {outcome}.", "information" if exited else "warning")


async def _show_status(ui: ScreenState, name: str) -> None:
    await call_and_show(ui, f"Status of {name}", "target_status", {"name": name})


async def _show_diagnosis(ui: ScreenState, name: str) -> None:
    await call_and_show(ui, f"Diagnosis of {name}", "diagnose", {"target": name})


async def _run_action(ui: ScreenState, name: str, action: str) -> None:
    await call_and_show(ui, action, "target_action", {"name": name, "action": action})
