/* Programs may be stripped, so a buffer is found by the layout of the structure that describes it. */
#include "unwritten_linux.h"

#include <pthread.h>

#include "../platform/procfs_linux.h"
#include "../runs/output.h"

/* The libraries' own data comes first in a program, or is all that a library has. */
#define MAX_SEARCHED_BYTES (1 << 20)
#define MAX_RESCUED_BYTES (1 << 20)
#define LONGEST_LAYOUT_WORDS 24
#define MAX_BUFFERS 4

/* A buffer of stdout or stderr, by the addresses of its two pointers: to its text, and to the end of that. */
struct buffer_place {
    int fd;
    uint64_t start_at, end_at;
};

struct unwritten {
    bool rescued;
    size_t count;
    struct buffer_place places[MAX_BUFFERS];
    /* What each descriptor's buffer held at the fork, by its size and its hash. */
    struct {
        size_t size;
        uint64_t hash;
    } inherited[3];
};

struct search {
    struct unwritten *found;
    int memory;
    /* The addresses of glibc's stdout and stderr, by descriptor. */
    uint64_t files[3];
};

/* `start` and `end` count words from `address`. */
static void add_place(const struct search *search, int fd, uint64_t address, size_t start, size_t end)
{
    struct unwritten *found = search->found;
    if (found->count < MAX_BUFFERS)
        found->places[found->count++] = (struct buffer_place){fd, address + 8 * start, address + 8 * end};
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
        add_place(search, fd, address, WRITE_BASE, WRITE_NEXT);
}

static void try_as_musl_file(struct search *search, const uint64_t *words, uint64_t address)
{
    enum { FLAGS, WRITE_END = 4, WRITE_NEXT, WRITE_BASE = 7, BUFFER = 11, SIZE, DESCRIPTOR = 15 };
    enum { PERMANENT_AND_WRITE_ONLY = 5 };
    int fd = (int)words[DESCRIPTOR];
    if ((words[FLAGS] & PERMANENT_AND_WRITE_ONLY) == PERMANENT_AND_WRITE_ONLY && is_output(fd) &&
        words[WRITE_BASE] == words[BUFFER] && words[WRITE_END] == words[BUFFER] + words[SIZE] &&
        words[WRITE_NEXT] <= words[WRITE_END])
        add_place(search, fd, address, WRITE_BASE, WRITE_NEXT);
}

/* After sync_with_stdio(false), libstdc++ gives cout and clog buffers of their own. */
static void try_as_filebuf(struct search *search, const uint64_t *words, uint64_t address)
{
    enum { PUT_BASE = 4, PUT_NEXT, PUT_END, MUTEX = 8 };
    enum { C_FILE = MUTEX + sizeof(pthread_mutex_t) / 8, BUFFER = C_FILE + 6 };
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (search->files[fd] && words[C_FILE] == search->files[fd] && words[PUT_BASE] == words[BUFFER] &&
            words[PUT_NEXT] <= words[PUT_END])
            add_place(search, fd, address, PUT_BASE, PUT_NEXT);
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

static struct unwritten *created(struct unwritten **process)
{
    if (!*process)
        *(*process = resize(NULL, sizeof **process)) = (struct unwritten){0};
    return *process;
}

static void find_places(struct unwritten *process, pid_t tid, int memory)
{
    char program[PATH_MAX];
    struct search search = {.found = process, .memory = memory};
    struct buffer maps = proc_read(tid, "maps");
    proc_executable(tid, program);
    process->count = 0;
    search_data(&search, maps.memory, program, try_as_glibc_file);
    search_data(&search, maps.memory, program,
                search.files[STDOUT_FILENO] ? try_as_filebuf : try_as_musl_file);
    buffer_deinit(&maps);
}

/* Sets `*size`, which may be 0. The caller frees the text. */
static char *read_text_of(const struct buffer_place *place, int memory, size_t *size)
{
    uint64_t start = 0, end = 0;
    bool is_known = pread(memory, &start, 8, (off_t)place->start_at) == 8 &&
                    pread(memory, &end, 8, (off_t)place->end_at) == 8;
    *size = is_known && start < end && end - start <= MAX_RESCUED_BYTES ? end - start : 0;
    char *text = resize(NULL, *size);
    if (*size > 0 && pread(memory, text, *size, (off_t)start) != (ssize_t)*size)
        *size = 0;
    return text;
}

static uint64_t hash_of(const char *text, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash * 1000003 + (unsigned char)text[i];
    return hash;
}

void unwritten_inherit(struct unwritten **parent, pid_t tid, struct unwritten **child)
{
    int memory = proc_open(tid, "mem");
    /* The search is too slow to repeat at each fork. */
    if (created(parent)->count == 0)
        find_places(*parent, tid, memory);
    for (size_t i = 0, size; i < (*parent)->count; i++) {
        const struct buffer_place *place = &(*parent)->places[i];
        char *text = read_text_of(place, memory, &size);
        if (size > 0) {
            created(child)->inherited[place->fd].size = size;
            (*child)->inherited[place->fd].hash = hash_of(text, size);
        }
        free(text);
    }
    close_descriptor(&memory);
}

/* The run's stream that the descriptor leads to, or -1 if the program has sent it elsewhere. */
static int stream_of(pid_t tid, int fd)
{
    char link[64];
    struct stat file;
    snprintf(link, sizeof link, "/proc/%ld/fd/%d", (long)tid, fd);
    return stat(link, &file) == 0 ? output_index_of(&file) : -1;
}

void unwritten_rescue(struct unwritten **known, pid_t tid, bool may_repeat)
{
    struct unwritten *process = created(known);
    if (process->rescued)
        return;
    process->rescued = true;
    int memory = proc_open(tid, "mem");
    find_places(process, tid, memory);
    for (size_t i = 0, size; i < process->count; i++) {
        int fd = process->places[i].fd, stream = stream_of(tid, fd);
        char *text = read_text_of(&process->places[i], memory, &size);
        size_t copied = process->inherited[fd].size;
        if (copied > size || hash_of(text, copied) != process->inherited[fd].hash)
            copied = 0;
        if (stream != -1 && size > copied)
            output_add_unwritten(stream, text + copied, size - copied, may_repeat);
        free(text);
    }
    close_descriptor(&memory);
}
