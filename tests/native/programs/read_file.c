/* A client that knows nothing of QNX. */
#include <stdio.h>

int main(int argc, char **argv)
{
    char line[32];
    return !fgets(line, sizeof line, fopen(argv[argc - 1], "r"));
}
