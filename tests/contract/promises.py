"""What a client may rely on, in every release. Add to these tables; never remove or change an entry."""

from dataclasses import dataclass

ERROR_CODES = """
    invalid_argument path_not_allowed target_not_found target_not_allowed target_exists target_down
    target_busy target_kind_unsupported ssh_host_not_allowed ssh_failed host_key_mismatch host_key_missing
    timeout cancelled sdk_missing tool_missing ssh_key_missing mkqnximage_failed build_failed arch_mismatch
    not_a_qnx_binary deploy_failed copy_failed runner_failed remote_failed core_not_found core_too_large
    core_mismatch gdb_failed file_exists file_not_found file_too_large process_not_found process_not_allowed
    config_error internal_error denied approval_expired paused unsupported invalid_scenario unrecognised_file
    no_tests
"""


@dataclass(frozen=True)
class Argument:
    """`examples` are all accepted, and `refused` are not."""

    examples: tuple
    default: object = None
    required: bool = False
    refused: tuple = ()


def needed(*examples):
    return Argument(examples, required=True)


def optional(*examples, default=None):
    return Argument(examples, default)


def count(default, low, high):
    return Argument((low, high), default, refused=(low - 1, high + 1, 1.5))


def seconds(default, high, low=0):
    return Argument((low, high), default, refused=(-1, high + 0.5, *([0] if low else [])))


def deadline(default, high):
    return seconds(default, high, low=0.01)


NAME = Argument(("a", "vm-1_" + "x" * 27), required=True, refused=("", "1a", "Pi", "a/b", "x" * 33))
WORDS, FLAG, PATH = optional(["a", "b c"], []), optional(True, False, default=False), optional("/a/b")
OFFSET = Argument((0, 2**40), 0, refused=(-1,))
ARCHES = ("x86_64", "aarch64le")
SEVERITIES = ("shutdown", "critical", "error", "warning", "notice", "info", "debug1", "debug2")
RUN = {"target": NAME, "run_id": needed("r-0123456789ab")}
BUILD_OPTIONS = {
    "system": optional("auto", "qcc", "gcc", "make", "cmake", default="auto"),
    **dict.fromkeys(("sources", "cflags", "ldflags", "make_args"), WORDS),
    **dict.fromkeys(("output", "preset", "toolchain_file", "build_dir"), PATH),
    "cache": optional({"A": "1"}),
    "timeout_s": deadline(300, 3600),
}
PROGRAM = {
    "target": NAME,
    **dict.fromkeys(("source", "program", "binary", "remote_binary", "launch", "stdin"), PATH),
    "args": WORDS,
    "env": optional({"A": "b"}, {}),
    "build": optional({name: each.examples[0] for name, each in BUILD_OPTIONS.items()}),
    "services": optional(
        [{"program": "a", "args": ["b"], "env": {}, "ready": {"path": "/dev/a", "timeout_s": 3}}],
        [{"binary": "a", "ready": {"output": "up"}}, {"source": "a.c"}, {"remote_binary": "/tmp/a"}],
    ),
    "files": optional(["a"], {"there": "here"}),
    "background": FLAG,
}
RUNNING = PROGRAM | {
    "cwd": PATH,
    "core_wait_s": seconds(15, 300),
    "fetch": WORDS,
    "faults": optional(
        {"path": "/dev/a", "scenario": "on read do eof"},
        {"path": "/dev/a", "replay": "t"},
        [{"path": "/dev/a", "replay": "t", "then_driver": True}, {"path": "out/log"}],
    ),
    "stop_on_deadlock": FLAG,
}
PROBES = optional(
    [{"at": "a.c:3", "when": "n > 1", "expressions": ["n"], "max_hits": 5, "service": "a"}], [{"watch": "n"}]
)
BREAKPOINTS = optional(["a.c:3", {"at": "main", "when": "n > 1"}, {"watch": "n"}], [])
SELECTION = {"target": NAME, "name": PATH, "pid": optional(7)}

