"""Asks Meson for the tests of a build folder, which a Makefile may have configured too."""

import json
import os
from pathlib import Path
from typing import Any

from qnx_workbench.builds.job import Job
from qnx_workbench.model.builds import SKIP_STATUS, DeclaredTest

INFO_FOLDER = "meson-info"
MAKE_TESTS = "meson-test-prereq"
_USUAL_TIMEOUT_S = 30
_WITHOUT_LIMIT_S = 3600
_MARK = "qnx-workbench:"
# Introspection says neither which tests should fail nor what the default set-up adds. Meson's Python does.
_ASK = f"""
import json, pickle
from mesonbuild import build
tests, built = pickle.load(open("meson-private/meson_test_setup.dat", "rb")), build.load(".")
setup = built.test_setups.get(built.test_setup_default_name)
print("{_MARK}" + json.dumps({{
    "fails": [any(vars(test).get(name) for name in ("should_fail", "expected_fail")) for test in tests],
    "statuses": [getattr(test, "expected_exitcode", None) or 0 for test in tests],
    "env": setup.env.get_env({{}}) if setup else {{}},
    "factor": setup.timeout_multiplier if setup else 1,
    "excluded": setup.exclude_suites if setup else [],
}}))
"""


async def list_tests(job: Job, folder: Path) -> list[DeclaredTest]:
    """Returns the tests of a folder that has been built, as `meson test` would run them."""
    site = job.site
    listed = json.loads(
        site.with_host_paths(await site.read(folder / INFO_FOLDER, "intro-tests.json")) or "[]"
    )
    if not listed:
        return []
    answer = site.with_host_paths(await job.run(["meson", "runpython", "-c", _ASK], cwd=folder))
    more = json.loads(answer.rpartition(_MARK)[2].partition("\n")[0])
    tests = zip(listed, more["fails"], more["statuses"], strict=True)
    return [
        _read_test(test, folder, more, expects_failure=fails, status=status)
        for test, fails, status in tests
        if {*more["excluded"]}.isdisjoint(_suites_of(test))
    ]


def _suites_of(test: dict[str, Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for suite in test["suite"] for name in (suite, *suite.split(":"))))


def _read_test(
    test: dict[str, Any], folder: Path, setup: dict[str, Any], *, expects_failure: bool, status: int
) -> DeclaredTest:
    timeout_s = (_USUAL_TIMEOUT_S if test["timeout"] is None else test["timeout"]) * (setup["factor"] or 0)
    program, *arguments = test["cmd"]
    return DeclaredTest(
        name=test["name"],
        runner="meson",
        argv=(os.path.normpath(folder / program) if "/" in program else program, *arguments),
        cwd=test["workdir"] or str(folder),
        # Meson picks a value by chance. A fixed one fills freed memory as well, and repeats.
        env={"MALLOC_PERTURB_": "165", **setup["env"], **test["env"]},
        timeout_s=timeout_s if timeout_s > 0 else _WITHOUT_LIMIT_S,
        has_usual_timeout=test["timeout"] == _USUAL_TIMEOUT_S or timeout_s <= 0,
        labels=_suites_of(test),
        expects_failure=expects_failure,
        pass_status=status,
        skip_status=SKIP_STATUS,
        is_tap=test.get("protocol") == "tap",
        is_serial=not test["is_parallel"],
    )
