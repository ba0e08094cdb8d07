/* Reads a run's spool from an offset until its supervisor has gone, and passes the client's orders on.
 * `gone` follows the last frame: with no `end` before it, the run is lost. */
#include "../base/portable.h"

#include "../commands.h"
#include "../platform/platform.h"

/* QNX has no way to wait for a file to grow, so look often while the run is lively and seldom otherwise. */
#define SHORTEST_PAUSE_MS 2
#define LONGEST_PAUSE_MS 250

static void pass_on(const char *directory, const struct frame *order)
{
    char *path = format_text("%s/" CONTROL_FILE, directory);
    int fd = open(path, O_WRONLY | O_NONBLOCK);
    if (fd != -1)
        frame_write(fd, order->name, order->number, order->data, order->size);
    close_descriptor(&fd);
    free(path);
}

/* Sends whole frames only: the last one may be half written, and is taken back if the disk is full. */
static bool send_new_frames(int fd, off_t *offset)
{
    struct buffer unread = {0};
    off_t before = *offset;
    lseek(fd, *offset, SEEK_SET);
    while (buffer_fill(&unread, fd)) {
        const char *first = buffer_data(&unread);
        for (struct frame frame; frame_take(&unread, &frame);)
            continue;
        size_t size = (size_t)(buffer_data(&unread) - first);
        if (!write_all(STDOUT_FILENO, first, size))
            _exit(0);
        *offset += (off_t)size;
    }
    buffer_deinit(&unread);
    return *offset > before;
}

static struct buffer take_latest(const char *directory)
{
    struct buffer frames = {0};
    char *path = format_text("%s/" LATEST_FILE, directory);
    int fd = open(path, O_RDONLY);
    while (fd != -1 && buffer_fill(&frames, fd))
        continue;
    if (fd != -1)
        unlink(path);
    close_descriptor(&fd);
    free(path);
    return frames;
}

int follow_command(char **words)
{
    off_t offset = (off_t)strtoll(words[1], NULL, 10);
    int fd = spool_open(words[0], O_RDWR);
    if (fd == -1 && errno != ENOENT)
        die("%s: %s", words[0], strerror(errno));
    if (fd == -1)
        return !frame_write(STDOUT_FILENO, "gone", 0, NULL, 0);
    spool_claim(fd, SPOOL_FOLLOWER);
    struct buffer orders = {0};
    for (int pause_ms = SHORTEST_PAUSE_MS;;) {
        bool supervised = spool_is_claimed(fd, SPOOL_SUPERVISOR);
        /* Read before the spool and sent after it, so that it never overtakes the start of the output. */
        struct buffer latest = take_latest(words[0]);
        bool lively = send_new_frames(fd, &offset);
        write_all(STDOUT_FILENO, buffer_data(&latest), buffer_size(&latest));
        buffer_deinit(&latest);
        if (!supervised) {
            frame_write(STDOUT_FILENO, "gone", 0, NULL, 0);
            break;
        }
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        bool ordered = poll(&input, 1, pause_ms) == 1;
        if (ordered && !buffer_fill(&orders, STDIN_FILENO))
            break;
        for (struct frame order; frame_take(&orders, &order);)
            pass_on(words[0], &order);
        pause_ms = lively || ordered ? SHORTEST_PAUSE_MS : pause_ms + pause_ms / 2;
        if (pause_ms > LONGEST_PAUSE_MS)
            pause_ms = LONGEST_PAUSE_MS;
    }
    buffer_deinit(&orders);
    return 0;
}

int release_command(char **words)
{
    char *path = format_text("%s/" UNCOLLECTED_FILE, words[0]);
    unlink(path);
    free(path);
    platform_free_memory(words[0]);
    return 0;
}
