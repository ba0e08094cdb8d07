#include "names.h"

/* qnx_workbench/faults/rules.py has the same names, and a test holds the two equal. */
static const struct command_name NAMES[] = {
    {"TCGETS", "DCMD_CHR_TCGETATTR", HARMLESS},
    {"TCSETS", "DCMD_CHR_TCSETATTR", SETS_TERMINAL},
    {"TCSETSW", "DCMD_CHR_TCSETATTRD", SETS_TERMINAL},
    {"TCSETSF", "DCMD_CHR_TCSETATTRF", SETS_TERMINAL},
    {"TCFLSH", "DCMD_CHR_TCFLUSH", HARMLESS},
    {"TCSBRK", "DCMD_CHR_TCDRAIN", CHANGES},
    {"TCXONC", "DCMD_CHR_TCFLOW", CHANGES},
    {"TIOCGWINSZ", "DCMD_CHR_GETSIZE", HARMLESS},
    {"TIOCSWINSZ", "DCMD_CHR_SETSIZE", CHANGES},
    {"TIOCMGET", "DCMD_CHR_LINESTATUS", HARMLESS},
    {"TIOCOUTQ", "DCMD_CHR_OSCHARS", HARMLESS},
    {"FIONREAD", "DCMD_CHR_ISCHARS", HARMLESS},
    {"TIOCMSET", "", CHANGES},
    {"TIOCMBIS", "", CHANGES},
    {"TIOCMBIC", "", CHANGES},
    {"TIOCEXCL", "", CHANGES},
    {"TIOCNXCL", "", HARMLESS},
    {"TIOCSBRK", "", CHANGES},
    {"TIOCCBRK", "", CHANGES},
    {"TIOCGETD", "", HARMLESS},
    {"TIOCSETD", "", CHANGES},
    {"TIOCGICOUNT", "", HARMLESS},
    {"TIOCGRS485", "", HARMLESS},
    {"TIOCSRS485", "", CHANGES},
    {"DCMD_CHR_SERCTL", "", CHANGES},
    {"DCMD_CHR_TTYINFO", "", HARMLESS},
    {"DCMD_ALL_GETFLAGS", "", HARMLESS},
    {"DCMD_ALL_SETFLAGS", "", HARMLESS},
};

static bool equals(const char *known, const char *name, size_t length)
{
    return length && strlen(known) == length && memcmp(known, name, length) == 0;
}

const struct command_name *command_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (equals(NAMES[i].name, name, length) || equals(NAMES[i].on_qnx, name, length))
            return &NAMES[i];
    return NULL;
}
