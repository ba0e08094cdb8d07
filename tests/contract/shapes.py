"""The fields that results have, in every release. Add to this table; never remove or change an entry.

`name:type` is always there. `name?:type` may be left out, and `name:type!` may be null.
"""

_TARGET = """name:str kind:str state:str qemu_pid:int! arch:str! ram:str! cpus:int! mac:str! ip:str!
    directory:str! host_key_policy:str! privileges:Privileges os:str level:str"""
_PROBED = f"""{_TARGET} host:str port:int login_user:str ssh:str uname:str machine:str target_time:int!
    dumper_running:bool! dumper_args:str! core_naming:str!"""
_ENDING = """pid:int! exit_code:int! signal:int! signal_name:str! signaled:bool exec_error:str! timed_out:bool
    disconnected:bool runner_stopped_by:str! duration_ms:int group_clean:bool capture_complete:bool
    stdout_bytes:int stdout_truncated:bool stderr_bytes:int stderr_truncated:bool core_expected:bool
    dumper:str dumper_error:str! core_ready_ms:int core_path:str! dumper_core_path:str! core_move_error:str!
    core_exposed:bool warnings:[Warning]"""
_DEPLOYED = """run_id:str target:str binary:str! binary_sha256:str remote_path:str remote_binary:bool
    args:[str] run_as:RunAs!"""
_BRIEF_FRAME = "level:int function:str! file:str! line:int! address:str! library:str!"
_COPY = "target:str local_path:str remote_path:str size:int sha256:str"
_DIAGNOSIS = "summary:str findings:[Finding] unseen:[str] stacks?:[Stack]"

