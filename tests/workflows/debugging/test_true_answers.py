"""Programs for which gdb's own answer would mislead, or would harm the program."""

import pytest

from tests.support.programs import MAIN_LINE, run_program, write_program

STEP = "static void step(int n) {}"
STEPS = [{"at": "step", "expressions": ["n"]}]
SHELL = 'step(1); execl("/bin/sh", "sh", "-c", "echo a | cat; exit 3", NULL);'


def cells(result):
    assert result["ok"], result
    return [text for hit in result["probes"]["hits"] for text in hit["values"].values()]


async def probe(agent, workspace, name, text, *probes, target="local", **more):
    (workspace / name).write_text(text)
    return await agent("deploy_and_run", target=target, source=name, probes=list(probes), **more)


async def test_probing_ends_at_an_exec_and_the_new_program_runs_untouched(agent, workspace, linux_target):
    result = await run_program(agent, workspace, SHELL, before=STEP, probes=STEPS, target=linux_target)
    assert (cells(result), result["probes"]["ended"]) == (["1"], "exec")
    assert (result["exit_code"], result["stdout"]) == (3, "a\n")
    assert "step was hit 1 time" in result["summary"] and "sh in its place" in result["summary"]


async def test_a_session_ends_at_an_exec(agent, workspace, linux_target):
    given = {"before": STEP, "tool": "run_start", "breakpoints": ["step"], "target": linux_target}
    started = await run_program(agent, workspace, SHELL, **given)
    left = await agent("debug", target=linux_target, action="continue", wait_s=50)
    assert "another program in its place" in left["summary"]
    polled = {"state": "running"}
    while polled["state"] == "running":
        polled = await agent("run_poll", target=linux_target, run_id=started["run_id"], wait_s=1)
    assert polled["result"]["exit_code"] == 3


async def test_an_exit_that_meets_our_interrupt_is_seen_as_an_exit(agent, workspace, ssh_target, caplog):
    caplog.set_level("INFO")
    for _ in range(8):
        result = await run_program(agent, workspace, "step(1);", before=STEP, probes=STEPS, target=ssh_target)
        assert result["probes"]["ended"] == "exited"
    assert "was not detached" not in caplog.text


@pytest.mark.parametrize(
    "timer",
    [
        "sigaction(SIGALRM, &action, 0); setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, 0);",
        """sigaction(SIGRTMIN, &action, 0); timer_t timer;
        struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 0x7d2a2324};
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, 0, &(struct itimerspec){{0, 300000}, {0, 300000}}, 0);""",
    ],
    ids=["alarm", "with-a-value"],
)
async def test_a_timer_that_is_faster_than_the_link_holds_no_probe_up(agent, workspace, ssh_target, timer):
    text = f"""#include <signal.h>\n#include <sys/time.h>\n#include <time.h>
        {STEP} static volatile int ticks, wrong;
        static void tick(int signal, siginfo_t *info, void *context) {{
            ticks++; wrong += signal != SIGALRM && info->si_value.sival_int != 0x7d2a2324; }}
        int main(void) {{ struct sigaction action = {{.sa_sigaction = tick, .sa_flags = SA_SIGINFO}}; {timer}
        for (int i = 0; i < 10; i++) {{ for (int seen = ticks; ticks == seen;); step(i); }}
        return wrong; }}"""
    result = await probe(agent, workspace, "timer.c", text, *STEPS, target=ssh_target)
    assert (cells(result), result["exit_code"]) == (list("0123456789"), 0)


async def test_no_write_is_laid_on_one_thread_if_another_may_have_made_it(agent, workspace, linux_target):
    text = """#include <pthread.h>
        volatile int value; pthread_barrier_t start;
        #define EACH pthread_barrier_wait(&start); for (int i = 1; i < 99; i++)
        void *up(void *none) { EACH value = i; return none; }
        void *down(void *none) { EACH value = -i; return none; }
        int main(void) { pthread_t a, b; pthread_barrier_init(&start, 0, 2);
            pthread_create(&a, 0, up, 0); pthread_create(&b, 0, down, 0);
            pthread_join(a, 0); pthread_join(b, 0); }
        """
    result = await probe(
        agent, workspace, "race.c", text, {"watch": "value", "max_hits": 200}, target=linux_target
    )
    assert len(result["probes"]["hits"]) > 50
    for hit in result["probes"]["hits"]:
        named = [hit["function"], *(other.split()[0] for other in hit.get("also", ()))]
        assert ("up" if int(hit["new"]) > 0 else "down") in named, hit


async def test_a_watch_on_a_local_ends_when_an_exception_leaves_its_function(agent, workspace, linux_target):
    text = """void fail() {
        int mine = 1;
        mine = 2;
        throw 7; }
        void reuse() { volatile int filler[64]; for (int i = 0; i < 64; i++) filler[i] = 777; }
        int main() { try { fail(); } catch (...) {} reuse(); }"""
    watch = {"at": "unwound.cpp:3", "watch": "mine"}
    result = await probe(agent, workspace, "unwound.cpp", text, watch, target=linux_target)
    assert [hit["new"] for hit in result["probes"]["hits"]] == ["2"]


