/* Users, from /etc/passwd. getpwuid() can crash in a static program, since glibc loads modules for it. */
#ifndef RUNNER_ACCOUNTS_H
#define RUNNER_ACCOUNTS_H

#include "portable.h"

struct account {
    char name[64], home[256];
};

bool find_account(uid_t uid, struct account *account);

#endif
