#include "fatal.h"

#include "../base/signals.h"
#include "output.h"

static long long children;

const char *fatal_refuse_child_core(void)
{
    return children < MAX_CHILD_CORES ? NULL : "only the first children that crash have their cores kept";
}

void fatal_report(struct spool *spool, const struct fatal_event *fatal)
{
    if (fatal->is_child && ++children > MAX_REPORTED_CHILDREN)
        return;
    /* Its last words come first, since the host reads the cause from them. */
    output_catch_up();
    struct buffer fields = {0};
    field_add(&fields, "pid", "%ld", (long)fatal->pid);
    field_add(&fields, "executable", "%s", fatal->executable);
    field_add(&fields, "signal_name", "%s", fatal->signal ? signal_name(fatal->signal) : "");
    field_add(&fields, "exit_code", "%d", fatal->exit_code);
    if (fatal->core_path)
        field_add(&fields, "core_path", "%s", fatal->core_path);
    else
        field_add(&fields, "core_error", "%s", fatal->core_error);
    field_add(&fields, "handled", "%d", fatal->handled);
    field_add(&fields, "in_handler", "%d", fatal->in_handler);
    spool_add_fields(spool, "fatal", &fields);
}

long long fatal_count_omitted(void)
{
    return children > MAX_REPORTED_CHILDREN ? children - MAX_REPORTED_CHILDREN : 0;
}