async def test_a_write_that_also_smashes_the_return_address_is_still_seen(agent, workspace):
    text = """#include <string.h>
        volatile int size = 64;
        void smash(void) { struct { char name[8]; int limit; } pump = {"", 5};
            memset(pump.name, 'A', size); }
        int main(void) { smash(); }"""
    flags = {"cflags": ["-g", "-fno-stack-protector"]}
    result = await probe(
        agent, workspace, "smash.c", text, {"at": "smash.c:4", "watch": "pump.limit"}, build=flags
    )
    assert [hit["new"] for hit in result["probes"]["hits"]] == [str(0x41414141)]


async def test_a_line_whose_first_code_is_an_inlined_call_is_read_in_its_own_frame(agent, workspace):
    text = """#include <stdio.h>
        static inline int square(int x) {
            return x * x; }
        int main(int count, char **words) { int sum = 0;
            for (int i = 0; i < count + 2; i++)
                sum += square(i);
            printf("%d", sum); }"""
    at = {"at": "inlined.c:6", "expressions": ["i"]}
    result = await probe(agent, workspace, "inlined.c", text, at, build={"cflags": ["-g", "-O2"]})
    assert (cells(result), {hit["at"] for hit in result["probes"]["hits"]}) == (["0", "1", "2"], {at["at"]})


async def test_a_loops_own_line_is_not_simply_called_unreached(agent, workspace):
    probes = [{"at": "loop.c:2", "when": "i == 3"}]
    text = "int main(int count, char **words) {\n  for (int i = 0; i < 5; i++) count++;\n}"
    result = await probe(agent, workspace, "loop.c", text, *probes)
    assert "name a line of the loop's body" in result["summary"]


@pytest.mark.parametrize("at", ["main", f"program.c:{MAIN_LINE}"])
async def test_a_lack_of_debug_information_is_named_once(agent, workspace, at):
    probes = [{"at": at, "expressions": ["argc"]}]
    result = await run_program(agent, workspace, "return 0;", probes=probes, build={"cflags": ["-O2"]})
    assert " ".join(result["probes"]["notes"]).count("Build it with -g") == 1


async def test_a_condition_that_fails_spoils_no_other_probe_of_its_line(agent, workspace):
    probes = [{"at": "take", "when": when} for when in ("n > 0", "*none == 3")]
    before = "static void take(int n, int *none) {}"
    result = await run_program(agent, workspace, "take(1, NULL);", before=before, probes=probes)
    assert [list(hit["values"]) for hit in result["probes"]["hits"]] == [[], ["*none == 3"]]


async def test_an_unloaded_library_a_fork_errno_and_two_functions_of_one_name(agent, workspace, linux_target):
    project = workspace / "plugged"
    project.mkdir()
    (project / "plugin.c").write_text("static void helper(void) {}\nvoid plug(void) { helper(); }\n")
    (project / "main.c").write_text(
        """#include <dlfcn.h>\n#include <unistd.h>\nstatic void helper(void) {}
        int main(void) { close(-1); helper(); void *library = dlopen("plugin.so", RTLD_NOW);
            ((void (*)(void))dlsym(library, "plug"))(); dlclose(library); return fork() < 0; }"""
    )
    (project / "Makefile").write_text(
        "main: main.c plugin.so\n\t$(CC) -g $< -o $@\n"
        "plugin.so: plugin.c\n\t$(CC) -g -shared -fPIC $< -o $@\n"
    )
    probes = [{"at": "helper", "expressions": ["errno"], "max_hits": 1}, {"at": "plug"}, {"at": "helper"}]
    given = {"source": "plugged", "program": "main", "wait_for_children": True}
    result = await agent("deploy_and_run", target=linux_target, probes=probes, **given)
    assert cells(result) == ["9"]
    assert [hit["at"] for hit in result["probes"]["hits"]] == ["helper", "helper", "plug", "plugin.c:1"]
    assert "plug was hit 1 time." in result["probes"]["notes"] and "forked 1 time" in result["summary"]


async def test_a_breakpoint_that_only_a_service_has_is_refused_at_once(agent, workspace):
    services = [{"source": write_program(workspace, "step(1); pause();", "pump", before=STEP)}]
    source = write_program(workspace, "")
    result = await agent("run_start", target="local", source=source, services=services, breakpoints=["step"])
    assert "step is in the service pump" in result["error"]["message"]


async def test_an_agents_watches_leave_the_persons_alone(agent, person, workspace):
    started = await run_program(
        agent, workspace, "step(4);", before=STEP, tool="run_start", breakpoints=["step"]
    )
    await person("debug", target="local", watch=["n"])
    await agent("debug", target="local", watch=["n + 1"])
    assert (await agent("debug", target="local", watch=["n + 2"]))["values"] == {"n": "4", "n + 2": "6"}
    assert (await person("debug", target="local", watch=["n + 2"]))["values"] == {"n + 2": "6"}
    await agent("run_stop", target="local", run_id=started["run_id"])
