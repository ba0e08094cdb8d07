"""Derives the brief form from a full result.

The rules go by a field's name and by an object's shape, never by the tool. A field that no rule knows is
kept unless it is null or empty, so a new one is never lost.
"""

from collections.abc import Callable, Mapping
from typing import Any

from qnx_workbench.debugger.cpp_names import shorten_name, with_usual_spelling
from qnx_workbench.model.runs import STREAM_NAMES
from qnx_workbench.model.wire import Json, without
from qnx_workbench.session.results.stacks import fold_library_frames, is_list_of

_BOOKKEEPING = frozenset({
    "sha256", "binary_sha256", "build_id", "signature", "verified_by", "started_at", "start_ns", "runner_pid",
    "qemu_pid", "mac", "targets_dir", "signaled", "alive", "core_expected", "core_ready_ms",
    "dumper_core_path", "signal_description", "si_code", "fault_in_user_code", "fullname", "target_id",
    "arg", "buffer_set", "mtime", "uploaded_files",
})  # fmt: skip
_USUAL: Mapping[str, tuple[object, ...]] = {
    **dict.fromkeys(
        (
            "disconnected", "timed_out", "core_exposed", "truncated", "source_truncated", "stdout_truncated",
            "stderr_truncated", "remote_binary", "faulting", "user_code", "current", "expandable", "replaced",
            "already_exiting", "sigkill_sent", "still_running", "replaying", "optional",
        ),
        (False,),
    ),
    **dict.fromkeys(
        ("group_clean", "capture_complete", "complete", "real_path_verified", "debug_info", "signal_sent"),
        (True,),
    ),
    **dict.fromkeys(("stdout_offset", "stderr_offset", "code", "repeats"), (0,)),
    "dumper": ("not_applicable", "registered", "notified"),
    "buffer": ("main", "default"),
    "program_identity": ("login_user",),
}  # fmt: skip
"""The values that a reader assumes, and so are left out. The opposite ones are kept."""
_ANSWERS = frozenset({
    "stdout", "text", "answer", "message", "value", "entries", "processes", "events", "targets", "findings",
    "cores", "snapshots", "failures", "shims", "artifacts", "files", "hits",
})  # fmt: skip
"""Fields that say something even when they are empty."""
_NEVER_ECHOES = {"ok", "id", "cursor"}
_SAID_ONCE = ("summary", "next_step")
_INHERITED = ("target", "run_id", "pid")
_HOST_PATHS = ("file", "local_path")
_LONGEST_VALUE = 200
_MOST_LIBRARY_NOTES = 2
_LINES_AROUND = 2
_MOST_FILES_NOT_RUN = 10


