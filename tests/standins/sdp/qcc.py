"""A stand-in for qcc and q++ over gcc, strict wherever they are known to differ from it.

Run as: qcc.py SDP_FOLDER NAME ARGUMENTS. NAME is qcc, q++, or that of one of the SDP's GNU drivers,
such as ntoaarch64-gcc, which take gcc's own flags. What it links names ldqnx as its loader, and so counts as
QNX's, but that loader is a link to Linux's. It logs its arguments to $STANDIN_QCC_LOG, and fails as
with no licence while $STANDIN_QCC_UNLICENSED is set.
"""

import fcntl
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIBC_ADDITIONS = HERE.parent / "qnx"
PROJECT = HERE.parents[2]
THREAD_POOLS = PROJECT / "native/neutrino/library/resmgr/pools.c"
QNX_HEADERS = (HERE / "mending", LIBC_ADDITIONS / "include", PROJECT / "native/slog2")
VARIANTS = [f"gcc_nto{arch}{suffix}" for arch in ("x86_64", "aarch64le") for suffix in ("", "_cxx", "_gpp")]
MACROS = ["-D__QNX__=800", "-D__QNXNTO__", "-U__linux__", "-U__linux", "-Ulinux", "-U__gnu_linux__"]
WITHOUT_EFFECT = ("-lang-c++", "-Y_cxx", "-Y_gpp", "-EL", "-nopipe", "-w9")
ABSENT_LIBRARIES = ("-lpthread", "-lrt", "-ldl")
# Linux has these in libc, so their absence is staged.
SEPARATE_LIBRARIES = {"-lsocket": ("socket", "bind", "connect", "getaddrinfo"), "-lregex": ("regcomp",)}
ENVIRONMENT = {**os.environ, "PATH": "/usr/local/bin:/usr/bin:/bin"}


def fail(message, status=1):
    print(message, file=sys.stderr)
    sys.exit(status)


def list_variants(sdp):
    lines = [f"\t12.2.0,{each}" + "\t(default)" * (each == VARIANTS[0]) for each in VARIANTS]
    fail("\n".join([f"cc: targets available in {sdp}/host/linux/x86_64/etc/qcc:", *lines]))


def translate(words):
    """The variant that `words` choose, and gcc's arguments for the rest."""
    variant, flags = VARIANTS[0], []
    for word in words:
        if word.startswith("-V"):
            variant = word[2:].removeprefix("12.2.0,")
            if variant not in VARIANTS:
                fail(f"cc: unknown target '{word[2:]}'")
        elif word.startswith("--") or word in ("-M", "-MM", "-MF", "-MT", "-fsanitize=thread"):
            fail(f"cc: unknown option: '{word}'")
        elif word.startswith("-Wc,-isysroot") or word in WITHOUT_EFFECT:
            continue
        elif word.startswith("-Wc,-M"):  # The compiler proper takes a file after -MD, as after -Wp.
            flags.append(word.replace("-Wc", "-Wp", 1))
        elif word.startswith("-Wc,"):
            flags += word.split(",")[1:]
        else:
            flags.append(word)
    return variant, flags


def build_libraries(gcc, prefix, folder):
    """QNX's additions to libc, and libslog2. Made by whichever link comes first."""
    slog2 = PROJECT / "native/slog2"
    archives = {
        "libc-additions.a": [*sorted(LIBC_ADDITIONS.glob("lib/*.c")), THREAD_POOLS],
        "libslog2.a": sorted(slog2.glob("*.c")),
        "libsocket.a": [],
        "libregex.a": [],
    }
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, sources in archives.items():
            if (folder / name).exists():
                continue
            if sources:
                flags = ["-O1", "-fPIC", "-c", *(f"-I{each}" for each in QNX_HEADERS)]
                subprocess.run([gcc, *flags, *sources], cwd=folder, env=ENVIRONMENT, check=True)
            objects = [f"{each.stem}.o" for each in sources]
            subprocess.run([f"{prefix}ar", "rcs", name, *objects], cwd=folder, env=ENVIRONMENT, check=True)


def link(argv, linker):
    """The linker says who refers to each staged symbol, since the stand-in libc itself uses sockets."""
    unlinked = [
        name for library, names in SEPARATE_LIBRARIES.items() if library not in argv for name in names
    ]
    tracing = [] if "-shared" in argv else [f"-Wl,-y,{name}" for name in unlinked]
    result = subprocess.run([*argv, *tracing], env=ENVIRONMENT, stderr=subprocess.PIPE)
    traced = re.compile(rb"^\S*ld: (.*): (reference to|definition of) (\w+)(?:@.*)?\n", re.MULTILINE)
    sys.stderr.buffer.write(traced.sub(b"", result.stderr))
    sys.stderr.flush()
    missing = [
        f"{linker}: {os.fsdecode(file)}: undefined reference to `{name.decode()}'"
        for file, use, name in traced.findall(result.stderr)
        if use == b"reference to" and not re.search(rb"libc-additions|\.so", file)
    ]
    if missing and result.returncode == 0:
        Path(argv[argv.index("-o") + 1] if "-o" in argv else "a.out").unlink()
        fail("\n".join([*missing, f"cc: {linker} error 1"]))
    return result.returncode


def main(sdp, name, *words):
    if log := os.environ.get("STANDIN_QCC_LOG"):
        with open(log, "a") as file:
            file.write(json.dumps([name, *words]) + "\n")
    if not (os.environ.get("QNX_HOST") and os.environ.get("QNX_TARGET")):
        fail("cc: The QNX_HOST and QNX_TARGET environment variables must be set.")
    if os.environ.get("STANDIN_QCC_UNLICENSED"):
        fail("License check failed", 129)
    is_gnu = name.startswith("nto")
    if words == ("-V",) and not is_gnu:
        list_variants(sdp)
    if words == ("--version",) and not is_gnu:
        print("qcc stand-in, over gcc")
        return 0
    variant, flags = (name, list(words)) if is_gnu else translate(words)
    arch = "aarch64le" if "aarch64" in variant else "x86_64"
    cpu = arch.removesuffix("le")
    prefix = "" if cpu == platform.machine() else f"{cpu}-linux-gnu-"
    driver = prefix + ("g++" if name.endswith("++") or "-lang-c++" in words else "gcc")
    headers = (HERE / "include", *QNX_HEADERS)
    argv = [driver, *MACROS, *(f"-isystem{each}" for each in headers), *flags]
    is_question = is_gnu and all(word.startswith("-") for word in flags)
    if is_question or {"-c", "-E", "-S"}.intersection(flags):
        return subprocess.run(argv, env=ENVIRONMENT).returncode
    linker = f"{sdp}/host/linux/x86_64/usr/bin/{cpu}-pc-nto-qnx8.0.0-ld"
    if absent := next((each for each in flags if each in ABSENT_LIBRARIES), None):
        fail(f"{linker}: cannot find {absent}: No such file or directory\ncc: {linker} error 1")
    libraries = Path(sdp, "target/qnx", arch, "usr/lib")
    build_libraries(f"{prefix}gcc", prefix, libraries)
    argv[1:1] = ["-Wl,--build-id=md5", f"-Wl,--dynamic-linker={libraries}/ldqnx-64.so.2"]
    if (named := Path(os.environ["QNX_TARGET"], arch, "usr/lib")) != libraries:
        argv += [f"-L{named}", f"-Wl,-rpath-link,{named}"]
    argv += [f"-L{libraries}", "-lc-additions", "-lpthread"]
    return link(argv, linker)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
