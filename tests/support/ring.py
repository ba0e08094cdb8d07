"""A small program with a check, in the versions that an agent goes through."""

_SOURCE = """#include <stdio.h>
static int ring[8], *slot = ring;
int main(void) {{
    int sum = 0{semicolon}
    for (int i = 0; i < 8; i++)
        slot[{index}] = i;
    for (int i = 0; i < 8; i++)
        sum += ring[i];
    int passed = {check};
    printf("%s sum=%d\\n", passed ? "PASS" : "FAIL", sum);
    return !passed;
}}
{more}"""
RUN = {"target": "local", "source": "ring.c"}
RIGHT, WRONG, CRASHING, GUTTED = (
    {},
    {"index": "i / 2"},
    {"index": "i << 28"},
    {"index": "i / 2", "check": "1"},
)
MISTYPED = {"semicolon": ""}


def ring_text(version):
    return _SOURCE.format(**{"index": "i", "check": "sum == 28", "semicolon": ";", "more": ""} | version)


def write_ring(folder, version):
    (folder / "ring.c").write_text(ring_text(version))


async def try_versions(call, folder, *versions, **arguments):
    """Runs each version in turn, and returns the results."""
    results = []
    for version in versions:
        write_ring(folder, version)
        results.append(await call("deploy_and_run", **RUN | arguments))
    return results


def attempts_of(workbench):
    return [attempt for attempt in workbench.timeline.state.attempts.values() if attempt.is_listed]