class Brief:
    """Makes one result brief. Afterwards `folded` has its fields that lost more than bookkeeping."""

    def __init__(self, workspace: str, arguments: Mapping[str, Any]) -> None:
        self.folded: dict[str, None] = {}
        self._root = workspace.rstrip("/") + "/"
        self._arguments = arguments
        self._within = ""
        self._shapes: tuple[tuple[tuple[str, ...], Callable[[Json], Json]], ...] = (
            (("faulting_frame", "frames"), _crash),
            (("user_frame", "frames"), _frames_once),
            (("run_id", "remote_path"), _deployed),
            (("group_clean",), _ending),
            (("id", "frames"), _stack),
            (("level", "function"), self._frame),
            (("name", "value", "arg"), self._variable),
            (("time_iso", "message"), _log_entry),
            (("diagnostics", "steps"), self._build),
            (("severity", "message", "source"), self._diagnostic),
            (("interpreter", "debug_info"), self._artifact),
            (("thread_count", "threads"), _process),
            (("checks", "privileges"), self._environment),
            (("hits", "held_ms"), _probes),
            (("name", "outcome", "message"), _case),
            (("lines_run", "files"), self._coverage),
        )

    def of(self, result: Json) -> Json:
        return without(self._object(result, {}), *echoes_in(result, self._arguments) - {"run_id"})

    def _object(self, fields: Json, above: Json) -> Json:
        """Makes an object brief. `above` is what the objects around it have already said."""
        for names, rule in self._shapes:
            if all(name in fields for name in names):
                fields = rule(fields)
        said = above | {name: fields[name] for name in _INHERITED if fields.get(name)}
        said |= {name: f"{above.get(name, '')}\n{fields.get(name) or ''}" for name in _SAID_ONCE}
        brief = {}
        for name, value in fields.items():
            if not above:
                self._within = name
            if not _says_nothing_new(name, value, above):
                value = self._value(name, value, fields, said)
                if value not in ("", [], {}) or name in _ANSWERS:
                    brief[name] = value
        return brief

    def _value(self, name: str, value: Any, fields: Json, said: Json) -> Any:
        if isinstance(value, dict):
            # The names in `values` are the caller's own expressions, to which no rule applies.
            return value if name == "values" else self._object(value, said)
        if is_list_of(value, "level", "function"):
            value = self._frames(value, is_crash="faulting_thread_id" in fields)
        elif name == "locals" and is_list_of(value, "name", "value"):
            value = _useful_locals(value)
        if isinstance(value, list):
            return [self._object(item, said) if isinstance(item, dict) else item for item in value]
        return value.removeprefix(self._root) if name in _HOST_PATHS and isinstance(value, str) else value

    def _fold(self, name: str = "") -> None:
        self.folded[self._within or name] = None

    def _frames(self, frames: list[Json], *, is_crash: bool) -> list[Json]:
        """Folds library frames. Only the innermost frame with source keeps the lines around its own."""
        kept = frames
        if self._arguments.get("max_frames") is None:
            kept = fold_library_frames(frames, keep_innermost=is_crash)
        if len(kept) < len(frames):
            self._fold()
        brief, around = [], _LINES_AROUND if is_crash else 0
        for frame in kept:
            if source := frame.get("source"):
                near = (line for line in source if abs(line["line"] - (frame["line"] or 0)) <= around)
                frame, around = frame | {"source": [line for line in near if line["text"].strip()]}, 0
            brief.append(frame)
        return brief

    def _frame(self, frame: Json) -> Json:
        has_place = frame.get("line") or frame.get("library_offset") or frame.get("library")
        brief = without(frame, "address") if has_place else frame
        if frame.get("library_frames"):
            brief = without(brief, "file", "line")
        return brief | {"function": frame["function"] and self._name(frame["function"])}

    def _variable(self, variable: Json) -> Json:
        value, kind = variable["value"], variable.get("type")
        if value and len(value) > _LONGEST_VALUE:
            self._fold()
            value = with_usual_spelling(value)[:_LONGEST_VALUE] + "…"
        return variable | {"type": kind and self._name(kind), "value": value}

    def _name(self, name: str) -> str:
        if "…" in (short := shorten_name(name)):
            self._fold()
        return short

    def _build(self, build: Json) -> Json:
        """Leaves out the steps that went well, and the lines of a failed one that are diagnostics."""
        messages = {diagnostic["message"] for diagnostic in build["diagnostics"]}
        failed = []
        for step in build["steps"]:
            if step["exit_code"] != 0:
                lines = (line for line in step["output"].splitlines() if not _is_diagnostic(line, messages))
                failed.append(without(step, "duration_s") | {"output": "\n".join(lines)})
        if any(step["output"] for step in build["steps"] if step["exit_code"] == 0):
            self._fold("steps")
        return without(build, "directory") | {"steps": failed}

    def _diagnostic(self, diagnostic: Json) -> Json:
        """Keeps only a few notes about headers outside the workspace, since a template error has dozens."""
        notes = diagnostic.get("notes") or ()
        outside = [
            index
            for index, note in enumerate(notes)
            if (note["file"] or "").startswith("/") and not note["file"].startswith(self._root)
        ]
        if dropped := set(outside[_MOST_LIBRARY_NOTES:]):
            self._fold()
        kept = [_respelt(note) for index, note in enumerate(notes) if index not in dropped]
        return _respelt(without(diagnostic, "source")) | {"notes": kept}

    def _artifact(self, artifact: Json) -> Json:
        brief = without(artifact, "arch", "type", "interpreter", "qnx", "size")
        return brief | {"path": artifact["path"].removeprefix(self._root)}

    def _coverage(self, coverage: Json) -> Json:
        """Keeps the lines of the files that lack the most. The summary has the percentage."""
        files = [{"path": file["path"], "not_run": file["not_run"]} for file in coverage["files"]]
        if more := len(files[_MOST_FILES_NOT_RUN:]):
            self._fold("coverage")
        omitted = more + coverage.get("files_omitted", 0) or None
        brief = {"files": files[:_MOST_FILES_NOT_RUN], "files_omitted": omitted}
        return without(coverage, "percent", "missing") | brief

    def _environment(self, report: Json) -> Json:
        self._fold("privileges")
        return report | {"privileges": without(report["privileges"], "tools")}


