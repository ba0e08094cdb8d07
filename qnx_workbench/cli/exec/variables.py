"""Tells a test's own variables from the rest of the host's environment, which stays on the host."""

import os

TARGET_VARIABLE = "QNX_WORKBENCH_TARGET"
_OURS = (TARGET_VARIABLE, "QNX_MCP_WORKSPACE")
_TEST_RUNNERS = ("ctest", "cmake", "meson", "cargo", "cargo-nextest")
_KNOWN_STARTS = (
    *("GTEST_", "MALLOC_", "TEST_", "TESTBRIDGE_", "XML_OUTPUT_FILE", "RUNFILES_DIR", "MESON_TEST_"),
    *("RUST_", "CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_EXE_"),
)
_OF_THE_HOST = (
    *("PATH", "PWD", "OLDPWD", "SHLVL", "_", "LC_CTYPE", "LD_LIBRARY_PATH", "CARGO", "CARGO_HOME"),
    *("RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "SSL_CERT_FILE", "SSL_CERT_DIR", *_OURS),
)


def take_variables(named: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the variables that were set for this program, and the others that tests are known to read.

    Both leave this process's environment. A workbench that it starts would hand them to every later program.
    """
    present, before = dict(os.environ), _environment_of_test_runner()
    own = {
        name: value
        for name, value in present.items()
        if before is not None and before.get(name) != value and name not in _OF_THE_HOST
    }
    for name, has_value, value in (setting.partition("=") for setting in named):
        if has_value or name in present:
            own[name] = value if has_value else present[name]
    known = {name: value for name, value in present.items() if _is_known(name) and name not in own}
    if before is not None:
        os.environ.clear()
        os.environ.update(before | {name: present[name] for name in _OURS if name in present})
    for name in [name for name in os.environ if _is_known(name)]:
        del os.environ[name]
    return own, known


def _is_known(name: str) -> bool:
    return name.startswith(_KNOWN_STARTS) or name.endswith("SAN_OPTIONS")


def _environment_of_test_runner() -> dict[str, str] | None:
    """Returns what our parent was started with, if that is a test runner.

    A shell does not count: all that was ever exported in it would differ, the person's tokens too.
    """
    folder = f"/proc/{os.getppid()}"
    try:
        with open(f"{folder}/comm", "rb") as file:
            if os.fsdecode(file.read()).strip() not in _TEST_RUNNERS:
                return None
        with open(f"{folder}/environ", "rb") as file:
            settings = os.fsdecode(file.read()).split("\0")
    except OSError:
        return None
    return {name: value for name, _, value in (setting.partition("=") for setting in settings) if name}
