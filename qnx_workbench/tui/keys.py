"""Every key, declared once. The footer, the help, the palette and the key reference are made from this."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from textual.keys import Keys

Need = Literal["nothing", "control", "host"]
"""`control` acts on the session; `host` reads or writes the host's files. A watcher has neither."""

EVERYWHERE, AGENTS, MOVING = "Everywhere", "Steering agents", "Moving"
TARGETS, THREADS, LOG, OUTPUT, CRASHES, AGENT = "Targets", "Threads", "Log", "Output", "Crashes", "Agent"
LISTS, LINES, FAULTS, FILES = "Lists", "Log and output", "Faults", "Files"
CARD, REPLAY = "Request card", "Replay"


@dataclass(frozen=True)
class Action:
    id: str
    group: str
    keys: str
    label: str
    """Its name in the footer, where actions without one are left out."""
    description: str
    needs: Need = "nothing"
    fixed: bool = False


_PANELS = (TARGETS, THREADS, LOG, OUTPUT, CRASHES, AGENT)
_TABLE = (
    *(
        Action(f"show_{name.lower()}", EVERYWHERE, str(number), "", f"Go to {name}", fixed=True)
        for number, name in enumerate(_PANELS, 1)
    ),
    Action("next_panel", EVERYWHERE, "tab", "", "Go to the next panel"),
    Action("previous_panel", EVERYWHERE, "shift+tab", "", "Go to the previous panel"),
    Action("run", EVERYWHERE, "r", "Run", "Pick a program, then build and run it", "control"),
    Action("run_again", EVERYWHERE, "R", "", "Run the last program again", "control"),
    Action("deploy", EVERYWHERE, "d", "", "Deploy and run with arguments and options", "control"),
    Action("build", EVERYWHERE, "b", "Build", "Pick a program and build it", "control"),
    Action("watch", EVERYWHERE, "W", "", "Rebuild and rerun on every save, or stop doing so", "control"),
    Action("stop", EVERYWHERE, "x", "Stop", "Stop the run, or your own call in flight", "control"),
    Action("show_run", EVERYWHERE, "O", "", "Show the run's output"),
    Action("show_build", EVERYWHERE, "B", "", "Show the build and its diagnostics"),
    Action("show_faults", EVERYWHERE, "F", "", "Show device faults and their traffic"),
    Action("show_console", EVERYWHERE, "C", "", "Show the virtual target's serial console"),
    Action("zoom", EVERYWHERE, "z", "Zoom", "Give the panel the whole screen, or give it back"),
    Action("theme", EVERYWHERE, "ctrl+t", "", "Choose a theme"),
    Action("palette", EVERYWHERE, ": ctrl+p", "Commands", "Search every action and operation"),
    Action("help", EVERYWHERE, "? f1", "Help", "Show the keys", fixed=True),
    Action("quit", EVERYWHERE, "q ctrl+q ctrl+c", "Quit", "Quit", fixed=True),
    Action("review", AGENTS, "a", "Review", "Review the oldest request or question", "control", True),
    Action("pause", AGENTS, "P", "Pause", "Pause the agents, or let them resume", "control", True),
    Action("stop_all", AGENTS, "X", "", "Stop all: pause, deny requests, cancel calls", "control", True),
    Action("note", AGENTS, "M", "", "Leave a note for the agent, with the selection attached", "control"),
    Action("level", AGENTS, "L", "", "Set what agents may do on a target, or with builds", "control"),
    Action("take", AGENTS, "T", "", "Take the target for yourself, or give it back", "control"),
    Action("grants", AGENTS, "U", "", "List the grants of this session, and revoke one", "control"),
    Action("follow_agent", AGENTS, "f", "", "Let the panels follow what the agent works on, or not"),
    Action("clients", AGENTS, "I", "", "Show who is connected and who watches"),
    Action("approve", CARD, "y", "Approve", "Approve this call once", "control", True),
    Action("deny", CARD, "n", "Deny", "Deny the call, or decline the question", "control", True),
    Action("deny_with_message", CARD, "m", "Message", "Deny with a message", "control", True),
    Action("grant", CARD, "A", "Allow for session", "Allow this tool here for the session", "control", True),
    Action("answer", CARD, "enter", "Answer", "Answer a question. It never approves a call", "control", True),
    Action("next_request", CARD, "a", "Next", "Show the next request; this one waits", "control", True),
    Action("later", CARD, "escape", "Later", "Leave it waiting", fixed=True),
    Action("up", MOVING, "up k", "", "Up"),
    Action("down", MOVING, "down j", "", "Down"),
    Action("page_up", MOVING, "pageup ctrl+u", "", "A page up"),
    Action("page_down", MOVING, "pagedown ctrl+d", "", "A page down"),
    Action("top", MOVING, "g home", "", "To the top"),
    Action("bottom", MOVING, "G end", "", "To the end, and follow what arrives"),
    Action("back", MOVING, "escape", "Back", "Come out, or clear the filter", fixed=True),
    Action("filter", LISTS, "/", "Filter", "Filter as you type: text or a regular expression; ! inverts"),
    Action("hold", LISTS, "space", "Hold", "Hold the view, or release it. Collection goes on"),
    Action("copy", LISTS, "c", "Copy", "Copy the selection as plain text, or a crash as Markdown"),
    Action("save", LISTS, "ctrl+s", "", "Save what the panel shows to a file", "host"),
    Action("select_target", TARGETS, "enter", "Select", "Look at this target"),
    Action("target_menu", TARGETS, "o", "Actions", "Start, stop, snapshots, sudo and more", "control"),
    Action("add_board", TARGETS, "+", "Add board", "Add a board over SSH", "control"),
    Action("new_machine", TARGETS, "n", "New VM", "Create a virtual target", "control"),
    Action("browse", TARGETS, "l", "Files", "Browse the target's files", "control"),
    Action("inspect", THREADS, "enter", "Details", "Show arguments, memory, descriptors and state history"),
    Action("blocker", THREADS, "o", "Blocker", "Go to what this thread waits for"),
    Action("wait_graph", THREADS, "w", "Waits", "Draw who waits for whom"),
    Action("sort", THREADS, "s", "Sort", "Sort by the next column"),
    Action("reverse", THREADS, "S", "", "Reverse the order"),
    Action("whole_host", THREADS, "H", "Host", "On local, show every process, or only the workspace's"),
    Action("tree", THREADS, "t", "", "Show a tree of processes, or a flat list"),
    Action("signal", THREADS, "K", "", "Send the process a signal, after confirming", "control"),
    Action("search", LINES, "ctrl+f", "Search", "Search, keeping the lines around"),
    Action("next_match", LINES, "n", "", "Next match"),
    Action("previous_match", LINES, "N", "", "Previous match"),
    Action("next_error", LINES, "e", "Error", "Next error"),
    Action("previous_error", LINES, "E", "", "Previous error"),
    Action("wrap", LINES, "w", "", "Wrap long lines, or cut them"),
    Action("mark", LINES, "V", "", "Start or drop a range of lines, to copy or to attach"),
    Action("severity", LOG, "v", "Severity", "Raise the least severity shown"),
    Action("only_process", LOG, "p", "Process", "Show only this line's process, or all again"),
    Action("read_entry", LOG, "enter", "", "Show the whole entry"),
    Action("previous_run", OUTPUT, "[", "", "Show the run, or the shim, before"),
    Action("next_run", OUTPUT, "]", "", "Show the run, or the shim, after"),
    Action("explain", OUTPUT, "enter", "Why", "Show the run's diagnosis or crash"),
    Action("type", OUTPUT, "enter i", "Type", "Type at the serial console, until Ctrl+]", "control"),
    Action("edit", OUTPUT, "o", "Editor", "Open $EDITOR at the diagnostic or the frame", "host"),
    Action("add_rule", FAULTS, "+", "Add rule", "Add a rule to the shim", "control"),
    Action("pause_faults", FAULTS, "p", "Pause faults", "Let requests pass untouched, or resume", "control"),
    Action("clear_faults", FAULTS, "-", "Clear", "Remove every rule", "control"),
    Action("start_shim", FAULTS, "s", "New shim", "Put a shim in front of a device", "control"),
    Action("stop_shim", FAULTS, "S", "", "Take the shim away", "control"),
    Action("expand", CRASHES, "enter", "Expand", "Open or close a frame or a variable"),
    Action("previous_thread", CRASHES, "[", "", "Previous thread"),
    Action("next_thread", CRASHES, "]", "Thread", "Next thread"),
    Action("evaluate", CRASHES, "=", "Evaluate", "Evaluate an expression in this frame", "host"),
    Action("choose_crash", CRASHES, "l", "List", "Choose among the crashes"),
    Action("open_call", AGENT, "enter", "Open", "Show arguments, commands and result, then the run or crash"),
    Action("related", AGENT, "o", "Go to", "Go to the call's run, crash or build"),
    Action("cancel", AGENT, "x", "Cancel", "Cancel this call", "control"),
    Action("open_file", FILES, "enter", "Open", "Enter the folder, or view the file", "control"),
    Action("parent", FILES, "backspace -", "Up", "Go to the folder above", "control"),
    Action("go_to", FILES, "l", "Path", "Type a path", "control"),
    Action("download", FILES, "s", "Download", "Copy the file to the workspace", "control"),
    Action("upload", FILES, "u", "Upload", "Copy a file into this folder", "control"),
    Action("step_back", REPLAY, ",", "Previous call", "Step one call back"),
    Action("step_on", REPLAY, ".", "Next call", "Step one call on"),
    Action("step_first", REPLAY, "<", "", "Go to the session's start"),
    Action("step_last", REPLAY, ">", "", "Go to the session's end"),
)  # fmt: skip
ACTIONS = {action.id: action for action in _TABLE}