def echoes_in(result: Json, arguments: Mapping[str, Any]) -> set[str]:
    """Returns the fields that only repeat an argument. `run_id` stays, since cutting output needs it."""
    return {
        name for name in arguments.keys() & result.keys() if result[name] == arguments[name]
    } - _NEVER_ECHOES


def _says_nothing_new(name: str, value: Any, above: Json) -> bool:
    if value is None or name in _BOOKKEEPING or value in _USUAL.get(name, ()):
        return True
    if name in _SAID_ONCE:
        return isinstance(value, str) and value in above.get(name, "")
    return name in _INHERITED and value == above.get(name)


def _crash(crash: Json) -> Json:
    """Leaves out a crash's paths, and gives the faulting thread's stack only once, in `frames`."""
    brief = without(crash, "signal", "core_path_local", "binary", "binary_original", "program")
    brief["threads"] = [
        thread | {"frames": []} if thread.get("faulting") else thread
        for thread in crash.get("threads", ())
        if thread.get("name") or not thread.get("faulting")
    ]
    provenance = brief.pop("provenance", {})
    if provenance.get("verified") is False:
        brief["provenance"] = {"verified": False, "evidence": provenance.get("evidence")}
    return without(brief, "core_path_target") if crash.get("run_id") else brief


def _frames_once(report: Json) -> Json:
    """Gives a frame that has a field of its own only once, among `frames`."""
    frames, repeated = {frame["level"]: frame for frame in report["frames"]}, []
    for name in ("faulting_frame", "user_frame"):
        if (frame := report.get(name)) and frame["level"] in frames:
            frames[frame["level"]] = frames[frame["level"]] | frame
            repeated.append(name)
    return without(report, *repeated) | {"frames": list(frames.values())}


def _deployed(run: Json) -> Json:
    return without(run, "binary", "remote_path", "remote_binary")


def _ending(ending: Json) -> Json:
    """Leaves out what an ending repeats, such as the size of a stream that the result holds whole."""
    plain = [
        f"{name}_bytes"
        for name in STREAM_NAMES
        if not ending.get(f"{name}_truncated") and "\ufffd" not in ending.get(name, "")
    ]
    return without(ending, "signal", "core_path", *plain)


def _case(case: Json) -> Json:
    """Leaves out the summary of a test's crash, hang or report, which its message has."""

    def once(cause: Json) -> Json:
        return without(cause, "summary") if cause.get("summary", "") in case["message"] else cause

    causes = {name: once(case[name]) for name in ("crash", "diagnosis") if case.get(name)}
    return case | causes | {"sanitizer": list(map(once, case.get("sanitizer") or ()))}


def _probes(probes: Json) -> Json:
    """Leaves out the notes, which are in the run's summary, and the thread if all hits have the same."""
    has_one_thread = len({hit["thread"] for hit in probes["hits"]}) == 1
    hits = [without(hit, "thread") if has_one_thread else hit for hit in probes["hits"]]
    return without(probes, "notes") | {"hits": hits}


def _stack(stack: Json) -> Json:
    return without(stack, "tid") if str(stack.get("tid")) == stack["id"] else stack


def _log_entry(entry: Json) -> Json:
    return without(entry, "time", "severity")


def _process(process: Json) -> Json:
    threads = process["threads"] or ()
    return process | {"threads": [without(thread, "name") for thread in threads]}


def _useful_locals(variables: list[Json]) -> list[Json]:
    """Leaves out an argument's value at entry, which gdb gives too, unless it has changed since."""
    now = {variable["name"]: variable["value"] for variable in variables}
    return [
        variable
        for variable in variables
        if not variable["name"].endswith("@entry")
        or variable["value"] not in (now.get(variable["name"].removesuffix("@entry")), "<optimized out>")
    ]


def _is_diagnostic(line: str, messages: set[str]) -> bool:
    return any(line.partition(f"{severity}: ")[2] in messages for severity in ("error", "warning"))


def _respelt(remark: Json) -> Json:
    return remark | {"message": with_usual_spelling(remark["message"])}
