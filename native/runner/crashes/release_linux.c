#include "release_linux.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "../base/filters_linux.h"
#include "../platform/procfs_linux.h"
#include "registers_linux.h"

#define STOP_VARIABLE "QNX_WORKBENCH_LEAK_STOP"
#define TRACE_ME 0

static bool names_leak_sanitizer(const char *text, size_t size)
{
    const char *names[] = {"libasan.so", "liblsan.so", "libclang_rt.asan", "LeakSanitizer"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (memmem(text, size, names[i], strlen(names[i])))
            return true;
    return false;
}

/* Searches what is loaded and constant: the names of its libraries, and a linked runtime's own text. */
static bool file_names_leak_sanitizer(const char *file, size_t size)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    memcpy(&header, file, sizeof header);
    if (memcmp(file, ELFMAG, SELFMAG) != 0 || file[EI_CLASS] != ELFCLASS64 || header.e_phoff > size)
        return false;
    for (size_t i = 0, at = header.e_phoff; i < header.e_phnum && at + sizeof segment <= size;
         i++, at += sizeof segment) {
        memcpy(&segment, file + at, sizeof segment);
        /* Code that begins the file shares its segment with the constants. */
        bool has_constants =
            !(segment.p_flags & PF_W) && (!(segment.p_flags & PF_X) || segment.p_offset == 0);
        if (segment.p_type == PT_LOAD && has_constants && segment.p_offset <= size &&
            segment.p_filesz <= size - segment.p_offset &&
            names_leak_sanitizer(file + segment.p_offset, segment.p_filesz))
            return true;
    }
    return false;
}

/* Closes `fd`. */
static bool has_leak_sanitizer(int fd)
{
    struct stat status;
    size_t size = fd != -1 && fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    void *contents =
        size >= sizeof(Elf64_Ehdr) ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    close_descriptor(&fd);
    if (contents == MAP_FAILED)
        return false;
    bool found = file_names_leak_sanitizer(contents, size);
    munmap(contents, size);
    return found;
}

/* LeakSanitizer names its helper with PR_SET_PTRACER, and ignores the answer. So the call may also fail, as
 * it does once nobody traces the process. */
void release_prepare(const char *path)
{
    const char *preloaded = getenv("LD_PRELOAD");
    if (!(preloaded && names_leak_sanitizer(preloaded, strlen(preloaded))) &&
        !has_leak_sanitizer(open(path, O_RDONLY | O_CLOEXEC)))
        return;
    struct instruction instructions[] = {
        LOAD(CALL_AT),           UNLESS_EQUAL_SKIP(SYS_prctl, 3),
        LOAD(ARGUMENT_AT(0)),    UNLESS_EQUAL_SKIP(PR_SET_PTRACER, 1),
        ANSWER(STOP_FOR_TRACER), ANSWER(ALLOW),
    };
    if (filter_install(instructions, COUNT(instructions)))
        setenv(STOP_VARIABLE, "1", 1);
}

const char *release_after_exec(pid_t tid)
{
    if (!has_leak_sanitizer(proc_open(tid, "exe")))
        return NULL;
    struct buffer environment = proc_read(tid, "environ");
    bool will_stop =
        memmem(environment.memory, buffer_size(&environment), STOP_VARIABLE, strlen(STOP_VARIABLE));
    buffer_deinit(&environment);
    return will_stop ? NULL : "it has LeakSanitizer, and seccomp could not be used to let it go in time";
}

/* Each call stops twice. gdb's child asks to be traced within twenty calls. A shell takes a hundred calls to
 * reach sudo, which under an ordinary user's trace would not get its rights. */
int release_stops_to_watch(void)
{
    return geteuid() == 0 ? 64 : 400;
}

static bool gains_rights(pid_t tid, uint64_t name_at)
{
    char name[PATH_MAX] = {0};
    struct stat status;
    int memory = proc_open(tid, "mem");
    bool is_named = pread(memory, name, sizeof name - 1, (off_t)name_at) > 0;
    close_descriptor(&memory);
    char *path = format_text("/proc/%ld/%s/%s", (long)tid, name[0] == '/' ? "root" : "cwd", name);
    bool gains = is_named && stat(path, &status) == 0 &&
                 (status.st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) > 0);
    free(path);
    return gains;
}

const char *release_before_call(pid_t tid)
{
    struct registers registers;
    if (!registers_read(tid, &registers))
        return NULL;
    if (registers.call == SYS_ptrace && registers.argument == TRACE_ME)
        return "its parent traces it";
    if (registers.call == SYS_execve && geteuid() != 0 && gains_rights(tid, registers.argument))
        return "it runs with other rights";
    return NULL;
}
