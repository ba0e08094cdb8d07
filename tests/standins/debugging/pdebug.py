"""A stand-in for pdebug, over gdbserver: `pdebug.py GDBSERVER -`. It must be started as inetd starts it."""

import os
import re
import signal
import stat
import subprocess
import sys

gdbserver, *arguments = sys.argv[1:]
if arguments != ["-"]:
    sys.exit("pdebug: this would open a port")
if not all(stat.S_ISSOCK(os.fstat(stream).st_mode) for stream in (0, 1)):
    sys.exit("pdebug: its standard streams are no socket")
os.fstat(2)
server = subprocess.Popen([gdbserver, "--once", "--multi", "-"], stdin=subprocess.PIPE, bufsize=0)
pid = None
while data := os.read(0, 65536):
    if attach := re.search(rb"\$vAttach;(\w+)", data):
        pid = int(attach[1], 16)
    if data == b"\x03":
        os.kill(pid, signal.SIGSTOP)
    else:
        server.stdin.write(data)
