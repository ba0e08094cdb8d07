/* A name that is too long runs into the limit beside it. */
#include <stdio.h>
#include <string.h>

struct pump {
    char name[8];
    int limit;
};

static void set_up(struct pump *pump)
{
    pump->limit = 100; /* set */
}

static void rename_pump(struct pump *pump, const char *name)
{
    strcpy(pump->name, name); /* overrun */
}

static int run(const char *name)
{
    struct pump pump = {0};
    set_up(&pump);
    rename_pump(&pump, name);
    return pump.limit;
}

static void reuse_the_stack(void)
{
    volatile char filler[512];
    for (int i = 0; i < 512; i++)
        filler[i] = 1;
}

int main(void)
{
    printf("limit %d\n", run("coolant-A"));
    reuse_the_stack();
    return 0;
}
