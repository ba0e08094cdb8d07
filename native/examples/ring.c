/* A ring buffer that wraps one slot too early, and a check that notices. */
#include <stdio.h>

#define SLOTS 8

static int ring[SLOTS];
static int head;

static void push(int value)
{
    ring[head] = value;
    head = (head + 1) % (SLOTS - 1);
}

int main(void)
{
    int sum = 0;
    for (int value = 1; value <= SLOTS; value++)
        push(value);
    for (int slot = 0; slot < SLOTS; slot++)
        sum += ring[slot];

    int passed = sum == 36;
    printf("%s sum=%d\n", passed ? "PASS" : "FAIL", sum);
    return !passed;
}
