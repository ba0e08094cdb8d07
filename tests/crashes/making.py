"""Real cores of real programs, made with gdb or QEMU so that no system setting matters."""

import re
import resource
import subprocess
from pathlib import Path

from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.query import CrashQuery
from tests.support.needs import lacking, need

PROGRAMS = Path(__file__).parent / "programs"
AARCH64_ROOT = Path("/usr/aarch64-linux-gnu")


def line_of(marker, source="faults.c"):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"/* {marker} */"))


def says(text, pattern):
    """`...` in the pattern stands for any text."""
    return re.search(".*".join(map(re.escape, pattern.split("..."))), text)


def compile_program(source, *flags, output=None, compiler=None):
    output = output or source.with_suffix("")
    compiler = need(compiler or ("g++" if source.suffix == ".cpp" else "gcc"))
    options = ["-g", "-O0", "-w", "-pthread", "-fno-stack-protector", "-Wl,--build-id", *map(str, flags)]
    subprocess.run([compiler, source.name, *options, "-o", output], cwd=source.parent, check=True)
    return output


def build(workspace, name="faults.c", *flags, **options):
    if not (workspace / name).exists():
        (workspace / name).write_bytes((PROGRAMS / name).read_bytes())
    return compile_program(workspace / name, *flags, **options)


def dump(binary, *arguments, core=None, passing=""):
    """Runs the program to its first signal, or past the one that `passing` names to the next."""
    core = core or binary.with_name(f"{binary.name}.core")
    commands = ["set startup-with-shell off", "set debug-file-directory", "run", "gcore dumped", "kill"]
    if passing:
        commands[2:3] = [f"handle {passing} stop pass", "run", "continue"]
    argv = [
        need("gdb"),
        "-nx",
        "-batch",
        *(f"-ex={command}" for command in commands),
        "--args",
        binary,
        *arguments,
    ]
    ran = subprocess.run(
        argv, cwd=core.parent, capture_output=True, env={"MALLOC_ARENA_MAX": "1"}, timeout=120
    )
    assert (core.parent / "dumped").exists(), ran
    core.with_suffix(".stderr").write_bytes(ran.stderr)
    return (core.parent / "dumped").replace(core)


async def report_on(capabilities, core, binary=None, *, stderr="", libraries=(), **query):
    named = binary and str(binary)
    kept = KeptCore(
        folder=str(core.parent), core=str(core), at=0, binary=named, stderr=stderr, libraries=libraries
    )
    return await capabilities.analyser.report(kept, CrashQuery(**query))


def dump_aarch64(workspace, *arguments, source="faults.c"):
    """Builds a program for aarch64 and crashes it under QEMU. Gives the binary, the core and its objects."""
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        lacking("QEMU writes no core under a hard limit on core size")
    binary = build(workspace, source, PROGRAMS / "objects.c", compiler="aarch64-linux-gnu-gcc")
    qemu = [need("qemu-aarch64"), "-s", "262144", "-L", AARCH64_ROOT, binary, *arguments]
    # The filter is this process's own. It keeps the core of QEMU itself, which follows, small.
    argv = ["sh", "-c", 'ulimit -c unlimited; echo 0 > /proc/$$/coredump_filter; exec "$@"', "sh", *qemu]
    ran = subprocess.run(argv, cwd=workspace, capture_output=True, text=True, env={"MALLOC_ARENA_MAX": "1"})
    objects = [
        (str(AARCH64_ROOT / "lib" / Path(name).name if name else binary), int(base, 16), not name)
        for base, _, name in (line.partition(" ") for line in ran.stdout.splitlines())
        if "vdso" not in name
    ]
    return binary, next(workspace.glob("qemu_*.core")), objects


def plain_backtraces(binary, core, *, gdb="gdb", objects=()):
    """gdb's own reading, with none of our code: (function, line, locals) of each frame that has a line."""
    settings = ["set debug-file-directory", "set print frame-arguments none"]
    placing = [f"{'' if own else 'add-'}symbol-file {path} -o {base}" for path, base, own in objects]
    commands = [f"-ex={command}" for command in (*placing, "thread apply all -ascending bt full 12")]
    argv = [need(gdb), "-nx", "-batch", *(f"-iex={setting}" for setting in settings), *commands, binary, core]
    text = subprocess.run(argv, capture_output=True, text=True, timeout=120).stdout
    frame = re.compile(r"^#\d+ +(?:0x\w+ in )?(\S+) \(.*\) at \S+:(\d+)\n((?: +.*\n)*)", re.M)
    return [
        [
            (name, int(line), dict(re.findall(r"^ +(\w+) = (.*)", variables, re.M)))
            for name, line, variables in frame.findall(thread)
        ]
        for thread in re.split(r"^Thread \d+ .*\n", text, flags=re.M)[1:]
    ]
