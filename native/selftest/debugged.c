/* The program of the selftest's check of the debugger. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile int total;

static void add(int amount)
{
    total += amount; /* The write. */
}

int main(int argc, char **argv)
{
    for (int i = 1; i <= 3; i++)
        add(i * i);
    printf("total %d\n", total);
    if (argc > 1 && strcmp(argv[1], "crash") == 0)
        *(volatile int *)0 = total;
    for (int beat = 0; argc > 1; beat++) {
        add(0);
        printf("beat %d\n", beat);
        usleep(100000);
    }
    return 0;
}
