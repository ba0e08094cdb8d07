/* The notes of a core, in the order and layout of the kernel's own. */
#include "core_linux.h"

#include <elf.h>
#include <sys/procfs.h>

#include "../crashes/calls_linux.h"

#define NOTE_ARM_TLS 0x401
#define NOTE_ARM_POINTER_MASKS 0x406

static void append_padded(struct buffer *notes, const void *data, size_t size)
{
    buffer_append(notes, data, size);
    buffer_append(notes, "\0\0\0", -size % 4);
}

static void add_note(struct buffer *notes, const char *owner, uint32_t type, const void *data, size_t size)
{
    Elf64_Nhdr header = {.n_namesz = (uint32_t)strlen(owner) + 1, .n_descsz = (uint32_t)size, .n_type = type};
    buffer_append(notes, &header, sizeof header);
    append_padded(notes, owner, header.n_namesz);
    append_padded(notes, data, size);
}

/* A set that this architecture lacks is left out. */
static void add_register_set(struct buffer *notes, pid_t tid, const char *owner, uint32_t type)
{
    char registers[1024];
    size_t size = registers_read_set(tid, type, registers, sizeof registers);
    if (size > 0)
        add_note(notes, owner, type, registers, size);
}

static bool add_status(struct buffer *notes, pid_t tid, const siginfo_t *signal)
{
    struct elf_prstatus status;
    memset(&status, 0, sizeof status);
    status.pr_pid = tid;
    status.pr_fpvalid = 1;
    if (signal) {
        status.pr_cursig = (short)signal->si_signo;
        status.pr_info.si_signo = signal->si_signo;
    }
    if (registers_read_set(tid, NT_PRSTATUS, &status.pr_reg, sizeof status.pr_reg) == 0) {
        struct registers unpaused;
        if (!call_read_registers(tid, &unpaused))
            return false;
        memcpy(&status.pr_reg, &unpaused.all, sizeof status.pr_reg);
    }
    add_note(notes, "CORE", NT_PRSTATUS, &status, sizeof status);
    return true;
}

static void add_identity(struct buffer *notes, pid_t pid, pid_t tid)
{
    struct elf_prpsinfo identity;
    memset(&identity, 0, sizeof identity);
    identity.pr_sname = 'R';
    identity.pr_pid = pid;
    identity.pr_ppid = (int)proc_status(tid, "PPid", 10);
    identity.pr_uid = (unsigned)proc_status(tid, "Uid", 10);
    identity.pr_gid = (unsigned)proc_status(tid, "Gid", 10);
    struct buffer name = proc_read(pid, "comm"), arguments = proc_read(tid, "cmdline");
    for (size_t i = 0; i + 1 < buffer_size(&name) && i + 1 < sizeof identity.pr_fname; i++)
        identity.pr_fname[i] = name.memory[i];
    for (size_t i = 0; i + 1 < buffer_size(&arguments) && i + 1 < sizeof identity.pr_psargs; i++)
        identity.pr_psargs[i] = arguments.memory[i] ? arguments.memory[i] : ' ';
    add_note(notes, "CORE", NT_PRPSINFO, &identity, sizeof identity);
    buffer_deinit(&name);
    buffer_deinit(&arguments);
}

static void add_files(struct buffer *notes, const struct mapping *mappings, size_t count)
{
    struct buffer table = {0}, paths = {0};
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), header[2] = {0, page};
    buffer_append(&table, header, sizeof header);
    for (const struct mapping *each = mappings; each < mappings + count; each++) {
        if (!each->file_backed)
            continue;
        uint64_t row[3] = {each->start, each->end, each->offset / page};
        buffer_append(&table, row, sizeof row);
        buffer_append(&paths, each->path, strlen(each->path) + 1);
        header[0]++;
    }
    memcpy(table.memory, header, sizeof header);
    buffer_append(&table, paths.memory, buffer_size(&paths));
    add_note(notes, "CORE", NT_FILE, table.memory, buffer_size(&table));
    buffer_deinit(&table);
    buffer_deinit(&paths);
}

struct buffer core_notes(pid_t pid, const struct pid_list *threads, const siginfo_t *signal,
                         const struct mapping *mappings, size_t mapping_count)
{
    struct buffer notes = {0};
    bool described = false;
    for (size_t i = 0; i < threads->count; i++) {
        pid_t tid = threads->pids[i];
        if (!add_status(&notes, tid, signal))
            continue;
        if (!described) {
            add_identity(&notes, pid, tid);
            if (signal)
                add_note(&notes, "CORE", NT_SIGINFO, signal, sizeof *signal);
            struct buffer auxiliary = proc_read(tid, "auxv");
            add_note(&notes, "CORE", NT_AUXV, auxiliary.memory, buffer_size(&auxiliary));
            buffer_deinit(&auxiliary);
            add_files(&notes, mappings, mapping_count);
            described = true;
        }
        add_register_set(&notes, tid, "CORE", NT_FPREGSET);
        add_register_set(&notes, tid, "LINUX", NOTE_ARM_TLS);
        add_register_set(&notes, tid, "LINUX", NOTE_ARM_POINTER_MASKS);
    }
    return notes;
}
