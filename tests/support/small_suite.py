"""A ctest project of plain programs, which builds quickly. `limit.txt` decides whether `limit` passes."""

from tests.builds.projects import write
from tests.support.needs import need

CHECKS = """#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int limit = 0;
    if (strcmp(argv[1], "limit") == 0 && fscanf(fopen("limit.txt", "r"), "%d", &limit) && limit != 3) {
        printf("%s:%d: error: the limit is %d, with %s\\n", __FILE__, __LINE__, limit, argv[argc - 1]);
        return 1;
    }
    if (strcmp(argv[1], "null") == 0 && !getenv("MENDED"))
        return *argv[argc];
    if (getenv("PID_FILE")) {
        FILE *file = fopen(getenv("PID_FILE"), "w");
        fprintf(file, "%d\\n", getpid());
        fclose(file);
        pause();
    }
    return strcmp(argv[1], "absent") == 0 ? 77 : 0;
}
"""
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(checks C)
enable_testing()
add_executable(checks checks.c)
foreach(name adds limit null absent)
  add_test(NAME ${name} COMMAND checks ${name} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
endforeach()
set_tests_properties(absent PROPERTIES SKIP_RETURN_CODE 77)
"""


def write_small_suite(folder):
    need("gcc"), need("cmake"), need("gdb")
    write(folder, {"CMakeLists.txt": PROJECT, "checks.c": CHECKS, "limit.txt": "2\n"})
