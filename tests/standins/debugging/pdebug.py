"""A stand-in for pdebug, over gdbserver: `pdebug.py GDBSERVER -`. It must be started as inetd starts it.

QNX's kernel keeps a debugger's breakpoints, and drops them when the debugger ends. gdbserver leaves them in
the process. So the work is done by a child, which outlives a killed pdebug and then does the kernel's part.
"""

import contextlib
import os
import re
import select
import signal
import stat
import subprocess
import sys

PACKET = re.compile(rb"\$[^#]*#..|[^$]", re.DOTALL)


class Server:
    """gdbserver, with what has been asked of it."""

    def __init__(self, program):
        # It prints as it detaches, which would end it with SIGPIPE if the relay had gone.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([program, "--once", "--multi", "-"], bufsize=0, **pipes)
        self.pid = None
        self.points = set()
        self.is_busy = self.is_running = False
        self.requests = self.answers = b""

    def send(self, data):
        """Passes on whole packets only, so that a cut link leaves gdbserver able to take more."""
        self.requests += data
        while found := PACKET.match(self.requests):
            packet, self.requests = found[0], self.requests[found.end() :]
            if packet == b"\x03":
                os.kill(self.pid, signal.SIGSTOP)
                continue
            if packet.startswith(b"$"):
                self.is_busy, self.is_running = True, packet.startswith(b"$vCont;")
            if attach := re.match(rb"\$vAttach;(\w+)", packet):
                self.pid = int(attach[1], 16)
            elif self.pid and packet.startswith(b"$D;%x#" % self.pid):
                self.pid = None
            elif point := re.match(rb"\$Z(\d,\w+,\w+)", packet):
                self.points.add(point[1])
            self.process.stdin.write(packet)

    def receive(self):
        data = self.process.stdout.read(65536)
        if not data:
            sys.exit()
        self.answers += data
        while found := PACKET.match(self.answers):
            packet, self.answers = found[0], self.answers[found.end() :]
            if self.is_running and packet.startswith((b"$W", b"$X")):
                self.pid = None
            if packet.startswith(b"$"):
                self.is_busy = self.is_running = False
        return data

    def settle(self):
        """Waits for the last answer. The relay's SIGCONT may undo a SIGSTOP, so that is repeated."""
        while self.is_busy:
            if self.is_running:
                os.kill(self.pid, signal.SIGSTOP)
            if select.select([self.process.stdout], [], [], 0.05)[0]:
                self.receive()

    def ask(self, text):
        self.send(b"+$%s#%02x" % (text, sum(text) % 256))
        self.settle()

    def free_process(self):
        self.requests = b""
        self.settle()
        if pid := self.pid:
            self.ask(b"Hgp%x.0" % pid)
            for point in self.points:
                self.ask(b"z" + point)
            os.kill(pid, signal.SIGCONT)
            self.ask(b"D;%x" % pid)


def serve(server):
    with contextlib.suppress(ConnectionError):
        while True:
            ready = select.select([0, server.process.stdout], [], [])[0]
            if server.process.stdout in ready:
                sys.stdout.buffer.write(server.receive())
                sys.stdout.flush()
            elif data := os.read(0, 65536):
                server.send(data)
            else:
                return


gdbserver, *arguments = sys.argv[1:]
if arguments != ["-"]:
    sys.exit("pdebug: this would open a port")
if not all(stat.S_ISSOCK(os.fstat(stream).st_mode) for stream in (0, 1)):
    sys.exit("pdebug: its standard streams are no socket")
os.fstat(2)
if os.fork():
    os.wait()
else:
    serve(server := Server(gdbserver))
    with contextlib.suppress(ProcessLookupError):
        server.free_process()
