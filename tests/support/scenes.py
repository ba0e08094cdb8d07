"""Values for states of the screen that are slow or hard to reach for real."""

import time
from dataclasses import MISSING, fields
from types import NoneType
from typing import get_args

from qnx_workbench.model import streams
from qnx_workbench.model.calls import Actor, CallRecord, Plan
from qnx_workbench.model.crashes import CrashReport, Frame, Provenance, SourceLine, ThreadStack, Variable
from qnx_workbench.model.events import CallChanged, CrashDetected, RunChanged
from qnx_workbench.model.logs import LogEntry
from qnx_workbench.model.results.suites import Counts, SuiteState
from qnx_workbench.model.runs import OutputChunk, RunSummary
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.threads import LiveView, Process, SystemSample, Thread, WaitsFor

NOON = 1_700_000_000.0


def _filled(kind, /, **given):
    """Builds a `kind`, with None for each required field that allows it. Any other must be given."""
    required = (field for field in fields(kind) if field.default is field.default_factory is MISSING)
    return kind(**{field.name: None for field in required if NoneType in get_args(field.type)} | given)


RIG = _filled(
    TargetInfo, name="rig", kind="ssh", os="linux", state="registered", arch="x86_64", privileges={}
)


def thread(pid, tid, name, state="RECEIVE", **more):
    usual = {"priority": 10, "policy": "r"}
    return _filled(Thread, pid=pid, tid=tid, name=name, state=state, **usual | more)


def live_view(*threads, parents=None, at=None, unseen=(), **more):
    names = {each.pid: each.name for each in threads}
    processes = (
        _filled(Process, pid=pid, name=name, ppid=(parents or {}).get(pid)) for pid, name in names.items()
    )
    sample = SystemSample(
        taken_at=at or time.time(), threads=threads, processes=tuple(processes), unseen=unseen
    )
    return LiveView(sample=sample, period_s=1, **more)


def entry(message, severity=5, process="pump"):
    stamp = {"time": NOON, "time_iso": "2023-11-14T22:13:20.000Z"}
    where = {"process": process, "pid": 41, "buffer_set": process, "buffer": "main", "code": 0}
    return _filled(LogEntry, **stamp, **where, severity=severity, message=message)


def run(run_id="r-000000000001", program="pump", **more):
    usual = {"args": (), "started_at": NOON, "started_by": "helper", "state": "running"}
    return RunSummary(run_id=run_id, target="rig", program=program, **usual | more)


def call(number, tool, summary, *, risk="change", facts=(), name="helper", **more):
    plan = Plan(summary=summary, risk=risk, targets=("rig",), facts=facts)
    usual = {"arguments": {}, "state": "ok", "started_at": NOON + number, "ended_at": NOON + number + 0.25}
    return CallRecord(id=number, actor=Actor("a9", name, "agent"), tool=tool, plan=plan, **usual | more)


def suite(cases, **more):
    usual = {"id": 1, "name": "pump", "targets": ("rig",), "started_by": "helper", "phase": "finished"}
    usual |= {"started_at": NOON, "ended_at": NOON + 2, "counts": Counts.of(case.outcome for case in cases)}
    return SuiteState(cases=tuple(cases), **usual | more)


def crash(crash_id="r-000000000001", text="length", signature="same", verified=True):
    source = (
        SourceLine(line=87, text="    header = find_header(buffer);", current=False),
        SourceLine(line=88, text=f"    return header->{text};", current=True),
    )
    local = Variable(name="header", type="struct header *", value="0x0", arg=False)
    shown = {"source": source, "locals": (local, Variable(name=text, type=text, value=text, arg=True))}
    top = _filled(Frame, level=0, function=f"read_{text}", file="imu.c", line=88, user_code=True, **shown)
    outer = _filled(
        Frame, level=1, function="poll_sensor", file="imu.c", line=141, user_code=True, folded=900
    )
    idle = _filled(Frame, level=0, function="pthread_join", library="/lib/libc.so.6", user_code=False)
    threads = (
        _filled(ThreadStack, id="2", target_id="pid 41 tid 2", name="main", faulting=False, frames=(idle,)),
        _filled(ThreadStack, id="1", target_id="pid 41 tid 1", name=text, faulting=True, frames=(top, outer)),
    )
    report = _filled(
        CrashReport,
        summary=f"SIGSEGV: a NULL pointer was read for {text}.",
        signal_name="SIGSEGV",
        faulting_frame=top,
        user_frame=top,
        fault_in_user_code=True,
        frames=(top, outer),
        threads=threads,
        provenance=_filled(
            Provenance,
            source="run_record",
            verified=verified,
            build_id_match=verified,
            evidence=(),
            core_sha256="0" * 64,
            core_size=1,
        ),
        core_path_local="core",
        gdb_warnings=(),
        signature=signature,
    )
    return CrashDetected(crash_id, NOON, "rig", "pump", report)


def fill(host):
    """Gives `rig` threads, a log, a run that crashed, and a request."""
    threads = (
        thread(20489, 1, "i2c-drv", "RUNNING", cpu_percent=38.0, priority=21),
        thread(20489, 2, "i2c-drv", blocked_on="1"),
        thread(741402, 1, "pump", "MUTEX", waits_for=WaitsFor(741402, 2)),
        thread(741402, 2, "pump", "REPLY", thread_name="imu", waits_for=WaitsFor(20489)),
    )
    view = live_view(*threads, parents={741402: 20489}, cpu_percent=41.0, free_bytes=3 << 30)
    host.streams.get(streams.THREADS, "rig").append([view])
    host.streams.get(streams.LOG, "rig").append([entry("opened"), entry("short read", 2)])
    crashed = run(state="finished", outcome="crashed", signal_name="SIGSEGV", duration_ms=3100, call_id=1)
    host.streams.get(streams.OUTPUT, crashed.run_id).append(
        [OutputChunk(stream="stdout", text="sample 1 ok\n")]
    )
    request = {
        "risk": "destroy",
        "state": "waiting",
        "facts": (("Target", "rig"),),
        "arguments": {"pid": 741402},
    }
    for event in (
        CallChanged(call(1, "deploy_and_run", "Run pump", decision="approved by you")),
        RunChanged(crashed),
        crash(),
        CallChanged(call(2, "process_stop", "Signal pump", **request)),
    ):
        host.publish(event)
