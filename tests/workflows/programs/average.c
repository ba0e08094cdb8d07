/* Prints a wrong average: the sum is too small a type, and wraps. */
#include <stdio.h>

static int average(const int *samples, int count)
{
    unsigned char sum = 0;
    for (int i = 0; i < count; i++) {
        sum += samples[i]; /* add */
    }

    return sum / count; /* divide */
}

int main(void)
{
    int samples[] = {10, 20, 30, 40, 50, 60, 70, 80, 90, 100};
    puts("averaging");
    int mean = average(samples, 10); /* call */
    printf("mean %d\n", mean);       /* print */
    return 0;                        /* end */
}