SHAPES = {
    "failure": "error:Error",
    "environment_check": "checks:[Check] privileges:HostPrivileges",
    "target_list": "targets_dir:str allowlist:[str] targets:[Target]",
    "target_register": f"{_PROBED} registered:bool",
    "target_unregister": "name:str unregistered:bool detail:str note:str",
    "target_status": _PROBED,
    "target_create": _PROBED,
    "target_start": _PROBED,
    "target_stop": f"{_TARGET} was_running:bool",
    "target_destroy": "name:str destroyed:bool was_running:bool detail:str",
    "target_snapshot": "name:str action:str snapshots:[object]",
    "target_console": "name:str text:str cursor:int more:bool",
    "target_action": "name:str action:str argv:[str] exit_code:int! stdout:str stderr:str",
    "build": """system:str arch:str directory:str duration_s:number error_count:int warning_count:int
        diagnostics:[Diagnostic] artifacts:[Artifact] steps:[Step] warning?:str""",
    "deploy_and_run": f"""{_DEPLOYED} {_ENDING} summary:str outcome:str build_id:str! started_at:number
        stdout:str stderr:str next_step?:str note?:str crash?:get_crash diagnosis?:Diagnosis logs?:[LogEntry]
        faults?:Faults services?:[Service] probes?:Probes""",
    "run_start": f"{_DEPLOYED} state:str pid:int runner_pid:int deadline_s:number next_step:str",
    "run_poll": """run_id:str target:str state:str alive:bool pid:int! more_output:bool outcome?:str
        stdout:str stdout_offset:int stdout_next:int stdout_size:int result?:Ending
        stderr:str stderr_offset:int stderr_next:int stderr_size:int""",
    "run_stop": """run_id:str target:str was_running:bool acknowledged:bool state:str outcome:str!
        result:Ending!""",
    "get_crash": """target:str run_id:str! summary:str signal:int signal_name:str signal_description:str
        si_code:int! si_code_name:str! fault_address:str! faulting_instruction:str! faulting_thread_id:str
        faulting_frame:Frame user_frame:Frame! fault_in_user_code:bool frames:[Frame] threads:[Stack]
        provenance:Provenance core_path_target:str core_path_local:str binary:str binary_original:str
        gdb_warnings:[str]""",
    "file_put": f"{_COPY} mode:str replaced:bool",
    "file_get": f"{_COPY} mode:str! text?:str",
    "file_list": """target:str path:str real_path:str real_path_verified:bool complete:bool total_entries:int
        returned:int truncated:bool entries:[FileEntry] note?:str""",
    "processes": "target:str total_processes:int returned:int processes:[Process]",
    "process_stop": """target:str pid:int name:str args:str! ppid:int! uid:int! start_ns:int! executable:str
        real_path:str signal:str signal_sent:bool already_exiting:bool sigkill_sent:bool exited:bool
        still_running:bool waited_ms:int warnings:[Warning] next_step?:str""",
    "logs": """target:str target_time:int! total_entries:int matched:int returned:int truncated:bool
        source_truncated:bool entries:[LogEntry] cursor:int""",
    "diagnose": _DIAGNOSIS,
    "debug": """summary:str target:str run_id:str! pid:int state:str meanwhile?:[str] stop?:Stop
        values?:object breakpoints?:[Breakpoint] outcome?:str exit_code?:int crash?:get_crash
        stdout?:str stderr?:str""",
    "faults": "summary:str",
    "fault_sweep": "summary:str",
    "run_tests": "summary:str outcome:str counts:Counts failures:[Case] junit?:str next_step?:str",
    "Counts": "passed:int failed:int crashed:int timeout:int skipped:int not_run:int",
    "Case": """name:str outcome:str file?:str line?:int message?:str reason?:str run_id?:str crash?:get_crash
        diagnosis?:Diagnosis""",
    "ask_human": "answer:str",
    "session_events": "events:[object] cursor:int paused:bool",
    "operation": "id:int state:str result?:object",
    "OpenedPidin": "kind:str threads:[Thread] findings:[Finding]",
    "OpenedLog": "kind:str entries:[LogEntry]",
    "Error": "code:str message:str hint?:str details?:object",
    "Warning": "call:str error:str",
    "Check": "check:str ok:bool detail:str fix?:str optional?:bool applies_to?:str",
    "RunAs": "uid:int gid:int",
    "Privileges": "login_user:str program_identity:str run_as:RunAs! error?:str",
    "HostPrivileges": "login_user:str program_identity:str run_as:RunAs! tools:[ToolPrivileges]",
    "ToolPrivileges": "tool:str side:str identity:str needs:[str] verified_on_target?:bool",
    "Target": _TARGET,
    "Diagnostic": """file:str! line:int! column:int! severity:str message:str option:str! source:str
        function?:str notes?:[Note] fixits?:[Fixit]""",
    "Note": "file:str! line:int! column:int! message:str",
    "Fixit": "line:int column:int replace_with:str",
    "Artifact": """path:str arch:str type:str interpreter:str! qnx:bool! debug_info:bool build_id:str!
        size:int""",
    "Step": "argv:[str] exit_code:int! timed_out:bool duration_s:number output:str",
    "Ending": _ENDING,
    "Service": "name:str run_id:str outcome:str! stdout:str stderr:str crash?:get_crash",
    "Faults": "trace:str injected:[Injection]",
    "Probes": "hits:[ProbeHit] ended:str held_ms:int notes:[str]",
    "ProbeHit": "at:str thread:int values:object watch?:str old?:str new?:str via?:str service?:str",
    "Stop": "reason:str thread:int frames:[Frame] signal_name?:str old?:str new?:str returned?:str",
    "Breakpoint": "at?:str when?:str watch?:str state:str line?:int hits:int note?:str",
    "Injection": "line:int op:str action:str",
    "Frame": f"{_BRIEF_FRAME} fullname:str! user_code:bool source?:[SourceLine] locals?:[Variable]",
    "BriefFrame": _BRIEF_FRAME,
    "SourceLine": "line:int text:str current:bool",
    "Variable": "name:str type:str! value:str! arg:bool",
    "Stack": "id:str target_id:str name:str! state:str! faulting:bool frames:[BriefFrame]",
    "Provenance": """source:str binary_sha256:str binary_build_id:str! core_executable:str! core_pid:int!
        core_build_id:str! core_build_id_source:str! core_exposed:bool! build_id_match:bool!
        executable_match:bool! pid_match:bool! evidence:[str] core_sha256:str core_size:int verified:bool""",
    "FileEntry": """name:str type:str size:int! mode:str! mtime:int! mtime_iso:str! link_target?:str
        error?:str""",
    "Process": """pid:int ppid:int! uid:int! name:str path:str! args:str! code_bytes:int! data_bytes:int!
        thread_count:int thread_states:object threads?:[Thread]""",
    "Thread": """pid:int tid:int name:str thread_name:str! priority:int! policy:str! state:str
        blocked_on:str! waits_for?:object""",
    "LogEntry": """time:number time_iso:str process:str pid:int! buffer_set:str buffer:str thread:int!
        code:int severity:int! severity_name:str! message:str""",
    "Diagnosis": _DIAGNOSIS,
    "Finding": "kind:str certainty:str summary:str threads:[ThreadId] waiting:[ThreadId]",
    "ThreadId": "pid:int tid:int",
}
_PLAIN = {"str": (str,), "int": (int,), "number": (int, float), "bool": (bool,), "object": (dict,)}


def fields_of(shape):
    """Each field's name, its type, and whether it must be there."""
    pairs = (each.split(":") for each in SHAPES[shape].split())
    return [(name.rstrip("?"), kind, not name.endswith("?")) for name, kind in pairs]


def breaches(value, kind, where="result"):
    """Every way in which `value` is not what `kind` promises."""
    if value is None:
        return [] if kind.endswith("!") else [f"{where} is null"]
    kind = kind.rstrip("!")
    if type(value) not in _PLAIN.get(kind, (list,) if kind.startswith("[") else (dict,)):
        return [f"{where} is {value!r}, not {kind}"]
    if kind.startswith("["):
        return [found for each in value for found in breaches(each, kind[1:-1], f"{where}[]")]
    found = []
    for name, inner, always in fields_of(kind) if kind in SHAPES else ():
        if name in value:
            found += breaches(value[name], inner, f"{where}.{name}")
        elif always:
            found.append(f"{where}.{name} is missing")
    return found
