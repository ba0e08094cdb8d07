#include "family_qnx.h"

#include <dirent.h>

#define MAX_ADOPTED_SESSIONS 64
#define MAX_MEMBERS 1024
/* A daemon's first child leads a session and exits, perhaps before its own child has announced itself. */
#define SESSION_GRACE_MS 1000
/* dumper's notice of a process may be read after the process has gone. */
#define NOTICE_GRACE_MS 10000
/* procmgr_daemon() reports an exit to the parent, and moves the same process to this session. */
#define SESSION_OF_DAEMONS 1

struct member {
    pid_t pid;
    /* 0 while it lives. */
    int64_t gone_at;
};

static const struct request *request;
static pid_t program;
static bool program_has_gone, program_is_daemon;
static int announcements = -1;
static struct member members[MAX_MEMBERS];
static size_t member_count;
static pid_t sessions[MAX_ADOPTED_SESSIONS];
static size_t session_count;

char *family_init(const struct request *run_request)
{
    request = run_request;
    char *path = format_text("%s/processes", request->directory);
    announcements = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (request->run_as && fchown(announcements, request->uid, request->gid) == -1)
        close_descriptor(&announcements);
    char *setting = format_text("QNX_WORKBENCH_PROCESSES=%s", path);
    free(path);
    return setting;
}

void family_begin(pid_t pid)
{
    program = pid;
}

static bool is_alive(pid_t pid)
{
    return kill(pid, 0) == 0 || errno == EPERM;
}

/* A program that runs as another user must not be able to have root end a stranger, by announcing it. */
static bool may_belong(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%ld", (long)pid);
    return pid > 1 && pid != program && pid != getpid() &&
           (!request->run_as || stat(path, &status) == -1 || status.st_uid == request->uid);
}

static bool is_live_member(pid_t pid)
{
    for (size_t i = 0; i < member_count; i++)
        if (members[i].pid == pid && !members[i].gone_at)
            return true;
    return false;
}

static void read_announcements(void)
{
    for (pid_t pid; member_count < MAX_MEMBERS && read_some(announcements, &pid, sizeof pid) == sizeof pid;)
        if (may_belong(pid) && !is_live_member(pid))
            members[member_count++] = (struct member){pid, is_alive(pid) ? 0 : now_ms()};
}

void family_update(void)
{
    /* The newest that have gone stay listed, since dumper's notice of one may still come. */
    size_t kept = 0;
    for (size_t i = 0; i < member_count; i++)
        if (!members[i].gone_at || member_count - i < MAX_MEMBERS / 2)
            members[kept++] = members[i];
    member_count = kept;
    read_announcements();
    for (size_t i = 0; i < member_count; i++)
        if (!members[i].gone_at && !is_alive(members[i].pid))
            members[i].gone_at = now_ms();
    program_has_gone |= program_is_daemon && !is_alive(program);
    program_is_daemon |= !program_has_gone && getsid(program) == SESSION_OF_DAEMONS;
}

bool family_is_daemon(void)
{
    return program_is_daemon;
}

/* Each order replaces the last, so a session that has ended is forgotten before its number can return. */
void family_adopt(const struct frame *order)
{
    session_count = 0;
    for (const char *pid = NULL;
         session_count < MAX_ADOPTED_SESSIONS && (pid = field_next(order, "pid", pid));) {
        pid_t session = getsid((pid_t)atol(pid));
        if (session > SESSION_OF_DAEMONS && session != program && session != getsid(0))
            sessions[session_count++] = session;
    }
}

static bool is_our_session(pid_t session)
{
    for (size_t i = 0; i < session_count; i++)
        if (session == sessions[i])
            return true;
    for (const struct member *member = members; member < members + member_count; member++)
        if (session == member->pid && (!member->gone_at || now_ms() - member->gone_at < SESSION_GRACE_MS))
            return true;
    return session == program && !program_has_gone;
}

bool family_had(pid_t pid, pid_t session)
{
    for (size_t i = 0; i < member_count; i++)
        if (members[i].pid == pid && (!members[i].gone_at || now_ms() - members[i].gone_at < NOTICE_GRACE_MS))
            return true;
    return (pid != program || program_is_daemon) && is_our_session(session);
}

static bool belongs(pid_t pid)
{
    if (pid == program)
        return program_is_daemon && !program_has_gone;
    /* A process announces itself before it can leave the session, so the order of these matters. */
    pid_t session = getsid(pid);
    /* While the program lives or is a zombie, nothing else can have its number. */
    if (!program_has_gone && (session == program || getpgid(pid) == program))
        return true;
    read_announcements();
    return is_live_member(pid) || is_our_session(session);
}

/* kill(-group, 0) succeeds while only a zombie leader is left, so members are counted through /proc. */
size_t family_signal(int signal)
{
    size_t alive = 0;
    family_update();
    DIR *processes = opendir("/proc");
    if (!processes) {
        if (!program_has_gone)
            kill(-program, signal);
        return alive;
    }
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)atol(entry->d_name);
        if (pid > 1 && belongs(pid) && (kill(pid, signal) == 0 || errno == EPERM))
            alive++;
    }
    closedir(processes);
    return alive;
}
