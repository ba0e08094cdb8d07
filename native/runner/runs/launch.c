#include "launch.h"

#include <grp.h>
#include <termios.h>

#include "../base/accounts.h"
#include "../base/signals.h"
#include "../platform/platform.h"

static _Noreturn void give_up(int verdict, const char *action, const char *subject)
{
    char *reason = format_text("cannot %s %s: %s", action, subject, strerror(errno));
    write_all(verdict, reason, strlen(reason));
    _exit(127);
}

static bool become_user(const struct request *request)
{
    struct account user;
    bool known = find_account(request->uid, &user);
    const char *name = known ? user.name : format_text("%lu", (unsigned long)request->uid);
    setenv("HOME", known ? user.home : request->working_directory, 1);
    setenv("USER", name, 1);
    setenv("LOGNAME", name, 1);
    return setgroups(1, &request->gid) == 0 && setgid(request->gid) == 0 && setuid(request->uid) == 0;
}

static void set_environment(const struct request *request)
{
    for (char **setting = request->environment; *setting; setting++)
        putenv(*setting);
    if (request->library_path)
        put_first_in_variable("LD_LIBRARY_PATH", request->library_path);
    /* The loader splits its list at blanks and colons, and complains of what it cannot read. */
    const char *preload = request->preload;
    if (preload && !strpbrk(preload, " :") && access(preload, R_OK) == 0) {
        put_first_in_variable("LD_PRELOAD", preload);
        /* ASan would refuse to be loaded second. Later options win. */
        put_first_in_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    }
    /* A run that stands in for a local program must write and end just as that would. */
    if (request->exact)
        setenv("QNX_WORKBENCH_EXACT", "1", 1);
    else
        put_first_in_variable("UBSAN_OPTIONS", "print_stacktrace=1");
}

/* A terminal is opened anew, so that a program which makes its input non-blocking loses no output. */
static void open_input(const struct request *request, const char *terminal, int verdict)
{
    const char *path = terminal ? terminal : request->input_path ? request->input_path : "/dev/null";
    int input = open(path, (terminal ? O_RDWR : O_RDONLY) | O_NOCTTY | O_CLOEXEC);
    if (input == -1 || dup2(input, STDIN_FILENO) == -1)
        give_up(verdict, "read", path);
}

/* The runner has one thread, so the child may use all of libc. `terminal` names its input, or is NULL. */
static _Noreturn void become_program(const struct request *request, const char *terminal, int gate,
                                     int verdict)
{
    char watched = 0;
    setsid();
    if (read_some(gate, &watched, 1) != 1)
        _exit(127);
    if (!request->streamed_input)
        open_input(request, terminal, verdict);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (request->closed & 1 << fd)
            close(fd);
    /* Otherwise that user could not open /dev/stdin. The descriptor works all the same. */
    if (request->run_as && terminal && fchown(STDIN_FILENO, request->uid, (gid_t)-1) == -1)
        errno = 0;
    if (request->run_as && !become_user(request))
        give_up(verdict, "become", "the user of QNX_MCP_RUN_AS");
    if (chdir(request->working_directory) == -1)
        give_up(verdict, "enter", request->working_directory);
    setenv("PWD", request->working_directory, 1);
    set_environment(request);
    restore_default_signals();
    platform_before_exec(request, watched);
    execv(request->path, request->argv);
    bool lacks_loader = errno == ENOENT && access(request->path, F_OK) == 0;
    give_up(verdict, lacks_loader ? "find the loader of" : "execute", request->path);
}

/* Line editing and echo, whatever the system's defaults. No key may hold up the program or its output. */
static void set_up_typing(struct termios *settings)
{
    settings->c_iflag = (settings->c_iflag | ICRNL) & ~(tcflag_t)(IXON | IXOFF | ISTRIP);
#ifdef IUTF8
    settings->c_iflag |= IUTF8;
#endif
    settings->c_lflag |= ICANON | ISIG | ECHO | ECHOE | ECHOK;
    settings->c_cc[VINTR] = 'C' ^ 0x40;
    settings->c_cc[VEOF] = 'D' ^ 0x40;
    settings->c_cc[VKILL] = 'U' ^ 0x40;
    settings->c_cc[VERASE] = 0x7f;
    settings->c_cc[VSUSP] = _POSIX_VDISABLE;
}

/* Like a pipe, it changes no byte of output. It is nobody's controlling terminal, so it sends no signal. */
static bool open_terminal(int ends[2], bool interactive)
{
    struct termios settings;
    const char *name;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    ends[1] = -1;
    if (ends[0] != -1 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) != -1 && grantpt(ends[0]) == 0 &&
        unlockpt(ends[0]) == 0 && (name = ptsname(ends[0])) &&
        (ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) != -1 && tcgetattr(ends[1], &settings) == 0) {
        settings.c_oflag &= ~(tcflag_t)OPOST;
        if (interactive)
            set_up_typing(&settings);
        if (tcsetattr(ends[1], TCSANOW, &settings) == 0)
            return true;
    }
    int saved = errno;
    close_descriptor(&ends[0]);
    close_descriptor(&ends[1]);
    errno = saved;
    return false;
}

bool launch(const struct request *request, struct launched *launched)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1}, err[2] = {-1, -1}, gate[2], verdict[2];
    /* Merged output counts as standard error, where a crash's last words are looked for. */
    int *shown = request->merged ? err : out;
    bool has_terminal = request->tty && open_terminal(shown, request->interactive);
    int tty_errno = request->tty && !has_terminal ? errno : 0;
    const char *typed_at = has_terminal && request->interactive ? ptsname(out[0]) : NULL;
    if ((out[0] == -1 && !open_pipe(out)) || (err[0] == -1 && !open_pipe(err)) || !open_pipe(gate) ||
        !open_pipe(verdict) || (request->streamed_input && !open_pipe(in)))
        return false;
    pid_t pid = fork();
    if (pid == -1)
        return false;
    if (pid == 0) {
        close(gate[1]);
        if (request->streamed_input)
            dup2(in[0], STDIN_FILENO);
        dup2(shown[1], STDOUT_FILENO);
        dup2(err[1], STDERR_FILENO);
        become_program(request, typed_at, gate[0], verdict[1]);
    }
    *launched = (struct launched){.pid = pid,
                                  .output = {out[0], err[0]},
                                  .input = {in[0], in[1]},
                                  .verdict = verdict[0],
                                  .tty_errno = tty_errno,
                                  .interactive = typed_at != NULL};
    fstat(out[1], &launched->output_files[0]);
    fstat(err[1], &launched->output_files[1]);
    char watched = platform_watch(request, pid);
    write_all(gate[1], &watched, 1);
    int unused[] = {out[1], err[1], gate[0], gate[1], verdict[1]};
    for (size_t i = 0; i < COUNT(unused); i++)
        close(unused[i]);
    /* During a sendfile, Linux may call an empty pipe readable. Reading it must not outwait the deadline. */
    set_nonblocking(out[0]);
    set_nonblocking(err[0]);
    if (request->streamed_input)
        set_nonblocking(in[1]);
    return true;
}
