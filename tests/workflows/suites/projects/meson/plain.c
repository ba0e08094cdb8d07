/* Does what its first argument says. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int answer(void);

#define IS(word) (strcmp(argv[1], word) == 0)
#define EXPECT(got, wanted) \
    ((got) == (wanted) ? 0 : !!printf("%s:%d: expected %d, got %d\n", __FILE__, __LINE__, wanted, got))

int main(int argc, char **argv)
{
    int found = 0;
    if (IS("fail"))
        return EXPECT(answer(), 41); // fails here
    if (IS("crash"))
        *(volatile int *)NULL = 1; // crashes here
    while (IS("hang"))
        sleep(1); // hangs here
    if (IS("read")) {
        FILE *file = fopen(argc > 2 ? argv[2] : "answer.txt", "r");
        return !file || fscanf(file, "%d", &found) != 1 || found != answer();
    }
    if (IS("say"))
        return puts(argc > 2 ? argv[2] : getenv("SAID")) < 0;
    return atoi(argv[1]);
}
