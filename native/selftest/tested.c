/* A test that reads its data by a relative path. */
#include <stdio.h>

int main(void)
{
    int answer = 0;
    FILE *data = fopen("selftest-data/answer.txt", "r");
    if (data && fscanf(data, "%d", &answer) == 1 && answer == 42)
        return 0;
    printf("%s:%d: expected 42, got %d\n", __FILE__, __LINE__, answer);
    return 1;
}
