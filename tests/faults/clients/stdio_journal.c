/* Creates a journal with stdio, and makes each of its five entries durable before it says so.
 * Planted bug: the result of fsync is ignored, so an entry that never reached the disk is called saved. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const events[] = {
    "valve opened", "pump started", "tank full", "pump stopped", "valve closed",
};

static int write_entry(FILE *journal, long *end, int number, const char *text)
{
    for (int tries = 0; tries < 5; tries++) {
        int length = fprintf(journal, "%04d %s\n", number, text);
        if (length >= 0 && fflush(journal) == 0) {
            *end += length;
            return 0;
        }
        if (errno != EINTR && errno != EAGAIN)
            break;
        /* A failed flush may have written any part of the entry, so all of it is written over. */
        clearerr(journal);
        if (fseek(journal, *end, SEEK_SET) != 0)
            break;
    }
    return -1;
}

static int make_durable(FILE *journal)
{
#ifdef PLANTED
    fsync(fileno(journal));
#else
    while (fsync(fileno(journal)) != 0)
        if (errno != EINTR)
            return -1;
#endif
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: stdio_journal FILE\n", stderr);
        return EXIT_FAILURE;
    }
    FILE *journal = fopen(argv[1], "w");
    if (journal == NULL) {
        perror("cannot create the journal");
        return EXIT_FAILURE;
    }
    long end = 0;
    for (int i = 0; i < (int)(sizeof events / sizeof events[0]); i++) {
        if (write_entry(journal, &end, i + 1, events[i]) != 0 || make_durable(journal) != 0) {
            perror("cannot save the entry");
            fclose(journal);
            return EXIT_FAILURE;
        }
        printf("saved entry %d\n", i + 1);
    }
    if (fclose(journal) != 0) {
        perror("cannot close the journal");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
