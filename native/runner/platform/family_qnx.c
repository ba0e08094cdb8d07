#include "family_qnx.h"

#include <dirent.h>
#include <sys/mman.h>

#define MAX_SUSPECTS 64
#define ANNOUNCEMENTS_FILE "processes"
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
    /* Of one that the host saw: the session that it is in, which is the run's for as long as that is so. */
    pid_t session;
};

/* In memory that the keeper shares, so that it can take over from a supervisor that is killed. */
static struct {
    pid_t program;
    bool program_has_gone, program_is_daemon;
    /* Nobody keeps the rest up to date any more, so its pids may be strangers'. */
    bool is_over;
    size_t survivors;
    struct member members[MAX_MEMBERS];
    size_t member_count;
} *family;

static const struct request *request;
static int announcements = -1;

char *family_init(const struct request *run_request)
{
    request = run_request;
    family = mmap(NULL, sizeof *family, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (family == MAP_FAILED)
        die("the runner is out of memory");
    char *path = format_text("%s/" ANNOUNCEMENTS_FILE, request->directory);
    announcements = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (request->run_as && fchown(announcements, request->uid, request->gid) == -1)
        close_descriptor(&announcements);
    char *setting = format_text("QNX_WORKBENCH_PROCESSES=%s", path);
    free(path);
    return setting;
}

void family_begin(pid_t pid)
{
    family->program = pid;
}

void family_end(size_t survivors)
{
    family->survivors = survivors;
    family->is_over = true;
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
    return pid > 1 && pid != family->program && pid != getpid() &&
           (!request->run_as || stat(path, &status) == -1 || status.st_uid == request->uid);
}

static struct member *find_live_member(pid_t pid)
{
    for (size_t i = 0; i < family->member_count; i++)
        if (family->members[i].pid == pid && !family->members[i].gone_at)
            return &family->members[i];
    return NULL;
}

/* NULL if it cannot be one. */
static struct member *add_member(pid_t pid)
{
    struct member *member = find_live_member(pid);
    if (!member && family->member_count < MAX_MEMBERS && may_belong(pid)) {
        member = &family->members[family->member_count];
        *member = (struct member){.pid = pid, .gone_at = is_alive(pid) ? 0 : now_ms()};
        family->member_count++;
    }
    return member;
}

static void read_announcements(void)
{
    for (pid_t pid;
         family->member_count < MAX_MEMBERS && read_some(announcements, &pid, sizeof pid) == sizeof pid;)
        add_member(pid);
}

void family_update(void)
{
    /* The newest that have gone stay listed, since dumper's notice of one may still come. */
    size_t kept = 0;
    for (size_t i = 0; i < family->member_count; i++)
        if (!family->members[i].gone_at || family->member_count - i < MAX_MEMBERS / 2)
            family->members[kept++] = family->members[i];
    family->member_count = kept;
    read_announcements();
    for (struct member *member = family->members; member < family->members + family->member_count; member++) {
        if (!member->gone_at && !is_alive(member->pid))
            member->gone_at = now_ms();
        if (member->session && (member->gone_at || getsid(member->pid) != member->session))
            member->session = 0;
    }
    family->program_has_gone |= family->program_is_daemon && !is_alive(family->program);
    family->program_is_daemon |= !family->program_has_gone && getsid(family->program) == SESSION_OF_DAEMONS;
}

bool family_is_daemon(void)
{
    return family->program_is_daemon;
}

/* A process that has the pid of one that is known to have ended is a stranger. */
static bool is_or_just_was_ours(pid_t pid)
{
    if (pid == family->program)
        return !family->program_has_gone;
    return find_live_member(pid) || (family_had(pid, 0) && !is_alive(pid));
}

/* The host's samples are far apart, so it may take a stranger for a process that has ended. */
void family_adopt(const struct frame *order)
{
    family_update();
    for (const char *pid = NULL, *parent = NULL;
         (pid = field_next(order, "pid", pid)) && (parent = field_next(order, "parent", parent));) {
        struct member *member =
            is_or_just_was_ours((pid_t)atol(parent)) ? add_member((pid_t)atol(pid)) : NULL;
        pid_t session = member && !member->gone_at ? getsid(member->pid) : -1;
        if (session > SESSION_OF_DAEMONS && session != getsid(0))
            member->session = session;
    }
}

static bool is_our_session(pid_t session)
{
    if (session <= SESSION_OF_DAEMONS)
        return false;
    for (const struct member *member = family->members; member < family->members + family->member_count;
         member++)
        if (session == member->session ||
            (session == member->pid &&
             (!member->gone_at || (now_ms() - member->gone_at < SESSION_GRACE_MS && !is_alive(session)))))
            return true;
    return session == family->program && !family->program_has_gone;
}

bool family_had(pid_t pid, pid_t session)
{
    for (size_t i = 0; i < family->member_count; i++)
        if (family->members[i].pid == pid &&
            (!family->members[i].gone_at || now_ms() - family->members[i].gone_at < NOTICE_GRACE_MS))
            return true;
    return (pid != family->program || family->program_is_daemon) && is_our_session(session);
}

static bool belongs(pid_t pid)
{
    if (pid == family->program)
        return family->program_is_daemon && !family->program_has_gone;
    /* A process announces itself before it can leave the session, so the order of these matters. */
    pid_t session = getsid(pid);
    /* While the program lives or is a zombie, nothing else can have its number. */
    if (!family->program_has_gone && (session == family->program || getpgid(pid) == family->program))
        return true;
    read_announcements();
    return find_live_member(pid) || is_our_session(session);
}

/* kill(-group, 0) succeeds while only a zombie leader is left, so members are counted through /proc. */
size_t family_signal(int signal)
{
    size_t alive = 0;
    family_update();
    DIR *processes = opendir("/proc");
    if (!processes) {
        if (!family->program_has_gone)
            kill(-family->program, signal);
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

/* The program is no longer held as a zombie, so this is sound only in the moments after the supervisor's end.
 */
size_t family_kill_orphans(void)
{
    if (family->is_over || !family->program)
        return family->survivors;
    bool leads = !family->program_has_gone && getsid(family->program) == family->program;
    return (leads && kill(family->program, SIGKILL) == 0) + family_signal(SIGKILL);
}

static bool was_announced(int fd, pid_t pid)
{
    pid_t announced[256];
    lseek(fd, 0, SEEK_SET);
    for (ssize_t size; (size = read_some(fd, announced, sizeof announced)) > 0;)
        for (size_t i = 0; i < (size_t)size / sizeof pid; i++)
            if (announced[i] == pid)
                return true;
    return false;
}

void family_list_suspects(const char *directory, pid_t program, struct buffer *fields)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    char *path = format_text("%s/" ANNOUNCEMENTS_FILE, directory);
    int fd = open(path, O_RDONLY), listed = 0;
    for (struct dirent *entry; listed < MAX_SUSPECTS && (entry = readdir(processes));) {
        pid_t pid = (pid_t)atol(entry->d_name);
        if (pid > 1 && ((program > 1 && getsid(pid) == program) || was_announced(fd, pid))) {
            field_add(fields, "suspect", "%ld", (long)pid);
            listed++;
        }
    }
    field_add(fields, "killed", "0");
    close_descriptor(&fd);
    closedir(processes);
    free(path);
}
