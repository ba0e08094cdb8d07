/* The memory of a core. Untouched pages are neither read nor stored, so an 8 MB stack costs a few pages. */
#include "core_linux.h"

#include <elf.h>

#include "room_linux.h"

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#else
#error "cores are written for x86_64 and aarch64"
#endif

#define MAX_CORE_BYTES (4ULL << 30)
/* What the host fetches without being asked for more. Of a live process it needs the stacks alone. */
#define MAX_USUAL_CORE_BYTES (512ULL << 20)
#define MAX_LIVE_CORE_BYTES (64ULL << 20)
#define MAX_SHARED_BYTES (16 << 20)
#define PAGES_AT_ONCE 4096
#define PAGE_PRESENT_OR_SWAPPED (3ULL << 62)

struct memory {
    int contents, page_map;
    uint64_t page;
};

/* What smaps says of one mapping. */
struct usage {
    uint64_t modified, resident;
    bool excluded;
};

static bool is_private_anonymous(const struct mapping *mapping)
{
    return !mapping->file_backed && strcmp(mapping->path, "[vdso]") != 0;
}

/* The first page from `address` on that was ever touched, or `end`. Without a page map, every page was. */
static uint64_t next_touched(const struct memory *memory, uint64_t address, uint64_t end)
{
    static uint64_t entries[PAGES_AT_ONCE];
    for (size_t batch = 16; address < end; batch = PAGES_AT_ONCE) {
        uint64_t left = (end - address) / memory->page;
        ssize_t size = pread(memory->page_map, entries, (left < batch ? left : batch) * sizeof *entries,
                             (off_t)(address / memory->page * sizeof *entries));
        if (size <= 0)
            return address;
        for (size_t i = 0; i < (size_t)size / sizeof *entries; i++, address += memory->page)
            if (entries[i] & PAGE_PRESENT_OR_SWAPPED)
                return address;
    }
    return end;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Process-shared mutexes live in these. Other shared mappings may be a device's registers. */
static bool is_shared_memory(const struct mapping *mapping)
{
    const char *path = mapping->path;
    return mapping->permissions[3] == 's' && mapping->end - mapping->start <= MAX_SHARED_BYTES &&
           (starts_with(path, "/dev/shm/") || starts_with(path, "/dev/zero") ||
            starts_with(path, "/memfd:") || starts_with(path, "/SYSV"));
}

static void choose_stored_part(const struct memory *memory, struct mapping *mapping, struct usage usage)
{
    mapping->stored_start = mapping->stored_end = mapping->start;
    if (mapping->permissions[0] != 'r' || usage.excluded)
        return;
    if (usage.modified && is_private_anonymous(mapping)) {
        uint64_t at = mapping->stored_start = next_touched(memory, mapping->start, mapping->end);
        for (mapping->stored_end = at; at < mapping->end;
             at = next_touched(memory, at + memory->page, mapping->end))
            mapping->stored_end = at + memory->page;
    } else if (usage.modified || strcmp(mapping->path, "[vdso]") == 0 ||
               (usage.resident && is_shared_memory(mapping))) {
        mapping->stored_end = mapping->end;
    } else if (mapping->file_backed && mapping->offset == 0 && mapping->permissions[3] == 'p') {
        /* The ELF header and the build ID. */
        mapping->stored_end = mapping->start + memory->page;
    }
}

static uint64_t bytes_counted(const char *line, const char *label)
{
    return starts_with(line, label) ? strtoull(line + strlen(label), NULL, 10) * 1024 : 0;
}

/* An array of mappings, whose paths point into `smaps`. */
static struct buffer read_mappings(const struct memory *memory, char *smaps)
{
    struct buffer mappings = {0};
    struct mapping mapping = {.path = ""};
    struct usage usage = {0};
    char *rest;
    for (char *line = strtok_r(smaps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        unsigned long long start, end, offset, inode;
        int path_at = 0;
        if (starts_with(line, "VmFlags:")) {
            usage.excluded = strstr(line, " dd") || strstr(line, " io");
            choose_stored_part(memory, &mapping, usage);
            mapping.used = is_private_anonymous(&mapping) ? usage.modified : mapping.end - mapping.start;
            buffer_append(&mappings, &mapping, sizeof mapping);
        } else if (line[0] >= 'A' && line[0] <= 'Z') {
            usage.modified += bytes_counted(line, "Anonymous:") + bytes_counted(line, "Swap:");
            usage.resident += bytes_counted(line, "Rss:");
        } else if (sscanf(line, "%llx-%llx %4s %llx %*s %llu %n", &start, &end, mapping.permissions, &offset,
                          &inode, &path_at) == 5) {
            mapping.start = start, mapping.end = end, mapping.offset = offset;
            mapping.path = line + path_at;
            mapping.file_backed = mapping.path[0] == '/';
            usage = (struct usage){0};
        }
    }
    return mappings;
}

static void add_segment(struct buffer *headers, const struct mapping *mapping, uint64_t start, uint64_t end,
                        uint64_t stored, uint64_t page)
{
    const char *may = mapping->permissions;
    Elf64_Phdr header = {
        .p_type = PT_LOAD,
        .p_flags = (may[0] == 'r' ? PF_R : 0) | (may[1] == 'w' ? PF_W : 0) | (may[2] == 'x' ? PF_X : 0),
        .p_vaddr = start,
        .p_filesz = stored,
        .p_memsz = end - start,
        .p_align = page,
    };
    if (start < end)
        buffer_append(headers, &header, sizeof header);
}

static bool write_at(int fd, const void *data, size_t size, uint64_t offset)
{
    return lseek(fd, (off_t)offset, SEEK_SET) != -1 && write_all(fd, data, size);
}

/* Pages that are zero, or cannot be read, stay holes. */
static bool copy_memory(const struct memory *memory, const struct mapping *mapping, int fd, uint64_t offset)
{
    static char chunk[CHUNK_BYTES];
    for (uint64_t at = mapping->stored_start; at < mapping->stored_end;) {
        if (is_private_anonymous(mapping) &&
            (at = next_touched(memory, at, mapping->stored_end)) == mapping->stored_end)
            break;
        uint64_t left = mapping->stored_end - at;
        ssize_t size = pread(memory->contents, chunk, left < sizeof chunk ? left : sizeof chunk, (off_t)at);
        bool blank = size <= 0 || (chunk[0] == 0 && memcmp(chunk, chunk + 1, (size_t)size - 1) == 0);
        if (!blank && !write_at(fd, chunk, (size_t)size, offset + (at - mapping->stored_start)))
            return false;
        at += size > 0 ? (uint64_t)size : memory->page;
    }
    return true;
}

static bool write_file(int fd, const struct memory *memory, const struct mapping *mappings, size_t count,
                       const struct buffer *notes)
{
    struct buffer table = {0};
    Elf64_Phdr note = {.p_type = PT_NOTE, .p_filesz = buffer_size(notes), .p_align = 4};
    buffer_append(&table, &note, sizeof note);
    for (const struct mapping *each = mappings; each < mappings + count; each++) {
        add_segment(&table, each, each->start, each->stored_start, 0, memory->page);
        add_segment(&table, each, each->stored_start, each->end, each->stored_end - each->stored_start,
                    memory->page);
    }
    Elf64_Phdr *segments = (Elf64_Phdr *)(void *)table.memory;
    size_t segment_count = buffer_size(&table) / sizeof *segments;
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = MACHINE,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof *segments,
        .e_phnum = (Elf64_Half)segment_count,
    };
    segments[0].p_offset = sizeof header + buffer_size(&table);
    uint64_t offset = (segments[0].p_offset + note.p_filesz + memory->page - 1) / memory->page * memory->page;
    uint64_t size = offset;
    for (size_t i = 1; i < segment_count; i++) {
        segments[i].p_offset = size;
        size += segments[i].p_filesz;
    }
    errno = EFBIG;
    bool written = segment_count < PN_XNUM && write_all(fd, &header, sizeof header) &&
                   write_all(fd, segments, buffer_size(&table)) &&
                   write_all(fd, notes->memory, note.p_filesz);
    for (const struct mapping *each = mappings; written && each < mappings + count; each++) {
        written = copy_memory(memory, each, fd, offset);
        offset += each->stored_end - each->stored_start;
    }
    buffer_deinit(&table);
    return written && ftruncate(fd, (off_t)size) == 0;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* `list` is an array of mappings. Sets errno to EFBIG past `max_size`, and to ENOSPC if there is no room. */
static bool write_if_it_fits(const char *path, const struct memory *memory, const struct buffer *list,
                             const struct buffer *notes, uint64_t max_size)
{
    const struct mapping *mappings = (const struct mapping *)(void *)list->memory;
    size_t count = buffer_size(list) / sizeof *mappings;
    uint64_t size = buffer_size(notes), needed = size;
    for (const struct mapping *each = mappings; each < mappings + count; each++) {
        size += each->stored_end - each->stored_start;
        needed += smaller(each->used, each->stored_end - each->stored_start);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd == -1)
        return false;
    bool fits = size <= max_size && needed <= room_for_core(fd);
    errno = size > max_size ? EFBIG : ENOSPC;
    bool written = fits && write_file(fd, memory, mappings, count, notes);
    int reason = errno;
    close(fd);
    if (!written)
        unlink(path);
    errno = reason;
    return written;
}

static bool write_small(const char *path, const struct memory *memory, const struct buffer *list,
                        const struct buffer *notes, const struct pid_list *threads)
{
    bool written = false;
    int reason = 0;
    for (uint64_t edge = 1 << 20; !written && edge >= 1 << 16; edge >>= 4) {
        struct buffer parts = core_small_parts(list, threads, edge);
        written = write_if_it_fits(path, memory, &parts, notes, MAX_USUAL_CORE_BYTES);
        reason = errno;
        buffer_deinit(&parts);
    }
    errno = reason;
    return written;
}

static char *write_cores(const char *path, const struct memory *memory, const struct buffer *list,
                         const struct buffer *notes, const struct pid_list *threads, uint64_t max_size)
{
    struct stat status;
    bool is_whole = write_if_it_fits(path, memory, list, notes, max_size);
    if (is_whole && stat(path, &status) == 0 && (uint64_t)status.st_size <= MAX_USUAL_CORE_BYTES)
        return format_text("%s", path);
    char *small = format_text("%s" SMALL_CORE_SUFFIX, path);
    if (write_small(small, memory, list, notes, threads) && !is_whole)
        return small;
    int reason = errno;
    free(small);
    errno = reason;
    return is_whole ? format_text("%s", path) : NULL;
}

char *write_core(const char *path, pid_t pid, const struct pid_list *threads, const siginfo_t *signal)
{
    /* Through a stopped thread, since the main one may have exited. */
    pid_t tid = threads->pids[0];
    struct memory memory = {.contents = proc_open(tid, "mem"), .page = (uint64_t)sysconf(_SC_PAGESIZE)};
    if (memory.contents == -1)
        return NULL;
    memory.page_map = proc_open(tid, "pagemap");
    struct buffer smaps = proc_read(tid, "smaps");
    struct buffer list = read_mappings(&memory, smaps.memory);
    const struct mapping *mappings = (const struct mapping *)(void *)list.memory;
    size_t count = buffer_size(&list) / sizeof *mappings;
    struct buffer notes = core_notes(pid, threads, signal, mappings, count);

    errno = ESRCH;
    uint64_t max_size = signal ? MAX_CORE_BYTES : MAX_LIVE_CORE_BYTES;
    char *written = count > 0 && buffer_size(&notes) > 0
                        ? write_cores(path, &memory, &list, &notes, threads, max_size)
                        : NULL;
    int reason = errno;
    close_descriptor(&memory.contents);
    close_descriptor(&memory.page_map);
    buffer_deinit(&notes);
    buffer_deinit(&list);
    buffer_deinit(&smaps);
    errno = reason;
    return written;
}
