"""Targets, host keys and snapshots as text for a terminal."""

import time

from qnx_workbench.model.targets import HostKey, SnapshotResult, TargetInfo, TargetList

_KNOWN_HOSTS = {
    "matches": "~/.ssh/known_hosts has the same key.",
    "differs": "WARNING: ~/.ssh/known_hosts has a DIFFERENT key. Another machine may have this address.",
    "absent": "To check it, run this on its console (on Linux the folder is /etc/ssh):\n"
    "  ssh-keygen -lf /data/var/ssh/ssh_host_ed25519_key.pub",
}


def describe_host_key(key: HostKey) -> str:
    presented = f"{key.address} presents this {key.algorithm} host key:\n  {key.fingerprint}"
    return f"{presented}\n{_KNOWN_HOSTS[key.known_hosts]}"


def tabulate_targets(listing: TargetList) -> str:
    rows = [("NAME", "KIND", "OS", "ARCH", "STATE", "ADDRESS")]
    rows += [
        (info.name, info.kind, info.os, info.arch or "", info.state, info.address) for info in listing.targets
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *(f"{problem.message} {problem.hint}" for problem in listing.problems or ())])


def describe_target(info: TargetInfo) -> str:
    problem, free, total = info.problem, info.free_bytes, info.total_bytes
    rows = {
        "address": info.address,
        "system": info.uname,
        "memory": free and total and f"{free >> 20} of {total >> 20} MiB free",
        "latency": info.latency_ms and f"{info.latency_ms} ms for a command",
        "dumper": info.dumper_state,
        "sudo": info.sudo and "on",
        "actions": ", ".join(info.actions or ()),
        "note": info.note,
        "problem": problem and f"{problem.message} [{problem.code}]",
        "next": problem and problem.hint,
    }
    title = f"{info.name}: {info.state} ({info.kind}, {info.os}, {info.arch})"
    return "\n".join([title, *(f"  {label:8} {text}" for label, text in rows.items() if text)])


def describe_machine(info: TargetInfo) -> str:
    line = f"{info.name} is {info.state}: {info.os} {info.arch}, {info.ram}, {info.cpus} CPUs"
    line += f", at {info.address}." if info.ssh == "ok" else "."
    return "\n".join(filter(None, [line, info.problem.message if info.problem else None, info.note]))


def describe_snapshots(result: SnapshotResult) -> str:
    if result.action != "list":
        return f"{result.action.title()}d {result.tag}. {result.note or ''}".strip()
    rows = (
        f"{time.strftime('%F %T', time.localtime(saved.saved_at))}  {saved.size >> 20:5} MiB  {saved.tag}"
        for saved in result.snapshots
    )
    return "\n".join(rows) or f"{result.name} has no snapshots."
