#include "backend_linux.h"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "../base/system.h"

static struct bytes read_proc(pid_t tid, const char *file)
{
    char path[64];
    struct bytes text = {0};
    snprintf(path, sizeof path, "/proc/%d/%s", tid, file);
    bytes_read_file(&text, path, MIB);
    bytes_add(&text, "", 0);
    return text;
}

uint64_t caller_status(pid_t tid, const char *field, int base)
{
    struct bytes status = read_proc(tid, "status");
    const char *found = strstr(status.data, field);
    uint64_t number = found ? strtoull(found + strlen(field), NULL, base) : 0;
    bytes_free(&status);
    return number;
}

bool caller_is_under_runner(pid_t tid)
{
    struct bytes name = read_proc((pid_t)caller_status(tid, "\nTracerPid:", 10), "comm");
    bool is_runner = strcmp(name.data, "qnx-workbench-r\n") == 0;
    bytes_free(&name);
    return is_runner;
}

pid_t caller_process(pid_t tid)
{
    /* Remembered for a moment only, since thread ids are used again. */
    static _Thread_local struct {
        pid_t tid, pid;
        uint64_t until_us;
    } known[16];
    size_t slot = (size_t)tid % COUNT_OF(known);
    uint64_t now_us = clock_us();
    if (known[slot].tid != tid || known[slot].until_us < now_us) {
        pid_t pid = (pid_t)caller_status(tid, "\nTgid:", 10);
        known[slot].tid = tid;
        known[slot].pid = pid ? pid : tid;
        known[slot].until_us = now_us + 100000;
    }
    return known[slot].pid;
}

long caller_call(pid_t tid, uint64_t arguments[static CALL_ARGUMENTS])
{
    uint64_t give_up_us = clock_us() + 2000000;
    for (long call;;) {
        struct bytes text = read_proc(tid, "syscall");
        int fields = sscanf(text.data, "%ld %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64, &call,
                            arguments, arguments + 1, arguments + 2, arguments + 3, arguments + 4);
        /* The kernel shows the call only once the thread has gone to sleep in it. */
        bool awake = strncmp(text.data, "running", 7) == 0;
        bytes_free(&text);
        if (fields > CALL_ARGUMENTS)
            return call;
        if (!awake || clock_us() > give_up_us)
            return -1;
        sched_yield();
    }
}

bool caller_peek(pid_t tid, uint64_t address, void *data, size_t length)
{
    struct iovec here = {data, length}, there = {(void *)(uintptr_t)address, length};
    return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

bool caller_poke(pid_t tid, uint64_t address, const void *data, size_t length)
{
    struct iovec here = {(void *)data, length}, there = {(void *)(uintptr_t)address, length};
    return process_vm_writev(tid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

void caller_impersonate(const struct wire_request *request)
{
    gid_t groups[256];
    size_t count = 0;
    struct bytes status = read_proc((pid_t)request->tid, "status");
    char *at = strstr(status.data, "\nGroups:"), *after;
    for (at = at ? at + 8 : NULL; at && count < COUNT_OF(groups); at = after) {
        groups[count] = (gid_t)strtoul(at, &after, 10);
        if (after == at)
            break;
        count++;
    }
    bytes_free(&status);
    /* libc's setgroups would change every thread. */
    syscall(SYS_setgroups, count, groups);
    setfsgid(request->gid);
    setfsuid(request->uid);
}

void caller_act_as_self(void)
{
    setfsuid(geteuid());
    setfsgid(getegid());
    syscall(SYS_setgroups, 0, NULL);
}
