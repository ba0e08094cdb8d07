#include "accounts.h"

/* The field after the `index`th colon, or NULL. */
static const char *field_of(const char *line, int index)
{
    while (line && index-- > 0)
        if ((line = strchr(line, ':')))
            line++;
    return line;
}

bool find_account(uid_t uid, struct account *account)
{
    FILE *users = fopen("/etc/passwd", "r");
    if (!users)
        return false;
    bool found = false;
    for (char line[1024]; !found && fgets(line, sizeof line, users);) {
        const char *home = field_of(line, 5);
        unsigned long number;
        found = home && sscanf(field_of(line, 2), "%10lu", &number) == 1 && number == (unsigned long)uid &&
                sscanf(line, "%63[^:]", account->name) == 1 && sscanf(home, "%255[^:\n]", account->home) == 1;
    }
    fclose(users);
    return found;
}
