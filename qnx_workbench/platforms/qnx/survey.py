"""Commands whose behaviour on QNX is unconfirmed. A selftest's report carries what they print.

None changes the target, or signals a process that it did not start. None prints what could be a secret:
the arguments or descriptors of the user's processes, or the words of a log. `$1` is a scratch directory on
the target, which holds the programs `probe` and `sensor`, and `$CC` is the host's compiler.
"""

from qnx_workbench.platforms.qnx.dumper import core_directories
from qnx_workbench.platforms.qnx.platform import CPU_FORMAT, PROCESS_FORMATS, THREAD_FORMATS

# Only a log's layout is in question, so each digit becomes 9, and each letter x.
_MASKED = "tail -n 20 | sed -e 's/[0-9]/9/g' -e 's/[^ .*9]/x/g'"
_LOG = '{{ slog2info {}; echo "slog2info: $?" >&2; }} | ' + _MASKED
# A stream that never ends is cut off, to show whether it reaches a pipe line by line.
_FOLLOW = 'slog2info {} > "$1/followed" & sleep 2; kill $!; cat "$1/followed" | ' + _MASKED
_SSHD_SETTINGS = "PermitRootLogin|PasswordAuthentication|Max[A-Za-z]*|PerSource[A-Za-z]*|Subsystem|UsePAM"

# What a login that is not root is expected to see less of.
ROOT_COMMANDS = (
    "ls -l /proc/$$/; cat /proc/$$/exefile; echo; cat /proc/config",
    "pidin -p 1 -F %A; pidin -p dumper -F %A",
    '"$1/probe" deadlock >/dev/null 2>&1 & sleep 1; pidin -p $!; '
    + "".join(f"pidin -p $! -F '{form.text}'; " for form in (*THREAD_FORMATS, *PROCESS_FORMATS))
    + "pidin -p $! -F %t; kill $!",
    "ls -l /proc/dumper; (exec 3</proc/dumper) && echo opened",
    "cd; pwd; ls -ld " + " ".join(core_directories(None)),
    'sleep 20 >/dev/null 2>&1 & timeout 15 dumper -p $! -d "$1"; echo "dumper: $?"; '
    'kill $! && echo "still running"; ls -l "$1"',
    # The driver attaches a name of its own, which goes when it ends.
    'name=${1##*/}; "$1/sensor" "/tmp/$name" & sleep 1; '
    'for path in "/tmp/$name" "$(cd -P /tmp && pwd)/$name"; do '
    'ls -l "$path"; timeout 5 head -n 1 "$path"; done; kill $! && echo "still running"',
)

TARGET_COMMANDS = (
    "uname -a; id; echo $PATH",
    "pidin info",
    f"pidin -F '{THREAD_FORMATS[0].text}'",
    f"pidin -F '{CPU_FORMAT.text}'",
    "pidin -v -F '%a|%b|%p|%J|%80B|%n'",
    "pidin -F '%a|%b|%l|%y|%z'",
    "pidin -F '%a|%t|%u|%v|%w|%x'",
    "pidin times",
    "pidin ttimes",
    "pidin -p $$ arg; pidin -p $$ fds; cat /proc/$$/cmdline; echo",
    *ROOT_COMMANDS,
    "use pidin",
    "use slog2info",
    "use dumper",
    "use date",
    "use slay",
    _LOG.format("-f -s -t"),
    "slog2info -f -s -t | grep ' selftest [0-9a-f]*$' | tail -n 1",
    _LOG.format(""),
    _FOLLOW.format("-w"),
    _FOLLOW.format("-W"),
    "for file in /dev/shmem/slogger2/*; do " + _LOG.format('-l "$file"') + "; break; done",
    "sha256sum /bin/sh; openssl dgst -sha256 /bin/sh; md5sum /bin/sh",
    "toybox",
    "cc --version",
    "ls /proc/boot /system/bin /system/xbin",
    "ls -ld /tmp /tmp/ /dev/shmem /data",
    "ls /proc/mount/dev/null",
    f"grep -iE '^ *({_SSHD_SETTINGS}) ' /system/etc/ssh/sshd_config /etc/ssh/sshd_config",
)

HOST_COMMANDS = (
    "$CC -V",
    "mkdir image && cd image && mkqnximage --help",
    # Its help may leave options out, so its scripts are searched too. Only counts are printed.
    "for option in sshd-pregen noprompt ssh-ident data-size; do printf '%s: ' $option; "
    'grep -rl -e $option "$QNX_HOST/../../common/mkqnximage" | wc -l; done',
    'echo "QNX_HOST=$QNX_HOST QNX_TARGET=$QNX_TARGET MAKEFLAGS=$MAKEFLAGS"',
    "for cpu in x86_64 aarch64; do nto$cpu-gcc --version; nto$cpu-gdb --version; done",
    'cd "$QNX_TARGET" && ls -d */lib/lib[pdr][tl]* */usr/lib/lib[pdr][tl]* */usr/libexec/sshd-*',
    "echo 'int main(void) { return 0 }' > wrong.c; GCC_EXTRA_DIAGNOSTIC_OUTPUT=fixits-v2 qcc -c wrong.c",
)
