"""A stand-in for QNX's gdb on a live process: `live_gdb.py sdp|board LOG GDB ARGUMENTS...`.

Stock gdb does the work. This holds each command to what QNX's gdb needs, and answers in its words.
It writes each command and signal to LOG, and each breach of its rules as a line that begins with "BREACH".
"""

import os
import re
import signal
import subprocess
import sys
import threading

place, log_path, *argv = sys.argv[1:]
if place == "sdp" and "QNX_TARGET" not in os.environ:
    sys.exit("QNX environment is not set!")
# The workbench forbids its gdb to write files.
writer = subprocess.Popen(
    ["tee", "-a", log_path],
    stdin=subprocess.PIPE,
    stdout=subprocess.DEVNULL,
    text=True,
    bufsize=1,
    start_new_session=True,
)
log = writer.stdin
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
gdb = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *argv], start_new_session=True, **pipes)
done = set()
state = {"running": False, "interrupts": 0}
tids = {}

# Each command, with what must have come before it.
NEEDS = {
    "-target-select": ("-gdb-set sysroot", "-gdb-set solib-search-path", "-file-exec-and-symbols"),
    "-target-attach": ("-target-select",) if place == "sdp" else ("-file-exec-and-symbols",),
    "-break-insert": ("-target-attach",),
    "-exec-": ("-target-attach",),
}
LACKING = r"-async|non-stop|-exec-interrupt|catch v?fork|-target-select (?!qnx )|remote exec-file"


def breach_of(command):
    if state["running"]:
        return "it reads no command while the process runs"
    if re.search(LACKING, command) or (place == "board" and command.startswith("-target-select")):
        return "it has no such thing"
    needed = (need for start, needs in NEEDS.items() if command.startswith(start) for need in needs)
    return next((f"it came before {need}" for need in needed if need not in done), None)


def pass_commands():
    unlogged = []
    for line in sys.stdin:
        token, command = re.fullmatch(r"(\d*)(.*)\n", line).groups()
        if command.startswith("-target-select core"):
            # Stock gdb cannot read a QNX core as it is, so the workbench must turn to its own translation.
            os._exit(1)
        unlogged.append(command[:200])
        # A spare gdb, which is set up and never used, would mix its lines with those of the one at work.
        if command.startswith("-file-") or "-file-exec-and-symbols" in done:
            print(*unlogged, sep="\n", file=log)
            unlogged.clear()
        if breach := breach_of(command):
            print(f"BREACH {command[:200]}: {breach}", file=log)
            command = "-no-such-command"
        done.update({command.split()[0], " ".join(command.split()[:2])})
        command = command.replace("-target-select qnx", "-target-select extended-remote")
        command = command.replace("nto-timeout", "remotetimeout")
        if place == "sdp" and command.startswith("-target-select"):
            # pdebug evaluates no condition.
            print("-gdb-set breakpoint condition-evaluation host", file=gdb.stdin)
        if place == "sdp":
            # The stand-in pdebug stops a process with SIGSTOP.
            command = command.replace("handle SIGINT stop", "handle SIGSTOP stop")
        print(token + command, file=gdb.stdin, flush=True)
    gdb.stdin.close()


def interrupt(number, frame):
    print("SIGINT", file=log)
    state["interrupts"] += 1
    if state["running"] and state["interrupts"] > 1:
        print("BREACH a second SIGINT gives the process up", file=log)
    gdb.send_signal(signal.SIGINT)


def as_on_qnx(found):
    numbers = re.findall(r"\d+", found[1].rpartition("LWP")[2])
    return f'target-id="pid {numbers[0]} tid {tids.setdefault(numbers[-1], len(tids) + 1)}"'


signal.signal(signal.SIGINT, interrupt)
threading.Thread(target=pass_commands, daemon=True).start()
for line in gdb.stdout:
    if re.match(r"\d*\^running", line):
        state.update(running=True, interrupts=0)
    elif re.match(r'\*stopped|\d*\^error|&"Quit', line):
        # After Quit, gdb is back at its prompt, also if it has reported no stop.
        state["running"] = False
    line = re.sub(r'target-id="([^"]*)"', as_on_qnx, line).replace('name="SIGSTOP"', 'name="SIGINT"')
    print(line, end="", flush=True)
