"""Adding boards, the life of virtual targets, sudo and signals."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.targets import NAME_PATTERN, TargetInfo
from qnx_workbench.model.wire import Json
from qnx_workbench.tui.dialogs.form import Form
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Confirmation, Prompt
from qnx_workbench.tui.flows import reports
from qnx_workbench.tui.flows.operations import fill_and_call
from qnx_workbench.tui.kit.words import clock, size
from qnx_workbench.tui.screen_state import ScreenState

Flow = Callable[[], Awaitable[object]]
_BOARD_FORM = {
    "properties": {
        "name": {
            "type": "string",
            "pattern": NAME_PATTERN,
            "description": "A short lower-case name, such as rpi4.",
        },
        "address": {
            "type": "string",
            "description": "user@host, user@host:port, or an alias in ~/.ssh/config.",
        },
        "key": {
            "type": "string",
            "description": "A private key. Empty: ssh-agent, ~/.ssh/config and the usual keys.",
        },
        "jump": {"type": "string", "description": "Jump hosts, as for ssh -J."},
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
    ui: ScreenState, tool: str, arguments: Json, secrets: Mapping[str, str] = _SECRETS
) -> Json | None:
    """The secrets that the person gives are added to `arguments`."""
    while True:
        try:
            return await ui.call(tool, arguments)
        except WorkbenchError as error:
            if (needed := (error.details or {}).get("needs", "")) not in secrets:
                raise
            about = f"{error.message}\n{secrets[needed]}"
            if not (secret := await ui.ask_when_free(Prompt(needed.title(), about, secret=True))):
                return None
            arguments[needed] = secret


async def add_board(ui: ScreenState) -> None:
    values: Json | None = {}
    problem = ""
    while values := await ui.ask_when_free(Form("Add a board", _BOARD_FORM, values or {}, problem=problem)):
        try:
            await _add(ui, values)
            return
        except WorkbenchError as error:
            problem = f"{error.message} {error.hint}"


async def _add(ui: ScreenState, values: Json) -> None:
    where = {name: value for name, value in values.items() if name != "name"}
    ui.say(f"Asking {values['address']} for its host key…")
    try:
        shown = await _call_asking_secrets(ui, "target_fingerprint", where)
    finally:
        ui.toasts = []
    if shown is None:
        return
    facts = [
        row
        for key in (*shown["jumps"], shown)
        for row in (
            ("host" if key is shown else "through", key["address"]),
            ("key", f"{key['fingerprint']} ({key['algorithm']})"),
            ("known_hosts", _KNOWN_HOSTS[key["known_hosts"]]),
        )
    ]
    text = (
        "To check it, run `ssh-keygen -lf` on the board's host key, which QNX keeps in /data/var/ssh "
        "and Linux in /etc/ssh. From now on, any other key is refused."
    )
    if not await ui.ask_when_free(Confirmation("Is this the board's key?", text, facts, yes="Trust it")):
        return
    jumps = [each["fingerprint"] for each in shown["jumps"]]
    trusted = {"fingerprint": shown["fingerprint"], "jump_fingerprints": jumps}
    if await _call_asking_secrets(ui, "target_add", values | where | trusted):
        ui.want_target(values["name"])
        ui.say(f"Added {values['name']}.", "ok")


async def new_machine(ui: ScreenState) -> None:
    def watch_it_boot(arguments: Json) -> None:
        ui.want_target(arguments["name"])
        ui.show("output", "console")

    if made := await fill_and_call(
        ui,
        "target_create",
        {},
        title="Create a virtual target",
        sending=watch_it_boot,
        explanations=_MACHINE_HELP,
    ):
        ui.say(f"{made['name']} is up.", "ok", made.get("note"))


async def target_menu(ui: ScreenState, target: TargetInfo) -> None:
    name = target.name
    entries: list[tuple[str, str, Flow]] = []
    if target.kind == "qemu":
        stopped = target.state == "stopped"
        power = ("Start", "Boot it", partial(_start, ui, name))
        entries += [power if stopped else ("Stop", "Power it off", partial(_stop, ui, name))]
        entries.append(("Snapshots", "Save, restore or delete", partial(_snapshots, ui, name)))
    entries.append(("Status", "Probe it now", partial(reports.show_status, ui, name)))
    entries.append(("Diagnose", "Look for hangs and leaks", partial(reports.show_diagnosis, ui, name)))
    if target.kind != "local":
        label = "Disable sudo" if target.sudo else "Enable sudo"
        entries.append(
            (label, "For inspection, cores and the shim", partial(_sudo, ui, name, not target.sudo))
        )
        if isinstance(target.ssh, Problem) and (target.ssh.details or {}).get("needs") == "passphrase":
            entries.insert(0, ("Unlock", "Give its key's passphrase", partial(_unlock, ui, name)))
        for action in target.actions or ():
            act = partial(reports.run_action, ui, name, action)
            entries.append((action, "From your configuration", act))
        word, about = (
            ("Destroy", "Delete it and its disk") if target.kind == "qemu" else ("Remove", "Forget it")
        )
        entries.append((word, about, partial(_remove, ui, target)))
    if flow := await ui.ask(Picker(name, [Option(flow, label, about) for label, about, flow in entries])):
        await flow()


async def _start(ui: ScreenState, name: str) -> None:
    ui.select_target(name)
    ui.show("output", "console")
    await ui.call("target_start", {"name": name})
    ui.say(f"{name} is up.", "ok")


async def _stop(ui: ScreenState, name: str) -> None:
    if await ui.ask(Confirmation(f"Stop {name}?", "Whatever runs on it ends.", yes="Stop")):
        await ui.call("target_stop", {"name": name})
        ui.say(f"{name} is stopped.", "ok")


async def _sudo(ui: ScreenState, name: str, enable: bool) -> None:
    if await _call_asking_secrets(ui, "target_sudo", {"name": name, "enable": enable}, _SUDO_SECRETS):
        ui.say(f"sudo is {'on' if enable else 'off'} for {name}.", "ok")


async def _unlock(ui: ScreenState, name: str) -> None:
    if passphrase := await ui.ask(Prompt("Passphrase", _SECRETS["passphrase"], secret=True)):
        await ui.call("target_unlock", {"name": name, "passphrase": passphrase})
        ui.say(f"The key of {name} is unlocked.", "ok")


async def _remove(ui: ScreenState, target: TargetInfo) -> None:
    virtual = target.kind == "qemu"
    loss = (
        "Its disk and snapshots are deleted, unless it was adopted."
        if virtual
        else "The board is left as it is."
    )
    title = f"{'Destroy' if virtual else 'Remove'} {target.name}?"
    typed = await ui.ask(Prompt(title, f"{loss} Type its name to confirm."))
    if typed and typed != target.name:
        ui.say(f"That is not its name, so {target.name} is kept.", "warning")
    elif typed:
        await ui.call(
            "target_destroy" if virtual else "target_unregister", {"name": target.name, "confirm": typed}
        )
        ui.say(f"{target.name} is gone.", "ok")


async def _snapshots(ui: ScreenState, name: str) -> None:
    saved = (await ui.call("target_snapshot", {"name": name, "action": "list"}))["snapshots"]
    options = [Option(("save", ""), "Save a new snapshot")]
    for action in ("restore", "delete"):
        for each in reversed(saved):
            about = f"{clock(each['saved_at'])}, {size(each['size'])}"
            options.append(Option((action, each["tag"]), f"{action.title()} {each['tag']}", about))
    if not (chosen := await ui.ask_when_free(Picker(f"Snapshots of {name}", options))):
        return
    action, tag = chosen
    if action == "save":
        tag = await ui.ask(Prompt("Save a snapshot", "Its tag, such as before-update.")) or ""
    else:
        loss = (
            f"Everything on {name} since then is lost." if action == "restore" else "This cannot be undone."
        )
        tag = tag if await ui.ask(Confirmation(f"{action.title()} {tag}?", loss, yes=action.title())) else ""
    if tag:
        result = await ui.call("target_snapshot", {"name": name, "action": action, "tag": tag})
        ui.say(f"{action.title()}d {tag}.", "ok", result.get("note"))


async def send_signal(ui: ScreenState, pid: int, program: str) -> None:
    target = ui.target
    options = [Option(name, f"SIG{name}", about) for name, about in _SIGNALS.items()]
    if not (signal := await ui.ask(Picker(f"Signal {program} ({pid})", options))):
        return
    facts = [("target", target), ("process", f"{program} ({pid})"), ("signal", f"SIG{signal}")]
    if await ui.ask(Confirmation("Send this signal?", "It goes to the whole process.", facts, yes="Send")):
        result = await ui.call("process_stop", {"target": target, "pid": pid, "signal": signal})
        outcome = "has ended" if result["exited"] else "is still running"
        ui.say(f"{program} ({pid}) {outcome}.", "ok" if result["exited"] else "warning")
