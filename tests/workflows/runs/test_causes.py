"""One deploy_and_run result holds the cause."""

import pytest

from tests.support.programs import MAIN_LINE, copy_example, line_with, run_program, write_program

SHARED_LOCKS = """
static pthread_mutex_t *locks(void) {
    int fd = open("locks", O_RDWR | O_CREAT, 0600); if (ftruncate(fd, 4096)) abort();
    return mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}"""


async def test_a_null_in_a_worker(agent, workspace):
    result = await agent("deploy_and_run", target="local", source=copy_example(workspace, "crash"))
    frame = result["crash"]["user_frame"]
    assert (result["outcome"], result["signal_name"]) == ("crashed", "SIGSEGV")
    assert (frame["function"], frame["line"]) == (
        "read_sensor",
        line_with(workspace, "crash.c", "sensor->milli"),
    )
    assert "NULL" in result["summary"] and len(result["crash"]["threads"]) == 2
    assert result["logs"][-1]["message"] == "no sensor is named exhaust"
    assert next(iter(result)) == "ok" and list(result)[1] == "summary"


async def test_a_buffer_overflow(agent, workspace):
    before = "void store(const char *name) { char field[8]; strcpy(field, name); }"
    build = {"cflags": ["-g", "-fstack-protector-all"]}
    result = await run_program(
        agent, workspace, "store(argv[1]);", before=before, args=["x" * 20], build=build
    )
    assert result["crash"]["user_frame"]["function"] == "store"
    assert "stack smashing" in result["stderr"] and "overflow" in result["summary"].lower()


async def test_runaway_recursion(agent, workspace):
    result = await run_program(
        agent, workspace, "return down(0);", before="int down(int n) { return down(n + 1) + 1; }"
    )
    assert "stack overflow" in result["summary"].lower()
    assert result["crash"]["user_frame"]["function"] == "down"


@pytest.mark.parametrize(
    ("arguments", "outcome"), [({"timeout_s": 1}, "timeout"), ({"stop_on_deadlock": True}, "deadlock")]
)
async def test_a_deadlock(agent, workspace, arguments, outcome):
    result = await agent(
        "deploy_and_run", target="local", source=copy_example(workspace, "deadlock"), **arguments
    )
    finding = result["diagnosis"]["findings"][0]
    assert (result["outcome"], finding["kind"], finding["certainty"]) == (outcome, "deadlock", "confirmed")
    assert (
        f"plan_route at deadlock.c:{line_with(workspace, 'deadlock.c', '_lock(&map_lock')}"
        in result["summary"]
    )
    assert len(result["diagnosis"]["stacks"]) == 3 and result["group_clean"]


async def test_a_spin(agent, workspace):
    result = await agent(
        "deploy_and_run", target="local", source=copy_example(workspace, "spin"), timeout_s=1
    )
    assert (result["outcome"], result["diagnosis"]["findings"][0]["kind"]) == ("timeout", "busy_loop")
    assert "checksum at spin.c:" in result["summary"]


async def test_a_descriptor_leak_in_a_program_that_exits(agent, workspace):
    result = await agent("deploy_and_run", target="local", source=copy_example(workspace, "leak"))
    assert (result["exit_code"], result["diagnosis"]["findings"][0]["kind"]) == (0, "descriptor_leak")
    assert "/dev/zero" in result["summary"]


async def test_a_leak_that_is_over_before_the_first_sample(agent, workspace):
    result = await run_program(
        agent, workspace, 'for (int i = 0; i < 100; i++) open("/dev/zero", 0); return 0;'
    )
    assert "100 open on /dev/zero" in result["summary"]


async def test_an_error_seen_only_in_slog2(agent, workspace):
    body = """slog2_buffer_t log; slog2_buffer_set_config_t config = {1, "pump", SLOG2_INFO, {{"main", 1}}};
    slog2_register(&config, &log, 0); slog2c(log, 7, SLOG2_ERROR, "calibration file is missing");
    for (int i = 0; i < 100; i++) slog2f(log, 0, SLOG2_INFO, "tick %d", i);
    slog2c(log, 0, SLOG2_DEBUG1, "too fine to be kept"); return 0;"""
    result = await run_program(agent, workspace, body)
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (0, "", "")
    assert 'pump logged an error: "calibration file is missing"' in result["summary"]
    assert (result["logs"][0]["code"], result["logs"][-1]["message"], result["logs_omitted"]) == (
        7,
        "tick 99",
        71,
    )