ARGUMENTS = {
    "environment_check": {},
    "target_list": {},
    "target_create": {
        "name": NAME,
        "os": optional("qnx", "linux", default="qnx"),
        "arch": optional(*ARCHES, default="x86_64"),
        "ram": Argument(("1G", "999999M"), "1G", refused=("1", "1T", "1234567M")),
        "cpus": count(2, 1, 4),
        "options": WORDS,
        "boot_timeout_s": deadline(180, 900),
        "background": FLAG,
    },
    "target_register": {
        "name": NAME,
        "host": needed("pi.local"),
        "arch": needed(*ARCHES),
        "user": Argument(("_svc", "root"), "qnxuser", refused=("-x", "Root")),
        "port": count(22, 1, 65535),
        "key": PATH,
        "host_key_fingerprint": Argument(("SHA256:" + "+" * 43,), refused=("SHA256:short",)),
    },
    "target_unregister": {"name": NAME, "confirm": needed("a")},
    "target_start": {"name": NAME, "boot_timeout_s": deadline(120, 900), "background": FLAG},
    "target_stop": {"name": NAME},
    "target_destroy": {"name": NAME, "confirm": needed("a")},
    "target_status": {"name": NAME},
    "target_snapshot": {
        "name": NAME,
        "action": needed("save", "restore", "list", "delete"),
        "tag": optional("t"),
    },
    "target_console": {
        "name": NAME,
        "cursor": optional(0),
        "wait_s": seconds(0, 60),
        "max_kb": count(16, 1, 1024),
    },
    "target_action": {"name": NAME, "action": needed("restart")},
    "build": BUILD_OPTIONS
    | {
        "path": needed("/a"),
        "target": optional("a"),
        "arch": optional(*ARCHES),
        "os": optional("qnx", "linux"),
    },
    "deploy_and_run": RUNNING
    | {"timeout_s": deadline(30, 3600), "max_output_kb": count(64, 1, 4096), "probes": PROBES},
    "run_start": RUNNING
    | {"timeout_s": deadline(600, 86400), "max_output_kb": count(1024, 1, 65536), "breakpoints": BREAKPOINTS},
    "run_poll": RUN
    | {
        "stdout_offset": OFFSET,
        "stderr_offset": OFFSET,
        "max_kb": count(64, 1, 1024),
        "wait_s": seconds(0, 60),
    },
    "run_stop": RUN | {"grace_s": seconds(5, 60)},
    "get_crash": {
        "target": NAME,
        **dict.fromkeys(("run_id", "core_path", "binary"), PATH),
        "max_frames": count(32, 1, 256),
        "locals_frames": count(3, 0, 16),
        "max_core_mb": count(512, 1, 4096),
        "expressions": WORDS,
        "thread": optional("1", 1),
        "frame": optional(0),
        **dict.fromkeys(("list", "members", "library_symbols"), FLAG),
    },
    "file_put": {
        "target": NAME,
        "local_path": needed("/a"),
        "remote_path": needed("/tmp/a"),
        "mode": Argument(("0000", "0755"), "0644", refused=("644", "4755", "0888")),
        "overwrite": FLAG,
        "max_mb": count(64, 1, 1024),
    },
    "file_get": {
        "target": NAME,
        "remote_path": needed("/a"),
        "local_path": PATH,
        "overwrite": FLAG,
        "max_mb": count(16, 1, 1024),
    },
    "file_list": {"target": NAME, "path": needed("/"), "max_entries": count(200, 1, 1000)},
    "processes": SELECTION | {"include_threads": FLAG},
    "debug": {
        "target": NAME,
        "run_id": optional("r-0123456789ab"),
        "pid": optional(7),
        "action": optional(
            "attach", "continue", "next", "step", "finish", "pause", "inspect", "detach", default="inspect"
        ),
        "breakpoints": BREAKPOINTS,
        "watch": WORDS,
        "expressions": WORDS,
        "thread": optional(7),
        "frame": optional(0, 3),
        "count": count(1, 1, 1000),
        "to": optional("a.c:3"),
        "wait_s": optional(0, 60),
    },
    "process_stop": {
        "target": NAME,
        "pid": Argument((1, 2**31 - 1), required=True, refused=(0,)),
        "signal": optional("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "KILL", default="TERM"),
        "grace_s": seconds(2, 60),
        "kill_after_grace": FLAG,
    },
    "logs": {
        "target": NAME,
        **dict.fromkeys(("buffer", "process", "contains"), PATH),
        "since_s": Argument((0.5, 10**9), refused=(0,)),
        "min_severity": optional(*SEVERITIES),
        "limit": count(200, 1, 5000),
        "cursor": optional(0),
        "wait_s": seconds(0, 60),
    },
    "diagnose": SELECTION | {"stacks": FLAG},
    "faults": {
        "action": needed("start", "stop", "status", "pause", "resume", "clear", "add", "lint", "report"),
        "target": optional("a"),
        **dict.fromkeys(("path", "scenario", "trace"), PATH),
    },
    "fault_sweep": PROGRAM
    | {"path": needed("/dev/a"), "budget_s": deadline(120, 3600), "hang_after_s": deadline(None, 3000)}
    | {
        "stop_after": optional(20),
        "accepted": PATH,
        "real_writes": FLAG,
        "scenario": optional("on read do eof"),
    },
    "run_tests": {
        "target": NAME,
        **dict.fromkeys(("source", "program", "binary", "junit"), PATH),
        **dict.fromkeys(("args", "files", "also_on"), WORDS),
        **dict.fromkeys(("failed_only", "isolate"), FLAG),
        "env": optional({"A": "1"}),
        "build": optional({"variant": "asan", "cache": {"A": "1"}}),
        "filter": optional("A.*", ["A.b", "c"]),
        "timeout_s": deadline(None, 3600),
        "repeat": count(1, 1, 1000),
        "jobs": count(1, 1, 16),
    },
    "ask_human": {
        "question": needed("Which?"),
        "choices": optional(["a", "b"]),
        "timeout_s": deadline(50, 3600),
    },
    "session_events": {"cursor": OFFSET, "wait_s": seconds(0, 60)},
    "operation": {"id": needed(1), "wait_s": seconds(0, 60), "cancel": FLAG},
}

READ_ONLY = "environment_check target_list target_status run_poll get_crash file_list processes logs"
DESTRUCTIVE = """
    run_tests
    target_unregister target_stop target_destroy build deploy_and_run run_start run_stop file_put process_stop
    debug
"""
ADDITIVE = "target_create target_register target_start file_get"
IDEMPOTENT = f"{READ_ONLY} target_unregister target_start target_stop target_destroy run_stop process_stop"

COMMANDS = {
    "": "--workspace --allow --http --read-only --no-mouse --version -V",
    "demo": "",
    "mcp": "--workspace --allow --tools --check",
    "serve": "--workspace --allow --http",
    "connect": "--workspace --allow --ssh --http",
    "watch": "--workspace --web --port --host",
    "replay": "--workspace --list --export --json",
    "open": "--binary --json",
    "run": """-t --target --program --timeout -e --env --file --fetch --stdin --max-output-kb
        --stop-on-deadlock --watch --workspace --json""",
    "call": "--workspace --allow",
    "doctor": "--os --json",
    "selftest": "--build-only --os --arch --report --json",
    "completion": "",
    "target add": "-i -J --fingerprint --json",
    "target create": "--os --arch --ram --cpus --option --json",
    "target destroy": "--confirm --json",
    "target adopt": "--key --port",
    "target console": "--attach",
    "target boot-once": "--template --json",
    "target sudo": "--off",
    **{
        f"target {each}": "--json"
        for each in ("list", "status", "remove", "start", "stop", "snapshot", "action")
    },
    "target unlock": "",
    "faults lint": "--json",
    "faults report": "--json",
    "faults shim": "-t",
    "faults sweep": "--path --program --service --hang-after --junit --json --stop-after --real-writes "
    "--scenario --accepted --accept",
}


def least(name):
    return {field: each.examples[0] for field, each in ARGUMENTS[name].items() if each.required}