_ALWAYS = (EVERYWHERE, AGENTS, MOVING, LISTS, REPLAY)
_SHARED_WITH_LINES = (LOG, OUTPUT, FAULTS)
_NAMES = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "up": "↑", "down": "↓"}
_NAMED_KEYS = {key.value for key in Keys}


def spell(key: str) -> str:
    """Returns a key's name as a person reads it."""
    return key if len(key) == 1 else _NAMES.get(key, key.title())


def _meet(first: Action, second: Action) -> bool:
    """Whether both can apply at once, so that they need different keys."""
    groups = {first.group, second.group}
    shares_lines = LINES in groups and not groups.isdisjoint(_SHARED_WITH_LINES)
    return len(groups) == 1 or shares_lines or not groups.isdisjoint(_ALWAYS)


class Keymap:
    """The keys in force. An override that cannot hold is left out, and explained in `problems`."""

    def __init__(self, overrides: Mapping[str, str] | None = None) -> None:
        self.problems: list[str] = []
        wanted: dict[str, list[str]] = {}
        for name, text in (overrides or {}).items():
            keys = [text] if len(text) == 1 else re.findall(r"[^\s,]+", text)
            if problem := _check(name, keys):
                self.problems.append(problem)
            else:
                wanted[name] = keys
        self._keys = {name: wanted.get(name, action.keys.split()) for name, action in ACTIONS.items()}
        while clash := next(filter(None, map(self._clash, wanted)), None):
            name, problem = clash
            self.problems.append(problem)
            self._keys[name] = ACTIONS[name].keys.split()
            del wanted[name]

    def find(self, key: str, among: Iterable[str]) -> str | None:
        return next((name for name in among if key in self._keys.get(name, ())), None)

    def first(self, name: str) -> str:
        return spell(self._keys[name][0])

    def all(self, name: str) -> list[str]:
        return [spell(key) for key in self._keys[name]]

    def _clash(self, name: str) -> tuple[str, str] | None:
        added = set(self._keys[name]) - set(ACTIONS[name].keys.split())
        for other, keys in self._keys.items():
            if other != name and not added.isdisjoint(keys) and _meet(ACTIONS[name], ACTIONS[other]):
                advice = f"Choose another, or move {other} too."
                return name, f"[keys] {name}: that key is taken by {other}. {advice}"
        return None


def _check(name: str, keys: list[str]) -> str | None:
    if name not in ACTIONS:
        close = difflib.get_close_matches(name, ACTIONS, n=1)
        advice = f"Did you mean {close[0]}?" if close else "See docs/keys.md."
        return f"[keys] has no action {name}. {advice}"
    if ACTIONS[name].fixed:
        return f"[keys] {name} is fixed, and cannot be moved. Remove that line."
    if not keys or any(len(key) > 1 and key not in _NAMED_KEYS for key in keys):
        return f'[keys] {name} names no key. Write a character, or a name such as "f5" or "ctrl+r".'
    return None
