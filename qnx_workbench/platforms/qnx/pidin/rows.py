"""Turns pidin's rows into threads, processes and descriptors."""

import re

from qnx_workbench.model.targets import SystemFacts
from qnx_workbench.model.threads import Descriptor, Process, Thread, WaitsFor
from qnx_workbench.platforms.qnx.pidin.columns import Row, is_number

_POLICIES = {"f": "FIFO", "r": "RR", "o": "OTHER", "s": "SPORADIC"}
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_PRIORITY = re.compile(r"(\d{1,3})(\D?)", re.A)
_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)([KMGT]?)[Bb]?", re.A)
# A tid has at least two digits here, so one digit at the end is what a cut left of it.
_PID_TID = re.compile(r"(?:^|\s)(\d{1,10})-(\d{2,10}|\d(?=\s))(?:\s|$)", re.A)
# With -v the server is `name(pid) coid-chid-scoid`. A Qnet server, `pid@node`, is on another machine.
_SERVER = re.compile(r"^(\d{1,10})$|\((\d{1,10})\) ", re.A)
_DURATION = re.compile(r"(?:(\d{1,6})m)?(\d{1,9}(?:\.\d{1,9})?)s?", re.A)
_DESCRIPTOR = re.compile(r"\s*(\d{1,10})(s?)\s+(\d{1,10})(?:\s+\S{2}\s+-?\d+)?(?:\s+(\S.*?))?", re.A)
_UNAME = re.compile(r"^\s*(QNX \S+ (\d\S*) \d{4}/\S+ (\S+) (\S+))\s*$", re.M)
_INFO = re.compile(r"CPU:(\S+) +Release:(\S+) +FreeMem:([^\s/]+)/(\S+)")


def identify(row: Row) -> tuple[int, int | None] | None:
    """Returns the row's pid and, in a listing of threads, its tid."""
    if found := _PID_TID.match(row.get("pid-tid", "")):
        return int(found[1]), int(found[2])
    return (int(row["pid"]), _number(row.get("tid"))) if "pid" in row else None


def read_thread(row: Row, pid: int, tid: int, name: str) -> Thread:
    priority = _PRIORITY.fullmatch(row.get("prio", ""))
    state, blocked_on = row.get("STATE") or "?", row.get("Blocked", "")
    thread_name = row.get("thread name")
    return Thread(
        pid=pid,
        tid=tid,
        name=name,
        # An unnamed thread shows its tid.
        thread_name=thread_name if thread_name and thread_name != str(tid) else None,
        priority=int(priority[1]) if priority else None,
        policy=_POLICIES.get(priority[2], priority[2] or None) if priority else None,
        state=state,
        blocked_on=blocked_on or None,
        waits_for=_read_blocker(pid, state, blocked_on),
        cpu_time_s=read_duration(row.get("sutime", "")),
    )


def _read_blocker(pid: int, state: str, text: str) -> WaitsFor | None:
    if state in ("SEND", "REPLY") and (server := _SERVER.search(text)):
        return WaitsFor(int(server[1] or server[2]))
    if state == "MUTEX" and (owner := _PID_TID.search(text)) and int(owner[1]) and int(owner[2]):
        return WaitsFor(int(owner[1]), int(owner[2]))
    if state == "JOIN" and is_number(text):
        return WaitsFor(pid, int(text))
    return None


def read_process(row: Row, pid: int) -> Process:
    path = max(row.get("name", ""), row.get("name2", ""), key=len)
    arguments = row.get("Arguments")
    return Process(
        pid=pid,
        ppid=_number(row.get("ppid")),
        uid=_number(row.get("uid")),
        name=(path or (arguments or "").partition(" ")[0]).rpartition("/")[2] or str(pid),
        path=path or None,
        args=arguments,
        code_bytes=read_size(row.get("code", "")),
        data_bytes=read_size(row.get("data", "")),
    )


def read_descriptor(line: str) -> Descriptor | None:
    """Reads a row under a process in `pidin fds`."""
    found = _DESCRIPTOR.fullmatch(line.rstrip())
    if not found:
        return None
    return Descriptor(fd=int(found[1]), side_channel=bool(found[2]), server_pid=int(found[3]), path=found[4])


def read_size(text: str) -> int | None:
    found = _SIZE.fullmatch(text)
    return int(float(found[1]) * _UNITS[found[2]]) if found else None


def read_duration(text: str) -> float | None:
    """Reads `35.931` or `9m10s` as seconds. Longer times have none, and are too coarse to be of use."""
    found = _DURATION.fullmatch(text)
    return int(found[1] or 0) * 60 + float(found[2]) if found else None


def read_facts(text: str) -> SystemFacts | None:
    """Reads the output of `uname -a`, of `pidin info`, or of both."""
    uname, info = _UNAME.search(text), _INFO.search(text)
    if not (known := uname or info):
        return None
    return SystemFacts(
        uname=uname[1] if uname else "",
        machine=uname[4] if uname else known[1].lower(),
        release=known[2],
        board=uname[3] if uname else None,
        cpu_count=len(set(re.findall(r"\bProcessor\d+:", text))) or None,
        free_bytes=read_size(info[3]) if info else None,
        total_bytes=read_size(info[4]) if info else None,
    )


def _number(text: str | None) -> int | None:
    return int(text) if text and is_number(text) else None
