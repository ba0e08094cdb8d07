/* Lists parts of a tree of files, and follows no link that it finds.
 *
 * In:  list (fields `path`).
 * Out: for each file and folder an entry, "DATE SIZE MODE PATH" with a mode of 0 for a folder; then listed,
 *      or too_many. */
#include "../base/portable.h"

#include "../base/frames.h"
#include "../commands.h"
#include "remove.h"

#define MAX_ENTRIES 200000

static long count;

static void list_entry(char *path, void *frames)
{
    struct stat status;
    bool is_listed = lstat(path, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
    if (is_listed && ++count <= MAX_ENTRIES) {
        unsigned mode = S_ISDIR(status.st_mode) ? 0 : 0644 | (status.st_mode & 0111);
        char *line =
            format_text("%lld %lld %o %s", (long long)status.st_mtime, (long long)status.st_size, mode, path);
        frame_append(frames, "entry", 0, line, strlen(line));
        free(line);
        if (!mode)
            for_each_entry(path, list_entry, frames);
    }
    free(path);
}

int list_command(char **words)
{
    struct buffer received = {0}, frames = {0};
    struct frame order;
    if (!frame_read(&received, STDIN_FILENO, &order) || !frame_is(&order, "list"))
        die("the runner expected a list");
    bool exists = chdir(words[0]) == 0;
    for (char *path = NULL; exists && (path = field_next(&order, "path", path));)
        list_entry(format_text("%s", path), &frames);
    frame_append(&frames, count > MAX_ENTRIES ? "too_many" : "listed", 0, NULL, 0);
    bool sent = write_all(STDOUT_FILENO, buffer_data(&frames), buffer_size(&frames));
    buffer_deinit(&frames);
    buffer_deinit(&received);
    return !sent;
}
