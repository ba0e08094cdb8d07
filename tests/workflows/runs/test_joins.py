"""Joins as glibc 2.43 makes them: a wait on a state word in the other thread's descriptor."""

import pytest

from tests.support.programs import run_program

JOIN_BY_STATE = """pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic pid_t joined;
void join_by_state(void) {
    char *head; size_t size;
    while (!joined) usleep(1000);
    syscall(__NR_get_robust_list, joined, &head, &size);
    unsigned *state = (unsigned *)(head + 840);
    *state = 2;
    printf("%d\\n", joined);
    for (;;) syscall(__NR_futex, state, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 2, 0, 0, -1); }
void *want_lock(void *unused) { joined = gettid(); pthread_mutex_lock(&lock); return unused; }
void *join_with_lock(void *unused) {
    pthread_mutex_lock(&lock); pthread_barrier_wait(unused); join_by_state(); return 0; }"""
BODIES = {
    "worker": """pthread_t t; pthread_mutex_lock(&lock); pthread_create(&t, 0, want_lock, 0);
        join_by_state();""",
    "main": """pthread_t t; pthread_barrier_t held; pthread_barrier_init(&held, 0, 2);
        pthread_create(&t, 0, join_with_lock, &held); pthread_barrier_wait(&held); want_lock(0);""",
}


@pytest.mark.parametrize("joined", BODIES)
async def test_a_deadlock_through_a_join_on_a_state_word_is_found(agent, workspace, joined):
    (workspace / "calls.h").write_text("#include <linux/futex.h>\n#include <asm/unistd.h>\n")
    headers = {"cflags": ["-include", "calls.h"]}
    result = await run_program(
        agent,
        workspace,
        BODIES[joined],
        before=JOIN_BY_STATE,
        build=headers,
        stop_on_deadlock=True,
        timeout_s=10,
    )
    finding = result["diagnosis"]["findings"][0]
    assert (result["outcome"], finding["kind"]) == ("deadlock", "deadlock")
    assert int(result["stdout"]) in [each["tid"] for each in finding["threads"]]
