#include "request.h"

#include <ftw.h>
#include <utime.h>

#include "spool.h"

static const char *required(const struct frame *frame, const char *key)
{
    const char *value = field_text(frame, key);
    if (!value)
        die("the request has no %s", key);
    return value;
}

void request_init(struct request *request, struct buffer *rest)
{
    struct frame frame;
    *request = (struct request){0};
    if (!frame_read(&request->received, STDIN_FILENO, &frame) || !frame_is(&frame, "start"))
        die("the runner expected a start frame");
    if (frame.number != PROTOCOL_VERSION)
        die("this runner speaks version %d of the protocol, not %lld", PROTOCOL_VERSION, frame.number);
    buffer_append(rest, buffer_data(&request->received), buffer_size(&request->received));
    required(&frame, "arg");
    request->scratch = required(&frame, "scratch");
    request->directory = required(&frame, "directory");
    request->path = required(&frame, "path");
    const char *owner = field_text(&frame, "owner");
    request->owner = owner ? owner : "";
    request->logs = field_text(&frame, "logs");
    request->app = field_text(&frame, "app");
    request->working_directory = required(&frame, "cwd");
    request->owns_working_directory = field_number(&frame, "own_cwd", 0);
    request->input_path = field_text(&frame, "stdin");
    request->argv = field_list(&frame, "arg");
    request->environment = field_list(&frame, "env");
    request->core_directories = field_list(&frame, "core_directory");
    request->library_path = field_text(&frame, "library_path");
    request->preload = field_text(&frame, "preload");
    request->awaited_output = field_text(&frame, "await_output");
    request->debugged = field_number(&frame, "debugged", 0);
    request->wait_for_children = field_number(&frame, "wait_for_children", 0);
    request->deadline_ms = strtoll(required(&frame, "deadline_ms"), NULL, 10);
    request->core_wait_ms = field_number(&frame, "core_wait_ms", 0);
    request->max_output = strtoll(required(&frame, "max_output"), NULL, 10);
    request->detached = field_number(&frame, "detached", 0);
    request->tty = field_number(&frame, "tty", 0);
    request->interactive = field_number(&frame, "interactive", 0);
    request->exact = field_number(&frame, "exact", 0);
    request->streamed_input = field_number(&frame, "streamed_input", 0);
    request->merged = field_number(&frame, "merged", 0);
    request->closed = (int)field_number(&frame, "closed", 0);
    request->run_as = field_text(&frame, "uid") != NULL;
    request->uid = (uid_t)field_number(&frame, "uid", getuid());
    request->gid = (gid_t)field_number(&frame, "gid", getgid());
}

void request_await_program(const struct request *request, struct buffer *rest)
{
    struct frame answer;
    if (request->app && access(request->path, F_OK) == -1 &&
        !(frame_write(STDOUT_FILENO, "absent", 0, NULL, 0) && frame_read(rest, STDIN_FILENO, &answer)))
        _exit(1);
}

void request_deinit(struct request *request)
{
    free(request->argv);
    free(request->environment);
    free(request->core_directories);
    buffer_deinit(&request->received);
}

static void make_directory(const char *path, mode_t mode)
{
    if (!make_parents(path, 0755) || (mkdir(path, mode) == -1 && errno != EEXIST))
        die("cannot create %s: %s", path, strerror(errno));
}

/* nftw passes no context. */
static const struct request *new_owner;

static int hand_over(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)kind, (void)position;
    return lchown(path, new_owner->uid, new_owner->gid);
}

/* Lets the other user pass through the scratch directory, but not list it or read other runs' spools. */
static void admit_other_user(const struct request *request)
{
    struct stat status;
    new_owner = request;
    /* Once a service has it, the other user may be changing it, and root must keep out. */
    bool still_ours = request->owns_working_directory && lstat(request->working_directory, &status) == 0 &&
                      status.st_uid == geteuid();
    if (chmod(request->scratch, 0711) == -1 || (request->logs && chmod(request->logs, 01733) == -1) ||
        (still_ours && nftw(request->working_directory, hand_over, 16, FTW_PHYS | FTW_DEPTH) != 0))
        die("cannot give user %ld a working directory: %s", (long)request->uid, strerror(errno));
}

static void record_owner(const struct request *request)
{
    char *path = format_text("%s/" OWNER_FILE, request->directory);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd == -1 || !write_all(fd, request->owner, strlen(request->owner)) || close(fd) == -1)
        die("cannot write in %s: %s", request->directory, strerror(errno));
    free(path);
}

void request_prepare(const struct request *request)
{
    mode_t inherited = umask(022);
    make_directory(request->directory, 0711);
    record_owner(request);
    if (request->logs)
        make_directory(request->logs, 0700);
    if (request->owns_working_directory) {
        make_directory(request->working_directory, 0700);
        chmod(request->working_directory, 0700);
    }
    umask(inherited);
    if (request->run_as)
        admit_other_user(request);
    int claim = request->app ? spool_open(request->app, O_RDWR | O_CREAT) : -1;
    if (claim != -1) {
        spool_claim(claim, SPOOL_SUPERVISOR);
        utime(request->app, NULL);
    }
}
