"""A sanitizer's runtime goes along to a Linux target that lacks it, and to no other."""

from tests.builds.projects import write

FREED = (
    "#include <stdlib.h>\nint main(void) {\n    int *p = malloc(4);\n    free(p);\n    return *p + %d;\n}\n"
)


async def run(agent, workspace, target, number=0):
    write(workspace, {"freed.c": FREED % number})
    result = await agent(
        "deploy_and_run", target=target, source="freed.c", build={"variant": "asan"}, timeout_s=120
    )
    (report,) = result["sanitizer"]
    assert (report["kind"], report["user_frame"]["line"]) == ("heap-use-after-free", 5)
    return result


async def test_the_guest_gets_the_runtime_for_each_build(agent, workspace, guest_target):
    for number in range(2):
        result = await run(agent, workspace, guest_target, number)
        assert [path.rpartition("/")[2].partition(".")[0] for path in result["libraries"]] == ["libasan"]
        assert "so the host's copy was deployed" in result["summary"]


async def test_a_target_that_has_the_runtime_keeps_its_own(agent, workspace, ssh_target):
    assert not (await run(agent, workspace, ssh_target)).get("libraries")