async def test_a_missing_library_at_link_time(agent, workspace):
    source = write_program(workspace, "return cbrt(argc);", before="double cbrt(double);")
    result = await agent("deploy_and_run", target="local", source=source, build={"ldflags": ["-lnowhere"]})
    assert result["error"]["code"] == "build_failed"
    assert any("nowhere" in each["message"] for each in result["diagnostics"])


async def test_a_deadlock_between_two_services(agent, workspace):
    first = """pthread_mutex_t *m = locks(); pthread_mutexattr_t shared; pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(m, &shared); pthread_mutex_init(m + 1, &shared); pthread_mutex_lock(m); puts("up");
    while (access("second", F_OK)) usleep(1000); pthread_mutex_lock(m + 1);"""
    second = 'pthread_mutex_t *m = locks(); pthread_mutex_lock(m + 1); creat("second", 0600);'
    second += "pthread_mutex_lock(m);"
    services = [
        {"source": write_program(workspace, first, "first", before=SHARED_LOCKS), "ready": {"output": "up"}},
        {
            "source": write_program(workspace, second, "second", before=SHARED_LOCKS),
            "ready": {"path": "second"},
        },
    ]
    result = await run_program(agent, workspace, "pause();", services=services, stop_on_deadlock=True)
    cause = result["diagnosis"]["findings"][0]["threads"]
    assert result["outcome"] == "deadlock"
    assert {each["pid"] for each in cause} == {each["pid"] for each in result["services"]}
    assert f"first.c:{MAIN_LINE}" in result["summary"] and f"second.c:{MAIN_LINE}" in result["summary"]


async def test_a_healthy_busy_program_gets_no_diagnosis(agent, workspace):
    before = "#include <time.h>"
    result = await run_program(agent, workspace, "while (clock() < 1500000) {} return 0;", before=before)
    assert result["outcome"] == "exited" and "diagnosis" not in result


async def test_a_timeout_with_no_finding_says_where_the_program_waits(agent, workspace):
    result = await run_program(agent, workspace, "if (fork() == 0) sleep(99); else wait(0);", timeout_s=0.3)
    assert (result["outcome"], result["diagnosis"]["findings"]) == ("timeout", [])
    assert f"program.c:{MAIN_LINE}" in result["summary"]
    assert len({each["pid"] for each in result["diagnosis"]["stacks"]}) == 2


async def test_address_sanitizer_works_under_the_runner(agent, workspace):
    body = "char *block = malloc(4); if (argc > 1) block[4] = 1; free(block); return 0;"
    build = {"cflags": ["-g", "-fsanitize=address"], "ldflags": ["-fsanitize=address"]}
    assert (await run_program(agent, workspace, body, build=build))["exit_code"] == 0
    result = await run_program(agent, workspace, body, build=build, args=["overflow"])
    assert "heap-buffer-overflow" in result["stderr"] and result["crash"]["user_frame"]["line"] == MAIN_LINE


async def test_a_program_that_stopped_itself_still_gives_its_stack(agent, workspace):
    result = await run_program(agent, workspace, 'raise(SIGSTOP); puts("went on");', timeout_s=0.5)
    assert (result["outcome"], result["stdout"], result["group_clean"]) == ("timeout", "", True)
    assert f"program.c:{MAIN_LINE}" in result["summary"]


async def test_a_deadlock_among_many_idle_threads_keeps_its_stack_and_the_result_small(agent, workspace):
    before = """pthread_mutex_t lock; void *idle(void *unused) { pause(); }
    void *relock(void *unused) { pthread_mutex_lock(&lock); pthread_mutex_lock(&lock); }"""
    body = """pthread_t t;
    for (int i = 0; i <= 100; i++) pthread_create(&t, 0, i < 100 ? idle : relock, 0); pause();"""
    result = await run_program(agent, workspace, body, before=before, stop_on_deadlock=True)
    assert result["outcome"] == "deadlock" and "relock at program.c" in result["summary"]
    assert len(result["diagnosis"]["stacks"]) == 4
    assert "The stacks of 60 threads" in " ".join(result["diagnosis"]["unseen"])
