#include "processes.h"

#include <poll.h>
#include <sys/syscall.h>

#include "events.h"
#include "names.h"
#include "paths/fuse.h"
#include "waits.h"

/* Older headers lack it, and it has one number everywhere. */
enum { PIDFD_OPEN = 434 };

/* A descriptor of the process itself tells of its end. Its sockets would not, since a child may hold them. */
struct process {
    struct link link;
    struct source source;
    pid_t pid;
    /* The addresses that Linux gave its program at the start, which an exec changes. */
    char image[1024];
    ssize_t image_size;
};

static struct link processes = EMPTY_LIST(processes);

void channel_end(struct channel *channel)
{
    names_forget(channel);
    paths_forget(channel);
    channel_destroy(channel);
}

static void free_thread(struct thread *thread)
{
    if (thread->sending)
        message_abandon(thread->sending);
    receiver_leave(&thread->receiver);
    source_close(&thread->source);
    list_remove(&thread->link);
    free(thread);
}

static void end_process(struct source *source)
{
    struct process *process = HOLDER(source, struct process, source);
    note_lost_messages(process->pid);
    EACH(struct thread, thread, &threads)
        if (thread->pid == process->pid)
            free_thread(thread);
    events_forget(process->pid);
    connections_detach_all(process->pid);
    EACH(struct channel, channel, &channels)
        if (channel->owner == process->pid)
            channel_end(channel);
    source_close(source);
    list_remove(&process->link);
    free(process);
}

static bool has_died(const struct process *process)
{
    return poll(&(struct pollfd){.fd = process->source.fd, .events = POLLIN}, 1, 0) > 0;
}

void processes_settle(void)
{
    EACH(struct process, process, &processes)
        if (has_died(process))
            end_process(&process->source);
}

/* Returns the process, unless the program that we knew has ended. */
static struct process *find_living(pid_t pid)
{
    char image[sizeof((struct process *)0)->image];
    EACH(struct process, process, &processes) {
        if (process->pid != pid)
            continue;
        ssize_t size = read_proc(pid, "auxv", image, sizeof image);
        bool has_changed =
            size > 0 && process->image_size > 0 && memcmp(image, process->image, (size_t)size) != 0;
        if (!has_changed && !has_died(process))
            return process;
        end_process(&process->source);
        return NULL;
    }
    return NULL;
}

bool process_admit(pid_t pid)
{
    if (find_living(pid))
        return true;
    int fd = (int)syscall(PIDFD_OPEN, pid, 0);
    if (fd < 0)
        return false;
    struct process *process = allocate(sizeof *process);
    process->pid = pid;
    process->image_size = read_proc(pid, "auxv", process->image, sizeof process->image);
    list_append(&processes, &process->link);
    source_watch(&process->source, fd, end_process);
    return true;
}

void thread_leave(struct thread *thread)
{
    pid_t pid = thread->pid;
    free_thread(thread);
    find_living(pid);
}

int process_take_over(pid_t child, pid_t parent)
{
    char status[512];
    read_proc(child, "status", status, sizeof status);
    if (parent <= 0 || (pid_t)number_after(status, "\nPPid:", 10) != parent)
        return -EPERM;
    connections_hand_over(parent, child);
    events_hand_over(parent, child);
    return 0;
}

int process_credentials(pid_t pid, struct _client_info *info)
{
    char status[4096];
    struct _cred_info *who = &info->cred;
    read_proc(pid, "status", status, sizeof status);
    char *users = strstr(status, "\nUid:"), *groups = strstr(status, "\nGroups:"), *after;
    *info = (struct _client_info){.pid = pid, .sid = getsid(pid)};
    if (!users || !groups ||
        sscanf(users, " Uid: %u %u %u %*u Gid: %u %u %u", &who->ruid, &who->euid, &who->suid, &who->rgid,
               &who->egid, &who->sgid) != 6)
        return -ESRCH;
    for (groups += strlen("\nGroups:"); who->ngroups < sizeof who->grouplist / sizeof *who->grouplist;
         groups = after) {
        who->grouplist[who->ngroups] = (gid_t)strtoul(groups, &after, 10);
        if (after == groups)
            break;
        who->ngroups++;
    }
    return 0;
}
