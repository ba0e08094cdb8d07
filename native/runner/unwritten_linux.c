/* Programs may be stripped, so a buffer is found by the layout of the structure that describes it. */
#include "unwritten_linux.h"

#include <pthread.h>

#include "output.h"
#include "procfs_linux.h"

/* The libraries' own data comes first in a program, or is all that a library has. */
#define MAX_SEARCHED_BYTES (1 << 20)
#define MAX_RESCUED_BYTES (1 << 20)
#define LONGEST_LAYOUT_WORDS 24

struct search {
    pid_t tid;
    int memory;
    bool may_repeat;
    /* The addresses of glibc's stdout and stderr, by descriptor. */
    uint64_t files[3];
};

static void rescue(const struct search *search, int fd, uint64_t start, uint64_t end)
{
    char link[64];
    struct stat file;
    snprintf(link, sizeof link, "/proc/%ld/fd/%d", (long)search->tid, fd);
    /* The program may have sent the descriptor elsewhere. */
    int stream = stat(link, &file) == 0 ? output_index_of(&file) : -1;
    if (stream == -1 || start >= end || end - start > MAX_RESCUED_BYTES)
        return;
    char *data = resize(NULL, end - start);
    if (pread(search->memory, data, end - start, (off_t)start) == (ssize_t)(end - start))
        output_add_unwritten(stream, data, end - start, search->may_repeat);
    free(data);
}

static bool is_output(int fd)
{
    return fd == STDOUT_FILENO || fd == STDERR_FILENO;
}

static void try_as_glibc_file(struct search *search, const uint64_t *words, uint64_t address)
{
    enum { FLAGS, WRITE_BASE = 4, WRITE_NEXT, BUFFER = 7, BUFFER_END, DESCRIPTOR = 14 };
    int fd = (int)words[DESCRIPTOR];
    if ((uint32_t)words[FLAGS] >> 16 != 0xfbad || !is_output(fd))
        return;
    search->files[fd] = address;
    if (words[BUFFER] <= words[WRITE_BASE] && words[WRITE_NEXT] <= words[BUFFER_END])
        rescue(search, fd, words[WRITE_BASE], words[WRITE_NEXT]);
}

static void try_as_musl_file(struct search *search, const uint64_t *words, uint64_t address)
{
    enum { FLAGS, WRITE_END = 4, WRITE_NEXT, WRITE_BASE = 7, BUFFER = 11, SIZE, DESCRIPTOR = 15 };
    enum { PERMANENT_AND_WRITE_ONLY = 5 };
    int fd = (int)words[DESCRIPTOR];
    (void)address;
    if ((words[FLAGS] & PERMANENT_AND_WRITE_ONLY) == PERMANENT_AND_WRITE_ONLY && is_output(fd) &&
        words[WRITE_BASE] == words[BUFFER] && words[WRITE_END] == words[BUFFER] + words[SIZE] &&
        words[WRITE_NEXT] <= words[WRITE_END])
        rescue(search, fd, words[WRITE_BASE], words[WRITE_NEXT]);
}

/* After sync_with_stdio(false), libstdc++ gives cout and clog buffers of their own. */
static void try_as_filebuf(struct search *search, const uint64_t *words, uint64_t address)
{
    enum { PUT_BASE = 4, PUT_NEXT, PUT_END, MUTEX = 8 };
    enum { C_FILE = MUTEX + sizeof(pthread_mutex_t) / 8, BUFFER = C_FILE + 6 };
    (void)address;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (search->files[fd] && words[C_FILE] == search->files[fd] && words[PUT_BASE] == words[BUFFER] &&
            words[PUT_NEXT] <= words[PUT_END])
            rescue(search, fd, words[PUT_BASE], words[PUT_NEXT]);
}

typedef void layout(struct search *search, const uint64_t *words, uint64_t address);

static void search_mapping(struct search *search, uint64_t start, uint64_t end, layout *try)
{
    size_t size = end - start < MAX_SEARCHED_BYTES ? end - start : MAX_SEARCHED_BYTES;
    /* With what follows, if that can be read, since a structure may lie across the end. */
    size_t padded = size + LONGEST_LAYOUT_WORDS * sizeof(uint64_t);
    uint64_t *words = memset(resize(NULL, padded), 0, padded);
    if (pread(search->memory, words, padded, (off_t)start) > 0)
        for (size_t i = 0; i < size / sizeof *words; i++)
            try(search, words + i, start + i * sizeof *words);
    free(words);
}

/* Searches the data of the program and of its C and C++ libraries, with the zeroed part that follows it. */
static void search_data(struct search *search, const char *maps, const char *program, layout *try)
{
    unsigned long long start, end, data_end = 0;
    for (const char *line = maps, *next; (next = strchr(line, '\n')); line = next + 1) {
        char permissions[5];
        int inode_end = 0;
        if (sscanf(line, "%llx-%llx %4s %*s %*s %*s%n", &start, &end, permissions, &inode_end) != 3 ||
            strcmp(permissions, "rw-p") != 0)
            continue;
        const char *named = line + inode_end + strspn(line + inode_end, " ");
        char *path = format_text("%.*s", (int)(next - named), named);
        const char *name = base_name(path);
        bool is_data = *path ? strcmp(path, program) == 0 || strstr(name, "libc.so") == name ||
                                   strstr(name, "libc-") == name || strstr(name, "ld-musl") == name ||
                                   strstr(name, "libstdc++") == name
                             : start == data_end;
        if (is_data)
            search_mapping(search, start, end, try);
        data_end = is_data && *path ? end : 0;
        free(path);
    }
}

void rescue_output(pid_t tid, bool may_repeat)
{
    char program[PATH_MAX];
    struct search search = {.tid = tid, .memory = proc_open(tid, "mem"), .may_repeat = may_repeat};
    struct buffer maps = proc_read(tid, "maps");
    proc_executable(tid, program);
    search_data(&search, maps.memory, program, try_as_glibc_file);
    search_data(&search, maps.memory, program,
                search.files[STDOUT_FILENO] ? try_as_filebuf : try_as_musl_file);
    buffer_deinit(&maps);
    close_descriptor(&search.memory);
}
