"""The person's keys in a debugging session. Each is a call of the same tool that agents use."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from qnx_workbench.model.debugging import Breakpoint, Trigger
from qnx_workbench.model.wire import Json, to_wire
from qnx_workbench.tui.dialogs.simple import Confirmation, Prompt
from qnx_workbench.tui.flows.debugging import open_gdb, place_at
from qnx_workbench.tui.keys import EDIT, Action, Need
from qnx_workbench.tui.outside import edit
from qnx_workbench.tui.panels.debugger.looking import DEBUGGER, SessionLook
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.findings import frame_line

_STEP_WAIT_S = 10
_CONTINUE_WAIT_S = 0.3
_PLACE_HELP = (
    "FILE:LINE or a function, and then `if CONDITION` if you like. `watch VARIABLE` stops when it changes."
)


def key(name: str, keys: str, label: str, about: str, runs: str = "", needs: Need = "control") -> Action:
    return DEBUGGER.key(name, keys, label, about, needs, gives_way=True, runs=runs)


class SessionView(SessionLook):
    BINDINGS: ClassVar = [
        key("debug_continue", "e f5", "Continue", "Continue until the next stop", "move('continue')"),
        key("debug_next", "n f10", "Next", "Run to the next line, passing over calls", "move('next')"),
        key("debug_step", "s f11", "Step", "Run to the next line, going into calls", "move('step')"),
        key("debug_finish", "u", "Finish", "Run until this frame's function returns", "move('finish')"),
        key("interrupt", "p", "Pause", "Pause the program"),
        key(
            "break_here",
            "enter f9",
            "Break",
            "Set or remove a breakpoint on this line; in the tree, open a row",
            needs="nothing",
        ),
        key("run_to_line", "t", "To here", "Run to the line under the cursor"),
        key("add_breakpoint", "+", "", "Add a breakpoint by name, with a condition, or on a variable"),
        key("add_watch", "w", "Watch", "Show an expression at every stop"),
        key("remove", "- delete", "", "Remove the watch or the breakpoint under the tree's cursor"),
        key("debug_evaluate", "=", "", "Evaluate an expression in this frame, once"),
        key("controls", "H", "", "Hand the controls to the agents, or take them"),
        key("detach", "K", "", "Detach, and let the program run on"),
        key("debug_gdb", "V", "", "Leave the screen for a real gdb on this process"),
        EDIT,
    ]

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        # Keys that are typed ahead take their turns.
        self._moving = asyncio.Lock()

    def conditions(self) -> Mapping[str, object]:
        session = self.session
        is_open = session is not None and not session.is_over
        is_stopped = session is not None and session.state == "stopped"
        cursor, has_line = self.nodes.cursor_node, self._place() is not None
        return {
            **super().conditions(),
            **dict.fromkeys(("add_breakpoint", "add_watch", "controls", "detach", "debug_gdb"), is_open),
            "move": is_stopped or (is_open and self._moving.locked()),
            "interrupt": is_open and not is_stopped,
            "break_here": not self.source.has_keys
            or (is_open and has_line and not self.ui.why_not("control")),
            "run_to_line": is_stopped and has_line,
            "remove": is_open
            and not self.source.has_keys
            and (cursor in self.nodes.watches or cursor in self.nodes.breakpoints),
            "debug_evaluate": is_stopped and self.frame_node is not None,
            "edit": has_line,
        }

    def _place(self) -> str | None:
        """Returns the line under the source's cursor."""
        frame, line = self.source.frame, self.source.cursor
        return (
            place_at(self.ui, frame.fullname, line)
            if frame and frame.fullname and line in self.source.bounds()
            else None
        )

    async def _debug(self, action: str = "inspect", **arguments: object) -> Json:
        assert self.session
        where = {"target": self.session.target, "pid": self.session.pid, "action": action}
        return await self.ui.call("debug", where | arguments)

    def action_move(self, motion: str, to: str | None = None) -> None:
        data = self.frame_node.data if self.frame_node and not self._moving.locked() else None
        chosen = {"thread": data.thread.tid, "frame": data.frame.level} if data and data.frame else {}

        async def move() -> None:
            async with self._moving:
                if motion == "continue":
                    await self._debug(motion, to=to, wait_s=_CONTINUE_WAIT_S)
                else:
                    await self._debug(motion, wait_s=_STEP_WAIT_S, **chosen)

        self.ui.start(move())

    def action_run_to_line(self) -> None:
        self.action_move("continue", self._place())

    def action_interrupt(self) -> None:
        self.ui.start(self._debug("pause"))

    def action_break_here(self) -> None:
        if not self.source.has_keys:
            self.toggle_node()
        else:
            here = self.source.breakpoints.get(self.source.cursor)
            self.ui.start(self._change_breakpoints(None if here else Trigger(at=self._place()), here))

    async def _change_breakpoints(self, added: Trigger | None, removed: Breakpoint | None = None) -> None:
        kept: Sequence[Trigger] = [
            each for each in (self.session.breakpoints if self.session else ()) if each != removed
        ]
        triggers = [
            Trigger(at=each.at, when=each.when, watch=each.watch) for each in (*kept, *filter(None, [added]))
        ]
        result = await self._debug(breakpoints=to_wire(triggers))
        if added and (note := next(reversed(result.get("breakpoints") or [{}])).get("note")):
            self.ui.say(note, "warning")

    def action_add_breakpoint(self) -> None:
        async def add() -> None:
            if typed := await self.ui.ask(
                Prompt("Add a breakpoint", _PLACE_HELP, self._place() or "", selected=True)
            ):
                at, _, when = typed.strip().partition(" if ")
                watch = at.removeprefix("watch ") if at.startswith("watch ") else None
                await self._change_breakpoints(
                    Trigger(at=None if watch else at, when=when or None, watch=watch)
                )

        self.ui.start(add())

    def _watches(self) -> list[str]:
        return list((self.session and self.session.values) or ())

    def action_add_watch(self) -> None:
        async def add() -> None:
            value = (
                self.nodes.cursor_node.data.value
                if self.nodes.cursor_node and self.nodes.cursor_node.data
                else None
            )
            about = "It is shown at every stop. It can only read: no function is called."
            if typed := await self.ui.ask(
                Prompt("Watch", about, value.expression if value else "", selected=True)
            ):
                await self._debug(watch=[*self._watches(), typed.strip()])

        self.ui.start(add())

    def action_remove(self) -> None:
        if (node := self.nodes.cursor_node) in self.nodes.watches and node:
            self.ui.start(
                self._debug(watch=[each for each in self._watches() if each != self.nodes.watches[node]])
            )
        elif node:
            self.ui.start(self._change_breakpoints(None, self.nodes.breakpoints[node]))

    def action_debug_evaluate(self) -> None:
        async def evaluate() -> None:
            if not (node := self.frame_node) or not (node.data and node.data.frame):
                return
            about = f"In {frame_line(node.data.frame).plain}. It can only read: no function is called."
            typed = await self.ui.ask(Prompt("Evaluate", about))
            if (
                typed
                and (node := self.frame_node)
                and (value := (await self.read(node, expression=typed)).value)
            ):
                if value.error:
                    self.ui.say(f"{typed}: {value.error}", "warning")
                    return
                node.allow_expand = True
                self.nodes.add_values(node, [value])
                self.nodes.go_to(node.children[-1])

        self.ui.start(evaluate())

    def action_controls(self) -> None:
        if session := self.session:
            self.ui.start(
                self.ui.call("debug_controls", {"session": session.id, "take": not session.is_held_by_person})
            )

    def action_detach(self) -> None:
        self.ui.start(self._debug("detach"))

    def action_debug_gdb(self) -> None:
        async def open_own(name: str) -> None:
            about = (
                "This session ends, and gdb takes the process over. When you quit gdb, the process runs on."
            )
            if await self.ui.ask(Confirmation("Open a real gdb?", about, yes="Open it")):
                await open_gdb(self.ui, {"session": name})

        if self.session:
            self.ui.start(open_own(self.session.id))

    def action_edit(self) -> None:
        if (frame := self.source.frame) and frame.fullname:
            self.ui.start(edit(self.ui, Path(frame.fullname), self.source.cursor))
